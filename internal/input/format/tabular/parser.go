package tabular

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/table"
)

// maxLabels far exceeds the class count of any data set.
const maxLabels = 10_000

// Parser parses the rows of one [Mapping]. It is not safe for concurrent use.
type Parser struct {
	// Row is the row to parse, filled by the caller. It must have one cell per header column.
	Row cell.Row

	// featureValues, if set by a [VectorReader], holds the row's features in schema order, and only
	// the indexes in textFeatures are parsed from Row. It is a row of chunkFeatures.
	featureValues, chunkFeatures []float32
	textFeatures                 []int
	templates                    templateCache

	mapping    *Mapping
	timeParser cell.TimeParser
	filter     Filter
	refine     Refiner
	labels     Cache[flow.LabelID]
	categories Cache[float32]
	protocols  Cache[protocol]
	rejections Cache[bool]
	pseudonyms Cache[pseudonym]
	// icmpTypeColumn is negative if the table has no such column.
	icmpTypeColumn int
	// dateTimeBuffer holds the concatenation of a date and a time of day.
	dateTimeBuffer []byte
	// errorReason and errorColumn describe the last malformed cell.
	errorReason string
	errorColumn int
}

type protocol struct {
	number flow.Proto
	known  bool
	// category is the category code of the lower-cased protocol name.
	category float32
}

// AcquireParser returns a Parser. The caller must call [Parser.Release] after use.
func (m *Mapping) AcquireParser() *Parser {
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := len(m.idleParsers) - 1; last >= 0 {
		parser := m.idleParsers[last]
		m.idleParsers = m.idleParsers[:last]
		return parser
	}
	parser := &Parser{mapping: m, timeParser: m.timeParser, icmpTypeColumn: m.Header.FindColumn("icmptype")}
	if m.dialect.NewRefiner != nil {
		parser.refine = m.dialect.NewRefiner(m)
	}
	if m.dialect.NewFilter != nil {
		parser.filter = m.dialect.NewFilter(m)
	}
	parser.rejections.Compute = isRejection
	parser.pseudonyms.Compute = m.resolvePseudonym
	parser.labels.Compute = func(text string) flow.LabelID {
		text = normalizeCell(text)
		if m.dialect.NormalizeLabel != nil {
			text = m.dialect.NormalizeLabel(text)
		}
		return m.Names.Labels.Add(text)
	}
	parser.categories.Compute = func(text string) float32 {
		text = normalizeCell(text)
		if text == "" {
			return float32(math.NaN())
		}
		return m.Names.Categories.Add(text)
	}
	parser.protocols.Compute = func(text string) protocol {
		parsedProtocol := protocol{category: parser.categories.Compute(strings.ToLower(text))}
		if number, ok := m.Notation.ParseCount([]byte(text)); ok {
			parsedProtocol.number = flow.Proto(number)
			parsedProtocol.known = number <= math.MaxUint8
		} else {
			name, _, _ := strings.Cut(normalizeCell(text), "(") // for example "TCP (6)"
			parsedProtocol.number, parsedProtocol.known = flow.ParseProto(strings.TrimSpace(name))
		}
		return parsedProtocol
	}
	return parser
}

// Release returns the parser, with its caches, to the mapping for reuse.
func (p *Parser) Release() {
	p.mapping.mu.Lock()
	defer p.mapping.mu.Unlock()
	p.mapping.idleParsers = append(p.mapping.idleParsers, p)
}

// normalizeCell returns text as trimmed, NFC-normalized UTF-8, or "" for a missing value.
func normalizeCell(text string) string {
	text = string(cell.Trim([]byte(text)))
	if cell.IsMissing([]byte(text)) && !strings.EqualFold(text, "none") {
		return ""
	}
	return norm.NFC.String(strings.ToValidUTF8(text, "\uFFFD"))
}

// BeginBatch prepares output for this mapping's rows. If the current batch has another schema or
// labelling, it is ended at the input offset.
func (p *Parser) BeginBatch(output *source.Output, offset int64) {
	if len(output.Flows) > 0 && (output.Schema != p.mapping.Schema || (len(output.Labels) > 0) != (p.mapping.labelColumn >= 0)) {
		output.SplitBatch(offset)
	}
	output.Schema = p.mapping.Schema
}

// ParseRow adds Row to output as the record at line, or counts it as skipped. An error means
// that the rest of the table cannot be read either.
func (p *Parser) ParseRow(output *source.Output, line int64) error {
	isAdded, err := p.TryParseRow(output, line)
	if !isAdded && err == nil {
		p.SkipRow(output, line)
	}
	return err
}

// SkipRow counts the row that TryParseRow just rejected as malformed.
func (p *Parser) SkipRow(output *source.Output, line int64) {
	output.SkipMalformed(line, p.errorReason, p.mapping.Header.Names[p.errorColumn], cell.Trim(p.Row.Cell(p.errorColumn)))
}

// FilterRow reports whether Row is a flow record. If it is not, FilterRow counts it as ignored.
func (p *Parser) FilterRow(output *source.Output) bool {
	if p.filter != nil && !p.filter(&p.Row, output) {
		return false
	}
	if p.mapping.dialect.IsEventLog && !p.hasValue(Src) && !p.hasValue(Dst) {
		output.CountIgnored("event without addresses", 1)
		return false
	}
	return true
}

