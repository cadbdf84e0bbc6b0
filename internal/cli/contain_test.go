package cli_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/output/contain"
)

func TestContainDraftsBlockForScannedIncident(t *testing.T) {
	t.Parallel()
	logPath := filepath.Join(t.TempDir(), "flows.log")
	mustRunCommand(t, "simulate", "--hosts", "25", "--duration", "2h", "--attacks", "port-scan", "-o", logPath)
	var foundIncident incident.Incident
	err := json.NewDecoder(strings.NewReader(mustRunCommand(t, "scan", logPath, "--format", "json"))).Decode(&foundIncident)
	if err != nil || foundIncident.Kind != finding.PortScan {
		t.Fatalf("first incident %+v, error %v", foundIncident, err)
	}
	drafts := make(map[string]contain.Draft)
	for line := range strings.Lines(mustRunCommand(t, "contain", foundIncident.ID[:8], logPath, "--json")) {
		var draft contain.Draft
		if err := json.Unmarshal([]byte(line), &draft); err != nil {
			t.Fatal(err)
		}
		drafts[draft.Platform] = draft
	}
	exact := drafts["nftables"]
	if len(drafts) != len(contain.ListPlatforms()) || !strings.Contains(exact.Apply, foundIncident.Sources[0]) || exact.Impact.Flows != 0 {
		t.Fatalf("drafts %+v", drafts)
	}
	if blocked := strings.Count(mustRunCommand(t, "flows", logPath, "--where", exact.Where), "\n") - 1; int64(blocked) != foundIncident.Flows {
		t.Errorf("the draft blocks %d flows, expected the incident's %d", blocked, foundIncident.Flows)
	}
	if wide := drafts["aws-sg"].Impact; wide.Flows == 0 || len(wide.Edges) == 0 {
		t.Errorf("closing every port has impact %+v, expected some", wide)
	}
}
