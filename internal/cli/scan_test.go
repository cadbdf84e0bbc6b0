package cli_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/research/scorecard"
	"github.com/flowsieve/flowsieve/internal/testutil/sample"
)

func assertTargetsMet(t *testing.T, measurements []scorecard.Metric, failures []string, err error) {
	t.Helper()
	if err != nil || len(measurements) == 0 {
		t.Fatal("no measurements: ", err)
	}
	for _, measurement := range measurements {
		if !measurement.IsWithinBounds() {
			t.Errorf("%s\n%s", measurement, strings.Join(failures, "\n"))
		}
	}
}

func TestScanMeetsTargetsOnPublicLogs(t *testing.T) {
	t.Parallel()
	measurements, err := scorecard.Runner{BinaryPath: findBinary(), DataDirectory: sample.Path(t, "data"),
		TempDirectory: t.TempDir()}.MeasureLogs(t.Context())
	assertTargetsMet(t, measurements, nil, err)
}

func TestScanFindsSimulatedAttacks(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"zeek", "aws"} {
		measurements, failures, err := scorecard.Runner{BinaryPath: findBinary(),
			TempDirectory: t.TempDir()}.MeasureSimulations(t.Context(), format,
			[]scorecard.Simulation{{Seed: 1, HostCount: 100, DurationHours: 24}, {Seed: 2, HostCount: 60, DurationHours: 48}})
		assertTargetsMet(t, measurements, failures, err)
	}
}

func TestScanResultsMatchAcrossFormats(t *testing.T) {
	t.Parallel()
	measurements, failures, err := scorecard.Runner{BinaryPath: findBinary(),
		TempDirectory: t.TempDir()}.MeasureFormatAgreement(t.Context(),
		[]scorecard.Simulation{{Seed: 1, HostCount: 60, DurationHours: 12}})
	assertTargetsMet(t, measurements, failures, err)
}

func parseIncidents(t *testing.T, lines string) (incidents []incident.Incident) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var inc incident.Incident
		if err := json.Unmarshal([]byte(line), &inc); err != nil {
			t.Fatal(err)
		}
		incidents = append(incidents, inc)
	}
	return incidents
}

// parseBehaviorIncidents parses JSON lines, omitting anomalies and clearing Command, which
// contains the input path.
func parseBehaviorIncidents(t *testing.T, lines string) []incident.Incident {
	t.Helper()
	incidents := slices.DeleteFunc(parseIncidents(t, lines), func(inc incident.Incident) bool {
		return inc.Kind == finding.Anomaly
	})
	for i := range incidents {
		incidents[i].Command = ""
	}
	return incidents
}

// simulateRows returns the header and the records of a simulated log.
func simulateRows(t *testing.T, args ...string) (header string, rows []string) {
	t.Helper()
	for line := range strings.Lines(mustRunCommand(t, append([]string{"simulate", "--labels=false"}, args...)...)) {
		if !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "version") {
			rows = append(rows, line)
		} else if rows == nil {
			header += line
		}
	}
	return header, rows
}

func writeRows(t *testing.T, path, header string, rows []string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(header+strings.Join(rows, "")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestScanIsIndependentOfRowOrderFileSplitAndCoreCount(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"zeek", "aws"} {
		header, rows := simulateRows(t, "--format", format, "--hosts", "40", "--duration", "12h", "--attacks", "all:quiet")
		expected := parseBehaviorIncidents(t,
			mustRunCommand(t, "scan", "--format", "json", writeRows(t, filepath.Join(t.TempDir(), "whole"), header, rows)))
		if len(expected) < 7 {
			t.Fatalf("%s: %d incidents, expected at least 7", format, len(expected))
		}

		rand.New(rand.NewPCG(1, 2)).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		directory := t.TempDir()
		for i, chunk := range slices.Collect(slices.Chunk(rows, len(rows)/7)) {
			writeRows(t, filepath.Join(directory, fmt.Sprint(i)), header, chunk)
		}
		diff := cmp.Diff(expected, parseBehaviorIncidents(t, mustRunCommand(t, "scan", "--format", "json", directory)))
		if diff != "" {
			t.Errorf("%s, shuffled into files (-whole +split):\n%s", format, diff)
		}

		stdinCommand := exec.CommandContext(t.Context(), findBinary(), "scan", "--format", "json", "-")
		stdinCommand.Stdin, stdinCommand.Env = strings.NewReader(header+strings.Join(rows, "")),
			append(os.Environ(), "GOMAXPROCS=5")
		output, err := stdinCommand.Output()
		if diff := cmp.Diff(expected, parseBehaviorIncidents(t, string(output))); err != nil || diff != "" {
			t.Errorf("%s, shuffled on standard input: %v (-file +piped):\n%s", format, err, diff)
		}
	}
}

func TestEvidenceContainsAllIncidentFlows(t *testing.T) {
	t.Parallel()
	header, rows := simulateRows(t, "--format", "zeek", "--hosts", "40", "--attacks", "intrusion:quiet")
	log := writeRows(t, filepath.Join(t.TempDir(), "conn.log"), header, rows)
	path := filepath.Join(t.TempDir(), "evidence.csv")
	expected := make(map[string]int64)
	for _, inc := range parseIncidents(t, mustRunCommand(t, "scan", log, "--format", "json", "--evidence", path)) {
		expected[inc.ID] = inc.Flows
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	evidence, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	if err != nil || len(evidence) < 100 {
		t.Fatal(len(evidence), err)
	}
	lineColumn := slices.Index(evidence[0], "line")
	srcColumn := slices.Index(evidence[0], "src")
	actual := make(map[string]int64)
	for _, row := range evidence[1:] {
		actual[row[0]]++
		var line int
		if _, err := fmt.Sscan(row[lineColumn], &line); err != nil ||
			!strings.Contains(rows[line-1-strings.Count(header, "\n")], "\t"+row[srcColumn]+"\t") {
			t.Fatalf("evidence row %v does not match its input line: %v", row, err)
		}
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("flows by incident (-listed +evidence):\n%s", diff)
	}
}

func TestHigherVolumeRaisesNoIncidents(t *testing.T) {
	t.Parallel()
	header, rows := simulateRows(t, "--format", "zeek", "--hosts", "100", "--attacks", "none")
	// The baseline is a random 25% of the rows, and the input is the other 75%.
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	directory := t.TempDir()
	baselineRowCount := len(rows) / 4
	baseline := writeRows(t, filepath.Join(directory, "usual"), header, rows[:baselineRowCount])
	highVolumePath := writeRows(t, filepath.Join(directory, "busier"), header, rows[baselineRowCount:])
	flaggedCount := int64(0)
	for _, inc := range parseIncidents(t, mustRunCommand(t, "scan", highVolumePath, "--baseline", baseline, "--format", "json")) {
		if inc.Kind == finding.Anomaly {
			flaggedCount += inc.Flows
		}
		if inc.Severity > finding.Low {
			t.Errorf("%s %s incident on benign traffic: %s", inc.Severity, inc.Kind, inc.Summary)
		}
	}
	if maxFlaggedCount := int64(len(rows)-baselineRowCount) * 3 / 1000; flaggedCount > maxFlaggedCount {
		t.Errorf("%d flagged flows, expected at most %d (three times the default rate)", flaggedCount, maxFlaggedCount)
	}
}
