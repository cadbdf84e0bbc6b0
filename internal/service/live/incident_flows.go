package live

import (
	"context"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// VisitIncidentFlows is [Archive.VisitIncidentFlows] on the histories of the service and its sensors.
func (s *Service) VisitIncidentFlows(
	ctx context.Context, inc *store.Incident, names *flow.Names, visit func(*flow.Batch) error,
) (missingSensors []string, err error) {
	return s.newArchive().VisitIncidentFlows(ctx, inc, names, visit)
}

// VisitIncidentFlows calls visit with the flows of inc, in sorted runs, and adds their strings to
// names. Where the history lacks flows, only the incident's samples remain. It returns the
// sensors that did not answer.
func (a *Archive) VisitIncidentFlows(
	ctx context.Context, inc *store.Incident, names *flow.Names, visit func(*flow.Batch) error,
) (missingSensors []string, err error) {
	samples, err := a.incidents.LoadSamples(ctx, inc.ID, names)
	if err != nil {
		return nil, err
	}
	// A sample is visited in place of its copy in the history, since it keeps nanoseconds.
	var sampledBatch flow.Batch
	isSampled := make(map[uint64]bool)
	for i := range samples {
		sampledBatch.Flows = append(sampledBatch.Flows, samples[i].Flow)
		isSampled[pipeline.HashFlow(&samples[i].Flow)] = true
	}
	if int64(len(samples)) >= inc.Flows || inc.FirstSeen.IsZero() {
		return nil, visit(&sampledBatch)
	}
	selection, err := a.incidents.LoadFlowSelection(ctx, inc, names, a.searcher.Home)
	if err != nil {
		return nil, err
	}
	add, flush := pipeline.SortFlowsByTime(visit)
	if err := add(&sampledBatch); err != nil {
		return nil, err
	}
	// The times in a sensor's digest are rounded down to seconds.
	query := history.Query{Where: selection.Where, Since: inc.FirstSeen.Truncate(time.Second), Until: inc.LastSeen.Add(time.Second)}
	missingSensors, err = a.searcher.VisitFlows(ctx, query, names, func(batch *flow.Batch) error {
		batch.Filter(func(i int) bool {
			return selection.Matches(&batch.Flows[i]) && !isSampled[pipeline.HashFlow(&batch.Flows[i])]
		})
		return add(batch)
	})
	if err != nil {
		return nil, err
	}
	return missingSensors, flush()
}