// TryParseRow is like ParseRow, but returns false for a malformed row without counting it.
func (p *Parser) TryParseRow(output *source.Output, line int64) (ok bool, err error) {
	mapping := p.mapping
	if mapping.dialect.IsEventLog && !p.FilterRow(output) {
		return true, nil
	}
	flowCount := len(output.Flows)
	valueCount := len(output.Values)
	record := output.AddFlow(line)
	record.Traits = mapping.traits
	record.Layer = mapping.dialect.Layer
	var values []float32
	if mapping.Schema != nil {
		output.Values = slices.Grow(output.Values, len(mapping.featureColumns))[:valueCount+len(mapping.featureColumns)]
		values = output.Values[valueCount:]
	}
	isPlain, hasTimes := p.readPlainFields(record)
	ok = isPlain || p.readEndpoints(record, output) && p.readCounters(record, output)
	ok = ok && (values == nil || p.readFeatures(values, output))
	if ok && !hasTimes {
		ok, err = p.readTimes(record, output)
	}
	if ok && mapping.hasAttributes {
		p.readAttributes(record, output)
	}
	shouldKeep := ok && (p.refine == nil || p.refine(record, &p.Row, values, output))
	if shouldKeep && !record.HasTraits(flow.HasAddrs) && p.lacksRequiredValues(values) {
		shouldKeep = false
		ok = false
	}
	if !shouldKeep {
		output.Flows = output.Flows[:flowCount]
		output.Values = output.Values[:valueCount]
		return ok, p.annotateError(err, line)
	}
	switch {
	case record.HasTraits(flow.HasProto) && !record.Proto.HasPorts(): // the port columns hold the ICMP type and code
		p.readICMPType(record)
		record.SrcPort = 0
		record.DstPort = 0
	case !record.HasTraits(flow.HasProto) && (mapping.Schema == nil || record.HasTraits(flow.HasAddrs)) &&
		!cell.IsMissing(p.Row.Text(p.selectColumn(Proto))):
		output.AddNote("Some protocol values are not IP protocol names or numbers, so those flows have no protocol.")
	}
	if mapping.labelColumn >= 0 {
		id := p.labels.Get(p.Row.Cell(mapping.labelColumn))
		output.Labels = append(output.Labels, id)
		if id > maxLabels {
			return true, fmt.Errorf("column %q exceeds the limit of %d distinct labels; set the label column with --label",
				mapping.Header.Names[mapping.labelColumn], maxLabels)
		}
	}
	return true, nil
}

// lacksRequiredValues reports whether a row without addresses is malformed. It is in a flow log
// with address columns, and in a data set if all its features are missing too.
func (p *Parser) lacksRequiredValues(values []float32) bool {
	fields := &p.mapping.fieldColumns
	if values != nil {
		p.errorColumn = int(p.mapping.featureColumns[0])
		p.errorReason = "no values"
		return !slices.ContainsFunc(values, func(value float32) bool { return !math.IsNaN(float64(value)) })
	}
	p.errorColumn = fields[Src]
	p.errorReason = "no address"
	if len(p.Row.Text(p.errorColumn)) > 0 {
		p.errorColumn = fields[Dst]
	}
	return fields[Src] >= 0 && fields[Dst] >= 0
}

func (p *Parser) annotateError(err error, line int64) error {
	hint := "set --time-zone, such as Europe/Paris for CET and CEST"
	switch {
	case errors.Is(err, cell.ErrDateOrder):
		hint = fmt.Sprintf("set --date-order %s or --date-order %s", source.DayFirst, source.MonthFirst)
	case !errors.Is(err, cell.ErrZoneName):
		return err
	}
	return fmt.Errorf("line %d: in field %q, %q is %w; %s", line, p.mapping.Header.Names[p.errorColumn], p.Row.Text(p.errorColumn), err, hint)
}

// tolerateOrRecord records reason and column as the last cell error. It returns true if the cell
// is only a missing value, so that the row is still usable.
func (p *Parser) tolerateOrRecord(column int, reason string) (isMissing bool) {
	p.errorColumn = column
	p.errorReason = reason
	text := p.Row.Cell(column)
	return cell.IsMissing(text) || slices.Contains(p.mapping.Header.NullValues, cell.UnsafeString(text))
}

func (p *Parser) readFeatures(values []float32, output *source.Output) bool {
	mapping := p.mapping
	if p.featureValues != nil {
		copy(values, p.featureValues)
		return !slices.ContainsFunc(p.textFeatures, func(i int) bool { return !p.readFeature(values, i, output) })
	}
	if p.Row.ParseFloats(values, mapping.featureColumns, mapping.Notation.DecimalMark()) && len(mapping.categoricalIndexes) == 0 {
		return true
	}
	for i, value := range values {
		if math.IsNaN(float64(value)) && mapping.Schema.Columns[i].Kind == table.Numeric && !p.readFeature(values, i, output) {
			return false
		}
	}
	for _, i := range mapping.categoricalIndexes {
		p.readFeature(values, i, output)
	}
	return true
}

// readFeature parses the feature at index as a category, or as a number in any notation.
func (p *Parser) readFeature(values []float32, index int, output *source.Output) bool {
	mapping, column := p.mapping, int(p.mapping.featureColumns[index])
	text := p.Row.Cell(column)
	isProto := column == mapping.fieldColumns[Proto]
	switch isCategorical := mapping.Schema.Columns[index].Kind == table.Categorical; {
	case isCategorical && isProto:
		values[index] = p.protocols.Get(text).category
		return true
	case isCategorical:
		values[index] = p.categories.Get(text)
		return true
	}
	values[index] = float32(math.NaN())
	switch number, ok := mapping.Notation.ParseNumber(text); {
	case ok:
		values[index] = float32(number)
	case isProto && p.protocols.Get(text).known:
		values[index] = float32(p.protocols.Get(text).number)
	case p.tolerateOrRecord(column, "bad number"):
	case mapping.emptyInSample[column]:
		output.AddNote("Text values in a column that was empty in the first rows were read as missing.")
	default:
		return false
	}
	return true
}
