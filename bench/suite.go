package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/flowsieve/flowsieve/internal/testutil/peakrss"
)

// productName identifies flowsieve among the timed tools.
const productName = "flowsieve"

// suite is a group of tasks that are timed together.
type suite struct {
	name, description string
	tasks             []task
	// prepare builds the inputs and returns the trials of one round.
	prepare func(ctx context.Context, config settings) ([]trial, error)
	// measure replaces tasks and prepare in a suite that has no peer.
	measure func(ctx context.Context, config settings, out io.Writer) error
}

// task is one row of results.
type task struct {
	name, unit string
	target     float64 // the ratio to a peer that flowsieve aims for; 0 where there is no peer
}

// trial times one tool on some of the suite's tasks.
type trial func(ctx context.Context) ([]timing, error)

// firstRoundOnly runs a slow trial in the first round only.
func firstRoundOnly(runTrial trial) trial {
	hasRun := false
	return func(ctx context.Context) ([]timing, error) {
		if hasRun {
			return nil, nil
		}
		hasRun = true
		return runTrial(ctx)
	}
}

// timing is one tool's speed at one task. Python peers print it as JSON.
type timing struct {
	Task string  `json:"task"`
	Tool string  `json:"tool"`
	Rate float64 `json:"rate"` // in the task's unit
	// Memory is the peak resident size, in bytes, of the process that ran the trial.
	Memory float64 `json:"-"`
	// Outcome, if set, describes the result, to show that the tools did the same job.
	Outcome string `json:"outcome"`
}

func (benchmark suite) run(ctx context.Context, config settings, out io.Writer) (err error) {
	config.tempDirectory, err = os.MkdirTemp("", "flowsieve-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(config.tempDirectory)
	if benchmark.measure != nil {
		return benchmark.measure(ctx, config, out)
	}
	trials, err := benchmark.prepare(ctx, config)
	if err != nil {
		return err
	}
	var timings []timing
	for range config.rounds {
		for _, runTrial := range trials {
			peakrss.Reset()
			additional, err := runTrial(ctx)
			if err != nil {
				return err
			}
			for _, t := range additional {
				t.Memory = cmp.Or(t.Memory, float64(peakrss.Self()))
				timings = append(timings, t)
			}
		}
	}
	return printReport(out, benchmark.tasks, timings)
}

// printReport prints each task with flowsieve's ratio to every peer, fastest first.
func printReport(out io.Writer, tasks []task, timings []timing) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "task\tunit\tflowsieve\tmemory\tpeer\tits rate\tmemory\tratio\ttarget")
	for _, t := range tasks {
		peers := computeMedians(t.name, timings)
		i := slices.IndexFunc(peers, func(peer timing) bool { return peer.Tool == productName })
		if i >= 0 && len(peers) == 1 && t.target == 0 {
			fmt.Fprintf(table, "%s\t%s\t%s\t\t\t\t\t\n", t.name, t.unit, peers[i].formatCells())
			continue
		}
		if i < 0 || len(peers) < 2 {
			return fmt.Errorf("%s was not timed for both flowsieve and a peer", t.name)
		}
		product := peers[i]
		for rank, peer := range slices.Delete(peers, i, i+1) {
			productCells := "\t\t\t"
			ratio := product.Rate / peer.Rate
			if rank == 0 {
				productCells = fmt.Sprintf("%s\t%s\t%s", t.name, t.unit, product.formatCells())
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%.2f×\t%s\n", productCells, peer.Tool, peer.formatCells(), ratio, t.formatTarget(ratio))
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	printedSet := map[string]bool{}
	for _, t := range timings {
		if line := fmt.Sprintf("  %s\t%s\t%s\n", t.Task, t.Tool, t.Outcome); t.Outcome != "" && !printedSet[line] {
			printedSet[line] = true
			fmt.Fprint(table, line)
		}
	}
	return table.Flush()
}

func (t task) formatTarget(ratio float64) string {
	if ratio < t.target {
		return fmt.Sprintf("%.3g× missed", t.target)
	}
	return fmt.Sprintf("%.3g× met", t.target)
}

func (t timing) formatCells() string { return formatRate(t.Rate) + "\t" + formatMegabytes(t.Memory) }

func formatMegabytes(bytes float64) string { return fmt.Sprintf("%.0f MB", bytes/1e6) }

func formatRate(rate float64) string { return humanize.SIWithDigits(rate, 2, "") }

// computeMedians returns each tool's median rate and memory at a task, fastest first.
func computeMedians(task string, timings []timing) []timing {
	rates := map[string][]float64{}
	memory := map[string][]float64{}
	for _, t := range timings {
		if t.Task == task {
			rates[t.Tool] = append(rates[t.Tool], t.Rate)
			memory[t.Tool] = append(memory[t.Tool], t.Memory)
		}
	}
	var result []timing
	for tool, r := range rates {
		result = append(result, timing{Task: task, Tool: tool, Rate: median(r), Memory: median(memory[tool])})
	}
	slices.SortFunc(result, func(a, b timing) int { return cmp.Or(cmp.Compare(b.Rate, a.Rate), cmp.Compare(a.Tool, b.Tool)) })
	return result
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
