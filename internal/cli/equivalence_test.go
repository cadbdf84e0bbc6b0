package cli_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// appendBulkTransfer appends to a Zeek JSON log three hours of large downloads by
// one host. No detector matches them, so they form a serious anomaly.
func appendBulkTransfer(log *strings.Builder, start time.Time, seed uint64) {
	const flowCount, duration = 1200, 3 * time.Hour
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range flowCount {
		offset := time.Duration(random.Int64N(int64(duration)))
		fmt.Fprintf(log, `{"ts":%d,"uid":"C","id.orig_h":"10.250.0.9","id.orig_p":%d,"id.resp_h":"10.250.1.1","id.resp_p":9200,`+
			`"proto":"tcp","duration":1,"conn_state":"SF","orig_pkts":11,"orig_ip_bytes":9000,"resp_pkts":2150,"resp_ip_bytes":%d}`+"\n",
			start.Add(offset).Unix(), 32768+i, 3_000_000+i)
	}
}

// describeSeriousIncidents returns one sorted line per incident of medium severity or above.
func describeSeriousIncidents(incidents []incident.Incident) (descriptions []string) {
	for _, in := range incidents {
		if in.Severity >= finding.Medium {
			descriptions = append(descriptions, fmt.Sprintf("%s %s %s: %d flows, %v to %v on %v, %v to %v",
				in.Kind, in.Severity, in.ID, in.Flows, in.Sources, in.Targets, in.Ports, in.FirstSeen, in.LastSeen))
		}
	}
	slices.Sort(descriptions)
	return descriptions
}

func runScan(t *testing.T, inputDirectory string, flags ...string) (incidents []incident.Incident) {
	t.Helper()
	for line := range strings.Lines(mustRunCommand(t, append([]string{"scan", inputDirectory, "--format", "json"}, flags...)...)) {
		var decodedIncident incident.Incident
		err := json.Unmarshal([]byte(line), &decodedIncident)
		if err != nil {
			t.Fatal(err)
		}
		incidents = append(incidents, decodedIncident)
	}
	return incidents
}

func runServeOnce(t *testing.T, inputDirectory string, flags ...string) []incident.Incident {
	t.Helper()
	dataDirectory := t.TempDir()
	args := []string{"serve", "--once", "--watch", inputDirectory, "--data", dataDirectory, "--listen", "127.0.0.1:0"}
	mustRunCommand(t, append(args, flags...)...)
	database, err := store.Open(t.Context(), dataDirectory)
	if err != nil {
		t.Fatal(err)
	}
	defer database.Close()
	page, err := database.QueryIncidents(t.Context(), store.Query{Limit: 1000})
	if err != nil {
		t.Fatal(err)
	}
	return toScanIncidents(page.Incidents)
}

func TestScanAndServeOnceReportSameSeriousIncidents(t *testing.T) {
	t.Parallel()
	start := time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)
	for seed := uint64(1); seed <= 5; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			inputDirectory := t.TempDir()
			format := []string{"aws", "zeek"}[seed%2]
			writeLogChunk(t, inputDirectory, 0, mustRunCommand(t, "simulate", "--seed", fmt.Sprint(seed), "--format", format,
				"--hosts", "25", "--start", start.Format(time.DateOnly), "--duration", "18h", "--attacks", "all"))
			var transfer strings.Builder
			appendBulkTransfer(&transfer, start.Add(time.Duration(2*seed)*time.Hour), seed)
			writeLogChunk(t, inputDirectory, 1, transfer.String())

			expected := describeSeriousIncidents(runScan(t, inputDirectory))
			isAnomaly := func(description string) bool { return strings.HasPrefix(description, string(finding.Anomaly)) }
			if len(expected) < 3 || !slices.ContainsFunc(expected, isAnomaly) {
				t.Fatalf("expected several serious incidents from scan, including an anomaly; got %q", expected)
			}
			diff := cmp.Diff(expected, describeSeriousIncidents(runServeOnce(t, inputDirectory)))
			if diff != "" {
				t.Errorf("serious incidents differ (-scan +serve):\n%s", diff)
			}
		})
	}
}

func TestContextFeaturesAgreeBetweenScanAndServe(t *testing.T) {
	t.Parallel()
	start := time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)
	args := []string{"simulate", "--format", "zeek", "--labels=false", "--hosts", "25", "--duration", "6h", "--attacks", "none"}
	baselineDirectory := t.TempDir()
	writeLogChunk(t, baselineDirectory, 0, mustRunCommand(t, append(args, "--start", "2026-01-02")...))
	modelPath := filepath.Join(t.TempDir(), "context.model")
	mustRunCommand(t, "train", baselineDirectory, "--context-features", "--epochs", "5", "-o", modelPath)

	inputDirectory := t.TempDir()
	writeLogChunk(t, inputDirectory, 0, mustRunCommand(t, args...))
	var transfer strings.Builder
	appendBulkTransfer(&transfer, start.Add(2*time.Hour), 1)
	writeLogChunk(t, inputDirectory, 1, transfer.String())

	// Only anomalies depend on the model, and most are of low severity.
	describeAnomalies := func(incidents []incident.Incident) (descriptions []string) {
		for _, in := range incidents {
			if in.Kind == finding.Anomaly {
				descriptions = append(descriptions, fmt.Sprint(in.ID, in.Flows, in.Evidence, in.Contributions))
			}
		}
		slices.Sort(descriptions)
		return descriptions
	}
	expected := describeAnomalies(runScan(t, inputDirectory, "--model", modelPath))
	if !strings.Contains(strings.Join(expected, "\n"), "hourly") {
		t.Fatalf("no anomaly has a context feature as evidence: %q", expected)
	}
	if diff := cmp.Diff(expected, describeAnomalies(runServeOnce(t, inputDirectory, "--model", modelPath))); diff != "" {
		t.Errorf("anomalies differ (-scan +serve):\n%s", diff)
	}
}

func TestCoordinatorRefusesContextFeatures(t *testing.T) {
	t.Parallel()
	inputDirectory := t.TempDir()
	writeLogChunk(t, inputDirectory, 0, mustRunCommand(t, "simulate", "--format", "zeek", "--labels=false", "--hosts", "25", "--duration", "2h"))
	modelPath := filepath.Join(t.TempDir(), "context.model")
	mustRunCommand(t, "train", inputDirectory, "--context-features", "--epochs", "1", "-o", modelPath)
	serveArgs := []string{"serve", "--data", t.TempDir(), "--listen", "127.0.0.1:0"}
	expectRefusal := func(expectedText string, flags ...string) {
		actual := runCommand(t, slices.Concat(serveArgs, []string{"--nats-listen", "127.0.0.1:0"}, flags)...)
		if actual.status != 2 || !strings.Contains(actual.stderr, expectedText) {
			t.Errorf("status %d and error %q, expected status 2 and %q", actual.status, actual.stderr, expectedText)
		}
	}
	expectRefusal("train without --context-features", "--model", modelPath)
	mustRunCommand(t, append(serveArgs, "--once", "--watch", inputDirectory, "--model", modelPath)...)
	expectRefusal("the active model in --data has context features")
}
