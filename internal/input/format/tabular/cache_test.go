package tabular_test

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
)

func TestCacheDoesNotReturnExpiredIDs(t *testing.T) {
	var registry flow.Registry[flow.FileID, string]
	cache := tabular.Cache[flow.FileID]{Compute: registry.Add, Generation: registry.Generation}
	cache.Get([]byte("idle"))
	registry.Expire()
	registry.Expire()
	registry.Add("reuses the ID")
	if name := registry.Get(cache.Get([]byte("idle"))); name != "idle" {
		t.Errorf("the cached ID refers to %q, expected \"idle\"", name)
	}
}
