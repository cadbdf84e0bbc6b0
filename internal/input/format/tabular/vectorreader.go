package tabular

import (
	"errors"
	"fmt"
	"slices"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Chunk holds consecutive rows of a table in columnar form.
type Chunk struct {
	// Vectors has an entry for each column, which may be nil if the column is unused.
	Vectors   []*Vector
	FirstLine int64
	RowCount  int
}

// VectorReader converts the chunks of one table to the flows that the same rows give as text. It is
// safe for concurrent use.
type VectorReader struct {
	mapping *Mapping
	isUsed  []bool
	// textColumns lists the columns that the mapping parses from text.
	textColumns []int
	// numericFeatures lists the numeric features stored as numbers. textFeatures lists the schema
	// indexes of the other features.
	numericFeatures []numericFeature
	textFeatures    []int
	// plan is nil if the rows cannot be built from templates.
	plan *templatePlan
}

type numericFeature struct{ column, position int }

// NewVectorReader selects the first of dialects that matches a table, and describes it in input.
// sample holds the table's first rows, with every column.
func NewVectorReader(input *source.Input, dialects []*Dialect, names []string, sample *Chunk) (*VectorReader, error) {
	reader := new(VectorReader)
	header := NewHeader(names)
	header.CommaSeparated = true // prevents commas from being read as decimal marks
	for column, vector := range sample.Vectors {
		header.IsText = append(header.IsText, vector.Kind == KindText)
		reader.textColumns = append(reader.textColumns, column)
	}
	reader.extendSample(header, sample, MatchSampleRows)
	i := slices.IndexFunc(dialects, func(dialect *Dialect) bool { return dialect.Matches(header) })
	switch {
	case i < 0 && sample.RowCount == 0:
		return nil, errors.New("the table has no rows")
	case i < 0:
		return nil, fmt.Errorf("the file %w: none of the columns %q has numbers or addresses", source.ErrUnknownFields, names[:min(8, len(names))])
	}
	reader.extendSample(header, sample, dialects[i].SampleRowCount(header))
	mapping, err := dialects[i].NewMapping(header, input.Options)
	if err != nil {
		return nil, err
	}
	reader.mapping = mapping
	lookedUpColumns := mapping.listLookedUpColumns()
	reader.classifyColumns(sample, lookedUpColumns)
	if len(input.Options.Columns) == 0 {
		reader.plan = newTemplatePlan(mapping, lookedUpColumns)
	}
	return reader, mapping.DescribeInput(input)
}

// UsesColumn reports whether chunks need the vector of column.
func (r *VectorReader) UsesColumn(column int) bool { return r.isUsed[column] }

// extendSample extends header.Sample to rowCount rows.
func (r *VectorReader) extendSample(header *Header, sample *Chunk, rowCount int) {
	var row cell.Row
	for i := len(header.Sample); i < min(rowCount, sample.RowCount); i++ {
		r.fillRow(&row, sample, i)
		header.Sample = append(header.Sample, row.Strings())
	}
}

// listLookedUpColumns returns the columns that a parser looks up by name, most of them for the
// dialect's refiner or filter. The mapping must have no parser yet.
func (m *Mapping) listLookedUpColumns() (columns []int) {
	m.Header.onColumnFound = func(column int) { columns = append(columns, column) }
	m.AcquireParser().Release()
	m.Header.onColumnFound = nil
	slices.Sort(columns)
	return slices.Compact(columns)
}

// classifyColumns determines which columns are used, and which must be formatted as text.
func (r *VectorReader) classifyColumns(sample *Chunk, lookedUpColumns []int) {
	mapping := r.mapping
	cellColumns := slices.Concat(lookedUpColumns, mapping.fieldColumns[:], slices.Concat(mapping.fallbackColumns[:]...),
		[]int{mapping.labelColumn, mapping.dateColumn})
	r.textColumns = r.textColumns[:0]
	for column, vector := range sample.Vectors {
		needsText := slices.Contains(cellColumns, column)
		position := slices.Index(mapping.featureColumns, int32(column))
		switch {
		case position < 0:
		case vector.Kind.isNumber() && mapping.Schema.Columns[position].Kind == table.Numeric:
			r.numericFeatures = append(r.numericFeatures, numericFeature{column, position})
		default:
			r.textFeatures = append(r.textFeatures, position)
			needsText = true
		}
		if needsText {
			r.textColumns = append(r.textColumns, column)
		}
		r.isUsed = append(r.isUsed, needsText || position >= 0)
	}
}

// ParseChunk adds the rows of chunk to output.
func (r *VectorReader) ParseChunk(chunk *Chunk, output *source.Output) error {
	parser := r.mapping.AcquireParser()
	defer parser.Release()
	parser.BeginBatch(output, 0)
	if r.plan != nil {
		return r.parseWithTemplates(parser, chunk, output)
	}
	parser.textFeatures = r.textFeatures
	width := r.mapping.Schema.Width()
	parser.chunkFeatures = slices.Grow(parser.chunkFeatures[:0], (chunk.RowCount+1)*width)
	features := parser.chunkFeatures[:(chunk.RowCount+1)*width] // the extra row keeps every position in range for an empty chunk
	for _, feature := range r.numericFeatures {
		chunk.Vectors[feature.column].scatterFloats(features[feature.position:], width)
	}
	for i := range chunk.RowCount {
		parser.featureValues = features[i*width:][:width]
		if err := r.parseRowAsText(parser, chunk, i, output); err != nil {
			return err
		}
	}
	return nil
}

func (r *VectorReader) parseRowAsText(parser *Parser, chunk *Chunk, rowIndex int, output *source.Output) error {
	r.fillRow(&parser.Row, chunk, rowIndex)
	return parser.ParseRow(output, chunk.FirstLine+int64(rowIndex))
}

// fillRow sets row to the chunk's row at rowIndex.
func (r *VectorReader) fillRow(row *cell.Row, chunk *Chunk, rowIndex int) {
	var scratch [maxFormattedBytes]byte
	row.Reset()
	for _, column := range r.textColumns {
		vector := chunk.Vectors[column]
		code := vector.Codes[rowIndex]
		if code == vector.NullCode {
			continue
		}
		if gap := column - row.Len(); gap > 0 {
			row.AppendEmpty(gap)
		}
		row.Append(vector.FormatValue(code, scratch[:]))
	}
	row.AppendEmpty(len(chunk.Vectors) - row.Len())
}
