package metrics

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// groupByCluster returns the point indices of each non-empty cluster. A negative label is noise,
// which every clustering metric excludes.
func groupByCluster(labels []int32) [][]int {
	var clusters [][]int
	for i, label := range labels {
		if label >= 0 {
			clusters = append(clusters, make([][]int, max(0, int(label)+1-len(clusters)))...)
			clusters[label] = append(clusters[label], i)
		}
	}
	return slices.DeleteFunc(clusters, func(points []int) bool { return points == nil })
}

// ComputeSilhouette returns the mean silhouette coefficient (Rousseeuw, 1987) of row-major
// points: 1 for compact, separated clusters, and negative for overlapping ones. It is NaN with
// fewer than two clusters. Time is quadratic in the point count.
func ComputeSilhouette(data []float32, width int, labels []int32) float64 {
	clusters := groupByCluster(labels)
	if len(clusters) < 2 {
		return math.NaN()
	}
	var groupedValues []float32
	for _, i := range slices.Concat(clusters...) {
		groupedValues = append(groupedValues, data[i*width:][:width]...)
	}
	points := kernel.NewPoints(groupedValues, width)
	squaredDistances := make([]float32, len(groupedValues)/width)
	total := 0.0
	for ownIndex, cluster := range clusters {
		if len(cluster) == 1 {
			continue // the coefficient of a singleton cluster is 0
		}
		for _, i := range cluster {
			points.SquaredDistances(squaredDistances, data[i*width:][:width])
			intraDistance := 0.0
			interDistance := math.Inf(1)
			remainingValues := squaredDistances
			for clusterIndex, other := range clusters {
				sum := 0.0
				for _, squaredDistance := range remainingValues[:len(other)] {
					sum += float64(float32(math.Sqrt(float64(squaredDistance))))
				}
				remainingValues = remainingValues[len(other):]
				if clusterIndex == ownIndex {
					intraDistance = sum / float64(len(other)-1)
				} else {
					interDistance = min(interDistance, sum/float64(len(other)))
				}
			}
			if intraDistance != interDistance {
				total += (interDistance - intraDistance) / max(intraDistance, interDistance)
			}
		}
	}
	return total / float64(len(squaredDistances))
}

// ComputeDaviesBouldin returns the mean, over clusters, of the maximum ratio of scatter to
// separation (Davies and Bouldin, 1979). Lower is better. It is NaN with fewer than two
// clusters.
func ComputeDaviesBouldin(data []float32, width int, labels []int32) float64 {
	clusters := groupByCluster(labels)
	if len(clusters) < 2 {
		return math.NaN()
	}
	buffer := make([]float64, width)
	loadPoint := func(i int) []float64 {
		for j := range buffer {
			buffer[j] = float64(data[i*width+j])
		}
		return buffer
	}
	centres := make([][]float64, len(clusters))
	scatters := make([]float64, len(clusters))
	for clusterIndex, cluster := range clusters {
		weight := 1 / float64(len(cluster))
		centres[clusterIndex] = make([]float64, width)
		for _, i := range cluster {
			floats.AddScaled(centres[clusterIndex], weight, loadPoint(i))
		}
		for _, i := range cluster {
			scatters[clusterIndex] += weight * floats.Distance(centres[clusterIndex], loadPoint(i), 2)
		}
	}
	total := 0.0
	for clusterIndex := range clusters {
		maxRatio := 0.0
		for other := range clusters {
			if separation := floats.Distance(centres[clusterIndex], centres[other], 2); separation > 0 {
				maxRatio = max(maxRatio, (scatters[clusterIndex]+scatters[other])/separation)
			}
		}
		total += maxRatio
	}
	return total / float64(len(clusters))
}

// ComputePurity returns the unweighted mean, over clusters, of the fraction of points in the
// cluster's majority class. It is NaN if there are no clusters.
func ComputePurity(labels, classes []int32) float64 {
	clusters := groupByCluster(labels)
	total := 0.0
	for _, cluster := range clusters {
		counts := make(map[int32]int)
		maxCount := 0
		for _, i := range cluster {
			counts[classes[i]]++
			maxCount = max(maxCount, counts[classes[i]])
		}
		total += safeDivide(maxCount, len(cluster))
	}
	return total / float64(len(clusters))
}
