package cluster

import (
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"
)

// The labels are those of sklearn.cluster.HDBSCAN(min_cluster_size, min_samples), version 1.9.1,
// renumbered by their first point.
func TestHDBSCANEqualsScikitLearn(t *testing.T) {
	for _, testCase := range []struct {
		seed                   int64
		minPts, minClusterSize int
		expected               string
	}{
		{1, 1, 5, "abcdabddabddabddab.dabcdabcdabcdabddabddabcdab.dabddabcdabddab.dabddabddabcdabcdabddabcdabcdabcdabcc"},
		{1, 5, 5, "abcdabd.abc.ab.dab.dabcdabc.abcdab.dabddabcdab.dab.dabcdabcdab.dab..ab.dabcdabcdabddabcdabcdabcdabc."},
		{2, 2, 3, ".ab.cadef.ghijkkil.hc..hij...l.hild..mdhinboca.pfmqoflrhslqecmbk.lqef..pia.hijghil.psjreimrosn.oing."},
		{3, 3, 5, "abc.abcdabceabcbabceabc.abceabceabceabc.abcdabcdabcdabc.ab.dabccabceabc.abceabc.abceabceabceabc.abce"},
		{4, 3, 10, "abcdabcdabcdabcdabcdabcdab.dabcbabcdabcdabcdabcdabcdabcdabcdabcdabcdab.dabcdabcdabcdabcdabcdab.dabcd"},
		{5, 8, 12, "abbbabbbabbbabbbabbbabbbabbbabbbabbbabbbabbbabbbabbbabb.abbbabbbabbbabbbabbbabbbabbbabb.abbbabbbabbb"},
	} {
		params := HierarchyParams{MinPts: testCase.minPts, MinClusterSize: testCase.minClusterSize}
		clustering, err := HDBSCAN(t.Context(), generateBlobs(testCase.seed), 2, params)
		if actual := newLabelFormatter(t)(clustering.Labels, err); actual != testCase.expected {
			t.Errorf("%+v:\n  actual %s\nexpected %s", params, actual, testCase.expected)
		}
	}
}

const latentWidth = 21

// gaussianGroup is a spherical group of points, centred at 10 on one axis.
type gaussianGroup struct {
	pointCount int
	deviation  float64
}

// generateGaussianGroups returns shuffled points, and the index of each one's group.
func generateGaussianGroups(groups []gaussianGroup) (data []float32, groupIndexes []int) {
	random := rand.New(rand.NewPCG(1, 2))
	for i, group := range groups {
		groupIndexes = append(groupIndexes, slices.Repeat([]int{i}, group.pointCount)...)
	}
	random.Shuffle(len(groupIndexes), func(i, j int) { groupIndexes[i], groupIndexes[j] = groupIndexes[j], groupIndexes[i] })
	data = make([]float32, len(groupIndexes)*latentWidth)
	for i, groupIndex := range groupIndexes {
		point := getRow(data, latentWidth, i)
		for axis := range point {
			point[axis] = float32(random.NormFloat64() * groups[groupIndex].deviation)
		}
		point[groupIndex] += 10
	}
	return data, groupIndexes
}

func clusterInBatches(t *testing.T, data []float32, width, batchPointCount int) []int32 {
	t.Helper()
	labels, err := FindAdaptiveClusters(t.Context(), func(visit func([]float32) error) error {
		for batch := range slices.Chunk(data, batchPointCount*width) {
			if err := visit(batch); err != nil {
				return err
			}
		}
		return nil
	}, len(data)/width, width)
	if err != nil {
		t.Fatal(err)
	}
	return labels
}

// The densities differ by a factor of 500, so no single ε separates these groups, and a sample of
// all points is unlikely to have five points of the last two.
func TestAdaptiveClusteringFindsGroupsOfAnyDensityAndSize(t *testing.T) {
	scale := 1
	if os.Getenv("FLOWSIEVE_LONG") != "" {
		scale = 17 // 850,000 points
	}
	data, groupIndexes := generateGaussianGroups([]gaussianGroup{
		{30_000 * scale, 0.001}, {15_000 * scale, 0.5}, {5_000 * scale, 0}, {20, 0.1}, {10, 0.01},
	})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	labels := clusterInBatches(t, data, latentWidth, 10_000)
	runtime.ReadMemStats(&after)
	for i, label := range labels {
		if int(label) != groupIndexes[i] {
			t.Fatalf("point %d of group %d has label %d", i, groupIndexes[i], label)
		}
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 100<<20 {
		t.Errorf("allocated %d bytes for %d points", allocated, len(labels))
	}
}

func TestAdaptiveClusteringBoundsClusterCountAndKeepsOutliersAsNoise(t *testing.T) {
	var data []float32
	for position := range 200 {
		data = append(data, slices.Repeat([]float32{float32(position * position)}, 6)...)
	}
	data = append(data, 1e6, float32(math.NaN()))
	labels := clusterInBatches(t, data, 1, 7)
	noiseStart := len(labels) - 2
	if slices.Max(labels) != maxFirstRoundClusters-1 || slices.Index(labels, Noise) != noiseStart || labels[noiseStart+1] != Noise {
		t.Errorf("labels = %v", labels)
	}
	if !slices.Equal(labels, clusterInBatches(t, data, 1, len(data))) {
		t.Error("the labels depend on the batch size")
	}
}

func TestAdaptiveClusteringOfFewPoints(t *testing.T) {
	for expected, data := range map[string][]float32{"": nil, "....": {1, 1, 1, 1}, "aaaaa": {1, 1, 1, 1, 1}} {
		if actual := newLabelFormatter(t)(clusterInBatches(t, data, 1, 2), nil); actual != expected {
			t.Errorf("labels of %v = %q, expected %q", data, actual, expected)
		}
	}
}
