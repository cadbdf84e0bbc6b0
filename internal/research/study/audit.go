package study

import (
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/research/study/protocol"
	"github.com/flowsieve/flowsieve/internal/research/study/result"
)

const (
	// maxPredictiveColumns is the number of most predictive columns to list.
	maxPredictiveColumns = 5
	// leakageAccuracy is the single-column accuracy above which a column is reported as leaking the
	// label.
	leakageAccuracy = 0.98
)

// auditDataset adds the duplicate counts and leakage checks of data to the audit section.
func (r *studyRun) auditDataset(data protocol.Set, readResults []source.ReadResult) {
	audit := data.Audit(r.Seed)
	r.audit.Note = "A duplicate repeats the features of an earlier row. A conflicting row shares its features with one of another class."
	classes := r.audit.EnsureTable("Rows", []string{"Class"}, []string{"Rows", "Duplicates", "Conflicting", "Not finite"})
	var all protocol.ClassAudit
	addCell := func(name string, counts protocol.ClassAudit) {
		for i, count := range []int{counts.RowCount, counts.DuplicateCount, counts.ConflictCount, counts.NonFiniteCount} {
			classes.EnsureCell(classes.Columns[i], name).AddValue(result.UnitCount, float64(count))
		}
	}
	for class, counts := range audit.Classes {
		addCell(data.Classes[class], counts)
		all.RowCount = all.RowCount + counts.RowCount
		all.DuplicateCount = all.DuplicateCount + counts.DuplicateCount
		all.ConflictCount = all.ConflictCount + counts.ConflictCount
		all.NonFiniteCount = all.NonFiniteCount + counts.NonFiniteCount
	}
	addCell("all classes", all)

	predictiveTable := r.audit.EnsureTable("Attack against benign by one column alone", []string{"Column", "Kind"}, []string{"Balanced accuracy"})
	var leakingColumns, dropped []string
	for rank, column := range audit.RankedColumns {
		kind := "feature"
		if column.IsIdentifier {
			kind = "identifier"
		}
		if rank < maxPredictiveColumns || column.IsIdentifier {
			predictiveTable.EnsureCell(predictiveTable.Columns[0], column.Name, kind).AddValue(result.UnitFraction, column.Accuracy)
		}
		if column.Accuracy > leakageAccuracy {
			leakingColumns = append(leakingColumns, column.Name)
		}
	}
	for _, readResult := range readResults {
		dropped = append(dropped, readResult.DroppedColumns...)
	}
	addRemark := func(description string, columns []string) {
		if len(columns) > 0 {
			r.audit.Remarks = append(r.audit.Remarks, description+": "+strings.Join(columns, ", ")+".")
		}
	}
	addRemark("Columns that give the label away, with over 98% alone", leakingColumns)
	addRemark("Columns dropped on reading, as identifiers or second labels", slices.Compact(slices.Sorted(slices.Values(dropped))))
	addRemark("Constant columns", audit.ConstantColumns)
}

// auditSplit records the partition sizes of the first seed's split, and their overlap.
func (t *trial) auditSplit() {
	if !t.isFirstSeed {
		return
	}
	splits := t.audit.EnsureTable("Splits, with the first seed", []string{"Experiment", "Rows"}, measuredColumns)
	addCell := func(name string, count int) {
		splits.EnsureCell(t.columnName(), t.experiment, name).AddValue(result.UnitCount, float64(count))
	}
	heldOut := t.Tests[0]
	addCell("training", t.Train.Len())
	addCell("test", heldOut.Len())
	addCell("on both sides", t.CountLeakedRows())
	addCell("duplicates left out of all tests", len(t.RemovedDuplicates))
	if syntheticCount := heldOut.Filter(func(set protocol.Set, row int) bool { return set.Flows[row] == nil }).Len(); syntheticCount > 0 {
		addCell("test rows made by SMOTE", syntheticCount)
	}
	for _, test := range t.Tests[1:] {
		addCell(test.Name, test.Len())
	}
}
