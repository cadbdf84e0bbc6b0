package cli_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/notify"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/testutil/sample"
)

// parseLogLines returns the header of a Zeek or AWS log, and the lines of its records.
func parseLogLines(log string) (header string, lines []string) {
	for line := range strings.Lines(log) {
		switch {
		case len(lines) == 0 && (line[0] == '#' || strings.HasPrefix(line, "version")):
			header += line
		case line[0] != '#' && !strings.Contains(line, "NODATA"):
			lines = append(lines, line)
		}
	}
	return header, lines
}

// splitLog splits log into chunkCount chunks that each start with its header, and counts its
// records.
func splitLog(log string, chunkCount int) (chunks []string, recordCount int) {
	header, lines := parseLogLines(log)
	for chunkLines := range slices.Chunk(lines, (len(lines)+chunkCount-1)/chunkCount) {
		chunks = append(chunks, header+strings.Join(chunkLines, ""))
	}
	return chunks, len(lines)
}

func writeLogChunk(t *testing.T, dir string, chunkIndex int, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("%03d.log", chunkIndex)), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// describeBehaviorIncidents returns a sorted description of each incident that is not an
// anomaly.
func describeBehaviorIncidents(incidents []incident.Incident) (descriptions []string) {
	for _, inc := range incidents {
		if inc.Kind != finding.Anomaly {
			descriptions = append(descriptions,
				fmt.Sprint(inc.ID, inc.Kind, inc.Severity, inc.Summary, inc.Sources, inc.Targets, inc.Ports,
					inc.FirstSeen, inc.Evidence))
		}
	}
	slices.Sort(descriptions)
	return descriptions
}

func toScanIncidents(storedIncidents []store.Incident) (incidents []incident.Incident) {
	for _, inc := range storedIncidents {
		incidents = append(incidents, inc.Incident)
	}
	return incidents
}

func TestServeOnChunksMatchesScanOnFullLog(t *testing.T) {
	t.Parallel()
	path := sample.Path(t, "data/iot-23/34-1.conn.log.gz")
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	gzipReader, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	log, err := io.ReadAll(gzipReader)
	if err != nil {
		t.Fatal(err)
	}
	var scanIncidents []incident.Incident
	for line := range strings.Lines(mustRunCommand(t, "scan", path, "--format", "json")) {
		scanIncidents = append(scanIncidents, incident.Incident{})
		if err := json.Unmarshal([]byte(line), &scanIncidents[len(scanIncidents)-1]); err != nil {
			t.Fatal(err)
		}
	}
	expected := describeBehaviorIncidents(scanIncidents)
	if len(expected) == 0 {
		t.Fatal("scan found no behaviour incidents")
	}

	chunks, _ := splitLog(string(log), 8)
	for name, order := range map[string][]int{"in order": {0, 1, 2, 3, 4, 5, 6, 7}, "shuffled": {5, 2, 7, 0, 3, 6, 1, 4}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			recordCount := 0
			process := startServe(t, t.TempDir(), "--watch", dir, "--epochs", "5")
			seenSet := make(map[string]bool)
			for _, chunkIndex := range order {
				writeLogChunk(t, dir, chunkIndex, chunks[chunkIndex])
				_, chunkRecordCount := splitLog(chunks[chunkIndex], 1)
				recordCount += chunkRecordCount
				process.waitForRecords(recordCount)
				for _, inc := range process.fetchIncidents() {
					seenSet[inc.ID] = true
				}
			}
			if diff := cmp.Diff(expected, describeBehaviorIncidents(toScanIncidents(process.fetchIncidents()))); diff != "" {
				t.Error(diff)
			}
			for id := range seenSet {
				status := process.callAPI(http.MethodGet, "/api/v1/incidents/"+id, "", new(json.RawMessage))
				if status != http.StatusOK {
					t.Errorf("previously listed incident %s has status %d, expected 200", id, status)
				}
			}
			var triagedIncident store.Incident
			process.callAPI(http.MethodPost, "/api/v1/incidents/"+scanIncidents[0].ID+"/triage", `{"action":"benign"}`, &triagedIncident)
			if triagedIncident.Verdict != store.VerdictBenign {
				t.Errorf("triage by the ID from scan returned %+v, expected a benign verdict", triagedIncident)
			}
		})
	}
}

// The simulated clients retry an unavailable service through a NAT gateway, which produces
// identical flows across hour boundaries.
func TestServeCountsNATConnectionOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	chunks, recordCount := splitLog(mustRunCommand(t, "simulate", "--hosts", "25", "--duration", "8h", "--attacks", "none"), 1)
	writeLogChunk(t, dir, 0, chunks[0])
	expected := strings.Count(mustRunCommand(t, "flows", dir, "--format", "json"), "\n")
	actual := startServe(t, t.TempDir(), "--watch", dir, "--epochs", "1").waitForRecords(recordCount).Flows
	if actual != int64(expected) {
		t.Errorf("serve counted %d flows, expected %d as in the flows command", actual, expected)
	}
}

