package pipeline

import (
	"context"
	"net/netip"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/anomaly"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/sequence"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/ml/cluster"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
	"github.com/flowsieve/flowsieve/internal/table"
)

// attributionOptions are the inputs of an attribution, apart from the flows.
type attributionOptions struct {
	Network
	behaviors *detect.Result
	// model is nil if no flow was scored.
	model           *model.Model
	trustedBaseline bool
	density         cluster.DensityParams
	rules           *suppress.Rules
	trackExtents    bool
	formatCommand   func(host netip.Addr) string
}

// attribution assigns weighted flows to incidents. A scan adds every flow with
// weight 1; a detection pass adds the flow groups and samples of digests.
//
// Call addMatched and addFlagged in window order, then finish. An incident index
// is a position in the behavior findings followed by the anomaly findings.
type attribution struct {
	attributionOptions
	names     *flow.Names
	builder   *incident.Builder
	anomalies *anomalySpool
	// flowCount counts all flows, attributed or not.
	flowCount int64

	// finish sets the remaining fields. sortedIndexes maps an incident index to a
	// position in incidents, or to -1 if the incident has no flows.
	incidents     []incident.Incident
	sortedIndexes []int
	suppressed    []incident.Suppressed
}

func newAttribution(run *stage.Run, options attributionOptions) *attribution {
	a := &attribution{attributionOptions: options, names: run.Names, anomalies: newAnomalySpool(run)}
	a.builder = a.newBuilder()
	a.builder.Open(a.behaviors.Findings)
	for index := range a.behaviors.Findings {
		a.builder.AddQueries(index, func(flow.Window) bool { return true })
	}
	return a
}

func (a *attribution) newBuilder() *incident.Builder {
	return incident.NewBuilder(incident.Settings{
		Names:        a.names,
		Inventory:    a.Inventory,
		Rules:        a.rules,
		TrackExtents: a.trackExtents,
		Command:      a.formatCommand,
	})
}

// addMatched adds flows that match the behavior finding at findingIndex.
func (a *attribution) addMatched(findingIndex int, flows incident.WeightedFlow) {
	a.builder.Add(findingIndex, flows)
}

// addNovel records that the model flagged f, which matches a behavior finding and represents weight flows.
// A model that trained on the input never saw such flows, so its opinion of them is no evidence.
func (a *attribution) addNovel(findingIndex int, f *flow.Flow, weight float64) {
	if a.trustedBaseline {
		a.builder.AddNovel(findingIndex, f, weight)
	}
}

// addFlagged adds flagged flows that match no behavior finding. Each represents weight flows.
func (a *attribution) addFlagged(batch *flaggedBatch, weight float64) error {
	if len(batch.Flows) == 0 {
		return nil
	}
	batch.Schema = a.model.Schema
	return a.anomalies.add(batch, weight)
}

// finish assigns the flagged flows to incidents, and builds all incidents.
func (a *attribution) finish(ctx context.Context) error {
	err := a.groupAnomalies(ctx)
	if err != nil {
		return err
	}
	err = a.forEachFlagged(ctx, func(_, incidentIndex int, flows incident.WeightedFlow) error {
		a.builder.Add(incidentIndex, flows)
		return nil
	})
	if err != nil {
		return err
	}
	a.incidents, a.sortedIndexes, a.suppressed = a.builder.Finish()
	a.linkSequences()
	return nil
}

func (a *attribution) linkSequences() {
	var candidates []sequence.Candidate
	findings := a.builder.Findings()
	for index, sortedIndex := range a.sortedIndexes {
		if sortedIndex >= 0 && !a.builder.IsSuppressed(index) {
			candidates = append(candidates, sequence.Candidate{Incident: &a.incidents[sortedIndex], Finding: &findings[index]})
		}
	}
	sequence.Link(candidates, a.behaviors.Home)
}

// groupAnomalies assigns each flagged flow to the behavior incident that involves
// its hosts at that time or, failing that, to a new incident of similar flows.
func (a *attribution) groupAnomalies(ctx context.Context) error {
	if a.anomalies.len() == 0 {
		return nil
	}
	var err error
	a.anomalies.clusters, err = a.anomalies.latents.AssignClusters(ctx, a.density)
	if err != nil {
		return err
	}
	grouper := anomaly.NewGrouper(anomaly.Settings{
		Model:            a.model,
		FlowCount:        a.flowCount,
		TrustedBaseline:  a.trustedBaseline,
		BehaviorFindings: a.behaviors.Findings,
		Home:             a.behaviors.Home,
		Names:            a.names,
		Inventory:        a.Inventory,
	})
	// indexes holds an incident index where isRelated is set, and otherwise a
	// group index until the groups have become findings.
	indexes := make([]int32, a.anomalies.len())
	isRelated := make([]bool, len(indexes))
	err = a.anomalies.forEach(ctx, func(i int, f *anomaly.FlaggedFlow) error {
		index, isFound := a.builder.FindRelated(f.Flow)
		indexes[i] = int32(index)
		isRelated[i] = isFound
		if !isFound {
			grouper.Count(f)
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = a.anomalies.forEach(ctx, func(i int, f *anomaly.FlaggedFlow) error {
		if !isRelated[i] {
			indexes[i] = int32(grouper.Add(f))
		}
		return nil
	})
	if err != nil {
		return err
	}
	findings, findingIndexes, flowLimits := grouper.BuildFindings()
	firstIndex := a.builder.Open(findings)
	for i, groupIndex := range indexes {
		if !isRelated[i] {
			indexes[i] = int32(firstIndex + findingIndexes[groupIndex])
		}
	}
	a.anomalies.incidentIndexes = indexes
	limitsByIncident := make(map[int]int)
	for findingIndex, limit := range flowLimits {
		limitsByIncident[firstIndex+findingIndex] = limit
	}
	return a.anomalies.markDrift(ctx, limitsByIncident)
}

// forEachFlagged visits the flagged flows, after groupAnomalies, in the order in
// which they were added. The argument i is a flow's position in that order. It skips drift.
func (a *attribution) forEachFlagged(ctx context.Context, visit func(i, incidentIndex int, flows incident.WeightedFlow) error) error {
	return a.anomalies.forEach(ctx, func(i int, f *anomaly.FlaggedFlow) error {
		if a.anomalies.isDrift[i] {
			return nil
		}
		flows := incident.NewWeightedFlow(f.Flow, a.lookUpClassName(f.Class)).Scale(float64(f.Weight))
		return visit(i, int(a.anomalies.incidentIndexes[i]), flows)
	})
}

// findIncident returns, after finish, the incident at incidentIndex. It returns
// nil if that incident has no flows or a rule suppresses f.
func (a *attribution) findIncident(incidentIndex int, f *flow.Flow) *incident.Incident {
	sortedIndex := a.sortedIndexes[incidentIndex]
	if sortedIndex < 0 || a.builder.IsExcluded(incidentIndex, f) {
		return nil
	}
	return &a.incidents[sortedIndex]
}

// lookUpClassName returns the name of an attack class of the model, or "" for any other class.
func (a *attribution) lookUpClassName(class int32) string {
	if class <= table.Benign {
		return ""
	}
	return a.model.ClassName(class)
}
