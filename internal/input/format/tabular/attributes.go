package tabular

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// The functions in this file read a record's action, TCP flags and sampling rate. An invalid value
// produces a note, and the record is still used.

func (m *Mapping) configureAttributes(options *source.Options) {
	if m.fieldColumns[Action] == m.labelColumn { // detection never reads labels
		m.fieldColumns[Action] = -1
	}
	if m.fieldColumns[Sampling] >= 0 {
		m.samplingRate = options.SamplingRate
	}
	m.hasAttributes = slices.Max(m.fieldColumns[Action:]) >= 0
}

func (p *Parser) readAttributes(record *flow.Flow, output *source.Output) {
	isRejected := func(column int) bool { return p.rejections.Get(p.Row.Text(column)) }
	if isRejected(p.mapping.fieldColumns[Action]) || slices.ContainsFunc(p.mapping.fallbackColumns[Action], isRejected) {
		record.Outcome = flow.Rejected
	}
	// The flags of a bidirectional record cannot be attributed to either endpoint.
	if record.Proto == flow.TCP && record.HasTraits(flow.OneWay) && p.hasValue(Flags) {
		flags, ok := parseFlags(p.Row.Text(p.selectColumn(Flags)))
		if !ok {
			output.AddNote("Some TCP flags are invalid and were treated as missing.")
		}
		if flags != 0 { // exporters that do not track flags report zero
			record.SrcFlags = flags
			record.Traits |= flow.HasFlags
		}
	}
	var rate uint64
	if p.hasValue(Sampling) {
		var ok bool
		rate, ok = p.mapping.countNotation.ParseCount(p.Row.Text(p.selectColumn(Sampling)))
		if !ok || rate > math.MaxUint32 {
			output.AddNote("Some sampling rates are invalid, so those records were treated as unsampled.")
			rate = 0
		}
	}
	if rate := cmp.Or(p.mapping.samplingRate, uint32(rate)); rate > 1 {
		record.Sampling = rate
		record.Traits |= flow.Sampled
	}
}

var rejectionWords = strings.Fields("deny denied drop dropped block blocked reject rejected")

// isRejection reports whether a firewall's action, such as "flow_denied", blocks the flow.
func isRejection(action string) bool {
	return slices.ContainsFunc(splitWords(action), func(word string) bool { return slices.Contains(rejectionWords, word) })
}

// flagNames lists the TCP flags from the least significant bit.
var flagNames = strings.Fields("fin syn rst psh ack urg ece cwr")

// parseFlags parses TCP flags written as a number, as initials such as ".AP.S.", or as names such
// as "SYN,ACK".
func parseFlags(text []byte) (flags flow.TCPFlags, ok bool) {
	const maxFlagBits = 1<<12 - 1 // the header has four more bits, which are reserved
	if number, isNumber := cell.Notation(0).ParseCount(text); isNumber {
		if number > maxFlagBits {
			return 0, false
		}
		return flow.TCPFlags(number), true
	}
	if len(bytes.Trim(text, ".FSRPAUEC")) == 0 {
		return cell.ParseTCPFlags(text), true
	}
	for _, word := range splitWords(string(text)) {
		bit := slices.Index(flagNames, word)
		if bit < 0 {
			return 0, false
		}
		flags |= 1 << bit
	}
	return flags, true
}
