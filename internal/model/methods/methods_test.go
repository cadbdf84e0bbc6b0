package methods

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/modeltest"
	"github.com/flowsieve/flowsieve/internal/table"
)

func generateTraffic(tb testing.TB, seed uint64) *table.Table {
	tb.Helper()
	generator := modeltest.NewTraffic(seed)
	for hour := range flow.Window(3) {
		generator.AddBenign(hour, 100)
	}
	return generator.AddFlows(1, modeltest.BruteForce, 40).AddFlows(2, modeltest.PortProbe, 40).Table(tb)
}

func trainAndEncode(tb testing.TB, method string) (*model.Model, []byte) {
	tb.Helper()
	trainedModel, err := Train(tb.Context(), generateTraffic(tb, 1), model.Options{
		Method:      method,
		Epochs:      2,
		TrialBudget: 2,
		Seed:        7,
	})
	if err != nil {
		tb.Fatal(err)
	}
	trainedModel.History = []byte("history")
	file, err := trainedModel.Encode()
	if err != nil {
		tb.Fatal(err)
	}
	return trainedModel, file
}

func scoreTable(tb testing.TB, trainedModel *model.Model, data *table.Table) *model.Scores {
	tb.Helper()
	scores, err := trainedModel.ScoreTable(tb.Context(), data)
	if err != nil {
		tb.Fatal(err)
	}
	return scores
}

// TestContract checks that every method is deterministic, round-trips through a file, gives
// finite scores and scores without allocating.
func TestContract(t *testing.T) {
	for _, name := range Names() {
		t.Run(name, func(t *testing.T) {
			trainedModel, file := trainAndEncode(t, name)
			if _, secondFile := trainAndEncode(t, name); !bytes.Equal(file, secondFile) {
				t.Error("repeated training produced a different file")
			}

			path := filepath.Join(t.TempDir(), "model")
			if err := trainedModel.Save(path); err != nil {
				t.Fatal(err)
			}
			loadedModel, err := Load(path)
			if err != nil {
				t.Fatal(err)
			}
			input := generateTraffic(t, 2)
			for i, cell := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), -1, math.MaxFloat32} {
				copy(input.Row(i), slices.Repeat([]float32{float32(cell)}, input.Schema.Width()))
			}
			scores := scoreTable(t, trainedModel, input)
			if diff := cmp.Diff(trainedModel.Header, loadedModel.Header) + cmp.Diff(scores, scoreTable(t, loadedModel, input)); diff != "" {
				t.Errorf("the loaded model differs:\n%s", diff)
			}
			for row, prediction := range scores.Predictions {
				if !table.IsFinite(prediction.Score) ||
					prediction.Alert == (trainedModel.ClassName(prediction.Class) == table.BenignName) {
					t.Errorf("row %d: %+v", row, prediction)
				}
			}

			columns, _ := input.Schema.FindColumns(trainedModel.Schema.Names())
			rows := input.SelectColumns(columns).Values
			scorer := trainedModel.NewScorer()
			if allocations := testing.AllocsPerRun(3, func() { scorer.Score(scores, rows, nil) }); allocations > 0 {
				t.Errorf("scoring allocates %g times", allocations)
			}
			scorer.Score(scores, nil, nil)
			if len(scores.Predictions) > 0 {
				t.Error("scoring zero rows returned predictions")
			}
		})
	}
}

func TestTrainErrorNamesCause(t *testing.T) {
	benign := modeltest.NewTraffic(1).AddBenign(0, 100).Table(t)
	unlabelledTable := &table.Table{Schema: benign.Schema, Values: benign.Values}
	for expected, testCase := range map[string]struct {
		input   *table.Table
		options model.Options
	}{
		`"svm" is not a method`:            {benign, model.Options{Method: "svm"}},
		"between 0 and 1":                  {benign, model.Options{FPR: 5}},
		"name the columns":                 {benign, model.Options{FeatureCount: 3}},
		`no feature "colour"`:              {benign, model.Options{Columns: []string{"colour"}}},
		`cannot balance by "smote"`:        {benign, model.Options{Method: "autoencoder", Balance: model.SMOTE}},
		`every labelled row is "benign"`:   {benign, model.Options{Method: "Forest"}},
		"needs labels":                     {unlabelledTable, model.Options{Method: "forest"}},
		"the input has 2, and at least 50": {benign.SelectRows([]int{0, 1}), model.Options{}},
	} {
		if _, err := Train(t.Context(), testCase.input, testCase.options); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("error %q lacks %q", err, expected)
		}
	}
}

