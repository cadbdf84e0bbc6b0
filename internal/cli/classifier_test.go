package cli_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/output/evaluation"
)

// writeLabeledTable writes a CSV file with three overlapping classes, a service column,
// numericColumnCount numeric columns and some empty cells, and returns its path. With seed 2 or
// higher it includes a service that seed 1 does not.
func writeLabeledTable(t *testing.T, rowCount, numericColumnCount int, seed uint64) string {
	t.Helper()
	rng := rand.New(rand.NewPCG(seed, 0))
	var text strings.Builder
	text.WriteString("service,")
	for j := range numericColumnCount {
		fmt.Fprintf(&text, "x%d,", j)
	}
	text.WriteString("label\n")
	services := []string{"http", "dns", "ssh", "", "gopher"}[:min(3+seed, 5)]
	for i := range rowCount {
		class := max(0, i%5-2)
		text.WriteString(services[rng.IntN(len(services))] + ",")
		for j := range numericColumnCount {
			if rng.IntN(50) > 0 {
				fmt.Fprintf(&text, "%.4g", math.Sinh(rng.NormFloat64()+1.5*float64(class*(j%3-1))))
			}
			text.WriteString(",")
		}
		text.WriteString([]string{"benign\n", "probe\n", "flood\n"}[class])
	}
	return writeTempFile(t, "table.csv", text.String())
}

func writeTempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func trainModel(t *testing.T, input string, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model")
	mustRunCommand(t, append([]string{"train", input, "-o", path}, flags...)...)
	return path
}

func evaluateModel(t *testing.T, input, model string) (summary evaluation.Summary) {
	t.Helper()
	if err := json.Unmarshal([]byte(mustRunCommand(t, "eval", input, "--model", model, "--json")), &summary); err != nil {
		t.Fatal(err)
	}
	return summary
}

func TestModelsAgreeWithScikitLearnAndONNXRuntime(t *testing.T) {
	python := os.Getenv("FLOWSIEVE_PYTHON")
	if python == "" {
		t.Skip("FLOWSIEVE_PYTHON is not set")
	}
	trainPath := writeLabeledTable(t, 600, 6, 1)
	testPath := writeLabeledTable(t, 400, 6, 2)
	for _, flags := range []string{
		"auto", "forest", "autoencoder --fpr 0.05", "cnn --fpr 0.05", "mlstm --budget 1 --features 7",
		"rbf", "rbf --features x0,x2", "rbf --features service",
	} {
		t.Run(flags, func(t *testing.T) {
			model := trainModel(t, trainPath, strings.Fields("--epochs 3 --method "+flags)...)
			args := []string{
				"testdata/reference.py", testPath,
				writeTempFile(t, "scores.csv", mustRunCommand(t, "score", testPath, "--model", model)),
				writeTempFile(t, "eval.json", mustRunCommand(t, "eval", testPath, "--model", model, "--json")),
			}
			if flags != "auto" && flags != "forest" {
				args = append(args, writeTempFile(t, "model.onnx", mustRunCommand(t, "export", model, "-o", "-")))
			}
			if output, err := exec.CommandContext(t.Context(), python, args...).CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}

func TestClassifiersApplyFPRAndCosts(t *testing.T) {
	trainPath := writeLabeledTable(t, 3000, 3, 1)
	testPath := writeLabeledTable(t, 3000, 3, 2)
	for _, method := range []string{
		"forest --epochs 10", "rbf --centres 32", "cnn --epochs 2", "mlstm --epochs 4 --budget 1 --features 4",
	} {
		t.Run(method, func(t *testing.T) {
			trainAndEvaluate := func(flags string) evaluation.Summary {
				return evaluateModel(t, testPath, trainModel(t, trainPath, strings.Fields("--method "+method+" "+flags)...))
			}
			defaultSummary := trainAndEvaluate("")
			if defaultSummary.Accuracy < 0.75 { // the optimal classifier scores about 0.82, and the majority class 0.6
				t.Errorf("accuracy = %.3f, expected at least 0.75", defaultSummary.Accuracy)
			}
			if fpr := trainAndEvaluate("--fpr 0.3").Attack.FPR; math.Abs(fpr-0.3) > 0.08 {
				t.Errorf("false-positive rate = %.3f with --fpr 0.3 (%.3f by default), expected 0.22 to 0.38",
					fpr, defaultSummary.Attack.FPR)
			}
			const probeClass = 2
			resultBefore, resultAfter := defaultSummary.Classes[probeClass].Recall,
				trainAndEvaluate("--costs PROBE=10").Classes[probeClass].Recall
			if resultAfter < resultBefore+0.1 {
				t.Errorf("--costs changed the class recall from %.3f to %.3f, expected an increase of at least 0.1",
					resultBefore, resultAfter)
			}
		})
	}
}

func TestCNNParameterCountMatchesPaper(t *testing.T) {
	var columns []string
	for j := range 76 {
		columns = append(columns, fmt.Sprint("x", j))
	}
	actual := runCommand(t, "train", writeLabeledTable(t, 100, 76, 1), "--method", "cnn", "--classes", "binary", "--epochs", "1",
		"--features", strings.Join(columns, ","), "-o", filepath.Join(t.TempDir(), "model"))
	if expected := "95,810 parameters for 76 inputs and 2 classes"; !strings.Contains(actual.stderr, expected) {
		t.Errorf("stderr %q does not contain %q", actual.stderr, expected)
	}
}

func TestLabelCopyIsDroppedFromFeatures(t *testing.T) {
	text := "size,checked,label\n"
	for i := range 60 {
		text += fmt.Sprintf("%d,%s\n", i*37%11, []string{"ok,normal", "alarm,flood"}[i%2])
	}
	actual := runCommand(t, "train", writeTempFile(t, "table.csv", text), "--method", "forest",
		"-o", filepath.Join(t.TempDir(), "model"))
	if !strings.Contains(actual.stderr, "Dropped as a copy of the label: checked.") ||
		!strings.Contains(actual.stderr, "of 1 feature.") {
		t.Error(actual.stderr)
	}
}

func TestInterruptedTrainingPreservesExistingModel(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("os.Interrupt is not supported on Windows")
	}
	input := writeLabeledTable(t, 500, 6, 1)
	for _, method := range []string{"auto", "autoencoder", "cnn", "mlstm"} {
		path := writeTempFile(t, "model", "the old model")
		command := exec.CommandContext(t.Context(), findBinary(), "train", input, "--method", method,
			"--epochs", "1000000", "-o", path)
		stderr, err := command.StderrPipe()
		if err == nil {
			err = command.Start()
		}
		if err == nil { // the read summary is printed immediately before training starts
			_, err = bufio.NewReader(stderr).ReadString('\n')
		}
		if err == nil {
			err = command.Process.Signal(os.Interrupt)
		}
		if err != nil {
			t.Fatal(err)
		}
		status, err := getExitStatus(command.Wait())
		content, _ := os.ReadFile(path)
		files, _ := os.ReadDir(filepath.Dir(path))
		if status != 130 || string(content) != "the old model" || len(files) != 1 {
			t.Errorf("%s: exit status %d (%v), model size %d, directory entries %v; expected status 130 and only the original file",
				method, status, err, len(content), files)
		}
	}
}
