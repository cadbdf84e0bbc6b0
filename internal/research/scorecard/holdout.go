package scorecard

import (
	"context"
	"fmt"
	"os"

	"github.com/flowsieve/flowsieve/internal/research/holdout"
)

// MeasureHoldout scans the held-out cloud network as Zeek logs and as AWS logs.
// It also returns a description of each miss and false positive.
func (r Runner) MeasureHoldout(ctx context.Context, seed uint64) (metrics []Metric, failures []string, err error) {
	network := holdout.Generate(seed)
	for _, format := range []struct {
		name  string
		write func(directory string) error
	}{{"zeek", network.WriteZeek}, {"aws", network.WriteAWS}} {
		incidents, err := r.scanGenerated(ctx, format.write)
		if err != nil {
			return nil, nil, err
		}
		missedAttacks, falsePositives := network.Score(incidents)
		prefix := fmt.Sprintf("seed %d, %s: ", seed, format.name)
		metrics = append(metrics,
			newRatioMetric(prefix+"attacks found", len(network.Attacks)-len(missedAttacks), len(network.Attacks)).withMin(0.9),
			newCountMetric(prefix+"false serious incidents", len(falsePositives)).withMax(holdout.Days-1))
		for _, attack := range missedAttacks {
			failures = append(failures, prefix+"missed "+attack.Name)
		}
		for _, falsePositive := range falsePositives {
			failures = append(failures, prefix+"false "+falsePositive.Kind+": "+falsePositive.Summary)
		}
	}
	return metrics, failures, nil
}

func (r Runner) scanGenerated(ctx context.Context, write func(directory string) error) ([]holdout.Incident, error) {
	directory, err := os.MkdirTemp(r.TempDirectory, "holdout")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(directory)
	if err := write(directory); err != nil {
		return nil, err
	}
	output, err := r.runCommand(ctx, "scan", "--format", "json", directory)
	if err != nil {
		return nil, err
	}
	return decodeLines[holdout.Incident](output)
}