// The file framing is duplicated here so that a format change fails the test.
const (
	fileMagic  = "flowsieve model\n"
	prefixSize = len(fileMagic) + 12
)

func frameBody(body []byte) []byte {
	file := binary.BigEndian.AppendUint64([]byte(fileMagic+"\x00\x00\x00\x01"), uint64(len(body)))
	file = append(file, body...)
	checksum := sha256.Sum256(file)
	return append(file, checksum[:]...)
}

func extractBody(file []byte) []byte { return file[prefixSize : len(file)-sha256.Size] }

func TestReadRejectsInvalidFiles(t *testing.T) {
	_, file := trainAndEncode(t, "autoencoder")
	flipBit := func(offset int) []byte {
		changedBytes := slices.Clone(file)
		changedBytes[offset] ^= 0x40
		return changedBytes
	}
	for name, testCase := range map[string]struct {
		file     []byte
		expected error
	}{
		"whole":              {frameBody(extractBody(file)), nil},
		"empty":              {nil, model.ErrNotModel},
		"a table":            {[]byte("ts,src,dst,bytes,packets,label\n"), model.ErrNotModel},
		"truncated prefix":   {file[:prefixSize-1], model.ErrCorrupt},
		"truncated body":     {file[:len(file)/2], model.ErrCorrupt},
		"truncated checksum": {file[:len(file)-1], model.ErrCorrupt},
		"trailing bytes":     {append(slices.Clone(file), 0), model.ErrCorrupt},
		"flipped bit":        {flipBit(len(file) / 2), model.ErrCorrupt},
		"huge length":        {flipBit(len(fileMagic) + 4), model.ErrCorrupt},
		"newer version":      {flipBit(len(fileMagic) + 3), model.ErrUnsupportedVersion},
		"newer method": {
			frameBody(bytes.Replace(extractBody(file), []byte("autoencoder"), []byte("transformer"), 1)),
			model.ErrUnsupportedVersion,
		},
		"huge array": {frameBody([]byte("\x9a\x7f\xff\xff\xff")), model.ErrCorrupt},
		"no weights": {frameBody(bytes.Replace(extractBody(file), []byte("Network"), []byte("Nothing"), 1)), model.ErrCorrupt},
	} {
		if _, err := model.Read(bytes.NewReader(testCase.file), All()); !errors.Is(err, testCase.expected) {
			t.Errorf("%s: error %v, expected %v", name, err, testCase.expected)
		}
	}
}

func TestFailedSaveLeavesNoTemporaryFile(t *testing.T) {
	trainedModel, _ := trainAndEncode(t, "autoencoder")
	directory := t.TempDir()
	occupiedPath := filepath.Join(directory, "directory")
	if err := os.Mkdir(occupiedPath, 0o700); err != nil {
		t.Fatal(err)
	}
	err := trainedModel.Save(occupiedPath)
	if entries, _ := os.ReadDir(directory); err == nil || len(entries) != 1 {
		t.Errorf("error %v, and the directory contains %v", err, entries)
	}
}

// FuzzRead overwrites part of a file's body and recomputes the checksum, so that the corruption
// reaches the decoder and each method's validation.
func FuzzRead(f *testing.F) {
	var bodies [][]byte
	for i, name := range Names() {
		_, file := trainAndEncode(f, name)
		bodies = append(bodies, extractBody(file))
		f.Add(uint(i), uint(len(file)/2), []byte{0xf6})
		f.Add(uint(i), uint(0), []byte{})
	}
	cells := generateTraffic(f, 2).Values
	f.Fuzz(func(t *testing.T, method, offset uint, patch []byte) {
		body := slices.Clone(bodies[method%uint(len(bodies))])
		copy(body[offset%uint(len(body)):], patch)
		trainedModel, err := model.Read(bytes.NewReader(frameBody(body)), All())
		if err != nil {
			return
		}
		input := &table.Table{Schema: trainedModel.Schema, Values: cells[:len(cells)-len(cells)%trainedModel.Schema.Width()]}
		scores, err := model.ScoreAll(t.Context(), trainedModel.Predictor, input)
		if err != nil {
			t.Fatal(err)
		}
		for _, prediction := range scores.Predictions {
			trainedModel.ClassName(prediction.Class)
		}
		trainedModel.Explain(input.Values, nil)
	})
}
