package cluster

import (
	"context"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// steepnessXi is ξ, the minimum relative change in reachability of a steep point.
const steepnessXi = 0.05

// OPTICS orders points by density and extracts the innermost ξ-clusters of the reachability
// plot (Ankerst et al., 1999). The labels equal scikit-learn's at its default settings. Time is
// quadratic in the point count.
func OPTICS(ctx context.Context, data []float32, width, minPts int) ([]int32, error) {
	pointCount, err := countRows(data, width)
	if err != nil {
		return nil, err
	}
	ids := findFiniteRows(data, width)
	labels := slices.Repeat([]int32{Noise}, pointCount)
	minPts = max(minPts, 2)
	if len(ids) < minPts {
		return labels, nil
	}
	plot := newReachabilityPlot(ctx, appendRows(nil, data, width, ids), width, minPts)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var nextLabel int32
	for _, clusterRange := range plot.extractClusters() {
		points := plot.order[clusterRange.first : clusterRange.last+1]
		if !slices.ContainsFunc(points, func(point int) bool { return labels[ids[point]] != Noise }) {
			for _, point := range points {
				labels[ids[point]] = nextLabel
			}
			nextLabel++
		}
	}
	return labels, nil
}

// reachabilityPlot lists the points in processing order, each with its reachability distance and
// its predecessor.
type reachabilityPlot struct {
	order, predecessors []int
	distances           []float64 // followed by a +Inf sentinel
	minPts              int
}

func newReachabilityPlot(ctx context.Context, data []float32, width, minPts int) *reachabilityPlot {
	points := kernel.NewPoints(data, width)
	pointCount := points.Len()
	plot := &reachabilityPlot{minPts: minPts}
	reachDistances := slices.Repeat([]float64{math.Inf(1)}, pointCount)
	predecessors := slices.Repeat([]int{-1}, pointCount)
	visited := make([]bool, pointCount)
	squaredDistances := make([]float32, pointCount)
	for point := 0; point >= 0 && ctx.Err() == nil; {
		visited[point] = true
		plot.order = append(plot.order, point)
		plot.predecessors = append(plot.predecessors, predecessors[point])
		plot.distances = append(plot.distances, reachDistances[point])
		coreDistance := computeKthDistance(points, getRow(data, width, point), minPts)
		next := -1
		points.SquaredDistances(squaredDistances, getRow(data, width, point))
		for other, squaredDistance := range squaredDistances {
			if visited[other] {
				continue
			}
			if distance := float64(max(coreDistance, float32(math.Sqrt(float64(squaredDistance))))); distance < reachDistances[other] {
				reachDistances[other] = distance
				predecessors[other] = point
			}
			if next < 0 || reachDistances[other] < reachDistances[next] {
				next = other
			}
		}
		point = next
	}
	plot.distances = append(plot.distances, math.Inf(1))
	return plot
}

// indexRange is an inclusive range of indices into reachabilityPlot.order.
type indexRange struct{ first, last int }

// steepDownArea is a steep down area with the maximum reachability since its end (the paper's
// mib value).
type steepDownArea struct {
	indexRange
	maxInBetween float64
}

// extractClusters pairs each steep up area with the open steep down areas, innermost first.
func (r *reachabilityPlot) extractClusters() []indexRange {
	var clusters []indexRange
	var openAreas []steepDownArea
	maxInBetween := 0.0
	for position := 0; position < len(r.order); position++ {
		maxInBetween = max(maxInBetween, r.distances[position])
		isDown := r.isSteep(position, true)
		isUp := r.isSteep(position, false)
		if !isDown && !isUp {
			continue
		}
		openAreas = slices.DeleteFunc(openAreas, func(area steepDownArea) bool {
			return math.IsInf(maxInBetween, 1) || maxInBetween > r.distances[area.first]*(1-steepnessXi)
		})
		for i := range openAreas {
			openAreas[i].maxInBetween = max(openAreas[i].maxInBetween, maxInBetween)
		}
		steepArea := r.extendSteepArea(position, isDown)
		if isDown {
			openAreas = append(openAreas, steepDownArea{indexRange: steepArea})
		} else {
			for _, area := range slices.Backward(openAreas) {
				if clusterRange, ok := r.trimCluster(area, steepArea); ok {
					clusters = append(clusters, clusterRange)
				}
			}
		}
		position = steepArea.last
		maxInBetween = 0
	}
	return clusters
}

// computeStepRatio returns the ratio of the reachabilities at position and position+1. It is at
// most 1 if the step has the direction given by down, above 1 otherwise, and NaN if both are
// zero or infinite.
func (r *reachabilityPlot) computeStepRatio(position int, isDown bool) float64 {
	if isDown {
		return r.distances[position+1] / r.distances[position]
	}
	return r.distances[position] / r.distances[position+1]
}

func (r *reachabilityPlot) isSteep(position int, isDown bool) bool {
	return r.computeStepRatio(position, isDown) <= 1-steepnessXi
}

// extendSteepArea extends the steep area that starts at first until the direction reverses or
// more than minPts consecutive steps are not steep.
func (r *reachabilityPlot) extendSteepArea(first int, isDown bool) indexRange {
	area := indexRange{first, first}
	for position := first; position < len(r.order) && position-area.last <= r.minPts+1; position++ {
		if r.computeStepRatio(position, isDown) > 1 {
			break
		}
		if r.isSteep(position, isDown) {
			area.last = position
		}
	}
	return area
}

// trimCluster trims the higher end of a cluster to the reachability of the lower end, and
// removes trailing points whose predecessor is outside it (Schubert and Gertz, 2018).
func (r *reachabilityPlot) trimCluster(downArea steepDownArea, upArea indexRange) (indexRange, bool) {
	bounds := indexRange{downArea.first, upArea.last}
	left := r.distances[bounds.first]
	right := r.distances[bounds.last+1]
	switch {
	case right*(1-steepnessXi) < downArea.maxInBetween:
		return bounds, false
	case left*(1-steepnessXi) >= right:
		for bounds.first < downArea.last && r.distances[bounds.first+1] > right {
			bounds.first++
		}
	case right*(1-steepnessXi) >= left:
		for bounds.last > upArea.first && r.distances[bounds.last-1] > left {
			bounds.last--
		}
	}
	for bounds.first < bounds.last && r.distances[bounds.first] <= r.distances[bounds.last] && !slices.Contains(
		r.order[bounds.first:bounds.last], r.predecessors[bounds.last],
	) {
		bounds.last--
	}
	return bounds, bounds.last-bounds.first+1 >= r.minPts && bounds.last >= upArea.first
}
