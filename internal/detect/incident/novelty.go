package incident

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// noveltyPoints makes any low incident serious.
	noveltyPoints = finding.MediumScore - finding.LowScore
	// A change in the traffic of this many hosts is a deployment, or a change at their server.
	minDeploymentSourceCount = 3
)

// AddNovel records that a model, trained on other traffic, flagged f, which stands for flowCount flows of
// the incident at index.
func (b *Builder) AddNovel(index int, f *flow.Flow, flowCount float64) {
	// The detectors have evaluated failed attempts completely.
	if f.Outcome == flow.Answered {
		b.accumulators[index].novelFlowCount += flowCount
	}
}

// addNoveltyScore gives a low incident the evidence that would have made its flows a serious
// anomaly. The incident holds those flows, and would otherwise hide them.
func (acc *accumulator) addNoveltyScore() {
	if acc.Severity != finding.Low || acc.novelFlowCount == 0 || acc.flows == 0 || acc.sources.countDistinct() >= minDeploymentSourceCount {
		return
	}
	share := behavior.Ramp(acc.novelFlowCount/float64(acc.flows), 0.1, 0.5)
	count := behavior.LogRamp(acc.novelFlowCount, 30, 100)
	duration := behavior.Ramp(time.Duration(acc.lastEnd-acc.firstStart).Hours(), 1, behavior.SustainedHours-1)
	score := acc.Score.Sorted()
	score.Add("the model has not seen such flows", noveltyPoints*share*count*duration)
	acc.Score = score.Sorted()
	acc.Severity = max(acc.Severity, score.Severity())
}
