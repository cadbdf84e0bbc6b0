// Package kdd defines the dialect of NSL-KDD and KDD Cup 1999, which have the same 41 features.
package kdd

import (
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Dialect matches the data sets with or without a header.
var Dialect = &tabular.Dialect{
	Name:         "nsl-kdd",
	Matches:      matchesHeader,
	InferColumns: inferColumns,
	Fields:       map[tabular.Field][]string{tabular.Proto: {"protocoltype"}},
	Layer:        flow.PayloadBytes,
	// KDD Cup 1999 labels end with a period.
	NormalizeLabel: func(label string) string { return strings.TrimSuffix(label, ".") },
	Features:       describeFeatures,
}

var featureNames = strings.Fields(`duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot
	num_failed_logins logged_in num_compromised root_shell su_attempted num_root num_file_creations num_shells
	num_access_files num_outbound_cmds is_host_login is_guest_login count srv_count serror_rate srv_serror_rate
	rerror_rate srv_rerror_rate same_srv_rate diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count
	dst_host_same_srv_rate dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate
	dst_host_serror_rate dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate`)

// matchesHeader rejects one-hot encoded copies, which have many more columns and are read as
// generic tables.
func matchesHeader(header *tabular.Header) bool {
	matchCount := header.CountColumns(tabular.NewHeader(featureNames).Keys...)
	return matchCount >= len(featureNames)/4 && 4*matchCount >= 3*len(header.Keys)
}

func inferColumns(firstRow []string, options *source.Options) ([]string, error) {
	columnNames := slices.Concat(featureNames, []string{"label", "difficulty"})
	if len(firstRow) < len(featureNames) || len(firstRow) > len(columnNames) {
		return nil, nil
	}
	_, hasDuration := cell.Notation('.').ParseNumber([]byte(firstRow[0]))
	hasProtocol := slices.Contains([]string{"tcp", "udp", "icmp"}, strings.ToLower(firstRow[1]))
	if (!hasDuration || !hasProtocol) && !strings.EqualFold(options.FormatName, "nsl-kdd") {
		return nil, nil
	}
	return columnNames[:len(firstRow)], nil
}

func describeFeatures(*tabular.Header) tabular.Features {
	knownFeatures := make(map[string]tabular.Feature)
	for position, name := range featureNames {
		column := table.Column{Name: name}
		switch name {
		case "protocol_type", "service", "flag":
			column.Kind = table.Categorical
		case "duration":
			column.Unit = table.Seconds
		case "src_bytes", "dst_bytes":
			column.Unit = table.Bytes
		}
		knownFeatures[tabular.NormalizeName(name)] = tabular.Feature{Column: column, Position: position}
	}
	return tabular.Features{Definitions: "kdd", Known: knownFeatures, KnownOnly: true}
}
