package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// ErrMissingField means that encoded data lacks a required key.
var ErrMissingField = errors.New("missing required field")

// DecodeJSON is [json.Unmarshal] that also returns [ErrMissingField].
func DecodeJSON(data []byte, target any) error {
	return decoder[json.RawMessage]{JSON, json.Unmarshal}.decode(data, target)
}

// DecodeCBOR is mode.Unmarshal that also returns [ErrMissingField].
func DecodeCBOR(mode cbor.DecMode, data []byte, target any) error {
	return decoder[rawCBOR]{CBOR, mode.Unmarshal}.decode(data, target)
}

// rawCBOR is [cbor.RawMessage] without a copy of the data, which outlives it here.
type rawCBOR []byte

// UnmarshalCBOR implements [cbor.Unmarshaler].
func (r *rawCBOR) UnmarshalCBOR(data []byte) error {
	*r = data
	return nil
}

// decoder is generic over Raw, the encoding's type for an undecoded value.
type decoder[Raw ~[]byte] struct {
	encoding  Encoding
	unmarshal func(data []byte, target any) error
}

func (d decoder[Raw]) decode(data []byte, target any) error {
	if err := d.unmarshal(data, target); err != nil {
		return err
	}
	return d.checkRequired(data, reflect.TypeOf(target), "")
}

// checkRequired checks the keys of the value at path. One writer encodes all
// the elements of a collection, so only one element is checked.
func (d decoder[Raw]) checkRequired(data []byte, valueType reflect.Type, path string) error {
	valueType = Indirect(valueType)
	if !d.containsStruct(valueType) {
		return nil
	}
	if kind := valueType.Kind(); kind == reflect.Slice || kind == reflect.Array {
		var first [1]Raw // both libraries discard the elements that do not fit an array
		if err := d.unmarshal(data, &first); err != nil || len(first[0]) == 0 {
			return err
		}
		return d.checkRequired(first[0], valueType.Elem(), path+"[0]")
	}
	var members map[string]Raw
	if err := d.unmarshal(data, &members); err != nil || members == nil {
		return err
	}
	if valueType.Kind() == reflect.Map {
		for _, member := range members {
			return d.checkRequired(member, valueType.Elem(), path+".*")
		}
		return nil
	}
	for _, field := range d.encoding.Fields(valueType) {
		member, present := members[field.Key]
		if !present && !field.Optional {
			return fmt.Errorf("%w %s.%s", ErrMissingField, path, field.Key)
		}
		if present {
			if err := d.checkRequired(member, field.Type, path+"."+field.Key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d decoder[Raw]) containsStruct(valueType reflect.Type) bool {
	if d.encoding.HasCustomEncoding(valueType) {
		return false
	}
	switch valueType.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return d.containsStruct(valueType.Elem())
	default:
		return valueType.Kind() == reflect.Struct
	}
}
