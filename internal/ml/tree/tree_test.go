package tree

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var nan = float32(math.NaN())

var learners = map[string]func(context.Context, Data) (*Ensemble, error){
	"forest": func(ctx context.Context, data Data) (*Ensemble, error) {
		return FitForest(ctx, data, ForestConfig{TreeCount: 30, Seed: 1})
	},
	"boosting": func(ctx context.Context, data Data) (*Ensemble, error) {
		return FitBoosted(ctx, data, BoostConfig{Seed: 1})
	},
}

// forEachLearner fits data with each learner, and calls check on the result.
func forEachLearner(t *testing.T, data Data, check func(*testing.T, *Ensemble)) {
	for name, fit := range learners {
		t.Run(name, func(t *testing.T) {
			ensemble, err := fit(t.Context(), data)
			if err != nil {
				t.Fatal(err)
			}
			if err := ensemble.Validate(); err != nil {
				t.Fatal(err)
			}
			check(t, ensemble)
		})
	}
}

// generateMixedData has one class determined by a missing value, one by a category, and two by
// an XOR of thresholds. Its last two columns are noise and a constant.
func generateMixedData(rowCount int, seed uint64) Data {
	data := Data{Width: 6, ClassCount: 4, Categorical: []bool{false, false, false, true, false, false}}
	random := rand.New(rand.NewPCG(seed, 0))
	for range rowCount {
		row := []float32{random.Float32(), random.Float32(), random.Float32(), float32(1000 * random.IntN(9)), random.Float32(), 7}
		var label int32
		switch {
		case random.IntN(10) == 0:
			row[2] = nan
			label = 3
		case row[3] == 4000:
			label = 2
		case row[0] > 0.4 != (row[1] > 0.6):
			label = 1
		}
		data.Rows = append(data.Rows, row...)
		data.Labels = append(data.Labels, label)
	}
	return data
}

func classifyRows(ensemble *Ensemble, rows ...float32) []int32 {
	classes := make([]int32, len(rows)/ensemble.Width())
	ensemble.NewPredictor().Classify(classes, rows)
	return classes
}

func TestLearnsMixedData(t *testing.T) {
	testData := generateMixedData(2000, 2)
	forEachLearner(t, generateMixedData(12000, 1), func(t *testing.T, ensemble *Ensemble) {
		errorCount := 0
		for i, class := range classifyRows(ensemble, testData.Rows...) {
			if class != testData.Labels[i] {
				errorCount++
			}
		}
		if errorCount > 20 {
			t.Errorf("%d of 2000 rows are misclassified", errorCount)
		}
		if slices.Min(ensemble.Importance[:4]) < 0.05 || ensemble.Importance[4] > 0.02 || ensemble.Importance[5] != 0 {
			t.Errorf("importance = %v", ensemble.Importance)
		}
		actual := classifyRows(ensemble, 0.1, 0.1, 0.5, 3999, 0.5, 7, 0.1, 0.1, 0.5, 4001, 0.5, 7)
		if !slices.Equal(actual, []int32{0, 0}) {
			t.Errorf("unseen categories got classes %v, as if they were their neighbour", actual)
		}
	})
}

func TestUnseenMissingValueGetsMajorityClass(t *testing.T) {
	for _, minorityValue := range []float32{-1, 1} {
		data := Data{Width: 1, ClassCount: 2, Rows: make([]float32, 100), Labels: make([]int32, 100)}
		for i := range 20 {
			data.Rows[i] = minorityValue
			data.Labels[i] = 1
		}
		forEachLearner(t, data, func(t *testing.T, ensemble *Ensemble) {
			if actual := classifyRows(ensemble, nan, 0, minorityValue); !slices.Equal(actual, []int32{0, 0, 1}) {
				t.Errorf("classes = %v", actual)
			}
		})
	}
}

