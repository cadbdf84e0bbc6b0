package cli_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
)

func TestContainDraftsSameBlockFromStoreAsFromLogs(t *testing.T) {
	t.Parallel()
	logPath := filepath.Join(t.TempDir(), "flows.log")
	dataDirectory := t.TempDir()
	mustRunCommand(t, "simulate", "--hosts", "25", "--duration", "2h", "--attacks", "port-scan", "--format", "zeek", "-o", logPath)
	mustRunCommand(t, "serve", "--once", "--watch", logPath, "--data", dataDirectory, "--listen", "127.0.0.1:0")
	incidents := runScan(t, logPath)
	index := slices.IndexFunc(incidents, func(inc incident.Incident) bool { return inc.Kind == finding.PortScan })
	if index < 0 {
		t.Fatal("scan found no port scan")
	}
	id := incidents[index].ID[:8]
	expected := mustRunCommand(t, "contain", id, logPath)
	actual := mustRunCommand(t, "contain", id, "--data", dataDirectory)
	isPeriodNote := func(line string) bool { return strings.HasPrefix(line, "# Other traffic is counted") }
	actual = strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(actual)), isPeriodNote), "")
	if actual != expected || !strings.Contains(actual, "would also have blocked") {
		t.Errorf("drafts from the store:\n%s\nexpected:\n%s", actual, expected)
	}
}
