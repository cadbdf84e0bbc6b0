package anomaly

import (
	"cmp"
	"maps"
	"slices"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/table"
)

// minAllowedFlows is the number of flagged flows that never indicates drift, however small the
// input is.
const minAllowedFlows = 10

// mayBeDrift reports whether a group has no evidence of an attack beyond its flows' scores. Only
// such groups calibrate the drift threshold and are subject to it, so an attack can neither raise
// that threshold nor be hidden by it, unless it has fewer than minGroupFlows flows.
func (g *group) mayBeDrift() bool {
	if g.severity > finding.Low || g.class != table.Benign || g.hasSeriousFinding {
		return false
	}
	isNewBurst := g.isMajority(g.novelCount) && g.isMajority(g.densityAnomalyCount)
	return !isNewBurst || g.isSharedServer() || g.isMajority(g.failedCount)
}

// allocateFlowLimits divides allowedCount between findings by max-min fairness, so that a large
// finding cannot displace a small one. flowCounts and the result are keyed by finding index. The
// result has only the findings that exceed their share, which is at least 1.
func allocateFlowLimits(flowCounts map[int]int, allowedCount int) map[int]int {
	indexes := slices.SortedFunc(maps.Keys(flowCounts), func(a, b int) int {
		return cmp.Or(cmp.Compare(flowCounts[a], flowCounts[b]), cmp.Compare(a, b))
	})
	limits := make(map[int]int)
	for i, index := range indexes {
		share := max(allowedCount/(len(indexes)-i), 1)
		if flowCounts[index] > share {
			limits[index] = share
		}
		allowedCount -= min(flowCounts[index], share)
	}
	return limits
}
