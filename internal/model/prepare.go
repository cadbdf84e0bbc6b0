package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

// prepareTable selects the rows and columns of data to train on, and returns notes for the user
// about the selection.
func (m Method) prepareTable(
	ctx context.Context, data *table.Table, options Options,
) (_ *table.Table, notes []string, err error) {
	if data.Schema.Width() == 0 {
		return nil, nil, errors.New("the input has no features to train on")
	}
	if len(data.Classes) > MaxClasses {
		return nil, nil, fmt.Errorf("the label column has %d different values, and at most %d can be classes; check --label",
			len(data.Classes), MaxClasses)
	}
	if m.Supervised {
		data, notes, err = m.selectLabelledRows(data)
		if err != nil {
			return nil, nil, err
		}
	}
	if err := options.checkCosts(data.Classes); err != nil {
		return nil, nil, err
	}
	if len(options.Columns) > 0 {
		columns, err := feature.FindColumns(data.Schema, options.Columns)
		if err != nil {
			return nil, nil, err
		}
		return data.SelectColumns(columns), notes, nil
	}
	data, droppedNames := dropLabelCopies(data)
	if droppedNames != nil {
		notes = append(notes, "Dropped as a copy of the label: "+strings.Join(droppedNames, ", ")+".")
	}
	if m.Select == nil {
		return data, notes, nil
	}
	columns, err := m.Select(ctx, data, options)
	if err != nil {
		return nil, nil, err
	}
	if len(columns) < data.Schema.Width() {
		notes = append(notes, describeColumnSelection(data.Schema, columns))
	}
	return data.SelectColumns(columns), notes, nil
}

func (m Method) selectLabelledRows(data *table.Table) (_ *table.Table, notes []string, err error) {
	var presentClasses []string
	for class, count := range data.ClassCounts() {
		if count > 0 {
			presentClasses = append(presentClasses, data.Classes[class])
		}
	}
	switch {
	case len(presentClasses) == 0:
		return nil, nil, fmt.Errorf("method %s needs labels, and the input has none: name their column with --label, or use method auto",
			m.Name)
	case len(presentClasses) == 1:
		return nil, nil, fmt.Errorf("method %s needs at least two classes, and every labelled row is %q", m.Name, presentClasses[0])
	case presentClasses[0] != table.BenignName:
		notes = append(
			notes,
			"None of the labels is known to mean benign, so every row will be classified as an attack; name one with --benign.",
		)
	}
	if !slices.Contains(data.Labels, table.Unlabeled) {
		return data, notes, nil
	}
	rows := data.FilterRows(func(label int32) bool { return label != table.Unlabeled })
	return data.SelectRows(rows), append(notes, fmt.Sprintf("Rows without a label were left out: %d.", data.Len()-len(rows))), nil
}

// dropLabelCopies removes columns that duplicate the label and were not recognised by name. Only
// a table from an unknown tool can have them.
func dropLabelCopies(data *table.Table) (_ *table.Table, droppedNames []string) {
	if data.Schema.Definitions != "" {
		return data, nil
	}
	var keptColumns []int
	copies := data.FindLeakageColumns()
	for column, name := range data.Schema.Names() {
		if slices.Contains(copies, column) {
			droppedNames = append(droppedNames, name)
		} else {
			keptColumns = append(keptColumns, column)
		}
	}
	if keptColumns == nil {
		return data, nil
	}
	return data.SelectColumns(keptColumns), droppedNames
}

// describeColumnSelection returns a note that lists the kept columns, or the dropped columns if
// they are fewer.
func describeColumnSelection(schema *table.Schema, columns []int) string {
	headers := feature.FormatHeaders(schema)
	var keptNames []string
	for _, column := range columns {
		keptNames = append(keptNames, headers[column])
	}
	summary := fmt.Sprintf("Chose %d of the %d features", len(keptNames), len(headers))
	if 2*len(keptNames) <= len(headers) {
		return summary + ": " + strings.Join(keptNames, ", ") + "."
	}
	droppedNames := slices.DeleteFunc(headers, func(name string) bool { return slices.Contains(keptNames, name) })
	return summary + ", leaving out " + strings.Join(droppedNames, ", ") + "."
}
