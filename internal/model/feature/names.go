package feature

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow/cicflow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// buildBehaviours describes how each CICFlowMeter build differs. The builds also split
// connections into flows differently, so their rows cannot be converted to each other.
var buildBehaviours = map[string]string{
	cicflow.Build2018:      "counts only the first packet's flags, under the wrong names, and ends a flow at the first FIN",
	cicflow.BuildUpstream:  "counts the first packet's size twice, and ends a flow at a reset or the server's FIN",
	cicflow.BuildCorrected: "keeps a closed flow open until the next SYN, and adds columns",
	cicflow.NativeMeter:    "computes the features as designed, without the bugs of CICFlowMeter",
}

// FindColumns is like [table.Schema.Find], and also accepts CICFlowMeter's header names.
func FindColumns(schema *table.Schema, names []string) ([]int, error) {
	names = slices.Clone(names)
	if buildBehaviours[schema.Definitions] != "" {
		for _, spelling := range cicflow.ListColumnAliases() {
			for i, name := range names {
				if table.EqualNames(name, spelling.Text) {
					names[i] = spelling.Column.Name
				}
			}
		}
	}
	return schema.FindColumns(names)
}

// FormatHeaders returns the column names as the tool that defined schema writes them.
func FormatHeaders(schema *table.Schema) []string {
	names := schema.Names()
	if buildBehaviours[schema.Definitions] == "" {
		return names
	}
	defaultHeader := cicflow.HeaderNames(schema.Definitions)
	spellings := cicflow.ListColumnAliases()
	for i, name := range names {
		spellingIndex := slices.IndexFunc(spellings, func(spelling cicflow.ColumnAlias) bool { return spelling.Column.Name == name })
		if spellingIndex >= 0 {
			names[i] = spellings[spellingIndex].Text
			if spellings[spellingIndex].Index < len(defaultHeader) {
				names[i] = defaultHeader[spellings[spellingIndex].Index]
			}
		}
	}
	return names
}
