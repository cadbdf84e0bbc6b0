package cluster

import (
	"math"
	"slices"
	"testing"
)

func TestKMeansFindsTheMeansOfSeparateGroups(t *testing.T) {
	const pointCount, width, clusterCount = 6000, 5, 12
	data := generateClusters(pointCount, width, clusterCount, 0.01, 1)
	means := make([]float32, clusterCount*width)
	for i, value := range data {
		means[i%len(means)] += value / (pointCount / clusterCount)
	}
	for seed := range uint64(5) {
		centres, err := KMeans(t.Context(), data, width, clusterCount, seed)
		if err != nil || centres.Validate() != nil || centres.Len() != clusterCount {
			t.Fatalf("%d centres, %v, %v", centres.Len(), err, centres.Validate())
		}
		labels := make([]int32, clusterCount)
		centres.AssignLabels(labels, means)
		for i, label := range labels {
			if distance := computeSquaredDistance(getRow(means, width, i), getRow(centres.Points, width, int(label))); distance > 1e-9 {
				t.Errorf("seed %d: the mean of group %d is %g from its centre", seed, i, math.Sqrt(distance))
			}
		}
	}
}

func TestKMeansWithFewDistinctPoints(t *testing.T) {
	nan := float32(math.NaN())
	centres, err := KMeans(t.Context(), []float32{3, 1, 3, nan, 3, 1, 7}, 1, 5, 1)
	if err != nil || !slices.Equal(slices.Sorted(slices.Values(centres.Points)), []float32{1, 3, 7}) {
		t.Fatalf("actual %v, %v", centres.Points, err)
	}
	labels := make([]int32, 1)
	centres.AssignLabels(labels, []float32{nan})
	if labels[0] != Noise {
		t.Errorf("NaN is assigned to %d", labels[0])
	}
	if _, err := KMeans(t.Context(), []float32{nan}, 1, 5, 1); err == nil {
		t.Error("KMeans accepted data without finite points")
	}
}

func TestCorruptCentresAreRejected(t *testing.T) {
	for _, centres := range []Centres{
		{},
		{Width: 2},
		{Width: 2, Points: []float32{1}},
		{Width: 1, Points: []float32{float32(math.Inf(1))}},
	} {
		if centres.Validate() == nil {
			t.Errorf("accepted %+v", centres)
		}
	}
}
