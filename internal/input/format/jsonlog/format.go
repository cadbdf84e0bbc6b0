package jsonlog

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Format is the [source.Format] for tables with one JSON object per row, such as Zeek's JSON
// logs and flowsieve's own output. The keys are the column names, and nested keys are joined with dots.
type Format struct{ Dialects []*tabular.Dialect }

// Name implements [source.Format].
func (Format) Name() string { return "json" }

// CanRead implements [source.Format]. It accepts any JSON, so that Read can report a specific
// error.
func (Format) CanRead(head []byte, _ *source.Options) bool {
	return IsJSON(head) || emptyListPattern.Match(head)
}

// emptyListPattern matches the output of the cloud CLIs when no entry matches.
var emptyListPattern = regexp.MustCompile(`^\s*(\[\s*\]\s*$|\{\s*"(events|records|entries|results)"\s*:\s*\[\s*\])`)

// MatchesDialect reports whether the JSON in head matches one of Dialects.
func (f Format) MatchesDialect(head []byte) bool {
	_, header := inferSchema(head, nil, nil)
	return slices.ContainsFunc(f.Dialects, func(dialect *tabular.Dialect) bool { return dialect.Matches(header) })
}

// Read implements [source.Format].
func (f Format) Read(ctx context.Context, input *source.Input) error {
	columns, header := inferSchema(input.Head(), nil, nil)
	if header.FindColumn("path") >= 0 && header.FindColumn("ts") >= 0 || header.CountColumns("ts", "uid") == 2 {
		header.LogName = tabular.JSONLogName
	}
	dialect := f.selectDialect(header, columns.isNested(), input.Options)
	switch {
	case emptyListPattern.Match(input.Head()):
		return fmt.Errorf("the file %w: the JSON list is empty", source.ErrNoFlows)
	case len(header.Sample) == 0 && len(input.Head()) < source.HeadSize:
		return errors.New("the JSON is malformed or truncated, or contains no object")
	case len(header.Sample) == 0:
		return fmt.Errorf("the file %w: unknown JSON format, with no complete object in the first %d KiB", source.ErrUnknownFields, source.HeadSize>>10)
	case dialect == nil:
		return fmt.Errorf("the file %w: unknown JSON format with keys %q; if it has flows, map its keys with --columns",
			source.ErrUnknownFields, header.Names[:min(8, len(header.Names))])
	}
	logName := header.LogName
	optional := dialect.ListOptionalKeys()
	if logName != "" && header.FindColumn("path") >= 0 { // in a combined Zeek stream, the first conn record may come after the head
		optional = slices.Concat(optional, connKeys)
	}
	for _, keys := range nameLogKeys {
		if logName != "" && header.FindColumn("path", tabular.NormalizeName(keys[0])) >= 0 {
			optional = slices.Concat(optional, keys)
		}
	}
	var isUsed func(name string) bool
	if columns.isNested() { // the flat scanner needs every key
		isUsed = dialect.NewColumnSelector(input.Options)
	}
	columns, header = inferSchema(input.Head(), header.FindMissing(optional), isUsed)
	header.LogName = logName
	mapping, err := dialect.NewMapping(header, input.Options)
	if err != nil {
		return err
	}
	if err := mapping.DescribeInput(input); err != nil {
		return err
	}
	table := Table{columns: columns, mapping: mapping}
	if logName != "" && !dialect.IsEventLog {
		table.rowFilter = newZeekFilter(header)
	}
	return (&Log{RecordDescription: "flows", NewDecoder: table.NewDecoder, newFastPath: table.newFastPath}).Read(ctx, input)
}

// selectDialect returns the dialect of header, or nil. Most JSON files are not tables, so nested
// or single documents are a feature table only if options names their columns.
func (f Format) selectDialect(header *tabular.Header, isNested bool, options *source.Options) *tabular.Dialect {
	index := slices.IndexFunc(f.Dialects, func(dialect *tabular.Dialect) bool { return dialect.Matches(header) })
	switch {
	case index >= 0 && (f.Dialects[index].Features == nil || !isNested && len(header.Sample) > 1):
		return f.Dialects[index]
	case header.HasEndpoints(options):
		return tabular.EventLog
	case index >= 0 && (len(options.Columns) > 0 || options.LabelColumn != ""):
		return f.Dialects[index]
	}
	return nil
}

var connKeys = strings.Fields("id.orig_h id.orig_p id.resp_h id.resp_p proto conn_state orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes")

// nameLogKeys lists the keys that are read from Zeek's dns, ssl and http logs. Only the first of
// each is in every record.
var nameLogKeys = [][]string{
	{"trans_id", "query", "rcode_name", "answers"},
	{"established", "server_name"},
	{"trans_depth", "method", "host", "uri"},
}

// newZeekFilter returns a filter that separates conn, dns, ssl and http records from other Zeek
// logs, which log shippers write to the same stream.
func newZeekFilter(header *tabular.Header) func(*cell.Row) bool {
	path := slices.Index(header.Names, "_path")
	markerColumns := []int{header.FindColumn("connstate"), header.FindColumn("origpkts"), header.FindColumn("origbytes")}
	for _, key := range []string{"transid", "query", "established", "servername", "transdepth"} {
		markerColumns = append(markerColumns, header.FindColumn(key))
	}
	return func(row *cell.Row) bool {
		if logName := row.Text(path); len(logName) > 0 {
			return slices.Contains([]string{"conn", "dns", "ssl", "http"}, cell.UnsafeString(logName))
		}
		return slices.ContainsFunc(markerColumns, func(column int) bool { return column >= 0 && len(row.Cell(column)) > 0 })
	}
}

func (c *Columns) isNested() bool {
	return slices.ContainsFunc(c.root.children, func(node pathNode) bool { return node.children != nil })
}

// inferSchema creates a column for each of extraKeys, and for each key in the documents of head
// that isUsed accepts. A nil isUsed accepts all.
func inferSchema(head []byte, extraKeys []string, isUsed func(name string) bool) (*Columns, *tabular.Header) {
	columns := new(Columns)
	forEachObject(head, func(object *fastjson.Value) { columns.addObjectPaths(nil, object.GetObject(), isUsed) })
	for _, key := range extraKeys {
		columns.addPath([]string{key})
		columns.addPath(strings.Split(key, "."))
	}
	header := tabular.NewHeader(columns.Names)
	var row cell.Row
	extractor := columns.newRowExtractor()
	forEachObject(head, func(object *fastjson.Value) {
		extractor.fillRow(&row, object)
		header.Sample = append(header.Sample, row.Strings())
	})
	return columns, header
}

func (c *Columns) addObjectPaths(path []string, object *fastjson.Object, isUsed func(name string) bool) {
	object.Visit(func(key []byte, value *fastjson.Value) {
		switch path := append(path, string(key)); {
		case len(c.Names) > cell.MaxCells:
		case value.Type() == fastjson.TypeObject:
			c.addObjectPaths(path, value.GetObject(), isUsed)
		case isUsed == nil || isUsed(strings.Join(path, ".")):
			c.addPath(path)
		}
	})
}

// forEachObject calls visit for each valid object in head.
func forEachObject(head []byte, visit func(*fastjson.Value)) {
	var scanner fastjson.Scanner
	spans, _ := newFramer(head, nil).appendSpans(nil, head, true)
	for _, document := range spans {
		scanner.InitBytes(head[document.start:document.end])
		for scanner.Next() {
			if scanner.Value().Type() == fastjson.TypeObject {
				visit(scanner.Value())
			}
		}
	}
}
