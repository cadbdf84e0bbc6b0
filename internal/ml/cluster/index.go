package cluster

import (
	"math"
	"slices"
	"sync"
)

// interval is a range of one coordinate.
type interval struct{ low, high float32 }

var unboundedInterval = interval{float32(math.Inf(-1)), float32(math.Inf(1))}

// distanceTo returns the distance from coordinate to the interval, or 0 if the interval contains
// it.
func (v interval) distanceTo(coordinate float32) float32 {
	// Negative floats have negative bits, so an integer maximum clamps at zero with no branch.
	lowGapBits := int32(math.Float32bits(v.low - coordinate))
	highGapBits := int32(math.Float32bits(coordinate - v.high))
	return math.Float32frombits(uint32(max(lowGapBits, highGapBits, 0)))
}

// node is a subtree of a kdTree. It has a bounding ball, which prunes distant clusters in high
// dimensions, and a bounding box, which prunes sparse data.
type node struct {
	children           *[2]node // nil in a leaf
	firstLeaf, endLeaf int      // half-open range of leaf indices
	centre             []float32
	radius             float32
	// The parent's split narrowed the box along axis from parentExtent to extent.
	axis                 int
	parentExtent, extent interval
}

// kdTree is a k-d tree. Every leaf except the last holds blockSize points.
type kdTree struct {
	width  int
	leaves []pointBlock
	root   node
}

// newKDTree indexes the points with the given ids, which must be finite. It takes ownership of
// ids.
func newKDTree(data []float32, width int, ids []int32) *kdTree {
	tree := &kdTree{width: width, leaves: make([]pointBlock, (len(ids)+blockSize-1)/blockSize)}
	tree.root = node{endLeaf: len(tree.leaves), parentExtent: unboundedInterval, extent: unboundedInterval}
	if len(ids) > 0 {
		treeBuilder := kdTreeBuilder{kdTree: tree, data: data, ids: ids, keys: make([]float32, len(ids))}
		treeBuilder.buildSubtree(&tree.root, slices.Repeat([]interval{unboundedInterval}, width))
	}
	return tree
}

type kdTreeBuilder struct {
	*kdTree
	data []float32
	ids  []int32
	keys []float32 // each point's coordinate along the axis being split
}

const (
	// axisSampleSize is the number of points sampled to choose a node's split axis.
	axisSampleSize = 32
	// minParallelLeaves is the minimum leaf count for building a subtree concurrently.
	minParallelLeaves = 128
)

func (b kdTreeBuilder) buildSubtree(subtree *node, box []interval) {
	first := subtree.firstLeaf * blockSize
	last := min(subtree.endLeaf*blockSize, len(b.ids))
	ids := b.ids[first:last]
	keys := b.keys[first:last]
	leafCount := subtree.endLeaf - subtree.firstLeaf
	if leafCount == 1 {
		b.leaves[subtree.firstLeaf] = newPointBlock(b.data, b.width, ids)
		b.computeBoundingBall(subtree)
		return
	}
	axis, mean := b.findWidestAxis(ids)
	belowMeanCount := 0
	for i, id := range ids {
		keys[i] = b.data[int(id)*b.width+axis]
		if keys[i] < mean {
			belowMeanCount++
		}
	}
	// A split near the mean tends to fall between clusters; margin bounds the tree's depth.
	margin := max(1, leafCount/8)
	leftLeafCount := min(max((belowMeanCount+blockSize/2)/blockSize, margin), leafCount-margin)
	selectSmallest(keys, ids, leftLeafCount*blockSize)

	splitLeaf := subtree.firstLeaf + leftLeafCount
	subtree.children = &[2]node{
		{firstLeaf: subtree.firstLeaf, endLeaf: splitLeaf},
		{firstLeaf: splitLeaf, endLeaf: subtree.endLeaf},
	}
	var waitGroup sync.WaitGroup
	for side, childKeys := range [2][]float32{keys[:leftLeafCount*blockSize], keys[leftLeafCount*blockSize:]} {
		child := &subtree.children[side]
		box := slices.Clone(box)
		child.axis = axis
		child.parentExtent = box[axis]
		child.extent = interval{slices.Min(childKeys), slices.Max(childKeys)}
		box[axis] = child.extent
		if side == 0 && leafCount >= minParallelLeaves {
			waitGroup.Go(func() { b.buildSubtree(child, box) })
		} else {
			b.buildSubtree(child, box)
		}
	}
	waitGroup.Wait()
	b.computeBoundingBall(subtree)
}

// findWidestAxis returns the axis with the highest variance in a sample of ids, and the mean
// along it.
func (b kdTreeBuilder) findWidestAxis(ids []int32) (axis int, mean float32) {
	maxVariance := -1.0
	for candidateAxis := range b.width {
		var sum, sumOfSquares float64
		for i := range axisSampleSize {
			value := float64(b.data[int(ids[i*len(ids)/axisSampleSize])*b.width+candidateAxis])
			sum += value
			sumOfSquares += value * value
		}
		if variance := sumOfSquares - sum*sum/axisSampleSize; variance > maxVariance {
			axis = candidateAxis
			mean = float32(sum / axisSampleSize)
			maxVariance = variance
		}
	}
	return axis, mean
}

// computeBoundingBall sets subtree.centre to the mean of its points, and subtree.radius to
// contain them all.
func (b kdTreeBuilder) computeBoundingBall(subtree *node) {
	sum := make([]float64, b.width)
	count := 0
	addPoint := func(point []float32, weight int) {
		for i, value := range point {
			sum[i] += float64(value) * float64(weight)
		}
		count += weight
	}
	if subtree.children == nil {
		for point := range slices.Chunk(b.leaves[subtree.firstLeaf].rows, b.width) {
			addPoint(point, 1)
		}
	} else {
		for _, child := range subtree.children {
			addPoint(child.centre, child.endLeaf-child.firstLeaf)
		}
	}
	subtree.centre = make([]float32, b.width)
	for i := range sum {
		subtree.centre[i] = float32(sum[i] / float64(count))
	}
	var buffer [blockSize]float32
	var maxSquaredDistance float32
	for _, leaf := range b.leaves[subtree.firstLeaf:subtree.endLeaf] {
		distances := buffer[:len(leaf.ids)]
		leaf.points.SquaredDistances(distances, subtree.centre)
		for _, i := range distances {
			if i > maxSquaredDistance {
				maxSquaredDistance = i
			}
		}
	}
	subtree.radius = float32(math.Sqrt(float64(maxSquaredDistance)))
}

// selectSmallest reorders keys, and ids with them, so that the count smallest keys come first
// (quickselect).
func selectSmallest(keys []float32, ids []int32, count int) {
	randomState := uint64(len(keys))
	for low, high := 0, len(keys)-1; low < high && low <= count && count <= high; {
		randomState = randomState*6364136223846793005 + 1 // Knuth's LCG; random pivots avoid quadratic time
		pivot := keys[low+int(randomState>>33)%(high-low+1)]
		i := low
		j := high
		for i <= j {
			for keys[i] < pivot {
				i++
			}
			for keys[j] > pivot {
				j--
			}
			if i <= j {
				keys[i], keys[j] = keys[j], keys[i]
				ids[i], ids[j] = ids[j], ids[i]
				i++
				j--
			}
		}
		if count >= i {
			low = i
		} else {
			high = j
		}
	}
}
