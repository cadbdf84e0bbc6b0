package tabular

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Mapping assigns a role to each column of one table. It is safe for concurrent use.
type Mapping struct {
	Header *Header
	Names  *flow.Names
	// Schema is nil for a plain flow log.
	Schema *table.Schema
	// DroppedColumns lists the columns that are neither features nor the label.
	DroppedColumns []string
	// Notation is the table's number format.
	Notation cell.Notation

	dialect *Dialect
	// fieldColumns holds each field's column index, or -1. A field whose cell is empty is read from
	// the first of its fallbackColumns that has a value.
	fieldColumns    [fieldCount]int
	fallbackColumns [fieldCount][]int
	plainLayout     *plainLayout
	// countNotation is the notation of ports and counters.
	countNotation cell.Notation
	// hasPseudonyms is set if an address column may hold names instead.
	hasPseudonyms bool
	// hasAttributes is set if a column supplies the action, the TCP flags or the sampling rate, or if
	// samplingRate overrides the last.
	hasAttributes bool
	samplingRate  uint32
	// labelColumn and dateColumn are column indexes, or -1. dateColumn supplies the date for
	// time-only values.
	labelColumn, dateColumn int
	traits                  flow.Traits
	// featureColumns holds the column index of each schema feature. categoricalIndexes holds the
	// schema indexes of the categorical features.
	featureColumns     []int32
	categoricalIndexes []int
	// emptyInSample marks the columns assumed to be numeric because the sample has no values for
	// them.
	emptyInSample map[int]bool
	timeParser    cell.TimeParser
	durationUnit  time.Duration
	notes         []string
	profiles      map[int]*columnProfile
	// idleParsers is not a sync.Pool, which would retain the parsers and blocks of finished files.
	idleParsers []*Parser
	mu          sync.Mutex
}

// NewMapping applies the dialect to header. Its errors are user-facing.
func (d *Dialect) NewMapping(header *Header, options *source.Options) (*Mapping, error) {
	if len(header.Names) > cell.MaxCells {
		return nil, fmt.Errorf("the table exceeds the limit of %d columns", cell.MaxCells)
	}
	if d.Validate != nil {
		if err := d.Validate(header); err != nil {
			return nil, err
		}
	}
	mapping := &Mapping{
		Header:        header,
		Names:         options.Names,
		Notation:      detectNotation(header),
		dialect:       d,
		traits:        d.Traits,
		profiles:      make(map[int]*columnProfile),
		emptyInSample: make(map[int]bool),
	}
	if err := mapping.selectFieldColumns(options); err != nil {
		return nil, err
	}
	if err := mapping.selectLabelColumn(options.LabelColumn); err != nil {
		return nil, err
	}
	mapping.configureTimeParser(options)
	mapping.countNotation = mapping.detectCountNotation()
	if d.Features != nil {
		mapping.selectFeatures(d.Features(header))
	}
	if d.isGeneric() || d.IsEventLog && d.Traits == 0 && !d.HasUnidirectionalRecords {
		mapping.detectUnidirectionalRows()
	}
	mapping.configureAttributes(options)
	mapping.plainLayout = mapping.newPlainLayout()
	mapping.noteUnusedAddresses()
	if mapping.Schema == nil && slices.Max(mapping.fieldColumns[:]) < 0 {
		return nil, fmt.Errorf("no column maps to a flow field or a feature; %s; map them with --columns", header.formatColumnList())
	}
	if d.Notes != nil {
		mapping.notes = append(mapping.notes, d.Notes(mapping)...)
	}
	return mapping, nil
}

// DescribeInput records the format, label column, dropped columns, advice and notes in input. It
// returns an error if the table is not to be read; see [source.Input.CheckUnknownTable].
func (m *Mapping) DescribeInput(input *source.Input) error {
	if m.dialect.isGeneric() && !m.hasAddresses() {
		if err := input.CheckUnknownTable(); err != nil {
			return err
		}
	}
	input.Format = m.dialect.Name
	input.DroppedColumns = m.DroppedColumns
	if m.labelColumn >= 0 {
		input.LabelColumn = m.Header.Names[m.labelColumn]
	}
	if m.dialect.Advice != nil {
		input.Advice = m.dialect.Advice(m)
	}
	for _, note := range m.notes {
		input.Output.AddNote(note)
	}
	return nil
}

// Column returns the index of the column that supplies field, or -1.
func (m *Mapping) Column(field Field) int { return m.fieldColumns[field] }

// mapsToField reports whether column supplies one of fields, or any field if fields is empty.
func (m *Mapping) mapsToField(column int, fields ...Field) bool {
	field := slices.Index(m.fieldColumns[:], column)
	return field >= 0 && (len(fields) == 0 || slices.Contains(fields, Field(field)))
}

func (m *Mapping) getProfile(column int) *columnProfile {
	if m.profiles[column] == nil {
		profile := profileColumn(m.Header.Sample, column, m.Notation)
		m.profiles[column] = &profile
	}
	return m.profiles[column]
}
