package study

import (
	"context"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/ml/cluster"
	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/autoencoder"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/research/study/protocol"
	"github.com/flowsieve/flowsieve/internal/research/study/result"
	"github.com/flowsieve/flowsieve/internal/table"
)

// A clustering uses at most maxClusteredRows, or maxQuadraticRows if its running time is
// quadratic.
const maxClusteredRows, maxQuadraticRows = 20_000, 2_000

// pointSet holds points and the true class of each.
type pointSet struct {
	points  []float32
	width   int
	classes []int32
}

func (s pointSet) selectRows(rows []int) pointSet {
	subset := pointSet{width: s.width}
	for _, row := range rows {
		subset.points = append(subset.points, s.points[row*s.width:][:s.width]...)
		subset.classes = append(subset.classes, s.classes[row])
	}
	return subset
}

func (s pointSet) sampleRows(count int, seed uint64) []int {
	rows, _ := table.SampleRows(protocol.MakeIndexes(len(s.classes)), count, seed)
	return rows
}

// embedding holds the predictions for a set of rows, and a point for each alert.
type embedding struct {
	predictions []model.Prediction
	pointSet
}

// featureSpace holds a trial's rows as clustering input.
type featureSpace struct {
	// fitPoints are the points to cluster: test rows as published, and training rows under the
	// strict protocol.
	fitPoints pointSet
	tests     []embedding
}

func newFeatureSpace(currentTrial *trial, embed func(*table.Table) (embedding, error)) (featureSpace, error) {
	var space featureSpace
	for _, test := range currentTrial.Tests {
		embedded, err := embed(test.Table)
		if err != nil {
			return space, err
		}
		space.tests = append(space.tests, embedded)
	}
	if currentTrial.protocol == protocol.AsPublished {
		space.fitPoints = space.tests[0].pointSet
		return space, nil
	}
	train, err := embed(currentTrial.Train.Table)
	space.fitPoints = train.pointSet
	return space, err
}

// newLatentSpace embeds each row that detector flags as the output of layer.
func newLatentSpace(ctx context.Context, currentTrial *trial, detector *autoencoder.Detector, layer int) (featureSpace, error) {
	network, err := nn.Load(detector.Network)
	if err != nil {
		return featureSpace{}, err
	}
	return newFeatureSpace(currentTrial, func(rows *table.Table) (embedding, error) {
		scores, err := model.ScoreAll(ctx, detector, rows)
		if err != nil {
			return embedding{}, err
		}
		flaggedTable := rows.SelectRows(
			slices.DeleteFunc(protocol.MakeIndexes(rows.Len()), func(row int) bool { return !scores.Predictions[row].Alert }),
		)
		width := network.Layers()[layer].Output.Size()
		points := make([]float32, flaggedTable.Len()*width)
		network.NewRunner().ForwardTo(layer, points, detector.Encoder.Encode(nil, flaggedTable.Values))
		return embedding{scores.Predictions, pointSet{points, width, flaggedTable.Labels}}, nil
	})
}

// newRawSpace embeds every row as its encoded features.
func newRawSpace(currentTrial *trial, encoder *feature.Encoder) featureSpace {
	space, _ := newFeatureSpace(currentTrial, func(rows *table.Table) (embedding, error) { // the callback never fails
		predictions := slices.Repeat([]model.Prediction{{Alert: true}}, rows.Len())
		return embedding{predictions, pointSet{encoder.Encode(nil, rows.Values), encoder.Width(), rows.Labels}}, nil
	})
	return space
}

// clusteringMethod is a clustering algorithm and its maximum input size.
type clusteringMethod struct {
	maxPointCount int
	// fit clusters a sample that is sampleFraction of all points. It returns the exemplars used to
	// assign further points.
	fit func(ctx context.Context, points pointSet, sampleFraction float64) (cluster.Exemplars, error)
}

