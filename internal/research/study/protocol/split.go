package protocol

import (
	"cmp"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Protocol is an evaluation procedure.
type Protocol string

// Protocols.
const (
	// AsPublished follows a paper, including its data leakage: all rows are preprocessed together,
	// then split at random.
	AsPublished Protocol = "as published"
	// Strict splits first, independently of the features, and fits preprocessing on the training
	// rows only.
	Strict Protocol = "strict"
)

// SplitOptions describes a paper's preprocessing and split.
type SplitOptions struct {
	// TestFraction is the fraction of each class that is held out.
	TestFraction float64
	// DropNonFinite drops the rows that have a missing or infinite cell.
	DropNonFinite bool
	// MaxBalancedRows, unless 0, enables class balancing and limits the total row count.
	MaxBalancedRows int
	// IncludeIdentifiers adds addresses, client ports and times as features. Strict ignores it.
	IncludeIdentifiers bool
}

// Split holds the partitions of one experiment.
type Split struct {
	Protocol Protocol
	Train    Set
	// PreprocessingRows are used to fit scalers and selectors: all rows under AsPublished, and the
	// training rows under Strict. None is synthetic.
	PreprocessingRows *table.Table
	// Tests are the held-out rows, then each official test file.
	Tests []TestSet
	// RemovedDuplicates are the test rows that Strict dropped because they equal a training row.
	RemovedDuplicates []*flow.Flow
	// featureCount is the number of columns that are not identifiers.
	featureCount int
}

// CountLeakedRows counts the held-out rows whose features equal those of a training row.
func (s *Split) CountLeakedRows() int {
	trainHashes := collectRowHashes(s.Train, s.featureCount)
	return s.Tests[0].RetainRows(func(test Set, row int) bool { return trainHashes[hashRow(test.Row(row)[:s.featureCount])] }).Len()
}

// Split partitions the data set under a protocol.
func (d Dataset) Split(procedure Protocol, options SplitOptions, seed uint64) Split {
	dropNonFinite := func(set Set) Set {
		if options.DropNonFinite {
			return set.RetainRows(IsFiniteRow)
		}
		return set
	}
	split := Split{Protocol: procedure, Tests: []TestSet{{}}, featureCount: d.Schema.Width()}
	for _, test := range d.OfficialTests {
		split.Tests = append(split.Tests, TestSet{dropNonFinite(test.Set), test.Name})
	}
	if procedure == Strict {
		train, testRows := d.splitByTime(options.TestFraction, seed)
		split.Tests[0].Set = dropNonFinite(d.CopyRows(testRows))
		split.prepareStrict(dropNonFinite(d.CopyRows(train)), options, seed)
	} else {
		split.prepareAsPublished(dropNonFinite(d.Set), options, seed)
	}
	return split
}

func (s *Split) prepareAsPublished(allRows Set, options SplitOptions, seed uint64) {
	rows := allRows
	if options.MaxBalancedRows > 0 {
		rows = allRows.BalanceClasses(options.MaxBalancedRows, seed)
	}
	train, testRows := rows.Split(options.TestFraction, seed)
	s.Train = rows.CopyRows(train)
	s.Tests[0].Set = rows.CopyRows(testRows)
	var identifierColumns []identifier
	if options.IncludeIdentifiers {
		identifierColumns = allRows.presentIdentifiers()
	}
	s.Train = s.Train.withIdentifiers(identifierColumns)
	s.PreprocessingRows = allRows.withIdentifiers(identifierColumns).Table
	for i, test := range s.Tests {
		s.Tests[i].Set = test.withIdentifiers(identifierColumns)
	}
}

// prepareStrict removes duplicates from the test rows rather than the training rows, so that the
// model does not depend on test data.
func (s *Split) prepareStrict(train Set, options SplitOptions, seed uint64) {
	s.Train = train
	s.PreprocessingRows = train.Table
	if options.MaxBalancedRows > 0 {
		s.Train = train.BalanceClasses(int(float64(options.MaxBalancedRows)*(1-options.TestFraction)), seed)
	}
	trainHashes := collectRowHashes(train, s.featureCount)
	for i, test := range s.Tests {
		s.Tests[i].Set = test.RetainRows(func(test Set, row int) bool {
			isDuplicate := trainHashes[hashRow(test.Row(row))]
			if isDuplicate {
				s.RemovedDuplicates = append(s.RemovedDuplicates, test.Flows[row])
			}
			return !isDuplicate
		})
	}
}

// splitByTime holds out the latest rows of each class, and a random fraction of the rows without
// a timestamp. A single cutoff would leave whole attack classes out of training, because each
// has its own day.
func (s Set) splitByTime(testFraction float64, seed uint64) (train, testRows []int) {
	timedRows := make([][]int, len(s.Classes))
	untimedRows := make([][]int, len(s.Classes))
	for row, class := range s.Labels {
		if s.Flows[row].HasTraits(flow.HasTime) {
			timedRows[class] = append(timedRows[class], row)
		} else {
			untimedRows[class] = append(untimedRows[class], row)
		}
	}
	trainCount := func(rows []int) int {
		return max(min(1, len(rows)), int(math.Round(float64(len(rows))*(1-testFraction))))
	}
	for class, rows := range timedRows {
		slices.SortStableFunc(rows, func(left, right int) int { return cmp.Compare(s.Flows[left].Start, s.Flows[right].Start) })
		sampled, remaining := table.SampleRows(untimedRows[class], trainCount(untimedRows[class]), seed+uint64(class))
		train = slices.Concat(train, rows[:trainCount(rows)], sampled)
		testRows = slices.Concat(testRows, rows[trainCount(rows):], remaining)
	}
	slices.Sort(train)
	slices.Sort(testRows)
	return train, testRows
}
