package pipeline

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// maxMapPoints bounds the points of each category in the map.
const maxMapPoints = 1000

// latentMap samples unflagged, matched and flagged flows separately, so that the small
// categories remain visible.
type latentMap [3]struct {
	points []mapPoint
	// hashThreshold is the exclusive upper bound on the sample hashes of new points, or 0 until the
	// sample is full.
	hashThreshold float64
}

type mapPoint struct {
	flow   *flow.Flow
	latent []float32
	hash   float64
	alert  bool
	// findingIndex is the behavior finding that matches the flow, and anomalyIndex its index among
	// the flagged flows. Each is -1 if it does not apply.
	findingIndex, anomalyIndex int
}

func (p *mapPoint) classify() int {
	switch {
	case p.findingIndex >= 0:
		return 1
	case p.anomalyIndex >= 0:
		return 2
	}
	return 0
}

// appendCandidate appends a copy of p to candidates if its hash is below the threshold. It does
// not modify m.
func (m *latentMap) appendCandidate(candidates []mapPoint, p mapPoint, latent []float32) []mapPoint {
	p.hash = p.flow.SampleHash()
	if len(latent) < 2 || p.hash >= cmp.Or(m[p.classify()].hashThreshold, 1) {
		return candidates
	}
	p.flow, p.latent = new(*p.flow), slices.Clone(latent)
	return append(candidates, p)
}

// addCandidates adds one part's candidates. anomalyOffset is the number of flagged flows in
// earlier parts.
func (m *latentMap) addCandidates(candidates []mapPoint, anomalyOffset int) {
	for _, p := range candidates {
		if p.anomalyIndex >= 0 {
			p.anomalyIndex += anomalyOffset
		}
		m[p.classify()].points = append(m[p.classify()].points, p)
	}
	m.trim(2 * maxMapPoints)
}

func (m *latentMap) trim(limit int) {
	for i := range m {
		if sample := &m[i]; len(sample.points) > limit {
			slices.SortStableFunc(sample.points, func(a, b mapPoint) int { return cmp.Compare(a.hash, b.hash) })
			sample.points, sample.hashThreshold = sample.points[:maxMapPoints], sample.points[maxMapPoints].hash
		}
	}
}

// project projects the sample onto its first two principal components.
func (m *latentMap) project(attributed *attribution) []incident.Point {
	m.trim(maxMapPoints)
	sample := slices.Concat(m[0].points, m[1].points, m[2].points)
	if len(sample) < 2 {
		return nil
	}
	width := len(sample[0].latent)
	vectors := mat.NewDense(len(sample), width, nil)
	for i, p := range sample {
		for column, value := range p.latent {
			vectors.Set(i, column, float64(value))
		}
	}
	var components stat.PC
	if !components.PrincipalComponents(vectors, nil) {
		return nil
	}
	var axes, plane mat.Dense
	components.VectorsTo(&axes)
	plane.Mul(vectors, axes.Slice(0, width, 0, 2))

	points := make([]incident.Point, len(sample))
	for i, p := range sample {
		points[i] = incident.Point{X: float32(plane.At(i, 0)), Y: float32(plane.At(i, 1)), Flagged: p.alert}
		index := p.findingIndex
		if p.anomalyIndex >= 0 {
			points[i].Cluster = int(attributed.anomalies.clusters[p.anomalyIndex])
			index = int(attributed.anomalies.incidentIndexes[p.anomalyIndex])
		}
		if index < 0 {
			continue
		}
		if in := attributed.findIncident(index, p.flow); in != nil {
			points[i].Incident = in.ID
		}
	}
	return points
}
