package methods

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

var storeModels = flag.Bool("store", false, "add a stored model for each method that has none in this format version")

// recordedScores holds input rows and the model's predictions when it was stored. It is saved as
// JSON in the model's History.
type recordedScores struct {
	Rows        []float32
	Predictions []model.Prediction `json:"Verdicts"`
}

// TestStoredModelScoresAreUnchanged loads files written by earlier versions. Never regenerate
// them: a failure means that users' models would break.
func TestStoredModelScoresAreUnchanged(t *testing.T) {
	if *storeModels {
		for _, name := range Names() {
			storeModelIfMissing(t, name)
		}
	}
	paths, _ := filepath.Glob("testdata/*.model.gz")
	if len(paths) == 0 {
		t.Fatal("there are no stored models")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			compressedBytes, err := os.ReadFile(path)
			requireNoError(t, err)
			file, err := gzip.NewReader(bytes.NewReader(compressedBytes))
			requireNoError(t, err)
			trainedModel, err := model.Read(file, All())
			requireNoError(t, err)
			var recordedScores recordedScores
			requireNoError(t, json.Unmarshal(trainedModel.History, &recordedScores))

			// On another CPU, rounding may move a rare row into the next cell.
			changedCount := 0
			for row, actual := range scoreTable(t, trainedModel, &table.Table{
				Schema: trainedModel.Schema,
				Values: recordedScores.Rows,
			}).Predictions {
				expected := recordedScores.Predictions[row]
				if actual.Class != expected.Class ||
					math.Abs(float64(actual.Score-expected.Score)) > 0.01*math.Max(1, math.Abs(float64(expected.Score))) {
					changedCount++
				}
			}
			if changedCount > len(recordedScores.Predictions)/100 {
				t.Errorf("%d of %d predictions changed", changedCount, len(recordedScores.Predictions))
			}
		})
	}
}

// This file was trained with --method rbf --label judged --benign good --classes family.
func TestStoredModelKeepsItsLabellingAndCategories(t *testing.T) {
	trainedModel, err := Load("testdata/labelling-v1.model")
	requireNoError(t, err)
	if trainedModel.LabelColumn != "judged" || trainedModel.Labelling.ClassName("good") != table.BenignName ||
		trainedModel.Labelling.ClassName("smurf") != "DoS" {
		t.Errorf("labels from %q by %+v", trainedModel.LabelColumn, trainedModel.Labelling)
	}
	if exportedBytes, err := trainedModel.ExportONNX(); err != nil || !bytes.Contains(exportedBytes, []byte("echo")) {
		t.Errorf("the export (%v) lacks a category's name", err)
	}
}

func storeModelIfMissing(t *testing.T, method string) {
	path := fmt.Sprintf("testdata/%s-v%d.model.gz", method, model.FormatVersion)
	if _, err := os.Stat(path); err == nil {
		return
	}
	trainedModel, _ := trainAndEncode(t, method)
	input := generateTraffic(t, 2)
	columns, err := input.Schema.FindColumns(trainedModel.Schema.Names())
	requireNoError(t, err)
	input = input.SelectColumns(columns)
	input.Windows = nil
	trainedModel.History, err = json.Marshal(recordedScores{input.Values, scoreTable(t, trainedModel, input).Predictions})
	requireNoError(t, err)
	file, err := trainedModel.Encode()
	requireNoError(t, err)
	var compressedBuffer bytes.Buffer
	compressor := gzip.NewWriter(&compressedBuffer)
	_, err = compressor.Write(file)
	requireNoError(t, errors.Join(err, compressor.Close()))
	requireNoError(t, os.WriteFile(path, compressedBuffer.Bytes(), 0o644))
}

func requireNoError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
