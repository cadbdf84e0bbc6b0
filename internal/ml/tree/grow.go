package tree

import (
	"math/rand/v2"
	"slices"
)

// example is a sampled row with the weighted first and second derivatives of its loss.
type example struct {
	row               int32
	gradient, hessian float32
}

// growthLimits holds the parameters for growing one tree.
type growthLimits struct {
	maxLeaves  int
	ridge      float64 // L2 regularisation, added to a leaf's hessian
	minHessian float64 // minimum hessian sum of a leaf
	minGain    float64
	// columnsPerSplit is the number of random columns evaluated per split, counting only those that
	// vary in the leaf.
	columnsPerSplit int
	random          *rand.Rand
}

// fittedTree is a tree with the gain of each split.
type fittedTree struct {
	Tree
	gains []float64
}

// leaf is a subset of the examples and its best split.
type leaf struct {
	members   []int32
	total     packedSum
	histogram []packedSum
	bestSplit splitCandidate
}

// grower grows one tree at a time, best split first, and reuses its buffers.
type grower struct {
	*trainer
	growthLimits
	examples    []example
	bins        []uint8     // the examples' bins, row-major
	sums        []packedSum // per example
	members     []int32
	moved       []int32
	histograms  [][]packedSum // per leaf
	columnOrder []int
}

// growTree fits a tree whose values are Newton steps for the examples.
func (g *grower) growTree(examples []example, limits growthLimits) fittedTree {
	root, scale := g.loadExamples(examples)
	g.growthLimits = limits
	g.ridge *= scale
	g.minHessian = max(g.minHessian*scale, 1)
	g.minGain *= scale
	g.buildHistogram(&root, 0)
	g.findBestSplit(&root)

	var tree fittedTree
	leaves := append(make([]leaf, 0, limits.maxLeaves), root)
	for len(leaves) < limits.maxLeaves {
		bestLeaf := 0
		for i := range leaves {
			if leaves[i].bestSplit.gain > leaves[bestLeaf].bestSplit.gain {
				bestLeaf = i
			}
		}
		parent := &leaves[bestLeaf]
		if parent.bestSplit.gain == 0 {
			break
		}
		parent.bestSplit.Leaf = uint8(bestLeaf)
		tree.Splits = append(tree.Splits, parent.bestSplit.Split)
		tree.gains = append(tree.gains, parent.bestSplit.gain/scale)
		leaves = append(leaves, g.partitionLeaf(parent))
		if len(leaves) < limits.maxLeaves {
			g.findChildSplits(parent, &leaves[len(leaves)-1], len(leaves)-1)
		}
	}
	for _, current := range leaves {
		tree.Values = append(tree.Values, float32(-current.total.gradient()/max(current.total.hessian()+g.ridge, 1)))
	}
	return tree
}

// loadExamples copies the examples' bins into row-major order and converts their derivatives to
// fixed point, multiplied by scale.
func (g *grower) loadExamples(examples []example) (root leaf, scale float64) {
	magnitude := 1e-30
	for _, item := range examples {
		magnitude += float64(max(item.gradient, -item.gradient, item.hessian))
	}
	scale = sumLimit / magnitude
	exampleCount := len(examples)
	g.bins = resizeSlice(g.bins, exampleCount*g.Width)
	g.sums = resizeSlice(g.sums, exampleCount)
	g.members = resizeSlice(g.members, exampleCount)
	g.moved = resizeSlice(g.moved, exampleCount)
	for i, item := range examples {
		tile := g.getTile(int(item.row))[item.row%tileRows:]
		bins := g.bins[i*g.Width:][:g.Width]
		for j := range bins {
			bins[j] = tile[j*tileRows]
		}
		g.members[i] = int32(i)
		g.sums[i] = newPackedSum(float64(item.gradient)*scale, float64(item.hessian)*scale)
		root.total += g.sums[i]
	}
	g.columnOrder = resizeSlice(g.columnOrder, g.Width)
	for j := range g.columnOrder {
		g.columnOrder[j] = j
	}
	root.members = g.members
	return root, scale
}

func resizeSlice[T any](slice []T, length int) []T { return slices.Grow(slice[:0], length)[:length] }

// partitionLeaf applies parent's best split, and returns the new leaf.
func (g *grower) partitionLeaf(parent *leaf) leaf {
	split := parent.bestSplit
	members := parent.members
	movedMembers := g.moved
	column := g.bins[split.Column:]
	keptCount := 0
	for i, member := range members {
		members[keptCount] = member
		movedMembers[i-keptCount] = member
		keptCount += int((uint32(split.High-split.Low) - uint32(column[int(member)*g.Width]-split.Low)) >> 31) // 1 if out of range
	}
	copy(members[keptCount:], movedMembers)
	parent.members = members[:keptCount]
	parent.total -= split.moved
	return leaf{members: members[keptCount:], total: split.moved}
}

// findChildSplits finds the best splits of parent and child after a partition. It builds only
// the smaller leaf's histogram, and derives the other by subtraction.
func (g *grower) findChildSplits(parent, child *leaf, histogramIndex int) {
	parentHistogram := parent.histogram
	smaller := parent
	larger := child
	if len(smaller.members) > len(larger.members) {
		smaller, larger = larger, smaller
	}
	g.buildHistogram(smaller, histogramIndex)
	for i, binSum := range smaller.histogram[:len(parentHistogram)] {
		parentHistogram[i] -= binSum
	}
	larger.histogram = parentHistogram
	g.findBestSplit(smaller)
	g.findBestSplit(larger)
}

// buildHistogram fills the histogram buffer at histogramIndex from target's members, and assigns
// it to target.
func (g *grower) buildHistogram(target *leaf, histogramIndex int) {
	if histogramIndex == len(g.histograms) {
		g.histograms = append(g.histograms, make([]packedSum, g.offsets[g.Width]))
	}
	histogram := g.histograms[histogramIndex]
	offsets := g.offsets[:g.Width]
	clear(histogram)
	for _, member := range target.members {
		exampleSum := g.sums[member]
		bins := g.bins[int(member)*len(offsets):][:len(offsets)]
		for j, offset := range offsets {
			histogram[offset+int(bins[j])] += exampleSum
		}
	}
	target.histogram = histogram
}