func TestClassWeightsChangePrediction(t *testing.T) {
	data := Data{Width: 1, ClassCount: 2, Rows: make([]float32, 100), Labels: slices.Repeat([]int32{0, 0, 0, 1}, 25)}
	for expected, weights := range [][]float64{nil, {1, 9}} {
		data.ClassWeights = weights
		forEachLearner(t, data, func(t *testing.T, ensemble *Ensemble) {
			if actual := classifyRows(ensemble, 0)[0]; int(actual) != expected {
				t.Errorf("with weights %v the class is %d", weights, actual)
			}
		})
	}
}

// The row count is large enough for the trees to be fitted to samples, which must be unbiased.
func TestBoostedScoresAreLogOdds(t *testing.T) {
	probabilities := []float64{0.02, 0.3, 0.9}
	data := Data{Width: 1, ClassCount: 2}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 150_000 {
		data.Rows = append(data.Rows, float32(i%3))
		data.Labels = append(data.Labels, 0)
		if random.Float64() < probabilities[i%3] {
			data.Labels[i] = 1
		}
	}
	var loss, entropy float64
	ensemble, err := FitBoosted(t.Context(), data, BoostConfig{Progress: func(_ int, roundLoss float64) { loss = roundLoss }})
	if err != nil {
		t.Fatal(err)
	}
	scores := make([]float32, 6)
	ensemble.NewPredictor().ComputeScores(scores, []float32{0, 1, 2})
	for i, probability := range probabilities {
		actual := float64(scores[2*i+1] - scores[2*i])
		expected := math.Log(probability / (1 - probability))
		if math.Abs(actual-expected) > 0.1 {
			t.Errorf("log-odds %v, expected %v", actual, expected)
		}
		entropy -= (probability*math.Log(probability) + (1-probability)*math.Log(1-probability)) / 3
	}
	if math.Abs(loss-entropy) > 0.005 {
		t.Errorf("final loss %v, expected the entropy %v", loss, entropy)
	}
}

// computeReferenceScores implements the documentation of Ensemble for one row.
func computeReferenceScores(ensemble *Ensemble, row []float32) []float32 {
	scores := slices.Clone(ensemble.Base)
	for _, tree := range ensemble.Trees {
		leaf := 0
		for splitIndex, split := range tree.Splits {
			bin := 0
			if value := row[split.Column]; !math.IsNaN(float64(value)) {
				edgeIndex, _ := slices.BinarySearch(ensemble.Edges[split.Column], value)
				bin = 1 + edgeIndex
			}
			if leaf == int(split.Leaf) && int(split.Low) <= bin && bin <= int(split.High) {
				leaf = splitIndex + 1
			}
		}
		scores[tree.Class] += tree.Values[leaf]
	}
	return scores
}

func TestAnyDataGivesAValidEnsembleThatScoresAsDocumented(t *testing.T) {
	extremeValues := []float32{nan, -nan, 0, float32(math.Copysign(0, -1)), 1, math.Nextafter32(1, 2), -1, 1e-45,
		math.MaxFloat32, -math.MaxFloat32, float32(math.Inf(1)), float32(math.Inf(-1))}
	rapid.Check(t, func(t *rapid.T) {
		data := Data{Width: rapid.IntRange(1, 3).Draw(t, "width"), ClassCount: rapid.IntRange(2, 4).Draw(t, "classes")}
		data.Categorical = rapid.SliceOfN(rapid.Bool(), data.Width, data.Width).Draw(t, "categorical")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		for range rapid.SampledFrom([]int{1, 2, 9, 129, 700}).Draw(t, "rows") {
			data.Labels = append(data.Labels, random.Int32N(int32(data.ClassCount)))
			for range data.Width {
				choices := []float32{extremeValues[random.IntN(len(extremeValues))], float32(random.NormFloat64())}
				data.Rows = append(data.Rows, choices[random.IntN(2)])
			}
		}
		ensemble, err := FitForest(t.Context(), data, ForestConfig{TreeCount: 2})
		if rapid.Bool().Draw(t, "boost") {
			ensemble, err = FitBoosted(t.Context(), data, BoostConfig{Rounds: 3})
		}
		if err != nil || ensemble.Validate() != nil {
			t.Fatal(err, ensemble.Validate())
		}
		scores := make([]float32, len(data.Labels)*data.ClassCount)
		ensemble.NewPredictor().ComputeScores(scores, data.Rows)
		for i := range data.Labels {
			row := data.Rows[i*data.Width:][:data.Width]
			actual := scores[i*data.ClassCount:][:data.ClassCount]
			expected := computeReferenceScores(ensemble, row)
			if !slices.Equal(actual, expected) {
				t.Fatalf("row %v scores %v, expected %v", row, actual, expected)
			}
		}
	})
}