func newDBSCANMethod(density cluster.DensityParams) clusteringMethod {
	return clusteringMethod{
		maxClusteredRows,
		func(ctx context.Context, points pointSet, sampleFraction float64) (cluster.Exemplars, error) {
			scaledParams := cluster.DensityParams{Eps: density.Eps, MinPts: int(math.Ceil(sampleFraction * float64(density.MinPts)))}
			assignedClustering, err := cluster.DBSCAN(ctx, points.points, points.width, scaledParams)
			if err != nil {
				return cluster.Exemplars{}, err
			}
			return assignedClustering.SelectExemplars(points.points), nil
		},
	}
}

// adaptiveMethod is the default clustering of the scan and score commands.
var adaptiveMethod = clusteringMethod{maxClusteredRows, func(ctx context.Context, points pointSet, _ float64) (cluster.Exemplars, error) {
	batches := func(visit func([]float32) error) error { return visit(points.points) }
	labels, err := cluster.FindAdaptiveClusters(ctx, batches, len(points.classes), points.width)
	return newUnboundedExemplars(points.points, points.width, labels), err
}}

// newUnboundedExemplars returns exemplars that assign a point at any distance.
func newUnboundedExemplars(points []float32, width int, labels []int32) cluster.Exemplars {
	exemplars := cluster.Exemplars{DensityParams: cluster.DensityParams{Eps: 1e15}, Width: width, Points: points, Labels: labels}
	for _, label := range labels {
		exemplars.ClusterCount = max(exemplars.ClusterCount, int(label)+1)
	}
	return exemplars
}

// newCentroidMethod adapts k-means and fuzzy c-means.
func newCentroidMethod(
	find func(context.Context, []float32, int, int, uint64) (cluster.Centres, error),
	clusterCount int,
	seed uint64,
) clusteringMethod {
	return clusteringMethod{maxClusteredRows, func(ctx context.Context, points pointSet, _ float64) (cluster.Exemplars, error) {
		centres, err := find(ctx, points.points, points.width, clusterCount, seed)
		labels := make([]int32, centres.Len())
		for i := range labels {
			labels[i] = int32(i)
		}
		return newUnboundedExemplars(centres.Points, points.width, labels), err
	}}
}

// newLabelMethod adapts Ward's linkage and OPTICS.
func newLabelMethod(find func(context.Context, []float32, int, int) ([]int32, error), setting int) clusteringMethod {
	return clusteringMethod{maxQuadraticRows, func(ctx context.Context, points pointSet, _ float64) (cluster.Exemplars, error) {
		labels, err := find(ctx, points.points, points.width, setting)
		return newUnboundedExemplars(points.points, points.width, labels), err
	}}
}

// labeledClusters assigns a point the most frequent class of its cluster (equation 6).
// Its cbor keys are part of the hash in [result.Fit], so they must not change.
type labeledClusters struct {
	cluster.Exemplars
	Classes []int32 `cbor:"Classes"`
}

func (t *trial) fitClusters(ctx context.Context, allPoints pointSet, method clusteringMethod) (*labeledClusters, error) {
	clusters := new(labeledClusters)
	if len(allPoints.classes) == 0 {
		return clusters, nil
	}
	sample := allPoints.selectRows(allPoints.sampleRows(method.maxPointCount, t.seed))
	var err error
	clusters.Exemplars, err = method.fit(ctx, sample, float64(len(sample.classes))/float64(len(allPoints.classes)))
	if err != nil {
		return nil, err
	}
	assigned, err := clusters.assignPoints(ctx, sample)
	votes := make([][]int, clusters.ClusterCount)
	for i := range votes {
		votes[i] = make([]int, len(t.Train.Classes))
	}
	for i, label := range assigned.labels {
		if label != cluster.Noise {
			votes[label][sample.classes[i]]++
		}
	}
	for _, counts := range votes {
		clusters.Classes = append(clusters.Classes, int32(slices.Index(counts, slices.Max(counts))))
	}
	return clusters, err
}

// clusterAssignment holds points and their cluster labels.
type clusterAssignment struct {
	pointSet
	labels []int32
}

