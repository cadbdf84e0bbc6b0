package protocol

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/research/study/baseline"
	"github.com/flowsieve/flowsieve/internal/table"
)

// rowHash is equal for rows with equal features.
type rowHash = xxh3.Uint128

func hashRow(row []float32) rowHash {
	bytes := make([]byte, 0, 512)
	for _, cell := range row {
		bits := math.Float32bits(cell)
		switch {
		case cell == 0:
			bits = 0
		case math.IsNaN(float64(cell)):
			bits = math.MaxUint32
		}
		bytes = binary.LittleEndian.AppendUint32(bytes, bits)
	}
	return xxh3.Hash128(bytes)
}

// collectRowHashes returns the hashes of the first columnCount columns of each row.
func collectRowHashes(set Set, columnCount int) map[rowHash]bool {
	keys := make(map[rowHash]bool, set.Len())
	for row := range set.Len() {
		keys[hashRow(set.Row(row)[:columnCount])] = true
	}
	return keys
}

// Audit lists the properties of a data set that can inflate a metric.
type Audit struct {
	// Classes has an entry for each class of the set.
	Classes []ClassAudit
	// ConstantColumns names the columns that never vary.
	ConstantColumns []string
	// RankedColumns lists all columns, including identifiers, by descending single-column accuracy.
	RankedColumns []ColumnScore
}

// ClassAudit holds the row counts of one class.
type ClassAudit struct {
	RowCount int
	// DuplicateCount counts rows with the features of an earlier row. ConflictCount counts rows that
	// share features with a row of another class.
	DuplicateCount, ConflictCount int
	NonFiniteCount                int
}

// ColumnScore measures how well one column alone separates attacks from benign rows.
type ColumnScore struct {
	Name         string
	IsIdentifier bool
	// Accuracy is the balanced accuracy on held-out rows; 0.5 is chance.
	Accuracy float64
}

// Audit analyzes s, which must have no synthetic rows.
func (s Set) Audit(seed uint64) Audit {
	const conflictingLabel = -1
	audit := Audit{Classes: make([]ClassAudit, len(s.Classes))}
	keys := make([]rowHash, s.Len())
	labels := make(map[rowHash]int32, s.Len())
	isVarying := make([]bool, s.Schema.Width())
	for row, label := range s.Labels {
		keys[row] = hashRow(s.Row(row))
		previousLabel, isDuplicate := labels[keys[row]]
		labels[keys[row]] = label
		if isDuplicate {
			audit.Classes[label].DuplicateCount++
			if previousLabel != label {
				labels[keys[row]] = conflictingLabel
			}
		}
		for j, cell := range s.Row(row) {
			isVarying[j] = isVarying[j] || cmp.Compare(cell, s.Values[j]) != 0
		}
	}
	for row, label := range s.Labels {
		class := &audit.Classes[label]
		class.RowCount++
		if labels[keys[row]] == conflictingLabel {
			class.ConflictCount++
		}
		if !IsFiniteRow(s, row) {
			class.NonFiniteCount++
		}
	}
	for j, column := range s.Schema.Columns {
		if !isVarying[j] {
			audit.ConstantColumns = append(audit.ConstantColumns, column.Name)
		}
	}
	audit.RankedColumns = s.rankColumns(seed)
	return audit
}

func (s Set) rankColumns(seed uint64) []ColumnScore {
	const maxRowCount = 50_000 // per class
	featureCount := s.Schema.Width()
	identifierColumns := s.presentIdentifiers()
	if slices.ContainsFunc(s.Flows, func(record *flow.Flow) bool { return record.File != s.Flows[0].File }) {
		identifierColumns = append(
			identifierColumns,
			identifier{
				Column:  table.Column{Name: "file"},
				extract: func(record *flow.Flow) float32 { return float32(record.File) },
			},
		)
	}
	s = s.relabel([]string{table.BenignName}, ToBinaryLabel)
	s = s.CopyRows(s.Undersample(maxRowCount, seed)).withIdentifiers(identifierColumns)
	var scores []ColumnScore
	for j, accuracy := range baseline.ScoreColumns(s.Table, s.ClassWeights(), seed) {
		scores = append(scores, ColumnScore{s.Schema.Columns[j].Name, j >= featureCount, accuracy})
	}
	slices.SortStableFunc(scores, func(left, right ColumnScore) int { return cmp.Compare(right.Accuracy, left.Accuracy) })
	return scores
}
