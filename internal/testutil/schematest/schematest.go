// Package schematest pins the keys and types of stored and transmitted structs in golden files.
package schematest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/base/schema"
)

// Check compares the schema of T with testdata/NAME.schema, and requires a tag on every field.
//
// FLOWSIEVE_UPDATE=1 adds new fields to the file. It never removes a line,
// because removing or changing a field needs a migration.
func Check[T any](t *testing.T, name string, encoding schema.Encoding) {
	t.Helper()
	actual := describe(t, encoding, reflect.TypeFor[T](), "")
	path := filepath.Join("testdata", name+".schema")
	golden, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	expected := slices.Collect(strings.Lines(string(golden)))
	for _, line := range expected {
		if !slices.Contains(actual, line) {
			t.Errorf("%s: stored field removed or changed: %s", path, line)
		}
	}
	added := slices.DeleteFunc(actual, func(line string) bool { return slices.Contains(expected, line) })
	if len(added) == 0 {
		return
	}
	if os.Getenv("FLOWSIEVE_UPDATE") == "" {
		t.Fatalf("%s lacks these fields; FLOWSIEVE_UPDATE=1 adds them:\n%s", path, strings.Join(added, ""))
	}
	merged := slices.Sorted(slices.Values(append(expected, added...)))
	if err := os.MkdirAll("testdata", 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(strings.Join(merged, "")), 0o644); err != nil {
		t.Fatal(err)
	}
}

// describe returns a line for each scalar within valueType. In a path, "?" marks an optional key.
func describe(t *testing.T, encoding schema.Encoding, valueType reflect.Type, path string) []string {
	t.Helper()
	valueType = schema.Indirect(valueType)
	if encoding.HasCustomEncoding(valueType) {
		return []string{path + " custom\n"}
	}
	switch valueType.Kind() {
	case reflect.Slice, reflect.Map:
		return describe(t, encoding, valueType.Elem(), path+"[]")
	case reflect.Array:
		return describe(t, encoding, valueType.Elem(), fmt.Sprintf("%s[%d]", path, valueType.Len()))
	case reflect.Struct:
		var lines []string
		for _, field := range encoding.Fields(valueType) {
			fieldPath := path + "." + field.Key
			if !field.Tagged {
				t.Errorf("field %s of %s has no %s tag", field.Key, valueType, encoding)
			}
			if field.Optional {
				fieldPath += "?"
			}
			lines = append(lines, describe(t, encoding, field.Type, fieldPath)...)
		}
		return lines
	default:
		return []string{fmt.Sprintf("%s %s\n", path, valueType.Kind())}
	}
}