func TestACommonValueTakesOnlyOneBin(t *testing.T) {
	values := make([]float32, 10_000)
	for i := range 2540 {
		values[i] = float32(i + 1)
	}
	if edges := chooseEdges(values); len(edges) != maxEdges || edges[0] != 0.5 || edges[1] != 10.5 {
		t.Errorf("%d edges, starting %v", len(edges), edges[:2])
	}
}

func TestSameEnsembleOnAnyNumberOfCores(t *testing.T) {
	data := generateMixedData(10000, 3)
	for name, fit := range learners {
		fitWithCores := func(coreCount int) *Ensemble {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(coreCount))
			ensemble, _ := fit(t.Context(), data)
			return ensemble
		}
		if serial := fitWithCores(1); serial == nil || !reflect.DeepEqual(serial, fitWithCores(4)) {
			t.Errorf("%s differs between 1 and 4 cores", name)
		}
	}
}

func TestRejectsInvalidData(t *testing.T) {
	cancelledContext, cancel := context.WithCancel(t.Context())
	cancel()
	for name, fit := range learners {
		for defect, invalidate := range map[string]func(*Data){
			"no rows": func(data *Data) {
				data.Rows = nil
				data.Labels = nil
			},
			"ragged rows":           func(data *Data) { data.Rows = data.Rows[1:] },
			"an out-of-range label": func(data *Data) { data.Labels[0] = -1 },
			"one class":             func(data *Data) { data.ClassCount = 1 },
			"a zero weight":         func(data *Data) { data.ClassWeights = []float64{1, 0, 1, 1} },
			"too few kinds":         func(data *Data) { data.Categorical = []bool{true} },
		} {
			data := generateMixedData(10, 1)
			invalidate(&data)
			if _, err := fit(t.Context(), data); err == nil {
				t.Errorf("%s accepted %s", name, defect)
			}
		}
		if _, err := fit(cancelledContext, generateMixedData(10, 1)); !errors.Is(err, context.Canceled) {
			t.Errorf("%s after cancelling: %v", name, err)
		}
	}
}

func TestCorruptEnsemblesAreRejected(t *testing.T) {
	for field, corrupt := range map[string]func(*Ensemble){
		"base":   func(ensemble *Ensemble) { ensemble.Base[0] = nan },
		"edges":  func(ensemble *Ensemble) { ensemble.Edges[0] = make([]float32, 300) },
		"order":  func(ensemble *Ensemble) { ensemble.Edges[0] = []float32{2, 1} },
		"class":  func(ensemble *Ensemble) { ensemble.Trees[0].Class = 4 },
		"column": func(ensemble *Ensemble) { ensemble.Trees[0].Splits[0].Column = 6 },
		"leaf":   func(ensemble *Ensemble) { ensemble.Trees[0].Splits[0].Leaf = 1 },
		"range":  func(ensemble *Ensemble) { ensemble.Trees[0].Splits[0] = Split{Low: 2, High: 1} },
		"values": func(ensemble *Ensemble) { ensemble.Trees[0].Values = nil },
	} {
		ensemble, err := FitBoosted(t.Context(), generateMixedData(200, 1), BoostConfig{Rounds: 1})
		if err != nil {
			t.Fatal(err)
		}
		corrupt(ensemble)
		if ensemble.Validate() == nil {
			t.Errorf("Validate accepted a corrupt %s field", field)
		}
	}
}
