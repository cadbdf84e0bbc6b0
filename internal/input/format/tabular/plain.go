package tabular

import (
	"math"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
)

// plainLayout is the fast path for the rows that machines write: both addresses, and only digits
// for the ports and counters. Any other row is left to the general readers.
type plainLayout struct {
	// integerColumns has the two ports, the packet and byte counters of each of countedSides and, if
	// hasUnixSeconds, the start and the end. The remaining elements repeat those.
	integerColumns [cell.IntegerBatchSize]int32
	integerCount   int
	countedSides   flow.Side
	hasUnixSeconds bool
}

// Ten-digit times in this range are Unix seconds in every notation.
const minPlainSeconds, maxPlainSeconds = 1e9, 4e9

// newPlainLayout returns nil if the table lacks a column that the fast path reads.
func (m *Mapping) newPlainLayout() *plainLayout {
	fields := &m.fieldColumns
	layout := &plainLayout{countedSides: flow.AtSrc | flow.AtDst}
	counterColumns := []int{fields[SrcPackets], fields[SrcBytes], fields[DstPackets], fields[DstBytes]}
	if slices.Max(counterColumns) < 0 {
		layout.countedSides = flow.AtSrc
		counterColumns = []int{fields[Packets], fields[Bytes]}
	}
	columns := append([]int{fields[SrcPort], fields[DstPort]}, counterColumns...)
	if min(fields[Src], fields[Dst], fields[Proto], slices.Min(columns)) < 0 {
		return nil
	}
	if m.hasUnixSeconds(Start) && m.hasUnixSeconds(End) && fields[Duration] < 0 && !m.timeParser.SerialDates {
		layout.hasUnixSeconds = true
		columns = append(columns, fields[Start], fields[End])
	}
	layout.integerCount = len(columns)
	for i := range layout.integerColumns {
		layout.integerColumns[i] = int32(columns[i%len(columns)])
	}
	return layout
}

// hasUnixSeconds reports whether the first sampled value of field is a whole number of Unix seconds.
func (m *Mapping) hasUnixSeconds(field Field) bool {
	if m.fieldColumns[field] < 0 {
		return false
	}
	seconds, ok := cell.ParseDigits([]byte(m.Header.findFirstValue(m.fieldColumns[field])))
	return ok && seconds >= minPlainSeconds && seconds < maxPlainSeconds
}

// readPlainFields reads the endpoints and the counters of a plain row. It also reads the times, if
// they are plain too.
func (p *Parser) readPlainFields(record *flow.Flow) (isPlain, hasTimes bool) {
	layout := p.mapping.plainLayout
	fields := &p.mapping.fieldColumns
	var integers [cell.IntegerBatchSize]uint64
	if layout == nil || !p.Row.ParseIntegers(&integers, &layout.integerColumns) ||
		integers[0]|integers[1] > math.MaxUint16 ||
		!cell.ParseAddr(&record.Src, p.Row.Cell(fields[Src])) || !cell.ParseAddr(&record.Dst, p.Row.Cell(fields[Dst])) {
		return false, false
	}
	p.readProtocol(record, p.Row.Cell(p.selectColumn(Proto)))
	record.Traits |= flow.HasAddrs | flow.HasPorts
	record.SrcPort = uint16(integers[0])
	record.DstPort = uint16(integers[1])
	record.SrcPackets = integers[2]
	record.SrcBytes = integers[3]
	if layout.countedSides&flow.AtDst != 0 {
		record.DstPackets = integers[4]
		record.DstBytes = integers[5]
	}
	p.interpretCounters(record, layout.countedSides, layout.countedSides)
	if !layout.hasUnixSeconds {
		return true, false
	}
	start := integers[layout.integerCount-2]
	end := integers[layout.integerCount-1]
	if start < minPlainSeconds || end < start || end >= maxPlainSeconds {
		return true, false
	}
	record.Start = int64(start) * int64(time.Second)
	record.End = int64(end) * int64(time.Second)
	record.Traits |= flow.HasTime | flow.HasDuration
	return true, true
}
