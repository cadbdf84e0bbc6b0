package cli_test

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/research/study/result"
	"github.com/flowsieve/flowsieve/internal/testutil/sample"
)

// generateStudyRows returns the header and rowCount lines of a labeled CSV table. Every tenth
// row duplicates an earlier one.
func generateStudyRows(rowCount int, seed uint64) []string {
	rng := rand.New(rand.NewPCG(seed, 0))
	lines := []string{"size,rate,gap,spread,noise,Label"}
	for i := range rowCount {
		class := max(0, i%5-2)
		sampleNormal := func(mean int) float64 { return float64(mean) + rng.NormFloat64() }
		line := fmt.Sprintf("%.3f,%.3f,%.3f,%.3f,%.3f,%s", sampleNormal(10+4*class), sampleNormal(20-5*(class%2)),
			sampleNormal(class), sampleNormal(8*class*class), sampleNormal(0),
			[]string{"Benign", "FTP-BruteForce", "DoS attacks-GoldenEye"}[class])
		if i%10 == 9 && i > 20 {
			line = lines[i-9]
		}
		lines = append(lines, line)
	}
	return lines
}

func writeStudyRows(t *testing.T, path string, lines []string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
}

func readCSVRows(t *testing.T, path string) [][]string {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return rows[1:]
}

func runReproduce(t *testing.T, args ...string) *result.Result {
	t.Helper()
	studyResult := new(result.Result)
	if err := json.Unmarshal([]byte(mustRunCommand(t, append([]string{"reproduce", "--json", "--repeats", "1"}, args...)...)),
		studyResult); err != nil {
		t.Fatal(err)
	}
	return studyResult
}

// This test detects leakage of test data. A model's hash covers its scaler, selected columns,
// weights and threshold. A clustering's hash covers its exemplars and their labels.
func TestStrictFitsDoNotDependOnTestRows(t *testing.T) {
	for study, experiment := range map[string]string{"autoencoder": "70:30", "cnn": "2 DoS", "rbf": "80:20", "mlstm": "70:30"} {
		t.Run(study, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			dataPath := filepath.Join(dir, "data.csv")
			testPath := filepath.Join(dir, "later.csv")
			splitPath := filepath.Join(dir, "split.csv")
			collectFits := func(lines, testLines []string) map[string][]result.Fit {
				writeStudyRows(t, dataPath, lines)
				writeStudyRows(t, testPath, testLines)
				byProtocol := make(map[string][]result.Fit)
				for _, fit := range runReproduce(t, study, dataPath, "--test", testPath, "--epochs", "3",
					"--budget", "2", "--save-split", splitPath).Fits {
					if fit.Experiment == experiment {
						byProtocol[fit.Protocol] = append(byProtocol[fit.Protocol], fit)
					}
				}
				return byProtocol
			}
			lines := generateStudyRows(500, 1)
			resultBefore := collectFits(lines, generateStudyRows(100, 2))

			// Replace the features of held-out rows with extreme, missing or duplicate values. The test file
			// also gets new labels.
			modifiedLines := slices.Clone(lines)
			for i, row := range readCSVRows(t, splitPath) {
				if row[0] == experiment && row[1] == "strict" && row[3] != "train" && row[4] == dataPath {
					line, _ := strconv.Atoi(row[5])
					otherLine := lines[1+i%100]
					features := []string{fmt.Sprintf("9e6,%d,-4e5,1,%d", i, -i), "1,,2,Infinity,3",
						otherLine[:strings.LastIndex(otherLine, ",")]}[i%3]
					modifiedLines[line-1] = features + lines[line-1][strings.LastIndex(lines[line-1], ","):]
				}
			}
			resultAfter := collectFits(modifiedLines, append(generateStudyRows(60, 3), "1,2,3,4,5,A new attack"))

			if diff := cmp.Diff(resultBefore["strict"], resultAfter["strict"]); diff != "" || len(resultBefore["strict"]) < 5 {
				t.Errorf("%d strict fits, expected at least 5 that are independent of the test rows; diff:\n%s",
					len(resultBefore["strict"]), diff)
			}
			if first := resultBefore["as published"][0]; first.SHA256 == resultAfter["as published"][0].SHA256 {
				t.Errorf("published protocol: the hash of %s did not change, so the test cannot detect leakage", first.Model)
			}
		})
	}
}

