package pipeline

import (
	"context"
	"math"

	"github.com/flowsieve/flowsieve/internal/detect/anomaly"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
)

// flaggedBatch holds flagged flows with their model rows, predictions and latent vectors.
type flaggedBatch struct {
	flow.Batch
	predictions []model.Prediction
	latents     []float32
}

func (b *flaggedBatch) reset() {
	b.Reset()
	b.predictions = b.predictions[:0]
	b.latents = b.latents[:0]
}

// add copies flow i of scored, and returns its index in b.
func (b *flaggedBatch) add(scoredBatch stage.ScoredBatch, i int) int {
	width := len(scoredBatch.Rows) / len(scoredBatch.Flows)
	b.Flows = append(b.Flows, scoredBatch.Flows[i])
	b.Values = append(b.Values, scoredBatch.Rows[i*width:][:width]...)
	b.predictions = append(b.predictions, scoredBatch.Scores.Predictions[i])
	b.latents = append(b.latents, scoredBatch.Scores.LatentRow(i)...)
	return len(b.Flows) - 1
}

// anomalySpool holds the flagged flows that match no behavior finding, in window order.
type anomalySpool struct {
	flows   *spool.Flows
	latents *stage.LatentSpool
	// The slices have one entry per flow. [attribution.groupAnomalies] fills the last three.
	predictions     []model.Prediction
	weights         []int32
	clusters        []int32
	incidentIndexes []int32
	// isDrift marks the flows below their incident's raised threshold, which represent
	// driftFlowCount flows.
	isDrift        []bool
	driftFlowCount int64
}

func newAnomalySpool(run *stage.Run) *anomalySpool {
	return &anomalySpool{flows: spool.NewFlows(run.Store), latents: run.NewLatentSpool()}
}

func (s *anomalySpool) len() int { return len(s.predictions) }

// add copies batch, and rounds weight to a whole flow count for each flow.
func (s *anomalySpool) add(batch *flaggedBatch, weight float64) error {
	s.predictions = append(s.predictions, batch.predictions...)
	for i := range batch.Flows {
		flowCount := incident.NewWeightedFlow(&batch.Flows[i], "").Scale(weight).FlowCount
		s.weights = append(s.weights, int32(min(flowCount, math.MaxInt32)))
	}
	err := s.flows.Add(&batch.Batch)
	if err != nil {
		return err
	}
	return s.latents.Add(batch.latents, len(batch.Flows))
}

// forEach visits the flows in the order in which they were added. It requires clusters to be set.
func (s *anomalySpool) forEach(ctx context.Context, visit func(index int, f *anomaly.FlaggedFlow) error) error {
	index := 0
	var flaggedFlow anomaly.FlaggedFlow
	return spool.ForEachBatch(ctx, stage.ListParts(s.flows), 1, func(_ int, batch *flow.Batch) error {
		for i := range batch.Flows {
			flaggedFlow = anomaly.FlaggedFlow{
				Flow:       &batch.Flows[i],
				Prediction: s.predictions[index],
				Weight:     int(s.weights[index]),
				Row:        batch.Row(i),
				Cluster:    s.clusters[index],
			}
			err := visit(index, &flaggedFlow)
			if err != nil {
				return err
			}
			index++
		}
		return nil
	})
}
