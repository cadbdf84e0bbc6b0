// Package protocol divides a data set as a paper did, or strictly, and audits it.
package protocol

import (
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Set is labelled rows, each with the flow that it came from.
type Set struct {
	*table.Table
	// Flows holds nil for a row that SMOTE made.
	Flows []*flow.Flow
}

// Pick returns a copy of the given rows.
func (s Set) Pick(rows []int) Set {
	flows := make([]*flow.Flow, len(rows))
	for i, row := range rows {
		flows[i] = s.Flows[row]
	}
	return Set{s.SelectRows(rows), flows}
}

// Keep returns the rows that pass a test, which are shared if all do.
func (s Set) Keep(keep func(s Set, row int) bool) Set {
	rows := slices.DeleteFunc(MakeIndexes(s.Len()), func(row int) bool { return !keep(s, row) })
	if len(rows) == s.Len() {
		return s
	}
	return s.Pick(rows)
}

// MakeIndexes returns the numbers from 0 to n-1.
func MakeIndexes(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// IsFiniteRow passes the rows that have no missing or infinite cell.
func IsFiniteRow(s Set, row int) bool {
	return !slices.ContainsFunc(s.Row(row), func(cell float32) bool { return !table.IsFinite(cell) })
}

// BalanceClasses brings every class to the size of the largest, or as near as a limit
// on all rows allows, by undersampling and SMOTE.
func (s Set) BalanceClasses(limit int, seed uint64) Set {
	size := min(slices.Max(s.ClassCounts()), limit/len(s.Classes))
	out := s.Pick(s.Undersample(size, seed))
	out.Table = out.SMOTE(size, seed)
	out.Flows = append(out.Flows, make([]*flow.Flow, out.Len()-len(out.Flows))...)
	return out
}

// relabel renames the classes, and drops the rows of those renamed to nothing.
// The classes become the known ones, then in order any others that have rows.
func (s Set) relabel(known []string, rename func(string) string) Set {
	names := make([]string, len(s.Classes))
	var others []string
	for class, count := range s.ClassCounts() {
		switch label := s.Classes[class]; {
		case count == 0 || table.IsUnknown(label):
		case table.IsBenign(label):
			names[class] = table.BenignName
		default:
			if names[class] = rename(label); names[class] != "" && !slices.Contains(known, names[class]) {
				others = append(others, names[class])
			}
		}
	}
	s = s.Keep(func(s Set, row int) bool { return s.Label(row) != table.Unlabeled && names[s.Label(row)] != "" })
	t := *s.Table
	slices.Sort(others)
	t.Classes, t.Labels = slices.Concat(known, slices.Compact(others)), make([]int32, s.Len())
	for row := range t.Labels {
		t.Labels[row] = int32(slices.Index(t.Classes, names[s.Labels[row]]))
	}
	return Set{&t, s.Flows}
}

// TestSet is rows to judge on. Its classes are those of the training rows, then any of its own.
type TestSet struct {
	Set
	// Name is that of an official test file, and empty for held-out rows.
	Name string
}

// Dataset is the rows that experiments divide, and the official test files, which
// nothing is ever fitted on.
type Dataset struct {
	Set
	OfficialTests []TestSet
}

// Relabel renames the attack classes. It drops the rows of those renamed to
// nothing, and rows without a label. Class 0 is benign.
func (d Dataset) Relabel(rename func(string) string) Dataset {
	out := Dataset{Set: d.relabel([]string{table.BenignName}, rename)}
	for _, test := range d.OfficialTests {
		out.OfficialTests = append(out.OfficialTests, TestSet{test.relabel(out.Classes, rename), test.Name})
	}
	return out
}

// ToBinaryLabel is the renaming that leaves attack against benign.
func ToBinaryLabel(string) string { return "attack" }

// IsIdentifier reports whether a name is that of a column which readers drop,
// and which a [SplitOptions] can put back.
func IsIdentifier(name string) bool {
	return slices.ContainsFunc(identifiers, func(id identifier) bool { return id.Name == name })
}

// identifier says which flows have an identifier, and what its cell is.
type identifier struct {
	table.Column
	requiredTraits flow.Traits
	extract        func(*flow.Flow) float32
}

// identifiers are named as in Bot-IoT.
var identifiers = []identifier{
	{table.Column{Name: "saddr", Kind: table.Categorical}, flow.HasAddrs, func(f *flow.Flow) float32 { return table.CategoryCode(string(f.Src[:])) }},
	{table.Column{Name: "daddr", Kind: table.Categorical}, flow.HasAddrs, func(f *flow.Flow) float32 { return table.CategoryCode(string(f.Dst[:])) }},
	{table.Column{Name: "sport"}, flow.HasSrcPort, func(f *flow.Flow) float32 { return float32(f.SrcPort) }},
	{table.Column{Name: "stime"}, flow.HasTime, func(f *flow.Flow) float32 { return float32(f.Start / 1e9) }},
}

// presentIdentifiers returns those that any row has.
func (s Set) presentIdentifiers() []identifier {
	return slices.DeleteFunc(slices.Clone(identifiers), func(id identifier) bool {
		return !slices.ContainsFunc(s.Flows, func(f *flow.Flow) bool { return f != nil && f.HasTraits(id.requiredTraits) })
	})
}

// withIdentifiers returns the set with a further column for each identifier.
func (s Set) withIdentifiers(ids []identifier) Set {
	if len(ids) == 0 {
		return s
	}
	t := *s.Table
	t.Schema = &table.Schema{Definitions: s.Schema.Definitions, Columns: slices.Clone(s.Schema.Columns)}
	for _, id := range ids {
		t.Schema.Columns = append(t.Schema.Columns, id.Column)
	}
	t.Values = make([]float32, 0, s.Len()*t.Schema.Width())
	for row, f := range s.Flows {
		t.Values = append(t.Values, s.Row(row)...)
		for _, id := range ids {
			cell := float32(math.NaN())
			if f != nil && f.HasTraits(id.requiredTraits) {
				cell = id.extract(f)
			}
			t.Values = append(t.Values, cell)
		}
	}
	return Set{&t, s.Flows}
}
