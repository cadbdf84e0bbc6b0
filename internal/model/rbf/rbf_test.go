package rbf

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

// generateDiscTable has one class inside a circle, which is not linearly separable, and one
// determined by a category.
func generateDiscTable(rowCount int, seed uint64) *table.Table {
	data := &table.Table{
		Schema:  &table.Schema{Columns: []table.Column{{Name: "x"}, {Name: "y"}, {Name: "service", Kind: table.Categorical}}},
		Classes: []string{"benign", "inside", "login"},
	}
	random := rand.New(rand.NewPCG(seed, 1))
	for i := range rowCount {
		x := random.Float64()
		y := random.Float64()
		service := "http"
		label := int32(0)
		if i%10 == 1 {
			service = "ssh"
			label = 2
		} else if math.Hypot(x-0.5, y-0.5) < 0.3 {
			label = 1
		}
		data.Values = append(data.Values, float32(x), float32(y), table.CategoryCode(service))
		data.Labels = append(data.Labels, label)
	}
	return data
}

func trainModel(t *testing.T, method model.Method, data *table.Table, options model.Options) *model.Model {
	t.Helper()
	trainedModel, err := method.Train(t.Context(), data, options)
	if err != nil {
		t.Fatal(err)
	}
	if err := trainedModel.Validate(trainedModel.Schema.Width(), len(trainedModel.Classes)); err != nil {
		t.Fatal(err)
	}
	return trainedModel
}

func computeConfusion(t *testing.T, trainedModel *model.Model, data *table.Table) metrics.Confusion {
	t.Helper()
	scores, err := trainedModel.ScoreTable(t.Context(), data)
	if err != nil {
		t.Fatal(err)
	}
	confusion := metrics.NewConfusion(len(trainedModel.Classes) + 1)
	for i, prediction := range scores.Predictions {
		if !table.IsFinite(prediction.Score) {
			t.Fatalf("row %v scores %v", data.Row(i), prediction.Score)
		}
		if prediction.Class == model.UnknownClass {
			prediction.Class = int32(len(trainedModel.Classes))
		}
		confusion.Add(int(data.Labels[i]), int(prediction.Class))
	}
	return confusion
}

var smallMethod = Config{MaxCentres: 40, Scaling: feature.LogMinMax, Tuned: true}.Method()

func TestLearnsWithEveryBalance(t *testing.T) {
	for _, balance := range append(Method.Balances, model.Unbalanced) {
		trained := trainModel(t, smallMethod, generateDiscTable(3000, 1), model.Options{Balance: balance})
		file, err := trained.Encode()
		if err != nil {
			t.Fatal(err)
		}
		trainedModel, err := model.Read(bytes.NewReader(file), []model.Method{Method})
		if err != nil || !reflect.DeepEqual(trainedModel.Predictor, trained.Predictor) {
			t.Fatalf("%s: the loaded model differs: %v", balance, err)
		}
		if accuracy := computeConfusion(t, trainedModel, generateDiscTable(1000, 2)).Accuracy(); accuracy < 0.94 {
			t.Errorf("%s: accuracy %v", balance, accuracy)
		}
	}
}

func TestRowFarFromEveryCentreIsNotBenign(t *testing.T) {
	trainedModel := trainModel(t, smallMethod, generateDiscTable(3000, 1), model.Options{})
	trainedModel.Predictor.(*Network).AddBenignBias(1000) // the logits now say benign for every row
	http := table.CategoryCode("http")
	var scores model.Scores
	trainedModel.NewScorer().Score(&scores, []float32{0.05, 0.05, http, 1e6, 0.5, http, 1e30, -1e30, http}, nil)
	for row, prediction := range scores.Predictions {
		isOutlier := row > 0
		if prediction.Alert != isOutlier || (prediction.Score > 0) != isOutlier || (prediction.Class == model.UnknownClass) != isOutlier {
			t.Errorf("row %d: prediction = %+v", row, prediction)
		}
	}
}

func TestBalancingFindsARareClass(t *testing.T) {
	// One row in five inside the circle is an attack, so it is never the most probable class.
	data := generateDiscTable(12000, 1)
	for i, label := range data.Labels {
		if label == 2 || i%5 != 0 {
			data.Labels[i] = table.Benign
		}
	}
	data.Classes = data.Classes[:2]
	for _, balance := range append(Method.Balances, model.Unbalanced) {
		recall := computeConfusion(t, trainModel(t, smallMethod, data, model.Options{Balance: balance}), data).Class(1).Recall()
		if balance == model.Unbalanced && recall > 0.1 || balance != model.Unbalanced && recall < 0.9 {
			t.Errorf("%s: recall %v", balance, recall)
		}
	}
}