func (c *labeledClusters) assignPoints(ctx context.Context, points pointSet) (clusterAssignment, error) {
	assignment := clusterAssignment{points, slices.Repeat([]int32{cluster.Noise}, len(points.classes))}
	if c.ClusterCount == 0 {
		return assignment, nil
	}
	assigner := c.NewAssigner()
	return assignment, parallel.ForChunks(ctx, len(assignment.labels), maxQuadraticRows, func(_, from, to int) {
		assigner.AssignLabels(assignment.labels[from:to], points.points[from*points.width:to*points.width])
	})
}

// classifyAlerts assigns a class to each alert in the test set at testIndex.
func (t *trial) classifyAlerts(
	ctx context.Context,
	clusters *labeledClusters,
	space featureSpace,
	testIndex int,
) (*evaluation, error) {
	assignment, err := clusters.assignPoints(ctx, space.tests[testIndex].pointSet)
	predictions := slices.Clone(space.tests[testIndex].predictions)
	labels := assignment.labels
	for row := range predictions {
		if prediction := &predictions[row]; prediction.Alert {
			prediction.Class = model.UnknownClass
			if labels[0] != cluster.Noise {
				prediction.Class = clusters.Classes[labels[0]]
			}
			labels = labels[1:]
		}
	}
	testResult := t.newEvaluation(t.Tests[testIndex], &model.Scores{Predictions: predictions})
	testResult.clusters = assignment
	return testResult, err
}

// clusterAndEvaluate also returns the DBSCAN parameters, which are zero if there was nothing to
// cluster.
func (t *trial) clusterAndEvaluate(
	ctx context.Context,
	name string,
	space featureSpace,
	method clusteringMethod,
) ([]*evaluation, cluster.DensityParams, error) {
	clusters, err := t.fitClusters(ctx, space.fitPoints, method)
	if err != nil {
		return nil, cluster.DensityParams{}, err
	}
	evaluations := make([]*evaluation, len(t.Tests))
	for i := range evaluations {
		evaluations[i], err = t.classifyAlerts(ctx, clusters, space, i)
		if err != nil {
			return nil, cluster.DensityParams{}, err
		}
	}
	return evaluations, clusters.DensityParams, t.recordFit(name, clusters, nil, evaluations)
}

func (a clusterAssignment) computeSilhouette() float64 {
	rows := a.sampleRows(maxQuadraticRows, 0)
	labels := make([]int32, len(rows))
	for i, row := range rows {
		labels[i] = a.labels[row]
	}
	return metrics.ComputeSilhouette(a.selectRows(rows).points, a.width, labels)
}

func (a clusterAssignment) computeDaviesBouldin() float64 {
	return metrics.ComputeDaviesBouldin(a.points, a.width, a.labels)
}

// nonNoiseLabels returns the labels that are not noise.
func (a clusterAssignment) nonNoiseLabels() []int32 {
	return slices.DeleteFunc(slices.Clone(a.labels), func(label int32) bool { return label == cluster.Noise })
}

func (a clusterAssignment) countClusters() float64 {
	return float64(len(slices.Compact(slices.Sorted(slices.Values(a.nonNoiseLabels())))))
}

var (
	silhouette = metric{
		"silhouette",
		result.UnitIndex,
		func(testResult *evaluation) float64 { return testResult.clusters.computeSilhouette() },
	}
	daviesBouldin = metric{
		"Davies–Bouldin",
		result.UnitIndex,
		func(testResult *evaluation) float64 { return testResult.clusters.computeDaviesBouldin() },
	}
	purity = metric{"purity", result.UnitFraction, func(testResult *evaluation) float64 {
		return metrics.ComputePurity(testResult.clusters.labels, testResult.clusters.classes)
	}}
	clusterCount = metric{
		"clusters",
		result.UnitCount,
		func(testResult *evaluation) float64 { return testResult.clusters.countClusters() },
	}
	noiseFraction = metric{"noise among flagged rows", result.UnitFraction, func(testResult *evaluation) float64 {
		return 1 - float64(len(testResult.clusters.nonNoiseLabels()))/float64(len(testResult.clusters.labels))
	}}
)
