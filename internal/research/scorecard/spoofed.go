package scorecard

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/testutil/peakrss"
)

// maxPeakMemoryMB is a third above the peak for ten million sources in docs/detection.md.
const maxPeakMemoryMB = 1000

// MeasureSpoofedFlood scans a simulated day of AWS logs plus a ten-minute flood with one packet
// from each of sourceCount addresses.
func (r Runner) MeasureSpoofedFlood(ctx context.Context, sourceCount int) ([]Metric, error) {
	simulation := Simulation{Seed: 1, HostCount: 150, DurationHours: 24}
	logPath := r.tempPath("spoofed")
	defer os.Remove(logPath)
	referenceIncidents, err := r.scanBehaviorIncidents(ctx, "aws", simulation)
	if err == nil {
		_, err = r.runCommand(ctx, simulation.buildArguments("aws", logPath)...)
	}
	if err == nil {
		err = appendFlood(logPath, sourceCount)
	}
	if err != nil {
		return nil, err
	}
	peakrss.Reset()
	command := exec.CommandContext(ctx, r.BinaryPath, "scan", "--format", "json", logPath)
	output, err := command.Output()
	if err != nil {
		return nil, err
	}
	incidents, err := decodeLines[incident.Incident](output)
	flowCountsByID := make(map[string]int64)
	reportedSourceCount := 0
	for _, detectedIncident := range incidents {
		flowCountsByID[detectedIncident.ID] = detectedIncident.Flows
		if detectedIncident.Kind == finding.Flood {
			reportedSourceCount = max(reportedSourceCount, detectedIncident.SourceCount)
		}
	}
	unchangedCount := 0
	for _, detectedIncident := range referenceIncidents {
		if flowCountsByID[detectedIncident.ID] == detectedIncident.Flows {
			unchangedCount++
		}
	}
	return prefixNames(fmt.Sprintf("%d spoofed sources", sourceCount), []Metric{
		newRatioMetric("sources that the flood's incident counts", reportedSourceCount, sourceCount).withMin(0.98),
		newRatioMetric("other behaviour incidents left unchanged", unchangedCount, len(referenceIncidents)).withMin(1),
		{Name: "peak memory in MB", Value: float64(peakrss.OfProcess(command.ProcessState)) / 1e6, Max: maxPeakMemoryMB},
	}), err
}

func appendFlood(path string, sourceCount int) error {
	file, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	const durationSeconds, stride = 600, 131 // With this stride, ten million addresses are all public.
	startTime := time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC).Unix()
	output := bufio.NewWriter(file)
	for i := range sourceCount {
		addr := 11<<24 + uint32(i)*stride
		timestamp := startTime + int64(i)*durationSeconds/int64(sourceCount)
		fmt.Fprintf(output, "2 123456789012 eni-1 %d.%d.%d.%d 10.250.0.1 %d 443 6 1 40 %d %d ACCEPT OK\n",
			addr>>24, byte(addr>>16), byte(addr>>8), byte(addr), 1024+i%60000, timestamp, timestamp+10)
	}
	return output.Flush()
}
