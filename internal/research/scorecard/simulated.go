package scorecard

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
)

const (
	// maxIncidentsPerAttack allows one attack in ten to be split in two. The measured value is 1.
	maxIncidentsPerAttack = 1.1
	// maxLowIncidentsPerDay is above the measured range: 8 with 100 hosts or fewer, and up to 16
	// with 400 hosts.
	maxLowIncidentsPerDay = 20
)

// Simulation describes a simulated network with every attack kind once a day.
type Simulation struct {
	Seed                     uint64
	HostCount, DurationHours int
}

func (s Simulation) String() string {
	return fmt.Sprintf("seed %d, %d hosts, %d h", s.Seed, s.HostCount, s.DurationHours)
}

// buildArguments returns the arguments that write the simulation to path, without labels.
func (s Simulation) buildArguments(format, path string) []string {
	return []string{
		"simulate",
		"--format",
		format,
		"--seed",
		fmt.Sprint(s.Seed),
		"--hosts",
		fmt.Sprint(s.HostCount),
		"--duration",
		fmt.Sprint(s.DurationHours, "h"),
		"--attacks",
		"all",
		"--labels=false",
		"-o",
		path,
	}
}

// MeasureSimulations writes each simulation in format with default fields, and scans it without
// a baseline. failures describes each missed attack and each false positive.
func (r Runner) MeasureSimulations(
	ctx context.Context,
	format string,
	simulations []Simulation,
) (metrics []Metric, failures []string, err error) {
	var total detectionCounts
	dayCount := 0.0
	for _, simulation := range simulations {
		if err := r.evaluateSimulation(ctx, format, simulation, &total); err != nil {
			return nil, nil, err
		}
		dayCount += float64(simulation.DurationHours) / 24
	}
	return prefixNames("simulated "+format, []Metric{
		newRatioMetric(
			fmt.Sprintf("attacks in a serious incident of the right kind, of %d", total.attackCount),
			total.detectedCount,
			total.attackCount,
		).withMin(
			0.95,
		),
		{
			Name:  fmt.Sprintf("false serious incidents a day, over %.3g days", dayCount),
			Value: float64(total.falsePositiveCount) / dayCount,
			Max:   0.99,
		},
		{
			Name:  "serious incidents per attack found",
			Value: float64(total.truePositiveCount) / float64(total.detectedCount),
			Max:   maxIncidentsPerAttack,
		},
		{Name: "low incidents a day", Value: float64(total.lowSeverityCount) / dayCount, Max: maxLowIncidentsPerDay},
	}), total.failures, nil
}

// detectionCounts accumulates attack and incident counts over simulations.
type detectionCounts struct {
	attackCount, detectedCount                              int
	truePositiveCount, falsePositiveCount, lowSeverityCount int
	failures                                                []string
}

func (r Runner) evaluateSimulation(ctx context.Context, format string, simulation Simulation, counts *detectionCounts) error {
	logPath := r.tempPath("simulated")
	truthPath := r.tempPath("truth.jsonl")
	defer os.Remove(logPath)
	_, err := r.runCommand(ctx, append(simulation.buildArguments(format, logPath), "--truth", truthPath)...)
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
	incidents, err := r.scanWithEvidence(
		ctx,
		[]string{logPath},
		[]string{"start", "src", "dst"},
		func(index int, cells []string) error {
			start, err := time.Parse(time.RFC3339Nano, cells[0])
			for attackIndex := range attacks {
				if containsFlow(&attacks[attackIndex], start, cells[1], cells[2]) {
					flowCounts[[2]int{index, attackIndex}]++
				}
			}
			return err
		},
	)
	counts.addResults(fmt.Sprint(format, ", ", simulation), attacks, incidents, flowCounts)
	return err
}

// containsFlow reports whether a flow belongs to attack. A flow attributed to the NAT gateway
// does not, because it identifies the wrong host.
func containsFlow(attack *simulate.Attack, start time.Time, src, dst string) bool {
	const tolerance = 2 * time.Minute // AWS timestamps are those of aggregation intervals
	containsAddress := func(sortedAddrs []netip.Addr, text string) bool {
		addr, _ := netip.ParseAddr(text)
		_, isFound := slices.BinarySearchFunc(sortedAddrs, addr, netip.Addr.Compare)
		return isFound
	}
	return start.After(attack.FirstSeen.Add(-tolerance)) && start.Before(attack.LastSeen.Add(tolerance)) &&
		containsAddress(attack.Sources, src) &&
		containsAddress(attack.Targets, dst)
}

// addResults counts a serious incident as a true positive if at least half of its flows belong
// to attacks.
func (c *detectionCounts) addResults(
	simulation string,
	attacks []simulate.Attack,
	incidents []incident.Incident,
	flowCounts map[[2]int]int64,
) {
	detected := make([]bool, len(attacks))
	for index := range incidents {
		reportedIncident := &incidents[index]
		attackFlowCount := int64(0)
		for attackIndex := range attacks {
			attackFlowCount += flowCounts[[2]int{index, attackIndex}]
		}
		switch {
		case !isSerious(reportedIncident):
			c.lowSeverityCount++
		case 2*attackFlowCount < reportedIncident.Flows:
			c.falsePositiveCount++
			c.failures = append(
				c.failures,
				fmt.Sprintf(
					"%s: false %s %s at %s: %s",
					simulation,
					reportedIncident.Severity,
					reportedIncident.Kind,
					reportedIncident.FirstSeen.Format(time.DateTime),
					reportedIncident.Summary,
				),
			)
		default:
			c.truePositiveCount++
			for attackIndex := range attacks {
				detected[attackIndex] = detected[attackIndex] ||
					attacks[attackIndex].Kind == reportedIncident.Kind && flowCounts[[2]int{index, attackIndex}] > 0
			}
		}
	}
	for attackIndex, attack := range attacks {
		c.attackCount++
		if detected[attackIndex] {
			c.detectedCount++
		} else {
			c.failures = append(
				c.failures,
				fmt.Sprintf("%s: missed %s %s (%s) at %s, %s to %s", simulation, attack.Intensity, attack.Kind, attack.Variant,
					attack.FirstSeen.Format(time.DateTime), attack.Sources[0], attack.Targets[0]),
			)
		}
	}
}
