package table

// Table is a matrix with a schema and optional labels.
type Table struct {
	Schema *Schema
	// Values holds the cells in row-major order.
	Values []float32
	// Labels holds each row's index into Classes, or Unlabeled. It is nil if no row has a label.
	Labels []int32
	// Classes holds the labels as spelled in the input, sorted, until [Table.NormalizeClasses]
	// reorders them.
	Classes []string
	// Windows holds each row's time window. It is nil if the rows have no timestamps.
	Windows []int64
	// Categories maps the codes in categorical columns to names.
	Categories *Categories
}

// Unlabeled is the label of a row without a class.
const Unlabeled = -1

// Len returns the number of rows.
func (t *Table) Len() int { return len(t.Values) / max(1, t.Schema.Width()) }

// Row returns a row's cells, without copying them.
func (t *Table) Row(i int) []float32 {
	width := t.Schema.Width()
	return t.Values[i*width : (i+1)*width : (i+1)*width]
}

// Window returns the time window of row, or 0 if the rows have no timestamps.
func (t *Table) Window(row int) int64 {
	if t.Windows == nil {
		return 0
	}
	return t.Windows[row]
}
