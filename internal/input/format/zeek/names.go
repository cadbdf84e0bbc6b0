package zeek

import (
	"bytes"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// The column keys of each field: Zeek's own, then those of Filebeat's Zeek module.
var (
	logNameKeys    = []string{"path", "stream"}
	queryKeys      = []string{"query", "zeekdnsquery"}
	statusKeys     = []string{"rcodename", "zeekdnsrcodename", "rcode"}
	answersKeys    = []string{"answers", "zeekdnsanswers"}
	serverNameKeys = []string{"servername", "zeeksslservername"}
	methodKeys     = []string{"method", "httprequestmethod"}
	targetKeys     = []string{"uri", "urloriginal"}
	hostKeys       = []string{"host", "urldomain"}

	// The keys of the fields that each log always sets, and no other log has.
	dnsKeys  = []string{"transid", "zeekdnstransid"}
	sslKeys  = []string{"established", "zeeksslestablished"}
	httpKeys = []string{"transdepth", "zeekhttptransdepth"}
)

// nameLogKind identifies a log that has names. Zero means none.
type nameLogKind uint8

const (
	dnsLog nameLogKind = iota + 1
	sslLog
	httpLog
)

var nameLogKinds = map[string]nameLogKind{"dns": dnsLog, "ssl": sslLog, "http": httpLog}

// identifyNameLog returns the kind of log for which hasField reports the distinctive fields.
func identifyNameLog(hasField func(keys []string) bool) nameLogKind {
	switch {
	case hasField(queryKeys) && (hasField(dnsKeys) || hasField(statusKeys) || hasField(answersKeys)):
		return dnsLog
	case hasField(serverNameKeys) || hasField(sslKeys):
		return sslLog
	case hasField(hostKeys) && (hasField(httpKeys) || hasField(methodKeys)):
		return httpLog
	}
	return 0
}

// findNameLog returns the kind of name log that header belongs to.
func findNameLog(header *tabular.Header) nameLogKind {
	hasZeekEndpoints := header.CountColumns("idorigh", "idresph") == 2
	hasFilebeatEndpoints := header.CountColumns("sourceip", "destinationip", "zeeksessionid") == 3
	switch {
	case !hasZeekEndpoints && !hasFilebeatEndpoints:
		return 0
	case header.LogName != "" && header.LogName != tabular.JSONLogName:
		return nameLogKinds[header.LogName]
	}
	return identifyNameLog(func(keys []string) bool { return header.FindColumn(keys...) >= 0 })
}

// nameReader converts the rows of dns, ssl and http logs. Its integers are column indexes, or -1.
type nameReader struct {
	header *tabular.Header
	// kind is the log of all rows, or 0 if it varies by row.
	kind                            nameLogKind
	logName, query, status, answers int
	serverName                      int
	method, target, host            int
	answerBuffer                    source.DNSAnswers
}

func newNameReader(header *tabular.Header, kind nameLogKind) *nameReader {
	return &nameReader{
		header:     header,
		kind:       kind,
		logName:    header.FindColumn(logNameKeys...),
		query:      header.FindColumn(queryKeys...),
		status:     header.FindColumn(statusKeys...),
		answers:    header.FindColumn(answersKeys...),
		serverName: header.FindColumn(serverNameKeys...),
		method:     header.FindColumn(methodKeys...),
		target:     header.FindColumn(targetKeys...),
		host:       header.FindColumn(hostKeys...),
	}
}

// readRow adds the name record of a row whose time and endpoints are in connection.
func (r *nameReader) readRow(connection *flow.Flow, row *cell.Row, output *source.Output) {
	getText := func(column int) []byte {
		text := row.Text(column)
		if cell.IsMissing(text) || slices.Contains(r.header.NullValues, cell.UnsafeString(text)) {
			return nil
		}
		return text
	}
	kind := r.kind
	if kind == 0 {
		kind = r.identifyRow(row)
	}
	switch {
	case kind == 0:
		output.CountIgnored("line of another log", 1)
	case !connection.HasTraits(flow.HasTime | flow.HasAddrs):
		output.SkipMalformed(connection.Line, "no time or address", "", nil)
	case kind == dnsLog:
		event := source.NewNameEvent(connection, flow.DNSQuery)
		event.Status = source.ParseDNSStatus(getText(r.status))
		parseAnswers(&r.answerBuffer, getText(r.answers))
		output.AddDNSMessage(event, getText(r.query), &r.answerBuffer)
	case kind == sslLog:
		output.AddServerName(source.NewNameEvent(connection, flow.ServerName), getText(r.serverName))
	default:
		output.AddHTTPRequest(source.NewNameEvent(connection, flow.ServerName), getText(r.method), getText(r.target), getText(r.host))
	}
}

// identifyRow returns the log of a row in a stream that combines several logs.
func (r *nameReader) identifyRow(row *cell.Row) nameLogKind {
	if logName := row.Text(r.logName); len(logName) > 0 {
		return nameLogKinds[string(logName)]
	}
	return identifyNameLog(func(keys []string) bool { return len(row.Text(r.header.FindColumn(keys...))) > 0 })
}

// parseAnswers parses a list in Zeek's, JSON's or Python's notation. Zeek logs no type per answer,
// and writes a TXT record as "TXT length text".
func parseAnswers(answers *source.DNSAnswers, list []byte) {
	answers.Reset()
	for element := range bytes.SplitSeq(list, []byte(",")) {
		element = bytes.Trim(element, `[]"' `)
		var address flow.Addr
		if text, isText := bytes.CutPrefix(element, []byte("TXT ")); isText {
			_, text, _ = bytes.Cut(text, []byte(" "))
			answers.AddData(len(text))
		} else if bytes.ContainsAny(element, ".:") && cell.ParseAddr(&address, element) {
			answers.AddAddress(address)
		}
	}
}
