package jsonlog

import (
	"slices"
	"testing"

	"github.com/valyala/fastjson"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
)

var flatColumns = NewColumns("a", "bb", "c.d", "c")

var flatObjects = []string{`{"a":1.5e3,"bb":"x,}"}`, `{"bb": null, "a": -2, "c": true}` + "\r", `{"a":false,"a":""}`}

func TestFlatObjectsUseFastPath(t *testing.T) {
	for _, text := range flatObjects {
		if !flatColumns.newFlatScanner().fillRow(new(cell.Row), []byte(text)) {
			t.Errorf("fillRow(%s) = false, expected true", text)
		}
	}
}

// FuzzFlat checks that flatScanner and the JSON parser produce the same row.
func FuzzFlat(f *testing.F) {
	fallbackSeeds := []string{`{}`, `{"a":1,}`, `{"a":}`, `{"a":"}`, `{"a":1}{"a":2}`, `{"a":"\u00e9"}`, `{"c":{"d":1}}`, `{"a":[1]}`, `{"e":1}`, `{"a":-}`, `{"a":nullx}`}
	for _, seed := range slices.Concat(flatObjects, fallbackSeeds) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var actual, expected cell.Row
		if !flatColumns.newFlatScanner().fillRow(&actual, []byte(text)) {
			return
		}
		document, err := fastjson.ParseBytes(cell.Trim([]byte(text)))
		if err != nil {
			t.Fatal(err)
		}
		extractor := flatColumns.newRowExtractor()
		extractor.fillRow(&expected, document)
		if !slices.Equal(actual.Strings(), expected.Strings()) {
			t.Errorf("the row is %q, expected %q", actual.Strings(), expected.Strings())
		}
	})
}
