package pipeline

import (
	"context"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
)

// DigestOptions configures how flows are digested.
type DigestOptions struct {
	Network
	// Model may be nil. ModelHash is the key of its histogram in the digest.
	Model     *model.Model
	ModelHash string
	// Signatures may be nil.
	Signatures *signature.Set
	// Compact keeps fewer sample flows and quantizes the counters of unmatched edges, for
	// transmission.
	Compact bool
	// MaxEndTime is the time from which a flow's end is attributed to a wrong clock, and omitted
	// from LatestEnd.
	MaxEndTime time.Time
}

// digestBuilder builds the digest of one window.
type digestBuilder struct {
	*stage.Run
	DigestOptions
	*digest.Digest
	flows *spool.Flows
	// behaviors holds the findings of this window alone, so that a digest depends on no other
	// window.
	behaviors *detect.Result
	// grouper is nil if only the scores are built.
	grouper *digest.SplitGrouper
}

// build completes the digest.
func (d *digestBuilder) build(ctx context.Context) error {
	options := d.BuildDetectOptions(d.Network)
	// A compact digest needs every finding, to keep the counters of its edges exact.
	options.OmitRelationships = !d.Compact
	engine := detect.NewEngine(options)
	if err := engine.SummarizeParts(ctx, d.Summary, d.flows.Parts(d.Window())); err != nil {
		return err
	}
	if err := d.flows.ForEachNameBatch(d.Window(), d.Summary.AddNameRecords); err != nil {
		return err
	}
	engine.Observe(d.Summary)
	d.behaviors = engine.Evaluate()
	d.grouper = digest.NewSplitGrouper(d.Summary)
	if err := d.scoreFlows(ctx); err != nil {
		return err
	}
	network := Network{Home: d.behaviors.Home, Inventory: d.Inventory}
	if err := collectMatches(ctx, d.Signatures, network, d.Names, d.flows, []flow.Window{d.Window()}, &d.Matches); err != nil {
		return err
	}
	d.FlowGroups, d.SplitGroups = d.grouper.Finish()
	if d.Compact {
		d.quantizeEdges()
	}
	return nil
}

// quantizeEdges quantizes the counters of the edges that match no finding of this window.
func (d *digestBuilder) quantizeEdges() {
	exact := make(map[summary.Key]bool)
	for i := range d.FlowGroups {
		if _, isMatched := d.behaviors.MatchFlow(&d.FlowGroups[i].Flow); isMatched {
			exact[summary.KeyOf(&d.FlowGroups[i].Flow)] = true
		}
	}
	d.Summary.Quantize(func(key *summary.Key) bool { return !exact[*key] })
}
