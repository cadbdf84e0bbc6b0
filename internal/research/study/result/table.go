package result

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/gonum/stat"
)

// Table holds rows of cells. Each row is identified by one or more keys.
type Table struct {
	Title   string   `json:"title"`
	Keys    []string `json:"keys"`
	Columns []string `json:"columns"`
	Rows    []*Row   `json:"rows"`
}

// Row has a cell for each column of its table.
type Row struct {
	Keys  []string `json:"keys"`
	Cells []*Cell  `json:"cells"`
}

// EnsureCell returns the cell of column in the row with keys, creating the row if necessary. A
// new row is inserted after the last row that differs only in its final key, or else appended.
func (t *Table) EnsureCell(column string, keys ...string) *Cell {
	rowIndex := len(t.Rows)
	group := len(keys) - 1
	for i, row := range t.Rows {
		if slices.Equal(row.Keys, keys) {
			return row.Cells[slices.Index(t.Columns, column)]
		}
		if slices.Equal(row.Keys[:group], keys[:group]) {
			rowIndex = i + 1
		}
	}
	row := &Row{Keys: keys}
	for range t.Columns {
		row.Cells = append(row.Cells, &Cell{Value: undefined})
	}
	t.Rows = slices.Insert(t.Rows, rowIndex, row)
	return row.Cells[slices.Index(t.Columns, column)]
}

// Cell holds one or more measurements of a value, a short text, or both.
type Cell struct {
	// Value and Deviation are the mean and the sample standard deviation of
	// those Values that are defined.
	Value     Number   `json:"value"`
	Deviation Number   `json:"deviation,omitempty"`
	Values    []Number `json:"values,omitempty"`
	Unit      Unit     `json:"unit,omitempty"`
	// Interval, if set, is a 95% confidence interval.
	Interval []Number `json:"interval,omitempty"`
	Text     string   `json:"text,omitempty"`
}

// AddValue records a measurement. NaN means undefined.
func (c *Cell) AddValue(unit Unit, value float64) {
	c.Unit = unit
	c.Values = append(c.Values, Number(value))
	var definedValues []float64
	for _, number := range c.Values {
		if number.isDefined() {
			definedValues = append(definedValues, float64(number))
		}
	}
	if len(definedValues) > 0 {
		c.Value = Number(stat.Mean(definedValues, nil))
	}
	if len(definedValues) > 1 {
		c.Deviation = Number(stat.StdDev(definedValues, nil))
	}
}

func (c *Cell) String() string {
	switch {
	case !c.Value.isDefined() && c.Text != "":
		return c.Text
	case !c.Value.isDefined():
		return missingValueText
	case c.Text != "":
		return fmt.Sprintf("(%s) %s", c.Text, c.Unit.formatValue(c.Value))
	case c.Interval != nil:
		return fmt.Sprintf(
			"%s [%s, %s]",
			c.Unit.formatValue(c.Value),
			c.Unit.formatValue(c.Interval[0]),
			c.Unit.formatValue(c.Interval[1]),
		)
	case c.Unit.formatValue(c.Deviation) != c.Unit.formatValue(0):
		return c.Unit.formatValue(c.Value) + " ± " + c.Unit.formatValue(c.Deviation)
	}
	return c.Unit.formatValue(c.Value)
}

// Number is a float64 that encodes as JSON null if it is undefined.
type Number float64

var undefined = Number(math.NaN())

func (n Number) isDefined() bool { return math.Abs(float64(n)) <= math.MaxFloat32 }

// MarshalJSON writes float32 precision, which exceeds that of any measurement.
func (n Number) MarshalJSON() ([]byte, error) {
	if !n.isDefined() {
		return []byte("null"), nil
	}
	return json.Marshal(float32(n))
}

// Unit selects how a value is formatted.
type Unit string

// Units.
const (
	// UnitFraction is stored in [0, 1] and shown in percent, as in the papers.
	UnitFraction Unit = "share"
	// UnitIndex is shown with four decimal places.
	UnitIndex Unit = "index"
	// UnitAmount is shown to three significant digits.
	UnitAmount Unit = "amount"
	UnitCount  Unit = "count"
	UnitPValue Unit = "p"
)

// missingValueText is shown for an absent or undefined value.
const missingValueText = "–"

func (u Unit) formatValue(number Number) string {
	value := float64(number)
	switch {
	case !number.isDefined():
		return missingValueText
	case u == UnitFraction && value < 1:
		return fmt.Sprintf("%.2f", min(100*value, 99.99)) // only exactly 1 is shown as 100
	case u == UnitFraction:
		return fmt.Sprintf("%.2f", 100*value)
	case u == UnitCount, u == UnitAmount && value >= 100:
		return humanize.Comma(int64(math.Round(value)))
	case u == UnitAmount:
		return fmt.Sprintf("%.3g", value)
	case u == UnitPValue && value < 0.001:
		return "< 0.001"
	case u == UnitPValue:
		return fmt.Sprintf("%.3f", value)
	}
	return fmt.Sprintf("%.4f", value)
}
