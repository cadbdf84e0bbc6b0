package schema_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/flowsieve/flowsieve/internal/base/schema"
)

type element struct {
	Name string `json:"name"`
	Note string `json:"note,omitempty"`
}

type record struct {
	element
	Time    *time.Time         `json:"time"`
	List    []*element         `json:"list,omitzero"`
	ByName  map[string]element `json:"by_name,omitempty"`
	Ignored int                `json:"-"`
}

func TestDecodeRequiresFieldsWithoutOmitOption(t *testing.T) {
	mode, err := cbor.DecOptions{}.DecMode()
	if err != nil {
		t.Fatal(err)
	}
	for document, expectedPath := range map[string]string{
		`{"name": "a", "time": null, "added": 1}`:                               "",
		`{"name": "a", "time": "2026-01-05T00:00:00Z", "list": []}`:             "",
		`{"name": "a", "time": null, "list": [{"name": "b"}, {"name": "c"}]}`:   "",
		`{"name": "a", "time": null, "list": [null], "by_name": null}`:          "",
		`{"title": "a", "time": null}`:                                          ".name",
		`{"name": "a"}`:                                                         ".time",
		`{"name": "a", "time": null, "list": [{"note": "b"}, {"note": "c"}]}`:   ".list[0].name",
		`{"name": "a", "time": null, "by_name": {"key": {"renamed": "value"}}}`: ".by_name.*.name",
	} {
		var generic any
		if err := json.Unmarshal([]byte(document), &generic); err != nil {
			t.Fatal(err)
		}
		binary, err := cbor.Marshal(generic)
		if err != nil {
			t.Fatal(err)
		}
		for encoding, err := range map[schema.Encoding]error{
			schema.JSON: schema.DecodeJSON([]byte(document), new(record)),
			schema.CBOR: schema.DecodeCBOR(mode, binary, new(record)),
		} {
			isExpected := err == nil
			if expectedPath != "" {
				isExpected = errors.Is(err, schema.ErrMissingField) && strings.HasSuffix(err.Error(), " "+expectedPath)
			}
			if !isExpected {
				t.Errorf("%s of %s: error %v, expected missing path %q", encoding, document, err, expectedPath)
			}
		}
	}
}
