package tabular

import (
	"bytes"
	"math"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// The functions in this file parse flow fields. A missing value leaves the field's trait unset;
// a malformed value makes them return false.

// selectColumn returns the column that supplies field in the current row, or -1.
func (p *Parser) selectColumn(field Field) int {
	if p.mapping.fallbackColumns[field] == nil {
		return p.mapping.fieldColumns[field]
	}
	return p.selectFallbackColumn(field)
}

func (p *Parser) selectFallbackColumn(field Field) int {
	column := p.mapping.fieldColumns[field]
	for _, fallback := range p.mapping.fallbackColumns[field] {
		if len(p.Row.Text(column)) > 0 {
			break
		}
		column = fallback
	}
	return column
}

// hasValue reports whether the current row has a value for field.
func (p *Parser) hasValue(field Field) bool {
	return !cell.IsMissing(p.Row.Text(p.selectColumn(field)))
}

func (p *Parser) readEndpoints(record *flow.Flow, output *source.Output) bool {
	if p.mapping.hasAddresses() {
		hasSrc, ok := p.readAddress(&record.Src, &record.SrcAsset, Src, output)
		if !ok {
			return false
		}
		hasDst, ok := p.readAddress(&record.Dst, &record.DstAsset, Dst, output)
		if !ok {
			return false
		}
		if hasSrc != hasDst && p.mapping.Schema != nil {
			output.AddNote("Some rows have only one address, so their flows have none.")
		}
		if hasSrc && hasDst {
			record.Traits |= flow.HasAddrs
		} else {
			record.Src = flow.Addr{}
			record.Dst = flow.Addr{}
		}
	}
	if column := p.selectColumn(Proto); column >= 0 {
		p.readProtocol(record, p.Row.Cell(column))
	}
	return p.readPort(record, &record.SrcPort, p.selectColumn(SrcPort), flow.HasSrcPort) &&
		p.readPort(record, &record.DstPort, p.selectColumn(DstPort), flow.HasDstPort)
}

func (p *Parser) readAddress(dst *flow.Addr, asset *flow.AssetID, field Field, output *source.Output) (present, ok bool) {
	column := p.mapping.fieldColumns[field]
	text := p.Row.Cell(column)
	if len(text) < 2 {
		column = p.selectColumn(field)
		text = p.Row.Cell(column)
	}
	switch {
	case cell.IsMAC(text), string(text) == "0": // Argus writes these for non-IP traffic
		return false, true
	case len(text) > 1 && cell.ParseAddr(dst, text):
		return true, true
	case p.tolerateOrRecord(column, "bad address"):
		return false, true
	case !p.mapping.hasPseudonyms:
		return false, false
	}
	host := p.pseudonyms.Get(cell.Trim(text))
	if host.asset == 0 {
		return false, false
	}
	*dst = host.addr
	*asset = host.asset
	output.AddNote(notePseudonyms)
	return true, true
}

// readProtocol sets the protocol of record. It stays unknown if it has no IP protocol number,
// like ARP.
func (p *Parser) readProtocol(record *flow.Flow, text []byte) {
	switch string(text) {
	case "tcp", "6":
		record.Proto = flow.TCP
	case "udp", "17":
		record.Proto = flow.UDP
	default:
		parsedProtocol := p.protocols.Get(text)
		if !parsedProtocol.known {
			return
		}
		record.Proto = parsedProtocol.number
	}
	record.Traits |= flow.HasProto
}

func (p *Parser) readPort(record *flow.Flow, dst *uint16, column int, trait flow.Traits) bool {
	if column < 0 {
		return true
	}
	text := p.Row.Cell(column)
	value, ok := cell.ParseDigits(text)
	if !ok {
		value, ok = p.mapping.countNotation.ParseCount(text)
	}
	if !ok && record.Proto.HasPorts() { // a thousands separator that the sample did not show
		value, ok = parseGroupedPort(text)
	}
	if ok && value <= math.MaxUint16 {
		*dst = uint16(value)
		record.Traits |= trait
		return true
	}
	// For protocols without ports, tools write -1 or the ICMP type.code.
	hasNoPorts := p.mapping.fieldColumns[Proto] >= 0 && !record.Proto.HasPorts()
	_, isNumeric := p.mapping.Notation.ParseNumber(text)
	return p.tolerateOrRecord(column, "bad port") || hasNoPorts && isNumeric || string(text) == "-1"
}

// readICMPType reads the type from its own column or from the destination port, where exporters
// write type.code or 256*type + code.
func (p *Parser) readICMPType(record *flow.Flow) {
	if !record.Proto.IsICMP() {
		return
	}
	text := p.Row.Text(p.icmpTypeColumn)
	portType, code, hasCode := bytes.Cut(p.Row.Text(p.mapping.fieldColumns[DstPort]), []byte{'.'})
	if len(text) == 0 && hasCode && record.DstPort < 1<<8 && len(code) > 0 {
		text = portType
	}
	icmpType, hasType := p.mapping.Notation.ParseCount(text)
	if !hasType && record.SrcPort == 0 {
		icmpType = uint64(record.DstPort >> 8)
	}
	record.SetICMPType(uint8(icmpType))
}

// parseGroupedPort parses a port with either thousands separator, such as 43.927.
func parseGroupedPort(text []byte) (uint64, bool) {
	mark := findAmbiguousMark(string(text))
	if mark == 0 {
		return 0, false
	}
	return ('.' + ',' - mark).ParseCount(text)
}

func (p *Parser) readCounters(record *flow.Flow, output *source.Output) bool {
	packets, ok := p.readCounterPair(&record.SrcPackets, &record.DstPackets, Packets, SrcPackets, DstPackets, output)
	if !ok {
		return false
	}
	bytes, ok := p.readCounterPair(&record.SrcBytes, &record.DstBytes, Bytes, SrcBytes, DstBytes, output)
	p.interpretCounters(record, packets, bytes)
	return ok
}

// interpretCounters sets the traits and the outcome of record, given the sides whose packets and bytes are present.
func (p *Parser) interpretCounters(record *flow.Flow, packets, bytes flow.Side) {
	if packets != 0 {
		record.Traits |= flow.HasPackets
	}
	if bytes != 0 {
		record.Traits |= flow.HasBytes
	}
	if p.mapping.dialect.HasUnidirectionalRecords && packets|bytes != 0 && record.DstPackets|record.DstBytes == 0 &&
		!p.hasValue(DstPackets) && !p.hasValue(DstBytes) {
		record.Traits |= flow.OneWay
	}
	if packets == 0 && record.DstBytes > 0 && p.mapping.dialect.IsEventLog {
		record.Outcome = flow.Answered
	}
	if packets&flow.AtDst != 0 && !record.HasTraits(flow.OneWay) {
		record.Outcome = flow.Unanswered
		if record.DstPackets > 0 {
			record.Outcome = flow.Answered
		}
	}
}

// readCounterPair reads the source and destination counters, and returns the sides that are
// present. A missing side is derived from the total.
func (p *Parser) readCounterPair(src, dst *uint64, total, fromSrc, fromDst Field, output *source.Output) (presentSides flow.Side, ok bool) {
	fields := &p.mapping.fieldColumns
	if !p.readCounter(src, p.selectColumn(fromSrc), &presentSides, flow.AtSrc, output) ||
		!p.readCounter(dst, p.selectColumn(fromDst), &presentSides, flow.AtDst, output) {
		return 0, false
	}
	if presentSides == flow.AtSrc|flow.AtDst {
		return presentSides, true
	}
	remainder := src
	knownCount := *dst
	side := flow.AtSrc
	if presentSides == flow.AtSrc {
		remainder = dst
		knownCount = *src
		side = flow.AtDst
	}
	ok = p.readCounter(remainder, p.selectColumn(total), &presentSides, side, output)
	*remainder -= min(knownCount, *remainder)
	expectsBothSides := fields[fromSrc] >= 0 && fields[fromDst] >= 0 && p.mapping.traits&flow.OneWay == 0 && !p.mapping.dialect.HasUnidirectionalRecords
	if ok && presentSides != 0 && presentSides != flow.AtSrc|flow.AtDst && expectsBothSides {
		output.AddNote("Some rows count packets or bytes for one side only, so the missing counters were set to 0.")
	}
	return presentSides, ok
}

// readCounter reads one side's counter into dst, and adds side to presentSides.
func (p *Parser) readCounter(dst *uint64, column int, presentSides *flow.Side, side flow.Side, output *source.Output) bool {
	if column < 0 {
		return true
	}
	text := p.Row.Cell(column)
	if value, ok := p.mapping.countNotation.ParseCount(text); ok {
		*dst, *presentSides = value, *presentSides|side
		return true
	}
	if p.tolerateOrRecord(column, "bad number") {
		return true
	}
	if _, isNumeric := p.mapping.Notation.ParseNumber(text); !isNumeric || p.mapping.Schema == nil {
		return false
	}
	output.AddNote("Some packet or byte counts are negative or fractional. They are kept as features but omitted from the flows.")
	return true
}
