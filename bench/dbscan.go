package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/flowsieve/flowsieve/internal/ml/cluster"
)

// In dense groups nearly all pairs are neighbours, and scikit-learn needs 18 GB
// to list them. Wide groups, where few are, are flowsieve's worst case.
var (
	denseDBSCANSuite = newDBSCANSuite("dbscan", "DBSCAN of 100,000 points in dense groups, beside scikit-learn (which needs 18 GB)",
		0.02, task{"dbscan, dense groups", "points/s", 20})
	wideDBSCANSuite = newDBSCANSuite("wide", "DBSCAN of 100,000 points in wide groups, beside scikit-learn",
		0.04, task{"dbscan, wide groups", "points/s", 2})
)

// The points are Gaussian groups in the unit cube, and ε and MinPts are as published.
const pointWidth, pointGroups = 21, 12

var publishedDensity = cluster.DensityParams{Eps: 0.2, MinPts: 600}

func newDBSCANSuite(name, description string, deviation float32, comparedTask task) suite {
	const points, largePointCount = 100_000, 850_000
	largeTask := task{name: "the same, 850,000 points", unit: comparedTask.unit}
	return suite{
		name:        name,
		description: description,
		tasks:       []task{comparedTask, largeTask},
		prepare: func(_ context.Context, config settings) ([]trial, error) {
			path, err := writeSharedValues(config, "points", generateGroupedPoints(points, deviation))
			return []trial{
				newDBSCANTrial(comparedTask.name, points, deviation),
				firstRoundOnly(newDBSCANTrial(largeTask.name, largePointCount, deviation)),
				firstRoundOnly(config.newPythonTrial("dbscan.py", comparedTask.name, path, fmt.Sprint(pointWidth), fmt.Sprint(publishedDensity.Eps), fmt.Sprint(publishedDensity.MinPts))),
			}, err
		},
	}
}

func generateGroupedPoints(points int, deviation float32) []float32 {
	data := generateNormalValues(points * pointWidth)
	random := rand.New(rand.NewPCG(3, 4))
	centroids := make([]float32, pointGroups*pointWidth)
	for i := range centroids {
		centroids[i] = random.Float32()
	}
	for i := range data {
		data[i] = centroids[i%len(centroids)] + deviation*data[i]
	}
	return data
}

func newDBSCANTrial(task string, points int, deviation float32) trial {
	return func(ctx context.Context) ([]timing, error) {
		data := generateGroupedPoints(points, deviation)
		start := time.Now()
		clustering, err := cluster.DBSCAN(ctx, data, pointWidth, publishedDensity)
		if err != nil {
			return nil, err
		}
		rate := float64(points) / time.Since(start).Seconds()
		noiseCount := 0
		for _, label := range clustering.Labels {
			if label == cluster.Noise {
				noiseCount++
			}
		}
		return []timing{{Task: task, Tool: productName, Rate: rate, Outcome: fmt.Sprintf("%d clusters, %d noise", clustering.ClusterCount, noiseCount)}}, nil
	}
}
