package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// generateClusters returns pointCount points. Point i is normally distributed around centre i
// mod clusterCount, and the centres lie in the unit cube.
func generateClusters(pointCount, width, clusterCount int, deviation float64, seed uint64) []float32 {
	random := rand.New(rand.NewPCG(seed, 1))
	centres := make([]float64, clusterCount*width)
	for i := range centres {
		centres[i] = random.Float64()
	}
	data := make([]float32, pointCount*width)
	for i := range data {
		data[i] = float32(centres[i%len(centres)] + deviation*random.NormFloat64())
	}
	return data
}

func computeSquaredDistance(first, second []float32) (sum float64) {
	for axis := range first {
		sum += float64(first[axis]-second[axis]) * float64(first[axis]-second[axis])
	}
	return sum
}

// runReferenceDBSCAN is the original algorithm, with stored neighbour lists.
func runReferenceDBSCAN(data []float32, width int, density DensityParams) (labels []int32, isCore []bool) {
	pointCount := len(data) / width
	neighbours := make([][]int, pointCount)
	labels = slices.Repeat([]int32{Noise}, pointCount)
	isCore = make([]bool, pointCount)
	for i := range pointCount {
		for j := range pointCount {
			if computeSquaredDistance(getRow(data, width, i), getRow(data, width, j)) <= density.Eps*density.Eps {
				neighbours[i] = append(neighbours[i], j)
			}
		}
		isCore[i] = len(neighbours[i]) >= density.MinPts
	}
	var label int32
	var propagateLabel func(i int)
	propagateLabel = func(i int) {
		labels[i] = label
		for _, j := range neighbours[i] {
			if isCore[i] && labels[j] == Noise {
				propagateLabel(j)
			}
		}
	}
	for i := range pointCount {
		if isCore[i] && labels[i] == Noise {
			propagateLabel(i)
			label++
		}
	}
	return labels, isCore
}

// generateProblem generates points on an integer grid, where float32 distances are exact and
// duplicates and distances of exactly ε are common.
func generateProblem(t *rapid.T) (data []float32, width int, density DensityParams) {
	width = rapid.SampledFrom([]int{1, 2, 3, 5, 21}).Draw(t, "width")
	pointCount := rapid.SampledFrom([]int{0, 1, 5, 64, 65, 200, 450, 900}).Draw(t, "points")
	deviation := rapid.SampledFrom([]float64{0, 0.005, 0.02, 0.05, 0.2}).Draw(t, "deviation")
	data = generateClusters(pointCount, width, rapid.IntRange(1, 12).Draw(t, "groups"), deviation, rapid.Uint64().Draw(t, "seed"))
	offset := rapid.SampledFrom([]float32{0, -100, 1e6}).Draw(t, "offset")
	for i, value := range data {
		data[i] = float32(math.Round(float64(value)*200)) + offset
	}
	extremes := rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), 3e38, -3e38})
	for _, extremeValue := range rapid.SliceOfN(extremes, 0, min(pointCount, 3)).Draw(t, "extreme values") {
		data[rapid.IntRange(0, len(data)-1).Draw(t, "at")] = float32(extremeValue)
	}
	return data, width, DensityParams{
		Eps:    float64(rapid.IntRange(1, 100).Draw(t, "2ε")) / 2,
		MinPts: rapid.IntRange(1, 80).Draw(t, "MinPts"),
	}
}

func mustRunDBSCAN(t rapid.TB, data []float32, width int, density DensityParams) *Clustering {
	t.Helper()
	clustering, err := DBSCAN(context.Background(), data, width, density)
	if err != nil {
		t.Fatal(err)
	}
	return clustering
}

func TestDBSCANEqualsReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data, width, density := generateProblem(t)
		actual := mustRunDBSCAN(t, data, width, density)
		labels, isCore := runReferenceDBSCAN(data, width, density)
		if !slices.Equal(actual.IsCore, isCore) {
			t.Fatal("core points differ")
		}
		if !slices.Equal(actual.Labels, labels) || actual.ClusterCount != int(slices.Max(append(labels, Noise)))+1 {
			t.Fatalf("labels of %d clusters = %v, expected %v", actual.ClusterCount, actual.Labels, labels)
		}
	})
}

func TestExemplarsKeepCoresAndNoise(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data, width, density := generateProblem(t)
		clustering := mustRunDBSCAN(t, data, width, density)
		exemplars := clustering.SelectExemplars(data)
		if err := exemplars.Validate(); err != nil {
			t.Fatal(err)
		}
		labels := make([]int32, len(clustering.Labels))
		exemplars.NewAssigner().AssignLabels(labels, data)
		for i, expected := range clustering.Labels {
			// A border point that is reachable from two clusters may get either label.
			isBorder := !clustering.IsCore[i] && expected != Noise
			if isBorder && labels[i] == Noise || !isBorder && labels[i] != expected {
				t.Fatalf("point %d (core: %v) of cluster %d is assigned to %d", i, clustering.IsCore[i], expected, labels[i])
			}
		}
	})
}

func TestExemplarsOfSampleAssignRemainingPoints(t *testing.T) {
	const pointCount, sampleCount, width, count = 12000, 3000, 21, 6
	data := generateClusters(pointCount, width, count, 0.01, 1)
	exemplars := mustRunDBSCAN(
		t, data[:sampleCount*width], width, DensityParams{Eps: 0.2, MinPts: 20},
	).SelectExemplars(data[:sampleCount*width])
	if len(exemplars.Labels) > sampleCount/20 {
		t.Errorf("%d exemplars represent %d points", len(exemplars.Labels), sampleCount)
	}
	labels := make([]int32, pointCount)
	exemplars.NewAssigner().AssignLabels(labels, data)
	for i, label := range labels {
		if int(label) != i%count {
			t.Fatalf("point %d is assigned to %d", i, label)
		}
	}
}

func TestSettingsFromData(t *testing.T) {
	const pointCount, width, count, outlierCount = 6000, 8, 5, 120
	for _, deviation := range []float64{0, 0.001, 0.02} {
		data := append(generateClusters(pointCount, width, count, deviation, 2), generateClusters(outlierCount, width, 1, 1, 3)...)
		clustering := mustRunDBSCAN(t, data, width, DensityParams{})
		mislabelledCount := 0
		for i, label := range clustering.Labels {
			if i >= pointCount && label != Noise {
				t.Fatalf("deviation %v, %+v: an outlier is in cluster %d", deviation, clustering.DensityParams, label)
			}
			if i < pointCount && label == Noise {
				mislabelledCount++
			}
		}
		if clustering.ClusterCount != count || mislabelledCount > pointCount/100 {
			t.Errorf("deviation %v, %+v: %d clusters, %d members labelled Noise",
				deviation, clustering.DensityParams, clustering.ClusterCount, mislabelledCount)
		}
	}
}

func TestIdenticalPointsAreOneCluster(t *testing.T) {
	clustering := mustRunDBSCAN(t, make([]float32, 200_000*3), 3, DensityParams{})
	if clustering.ClusterCount != 1 || slices.Contains(clustering.IsCore, false) {
		t.Errorf("%d clusters with %+v", clustering.ClusterCount, clustering.DensityParams)
	}
}

func TestKDistancesEqualSorting(t *testing.T) {
	const pointCount, width, k = 700, 3, 9
	data := generateClusters(pointCount, width, 3, 0.1, 4)
	var expected []float64
	for query := range slices.Chunk(data, width) {
		var distances []float64
		for point := range slices.Chunk(data, width) {
			distances = append(distances, math.Sqrt(computeSquaredDistance(query, point)))
		}
		slices.Sort(distances)
		expected = append(expected, distances[k-1])
	}
	slices.Sort(expected)
	actual, err := ComputeKDistances(t.Context(), data, width, k)
	if err != nil || !slices.EqualFunc(actual, expected, func(actualDistance float32, expectedDistance float64) bool {
		return math.Abs(float64(actualDistance)-expectedDistance) < 1e-6
	}) {
		t.Errorf("actual %v, %v; expected %v", actual, err, expected)
	}
}

