package table

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// makeLabeledTable returns a table whose row i holds the value i and a unique category.
func makeLabeledTable(classes []string, labels ...int32) *Table {
	result := &Table{
		Schema:  &Schema{Columns: []Column{{Name: "Dst Port"}, {Name: "flag", Kind: Categorical}}},
		Classes: classes, Labels: labels,
	}
	for i := range labels {
		result.Values = append(result.Values, float32(i), float32(1000*i))
		result.Windows = append(result.Windows, int64(i))
	}
	return result
}

func assertEqual[T any](t *testing.T, actual, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("(-expected +actual)\n%s", diff)
	}
}

func TestNormalizeClasses(t *testing.T) {
	input := makeLabeledTable([]string{" BENIGN", "0.0", "1", "Bot", "Normal.", "Unknown"}, 0, 1, 2, 3, 4, 5, Unlabeled)
	result := input.NormalizeClasses()
	assertEqual(t, result.Classes, []string{"benign", "1", "Bot"})
	assertEqual(t, result.Labels, []int32{0, 0, 1, 2, 0, Unlabeled, Unlabeled})
	assertEqual(t, result.NormalizeClasses().Labels, result.Labels)
	assertEqual(t, input.BaselineRows(), []int{0, 1, 4})
	assertEqual(t, input.Labels[1], 1)
}

func TestBaselineWithoutBenignRows(t *testing.T) {
	assertEqual(t, makeLabeledTable([]string{"Bot"}, 0, Unlabeled).BaselineRows(), []int{1})
	unlabeledTable := makeLabeledTable(nil, 0, 0)
	unlabeledTable.Labels = nil
	assertEqual(t, unlabeledTable.NormalizeClasses().BaselineRows(), []int{0, 1})
}

func TestAttackFamily(t *testing.T) {
	for family, labels := range map[string]string{
		"DoS":            "neptune|smurf.|DoS attacks-Hulk|DoS slowloris|DoS",
		"DDoS":           "DDOS attack-HOIC|DDoS attacks-LOIC-HTTP|DDoS|DrDoS_DNS",
		"Probe":          "satan|portsweep",
		"R2L":            "guess_passwd|ftp_write",
		"U2R":            "buffer_overflow|ps",
		"Web attack":     "Brute Force -XSS|Brute Force -Web|SQL Injection|Web Attack \x96 Sql Injection|Web Attack – XSS",
		"Brute force":    "FTP-Patator|SSH-Bruteforce",
		"Bot":            "Bot|Botnet|Botnet - Attempted",
		"Infiltration":   "Infilteration|Infiltration - Portscan",
		"Reconnaissance": "PortScan|Service_Scan|OS_Fingerprint",
		"Theft":          "Keylogging|Data_Exfiltration",
		"Heartbleed":     "Heartbleed",
		"backdoor":       "backdoor",
		"normal":         "normal",
	} {
		for label := range strings.SplitSeq(labels, "|") {
			assertEqual(t, AttackFamily(label), family)
		}
	}
	mergedTable := makeLabeledTable([]string{"back", "normal", "satan", "smurf"}, 3, 2, 1, 0).Relabel(AttackFamily)
	assertEqual(t, mergedTable.Classes, []string{"DoS", "Probe", "normal"})
	assertEqual(t, mergedTable.Labels, []int32{0, 1, 2, 0})
}

func TestSelection(t *testing.T) {
	input := makeLabeledTable([]string{"a", "b"}, 0, 1, 1)
	columns, err := input.Schema.FindColumns([]string{"FLAG", " dst_port", "flag"})
	assertEqual(t, err, nil)
	result := input.SelectRows([]int{2, 0}).SelectColumns(columns)
	assertEqual(t, result.Schema.Names(), []string{"flag", "Dst Port"})
	assertEqual(t, result.Values, []float32{2000, 2, 0, 0})
	assertEqual(t, result.Labels, []int32{1, 0})
	assertEqual(t, result.Windows, []int64{2, 0})
	if _, err := input.Schema.FindColumns([]string{"flags"}); err == nil || !strings.Contains(err.Error(), "Dst Port, flag") {
		t.Errorf("err = %v", err)
	}
}

func TestSplitIsAStratifiedPartition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		input := makeLabeledTable([]string{"a", "b", "c"}, rapid.SliceOf(rapid.Int32Range(Unlabeled, 2)).Draw(t, "labels")...)
		holdoutFraction := rapid.Float64Range(0, 1).Draw(t, "share")
		train, holdout := input.Split(holdoutFraction, rapid.Uint64().Draw(t, "seed"))
		if allRows := slices.Sorted(slices.Values(slices.Concat(train, holdout))); !slices.Equal(allRows,
			input.FilterRows(func(int32) bool { return true })) {
			t.Fatalf("%v and %v do not partition the rows", train, holdout)
		}
		trainCounts := input.SelectRows(train).ClassCounts()
		for class, count := range input.ClassCounts() {
			if count > 0 && trainCounts[class] == 0 ||
				math.Abs(float64(trainCounts[class])-(1-holdoutFraction)*float64(count)) > 1 {
				t.Fatalf("class %d keeps %d of %d rows", class, trainCounts[class], count)
			}
		}
	})
}

func TestSampleRowsIsUniform(t *testing.T) {
	var sampleCounts [10]int
	for seed := range uint64(5000) {
		sampled, _ := SampleRows([]int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, 3, seed)
		for _, row := range sampled {
			sampleCounts[row]++
		}
	}
	if slices.Min(sampleCounts[:]) < 1380 || slices.Max(sampleCounts[:]) > 1620 {
		t.Errorf("each row should be drawn about 1500 times: %v", sampleCounts)
	}
}

func TestUndersampleAndClassWeights(t *testing.T) {
	input := makeLabeledTable([]string{"a", "b", "c"}, 0, 0, 0, 0, 0, 0, 2, 2)
	assertEqual(t, input.SelectRows(input.Undersample(3, 1)).ClassCounts(), []int{3, 0, 2})
	assertEqual(t, input.ClassWeights(), []float32{8.0 / 12, 0, 2})
}

func TestSMOTE(t *testing.T) {
	input := makeLabeledTable([]string{"absent", "lone", "pair", "two groups"},
		append([]int32{1, 2, 2}, slices.Repeat([]int32{3}, 12)...)...)
	for row := 9; row < 15; row++ {
		input.Row(row)[0] += 1e6
	}
	result := input.SMOTE(200, 1)
	assertEqual(t, result.ClassCounts(), []int{0, 200, 200, 200})
	assertEqual(t, result.Values[:len(input.Values)], input.Values)
	interpolatedCount := 0
	for row := input.Len(); row < result.Len(); row++ {
		value := result.Row(row)[0]
		category := result.Row(row)[1]
		inRange := [...]bool{
			1: value == 0,
			2: value >= 1 && value <= 2,
			3: value >= 3 && value <= 8 || value >= 1e6,
		}[result.Labels[row]]
		if !inRange || !slices.Contains(input.Column(1), category) {
			t.Fatalf("row %v of class %d is not an interpolation of neighbors", result.Row(row), result.Labels[row])
		}
		if !slices.Contains(input.Column(0), value) {
			interpolatedCount++
		}
	}
	if interpolatedCount < 300 {
		t.Errorf("%d interpolated rows, expected at least 300", interpolatedCount)
	}
}
