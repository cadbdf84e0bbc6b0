package forest

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

// generateTraffic returns rows in which the rate determines the flood class and the service
// determines the login class.
func generateTraffic(rowCount int) *table.Table {
	data := &table.Table{
		Schema: &table.Schema{Columns: []table.Column{
			{Name: "noise"}, {Name: "service", Kind: table.Categorical}, {Name: "constant"}, {Name: "rate"},
		}},
		Classes: []string{"benign", "flood", "login"},
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range rowCount {
		service := []string{"dns", "http", "ntp"}[random.IntN(3)]
		rate := random.Float32()
		label := int32(0)
		switch i % 10 {
		case 1, 2, 3:
			rate += 100
			label = 1
		case 4:
			service = "ssh"
			label = 2
		}
		data.Values = append(data.Values, random.Float32(), table.CategoryCode(service), 1, rate)
		data.Labels = append(data.Labels, label)
	}
	return data
}

func trainModel(t *testing.T, data *table.Table, options model.Options) *model.Model {
	t.Helper()
	trainedModel, err := Method.Train(t.Context(), data, options)
	if err != nil {
		t.Fatal(err)
	}
	return trainedModel
}

func predictClasses(trainedModel *model.Model, rows ...float32) (names []string) {
	var scores model.Scores
	trainedModel.NewScorer().Score(&scores, rows, nil)
	for _, prediction := range scores.Predictions {
		names = append(names, trainedModel.ClassName(prediction.Class))
	}
	return names
}

func TestClassifiesAfterSavingAndLoading(t *testing.T) {
	var lastProgress model.Progress
	trained := trainModel(t, generateTraffic(1000), model.Options{Epochs: 20, Progress: func(progress model.Progress) {
		lastProgress = progress
	}})
	if lastProgress.Completed != 20 || lastProgress.Total != 20 || lastProgress.Loss > 0.05 {
		t.Errorf("last progress = %+v", lastProgress)
	}
	if note := trained.Report.Notes[0]; !strings.Contains(note, "rate (") || strings.Contains(note, "constant") {
		t.Errorf("note = %q", note)
	}
	file, err := trained.Encode()
	if err != nil {
		t.Fatal(err)
	}
	trainedModel, err := model.Read(bytes.NewReader(file), []model.Method{Method})
	if err != nil || !reflect.DeepEqual(trainedModel.Predictor, trained.Predictor) {
		t.Fatalf("the loaded model differs: %v", err)
	}
	nan := float32(math.NaN())
	inf := float32(math.Inf(1))
	actual := predictClasses(trainedModel,
		0.5, table.CategoryCode("dns"), 1, 0.5,
		0.5, table.CategoryCode("dns"), 1, inf,
		0.5, table.CategoryCode("ssh"), 1, 0.5,
		0.5, table.CategoryCode("gopher"), 1, 0.5,
		nan, nan, nan, nan)
	if expected := []string{"benign", "flood", "login", "benign", "benign"}; !slices.Equal(actual, expected) {
		t.Errorf("classes = %v, expected %v", actual, expected)
	}
}

func TestSelectsInformativeColumns(t *testing.T) {
	for featureCount, expected := range map[int][]string{
		1: {"rate"},
		2: {"rate", "service"},
		9: {"noise", "service", "constant", "rate"},
	} {
		actual := trainModel(t, generateTraffic(1000), model.Options{FeatureCount: featureCount}).Schema.Names()
		if !slices.Equal(actual, expected) {
			t.Errorf("the best %d are %v, expected %v", featureCount, actual, expected)
		}
	}
}

func TestCostsFavourTheRareClass(t *testing.T) {
	// Half of the login rows have the same value as a fifth of the more frequent benign rows.
	data := &table.Table{
		Schema:  &table.Schema{Columns: []table.Column{{Name: "rate"}}},
		Classes: []string{"benign", "login"},
		Values:  slices.Repeat([]float32{0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 2}, 20),
		Labels:  slices.Repeat([]int32{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1}, 20),
	}
	for balance, expected := range map[model.Balance]string{model.Unbalanced: "benign", model.ClassCosts: "login"} {
		if actual := predictClasses(trainModel(t, data, model.Options{Balance: balance}), 1)[0]; actual != expected {
			t.Errorf("with balance %s the class is %s, expected %s", balance, actual, expected)
		}
	}
}

func TestBenignIsNeverPredictedWithoutBenignRows(t *testing.T) {
	data := generateTraffic(200)
	trainedModel := trainModel(t, data.SelectRows(data.FilterRows(func(label int32) bool {
		return label != table.Benign
	})), model.Options{Balance: model.ClassCosts})
	if actual := predictClasses(trainedModel, data.Values...); slices.Contains(actual, "benign") {
		t.Errorf("classes = %v", actual)
	}
}

func TestReportsWhenNoColumnSeparatesClasses(t *testing.T) {
	trainedModel := trainModel(t, generateTraffic(100), model.Options{Columns: []string{"constant"}})
	if note := trainedModel.Report.Notes[0]; !strings.HasPrefix(note, "No column") {
		t.Errorf("note = %q", note)
	}
}

func TestValidateComparesWithTheHeader(t *testing.T) {
	trainedModel := trainModel(t, generateTraffic(100), model.Options{})
	if trainedModel.Validate(5, 3) == nil || trainedModel.Validate(4, 2) == nil || new(Classifier).Validate(4, 3) == nil {
		t.Error("Validate accepted a mismatched width or class count")
	}
}
