package table

import "slices"

// The built-in class names.
const (
	BenignName  = "benign"
	UnknownName = "unknown"
)

// Benign is the label of benign rows after [Table.NormalizeClasses].
const Benign = 0

// IsBenign reports whether a label means "no attack".
func IsBenign(label string) bool {
	switch NormalizeLabel(label) {
	case BenignName, "normal", "normal.", "0", "0.0", "false", "benigntraffic", "benign traffic", "normal traffic":
		return true
	}
	return false
}

// IsUnknown reports whether label means "unlabeled".
func IsUnknown(label string) bool {
	switch NormalizeLabel(label) {
	case "", "-", UnknownName:
		return true
	}
	return false
}

// NormalizeClasses returns the table with the classes that models use. Class 0 is "benign" for
// every benign spelling, even if it has no rows, and the attack classes follow in sorted order.
// Labels that match under [EqualLabels] merge under the first spelling. Rows labeled "unknown"
// become Unlabeled. The result shares Values with t.
func (t *Table) NormalizeClasses() *Table {
	var attacks []string
	canonicalNames := make(map[string]string)
	for _, class := range slices.Sorted(slices.Values(t.Classes)) {
		if key := NormalizeLabel(class); canonicalNames[key] == "" && !IsBenign(class) && !IsUnknown(class) {
			canonicalNames[key] = class
			attacks = append(attacks, class)
		}
	}
	names := make([]string, len(t.Classes))
	for i, class := range t.Classes {
		names[i] = canonicalNames[NormalizeLabel(class)]
		if IsBenign(class) {
			names[i] = BenignName
		}
	}
	return t.withClasses(append([]string{BenignName}, attacks...), names)
}

// Relabel returns the table with each class renamed by rename, such as [AttackFamily]. Classes
// with the same new name merge. The result shares Values with t.
func (t *Table) Relabel(rename func(string) string) *Table {
	names := make([]string, len(t.Classes))
	for i, class := range t.Classes {
		names[i] = rename(class)
	}
	return t.withClasses(slices.Compact(slices.Sorted(slices.Values(names))), names)
}

// withClasses assigns the rows of class i to the class names[i], or to Unlabeled if classes does
// not contain that name.
func (t *Table) withClasses(classes, names []string) *Table {
	classIndexes := make(map[string]int32, len(classes))
	for i, class := range classes {
		classIndexes[class] = int32(i)
	}
	newLabels := make([]int32, len(names))
	for i, name := range names {
		newLabel, exists := classIndexes[name]
		if !exists {
			newLabel = Unlabeled
		}
		newLabels[i] = newLabel
	}
	result := *t
	result.Classes = classes
	result.Labels = slices.Clone(t.Labels)
	for i, label := range result.Labels {
		if label != Unlabeled {
			result.Labels[i] = newLabels[label]
		}
	}
	return &result
}

// Label returns the index into Classes of row, or Unlabeled.
func (t *Table) Label(row int) int32 {
	if t.Labels == nil {
		return Unlabeled
	}
	return t.Labels[row]
}

// ClassCounts returns the number of rows in each class.
func (t *Table) ClassCounts() []int {
	counts := make([]int, len(t.Classes))
	for _, label := range t.Labels {
		if label != Unlabeled {
			counts[label]++
		}
	}
	return counts
}

// BaselineRows returns the indexes of the benign rows or, if there are none, of the unlabeled
// rows.
func (t *Table) BaselineRows() []int {
	benign := make([]bool, len(t.Classes))
	for i, class := range t.Classes {
		benign[i] = IsBenign(class)
	}
	if rows := t.FilterRows(func(label int32) bool { return label != Unlabeled && benign[label] }); len(rows) > 0 {
		return rows
	}
	return t.FilterRows(func(label int32) bool { return label == Unlabeled })
}

// FilterRows returns the indexes of the rows whose label satisfies keep.
func (t *Table) FilterRows(keep func(label int32) bool) []int {
	var rows []int
	for row := range t.Len() {
		if keep(t.Label(row)) {
			rows = append(rows, row)
		}
	}
	return rows
}
