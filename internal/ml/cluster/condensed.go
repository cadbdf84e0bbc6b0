package cluster

import (
	"math"
	"slices"
)

// treeCluster is a node of a condensedTree.
type treeCluster struct {
	parent *treeCluster
	// children has no elements or two.
	children []*treeCluster
	size     int
	// separation is the distance at which the cluster joins its sibling. For the root, it is the
	// median edge length of the spanning tree.
	separation float64
	// densitySum is the sum over the cluster's points of 1/distance, at the distance below which
	// the point is noise or belongs to a child.
	densitySum float64
	isSelected bool
}

// findSelectedAncestor returns the highest selected cluster that contains c, or nil.
func (c *treeCluster) findSelectedAncestor() (selectedCluster *treeCluster) {
	for ; c != nil; c = c.parent {
		if c.isSelected {
			selectedCluster = c
		}
	}
	return selectedCluster
}

// condensedTree is a single-linkage hierarchy without the splits that separate fewer than
// MinClusterSize points.
type condensedTree struct {
	// clusters lists children before their parent, so the root is last.
	clusters []*treeCluster
	// pointClusters holds the smallest cluster that contains each point.
	pointClusters []*treeCluster
}

// component is a set of points that the edges so far connect. It has either a cluster or, while
// it is too small for one, a list of points.
type component struct {
	cluster *treeCluster
	points  []int32
}

// condenseTree joins the points along edges, which must be a spanning tree of at least
// minClusterSize points in ascending order of distance.
func condenseTree(edges []treeEdge, minClusterSize int) *condensedTree {
	tree := &condensedTree{pointClusters: make([]*treeCluster, len(edges)+1)}
	components := make([]component, len(edges)+1)
	parents := make([]int32, len(components)) // a disjoint-set forest
	for i := range components {
		components[i].points = []int32{int32(i)}
		parents[i] = int32(i)
	}
	findRoot := func(point int32) int32 {
		for parents[point] != point {
			parents[point] = parents[parents[point]]
			point = parents[point]
		}
		return point
	}
	for _, edge := range edges {
		left := findRoot(edge.from)
		right := findRoot(edge.to)
		parents[right] = left
		components[left] = tree.joinComponents(components[left], components[right], edge.computeLength(), minClusterSize)
	}
	tree.clusters[len(tree.clusters)-1].separation = edges[len(edges)/2].computeLength()
	return tree
}

// computeLength returns at least minEps, so that equal points have a finite density.
func (e treeEdge) computeLength() float64 {
	return max(math.Sqrt(float64(e.squaredDistance)), minEps)
}

func (t *condensedTree) joinComponents(left, right component, distance float64, minClusterSize int) component {
	if left.cluster != nil && right.cluster != nil {
		size := left.cluster.size + right.cluster.size
		parent := &treeCluster{children: []*treeCluster{left.cluster, right.cluster}, size: size, densitySum: float64(size) / distance}
		for _, child := range parent.children {
			child.parent = parent
			child.separation = distance
		}
		t.clusters = append(t.clusters, parent)
		return component{cluster: parent}
	}
	points := slices.Concat(left.points, right.points)
	joinedCluster := left.cluster
	if joinedCluster == nil {
		joinedCluster = right.cluster
	}
	if joinedCluster == nil {
		if len(points) < minClusterSize {
			return component{points: points}
		}
		joinedCluster = new(treeCluster)
		t.clusters = append(t.clusters, joinedCluster)
	}
	joinedCluster.size += len(points)
	joinedCluster.densitySum += float64(len(points)) / distance
	for _, point := range points {
		t.pointClusters[point] = joinedCluster
	}
	return component{cluster: joinedCluster}
}

// selectStableClusters selects the disjoint clusters with the highest total stability (excess of
// mass). It selects the root only if that has no children.
func (t *condensedTree) selectStableClusters() {
	bestStabilities := make(map[*treeCluster]float64)
	for _, cluster := range t.clusters {
		stability := cluster.densitySum - float64(cluster.size)/cluster.separation
		childStability := 0.0
		for _, child := range cluster.children {
			childStability += bestStabilities[child]
		}
		cluster.isSelected = cluster.children == nil || cluster.parent != nil && stability >= childStability
		bestStabilities[cluster] = max(stability, childStability)
	}
	for _, cluster := range t.clusters {
		cluster.isSelected = cluster.findSelectedAncestor() == cluster
	}
}

// limitClusterCount replaces selected siblings with their parent until at most maxCount clusters
// are selected. The cost of a merge is the smaller sibling's size times their separation, so a
// small cluster is kept if it is distant.
func (t *condensedTree) limitClusterCount(maxCount int) {
	selectedCount := 0
	for _, cluster := range t.clusters {
		selectedCount += int(boolToBit(cluster.isSelected))
	}
	for ; selectedCount > maxCount; selectedCount-- {
		var cheapestCluster *treeCluster
		minCost := math.Inf(1)
		for _, cluster := range t.clusters {
			children := cluster.children
			if children == nil || !children[0].isSelected || !children[1].isSelected {
				continue
			}
			cost := float64(min(children[0].size, children[1].size)) * children[0].separation
			if cost < minCost {
				cheapestCluster = cluster
				minCost = cost
			}
		}
		cheapestCluster.isSelected = true
		for _, child := range cheapestCluster.children {
			child.isSelected = false
		}
	}
}
