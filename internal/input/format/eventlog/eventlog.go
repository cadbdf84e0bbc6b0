// Package eventlog defines the dialects of firewalls, flow collectors and SIEM schemas. Their
// records may be JSON, key=value lines, delimited text or Parquet, either nested or flattened.
package eventlog

import (
	"cmp"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
)

// Dialects lists the dialects in detection order. A product precedes the schemas whose fields a
// SIEM may add to its records.
var Dialects = []*tabular.Dialect{
	ocsf, ecs, newHubbleDialect("flow."), newHubbleDialect(""), fortiGate, paloAlto, goFlow2, pmacct, splunkCIM,
}

// fieldNames maps each field to its space-separated column names, in order of preference.
type fieldNames map[tabular.Field]string

func (f fieldNames) split() map[tabular.Field][]string {
	fields := make(map[tabular.Field][]string, len(f))
	for field, names := range f {
		fields[field] = strings.Fields(names)
	}
	return fields
}

// newDeviceReader returns a reader for the device that wrote a record. The first of keys that has
// a value names it.
func newDeviceReader(mapping *tabular.Mapping, keys ...string) *tabular.AssetReader {
	return mapping.NewAssetReader(func(lookup func(string) string) (asset flow.Asset) {
		for _, key := range keys {
			asset.Interface = cmp.Or(asset.Interface, lookup(key))
		}
		return asset
	})
}
