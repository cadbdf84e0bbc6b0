package incident

import (
	"math"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// maxFlowCount bounds a scaled flow count, so that sums of them cannot overflow.
const maxFlowCount = 1 << 40

// WeightedFlow is a flow that represents FlowCount flows, itself included,
// between the same hosts and on the same port. It started no later than they did.
type WeightedFlow struct {
	*flow.Flow
	// Class is the label that a classifier gave the flows, or empty.
	Class     string
	FlowCount int64
	// ByteCount is their total size, scaled up where packets were sampled.
	ByteCount uint64
	// LastStart and LastEnd are their latest start and end, in Unix nanoseconds.
	LastStart, LastEnd int64
}

// NewWeightedFlow returns f with weight 1.
func NewWeightedFlow(f *flow.Flow, class string) WeightedFlow {
	return WeightedFlow{
		Flow:      f,
		Class:     class,
		FlowCount: 1,
		ByteCount: f.Bytes() * uint64(max(1, f.Sampling)),
		LastStart: f.Start,
		LastEnd:   f.End,
	}
}

// Scale multiplies the counts by weight, the inverse of the rate at which the
// flows were sampled. A weight of 1 or less changes nothing.
func (w WeightedFlow) Scale(weight float64) WeightedFlow {
	if weight <= 1 {
		return w
	}
	// Randomized rounding keeps sums unbiased. A sample contains only low hashes,
	// so the rounding uses the hash's low-order digits, which are still uniform.
	_, dither := math.Modf(w.SampleHash() * (1 << 32))
	w.FlowCount = int64(min(float64(w.FlowCount)*weight+dither, maxFlowCount))
	w.ByteCount = uint64(float64(w.ByteCount) * weight)
	return w
}
