package study

import (
	"context"
	"fmt"
	"strconv"

	"gonum.org/v1/gonum/stat"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/ml/cluster"
	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model/autoencoder"
	"github.com/flowsieve/flowsieve/internal/research/study/protocol"
	"github.com/flowsieve/flowsieve/internal/research/study/result"
	"github.com/flowsieve/flowsieve/internal/table"
)

// sweepParameters measures the autoencoder study's sensitivity to the DBSCAN parameters (as
// published) and to the latent size (on training rows, under the strict protocol).
func (r autoencoderReport) sweepParameters(ctx context.Context, currentTrial *trial, flaggedSpace featureSpace) error {
	if err := r.plotKDistances(ctx, currentTrial, flaggedSpace.fitPoints); err != nil {
		return err
	}
	if currentTrial.protocol == protocol.AsPublished {
		return r.sweepDensity(ctx, currentTrial, flaggedSpace)
	}
	return r.sweepLatent(ctx, currentTrial)
}

func (r autoencoderReport) plotKDistances(ctx context.Context, currentTrial *trial, allPoints pointSet) error {
	if len(allPoints.classes) == 0 {
		return nil
	}
	points := allPoints.selectRows(allPoints.sampleRows(maxClusteredRows, currentTrial.seed))
	density, err := cluster.DensityParams{}.FillDefaults(ctx, points.points, points.width)
	if err != nil {
		return err
	}
	distances, err := cluster.ComputeKDistances(ctx, points.points, points.width, density.MinPts)
	curve := result.Line{Name: fmt.Sprintf("radius that contains %d rows", density.MinPts)}
	knee := result.Line{Name: "ε"}
	for i, distance := range distances[:len(distances)-len(distances)/100] { // the last 1% would dominate the scale
		curve.AddPoint(100*float64(i+1)/float64(len(distances)), float64(distance))
	}
	knee.AddPoint(0, density.Eps)
	knee.AddPoint(100, density.Eps)
	r.sensitivity.Plots = append(r.sensitivity.Plots, result.Plot{
		Title: "k-distances with HN-21, " + string(
			currentTrial.protocol,
		),
		XLabel: "Flagged rows, %",
		YLabel: "Distance",
		Lines:  []result.Line{curve, knee},
	})
	return err
}

// sweepDensity covers the grid of the paper's section 4.5.
func (r autoencoderReport) sweepDensity(ctx context.Context, currentTrial *trial, flaggedSpace featureSpace) error {
	const epsStep, epsSteps = 0.05, 10
	allMinPts := []int{50, 100, 200, 400, 600, 800}
	metricList := []metric{diagnosisMetrics[0], noiseFraction, silhouette, daviesBouldin}
	grids := make([]result.Grid, len(metricList))
	for i, currentMetric := range metricList {
		grids[i] = result.Grid{
			Title: textfmt.Capitalize(
				currentMetric.name,
			) + " with HN-21, as published",
			RowTitle:    "ε",
			ColumnTitle: "MinPts",
			Unit:        currentMetric.unit,
			Values:      make([][]result.Number, epsSteps),
		}
		for step := range epsSteps {
			grids[i].Rows = append(grids[i].Rows, fmt.Sprintf("%.2f", float64(step+1)*epsStep))
		}
		for _, minPts := range allMinPts {
			grids[i].Columns = append(grids[i].Columns, strconv.Itoa(minPts))
		}
	}
	for step := range epsSteps {
		for _, minPts := range allMinPts {
			clusters, err := currentTrial.fitClusters(
				ctx,
				flaggedSpace.fitPoints,
				newDBSCANMethod(cluster.DensityParams{Eps: float64(step+1) * epsStep, MinPts: minPts}),
			)
			if err != nil {
				return err
			}
			testResult, err := currentTrial.classifyAlerts(ctx, clusters, flaggedSpace, 0)
			if err != nil {
				return err
			}
			for i, currentMetric := range metricList {
				grids[i].Values[step] = append(grids[i].Values[step], result.Number(currentMetric.compute(testResult)))
			}
		}
	}
	r.sensitivity.Grids = append(r.sensitivity.Grids, grids...)
	return nil
}

func (r autoencoderReport) sweepLatent(ctx context.Context, currentTrial *trial) error {
	sizes := r.sensitivity.EnsureTable("The latent size, on the strict protocol's training rows", []string{"Units"},
		[]string{"Mean benign error", "Clusters", "Silhouette", "Davies–Bouldin"})
	benign := currentTrial.Train.SelectRows(currentTrial.Train.FilterRows(func(label int32) bool { return label == table.Benign }))
	for _, latentSize := range []int{hiddenUnits, latentUnits, 13, 8, 5, 3} {
		detector, _, err := trainDetector(ctx, currentTrial, latentSize, 0)
		if err != nil {
			return err
		}
		rowErrors, err := computeReconstructionErrors(ctx, detector, benign)
		if err != nil {
			return err
		}
		assignment, err := currentTrial.clusterTrainingRows(ctx, detector)
		if err != nil {
			return err
		}
		units := []result.Unit{result.UnitAmount, result.UnitCount, result.UnitIndex, result.UnitIndex}
		for i, value := range []float64{stat.Mean(rowErrors, nil), assignment.countClusters(), assignment.computeSilhouette(), assignment.computeDaviesBouldin()} {
			sizes.EnsureCell(sizes.Columns[i], strconv.Itoa(latentSize)).AddValue(units[i], value)
		}
	}
	return nil
}

func (t *trial) clusterTrainingRows(ctx context.Context, detector *autoencoder.Detector) (clusterAssignment, error) {
	flaggedSpace, err := newLatentSpace(ctx, t, detector, nn.LatentLayer)
	if err != nil {
		return clusterAssignment{}, err
	}
	clusters, err := t.fitClusters(ctx, flaggedSpace.fitPoints, newDBSCANMethod(cluster.DensityParams{}))
	if err != nil {
		return clusterAssignment{}, err
	}
	return clusters.assignPoints(ctx, flaggedSpace.fitPoints)
}
