package cluster

// boundMargin scales every pruning bound, so that rounding never prunes a neighbour. Only the
// kernel's distance determines the result.
const boundMargin = 1.001

// traversal searches a kdTree for a block of queries at once, nearer subtrees first, so that
// each leaf is loaded once per block.
type traversal struct {
	*kdTree
	query  *pointBlock
	radius float32
	// activeQueries holds the queries that are still searching; visitLeaf may remove some.
	activeQueries bitSet
	// shouldSkip, if set, prunes the subtrees for which it returns true.
	shouldSkip func(*node) bool
	// visitLeaf is called for each leaf with the queries that may be within radius of its points.
	visitLeaf func(leaf int, nearQueries bitSet)

	distances [blockSize]float32
}

func (w *traversal) traverseTree() {
	w.activeQueries = newPrefixSet(len(w.query.ids))
	if len(w.leaves) > 0 {
		w.visitNode(&w.root, w.activeQueries, new([blockSize]float32))
	}
}

// visitNode removes from nearQueries those farther than radius from subtree, and recurses.
// parentDistances holds each query's squared distance to the parent's bounding box.
func (w *traversal) visitNode(subtree *node, nearQueries bitSet, parentDistances *[blockSize]float32) {
	nearQueries &= w.activeQueries
	if nearQueries == 0 || w.shouldSkip != nil && w.shouldSkip(subtree) {
		return
	}
	w.query.points.SquaredDistances(w.distances[:len(w.query.ids)], subtree.centre)
	ballLimit := (w.radius + subtree.radius) * (w.radius + subtree.radius) * boundMargin
	boxLimit := w.radius * w.radius * boundMargin
	coordinates := w.query.rows[subtree.axis:]
	var boxDistances [blockSize]float32
	var farQueries bitSet
	for queryIndex := range nearQueries.all {
		coordinate := coordinates[queryIndex*w.width]
		parentGap := subtree.parentExtent.distanceTo(coordinate)
		nodeGap := subtree.extent.distanceTo(coordinate)
		boxDistances[queryIndex] = parentDistances[queryIndex] + (nodeGap*nodeGap - parentGap*parentGap)
		farQueries |= (boolToBit(boxDistances[queryIndex] > boxLimit) | boolToBit(w.distances[queryIndex] > ballLimit)) << queryIndex
	}
	nearQueries &^= farQueries
	if nearQueries == 0 {
		return
	}
	if subtree.children == nil {
		w.visitLeaf(subtree.firstLeaf, nearQueries)
		return
	}
	first := &subtree.children[0]
	second := &subtree.children[1]
	coordinate := w.query.rows[nearQueries.first()*w.width+first.axis]
	if second.extent.distanceTo(coordinate) < first.extent.distanceTo(coordinate) {
		first, second = second, first
	}
	w.visitNode(first, nearQueries, &boxDistances)
	w.visitNode(second, nearQueries, &boxDistances)
}

func boolToBit(condition bool) bitSet {
	if condition {
		return 1
	}
	return 0
}

// findWithinRadius returns the candidates in block that are within w.radius of point.
func (w *traversal) findWithinRadius(block *pointBlock, candidates bitSet, point []float32) bitSet {
	const maxDirectCandidates = 8 // above this, counting first is faster
	limit := w.radius * w.radius
	if candidates.len() > maxDirectCandidates && block.points.CountWithin(point, limit) == 0 {
		return 0
	}
	block.points.SquaredDistances(w.distances[:len(block.ids)], point)
	var neighbours bitSet
	for i := range candidates.all {
		neighbours |= boolToBit(w.distances[i] <= limit) << i
	}
	return neighbours
}

// findReachable returns the candidates in leaf that are within w.radius of any of nearQueries.
// It iterates over the smaller of the two sets.
func (w *traversal) findReachable(leaf int, candidates, nearQueries bitSet) bitSet {
	block := &w.leaves[leaf]
	var reachable bitSet
	for nearQueries != 0 && candidates.len() > nearQueries.len() {
		neighbours := w.findWithinRadius(block, candidates, getRow(w.query.rows, w.width, nearQueries.first()))
		reachable |= neighbours
		candidates &^= neighbours
		nearQueries &= nearQueries - 1
	}
	for i := range candidates.all {
		if nearQueries != 0 && w.findWithinRadius(w.query, nearQueries, getRow(block.rows, w.width, i)) != 0 {
			reachable |= 1 << i
		}
	}
	return reachable
}
