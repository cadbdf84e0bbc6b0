package simulate

import (
	"bufio"
	"fmt"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	zeekPreamble = "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n"
	zeekFields   = "ts\tuid\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\tservice\tduration\torig_bytes\tresp_bytes\t" +
		"conn_state\tlocal_orig\tlocal_resp\tmissed_bytes\thistory\torig_pkts\torig_ip_bytes\tresp_pkts\tresp_ip_bytes\ttunnel_parents"
	zeekTypes = "time\tstring\taddr\tport\taddr\tport\tenum\tstring\tinterval\tcount\tcount\t" +
		"string\tbool\tbool\tcount\tstring\tcount\tcount\tcount\tcount\tset[string]"
	zeekTimeLayout = "2006-01-02-15-04-05"
)

// zeekEncoder writes conn.log as a sensor inside the NAT gateways would: a line
// for each connection, when it ends.
type zeekEncoder struct {
	*Scenario
	pendingRows
	includeLabels bool
	packets       packetSchedule
	serial        uint64
}

func newZeekEncoder(scenario *Scenario, writer *bufio.Writer, includeLabels bool) *zeekEncoder {
	fields := zeekFields
	types := zeekTypes
	if includeLabels {
		fields += "\tlabel\tdetailed-label"
		types += "\tstring\tstring"
	}
	fmt.Fprintf(writer, "%s#open\t%s\n#fields\t%s\n#types\t%s\n", zeekPreamble, scenario.start.Format(zeekTimeLayout), fields, types)
	return &zeekEncoder{
		Scenario:      scenario,
		pendingRows:   pendingRows{writer: writer, row: rowBuilder{separator: '\t'}},
		includeLabels: includeLabels,
		serial:        scenario.id,
	}
}

func (z *zeekEncoder) advanceTo(now time.Duration) {
	z.pendingRows.advanceTo(now)
	if now == infiniteTime {
		fmt.Fprintf(z.writer, "#close\t%s\n", z.start.Add(z.duration).Format(zeekTimeLayout))
	}
}

func (z *zeekEncoder) addConnection(connection *conn) {
	z.packets.loadConnection(connection)
	sentCounters := z.packets.computeTotals()
	end := z.packets.lastPacketTime
	isEstablished := connection.proto == flow.TCP && connection.reply == replyAccepted
	if isEstablished && connection.closeMode <= closeByServer {
		end -= stackLatency // Zeek's duration excludes the last ACK
	}

	row := &z.row
	row.appendMillionths(z.toUnixMicros(connection.start))
	z.appendUID()
	sourcePort := connection.sourcePort
	destinationPort := connection.destinationPort
	if connection.proto == flow.ICMP {
		sourcePort = 8
		destinationPort = 0 // echo request and reply
	}
	if connection.wireProto() == flow.ICMPv6 {
		sourcePort = 128
		destinationPort = 129
	}
	row.appendFamilyAddress(connection.client.addr, connection.isIPv6)
	row.appendInt(int64(sourcePort))
	row.appendFamilyAddress(connection.server.addr, connection.isIPv6)
	row.appendInt(int64(destinationPort))
	row.appendString(connection.proto.String())
	if connection.service != "" && sentCounters[fromClient].payload > 0 {
		row.appendString(connection.service)
	} else {
		row.appendString("-")
	}
	if end > connection.start {
		row.appendMillionths(z.toUnixMicros(end) - z.toUnixMicros(connection.start))
		row.appendInt(sentCounters[fromClient].payload)
		row.appendInt(sentCounters[fromServer].payload)
	} else {
		row.appendString("-\t-\t-")
	}
	row.appendString(deriveZeekState(connection, sentCounters[fromServer].packets > 0))
	row.appendString(formatZeekBool(!connection.client.isExternal()))
	row.appendString(formatZeekBool(!connection.server.isExternal()))
	row.appendString("0")
	z.appendHistory(connection)
	for _, side := range sentCounters {
		row.appendInt(side.packets)
		row.appendInt(side.bytes)
	}
	row.appendString("-")
	switch {
	case !z.includeLabels:
	case connection.label == "":
		row.appendString(benignLabel + "\t-")
	default:
		row.appendString("Malicious")
		row.appendString(string(connection.label))
	}
	z.enqueueRow(end)
}

func (z *zeekEncoder) appendUID() {
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	z.serial++
	uid := [17]byte{'C'}
	bits := hash64(z.serial)
	for i := 1; i < len(uid); i++ {
		if i == 9 {
			bits = hash64(^z.serial)
		}
		uid[i] = digits[bits&0xff*uint64(len(digits))>>8]
		bits >>= 8
	}
	z.row.text = append(append(z.row.text, uid[:]...), '\t')
}

// appendHistory appends Zeek's history field: a letter for the first packet of each type from
// each side, in upper case for the client.
func (z *zeekEncoder) appendHistory(connection *conn) {
	if connection.proto == flow.ICMP {
		z.row.appendString("-")
		return
	}
	first := len(z.row.text)
	for i := range z.packets.activeTrains() {
		train := &z.packets.trains[i]
		letter := byte('A')
		switch {
		case train.payloadBytes > 0:
			letter = 'D'
		case train.flags == flow.SYN:
			letter = 'S'
		case train.flags&flow.SYN != 0:
			letter = 'H'
		case train.flags&flow.FIN != 0:
			letter = 'F'
		case train.flags&flow.RST != 0:
			letter = 'R'
		}
		if train.side == fromServer {
			letter += 'a' - 'A'
		}
		if !slices.Contains(z.row.text[first:], letter) {
			z.row.text = append(z.row.text, letter)
		}
	}
	z.row.appendString("")
}

func deriveZeekState(connection *conn, hasReply bool) string {
	switch {
	case connection.proto == flow.ICMP, connection.isMidstream && connection.closeMode == closeNever:
		return "OTH"
	case !hasReply:
		return "S0"
	case connection.proto == flow.UDP:
		return "SF"
	case connection.reply == replyReset:
		return "REJ"
	case connection.closeMode == closeByReset:
		return "RSTO"
	case connection.closeMode == closeNever, connection.reply == replyHalfOpen:
		return "S1"
	}
	return "SF"
}

func formatZeekBool(value bool) string {
	if value {
		return "T"
	}
	return "F"
}
