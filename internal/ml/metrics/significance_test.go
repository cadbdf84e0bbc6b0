package metrics

import (
	"math"
	"slices"
	"testing"
)

func assertWithinTolerance(t *testing.T, name string, actual, expected, tolerance float64) {
	t.Helper()
	if !(math.Abs(actual-expected) <= tolerance) {
		t.Errorf("%s = %v, expected %v", name, actual, expected)
	}
}

// The values are sklearn.metrics' (version 1.9.1) on the points that are not noise.
func TestClusterQualityEqualsScikitLearn(t *testing.T) {
	var data []float32
	var labels []int32
	for i := range 40 {
		data = append(data, float32(i*i%17)/4+float32(i%3*3), float32(i*7%11)/2, float32(i%3*(i%5)))
		labels = append(labels, int32(i%3))
	}
	labels[5], labels[8], labels[9] = 7, -1, -1
	assertWithinTolerance(t, "silhouette", ComputeSilhouette(data, 3, labels), 0.09105149260149427, 1e-7)
	assertWithinTolerance(t, "Davies-Bouldin", ComputeDaviesBouldin(data, 3, labels), 1.3651239954179921, 1e-12)

	singleCluster := make([]int32, len(labels))
	if !math.IsNaN(ComputeSilhouette(data, 3, singleCluster)) || !math.IsNaN(ComputeDaviesBouldin(data, 3, singleCluster)) {
		t.Error("cluster metrics of a single cluster are not NaN")
	}
}

func TestPurityAveragesClusters(t *testing.T) {
	assertWithinTolerance(t, "purity", ComputePurity([]int32{0, 0, 0, 0, 2, 2, -1}, []int32{1, 1, 1, 0, 0, 1, 1}), (0.75+0.5)/2, 0)
	if !math.IsNaN(ComputePurity([]int32{-1}, []int32{0})) {
		t.Error("purity without clusters is not NaN")
	}
}

// The values are scipy.stats.binomtest(first, first+second).pvalue, version 1.18.1.
func TestMcNemarEqualsSciPy(t *testing.T) {
	for discordantCounts, expected := range map[[2]int]float64{
		{3, 12}: 0.03515625, {0, 5}: 0.0625, {40, 41}: 1, {1, 0}: 1, {0, 0}: 1, {5200, 4900}: 0.002926506228023293,
	} {
		assertWithinTolerance(t, "p", ComputeMcNemarPValue(discordantCounts[0], discordantCounts[1]), expected, 1e-10)
	}
}

// The values are from scipy.stats.bootstrap (version 1.18.1), which draws the rows one by one.
func TestBootstrapEqualsSciPy(t *testing.T) {
	bootstrap := Bootstrap{ResampleCount: 10_000, Seed: 1}
	low, high := bootstrap.ComputeInterval(Confusion{{500, 60}, {40, 400}}, Confusion.Accuracy)
	assertWithinTolerance(t, "low", low, 0.881, 0.0015)
	assertWithinTolerance(t, "high", high, 0.918, 0.0015)

	// Of 500 rows, only the first classifier is correct on 30, and only the second on 18.
	actual := make([]int32, 500)
	first := make([]int32, 500)
	second := make([]int32, 500)
	copy(second, slices.Repeat([]int32{1}, 30))
	copy(first[30:], slices.Repeat([]int32{1}, 18))
	assertWithinTolerance(t, "p", bootstrap.ComputePairedPValue(actual, first, second, 2, Confusion.Accuracy), 0.0951, 0.012)
	assertWithinTolerance(t, "p of equals", bootstrap.ComputePairedPValue(actual, first, first, 2, Confusion.Accuracy), 1, 0)
}
