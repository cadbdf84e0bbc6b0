package source

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Limits on the examples and notes in a ReadResult.
const (
	maxExamples = 5
	maxNotes    = 20
)

// NoteNoRecords is the note added to the result of a valid input with no records.
const NoteNoRecords = "The input contains no records."

// ReadResult describes one input and accounts for each of its records.
type ReadResult struct {
	File string
	ID   flow.FileID
	Description
	RecordCounts
	// Schema is the first non-nil batch schema.
	Schema *table.Schema
	// Err is set if the file could not be read completely. Its message starts with the file name.
	Err error
	// isDiscovered is set for a file in a directory or an archive.
	isDiscovered bool
}

// Description holds the metadata that a format reports about an input.
type Description struct {
	Format string
	// IsCapture marks a packet capture, whose Records are frames instead of flows.
	IsCapture bool
	// LabelColumn is the original name of the label column.
	LabelColumn string
	// DroppedColumns lists the columns that identify a row or leak its label.
	DroppedColumns []string
	// Advice lists the source settings that would improve detection.
	Advice []string
}

// RecordCounts counts the records of an input, or of a part of one.
type RecordCounts struct {
	// Records counts the traffic records used, before stitching, or all frames of a capture. Packets
	// and Bytes are their unscaled totals.
	Records, Packets, Bytes uint64
	// NameCount counts the DNS, TLS and HTTP records used.
	NameCount uint64
	// Skipped counts the unused records by reason. MalformedCount is how many of those were
	// malformed rather than irrelevant.
	Skipped        map[string]uint64
	MalformedCount uint64
	// Examples holds the first maxExamples malformed records.
	Examples []MalformedRecord
	// Notes are warnings for the user, such as coverage gaps.
	Notes []string
	// Traits is the union of the flows' traits.
	Traits flow.Traits
}

// MalformedRecord describes one malformed record. Field and Value may be empty.
type MalformedRecord struct {
	Line   int64  `json:"line"`
	Reason string `json:"reason"`
	Field  string `json:"field,omitempty"`
	Value  string `json:"value,omitempty"`
}

func (e MalformedRecord) String() string {
	switch {
	case e.Field != "":
		return fmt.Sprintf("line %d: %s in field %q: %q", e.Line, e.Reason, e.Field, e.Value)
	case e.Value != "":
		return fmt.Sprintf("line %d: %s: %q", e.Line, e.Reason, e.Value)
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Reason)
}

// CountIgnored counts valid items that hold no usable traffic, such as repeated headers or ARP
// frames. reason is a short, constant phrase.
func (c *RecordCounts) CountIgnored(reason string, count uint64) {
	if count == 0 {
		return
	}
	if c.Skipped == nil {
		c.Skipped = make(map[string]uint64)
	}
	c.Skipped[reason] += count
}

// AddNote adds note, unless it is a duplicate or maxNotes is reached.
func (c *RecordCounts) AddNote(note string) {
	if len(c.Notes) < maxNotes && !slices.Contains(c.Notes, note) {
		c.Notes = append(c.Notes, note)
	}
}

func (c *RecordCounts) merge(other *RecordCounts) {
	c.Records += other.Records
	c.Packets += other.Packets
	c.Bytes += other.Bytes
	c.NameCount += other.NameCount
	c.MalformedCount += other.MalformedCount
	c.Traits |= other.Traits
	for reason, count := range other.Skipped {
		c.CountIgnored(reason, count)
	}
	c.Examples = append(c.Examples, other.Examples[:min(len(other.Examples), maxExamples-len(c.Examples))]...)
	for _, note := range other.Notes {
		c.AddNote(note)
	}
}

// maxMalformedRecords is the count above which a mostly malformed input is aborted.
const maxMalformedRecords = 1_000_000

func (r *ReadResult) validRecordCount() uint64 {
	if r.IsCapture { // a capture's Records include its malformed frames
		frameCount := r.Records + r.Skipped[reasonCopied]
		return frameCount - min(r.MalformedCount, frameCount)
	}
	return r.NameCount + r.Records + r.Skipped[reasonOutsidePeriod] + r.Skipped[reasonCopied]
}

func (r *ReadResult) isMostlyMalformed() bool {
	return r.MalformedCount > r.validRecordCount() && len(r.Examples) > 0
}

// finalize sets Err, or a note for an empty input, after the input has ended with err.
func (r *ReadResult) finalize(err error) {
	err = cmp.Or(r.Err, err)
	if (err == nil || errors.Is(err, errStopped)) && r.isMostlyMalformed() {
		err = fmt.Errorf("%d of %d records cannot be read as %s, the first at %s; check the file, or set its format with --input",
			r.MalformedCount, r.MalformedCount+r.validRecordCount(), r.Format, r.Examples[0])
	}
	if err != nil {
		r.Err = fmt.Errorf("%s: %w", r.File, normalizeError(err))
	} else if r.Records+r.NameCount == 0 && len(r.Skipped) == 0 {
		r.AddNote(NoteNoRecords)
	}
}
