package scorecard

import (
	"context"
	"strconv"

	"github.com/flowsieve/flowsieve/internal/finding"
)

// scanResult summarizes the scan of a labeled log. Its maps hold flow counts by label.
type scanResult struct {
	totalFlows, incidentFlows, seriousIncidentFlows, firstIncidentFlows map[string]int
	incidentCount, mediumCount, highOrCriticalCount                     int
}

// logCases lists the public logs, each with its scan flags and metrics.
var logCases = []struct {
	name           string
	flags          []string
	computeMetrics func(*scanResult) []Metric
}{
	{"iot-23/34-1.conn.log.gz", nil, computeInfectedMetrics},
	{"iot-23/20-1.csv.gz", nil, computeLowVolumeMetrics},
	{"ctu-sme-11/benign-day.conn.log.gz", nil, computeBenignMetrics},
	{"iot-23/benign-4-1.csv.gz", nil, computeBenignMetrics},
	{"dapt2020/monday-benign.csv.gz", nil, computeBenignMetrics},
	{"ctu-50/008.conn.log.gz", []string{"--home", "147.32.0.0/16"}, computeInternetFacingMetrics},
	{"ctu-50/011.conn.log.gz", []string{"--home", "147.32.0.0/16"}, computeInternetFacingMetrics},
}

func computeInfectedMetrics(result *scanResult) []Metric {
	return []Metric{
		newRatioMetric(
			"malicious flows in serious incidents",
			result.seriousIncidentFlows[maliciousLabel],
			result.totalFlows[maliciousLabel],
		).withMin(
			0.95,
		),
		newRatioMetric(
			"benign flows in serious incidents",
			result.seriousIncidentFlows[benignLabel],
			result.totalFlows[benignLabel],
		).withMax(
			0.02,
		),
		newCountMetric("serious incidents", result.mediumCount+result.highOrCriticalCount).withMax(10),
	}
}

func computeLowVolumeMetrics(result *scanResult) []Metric {
	return []Metric{
		newRatioMetric(
			"malicious flows in the first incident",
			result.firstIncidentFlows[maliciousLabel],
			result.totalFlows[maliciousLabel],
		).withMin(
			0.5,
		),
		newRatioMetric(
			"malicious flows in serious incidents",
			result.seriousIncidentFlows[maliciousLabel],
			result.totalFlows[maliciousLabel],
		),
		newRatioMetric(
			"benign flows in serious incidents",
			result.seriousIncidentFlows[benignLabel],
			result.totalFlows[benignLabel],
		).withMax(
			0.02,
		),
	}
}

func computeBenignMetrics(result *scanResult) []Metric {
	return []Metric{
		newCountMetric("high or critical incidents", result.highOrCriticalCount).withMax(0),
		newCountMetric("medium incidents", result.mediumCount).withMax(2),
		newCountMetric("incidents", result.incidentCount),
		newRatioMetric("benign flows in incidents", result.incidentFlows[benignLabel], result.totalFlows[benignLabel]),
	}
}

func computeInternetFacingMetrics(result *scanResult) []Metric {
	return []Metric{
		newRatioMetric(
			"malicious flows in incidents",
			result.incidentFlows[maliciousLabel],
			result.totalFlows[maliciousLabel],
		).withMin(
			0.9,
		),
		newRatioMetric("benign flows in incidents", result.incidentFlows[benignLabel], result.totalFlows[benignLabel]).withMax(0.1),
		newRatioMetric(
			"benign flows in serious incidents",
			result.seriousIncidentFlows[benignLabel],
			result.totalFlows[benignLabel],
		).withMax(
			0.03,
		),
		newCountMetric("incidents", result.incidentCount).withMax(25),
	}
}

// MeasureLogs scans each public log separately, without a baseline.
func (r Runner) MeasureLogs(ctx context.Context) ([]Metric, error) {
	var metrics []Metric
	for _, logCase := range logCases {
		result, err := r.scanLog(ctx, logCase.name, logCase.flags)
		if err != nil {
			return nil, err
		}
		metrics = append(metrics, prefixNames(logCase.name, logCase.computeMetrics(result))...)
	}
	return metrics, nil
}

func prefixNames(prefix string, metrics []Metric) []Metric {
	for i := range metrics {
		metrics[i].Name = prefix + ": " + metrics[i].Name
	}
	return metrics
}

func (r Runner) scanLog(ctx context.Context, name string, flags []string) (*scanResult, error) {
	sample, err := r.readDataset(name)
	if err == nil {
		err = sample.writeFile(r.tempPath("log"))
	}
	if err != nil {
		return nil, err
	}
	// A long flow is listed once for each window that it overlaps.
	incidentIndexByLine := make(map[int]int)
	incidents, err := r.scanWithEvidence(
		ctx,
		append([]string{r.tempPath("log")}, flags...),
		[]string{"line"},
		func(index int, cells []string) error {
			line, err := strconv.Atoi(cells[0])
			if previousIndex, exists := incidentIndexByLine[line]; !exists || index < previousIndex {
				incidentIndexByLine[line] = index
			}
			return err
		},
	)
	if err != nil {
		return nil, err
	}
	result := &scanResult{
		totalFlows:           sample.countLabels(),
		incidentFlows:        map[string]int{},
		seriousIncidentFlows: map[string]int{},
		firstIncidentFlows:   map[string]int{},
		incidentCount:        len(incidents),
	}
	for line, index := range incidentIndexByLine {
		label := sample.labels[line-1]
		result.incidentFlows[label]++
		if isSerious(&incidents[index]) {
			result.seriousIncidentFlows[label]++
		}
		if index == 0 {
			result.firstIncidentFlows[label]++
		}
	}
	for i := range incidents {
		if severity := incidents[i].Severity; severity == finding.Medium {
			result.mediumCount++
		} else if severity > finding.Medium {
			result.highOrCriticalCount++
		}
	}
	return result, nil
}
