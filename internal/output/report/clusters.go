package report

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/output/page"
)

// maxListedClusters bounds the table of clusters, because DBSCAN can find any number.
const maxListedClusters = 80

func buildClusterTable(clusters []incident.Cluster) page.Table {
	table := page.Table{Header: []string{"Cluster", "Prototype flow", "Distinguishing features", "Flows"}, TextColumnCount: 3}
	for _, cluster := range takeFirst(clusters, maxListedClusters) {
		var features []string
		for _, evidence := range cluster.Evidence {
			features = append(features, fmt.Sprintf("%s: %s, baseline %s", evidence.Feature,
				finding.FormatQuantity(evidence.Observed, evidence.Unit), finding.FormatQuantity(evidence.Baseline, evidence.Unit)))
		}
		table.Rows = append(table.Rows, []string{
			fmt.Sprint(cluster.Number), formatPrototype(cluster.Prototype), strings.Join(features, "; "), humanize.Comma(cluster.FlowCount),
		})
	}
	return table
}

func formatPrototype(prototype incident.Prototype) string {
	location := fmt.Sprintf("%s, line %d", filepath.Base(prototype.File), prototype.Line)
	f := prototype.Flow
	if f == nil || !f.HasTraits(flow.HasAddrs) {
		return location
	}
	return fmt.Sprintf("%s → %s/%s (%s)", f.Src.IP(), netip.AddrPortFrom(f.Dst.IP(), f.DstPort), f.Proto, location)
}
