package scorecard

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
)

// maxFlaggedFraction is three times the default target false-positive rate.
const maxFlaggedFraction = 0.003

// benignLogs lists the public logs without attacks. One without a baseline is split into halves.
var benignLogs = []struct{ name, baselineName string }{
	{name: "ctu-sme-11/benign-day.conn.log.gz"},
	{name: "iot-23/benign-4-1.csv.gz"},
	{name: "dapt2020/monday-benign.csv.gz"},
	{"luflow/2020.12.23.zip", "luflow/2020.12.24.zip"},
	{"luflow/2020.12.24.zip", "luflow/2020.12.23.zip"},
}

// MeasureDrift measures the fraction of flows that scan flags in benign traffic: in each public
// log, with and without a baseline, and in 30 simulated days. Each metric is the median over
// seedCount seeds.
func (r Runner) MeasureDrift(ctx context.Context, seedCount int) ([]Metric, error) {
	var metrics []Metric
	for _, log := range benignLogs {
		if err := r.writeBenignLogs(log.name, log.baselineName); err != nil {
			return nil, err
		}
		medians, err := computeMedians(seedCount, func(seed uint64) ([]Metric, error) {
			selfTrained, err := r.measureFlaggedRate(ctx, "flagged without a baseline", seed, r.tempPath("log"))
			if err != nil {
				return nil, err
			}
			withBaseline, err := r.measureFlaggedRate(ctx, "flagged with a baseline", seed,
				r.tempPath("scanned"), "--baseline", r.tempPath("baseline"))
			return []Metric{selfTrained, withBaseline}, err
		})
		if err != nil {
			return nil, err
		}
		metrics = append(metrics, prefixNames(log.name, medians)...)
	}
	path := r.tempPath("simulated")
	defer os.Remove(path)
	medians, err := computeMedians(seedCount, func(seed uint64) ([]Metric, error) {
		simulation := Simulation{Seed: 8000 + seed, HostCount: 30, DurationHours: 30 * 24}
		arguments := simulation.buildArguments("zeek", path)
		arguments[slices.Index(arguments, "--attacks")+1] = "none"
		if _, err := r.runCommand(ctx, arguments...); err != nil {
			return nil, err
		}
		metric, err := r.measureFlaggedRate(ctx, "30 simulated days without attacks: flagged", seed, path)
		return []Metric{metric}, err
	})
	return append(metrics, medians...), err
}

// writeBenignLogs writes the whole log to the temporary file "log", and a baseline and the flows
// to scan against it to "baseline" and "scanned".
func (r Runner) writeBenignLogs(name, baselineName string) error {
	log, err := r.readDataset(name)
	if err != nil {
		return err
	}
	baseline, scannedDataset := log.splitInHalves()
	if baselineName != "" {
		scannedDataset = log
		baseline, err = r.readDataset(baselineName)
		if err != nil {
			return err
		}
	}
	for fileName, dataset := range map[string]*labeledDataset{"log": log, "baseline": baseline, "scanned": scannedDataset} {
		if err := dataset.writeFile(r.tempPath(fileName)); err != nil {
			return err
		}
	}
	return nil
}

// splitInHalves returns the lines of the first and second half, each with the header.
func (d *labeledDataset) splitInHalves() (first, second *labeledDataset) {
	headerLength := slices.IndexFunc(d.labels, func(label string) bool { return label != "" })
	middle := (headerLength + len(d.lines)) / 2
	return &labeledDataset{lines: d.lines[:middle]}, &labeledDataset{lines: slices.Concat(d.lines[:headerLength], d.lines[middle:])}
}

var flaggedPercentPattern = regexp.MustCompile(`([\d.]+)%\s+of\s+flows\s+flagged`)

func (r Runner) measureFlaggedRate(ctx context.Context, name string, seed uint64, arguments ...string) (Metric, error) {
	output, err := r.runCommand(ctx, slices.Concat([]string{"scan", "--seed", fmt.Sprint(seed)}, arguments)...)
	if err != nil {
		return Metric{}, err
	}
	match := flaggedPercentPattern.FindSubmatch(output)
	if match == nil {
		return Metric{}, fmt.Errorf("the output of scan has no percentage of flagged flows:\n%s", output)
	}
	percent, err := strconv.ParseFloat(string(match[1]), 64)
	return Metric{Name: name, Value: percent / 100, IsRatio: true, Max: maxFlaggedFraction}, err
}
