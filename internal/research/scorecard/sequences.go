package scorecard

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/sequence"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
)

// sequenceAttacks puts two intrusions beside unrelated attacks from inside and outside.
const sequenceAttacks = "intrusion,intrusion,brute-force,flood,port-scan,beacon"

// sequenceCounts accumulates the results of linking over simulations.
type sequenceCounts struct {
	intrusionCount, wholeCount, entryCount, movementCount int
	stepCount, detectedStepCount, mixedCount              int
	failures                                              []string
}

// MeasureSequences scans simulations with intrusions in format, and compares the sequences with the truth.
func (r Runner) MeasureSequences(ctx context.Context, format string, simulations []Simulation) (metrics []Metric, failures []string, err error) {
	var counts sequenceCounts
	for _, simulation := range simulations {
		if err := r.evaluateSequences(ctx, format, simulation, &counts); err != nil {
			return nil, nil, err
		}
	}
	return prefixNames("sequences in "+format, []Metric{
		newRatioMetric(fmt.Sprintf("intrusions that are one sequence, of %d", counts.intrusionCount), counts.wholeCount, counts.intrusionCount).withMin(0.9),
		newCountMetric("sequences that join two attackers", counts.mixedCount).withMax(0),
		newRatioMetric("intrusions with their true entry", counts.entryCount, counts.intrusionCount),
		newRatioMetric("intrusions followed to the second host", counts.movementCount, counts.intrusionCount),
		newRatioMetric("steps detected", counts.detectedStepCount, counts.stepCount),
	}), counts.failures, nil
}

func (r Runner) evaluateSequences(ctx context.Context, format string, simulation Simulation, counts *sequenceCounts) error {
	logPath := r.tempPath("simulated")
	truthPath := r.tempPath("truth.jsonl")
	defer os.Remove(logPath)
	_, err := r.runCommand(ctx, append(simulation.buildArguments(format, logPath), "--attacks", sequenceAttacks, "--truth", truthPath)...)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(truthPath)
	if err != nil {
		return err
	}
	attacks, err := decodeLines[simulate.Attack](text)
	if err != nil {
		return err
	}
	flowCounts := make(map[[2]int]int64) // keyed by incident index and attack index
	incidents, err := r.scanWithEvidence(ctx, []string{logPath}, []string{"start", "src", "dst"}, func(index int, cells []string) error {
		start, err := time.Parse(time.RFC3339Nano, cells[0])
		for attackIndex := range attacks {
			if containsFlow(&attacks[attackIndex], start, cells[1], cells[2]) {
				flowCounts[[2]int{index, attackIndex}]++
			}
		}
		return err
	})
	// An incident reports an attack if they share half the flows of either.
	matches := make([][]*incident.Incident, len(attacks))
	for key, flowCount := range flowCounts {
		if 2*flowCount >= min(incidents[key[0]].Flows, attacks[key[1]].FlowCount) {
			matches[key[1]] = append(matches[key[1]], &incidents[key[0]])
		}
	}
	counts.addSimulation(fmt.Sprint(format, ", ", simulation), attacks, matches, sequence.List(incidents))
	return err
}

// addSimulation takes the incidents that match each attack.
func (c *sequenceCounts) addSimulation(name string, attacks []simulate.Attack, matches [][]*incident.Incident, sequences []*sequence.Sequence) {
	for _, found := range sequences {
		attackers := make(map[string]bool)
		for index, attack := range attacks {
			if !slices.ContainsFunc(matches[index], func(inc *incident.Incident) bool { return inc.Sequence == found.ID }) {
				continue
			}
			if attack.Intrusion != 0 {
				attackers[fmt.Sprint("intrusion ", attack.Intrusion)] = true
			} else {
				attackers[fmt.Sprint(attack.Kind, " ", index)] = true
			}
		}
		if len(attackers) > 1 {
			c.mixedCount++
			c.failures = append(c.failures, fmt.Sprintf("%s: %q share a sequence: %s", name, slices.Sorted(maps.Keys(attackers)), found.Summary))
		}
	}
	for _, first := range attacks {
		if first.Entry == nil {
			continue
		}
		sequenceIDs := make(map[string]bool)
		var last simulate.Attack
		for index, attack := range attacks {
			if attack.Intrusion != first.Intrusion {
				continue
			}
			c.stepCount++
			serious := slices.DeleteFunc(slices.Clone(matches[index]), func(inc *incident.Incident) bool { return !isSerious(inc) })
			c.detectedStepCount += min(1, len(serious))
			for _, inc := range serious {
				sequenceIDs[inc.Sequence] = true
			}
			if attack.FirstSeen.After(last.FirstSeen) {
				last = attack
			}
		}
		c.intrusionCount++
		index := slices.IndexFunc(sequences, func(found *sequence.Sequence) bool { return sequenceIDs[found.ID] })
		if len(sequenceIDs) != 1 || index < 0 {
			c.failures = append(c.failures, fmt.Sprintf("%s: intrusion %d is not one sequence", name, first.Intrusion))
			continue
		}
		c.addWholeIntrusion(name, first.Entry, &last, sequences[index])
	}
}

func (c *sequenceCounts) addWholeIntrusion(name string, entry *simulate.Entry, last *simulate.Attack, found *sequence.Sequence) {
	const tolerance = 2 * time.Minute // AWS timestamps are those of aggregation intervals
	c.wholeCount++
	if slices.ContainsFunc(found.ActingHosts, func(host sequence.Host) bool { return host.Address == last.Sources[0].String() }) {
		c.movementCount++
	}
	actual := found.Entry
	if actual != nil && actual.Source == entry.Via.String() && actual.Target == entry.Target.String() && actual.Start.Sub(entry.Start).Abs() <= tolerance {
		c.entryCount++
	} else {
		c.failures = append(c.failures, fmt.Sprintf("%s: entry %+v, expected %+v", name, actual, *entry))
	}
}

// MeasureAPT29Sequence checks that the first day of the public APT29 emulation, in which one
// intruder moves from one workstation to another, reads as one story.
func (r Runner) MeasureAPT29Sequence(ctx context.Context) (metrics []Metric, narratives []string, err error) {
	output, err := r.runCommand(ctx, "scan", "--format", "json", filepath.Join(r.DataDirectory, "networks", "apt29-day1"))
	if err != nil {
		return nil, nil, err
	}
	incidents, err := decodeLines[incident.Incident](output)
	sequences := sequence.List(incidents)
	for _, found := range sequences {
		narratives = append(narratives, found.Summary)
	}
	serious := slices.DeleteFunc(incidents, func(inc incident.Incident) bool { return !isSerious(&inc) })
	seriousCount := len(serious)
	linked := slices.DeleteFunc(serious, func(inc incident.Incident) bool { return len(sequences) == 0 || inc.Sequence != sequences[0].ID })
	name := fmt.Sprintf("apt29-day1: serious incidents in its one sequence, of %d", seriousCount)
	return []Metric{newRatioMetric(name, len(linked), seriousCount).withMin(1)}, narratives, err
}
