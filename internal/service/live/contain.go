package live

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/output/contain"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/incidents"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// impactLookback is the time before an incident's end from which a draft's impact is measured.
// It includes weekly jobs.
const impactLookback = 7 * 24 * time.Hour

// Archive joins stored incidents with the flow history. It only reads, and needs no running Service.
type Archive struct {
	incidents *incidents.Manager
	searcher  *history.Searcher
}

// NewArchive returns the archive of a store and of the histories that searcher reads.
func NewArchive(reader store.Reader, searcher *history.Searcher) *Archive {
	return &Archive{incidents.NewManager(incidents.Options{Reader: reader, Now: time.Now}), searcher}
}

func (s *Service) newArchive() *Archive { return &Archive{s.incidents, s.newSearcher()} }

// DraftContainment is [Archive.DraftContainment] on the histories of the service and its sensors.
func (s *Service) DraftContainment(ctx context.Context, inc *store.Incident, platforms []contain.Platform) ([]*contain.Draft, error) {
	return s.newArchive().DraftContainment(ctx, inc, platforms)
}

// DraftContainment returns the block of inc for each of platforms. The drafts have no Impact if
// the history has none of their traffic. It returns [ErrInvalid] if inc has no addresses.
func (a *Archive) DraftContainment(ctx context.Context, inc *store.Incident, platforms []contain.Platform) ([]*contain.Draft, error) {
	planner := contain.NewPlanner(a.searcher.Home)
	var plannedCount int64
	_, err := a.VisitIncidentFlows(ctx, inc, new(flow.Names), func(batch *flow.Batch) error {
		plannedCount += int64(len(batch.Flows))
		for i := range batch.Flows {
			planner.Add(&batch.Flows[i])
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	drafts, err := planner.BuildDrafts(inc.ID, platforms)
	if errors.Is(err, contain.ErrNoAddresses) {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if err != nil {
		return nil, err
	}
	notes, err := a.measureImpact(ctx, drafts, inc.LastSeen.Add(-impactLookback))
	if err != nil {
		return nil, err
	}
	if plannedCount < inc.Flows {
		notes = append(notes, fmt.Sprintf("The draft is built from the %d of the incident's %d flows that are still stored.", plannedCount, inc.Flows))
	}
	for _, draft := range drafts {
		draft.Notes = append(draft.Notes, notes...)
	}
	return drafts, nil
}

// measureImpact sets the impact of drafts, and returns notes on what it covers.
func (a *Archive) measureImpact(ctx context.Context, drafts []*contain.Draft, since time.Time) (notes []string, err error) {
	meter, err := contain.NewImpactMeter(drafts)
	if err != nil {
		return nil, err
	}
	flowCount := 0
	missingSensors, err := a.searcher.VisitFlows(ctx, history.Query{Where: meter.Where(), Since: since}, new(flow.Names), func(batch *flow.Batch) error {
		flowCount += len(batch.Flows)
		return meter.AddBatch(batch)
	})
	if err != nil || flowCount == 0 {
		return nil, err
	}
	meter.Finish()
	notes = []string{"Other traffic is counted in what the flow history holds since " + since.UTC().Format(time.DateOnly) + "."}
	if len(missingSensors) > 0 {
		notes = append(notes, "The count lacks the flows of these sensors: "+strings.Join(missingSensors, ", ")+".")
	}
	return notes, nil
}
