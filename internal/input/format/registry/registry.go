// Package registry lists the input formats.
package registry

import (
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/input/format/argus"
	"github.com/flowsieve/flowsieve/internal/input/format/aws"
	"github.com/flowsieve/flowsieve/internal/input/format/azure"
	"github.com/flowsieve/flowsieve/internal/input/format/capture"
	"github.com/flowsieve/flowsieve/internal/input/format/cic"
	"github.com/flowsieve/flowsieve/internal/input/format/cloudwatch"
	"github.com/flowsieve/flowsieve/internal/input/format/dataset"
	"github.com/flowsieve/flowsieve/internal/input/format/delimited"
	"github.com/flowsieve/flowsieve/internal/input/format/eventlog"
	"github.com/flowsieve/flowsieve/internal/input/format/gcp"
	"github.com/flowsieve/flowsieve/internal/input/format/jsonlog"
	"github.com/flowsieve/flowsieve/internal/input/format/kdd"
	"github.com/flowsieve/flowsieve/internal/input/format/keyvalue"
	"github.com/flowsieve/flowsieve/internal/input/format/native"
	"github.com/flowsieve/flowsieve/internal/input/format/netflow"
	"github.com/flowsieve/flowsieve/internal/input/format/nfdump"
	"github.com/flowsieve/flowsieve/internal/input/format/parquet"
	"github.com/flowsieve/flowsieve/internal/input/format/route53"
	"github.com/flowsieve/flowsieve/internal/input/format/suricata"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/format/wrapper"
	"github.com/flowsieve/flowsieve/internal/input/format/zeek"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// All returns the formats in detection order: those with a magic number, then JSON, then
// key=value lines and delimited text, with the generic table last.
func All() []source.Format {
	formats := []source.Format{
		capture.Pcap,
		capture.Pcapng,
		netflow.Format,
		parquet.Format{Dialects: Dialects()},
		wrapper.Format{IsFlowLog: isFlowLog, SearchExportsOnly: true},
		azure.Format{},
		gcp.Format{},
		cloudwatch.Format{},
		suricata.Format{},
		route53.Format{},
		wrapper.Format{IsFlowLog: isFlowLog},
		jsonlog.Format{Dialects: Dialects()},
		keyvalue.Format{Dialects: productDialects},
	}
	for _, dialect := range Dialects() {
		formats = append(formats, dialectFormat{delimited.Format{Dialect: dialect}})
	}
	return formats
}

// productDialects lists every dialect but the generic table, in detection order.
var productDialects = slices.Concat([]*tabular.Dialect{
	zeek.Dialect,
	native.Dialect,
	aws.Dialect,
	gcp.Dialect,
	cic.Dialect,
	kdd.Dialect,
	nfdump.Dialect,
	argus.BotIoT,
	argus.Dialect,
	dataset.NetFlow,
	dataset.LUFlow,
}, eventlog.Dialects)

// Dialects returns the table dialects in detection order. The last matches any table with
// numeric columns.
func Dialects() []*tabular.Dialect { return append(slices.Clip(productDialects), dataset.Table) }

// isFlowLog reports whether head is text in a format other than the generic table.
func isFlowLog(head []byte, options *source.Options) bool {
	canRead := func(format source.Format) bool { return format.CanRead(head, options) }
	if jsonlog.IsJSON(head) {
		return jsonlog.Format{Dialects: productDialects}.MatchesDialect(head) ||
			slices.ContainsFunc([]source.Format{azure.Format{}, gcp.Format{}, suricata.Format{}, route53.Format{}}, canRead)
	}
	return canRead(keyvalue.Format{Dialects: productDialects}) ||
		slices.ContainsFunc(productDialects, func(dialect *tabular.Dialect) bool { return canRead(delimited.Format{Dialect: dialect}) })
}

// dialectFormat reads a dialect as delimited text. If --input names the dialect, it also reads
// Parquet, JSON and key=value lines.
type dialectFormat struct{ delimited.Format }

// Read implements [source.Format].
func (f dialectFormat) Read(ctx context.Context, input *source.Input) error {
	if input.Options.FormatName != "" {
		dialects := slices.DeleteFunc(Dialects(), func(dialect *tabular.Dialect) bool { return dialect.Name != f.Name() })
		for _, format := range []source.Format{parquet.Format{Dialects: dialects}, jsonlog.Format{Dialects: dialects}, keyvalue.Format{Dialects: dialects}} {
			if format.CanRead(input.Head(), input.Options) {
				return format.Read(ctx, input)
			}
		}
	}
	return f.Format.Read(ctx, input)
}
