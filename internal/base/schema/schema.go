// Package schema decodes stored and transmitted structs strictly.
//
// The JSON and CBOR libraries leave a field zero when its key is absent, which
// hides a changed key. Here a field is required unless its tag has omitempty or
// omitzero. Unknown keys are ignored, so that a later version can add optional fields.
package schema

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"
)

// Encoding is the struct tag that holds a field's key.
type Encoding string

// The encodings of stored data. CBOR uses the json tag of a field that has no cbor tag.
const (
	JSON     Encoding = "json"
	CBOR     Encoding = "cbor"
	Columnar Encoding = "column"
)

// Field is one encoded field of a struct.
type Field struct {
	// Key is the name in the field's tag, or else its Go name.
	Key      string
	Type     reflect.Type
	Tagged   bool
	Optional bool
}

// Fields returns the encoded fields of a struct type, including those of embedded structs.
func (e Encoding) Fields(structType reflect.Type) []Field {
	var fields, promotedFields []Field
	for field := range structType.Fields() {
		tag := field.Tag.Get(string(e))
		if e == CBOR && tag == "" {
			tag = field.Tag.Get(string(JSON))
		}
		key, options, _ := strings.Cut(tag, ",")
		switch fieldType := Indirect(field.Type); {
		case tag == "-":
		case field.Anonymous && key == "" && fieldType.Kind() == reflect.Struct:
			promotedFields = append(promotedFields, e.Fields(fieldType)...)
		case field.IsExported() || e == Columnar:
			optional := strings.Contains(options, "omitempty") || strings.Contains(options, "omitzero")
			fields = append(fields, Field{Key: cmp.Or(key, field.Name), Type: field.Type, Tagged: key != "", Optional: optional})
		}
	}
	for _, field := range promotedFields {
		if !slices.ContainsFunc(fields, func(outer Field) bool { return outer.Key == field.Key }) {
			fields = append(fields, field)
		}
	}
	return fields
}

// HasCustomEncoding reports whether a type encodes itself, as time.Time does.
func (e Encoding) HasCustomEncoding(valueType reflect.Type) bool {
	switch reflect.New(valueType).Interface().(type) {
	case json.Marshaler, encoding.TextMarshaler:
		return e == JSON || valueType.Kind() == reflect.Struct
	case cbor.Marshaler, encoding.BinaryMarshaler:
		return e == CBOR
	}
	return false
}

// Indirect returns the type that a chain of pointers ends in.
func Indirect(valueType reflect.Type) reflect.Type {
	for valueType.Kind() == reflect.Pointer {
		valueType = valueType.Elem()
	}
	return valueType
}
