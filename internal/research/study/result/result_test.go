package result

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCellFormatting(t *testing.T) {
	for expected, values := range map[string][]float64{
		"–": {math.NaN()}, "100.00": {1, 1}, "99.99": {0.99999}, "92.00 ± 2.00": {0.9, math.NaN(), 0.92, 0.94},
	} {
		cell := new(Section).EnsureTable("", nil, []string{"a"}).EnsureCell("a", "row")
		for _, value := range values {
			cell.AddValue(UnitFraction, value)
		}
		if actual := cell.String(); actual != expected {
			t.Errorf("%v is formatted as %q, expected %q", values, actual, expected)
		}
	}
}

// untrustedLabel is an input label with markup and a terminal escape sequence.
const untrustedLabel = "<script>\x1b[2J"

func newExampleResult() *Result {
	result := &Result{
		Study:       "study",
		Paper:       "Paper",
		Caveat:      "A sample.",
		RunMetadata: RunMetadata{Settings: Settings{Seed: 3, RepeatCount: 2}},
	}
	section := result.AddSection("Results", "")
	table := section.EnsureTable("Classes", []string{"Class", "Measure"}, []string{"Theirs", "Ours"})
	table.EnsureCell("Ours", "benign", "recall").AddValue(UnitFraction, 0.5)
	table.EnsureCell("Theirs", untrustedLabel, "recall").Text = "none"
	table.EnsureCell("Ours", "benign", "rows").AddValue(UnitCount, 1200)
	result.Headline = Headline{"Recall", []LabeledCell{{"Ours", table.EnsureCell("Ours", "benign", "recall")}}}
	line := Line{Name: untrustedLabel}
	line.AddPoint(1, math.Inf(1))
	columnNames := strings.Fields(strings.Repeat(untrustedLabel+" ", 11))
	section.Plots = []Plot{{Title: "Loss", Lines: []Line{line}}}
	section.Grids = []Grid{
		{Title: "Wide", Rows: columnNames[:1], Columns: columnNames, Values: [][]Number{{-1, 0.5, undefined, 0, 0, 0, 0, 0, 1}}},
	}
	return result
}

func TestWriteText(t *testing.T) {
	var output strings.Builder
	if err := newExampleResult().WriteText(&output, 0); err != nil {
		t.Fatal(err)
	}
	const expected = `study: Paper
Rates are in percent: the mean of seeds 3 to 4, ± the standard deviation where there is any.

Recall
 Ours
50.00
! A sample.

== Results ==

Classes
Class            Measure  Theirs   Ours
benign           recall        –  50.00
                 rows          –  1,200
<script>\x1b[2J  recall     none      –

== Assumptions ==
`
	if diff := cmp.Diff(expected, output.String()); diff != "" {
		t.Error(diff)
	}
}

func TestJSONEncodesUndefinedAsNull(t *testing.T) {
	var output strings.Builder
	if err := newExampleResult().WriteJSON(&output); err != nil || !json.Valid([]byte(output.String())) {
		t.Fatal(err, output.String())
	}
	for _, expected := range []string{`"points":[[1,null]]`, `"cells":[{"value":null},{"value":0.5,"values":[0.5],"unit":"share"}]`, `"label":"Ours","value":0.5`} {
		if !strings.Contains(output.String(), expected) {
			t.Errorf("%s is not in %s", expected, output.String())
		}
	}
}

func TestHTMLEscapesLabels(t *testing.T) {
	var output strings.Builder
	if err := newExampleResult().WriteHTML(&output); err != nil {
		t.Fatal(err)
	}
	page := output.String()
	if strings.Contains(page, "<script") || strings.Contains(page, "\x1b") || !strings.Contains(page, "&lt;script&gt;") {
		t.Error("a label is missing, or is not escaped")
	}
	if expected := `<path class="hue1" fill-opacity="1" d="M0 0h1v1h-1z"/>`; !strings.Contains(page, expected) {
		t.Errorf("the heat map lacks %s", expected)
	}
}
