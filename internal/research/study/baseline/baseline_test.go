package baseline

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/neural"
	"github.com/flowsieve/flowsieve/internal/table"
)

func buildTable(rows int, classes []string, row func(i int) ([]float32, int)) *table.Table {
	dataset := &table.Table{Classes: classes}
	for i := range rows {
		cells, class := row(i)
		dataset.Schema = &table.Schema{Columns: make([]table.Column, len(cells))}
		dataset.Values = append(dataset.Values, cells...)
		dataset.Labels = append(dataset.Labels, int32(class))
	}
	return dataset
}

func measureAccuracy(t *testing.T, predictor model.Predictor, testRows *table.Table) float64 {
	t.Helper()
	if err := predictor.Validate(testRows.Schema.Width(), len(testRows.Classes)); err != nil {
		t.Fatal(err)
	}
	var scores model.Scores
	predictor.NewScorer().Score(&scores, testRows.Values, nil)
	correct := 0.0
	for row, prediction := range scores.Predictions {
		if prediction.Class == testRows.Labels[row] {
			correct++
		}
	}
	return correct / float64(testRows.Len())
}

// The weights are those of sklearn.svm.LinearSVC, version 1.9.1, on the standardised rows.
func TestSVMEqualsScikitLearn(t *testing.T) {
	rows := buildTable(90, []string{"benign", "a", "b"}, func(i int) ([]float32, int) {
		return []float32{float32(i*i%17)/4 + float32(i%3*2), float32(i*7%11)/2 - float32(i%3%2*2)}, i % 3
	})
	machine, err := TrainSVM(t.Context(), neural.TrainingSet{Table: rows}, 100, 1)
	if err != nil {
		t.Fatal(err)
	}
	layer := machine.Network.Layers[0]
	actual := slices.Concat(layer.FindTensor("weights").Values, layer.FindTensor("bias").Values)
	expected := []float32{-0.9256, 0.0155, 0.8892, 0.4338, -0.5832, 0.3777, -0.4954, -0.3689, -0.5106}
	if diff := cmp.Diff(expected, actual, cmpopts.EquateApprox(0, 5e-4)); diff != "" {
		t.Error(diff)
	}
}

// generateXORTable labels a row as an attack if two of its columns have the same sign. The
// classes are not linearly separable.
func generateXORTable(seed uint64) *table.Table {
	random := rand.New(rand.NewPCG(seed, 0))
	return buildTable(3000, []string{"benign", "attack"}, func(int) ([]float32, int) {
		cells := []float32{random.Float32() - 0.5, random.Float32(), random.Float32(), random.Float32() - 0.5}
		if cells[0]*cells[3] > 0 {
			return cells, 1
		}
		return cells, 0
	})
}

func TestOnlyNetworksFitNonlinearData(t *testing.T) {
	for name, train := range map[string]TrainFunc{"SVM": TrainSVM, "DNN": TrainDNN, "DBN": TrainDBN, "LSTM": TrainLSTM} {
		classifier, err := train(t.Context(), neural.TrainingSet{Table: generateXORTable(1)}, 30, 1)
		if err != nil {
			t.Fatal(err)
		}
		if actual := measureAccuracy(t, classifier, generateXORTable(2)); (actual > 0.9) == (name == "SVM") {
			t.Errorf("%s has accuracy %.3f", name, actual)
		}
	}
}

func TestBoltzmannMachineLearnsToReconstruct(t *testing.T) {
	const rows, width = 8000, 12
	random := rand.New(rand.NewPCG(1, 0))
	inputs := kernel.NewMatrix(make([]float32, rows*width), rows, width)
	for i := range rows {
		latent := float32(random.NormFloat64())
		for j := range width {
			inputs.Row(i)[j] = latent * float32(1-j%2*2)
		}
	}
	network, err := nn.New(nn.NewVectorShape(width), []nn.Spec{nn.Dense(8)}, 1)
	if err != nil {
		t.Fatal(err)
	}
	machine := newBoltzmannMachine(network.Describe().Layers[0])
	meanError := func() float64 {
		reconstruction := kernel.NewMatrix(make([]float32, rows*width), rows, width)
		sum := 0.0
		machine.reconstructVisible(reconstruction, machine.inferHidden(make([]float32, rows*8), inputs))
		for i, cell := range inputs.Data {
			sum += math.Pow(float64(cell-reconstruction.Data[i]), 2)
		}
		return sum / (rows * width)
	}
	initialError := meanError()
	if err := machine.fit(t.Context(), inputs, random); err != nil {
		t.Fatal(err)
	}
	if finalError := meanError(); finalError > initialError/5 {
		t.Errorf("the error went from %.3f to %.3f", initialError, finalError)
	}
}

func TestLookups(t *testing.T) {
	// Only the last column determines the class: by a range of values, or by being missing.
	rows := buildTable(2000, []string{"benign", "band", "missing"}, func(i int) ([]float32, int) {
		cells := []float32{float32(i * 7 % 13), 5, float32(i % 100)}
		switch {
		case i%100 == 99:
			cells[2] = float32(math.NaN())
			return cells, 2
		case i%100 >= 20 && i%100 < 80:
			return cells, 1
		}
		return cells, 0
	})
	if bestClassifier := FitBestFeature(rows, 1); bestClassifier.Column != 2 || measureAccuracy(t, bestClassifier, rows) != 1 {
		t.Errorf("column %d has accuracy %v", bestClassifier.Column, measureAccuracy(t, bestClassifier, rows))
	}
	if actual := measureAccuracy(t, FitMajority(rows), rows); actual != 0.6 {
		t.Errorf("the majority classifier has accuracy %v", actual)
	}
	if actual := ScoreColumns(rows, rows.ClassWeights(), 1); math.Abs(actual[1]-1.0/3) > 1e-6 || actual[2] != 1 {
		t.Errorf("the balanced accuracies are %v", actual)
	}
}
