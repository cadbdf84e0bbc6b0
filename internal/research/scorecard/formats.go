package scorecard

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// MeasureFormatAgreement scans each simulation as a capture, a Zeek log and an AWS log.
// Incidents match if their kind, severity and main host are equal. failures describes each
// incident that is missing from some format.
func (r Runner) MeasureFormatAgreement(
	ctx context.Context,
	simulations []Simulation,
) (metrics []Metric, failures []string, err error) {
	formats := []string{"pcap", "zeek", "aws"}
	incidentCount := 0
	for _, simulation := range simulations {
		formatsByIncident := make(map[string][]string)
		for _, format := range formats {
			incidents, err := r.scanBehaviorIncidents(ctx, format, simulation)
			if err != nil {
				return nil, nil, err
			}
			for _, detectedIncident := range incidents {
				_, host, _ := strings.Cut(detectedIncident.Command, "--host ")
				key := fmt.Sprint(detectedIncident.Severity, " ", detectedIncident.Kind, " of ", host)
				for slices.Contains(formatsByIncident[key], format) {
					key += ", again"
				}
				formatsByIncident[key] = append(formatsByIncident[key], format)
			}
		}
		for _, key := range slices.Sorted(maps.Keys(formatsByIncident)) {
			incidentCount++
			if len(formatsByIncident[key]) < len(formats) {
				failures = append(
					failures,
					fmt.Sprintf("%s: %s only in %s", simulation, key, strings.Join(formatsByIncident[key], " and ")),
				)
			}
		}
	}
	name := fmt.Sprintf("behaviour incidents that a capture, Zeek and AWS all give, of %d", incidentCount)
	return []Metric{newRatioMetric(name, incidentCount-len(failures), incidentCount).withMin(1)}, failures, nil
}

// scanBehaviorIncidents returns the incidents of simulation, excluding anomalies.
func (r Runner) scanBehaviorIncidents(ctx context.Context, format string, simulation Simulation) ([]incident.Incident, error) {
	logPath := r.tempPath("simulated")
	defer os.Remove(logPath)
	if _, err := r.runCommand(ctx, simulation.buildArguments(format, logPath)...); err != nil {
		return nil, err
	}
	output, err := r.runCommand(ctx, "scan", "--format", "json", logPath)
	if err != nil {
		return nil, err
	}
	incidents, err := decodeLines[incident.Incident](output)
	return slices.DeleteFunc(incidents, func(detectedIncident incident.Incident) bool { return detectedIncident.Kind == finding.Anomaly }), err
}
