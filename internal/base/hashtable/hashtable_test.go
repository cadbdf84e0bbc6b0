package hashtable_test

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsieve/flowsieve/internal/base/hashtable"
)

func TestTableEqualsBuiltInMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table hashtable.Table[uint64, int]
		expected := make(map[uint64]int)
		keys := rapid.OneOf(rapid.Uint64Range(0, 40), rapid.Uint64())
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				expected[key] = rapid.Int().Draw(t, "value")
				table.Set(key, expected[key])
			},
			"find": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				value, exists := expected[key]
				if table.Get(key) != value || (table.Find(key) != nil) != exists {
					t.Fatalf("key %d has value %d, expected %d (exists: %t)", key, table.Get(key), value, exists)
				}
			},
			"delete": func(t *rapid.T) {
				remainder := rapid.Uint64Range(0, 6).Draw(t, "remainder")
				shouldDelete := func(key uint64, _ int) bool { return key%7 == remainder }
				maps.DeleteFunc(expected, shouldDelete)
				table.DeleteFunc(shouldDelete)
			},
			"modify a clone": func(t *rapid.T) {
				clone := table.Clone()
				clone.Set(keys.Draw(t, "key"), -1)
			},
			"": func(t *rapid.T) {
				if !maps.Equal(maps.Collect(table.All()), expected) || table.Len() != len(expected) ||
					!slices.Equal(table.SortedKeys(), slices.Sorted(maps.Keys(expected))) {
					t.Fatalf("the table has %v, expected %v", maps.Collect(table.All()), expected)
				}
			},
		})
	})
}
