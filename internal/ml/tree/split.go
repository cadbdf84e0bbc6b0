package tree

import "math"

// packedSum holds a gradient in its upper 32 bits and a hessian in its lower 32 bits, in fixed
// point. One integer addition adds both, and subtraction is exact.
type packedSum int64

// sumLimit is the maximum total over all examples, with a margin for rounding.
const sumLimit = 1 << 30

func newPackedSum(gradient, hessian float64) packedSum {
	return packedSum(math.RoundToEven(gradient))<<32 + packedSum(math.RoundToEven(hessian))
}

func (s packedSum) gradient() float64 { return float64(s >> 32) }
func (s packedSum) hessian() float64  { return float64(uint32(s)) }

// splitCandidate is the best split found for a leaf. Its gain is zero if there is none.
type splitCandidate struct {
	Split
	moved packedSum
	gain  float64
}

// findBestSplit sets target.bestSplit.
func (g *grower) findBestSplit(target *leaf) {
	target.bestSplit = splitCandidate{}
	gradient := target.total.gradient()
	hessian := target.total.hessian()
	if len(target.members) < 2 || hessian < 2*g.minHessian {
		return
	}
	unsplitScore := gradient * gradient / (hessian + g.ridge)
	search := splitFinder{total: target.total, ridge: g.ridge, minHessian: g.minHessian, score: unsplitScore + g.minGain}
	for i, scannedCount := 0, 0; i < len(g.columnOrder) && scannedCount < g.columnsPerSplit; i++ {
		swapIndex := i + g.random.IntN(len(g.columnOrder)-i)
		g.columnOrder[i], g.columnOrder[swapIndex] = g.columnOrder[swapIndex], g.columnOrder[i]
		column := g.columnOrder[i]
		if search.scanColumn(column, target.histogram[g.offsets[column]:g.offsets[column+1]], g.isCategorical(column)) {
			scannedCount++
		}
	}
	if search.moved != 0 {
		target.bestSplit = splitCandidate{Split: search.split, moved: search.moved, gain: search.score - unsplitScore}
	}
}

// splitFinder keeps the split with the highest score, the sum over both sides of gradient²/hessian.
type splitFinder struct {
	total             packedSum
	ridge, minHessian float64

	score float64
	split Split
	moved packedSum
}

// improvesScore reports whether a split that separates moved scores higher than the best so far.
func (f *splitFinder) improvesScore(movedSum packedSum) bool {
	remainingPackedSum := f.total - movedSum
	movedGradient := movedSum.gradient()
	remainingGradient := remainingPackedSum.gradient()
	movedHessian := movedSum.hessian() + f.ridge
	remainingHessian := remainingPackedSum.hessian() + f.ridge
	return movedGradient*movedGradient*remainingHessian+remainingGradient*remainingGradient*movedHessian >
		f.score*movedHessian*remainingHessian
}

func (f *splitFinder) acceptSplit(column, low, high int, movedSum packedSum) {
	remainingPackedSum := f.total - movedSum
	if movedSum.hessian() < f.minHessian || remainingPackedSum.hessian() < f.minHessian {
		return
	}
	f.score = movedSum.gradient()*movedSum.gradient()/(movedSum.hessian()+f.ridge) +
		remainingPackedSum.gradient()*remainingPackedSum.gradient()/(remainingPackedSum.hessian()+f.ridge)
	f.split = Split{Column: uint32(column), Low: uint8(low), High: uint8(high)}
	f.moved = movedSum
}

// scanColumn evaluates a column's splits, and reports whether its values vary in the leaf. A
// threshold is placed in the middle of a run of empty bins. Missing values go to the side that
// scores best or, if the leaf has none, to the side with the larger hessian.
func (f *splitFinder) scanColumn(column int, histogram []packedSum, categorical bool) (varies bool) {
	missingPackedSum := histogram[missingBin]
	if missingPackedSum != 0 && f.improvesScore(missingPackedSum) {
		f.acceptSplit(column, missingBin, missingBin, missingPackedSum)
	}
	var cumulative packedSum
	previousBin := missingBin
	for bin := 1; bin < len(histogram) && cumulative+missingPackedSum != f.total; bin++ {
		binSum := histogram[bin]
		if binSum == 0 {
			continue
		}
		varies = binSum != f.total
		if categorical {
			if isCommonCode := bin%2 == 0; isCommonCode && f.improvesScore(binSum) {
				f.acceptSplit(column, bin, bin, binSum)
			}
		} else if previousBin != missingBin {
			if f.improvesScore(cumulative) {
				low := 1
				if missingPackedSum == 0 && 2*cumulative.hessian() > f.total.hessian() {
					low = missingBin
				}
				f.acceptSplit(column, low, (previousBin+bin-1)/2, cumulative)
			}
			if missingPackedSum != 0 && f.improvesScore(cumulative+missingPackedSum) {
				f.acceptSplit(column, missingBin, (previousBin+bin-1)/2, cumulative+missingPackedSum)
			}
		}
		cumulative += binSum
		previousBin = bin
	}
	return varies
}
