package auto

import (
	"errors"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/model"
)

const (
	// driftTolerance is the ratio of observed to expected count up to which a cell's level is zero.
	// Benign traffic varies by this factor.
	driftTolerance = 3
	// A pseudocount is added to each baseline count, so that empty cells have a finite ratio, and
	// noise rows to each allowed count, for the variance of a small window. Flows with timestamps
	// occur in bursts, so they vary more than the rows of a table without.
	timedPseudocount, untimedPseudocount = 0.4, 0.1
	timedNoiseRows, untimedNoiseRows     = 1.5, 1

	// A row is a density anomaly when the level sum of its fine cells, or of its coarse cells,
	// exceeds a threshold. minThreshold corresponds to 8 times the allowed count in one grid, or a
	// lower ratio in several.
	minThreshold = 3 * levelsPerDoubling
	// maxThreshold corresponds to about 5 times the allowed count in every grid. Over 90% of the
	// rows in such cells are in excess of the baseline.
	maxThreshold = gridsPerScale * levelsPerDoubling * 9 / 4

	// A cell's vote is its level up to maxVoteLevel, and then grows by 1 per voteTailDivisor
	// levels. A benign row that shares a few cells with a flood therefore has fewer votes than a
	// row of a small attack, which is in excess in most grids.
	maxVoteLevel    = 5 * levelsPerDoubling / 2
	voteTailDivisor = 16

	// The false-positive rate allowed in a window is proportional to the fraction of its rows in
	// cells of at least maxVoteLevel, up to this fraction. A window without an attack then has almost
	// no density anomalies.
	fullBudgetDenseFraction = 0.02
	// chanceVotes is the lowest threshold in a window without such cells. Two equal rows of a new
	// type have fewer votes.
	chanceVotes = gridCount * levelsPerDoubling

	// levelsPerDoubling is the increase in level when a cell's ratio doubles.
	levelsPerDoubling = 1 << levelBits
	levelBits         = 3
	// growthGroupCount is the number of cell groups per grid from which the volume ratio is
	// estimated.
	growthGroupCount = 16
)

// DensityBaseline holds the baseline's row counts per cell, and the calibration data.
type DensityBaseline struct {
	// Counts is the number of baseline rows in each cell. Peaks is the cell's highest per-window
	// count times the window count, or Counts if that is larger.
	Counts []uint32 `cbor:"Counts"`
	Peaks  []uint32 `cbor:"Peaks"`
	// WindowFraction is the mean window size as a fraction of the rows counted, or 0 for a baseline
	// without timestamps.
	WindowFraction float32 `cbor:"Window"`
	// CalibrationCells holds the cells of a sample of baseline rows, gridCount per row.
	CalibrationCells []uint16 `cbor:"Witnesses"`
	// FPR is the maximum fraction of calibration rows that may exceed the thresholds.
	FPR float64 `cbor:"FPR"`
	// Threshold is the level sum that a density anomaly must exceed at one scale.
	Threshold int `cbor:"Threshold"`
	// UsesVotes means that each window has one calibrated threshold, on the votes of all grids. It
	// is false in model files of format 1, which calibrate a threshold on each scale's level sum.
	UsesVotes bool `cbor:"Votes,omitempty"`
}

func (s *DensityBaseline) validate() error {
	if len(s.Counts) != model.CellCount || len(s.Peaks) != model.CellCount || len(s.CalibrationCells)%gridCount != 0 ||
		!(s.FPR >= 0 && s.FPR < 1) || !(s.WindowFraction >= 0) || s.Threshold < 1 {
		return errors.New("the density baseline has invalid counts, calibration cells or thresholds")
	}
	return nil
}

