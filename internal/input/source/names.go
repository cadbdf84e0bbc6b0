package source

import (
	"bytes"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// maxNameBytes is the longest DNS name, with every byte escaped in four characters.
	maxNameBytes = 4 * 255
	// maxAnswers is about the number of addresses that fit in an unfragmented response.
	maxAnswers = 64
)

// localNamePorts are those of NetBIOS, multicast DNS and LLMNR, whose names are not in the DNS.
var localNamePorts = []uint16{137, 5353, 5355}

// NewNameEvent returns an event with the time, line and endpoints of connection.
func NewNameEvent(connection *flow.Flow, kind flow.NameKind) flow.NameEvent {
	return flow.NameEvent{
		Time:       connection.Start,
		Line:       connection.Line,
		Client:     connection.Src,
		Server:     connection.Dst,
		ClientPort: connection.SrcPort,
		ServerPort: connection.DstPort,
		Kind:       kind,
	}
}

// ParseDNSStatus converts a response code, as a mnemonic or a number.
func ParseDNSStatus(code []byte) flow.DNSStatus {
	switch {
	case string(code) == "0", bytes.EqualFold(code, []byte("NOERROR")):
		return flow.DNSNoError
	case string(code) == "3", bytes.EqualFold(code, []byte("NXDOMAIN")):
		return flow.DNSNotFound
	}
	return flow.DNSUnknown
}

// DNSAnswers collects the answer section of one response. It is reusable after Reset.
type DNSAnswers struct {
	addresses []flow.Addr
	dataBytes int
}

// Reset removes all answers.
func (a *DNSAnswers) Reset() { *a = DNSAnswers{addresses: a.addresses[:0]} }

// AddAddress adds an A or AAAA record.
func (a *DNSAnswers) AddAddress(address flow.Addr) {
	if len(a.addresses) < maxAnswers {
		a.addresses = append(a.addresses, address)
	}
}

// AddData adds a TXT or NULL record of byteCount bytes.
func (a *DNSAnswers) AddData(byteCount int) { a.dataBytes += byteCount }

// AddText adds a record whose type mnemonic and value are text. It ignores other types than A,
// AAAA, TXT and NULL.
func (a *DNSAnswers) AddText(recordType, value []byte) {
	switch string(recordType) {
	case "TXT", "NULL":
		a.AddData(len(value))
	case "A", "AAAA":
		address, err := netip.ParseAddr(string(value))
		if err == nil {
			a.AddAddress(flow.AddrFrom(address))
		}
	}
}

// AddDNSMessage adds a query or response for name and its addresses, or counts it as skipped.
func (o *Output) AddDNSMessage(event flow.NameEvent, name []byte, answers *DNSAnswers) {
	if slices.Contains(localNamePorts, event.ServerPort) {
		o.CountIgnored("local name service query", 1)
		return
	}
	normalizedText := NormalizeName(name)
	if normalizedText == "" {
		o.CountIgnored("DNS record without a name", 1)
		return
	}
	event.DataBytes = uint16(min(answers.dataBytes, math.MaxUint16))
	o.NameRecords = append(o.NameRecords, flow.NameRecord{NameEvent: event, Name: normalizedText})
	for _, address := range answers.addresses {
		answer := flow.NameEvent{Kind: flow.DNSAnswer, Time: event.Time, Line: event.Line, Client: event.Client, Server: address, Scope: event.Scope}
		o.NameRecords = append(o.NameRecords, flow.NameRecord{NameEvent: answer, Name: normalizedText})
	}
}

// AddServerName adds the host name, with an optional port, that a connection's client sent. It
// counts anything else, such as an address, as skipped.
func (o *Output) AddServerName(event flow.NameEvent, host []byte) {
	host, _, _ = bytes.Cut(host, []byte(":"))
	name := NormalizeName(host)
	lastLabel := name[strings.LastIndexByte(name, '.')+1:]
	if strings.Trim(lastLabel, "0123456789") == "" || strings.Contains(name, `\`) {
		o.CountIgnored("TLS or HTTP record without a host name", 1)
		return
	}
	o.NameRecords = append(o.NameRecords, flow.NameRecord{NameEvent: event, Name: name})
}

// AddHTTPRequest adds the host of a request. A CONNECT request or an absolute target addresses a
// proxy, which obeys the target and ignores the Host header (RFC 9112, section 3.2).
func (o *Output) AddHTTPRequest(event flow.NameEvent, method, target, host []byte) {
	event.Kind = flow.ServerName
	authority, isAbsolute := bytes.CutPrefix(target, []byte("http://"))
	if isAbsolute || bytes.EqualFold(method, []byte("CONNECT")) {
		event.Kind = flow.ProxyTarget
		authority, _, _ = bytes.Cut(authority, []byte("/"))
		if len(authority) > 0 {
			host = authority[bytes.LastIndexByte(authority, '@')+1:]
		}
	}
	o.AddServerName(event, host)
}

// NormalizeName returns name in lower case and without a final dot. It escapes each byte that no
// host name contains as \DDD (RFC 1035, section 5.1), so that the result is inert in every output.
func NormalizeName(name []byte) string {
	name = bytes.TrimSuffix(name, []byte("."))
	var buffer [256]byte
	normalizedBytes := buffer[:0]
	for _, char := range name {
		switch {
		case len(normalizedBytes) >= maxNameBytes:
			return ""
		case 'a' <= char && char <= 'z', '0' <= char && char <= '9', char == '.', char == '-', char == '_', char == '\\':
			normalizedBytes = append(normalizedBytes, char)
		case 'A' <= char && char <= 'Z':
			normalizedBytes = append(normalizedBytes, char-'A'+'a')
		default:
			normalizedBytes = fmt.Appendf(normalizedBytes, `\%03d`, char)
		}
	}
	return string(normalizedBytes)
}

// finalizeNameRecords filters the name records of batch by period, and counts them. An answer is
// part of the record before it.
func (o *Output) finalizeNameRecords(batch *flow.Batch, options *Options) {
	since := toUnixNanos(options.Since, math.MinInt64)
	until := toUnixNanos(options.Until, math.MaxInt64)
	batch.NameRecords = slices.DeleteFunc(batch.NameRecords, func(record flow.NameRecord) bool {
		isOutside := record.Time < since || record.Time >= until
		switch {
		case record.Kind == flow.DNSAnswer:
		case isOutside:
			o.CountIgnored(reasonOutsidePeriod, 1)
		default:
			o.NameCount++
		}
		return isOutside
	})
}
