package flow_test

import (
	"fmt"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
)

func TestRegistryExpiryBoundsSizeAndKeepsActiveIDs(t *testing.T) {
	var names flow.Names
	var ids []flow.FileID
	activeID := names.Files.Add("lasting")
	pinnedID := names.Files.Pin("pinned")
	for hour := range 1000 {
		ids = append(ids, names.Files.Add(fmt.Sprint(hour)))
		if hour%24 == 0 {
			names.Expire()
		}
		if id := names.Files.Add("lasting"); id != activeID {
			t.Fatalf("at hour %d, the ID of an active name changed from %d to %d", hour, activeID, id)
		}
		for recentHour := max(0, hour-23); recentHour <= hour; recentHour++ {
			if name := names.Files.Get(ids[recentHour]); name != fmt.Sprint(recentHour) {
				t.Fatalf("at hour %d, the name of hour %d is %q", hour, recentHour, name)
			}
		}
	}
	if name := names.Files.Get(pinnedID); name != "pinned" {
		t.Errorf("the pinned name became %q", name)
	}
	if count := names.Files.Len(); count > 51 {
		t.Errorf("registry has %d names, expected at most 51", count)
	}
}
