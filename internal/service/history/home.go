package history

import (
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/atomicfile"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// marker is the content of the file that identifies a history. The file may also be empty.
type marker struct {
	// Home holds the public networks that the service was given, or has inferred, as internal.
	Home []netip.Prefix `json:"home"`
}

// RecordHome stores the internal networks for [ReadHome].
func (h *History) RecordHome(home flow.HomeNetworks) error {
	if slices.Equal(home.Networks(), ReadHome(h.directory).Networks()) {
		return nil
	}
	content, _ := json.Marshal(marker{home.Networks()}) // prefixes are always valid
	return atomicfile.WriteFile(filepath.Join(h.directory, markerName), content, 0o600)
}

// ReadHome returns the internal networks that are recorded in the given histories.
func ReadHome(directories ...string) flow.HomeNetworks {
	var networks []netip.Prefix
	for _, directory := range directories {
		var recorded marker
		content, err := os.ReadFile(filepath.Join(directory, markerName))
		if err == nil && json.Unmarshal(content, &recorded) == nil {
			networks = append(networks, recorded.Home...)
		}
	}
	return flow.NewHomeNetworks(networks)
}