// The reference follows the paper's equations in float64, and solves by QR.
func TestMatchesPublishedEquations(t *testing.T) {
	const rows, centres = 700, 6
	data := generateDiscTable(rows, 1)
	trainedModel := trainModel(t, Config{MaxCentres: centres, Scaling: feature.MinMax}.Method(), data, model.Options{})
	network := trainedModel.Predictor.(*Network)
	distance := func(first, second []float32) (norm float64) {
		for j := range first {
			norm = math.Hypot(norm, float64(first[j]-second[j]))
		}
		return norm
	}
	points := slices.Collect(slices.Chunk(network.Centres.Points, network.Centres.Width))
	maxDistance := 0.0
	for _, first := range points {
		for _, second := range points {
			maxDistance = max(maxDistance, distance(first, second))
		}
	}
	beta := math.Sqrt(2*centres) / maxDistance
	hiddenDense := mat.NewDense(rows, centres+1, nil)
	targets := mat.NewDense(rows, 3, nil)
	for i, label := range data.Labels {
		for j, centre := range points {
			hiddenDense.Set(i, j, math.Exp(-beta*math.Pow(distance(network.Encoder.Encode(nil, data.Row(i)), centre), 2)))
		}
		hiddenDense.Set(i, centres, 1)
		targets.Set(i, int(label), 1)
	}
	var weights, expected mat.Dense
	if err := weights.Solve(hiddenDense, targets); err != nil {
		t.Fatal(err)
	}
	expected.Mul(hiddenDense, &weights)
	var scores model.Scores
	trainedModel.NewScorer().Score(&scores, data.Values, nil)
	for i, logit := range scores.Logits {
		if actual := float64(logit) / targetOutput; math.Abs(actual-expected.At(i/3, i%3)) > 0.01 {
			t.Fatalf("row %d, class %d: output %v, expected %v", i/3, i%3, actual, expected.At(i/3, i%3))
		}
	}
}

func TestDegenerateTables(t *testing.T) {
	extremeValues := []float32{float32(math.NaN()), float32(math.Inf(1)), -math.MaxFloat32, math.MaxFloat32, 1e-40}
	extreme := generateDiscTable(60, 1)
	identical := generateDiscTable(60, 1)
	for i := range 20 {
		extreme.Values[i*4] = extremeValues[i%len(extremeValues)]
	}
	clear(identical.Values)
	for _, method := range []model.Method{Method, Published.Method()} {
		for _, balance := range append(Method.Balances, model.Unbalanced) {
			options := model.Options{Balance: balance}
			computeConfusion(t, trainModel(t, method, extreme, options), extreme)
			computeConfusion(t, trainModel(t, method, identical, options), extreme)
			twoRows := generateDiscTable(2, 1)
			if computeConfusion(t, trainModel(t, method, twoRows, options), twoRows).Accuracy() != 1 {
				t.Errorf("%s: two rows were not learned", balance)
			}
		}
	}
}

func TestSameNetworkOnAnyNumberOfCores(t *testing.T) {
	trainWithCores := func(coreCount int) model.Predictor {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(coreCount))
		return trainModel(t, Method, generateDiscTable(5000, 1), model.Options{FeatureCount: 2, Seed: 4}).Predictor
	}
	if !reflect.DeepEqual(trainWithCores(1), trainWithCores(4)) {
		t.Error("the networks differ between 1 and 4 cores")
	}
}

func TestCorruptNetworksAreRejected(t *testing.T) {
	for field, corrupt := range map[string]func(*Network){
		"encoder": func(network *Network) { network.Encoder.Vocabularies = nil },
		"centres": func(network *Network) { network.Centres.Points = nil },
		"betas":   func(network *Network) { network.Betas = network.Betas[1:] },
		"beta":    func(network *Network) { network.Betas[0] = -1 },
		"weights": func(network *Network) { network.Weights = network.Weights[1:] },
		"weight":  func(network *Network) { network.Weights[0] = float32(math.NaN()) },
		"bias":    func(network *Network) { network.Bias = nil },
	} {
		network := trainModel(t, smallMethod, generateDiscTable(100, 1), model.Options{}).Predictor.(*Network)
		corrupt(network)
		if network.Validate(3, 3) == nil {
			t.Errorf("Validate accepted a corrupt %s field", field)
		}
	}
}
