// Package scorecard measures the detection quality of the built binary. It removes the labels
// from public data sets and simulated logs, runs commands on them with default settings, and
// compares the output with the labels.
package scorecard

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// Runner runs the measurements. It is not safe for concurrent use.
type Runner struct {
	// DataDirectory holds the public data sets. TempDirectory must be empty.
	BinaryPath, DataDirectory, TempDirectory string
}

// Metric is one measurement and its acceptable range. A metric without bounds is informational.
type Metric struct {
	Name  string
	Value float64
	// IsRatio marks a value from 0 to 1, which is printed as a percentage.
	IsRatio  bool
	Min, Max float64
}

func newCountMetric(name string, value int) Metric {
	return Metric{Name: name, Value: float64(value), Max: math.Inf(1)}
}

func newRatioMetric(name string, numerator, denominator int) Metric {
	return Metric{Name: name, Value: float64(numerator) / float64(denominator), IsRatio: true, Max: math.Inf(1)}
}

func (m Metric) withMin(bound float64) Metric { m.Min = bound; return m }
func (m Metric) withMax(bound float64) Metric { m.Max = bound; return m }

// IsWithinBounds reports whether Value is in [Min, Max]. It is false for NaN, such as a ratio of
// 0 to 0.
func (m Metric) IsWithinBounds() bool { return m.Value >= m.Min && m.Value <= m.Max }

// String returns the name, value, target and status, separated by tabs.
func (m Metric) String() string {
	formatValue := func(value float64) string {
		if m.IsRatio {
			return fmt.Sprint(textfmt.RoundSignificant(100*value, 4), "%")
		}
		return fmt.Sprint(textfmt.RoundSignificant(value, 4))
	}
	target := ""
	status := "met"
	switch {
	case m.Min > 0:
		target = "at least " + formatValue(m.Min)
	case !math.IsInf(m.Max, 1):
		target = "at most " + formatValue(m.Max)
	default:
		status = ""
	}
	if !m.IsWithinBounds() {
		status = "missed"
	}
	return strings.Join([]string{m.Name, formatValue(m.Value), target, status}, "\t")
}

func (r Runner) tempPath(name string) string { return filepath.Join(r.TempDirectory, name) }

// runCommand runs the binary with args and returns its standard output.
func (r Runner) runCommand(ctx context.Context, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, r.BinaryPath, args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("flowsieve %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return output, nil
}

// scanWithEvidence runs scan and returns its incidents. For each evidence flow it calls visit
// with the incident's index and the cells of columns.
func (r Runner) scanWithEvidence(
	ctx context.Context,
	args, columns []string,
	visit func(index int, cells []string) error,
) ([]incident.Incident, error) {
	output, err := r.runCommand(
		ctx,
		slices.Concat([]string{"scan", "--format", "json", "--evidence", r.tempPath("evidence.csv")}, args)...)
	if err != nil {
		return nil, err
	}
	incidents, err := decodeLines[incident.Incident](output)
	if err != nil {
		return nil, err
	}
	indexes := make(map[string]int)
	for index := range incidents {
		indexes[incidents[index].ID] = index
	}
	evidence, err := os.Open(r.tempPath("evidence.csv"))
	if err != nil {
		return nil, err
	}
	defer evidence.Close()
	return incidents, forEachRow(evidence, append([]string{"incident"}, columns...), func(cells []string) error {
		index, exists := indexes[cells[0]]
		if !exists {
			return fmt.Errorf("evidence refers to incident %s, which is not in the scan output", cells[0])
		}
		return visit(index, cells[1:])
	})
}

func isSerious(detectedIncident *incident.Incident) bool {
	return detectedIncident.Severity >= finding.Medium
}

func decodeLines[T any](text []byte) ([]T, error) {
	var values []T
	for line := range bytes.Lines(text) {
		var value T
		if err := json.Unmarshal(line, &value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// forEachRow calls visit with the cells of columns for each row of a CSV file.
func forEachRow(r io.Reader, columns []string, visit func(cells []string) error) error {
	reader := csv.NewReader(r)
	header, err := reader.Read()
	if err != nil {
		return err
	}
	indexes := make([]int, len(columns))
	cells := make([]string, len(columns))
	for i, column := range columns {
		indexes[i] = slices.Index(header, column)
		if indexes[i] < 0 {
			return fmt.Errorf("no column %q in header %v", column, header)
		}
	}
	for reader.ReuseRecord = true; ; {
		row, err := reader.Read()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		for i, index := range indexes {
			cells[i] = row[index]
		}
		if err := visit(cells); err != nil {
			return err
		}
	}
}
