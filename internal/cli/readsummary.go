package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// maxReportedProblems limits the number of malformed records, and of notes, that a command
// prints.
const maxReportedProblems = 5

// printReadSummary prints the number of records read and the reasons for skipped records.
func (t *terminal) printReadSummary(readResults []source.ReadResult) {
	var recordCount, nameCount uint64
	var formats, examples, notes []string
	skipped := make(map[string]uint64)
	filesByNote := make(map[string][]string)
	for i := range readResults {
		readResult := &readResults[i]
		recordCount += readResult.Records
		nameCount += readResult.NameCount
		if readResult.Format != "" && !slices.Contains(formats, readResult.Format) {
			formats = append(formats, readResult.Format)
		}
		for reason, count := range readResult.Skipped {
			skipped[reason] += count
		}
		for _, example := range readResult.Examples {
			examples = append(examples, fmt.Sprintf("%s: %s", readResult.File, example))
		}
		for _, note := range readResult.Notes {
			filesByNote[note] = append(filesByNote[note], readResult.File)
			if len(filesByNote[note]) == 1 {
				notes = append(notes, note)
			}
		}
	}
	if formats == nil {
		return // the command's error reports the cause
	}
	records := textfmt.FormatCount(int64(recordCount), "record")
	if nameCount > 0 {
		records += " and " + textfmt.FormatCount(int64(nameCount), "name record")
	}
	t.printMessage("Read %s from %s (%s).", records, textfmt.FormatCount(len(readResults), "file"), strings.Join(formats, ", "))
	if len(skipped) > 0 {
		t.printMessage("Skipped: %s.", formatCounts(skipped))
	}
	for _, example := range examples[:min(len(examples), maxReportedProblems)] {
		t.printMessage("  %s", example)
	}
	for _, note := range notes[:min(len(notes), maxReportedProblems)] {
		files := filesByNote[note][0]
		if otherFileCount := len(filesByNote[note]) - 1; otherFileCount > 0 {
			files += " and " + textfmt.FormatCount(otherFileCount, "other file")
		}
		t.printMessage("%s: %s", files, note)
	}
	if len(examples) > maxReportedProblems || len(notes) > maxReportedProblems {
		t.printMessage("Run the inspect command for the problems in each file.")
	}
}

// formatCounts formats counts as a comma-separated list, in descending order of count.
func formatCounts[N uint64 | int64](counts map[string]N) string {
	names := slices.SortedFunc(maps.Keys(counts), func(left, right string) int {
		return cmp.Or(cmp.Compare(counts[right], counts[left]), cmp.Compare(left, right))
	})
	for i, name := range names {
		names[i] = humanize.Comma(int64(counts[name])) + " " + name
	}
	return strings.Join(names, ", ")
}
