package cluster

import "sync/atomic"

// pointPool is a kdTree whose points can each be removed once. It is safe for concurrent use.
type pointPool struct {
	*kdTree
	data      []float32
	remaining []atomic.Uint64 // a bitSet per leaf
	// exhausted marks the inner nodes that have no remaining points, indexed by the first leaf of
	// their right child.
	exhausted []atomic.Bool
}

func newPointPool(tree *kdTree, data []float32) *pointPool {
	pool := &pointPool{
		kdTree:    tree,
		data:      data,
		remaining: make([]atomic.Uint64, len(tree.leaves)),
		exhausted: make([]atomic.Bool, len(tree.leaves)),
	}
	for i, leaf := range tree.leaves {
		pool.remaining[i].Store(uint64(newPrefixSet(len(leaf.ids))))
	}
	return pool
}

// removeWithinRadius removes and returns the points within radius of any of queryIDs, which has
// at most blockSize elements.
func (p *pointPool) removeWithinRadius(queryIDs []int32, radius float32) (removedIDs []int32) {
	query := newPointBlock(p.data, p.width, queryIDs)
	search := traversal{kdTree: p.kdTree, query: &query, radius: radius, shouldSkip: p.isEmpty}
	search.visitLeaf = func(leaf int, nearQueries bitSet) {
		neighbours := search.findReachable(leaf, bitSet(p.remaining[leaf].Load()), nearQueries)
		if neighbours == 0 {
			return
		}
		neighbours &= bitSet(p.remaining[leaf].And(^uint64(neighbours)))
		for i := range neighbours.all {
			removedIDs = append(removedIDs, p.leaves[leaf].ids[i])
		}
		p.markExhausted(&p.root, leaf)
	}
	search.traverseTree()
	return removedIDs
}

func (p *pointPool) isEmpty(subtree *node) bool {
	if subtree.children == nil {
		return p.remaining[subtree.firstLeaf].Load() == 0
	}
	return p.exhausted[subtree.children[1].firstLeaf].Load()
}

// markExhausted updates exhausted on the path from subtree to leaf, and reports whether subtree
// is empty.
func (p *pointPool) markExhausted(subtree *node, leaf int) bool {
	if subtree.children == nil {
		return p.isEmpty(subtree)
	}
	split := subtree.children[1].firstLeaf
	side := boolToBit(leaf >= split)
	if !p.markExhausted(&subtree.children[side], leaf) || !p.isEmpty(&subtree.children[1-side]) {
		return false
	}
	p.exhausted[split].Store(true)
	return true
}
