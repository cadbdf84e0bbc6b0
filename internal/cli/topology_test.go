package cli_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
)

func TestTopologiesGiveTheSameSeriousIncidents(t *testing.T) {
	t.Parallel()
	simulateLog := func(args string) string {
		path := filepath.Join(t.TempDir(), "flows.log")
		const commonArgs = "simulate --hosts 25 --duration 4h --attacks sweep,brute-force,port-scan --labels=false "
		mustRunCommand(t, append(strings.Fields(commonArgs+args), "-o", path)...)
		return path
	}
	listSerious := func(paths ...string) (incidents []string) {
		for line := range strings.Lines(mustRunCommand(t, append([]string{"scan", "--format", "json"}, paths...)...)) {
			var incident struct{ Kind, Severity string }
			if err := json.Unmarshal([]byte(line), &incident); err != nil {
				t.Fatal(err)
			}
			if incident.Severity != "low" {
				incidents = append(incidents, fmt.Sprint(incident))
			}
		}
		slices.Sort(incidents)
		return incidents
	}
	plainLog := simulateLog("")
	expected := listSerious(plainLog)
	if len(expected) < 3 {
		t.Fatalf("the plain network has %q, expected at least 3 incidents", expected)
	}
	for name, paths := range map[string][]string{
		"transit gateway": {simulateLog("--transit-gateway")},
		"central egress":  {simulateLog("--central-egress --aws-fields full")},
		"dual stack":      {simulateLog("--dual-stack")},
		"AWS and Zeek":    {plainLog, simulateLog("--format zeek")},
	} {
		if diff := gocmp.Diff(expected, listSerious(paths...)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
