package auto

import (
	"cmp"
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// maxCalibrationRows leaves several rows above the threshold at the default FPR.
	maxCalibrationRows = 8192
	// foldCount is the number of contiguous time ranges used for cross-validation.
	foldCount = 4
	// maxBurstWindows is below seven, so that a nightly job is part of a one-week baseline.
	maxBurstWindows = 6
	windowsPerDay   = 24
	// maxShortBaselineThreshold, about 10 times the allowed count in every grid, applies to a
	// baseline that covers only part of the daily cycle.
	maxShortBaselineThreshold = maxThreshold * 3 / 2
)

// baseline holds the grid cells of the training rows.
type baseline struct {
	cells []rowCells
	// windows lists the row indices of each window, in time order.
	windows       [][]int
	hasTimestamps bool
	// spannedWindowCount includes the empty windows between the first and the last.
	spannedWindowCount int64
}

func newBaseline(data *table.Table, gridSet *Grids) *baseline {
	result := &baseline{cells: gridSet.locateAllCells(data.Values)}
	rows := data.FilterRows(func(int32) bool { return true })
	timedWindows := slices.DeleteFunc(slices.Clone(data.Windows), func(window int64) bool {
		return flow.Window(window) == flow.UntimedWindow
	})
	// Rows without timestamps are not an hour of traffic, so a baseline that consists mostly of them
	// cannot be compared by window.
	if 2*len(timedWindows) < len(rows) {
		result.windows = [][]int{rows}
		return result
	}
	result.hasTimestamps = true
	result.spannedWindowCount = slices.Max(timedWindows) - slices.Min(timedWindows) + 1
	slices.SortStableFunc(rows, func(left, right int) int { return cmp.Compare(data.Window(left), data.Window(right)) })
	for start, end := 0, 1; end <= len(rows); end++ {
		if end == len(rows) || data.Window(rows[end]) != data.Window(rows[start]) {
			result.windows = append(result.windows, rows[start:end])
			start = end
		}
	}
	return result
}

// countCells builds a DensityBaseline from windows. For each cell, it caps the burstWindowCount
// highest per-window counts at the next highest.
func (b *baseline) countCells(windows [][]int, burstWindowCount int) DensityBaseline {
	density := DensityBaseline{
		Counts:    make([]uint32, model.CellCount),
		Peaks:     make([]uint32, model.CellCount),
		Threshold: minThreshold,
		UsesVotes: true,
	}
	rankCount := burstWindowCount + 1
	highestCounts := make([]uint32, model.CellCount*rankCount) // per cell, in descending order
	counts := new([model.CellCount]uint32)
	for _, window := range windows {
		for _, row := range window {
			for _, cell := range &b.cells[row] {
				counts[cell]++
			}
		}
		for _, row := range window {
			for _, cell := range &b.cells[row] {
				if count := counts[cell]; count > 0 {
					density.Counts[cell] += count
					insertTopCount(highestCounts[int(cell)*rankCount:][:rankCount], count)
					counts[cell] = 0
				}
			}
		}
	}
	for cell := range density.Counts {
		cellHighest := highestCounts[cell*rankCount:][:rankCount]
		peak := cellHighest[burstWindowCount]
		// A burst is capped at the highest remaining count, or at one row.
		for _, count := range cellHighest[:burstWindowCount] {
			density.Counts[cell] -= count - min(count, max(peak, 1))
		}
		// One row of the peak count is discounted as noise.
		density.Peaks[cell] = max(density.Counts[cell], (max(peak, 1)-1)*uint32(len(windows)))
	}
	if b.hasTimestamps {
		density.WindowFraction = 1 / float32(len(windows))
	}
	return density
}

// insertTopCount inserts count into highest, which is in descending order, and drops the lowest.
func insertTopCount(highest []uint32, count uint32) {
	for i, other := range highest {
		highest[i] = max(count, other)
		count = min(count, other)
	}
}

// scoreWindows sets sums[row] to the larger of the fine and coarse level sums of each row in
// windows. Each window is compared with density separately.
func (b *baseline) scoreWindows(ctx context.Context, sums []float32, density *DensityBaseline, windows [][]int) error {
	for _, window := range windows {
		if err := ctx.Err(); err != nil {
			return err
		}
		var histogram model.CellHistogram
		for _, row := range window {
			histogram.AddRow(b.cells[row][:])
		}
		if densityRatios := density.computeDensityRatios(&histogram); densityRatios != nil {
			for _, row := range window {
				levelSums := sumLevels(&densityRatios.Levels, &b.cells[row])
				sums[row] = float32(max(levelSums[fineScale], levelSums[coarseScale]))
			}
		}
	}
	return nil
}

// fitTrusted counts every window. It calibrates the threshold by cross-validation over
// contiguous time ranges, to allow for drift. It also returns which rows exceed the threshold in
// that cross-validation.
func (b *baseline) fitTrusted(ctx context.Context, fpr float64) (DensityBaseline, []bool, error) {
	sums := make([]float32, len(b.cells))
	if windowCount, usedFoldCount := len(b.windows), min(foldCount, len(b.windows)); usedFoldCount > 1 {
		for fold := range usedFoldCount {
			start := fold * windowCount / usedFoldCount
			end := (fold + 1) * windowCount / usedFoldCount
			otherFolds := b.countCells(slices.Concat(b.windows[:start], b.windows[end:]), 0)
			if err := b.scoreWindows(ctx, sums, &otherFolds, b.windows[start:end]); err != nil {
				return DensityBaseline{}, nil, err
			}
		}
	}
	density := b.countCells(b.windows, 0)
	var lowerBound, upperBound float32 = minThreshold, maxThreshold
	if b.hasTimestamps && b.spannedWindowCount < 2*windowsPerDay {
		lowerBound = maxThreshold // cross-validation cannot measure the drift between days
	}
	if b.hasTimestamps && b.spannedWindowCount < windowsPerDay {
		upperBound = maxShortBaselineThreshold
	}
	density.Threshold = int(min(max(model.ComputeThreshold(sums, fpr), lowerBound), upperBound))
	return density, flagAboveThreshold(sums, density.Threshold), nil
}

// fitUntrusted excludes bursts that occur in only a few windows from the counts. It also returns
// which rows exceed the threshold.
func (b *baseline) fitUntrusted(ctx context.Context) (DensityBaseline, []bool, error) {
	// A burst may span two windows, and more in a longer input.
	windowCount := len(b.windows)
	density := b.countCells(b.windows, min(max(windowCount/6, 2), windowCount/2, maxBurstWindows))
	// Drift cannot be distinguished from an attack, so use the maximum threshold.
	density.Threshold = maxThreshold
	sums := make([]float32, len(b.cells))
	err := b.scoreWindows(ctx, sums, &density, b.windows)
	return density, flagAboveThreshold(sums, density.Threshold), err
}

func flagAboveThreshold(sums []float32, threshold int) []bool {
	flags := make([]bool, len(sums))
	for i, sum := range sums {
		flags[i] = sum > float32(threshold)
	}
	return flags
}

// sampleCalibrationCells returns the cells of a random sample of rows.
func (b *baseline) sampleCalibrationCells(rows []int, seed uint64) []uint16 {
	sampledRows, _ := table.SampleRows(rows, maxCalibrationRows, seed)
	cells := make([]uint16, 0, len(sampledRows)*gridCount)
	for _, row := range sampledRows {
		cells = append(cells, b.cells[row][:]...)
	}
	return cells
}
