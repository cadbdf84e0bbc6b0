package table

import (
	"fmt"
	"slices"
	"strings"
)

// SelectRows returns a copy of the table with the given rows, in the given order.
func (t *Table) SelectRows(rows []int) *Table {
	result := *t
	result.Values = make([]float32, 0, len(rows)*t.Schema.Width())
	for _, row := range rows {
		result.Values = append(result.Values, t.Row(row)...)
	}
	result.Labels, result.Windows = selectByIndex(t.Labels, rows), selectByIndex(t.Windows, rows)
	return &result
}

// SelectColumns returns the table with only the given columns, in the given order.
func (t *Table) SelectColumns(columns []int) *Table {
	if len(columns) == t.Schema.Width() && slices.IsSorted(columns) {
		return t
	}
	result := *t
	result.Schema = &Schema{Definitions: t.Schema.Definitions, Columns: selectByIndex(t.Schema.Columns, columns)}
	result.Values = make([]float32, t.Len()*len(columns))
	GatherColumns(result.Values, t.Values, t.Schema.Width(), columns)
	return &result
}

// GatherColumns fills dst with the given columns of each row of src, whose rows have width
// cells.
func GatherColumns(dst, src []float32, width int, columns []int) {
	for ; len(src) > 0; dst, src = dst[len(columns):], src[width:] {
		for i, column := range columns {
			dst[i] = src[column]
		}
	}
}

// Column returns a copy of one column's cells.
func (t *Table) Column(column int) []float32 {
	cells := make([]float32, t.Len())
	GatherColumns(cells, t.Values, t.Schema.Width(), []int{column})
	return cells
}

// Names returns the columns' names.
func (s *Schema) Names() []string {
	names := make([]string, len(s.Columns))
	for i, column := range s.Columns {
		names[i] = column.Name
	}
	return names
}

// FindColumns returns the indexes of the columns in names, matched by [EqualNames]. Duplicates
// are removed.
func (s *Schema) FindColumns(names []string) ([]int, error) {
	var columns []int
	for _, name := range names {
		column := s.Index(name)
		if column < 0 {
			column = slices.IndexFunc(s.Columns, func(candidate Column) bool { return EqualNames(candidate.Name, name) })
		}
		if column < 0 {
			return nil, fmt.Errorf("there is no feature %q; the features are: %s", name, strings.Join(s.Names(), ", "))
		}
		if !slices.Contains(columns, column) {
			columns = append(columns, column)
		}
	}
	return columns, nil
}

// EqualNames reports whether two column names are equal, ignoring case and spacing and treating
// underscores as spaces.
func EqualNames(left, right string) bool {
	return EqualLabels(strings.ReplaceAll(left, "_", " "), strings.ReplaceAll(right, "_", " "))
}

func selectByIndex[T any](values []T, indexes []int) []T {
	if values == nil {
		return nil
	}
	selected := make([]T, len(indexes))
	for i, index := range indexes {
		selected[i] = values[index]
	}
	return selected
}