// newKillTimeRNG returns a random source for fault timing, and logs its seed. The seed is
// FLOWSIEVE_KILL_SEED if that is set, and otherwise random, because no result may depend on it.
func newKillTimeRNG(t *testing.T) *rand.Rand {
	t.Helper()
	seed := rand.Uint64()
	text := os.Getenv("FLOWSIEVE_KILL_SEED")
	if text != "" {
		var err error
		seed, err = strconv.ParseUint(text, 10, 64)
		if err != nil {
			t.Fatalf("FLOWSIEVE_KILL_SEED: %v", err)
		}
	}
	t.Logf("FLOWSIEVE_KILL_SEED=%d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

// The five-day log exceeds the lookback window, and its records are unidirectional, so they
// require stitching.
func TestServeProcessesRecordsExactlyOnceWhenKilled(t *testing.T) {
	t.Parallel()
	const killCount = 20
	log := mustRunCommand(t, "simulate", "--hosts", "25", "--duration", "5d", "--flows", "30000")
	chunks, recordCount := splitLog(log, killCount)
	fullLogDir := t.TempDir()
	dir := t.TempDir()
	dataDir := t.TempDir()
	writeLogChunk(t, fullLogDir, 0, log)
	model := trainModel(t, fullLogDir, "--epochs", "2")

	reference := startServe(t, t.TempDir(), "--watch", fullLogDir, "--model", model)
	expectedHealth := reference.waitForRecords(recordCount)
	expected := reference.fetchIncidents()
	reference.kill()

	rng := newKillTimeRNG(t)
	for chunkIndex, chunk := range chunks {
		process := startServe(t, dataDir, "--watch", dir, "--model", model)
		writeLogChunk(t, dir, chunkIndex, chunk)
		if chunkIndex%4 != 0 { // every fourth process is killed during startup
			process.waitForURL()
		}
		time.Sleep(time.Duration(rng.ExpFloat64() * float64(300*time.Millisecond)))
		process.kill()
	}
	process := startServe(t, dataDir, "--watch", dir, "--model", model)
	health := process.waitForRecords(recordCount)
	actual := process.fetchIncidents()
	if health.Records != int64(recordCount) || health.Flows != expectedHealth.Flows || len(expected) < 5 {
		t.Errorf("%d records and %d flows, expected %d and %d; the reference has %d incidents, expected at least 5",
			health.Records, health.Flows, recordCount, expectedHealth.Flows, len(expected))
	}
	if diff := cmp.Diff(toScanIncidents(expected), toScanIncidents(actual)); diff != "" {
		t.Error(diff)
	}
	assertHistoryMatchesLogs(t, dataDir, fullLogDir)
}

func TestWebhookOutageLosesNoEventsAndIsReportedInHealth(t *testing.T) {
	t.Parallel()
	var available atomic.Bool
	var receivedIDs sync.Map
	webhook := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event notify.Event
		if !available.Load() || json.NewDecoder(r.Body).Decode(&event) != nil {
			w.WriteHeader(http.StatusBadGateway)
		} else if event.Type == notify.IncidentOpened {
			receivedIDs.Store(event.Incident.ID, true)
		}
	}))
	webhook.Start() // on loopback, because the client is another process
	dir := t.TempDir()
	dataDir := t.TempDir()
	chunks, recordCount := splitLog(mustRunCommand(t, "simulate", "--format", "zeek", "--hosts", "25",
		"--duration", "4h", "--attacks", "sweep,brute-force"), 1)
	writeLogChunk(t, dir, 0, chunks[0])
	args := []string{"--watch", dir, "--webhook", webhook.URL, "--notify-severity", "low"}

	process := startServe(t, dataDir, args...)
	process.waitForRecords(recordCount)
	process.waitUntil("health reports the webhook failure", func() bool {
		return slices.ContainsFunc(process.fetchHealth().Problems, func(problem string) bool {
			return strings.HasPrefix(problem, "Notifications to")
		})
	})
	incidents := process.fetchIncidents()
	process.kill()

	available.Store(true)
	process = startServe(t, dataDir, args...)
	process.waitUntil("the webhook has received every incident", func() bool {
		return !slices.ContainsFunc(incidents, func(inc store.Incident) bool {
			_, ok := receivedIDs.Load(inc.ID)
			return !ok
		})
	})
	if len(incidents) < 2 {
		t.Errorf("%d incidents, expected at least 2", len(incidents))
	}
}

func TestDataDirectoryIsLockedExclusively(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	first := startServe(t, dataDir)
	first.waitForURL()
	actual := runCommand(t, "serve", "--data", dataDir, "--listen", "127.0.0.1:0")
	if actual.status != 1 || !strings.Contains(actual.stderr, "locked by another flowsieve process") {
		t.Errorf("second process: exit status %d, expected 1 and a lock error: %s", actual.status, actual.stderr)
	}
}