func TestSameResultOnAnyNumberOfCores(t *testing.T) {
	data := generateClusters(20000, 4, 7, 0.05, 5)
	runWithCores := func(coreCount int) (*Clustering, Exemplars, Centres) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(coreCount))
		clustering := mustRunDBSCAN(t, data, 4, DensityParams{})
		centres, err := KMeans(t.Context(), data, 4, 20, 1)
		if err != nil {
			t.Fatal(err)
		}
		return clustering, clustering.SelectExemplars(data), centres
	}
	serialClustering, serialExemplars, serialCentres := runWithCores(1)
	parallelClustering, parallelExemplars, parallelCentres := runWithCores(4)
	if !reflect.DeepEqual(serialClustering, parallelClustering) ||
		!reflect.DeepEqual(serialExemplars, parallelExemplars) || !reflect.DeepEqual(serialCentres, parallelCentres) {
		t.Error("results differ between 1 and 4 cores")
	}
}

func TestDBSCANRejectsInvalidInput(t *testing.T) {
	data := generateClusters(100, 2, 2, 0.1, 6)
	for _, density := range []DensityParams{{Eps: -1}, {Eps: math.NaN()}, {Eps: math.Inf(1)}, {MinPts: -1}} {
		if _, err := DBSCAN(t.Context(), data, 2, density); err == nil {
			t.Errorf("accepted %+v", density)
		}
	}
	if _, err := DBSCAN(t.Context(), data, 3, DensityParams{}); err == nil {
		t.Error("accepted a data length that is not a multiple of the width")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := DBSCAN(ctx, data, 2, DensityParams{Eps: 1, MinPts: 2}); !errors.Is(err, context.Canceled) {
		t.Errorf("after cancelling: %v", err)
	}
}

func TestCorruptExemplarsAreRejected(t *testing.T) {
	data := generateClusters(100, 2, 2, 0.01, 7)
	for name, corrupt := range map[string]func(*Exemplars){
		"width":    func(exemplars *Exemplars) { exemplars.Width = 0 },
		"labels":   func(exemplars *Exemplars) { exemplars.Labels = exemplars.Labels[1:] },
		"label":    func(exemplars *Exemplars) { exemplars.Labels[0] = 99 },
		"clusters": func(exemplars *Exemplars) { exemplars.ClusterCount = math.MaxInt },
		"point":    func(exemplars *Exemplars) { exemplars.Points[0] = float32(math.NaN()) },
		"ε":        func(exemplars *Exemplars) { exemplars.Eps = 0 },
	} {
		exemplars := mustRunDBSCAN(t, data, 2, DensityParams{Eps: 0.05, MinPts: 3}).SelectExemplars(data)
		corrupt(&exemplars)
		if exemplars.Validate() == nil {
			t.Errorf("Validate accepted a corrupt %s field", name)
		}
	}
}

func BenchmarkDBSCAN(b *testing.B) {
	for _, pointCount := range []int{100_000, 850_000} {
		for _, deviation := range []float64{0.02, 0.04, 0.06, 0.1, 1} {
			b.Run(fmt.Sprintf("points=%d/deviation=%v", pointCount, deviation), func(b *testing.B) {
				data := generateClusters(pointCount, 21, 12, deviation, 1)
				for b.Loop() {
					b.ReportMetric(float64(mustRunDBSCAN(b, data, 21, DensityParams{Eps: 0.2, MinPts: 600}).ClusterCount), "clusters")
				}
			})
		}
	}
}
