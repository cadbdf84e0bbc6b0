package tree

import "slices"

// maxWalkedRows is the row count up to which following each row's path through a tree is faster than
// applying every split to a whole tile.
const maxWalkedRows = 2

// linkedTree is a tree whose splits refer to their children.
type linkedTree struct {
	class  int
	root   nodeIndex
	nodes  []node
	values []float32
}

// nodeIndex is the index of a split or, if it is negative, the complement of the index of a leaf.
type nodeIndex int16

type node struct {
	Split
	// children holds the node of the rows that the split moves, and then that of the others.
	children [2]nodeIndex
}

func newLinkedTree(tree Tree) linkedTree {
	// nextNodes holds each leaf's first split after the current one, or the leaf itself.
	nextNodes := make([]nodeIndex, len(tree.Values))
	for leaf := range nextNodes {
		nextNodes[leaf] = ^nodeIndex(leaf)
	}
	nodes := make([]node, len(tree.Splits))
	for i, split := range slices.Backward(tree.Splits) {
		nodes[i] = node{split, [2]nodeIndex{nextNodes[i+1], nextNodes[split.Leaf]}}
		nextNodes[split.Leaf] = nodeIndex(i)
	}
	return linkedTree{class: tree.Class, root: nextNodes[0], nodes: nodes, values: tree.Values}
}

// walkTrees adds the trees' values for the first rowCount rows of the tile to the scores.
func (p *Predictor) walkTrees(rowCount int) {
	for row := range rowCount {
		bins := p.tile[row:]
		for treeIndex := range p.linkedTrees {
			tree := &p.linkedTrees[treeIndex]
			index := tree.root
			for index >= 0 {
				current := &tree.nodes[index]
				isOutside := (uint32(current.High-current.Low) - uint32(bins[int(current.Column)*tileRows]-current.Low)) >> 31
				index = current.children[isOutside]
			}
			p.scores[tree.class][row] += tree.values[^index]
		}
	}
}
