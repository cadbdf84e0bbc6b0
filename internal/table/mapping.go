package table

import (
	"fmt"
	"slices"
	"strings"
)

// Grouping selects which attack labels form one class. Model files store its values.
type Grouping string

// The groupings. The empty string means ByLabel.
const (
	ByLabel  Grouping = "label"
	ByFamily Grouping = "family"
	// Binary maps all attacks to the class [AttackName].
	Binary Grouping = "binary"
)

// AttackName is the only attack class under [Binary].
const AttackName = "attack"

// Validate returns an error if g is not a defined grouping.
func (g Grouping) Validate() error {
	if slices.Contains([]Grouping{"", ByLabel, ByFamily, Binary}, g) {
		return nil
	}
	return fmt.Errorf("classes are %s, %s or %s, not %q", ByLabel, ByFamily, Binary, g)
}

// LabelMapping maps labels to classes. The zero value maps each label to its own class.
type LabelMapping struct {
	Grouping Grouping `cbor:"Grouping"`
	// BenignLabels lists labels that mean "no attack", in addition to those of [IsBenign].
	BenignLabels []string `cbor:"Benign"`
}

// ClassName returns the class of label: [BenignName], [UnknownName] or the name of an attack
// class.
func (l LabelMapping) ClassName(label string) string {
	switch {
	case IsBenign(label) || slices.ContainsFunc(l.BenignLabels, func(benign string) bool { return EqualLabels(benign, label) }):
		return BenignName
	case IsUnknown(label):
		return UnknownName
	case l.Grouping == Binary:
		return AttackName
	case l.Grouping == ByFamily:
		return AttackFamily(label)
	}
	return label
}

// EqualLabels reports whether two labels are equal, ignoring case and spacing.
func EqualLabels(left, right string) bool { return NormalizeLabel(left) == NormalizeLabel(right) }

// NormalizeLabel lowercases label and collapses its whitespace.
func NormalizeLabel(label string) string {
	return strings.ToLower(strings.Join(strings.Fields(label), " "))
}

// FindLeakageColumns returns the columns that leak the label: each class has a single value, and
// no attack class has the benign value. The table must be a result of [Table.NormalizeClasses].
func (t *Table) FindLeakageColumns() []int {
	const minRows = 20 // of benign and of attack rows; with fewer, a real feature may match by chance
	counts := t.ClassCounts()
	if counts[Benign] < minRows || len(t.FilterRows(func(label int32) bool { return label > Benign })) < minRows {
		return nil
	}
	var leakageColumns []int
	for column := range t.Schema.Width() {
		if t.leaksLabel(column) {
			leakageColumns = append(leakageColumns, column)
		}
	}
	return leakageColumns
}

func (t *Table) leaksLabel(column int) bool {
	equalCells := func(left, right float32) bool { return left == right || !IsFinite(left) && !IsFinite(right) }
	values := make(map[int32]float32)
	for row, label := range t.Labels {
		cell := t.Row(row)[column]
		if value, isSeen := values[label]; isSeen && !equalCells(value, cell) {
			return false
		} else if !isSeen && label != Unlabeled {
			values[label] = cell
		}
	}
	for label, value := range values {
		if label != Benign && equalCells(value, values[Benign]) {
			return false
		}
	}
	return true
}
