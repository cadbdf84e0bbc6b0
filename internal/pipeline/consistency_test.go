package pipeline_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
	"github.com/flowsieve/flowsieve/internal/table"
)

// statedFacts finds the totals in a summary. The first group of each pattern is the value.
var statedFacts = []struct {
	pattern  *regexp.Regexp
	getTotal func(*incident.Incident) string
}{
	{regexp.MustCompile(`(?: in| for| over) ([\d.]+ (?:s|min|h|days))\b`), func(in *incident.Incident) string {
		return finding.FormatQuantity(float64(max(1, in.LastSeen.Unix()-in.FirstSeen.Unix())), table.Seconds)
	}},
	{regexp.MustCompile(`(?:made|with) (?:[\d,]+ [a-z ]+ \()?([\d,]+) (?:attempt|request|flow|\w+ connection|short flow)`), func(in *incident.Incident) string {
		return formatCount(int(in.Flows))
	}},
	{regexp.MustCompile(`probed ([\d,]+) ports on [^;]*;`), func(in *incident.Incident) string { return formatCount(in.PortCount) }},
	{regexp.MustCompile(`(?:probed|to) ([\d,]+) \w+ternal (?:address|server)`), func(in *incident.Incident) string { return formatCount(in.TargetCount) }},
	{regexp.MustCompile(`^([\d,]+) (?:source|external address)`), func(in *incident.Incident) string { return formatCount(in.SourceCount) }},
	{regexp.MustCompile(`^\S+ and ([\d,]+) other host`), func(in *incident.Incident) string { return formatCount(in.SourceCount - 1) }},
}

func formatCount(count int) string { return finding.FormatQuantity(float64(count), "") }

// scanSimulation returns the incidents of a day with every kind of attack, and the protocols of their flows by id.
func scanSimulation(t *testing.T, format simulate.Format, seed uint64) ([]incident.Incident, map[string][]string) {
	t.Helper()
	scenario, err := simulate.New(t.Context(), simulate.Settings{Seed: seed, HostCount: 40, Duration: 36 * time.Hour, Attacks: "all"})
	if err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	err = scenario.Write(t.Context(), &log, simulate.OutputOptions{Format: format})
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "flows.log")
	err = os.WriteFile(path, log.Bytes(), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	protocols := make(map[string][]string)
	result, err := pipeline.Scan(t.Context(), pipeline.Input{Paths: []string{path}}, pipeline.ScanOptions{
		Evidence: func(in *incident.Incident, f *flow.Flow) error {
			if !slices.Contains(protocols[in.ID], f.Proto.String()) {
				protocols[in.ID] = append(protocols[in.ID], f.Proto.String())
			}
			return nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	return result.Incidents, protocols
}

// checkStatedFacts compares the summary and the evidence of in with its fields, and returns the number of facts.
func checkStatedFacts(t *testing.T, in *incident.Incident) (factCount int) {
	t.Helper()
	for _, fact := range statedFacts {
		match := fact.pattern.FindStringSubmatch(in.Summary)
		if match == nil {
			continue
		}
		factCount++
		if match[1] != fact.getTotal(in) {
			t.Errorf("%q states %s, and the incident has %s", in.Summary, match[1], fact.getTotal(in))
		}
	}
	totals := map[string]int{
		"ports tried": in.PortCount, "addresses probed": in.TargetCount, "mail servers contacted": in.TargetCount,
		"slow connections": int(in.Flows), "external sources whose attempts failed": in.SourceCount,
	}
	for _, evidence := range in.Evidence {
		total, isTotal := totals[evidence.Feature]
		if evidence.Observed <= evidence.Baseline || isTotal && evidence.Observed != float64(total) {
			t.Errorf("%q is not supported by its evidence %+v", in.Summary, evidence)
		}
	}
	return factCount
}

func TestSummaryAndEvidenceAgreeWithFlows(t *testing.T) {
	factCounts := make(map[finding.Kind]int)
	for index, format := range []simulate.Format{simulate.Zeek, simulate.AWS} {
		incidents, protocols := scanSimulation(t, format, uint64(1+index))
		for _, in := range incidents {
			expectedProtocols := protocols[in.ID]
			if len(expectedProtocols) > 1 && len(in.Protocols) != len(expectedProtocols) {
				t.Errorf("%q lists the protocols %v, and its flows have %v", in.Summary, in.Protocols, expectedProtocols)
			}
			if in.Kind == finding.Anomaly {
				continue
			}
			if in.Contributions.Severity() != in.Severity || in.Contributions.Total() != in.Score {
				t.Errorf("%q is %s at %v points, with %v", in.Summary, in.Severity, in.Score, in.Contributions)
			}
			factCounts[in.Kind] += checkStatedFacts(t, &in)
		}
	}
	for _, kind := range []finding.Kind{
		finding.PortScan, finding.Sweep, finding.BruteForce, finding.Flood, finding.Beacon, finding.Exfiltration, finding.LateralMovement, finding.Probing,
	} {
		if factCounts[kind] == 0 {
			t.Errorf("no fact of a %s incident was checked", kind)
		}
	}
}
