package tabular

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// The spreadsheet serial dates of the years 1980 and 2100.
const minSerialDate, maxSerialDate = 29221, 73051

// hasSerialDates reports whether column holds spreadsheet serial dates. In a generic table every
// value must be in range, because the column could also hold seconds since the start of a
// capture.
func (m *Mapping) hasSerialDates(column int) bool {
	profile := m.getProfile(column)
	return profile.isMajority(profile.numberCount) && profile.maxValue >= minSerialDate && profile.maxValue < maxSerialDate &&
		(m.dialect.WritesDates || m.dialect.isGeneric() && profile.minValue >= minSerialDate)
}

// roundedTimePattern matches a Unix time that a spreadsheet rounded to scientific notation.
var roundedTimePattern = regexp.MustCompile(`^\d[.,]\d{1,6}E\+\d\d$`)

// configureTimeParser infers the table's time format from the sample.
func (m *Mapping) configureTimeParser(options *source.Options) {
	m.timeParser = cell.TimeParser{TimeZone: options.TimeZone, Notation: m.Notation, Order: m.dialect.DateOrder}
	m.dateColumn = -1
	column := m.findSampledColumn(Start)
	if !m.isSampled(Start) && m.fieldColumns[End] >= 0 {
		column = m.findSampledColumn(End)
	}
	if column < 0 {
		return
	}
	m.timeParser.SerialDates = m.hasSerialDates(column)
	if m.timeParser.SerialDates && m.dialect.isGeneric() {
		m.addNote("Column %q was read as spreadsheet serial dates.", m.Header.Names[column])
	}
	firstValue := m.Header.findFirstValue(column)
	if roundedTimePattern.MatchString(firstValue) {
		m.addNote("A spreadsheet has rounded the times in column %q, so they may be wrong by hours. Use the original file.", m.Header.Names[column])
	}
	if _, err := m.timeParser.ParseTime([]byte(firstValue)); errors.Is(err, cell.ErrNoDate) {
		m.dateColumn = m.findDateColumn()
		if m.dateColumn >= 0 {
			column = m.dateColumn
		}
	}
	var orderCounts [3]int
	for _, row := range m.Header.Sample {
		orderCounts[cell.DetectDateOrder([]byte(row[column]))]++
	}
	switch {
	case options.DateOrder == source.DayFirst, options.DateOrder == "" && orderCounts[cell.DayFirst] > orderCounts[cell.MonthFirst]:
		m.timeParser.Order = cell.DayFirst
	case options.DateOrder == source.MonthFirst, orderCounts[cell.MonthFirst] > orderCounts[cell.DayFirst]:
		m.timeParser.Order = cell.MonthFirst
	}
}

// findDateColumn returns the first column of dates without a time, or -1.
func (m *Mapping) findDateColumn() int {
	for column := range m.Header.Names {
		text := m.Header.findFirstValue(column)
		if profile := m.getProfile(column); profile.isMajority(profile.dateCount) && !strings.Contains(text, ":") {
			return column
		}
	}
	return -1
}

// findFirstValue returns the first non-missing sample value in column.
func (h *Header) findFirstValue(column int) string {
	if i := slices.IndexFunc(h.Sample, func(row []string) bool { return !cell.IsMissing([]byte(row[column])) }); i >= 0 {
		return h.Sample[i][column]
	}
	return ""
}

func (p *Parser) readTimes(record *flow.Flow, output *source.Output) (ok bool, err error) {
	fields := &p.mapping.fieldColumns
	duration := time.Duration(-1)
	if column := fields[Duration]; column >= 0 {
		if text := p.Row.Cell(column); len(text) != 1 || text[0] != '-' {
			duration, ok = p.mapping.Notation.ParseDuration(text, p.mapping.durationUnit)
			if ok && duration < 0 && !cell.IsMissing(text) {
				output.AddNote("Some durations are negative or longer than ten years, and were treated as missing.")
			}
			if !ok {
				duration = -1
				if !p.tolerateOrRecord(column, "bad duration") {
					return false, nil
				}
			}
		}
	}
	end := int64(-1)
	start, ok, err := p.readTimeField(Start, output)
	if !ok {
		return false, err
	}
	if duration < 0 || start < 0 {
		end, ok, err = p.readTimeField(End, output)
		if !ok {
			return false, err
		}
	}
	switch {
	case start >= 0 && end >= start:
		duration = time.Duration(end - start)
	case start >= 0 && end >= 0:
		output.AddNote("Some rows end before they start, so their flows have no duration.")
	case start < 0 && end >= 0:
		start = max(0, end-int64(max(0, duration)))
	case start < 0 && max(fields[Start], fields[End]) >= 0 && !p.hasValue(Start) && !p.hasValue(End):
		output.AddNote("Some rows have no time, so their flows have no timestamps.")
	}
	if start >= 0 {
		record.Start = start
		record.Traits |= flow.HasTime
	}
	record.End = record.Start
	if duration >= 0 {
		record.End += int64(duration)
		record.Traits |= flow.HasDuration
	}
	return true, nil
}

// readTimeField parses the first of the columns of field that has a time.
func (p *Parser) readTimeField(field Field, output *source.Output) (nanos int64, ok bool, err error) {
	nanos, ok, err = p.readTime(p.mapping.fieldColumns[field], output)
	for _, column := range p.mapping.fallbackColumns[field] {
		if nanos >= 0 || !ok {
			break
		}
		nanos, ok, err = p.readTime(column, output)
	}
	return nanos, ok, err
}

// readTime parses the timestamp in column. nanos is negative if it is missing.
func (p *Parser) readTime(column int, output *source.Output) (nanos int64, ok bool, err error) {
	if column < 0 {
		return -1, true, nil
	}
	nanos, err = p.timeParser.ParseTime(p.Row.Cell(column))
	if p.mapping.dateColumn >= 0 && errors.Is(err, cell.ErrNoDate) {
		p.dateTimeBuffer = append(append(append(p.dateTimeBuffer[:0], p.Row.Text(p.mapping.dateColumn)...), ' '), p.Row.Text(column)...)
		nanos, err = p.timeParser.ParseTime(p.dateTimeBuffer)
		if errors.Is(err, cell.ErrDateOrder) {
			column = p.mapping.dateColumn
		}
	}
	switch {
	case err == nil && nanos < minUnixSeconds*1e9 && (p.mapping.Schema != nil || p.mapping.dialect.IsEventLog),
		err != nil && bytes.HasPrefix(p.Row.Text(column), []byte("1969-12-31")): // Unix time 0, west of Greenwich
		output.AddNote("Some timestamps are before 1980 and were treated as missing.")
		return -1, true, nil
	case err == nil:
		return nanos, true, nil
	case errors.Is(err, cell.ErrNoDate):
		output.AddNote("The times have no date and were ignored. Export them with dates.")
		return -1, true, nil
	case p.tolerateOrRecord(column, "bad time"):
		return -1, true, nil
	case errors.Is(err, cell.ErrDateOrder), errors.Is(err, cell.ErrZoneName):
		return -1, false, err
	}
	return -1, false, nil
}
