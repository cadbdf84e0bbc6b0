// Package dissect extracts names from packets: DNS messages, TLS server names and HTTP hosts.
package dissect

import (
	"bytes"
	"slices"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/packet"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Dissector extracts the names from the packets of one capture. The zero value is ready to use. It
// is not safe for concurrent use.
type Dissector struct {
	// output is a scratch buffer. Its skip counts are unused, because captures count frames.
	output  source.Output
	answers source.DNSAnswers
	hellos  helloReassembler
}

// AppendNames appends the name records of decoded to records. timestamp is in Unix nanoseconds.
func (d *Dissector) AppendNames(records []flow.NameRecord, decodedPacket *packet.Packet, timestamp, frameNumber int64) []flow.NameRecord {
	if len(decodedPacket.Data) == 0 || decodedPacket.FragmentOffset > 0 || decodedPacket.Proto != flow.TCP && decodedPacket.Proto != flow.UDP {
		return records
	}
	newEvent := func() flow.NameEvent {
		return flow.NameEvent{
			Kind: flow.ServerName, Time: timestamp, Line: frameNumber,
			Client: decodedPacket.Src, ClientPort: decodedPacket.SrcPort, Server: decodedPacket.Dst, ServerPort: decodedPacket.DstPort,
		}
	}
	d.output.NameRecords = records
	switch {
	case decodedPacket.SrcPort == flow.DNSPort || decodedPacket.DstPort == flow.DNSPort:
		d.addDNSMessage(newEvent(), decodedPacket)
	case decodedPacket.Proto == flow.UDP:
	case isHTTPRequest(decodedPacket.Data):
		d.addHTTPRequest(newEvent(), decodedPacket.Data)
	default:
		if serverName := d.hellos.findServerName(decodedPacket); serverName != nil {
			d.output.AddServerName(newEvent(), serverName)
		}
	}
	return d.output.NameRecords
}

// addDNSMessage adds a standard query or its response. A truncated response keeps its complete answers.
func (d *Dissector) addDNSMessage(event flow.NameEvent, decodedPacket *packet.Packet) {
	const lengthPrefixSize = 2
	message := decodedPacket.Data
	if decodedPacket.Proto == flow.TCP {
		message = message[min(lengthPrefixSize, len(message)):]
	}
	var parser dnsmessage.Parser
	header, err := parser.Start(message)
	if err != nil || header.OpCode != 0 {
		return
	}
	question, err := parser.Question()
	if err != nil || question.Class != dnsmessage.ClassINET {
		return
	}
	d.answers.Reset()
	event.Kind = flow.DNSQuery
	if header.Response {
		event.Kind = flow.DNSResponse
		event.SwapEndpoints()
		event.Status = convertStatus(header.RCode)
		if parser.SkipAllQuestions() == nil {
			d.readAnswers(&parser)
		}
	}
	d.output.AddDNSMessage(event, question.Name.Data[:question.Name.Length], &d.answers)
}

func convertStatus(code dnsmessage.RCode) flow.DNSStatus {
	switch code {
	case dnsmessage.RCodeSuccess:
		return flow.DNSNoError
	case dnsmessage.RCodeNameError:
		return flow.DNSNotFound
	}
	return flow.DNSUnknown
}

func (d *Dissector) readAnswers(parser *dnsmessage.Parser) {
	const typeNull dnsmessage.Type = 10
	for {
		header, err := parser.AnswerHeader()
		if err != nil {
			return
		}
		resource, err := parser.UnknownResource()
		if err != nil {
			return
		}
		switch data := resource.Data; {
		case header.Type == dnsmessage.TypeA && len(data) == 4:
			d.answers.AddAddress(flow.AddrFrom4([4]byte(data)))
		case header.Type == dnsmessage.TypeAAAA && len(data) == len(flow.Addr{}):
			d.answers.AddAddress(flow.Addr(data))
		case header.Type == dnsmessage.TypeTXT, header.Type == typeNull:
			d.answers.AddData(len(data))
		}
	}
}

// httpMethods are those of RFC 9110 and PATCH, each with the space that follows it.
var httpMethods = []string{"GET ", "POST ", "CONNECT ", "HEAD ", "PUT ", "OPTIONS ", "DELETE ", "PATCH ", "TRACE "}

func isHTTPRequest(data []byte) bool {
	if len(data) < len("GET / HTTP/1.0") || data[0] < 'C' || data[0] > 'T' {
		return false
	}
	return slices.ContainsFunc(httpMethods, func(method string) bool { return string(data[:len(method)]) == method })
}

// addHTTPRequest adds the request that starts data. It reads only complete lines, so that a snap
// length cannot shorten a name.
func (d *Dissector) addHTTPRequest(event flow.NameEvent, data []byte) {
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	requestLine, headers, _ := bytes.Cut(data, []byte("\n"))
	words := bytes.Fields(requestLine)
	if len(words) != 3 || !bytes.HasPrefix(words[2], []byte("HTTP/1.")) {
		return
	}
	var host []byte
	for line := range bytes.Lines(headers) {
		name, value, isHeader := bytes.Cut(line, []byte(":"))
		if !isHeader {
			break
		}
		if bytes.EqualFold(name, []byte("Host")) {
			host = bytes.TrimSpace(value)
			break
		}
	}
	d.output.AddHTTPRequest(event, words[0], words[1], host)
}