func getStudyCell(t *testing.T, studyResult *result.Result, section int, column string, keys ...string) float64 {
	t.Helper()
	cell := studyResult.Sections[section].Tables[0].EnsureCell(column, keys...)
	if cell.Values == nil {
		t.Fatalf("no value for row %q in column %s", keys, column)
	}
	return float64(cell.Value)
}

func TestSavedPredictionsMatchReportedAccuracy(t *testing.T) {
	dir := t.TempDir()
	dataPath := filepath.Join(dir, "data.csv")
	predictions := filepath.Join(dir, "predictions.csv")
	lines := generateStudyRows(500, 1)
	for i := 1; i < len(lines); i += 7 { // add label noise, so that accuracy is below 1
		lines[i] = strings.Replace(lines[i], "Benign", "=Bot()", 1)
	}
	writeStudyRows(t, dataPath, lines)
	studyResult := runReproduce(t, "mlstm", dataPath, "--epochs", "8", "--budget", "1", "--save-predictions", predictions)
	correctCounts := make(map[string]float64)
	totalCounts := make(map[string]float64)
	for _, row := range readCSVRows(t, predictions) {
		if row[0] != "80:20" || row[3] != "mlstm" {
			continue
		}
		line, _ := strconv.Atoi(row[7])
		if strings.HasSuffix(lines[line-1], "Benign") != (row[4] == "benign") || strings.HasPrefix(row[4], "=") {
			t.Errorf("input line %d is %q, but the saved prediction row is %q", line, lines[line-1], row)
		}
		totalCounts[row[1]]++
		if row[4] == row[5] {
			correctCounts[row[1]]++
		}
	}
	for _, column := range []string{"As published", "Strict"} {
		protocol := strings.ToLower(column)
		reported := getStudyCell(t, studyResult, 0, column, "80:20", "plain accuracy")
		recomputed := correctCounts[protocol] / totalCounts[protocol]
		if !(math.Abs(reported-recomputed) < 1e-6 && recomputed > 0.75 && recomputed < 1) {
			t.Errorf("%s: reported accuracy = %v, recomputed accuracy = %v", column, reported, recomputed)
		}
	}
}

func TestRecordedCommandReproducesStudy(t *testing.T) {
	dataPath := filepath.Join(t.TempDir(), "data.csv")
	writeStudyRows(t, dataPath, generateStudyRows(400, 1))
	t.Setenv("GOMAXPROCS", "1")
	first := mustRunCommand(t, "reproduce", "autoencoder", dataPath, "--json", "--seed", "7", "--epochs", "2", "--repeats", "2")
	var record result.Result
	if err := json.Unmarshal([]byte(first), &record); err != nil {
		t.Fatal(err)
	}
	t.Setenv("GOMAXPROCS", "3")
	if repeatedText := mustRunCommand(t, append(record.Command[1:], "--json")...); repeatedText != first {
		t.Errorf("recorded command %q produced a different result", record.Command)
	}
}

func TestRBFMatchesPublishedMetricsOnNSLKDD(t *testing.T) {
	studyResult := runReproduce(t, "rbf", sample.Path(t, "data/nsl-kdd/KDDTrain+.txt.gz"))
	for _, metric := range []string{"accuracy", "MCC"} {
		publishedValue := getStudyCell(t, studyResult, 0, "Published", "the paper's 4", metric)
		strictValue := getStudyCell(t, studyResult, 0, "Strict", "the paper's 4", metric)
		if strictValue < publishedValue || studyResult.Caveat != "" {
			t.Errorf("strict %s = %v, expected at least %v and no warning; warning: %s",
				metric, strictValue, publishedValue, studyResult.Caveat)
		}
	}
}
