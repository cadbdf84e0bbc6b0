package cluster

import (
	"fmt"
	"slices"
)

// Exemplars represents a Clustering by a subset of its core points, so that new points can be
// assigned to its clusters.
type Exemplars struct {
	DensityParams
	Width        int       `cbor:"Width"`
	ClusterCount int       `cbor:"Clusters"`
	Points       []float32 `cbor:"Points"` // row-major
	Labels       []int32   `cbor:"Labels"` // each point's cluster
}

// SelectExemplars selects core points such that every core point is within Eps/2 of one, and
// every border point within Eps. data must be the data that was clustered.
func (c *Clustering) SelectExemplars(data []float32) Exemplars {
	var coreIDs, borderIDs, keptIDs []int32
	for i, label := range c.Labels {
		if c.IsCore[i] {
			coreIDs = append(coreIDs, int32(i))
		} else if label != Noise {
			borderIDs = append(borderIDs, int32(i))
		}
	}
	eps := float32(c.Eps)
	coreIndex := newKDTree(data, c.Width, slices.Clone(coreIDs))
	uncoveredPool := newPointPool(coreIndex, data)
	uncoveredBorders := newPointPool(newKDTree(data, c.Width, slices.Clone(borderIDs)), data)
	covered := make([]bool, len(c.Labels))
	keepExemplar := func(id int32) {
		keptIDs = append(keptIDs, id)
		neighbourIDs := uncoveredPool.removeWithinRadius([]int32{id}, eps/2)
		neighbourIDs = append(neighbourIDs, uncoveredBorders.removeWithinRadius([]int32{id}, eps)...)
		for _, neighbourID := range neighbourIDs {
			covered[neighbourID] = true
		}
	}
	for _, id := range coreIDs {
		if !covered[id] {
			keepExemplar(id)
		}
	}
	for _, id := range borderIDs {
		if !covered[id] {
			var nearest [1]int32
			coreIndex.findNearest(nearest[:], newPointBlock(data, c.Width, []int32{id}), eps)
			keepExemplar(nearest[0])
		}
	}
	exemplars := Exemplars{
		DensityParams: c.DensityParams,
		Width:         c.Width,
		ClusterCount:  c.ClusterCount,
		Points:        appendRows(nil, data, c.Width, keptIDs),
	}
	for _, id := range keptIDs {
		exemplars.Labels = append(exemplars.Labels, c.Labels[id])
	}
	return exemplars
}

// Validate returns an error if e is inconsistent or contains a non-finite point.
func (e Exemplars) Validate() error {
	pointCount, err := countRows(e.Points, e.Width)
	switch {
	case err != nil:
		return err
	case !areAllFinite(e.Points):
		return errNotFinite
	case len(e.Labels) != pointCount || e.ClusterCount < 0 || e.ClusterCount > pointCount:
		return fmt.Errorf("inconsistent exemplars: %d points, %d labels, %d clusters", pointCount, len(e.Labels), e.ClusterCount)
	case pointCount > 0 && (slices.Min(e.Labels) < 0 || int(slices.Max(e.Labels)) >= e.ClusterCount):
		return fmt.Errorf("exemplar label out of range [0, %d)", e.ClusterCount)
	}
	return e.validate()
}

// Assigner assigns points to clusters. It is safe for concurrent use.
type Assigner struct {
	index  *kdTree
	labels []int32
	eps    float32
}

// NewAssigner builds a k-d tree of the exemplars.
func (e Exemplars) NewAssigner() *Assigner {
	return &Assigner{index: newKDTree(e.Points, e.Width, findFiniteRows(e.Points, e.Width)), labels: e.Labels, eps: float32(e.Eps)}
}

// AssignLabels sets dst[i] to the label of the exemplar nearest to point i of data, or to Noise
// if none is within Eps. A point that DBSCAN labelled Noise keeps that label.
func (a *Assigner) AssignLabels(dst []int32, data []float32) {
	width := a.index.width
	for i := range dst {
		dst[i] = Noise
	}
	var nearest [blockSize]int32
	for ids := range slices.Chunk(findFiniteRows(data[:len(dst)*width], width), blockSize) {
		a.index.findNearest(nearest[:len(ids)], newPointBlock(data, width, ids), a.eps)
		for queryIndex, id := range ids {
			if nearest[queryIndex] != Noise {
				dst[id] = a.labels[nearest[queryIndex]]
			}
		}
	}
}

// findNearest sets dst[i] to the ID of the point nearest to query i within radius, or to Noise.
// Ties go to the lowest ID.
func (x *kdTree) findNearest(dst []int32, query pointBlock, radius float32) {
	var bestDistances [blockSize]float32
	for queryIndex := range dst {
		dst[queryIndex] = Noise
		bestDistances[queryIndex] = radius * radius
	}
	search := traversal{kdTree: x, query: &query, radius: radius}
	search.visitLeaf = func(leaf int, nearQueries bitSet) {
		leafBlock := &x.leaves[leaf]
		for queryIndex := range nearQueries.all {
			point := getRow(query.rows, x.width, queryIndex)
			if leafBlock.points.CountWithin(point, bestDistances[queryIndex]) == 0 {
				continue
			}
			leafBlock.points.SquaredDistances(search.distances[:len(leafBlock.ids)], point)
			for i, id := range leafBlock.ids {
				distance := search.distances[i]
				winsTie := distance == bestDistances[queryIndex] && (dst[queryIndex] == Noise || id < dst[queryIndex])
				if distance < bestDistances[queryIndex] || winsTie {
					dst[queryIndex] = id
					bestDistances[queryIndex] = distance
				}
			}
		}
	}
	search.traverseTree()
}
