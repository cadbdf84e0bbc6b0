package feature

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"github.com/flowsieve/flowsieve/internal/table"
)

func newMixedTable(values ...float32) *table.Table {
	return &table.Table{Values: values, Schema: &table.Schema{Columns: []table.Column{
		{Name: "size"}, {Name: "service", Kind: table.Categorical}, {Name: "constant"},
	}}}
}

func TestEncode(t *testing.T) {
	const eSquaredMinusOne = math.E*math.E - 1
	training := newMixedTable(0, 7, 5, eSquaredMinusOne, 9, 5, nan, 9, 5, float32(math.Inf(1)), 8, 5)
	rows := []float32{eSquaredMinusOne, 9, 5, nan, 7, 5, 0, 8, 6, 0, nan, 5}
	step := float32(math.Log(7.0 / 6))
	for scaling, expected := range map[Scaling]struct{ high, missing, low, changed float32 }{
		LogZScore: {1, 0, -1, step / minLogDeviation},
		ZScore:    {1, 0, -1, 1},
		MinMax:    {1, 0.5, 0, 1},
		LogMinMax: {1, 0.5, 0, step},
	} {
		encoder := FitEncoder(training, scaling, 2)
		assertEqual(t, encoder.Encode(nil, rows), []float32{
			expected.high, 0, 0, 1, 0,
			expected.missing, 0, 0, 0, 1,
			expected.low, 1, expected.changed, 0, 0,
			expected.low, 1, 0, 0, 0,
		})
		assertEqual(t, encoder.SourceColumns(), []int{0, 1, 2, 1, 1})
		assertEqual(t, encoder.Validate(3), nil)
		assertErrorContains(t, encoder.Validate(4), "does not match")
	}
}

func TestAnyCellsEncodeToFiniteValues(t *testing.T) {
	cell := rapid.OneOf(rapid.Float32(), rapid.SampledFrom([]float32{
		nan,
		float32(math.Inf(1)),
		-math.MaxFloat32,
		math.MaxFloat32,
		0,
	}))
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.IntRange(0, 5).Draw(t, "rows")
		encoder := FitEncoder(
			newMixedTable(rapid.SliceOfN(cell, 3*rows, 3*rows).Draw(t, "training")...),
			Scaling(rapid.IntRange(0, 3).Draw(t, "scaling")),
			2,
		)
		encodedValues := encoder.Encode(nil, rapid.SliceOfN(cell, 6, 6).Draw(t, "scored"))
		if slices.ContainsFunc(encodedValues, func(value float32) bool { return !table.IsFinite(value) }) {
			t.Fatalf("%+v gave %v", encoder, encodedValues)
		}
	})
}

func TestPearson(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	data := &table.Table{Schema: newNumericSchema("", "x", "noisy x", "minus x", "other", "constant")}
	columns := make([][]float64, 4)
	for range 3000 {
		sample := random.NormFloat64()
		for j, value := range []float64{1e3 + sample, sample + random.NormFloat64(), -1e9 * sample, random.Float64()} {
			columns[j] = append(columns[j], float64(float32(value)))
			data.Values = append(data.Values, float32(value))
		}
		data.Values = append(data.Values, 3)
	}
	actual := ComputeCorrelations(data)
	for i := range columns {
		for j := range columns {
			if expected := stat.Correlation(columns[i], columns[j], nil); math.Abs(actual[i][j]-expected) > 1e-4 {
				t.Errorf("columns %d and %d: %g, expected %g", i, j, actual[i][j], expected)
			}
		}
	}
	assertEqual(t, actual[4], make([]float64, 5))
	assertEqual(t, SelectUncorrelated(actual, 0.95), []int{0, 1, 3, 4})
}

func TestOneHotWidthIsBoundedAcrossColumns(t *testing.T) {
	const columns, categoryCount = 40, 60
	categoricalTable := &table.Table{
		Schema:     &table.Schema{Columns: slices.Repeat([]table.Column{{Kind: table.Categorical}}, columns)},
		Categories: new(table.Categories),
	}
	for row := range categoryCount {
		categoricalTable.Values = append(
			append(categoricalTable.Values, float32(row%3)), slices.Repeat([]float32{float32(row)}, columns-1)...,
		)
	}
	encoder := FitEncoder(categoricalTable, LogZScore, MaxCategories)
	oneHotWidth := encoder.Width() - columns
	if oneHotWidth > maxOneHotWidth || oneHotWidth < maxOneHotWidth-columns || len(encoder.Vocabularies[0].Codes) != 3 ||
		encoder.Validate(columns) != nil {
		t.Errorf("%d outputs for categories, %d of them for a column of three", oneHotWidth, len(encoder.Vocabularies[0].Codes))
	}
}
