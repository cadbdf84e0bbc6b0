// Package cloudwatch reads VPC flow logs and Route 53 Resolver query logs from CloudWatch Logs:
// subscription payloads for Firehose, Kinesis or Lambda, AWS CLI output and console exports.
package cloudwatch

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/valyala/fastjson"

	"github.com/flowsieve/flowsieve/internal/input/format/aws"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/jsonlog"
	"github.com/flowsieve/flowsieve/internal/input/format/route53"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Format reads log events whose messages are flow log records.
type Format struct{}

// Name implements [source.Format].
func (Format) Name() string { return "cloudwatch" }

// CanRead implements [source.Format].
func (Format) CanRead(head []byte, _ *source.Options) bool {
	const base64GzipMagic = `"H4sI`
	return isListing(head) || jsonlog.IsJSON(head, "logEvents") || jsonlog.IsJSON(head, "message", "ingestionTime") ||
		jsonlog.IsJSON(head, "data") && bytes.Contains(head, []byte(base64GzipMagic)) ||
		(jsonlog.IsJSON(head, "message") || jsonlog.IsJSON(head, "@message")) && bytes.Contains(head, []byte(" eni-"))
}

// Read implements [source.Format].
func (Format) Read(ctx context.Context, input *source.Input) (err error) {
	var lastMapping atomic.Pointer[tabular.Mapping]
	var formatError atomic.Pointer[error]
	newDecoder := func() *decoder {
		return &decoder{options: input.Options, parsers: make(map[int]*tabular.Parser), lastMapping: &lastMapping, formatError: &formatError}
	}
	if isListing(input.Head()) {
		err = readListing(ctx, input, newDecoder)
	} else {
		log := jsonlog.Log{
			RecordDescription: "VPC flow log events",
			ListKeys:          []string{"logEvents", "events", "Records", "records", "results"},
		}
		log.NewDecoder = func() jsonlog.Decoder { return newDecoder().decode }
		err = log.Read(ctx, input)
	}
	input.Format = aws.Dialect.Name
	if mapping := lastMapping.Load(); mapping != nil {
		input.Advice = aws.Dialect.Advice(mapping)
	} else if cause := formatError.Load(); err == nil && cause != nil {
		return *cause
	}
	return err
}

type decoder struct {
	options *source.Options
	// parsers caches one parser per field count.
	parsers map[int]*tabular.Parser
	row     cell.Row
	// lastMapping is the latest mapping created for a record. formatError is the first error from
	// inferring a record's columns.
	lastMapping *atomic.Pointer[tabular.Mapping]
	formatError *atomic.Pointer[error]

	// inPayload is set while scanner is decoding a payload.
	inPayload  bool
	scanner    fastjson.Scanner
	payload    bytes.Buffer
	gzipReader gzip.Reader

	queryParser fastjson.Parser
	queries     route53.Decoder
}

func (d *decoder) decode(event *fastjson.Value, output *jsonlog.Output) error {
	for _, key := range []string{"message", "@message"} {
		if message := event.GetStringBytes(key); message != nil {
			return d.decodeMessage(message, output.Output, output.NextLine)
		}
	}
	if field := event.GetStringBytes("field"); field != nil { // a cell of a Logs Insights result
		if string(field) != "@message" {
			return nil
		}
		return d.decodeMessage(event.GetStringBytes("value"), output.Output, output.NextLine)
	}
	for _, path := range [][]string{{"awslogs", "data"}, {"kinesis", "data"}, {"data"}, {"Data"}} {
		if data := event.GetStringBytes(path...); data != nil && !d.inPayload {
			return d.decodePayload(data, output)
		}
	}
	output.CountIgnored("event of another log", 1)
	return nil
}

// maxPayloadBytes is ten times CloudWatch's maximum batch size.
const maxPayloadBytes = 10 << 20

// decodePayload decodes a subscription payload, which is base64-encoded gzip.
func (d *decoder) decodePayload(data []byte, output *jsonlog.Output) error {
	d.payload.Reset()
	err := d.gzipReader.Reset(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(data)))
	if err == nil {
		_, err = d.payload.ReadFrom(io.LimitReader(&d.gzipReader, maxPayloadBytes+1))
	}
	switch {
	case err != nil:
		output.SkipMalformed(output.NextLine(), "bad payload", "data", data)
		return nil
	case d.payload.Len() > maxPayloadBytes:
		return errors.New("a decompressed payload exceeds the limit of 10 MiB")
	}
	d.inPayload = true
	defer func() { d.inPayload = false }()
	return output.Decode(&d.scanner, d.payload.Bytes())
}

// decodeMessage parses one message. It calls nextLine once if the message is a flow record,
// valid or malformed.
func (d *decoder) decodeMessage(message []byte, output *source.Output, nextLine func() int64) error {
	if bytes.HasPrefix(message, []byte("CWL CONTROL MESSAGE")) {
		output.CountIgnored("CONTROL_MESSAGE", 1)
		return nil
	}
	if bytes.Contains(message, []byte(`"query_timestamp"`)) {
		d.decodeQuery(message, output, nextLine())
		return nil
	}
	d.row.SplitLenient(cell.Trim(message), ' ', '"')
	parser := d.parsers[d.row.Len()]
	if parser == nil {
		var err error
		parser, err = d.newParser(output, nextLine)
		if parser == nil {
			return err
		}
	}
	parser.Row, d.row = d.row, parser.Row
	return parser.ParseRow(output, nextLine())
}

// decodeQuery parses a message of a Route 53 Resolver query log.
func (d *decoder) decodeQuery(message []byte, output *source.Output, line int64) {
	entry, err := d.queryParser.ParseBytes(message)
	if err != nil {
		output.SkipMalformed(line, "bad JSON", "message", message)
		return
	}
	d.queries.DecodeQuery(entry, line, output)
}

// newParser returns a parser for records with the current row's field count. If the format is
// unknown, it counts the row as skipped and returns nil.
func (d *decoder) newParser(output *source.Output, nextLine func() int64) (*tabular.Parser, error) {
	cells := d.row.Strings()
	if len(cells) < 2 {
		output.CountIgnored("event of another log", 1)
		return nil, nil
	}
	names, err := aws.Dialect.InferColumns(cells, d.options)
	switch {
	case err != nil:
		d.formatError.CompareAndSwap(nil, &err)
		output.SkipMalformed(nextLine(), "fields of no known format (see --aws-format)", "message", []byte(strings.Join(cells, " ")))
		return nil, nil
	case names == nil:
		output.CountIgnored("event of another log", 1)
		return nil, nil
	}
	mapping, err := aws.Dialect.NewMapping(tabular.NewHeader(names), d.options)
	if err != nil {
		return nil, err
	}
	d.lastMapping.Store(mapping)
	d.parsers[len(cells)] = mapping.AcquireParser()
	return d.parsers[len(cells)], nil
}
