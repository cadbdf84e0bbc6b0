// Package route53 reads the query logs of Amazon Route 53 Resolver. They have names but no flows,
// and VPC flow logs omit the traffic to that resolver.
package route53

import (
	"context"

	"github.com/valyala/fastjson"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/jsonlog"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Format reads the JSON documents that the resolver delivers to S3 or Firehose.
type Format struct{}

// Name implements [source.Format].
func (Format) Name() string { return "route53" }

// CanRead implements [source.Format].
func (Format) CanRead(head []byte, _ *source.Options) bool {
	return jsonlog.IsJSON(head, "query_timestamp", "query_name", "srcaddr")
}

// Read implements [source.Format].
func (Format) Read(ctx context.Context, input *source.Input) error {
	log := jsonlog.Log{RecordDescription: "Route 53 Resolver queries"}
	log.NewDecoder = func() jsonlog.Decoder {
		var decoder Decoder
		return func(document *fastjson.Value, output *jsonlog.Output) error {
			decoder.DecodeQuery(document, output.NextLine(), output.Output)
			return nil
		}
	}
	return log.Read(ctx, input)
}

// Decoder decodes log entries. The zero value is ready to use. It is not safe for concurrent use.
type Decoder struct {
	timeParser cell.TimeParser
	answers    source.DNSAnswers
}

// DecodeQuery adds the query in entry to output, or counts it as skipped.
func (d *Decoder) DecodeQuery(entry *fastjson.Value, line int64, output *source.Output) {
	getText := func(key string) string { return cell.UnsafeString(entry.GetStringBytes(key)) }
	timestamp, err := d.timeParser.ParseTime(entry.GetStringBytes("query_timestamp"))
	if err != nil {
		output.SkipMalformed(line, "bad time", "query_timestamp", entry.GetStringBytes("query_timestamp"))
		return
	}
	event := flow.NameEvent{
		Kind:       flow.DNSQuery,
		Time:       timestamp,
		Line:       line,
		ServerPort: flow.DNSPort,
		Scope:      flow.ScopeOf(getText("account_id"), getText("vpc_id")),
		Status:     source.ParseDNSStatus(entry.GetStringBytes("rcode")),
	}
	if !cell.ParseAddr(&event.Client, entry.GetStringBytes("srcaddr")) {
		output.SkipMalformed(line, "bad address", "srcaddr", entry.GetStringBytes("srcaddr"))
		return
	}
	d.answers.Reset()
	for _, answer := range entry.GetArray("answers") {
		d.answers.AddText(answer.GetStringBytes("Type"), answer.GetStringBytes("Rdata"))
	}
	output.AddDNSMessage(event, entry.GetStringBytes("query_name"), &d.answers)
}