// computeDensityRatios compares histogram with the baseline. It returns nil if no cell has a
// positive level.
func (s *DensityBaseline) computeDensityRatios(histogram *model.CellHistogram) *model.DensityRatios {
	counts := histogram.Counts()
	scale := driftTolerance * s.estimateVolumeRatio(counts, histogram.RowCount())
	densityRatios := new(model.DensityRatios)
	// The levels that a calibration row would have if it were moved from the baseline to histogram.
	var calibrationLevels [model.CellCount]uint8
	hasDenseCell := false
	var denseRowCount int64 // summed over the grids
	for grid := range gridCount {
		firstCell := grid * cellsPerGrid
		gridCounts := counts[firstCell:][:cellsPerGrid]
		pseudocount, noiseRows := s.computeAllowances(gridCounts)
		for i, count := range gridCounts {
			if count > 0 {
				cell := firstCell + i
				peak := float32(s.Peaks[cell])
				densityRatios.Levels[cell] = computeLevel(float32(count), float32(scale*(peak+pseudocount))+noiseRows)
				calibrationLevels[cell] = computeLevel(float32(count)+1, float32(scale*(max(peak-1, 0)+pseudocount))+noiseRows)
				if densityRatios.Levels[cell] >= maxVoteLevel {
					denseRowCount += int64(count)
				}
				hasDenseCell = hasDenseCell || densityRatios.Levels[cell] > 0
			}
		}
	}
	if !hasDenseCell {
		return nil
	}
	if s.UsesVotes {
		denseFraction := float64(denseRowCount) / float64(gridCount*histogram.RowCount())
		budgetFraction := min(denseFraction/fullBudgetDenseFraction, 1)
		calibratedVotes := s.calibrateVoteThreshold(&calibrationLevels, s.FPR*budgetFraction)
		densityRatios.VoteThreshold = max(calibratedVotes, int((1-budgetFraction)*chanceVotes))
	} else {
		densityRatios.Thresholds = s.calibrateThresholds(&calibrationLevels)
	}
	return densityRatios
}

// computeAllowances returns the pseudocount, and the rows that every cell of a grid is allowed
// beyond its expected count.
func (s *DensityBaseline) computeAllowances(gridCounts []uint32) (pseudocount, noiseRows float32) {
	switch {
	case !s.UsesVotes:
		return timedPseudocount, timedNoiseRows
	case s.WindowFraction > 0:
		return timedPseudocount, timedNoiseRows + estimateCollisionRows(gridCounts)
	}
	return untimedPseudocount, untimedNoiseRows + estimateCollisionRows(gridCounts)
}

// estimateCollisionRows returns the mean number of unrelated rows that hash to a cell: the mean
// of gridCounts, winsorised at the upper quartile so that dense cells do not raise it.
func estimateCollisionRows(gridCounts []uint32) float32 {
	// Counts from maxCollisionRows up are not distinguished.
	const maxCollisionRows = 255
	var cellCounts [maxCollisionRows + 1]int
	for _, count := range gridCounts {
		cellCounts[min(count, maxCollisionRows)]++
	}
	sum := 0
	for higherCellCount, count := len(gridCounts)-cellCounts[0], 1; higherCellCount > len(gridCounts)/4; count++ {
		sum += higherCellCount
		higherCellCount -= cellCounts[count]
	}
	return float32(sum) / float32(len(gridCounts))
}

// scoreCells returns the density score of a row, which is above 1 for a density anomaly.
func (s *DensityBaseline) scoreCells(ratios *model.DensityRatios, cells *rowCells) float32 {
	sums := sumLevels(&ratios.Levels, cells)
	fineSum := float32(sums[fineScale])
	coarseSum := float32(sums[coarseScale])
	switch {
	case sums == [scaleCount]int{}:
		return 0
	case !s.UsesVotes:
		return max(fineSum/float32(ratios.Thresholds[fineScale]), coarseSum/float32(ratios.Thresholds[coarseScale]))
	}
	voteScore := float32(sumVotes(&ratios.Levels, cells)) / float32(ratios.VoteThreshold)
	levelScore := max(fineSum, coarseSum) / float32(s.Threshold)
	// A high fine sum needs no votes. Otherwise a flood of flows that resemble the baseline could
	// not be detected.
	return max(min(voteScore, levelScore), fineSum/float32(max(s.Threshold, maxThreshold)))
}

// calibrateVoteThreshold returns the lowest vote count for which at most the fraction fpr of
// calibration rows are density anomalies. An attack also raises the levels of the benign rows in
// its cells, and the calibration rows estimate how many those are.
func (s *DensityBaseline) calibrateVoteThreshold(levels *[model.CellCount]uint8, fpr float64) int {
	var votes []int
	for cells := range slices.Chunk(s.CalibrationCells, gridCount) {
		sums := sumLevels(levels, (*rowCells)(cells))
		if slices.Max(sums[:]) > s.Threshold && sums[fineScale] <= max(s.Threshold, maxThreshold) {
			votes = append(votes, sumVotes(levels, (*rowCells)(cells)))
		}
	}
	allowedCount := int(fpr * float64(len(s.CalibrationCells)/gridCount))
	if len(votes) <= allowedCount {
		return 1
	}
	slices.Sort(votes)
	return votes[len(votes)-1-allowedCount]
}

