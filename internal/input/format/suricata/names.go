package suricata

import (
	"github.com/valyala/fastjson"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/jsonlog"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// nameDecoder decodes dns, tls, quic and http events. It is not safe for concurrent use.
type nameDecoder struct {
	timeParser cell.TimeParser
	answers    source.DNSAnswers
}

func isNameEvent(eventType string) bool {
	return eventType == "dns" || eventType == "tls" || eventType == "quic" || eventType == "http"
}

func (d *nameDecoder) decodeEvent(eventType string, document *fastjson.Value, output *jsonlog.Output) {
	event := flow.NameEvent{
		Kind:       flow.ServerName,
		Line:       output.NextLine(),
		ClientPort: uint16(document.GetUint("src_port")),
		ServerPort: uint16(document.GetUint("dest_port")),
	}
	var err error
	event.Time, err = d.timeParser.ParseTime(document.GetStringBytes("timestamp"))
	hasAddresses := cell.ParseAddr(&event.Client, document.GetStringBytes("src_ip")) &&
		cell.ParseAddr(&event.Server, document.GetStringBytes("dest_ip"))
	if err != nil || !hasAddresses {
		output.SkipMalformed(event.Line, "no time or address", "", nil)
		return
	}
	details := document.Get(eventType)
	switch eventType {
	case "dns":
		d.decodeDNS(event, details, output.Output)
	case "http":
		output.AddHTTPRequest(event, details.GetStringBytes("http_method"), details.GetStringBytes("url"), details.GetStringBytes("hostname"))
	default:
		output.AddServerName(event, details.GetStringBytes("sni"))
	}
}

// decodeDNS decodes versions 1 to 3 of the dns object.
func (d *nameDecoder) decodeDNS(event flow.NameEvent, dns *fastjson.Value, output *source.Output) {
	name := dns.GetStringBytes("queries", "0", "rrname")
	if name == nil {
		name = dns.GetStringBytes("rrname")
	}
	d.answers.Reset()
	event.Kind = flow.DNSQuery
	// A version 3 request has an rcode too, which means nothing.
	if messageType := string(dns.GetStringBytes("type")); messageType == "answer" || messageType == "response" {
		event.Kind = flow.DNSResponse
		event.Status = source.ParseDNSStatus(dns.GetStringBytes("rcode"))
		d.readAnswers(dns)
		// Version 3 logs the responder as the source, and so did some releases with version 1.
		if messageType == "response" || event.ClientPort == flow.DNSPort && event.ServerPort != flow.DNSPort {
			event.SwapEndpoints()
		}
	}
	output.AddDNSMessage(event, name, &d.answers)
}

// readAnswers reads the detailed list, or else the grouped lists, or version 1's single answer.
func (d *nameDecoder) readAnswers(dns *fastjson.Value) {
	detailedValues := dns.GetArray("answers")
	for _, answer := range detailedValues {
		d.answers.AddText(answer.GetStringBytes("rrtype"), answer.GetStringBytes("rdata"))
	}
	if len(detailedValues) > 0 {
		return
	}
	dns.GetObject("grouped").Visit(func(recordType []byte, values *fastjson.Value) {
		for _, value := range values.GetArray() {
			d.answers.AddText(recordType, value.GetStringBytes())
		}
	})
	d.answers.AddText(dns.GetStringBytes("rrtype"), dns.GetStringBytes("rdata"))
}
