package source

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// The functions in this file handle the other files in a directory of flow logs, such as a tool's
// statistics and standard output.

var errUnknownTable = fmt.Errorf("the file %w: it is a table without known address columns, which --columns can name", ErrUnknownFields)

// CheckUnknownTable is called by a format before it reads a generic table without addresses. In a
// directory, such a table is data only if no other file has addresses. The method therefore returns
// an error in the first pass over a directory, and the file is opened again if necessary.
func (input *Input) CheckUnknownTable() error {
	object := &input.queue.object
	isRequested := input.Options.FormatName != "" || input.Options.LabelColumn != "" || len(input.Options.Columns) > 0
	if input.queue.defersUnknownTables && object.Discovered && object.Name == input.Name && !isRequested {
		return errUnknownTable
	}
	return nil
}

// hasAddresses reports whether any result has flows with addresses.
func (d *dispatcher) hasAddresses() bool {
	return slices.ContainsFunc(d.results, func(result ReadResult) bool {
		return result.Traits&flow.HasAddrs != 0 || result.Skipped[reasonOutsidePeriod] > 0
	})
}

// readUnknownTables reads the deferred tables, and replaces their results.
func (d *dispatcher) readUnknownTables(ctx context.Context) error {
	if len(d.unknownTables) == 0 {
		return nil
	}
	d.results = slices.DeleteFunc(d.results, func(result ReadResult) bool { return errors.Is(result.Err, errUnknownTable) })
	d.completedBytes -= sumObjectSizes(d.unknownTables)
	return d.readObjects(ctx, d.unknownTables, false)
}

// downgradeOtherFileErrors converts the error of a discovered file that is not a flow log to a note,
// if any other file had records. An unknown file that is named like a flow log is assumed to be
// corrupt, and keeps its error.
func (d *dispatcher) downgradeOtherFileErrors() {
	logPatterns := make(map[string]bool)
	for i := range d.results {
		if d.results[i].validRecordCount() > 0 {
			logPatterns[GetNamePattern(d.results[i].File)] = true
		}
	}
	for i := range d.results {
		result := &d.results[i]
		isOtherFile := errors.Is(result.Err, ErrNoFlows) || errors.Is(result.Err, ErrEmpty)
		if errors.Is(result.Err, ErrUnknownFormat) || errors.Is(result.Err, errOnlyNULs) || errors.Is(result.Err, ErrUnknownFields) {
			isOtherFile = !logPatterns[GetNamePattern(result.File)]
		}
		if isOtherFile && result.isDiscovered && len(logPatterns) > 0 {
			result.AddNote("Not read: " + errors.Unwrap(result.Err).Error() + ".")
			result.Err = nil
		}
	}
}

// GetNamePattern returns what the names of one log's rotated files have in common: the words of the
// base name that contain no digit and are not a compression suffix.
func GetNamePattern(name string) string {
	words := strings.FieldsFunc(path.Base(filepath.ToSlash(name)), func(char rune) bool { return !unicode.IsLetter(char) && !unicode.IsDigit(char) })
	return strings.Join(slices.DeleteFunc(words, func(word string) bool {
		return strings.ContainsFunc(word, unicode.IsDigit) || word == "gz" || word == "zst"
	}), " ")
}