func sumVotes(levels *[model.CellCount]uint8, cells *rowCells) int {
	sum := 0
	for _, cell := range cells {
		level := int(levels[cell])
		sum += min(level, maxVoteLevel) + level/voteTailDivisor
	}
	return sum
}

// calibrateThresholds is the counterpart of calibrateVoteThreshold for format 1.
func (s *DensityBaseline) calibrateThresholds(levels *[model.CellCount]uint8) [scaleCount]int {
	var flaggedSums [scaleCount][]int
	for cells := range slices.Chunk(s.CalibrationCells, gridCount) {
		for scale, sum := range sumLevels(levels, (*rowCells)(cells)) {
			if sum > s.Threshold && (scale == coarseScale || sum <= maxThreshold) {
				flaggedSums[scale] = append(flaggedSums[scale], sum)
			}
		}
	}
	allowedCount := int(s.FPR / scaleCount * float64(len(s.CalibrationCells)/gridCount))
	thresholds := [scaleCount]int{s.Threshold, s.Threshold}
	for scale, sums := range flaggedSums {
		if len(sums) > allowedCount {
			slices.Sort(sums)
			thresholds[scale] = sums[len(sums)-1-allowedCount]
		}
	}
	return thresholds
}

// estimateVolumeRatio estimates the ratio of the benign rows in counts to the baseline's rows.
// The total would include attacks, so it uses the median ratio over groups of baseline cells,
// few of which an attack affects.
func (s *DensityBaseline) estimateVolumeRatio(counts *[model.CellCount]uint32, rowCount int64) float32 {
	var baselineRowCount uint64
	for _, count := range s.Counts[:cellsPerGrid] {
		baselineRowCount += uint64(count)
	}
	ratios := make([]float32, 0, gridCount*growthGroupCount)
	var baselineCount, currentCount uint64
	for cell, count := range s.Counts {
		baselineCount += uint64(count)
		currentCount += uint64(counts[cell] * min(count, 1))
		if baselineCount*growthGroupCount > baselineRowCount {
			ratios = append(ratios, float32(currentCount)/float32(baselineCount))
			baselineCount = 0
			currentCount = 0
		}
	}
	// The lower bound prevents anomalies for constant-rate traffic in a low-volume window. Without
	// timestamps, it allows each cell its baseline fraction of all rows.
	minRatio := s.WindowFraction
	if minRatio == 0 {
		minRatio = float32(rowCount) / float32(max(1, baselineRowCount)) / driftTolerance
	}
	if len(ratios) == 0 {
		return minRatio
	}
	return max(metrics.ComputeQuantile(ratios, 0.5), minRatio)
}

// computeLevel returns levelsPerDoubling·log₂ of the ratio of count to allowedCount, or
// 0 if the ratio is at most 1. It approximates the logarithm by the float's exponent and top
// mantissa bits, which is fast and identical on every machine.
func computeLevel(count, allowedCount float32) uint8 {
	excess := count / allowedCount
	if !(excess > 1) {
		return 0
	}
	return uint8(min((math.Float32bits(excess)-float32OneBits)>>levelShift, math.MaxUint8))
}

const (
	float32OneBits = 127 << 23
	levelShift     = 23 - levelBits
)

// convertLevelToRatio returns the lowest ratio that has the given level.
func convertLevelToRatio(level int) float32 {
	return math.Float32frombits(float32OneBits + uint32(level)<<levelShift)
}

// sumLevels returns the sum of the levels of cells at each scale.
func sumLevels(levels *[model.CellCount]uint8, cells *rowCells) [scaleCount]int {
	var fineSum, coarseSum int
	for grid := range gridsPerScale {
		fineSum += int(levels[cells[grid]])
		coarseSum += int(levels[cells[gridsPerScale+grid]])
	}
	return [scaleCount]int{fineSum, coarseSum}
}

// computeMeanDensityRatio returns a lower bound on the geometric mean ratio of observed to
// expected count, over the cells with a positive level. At least one of cells must have a
// positive level.
func computeMeanDensityRatio(levels *[model.CellCount]uint8, cells *rowCells) float32 {
	var sum, denseCellCount int
	for _, cell := range cells {
		sum += int(levels[cell])
		denseCellCount += int(min(levels[cell], 1))
	}
	return driftTolerance * convertLevelToRatio(sum/denseCellCount)
}
