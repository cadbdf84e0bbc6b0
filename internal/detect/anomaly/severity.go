package anomaly

import (
	"math"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// signalPoints makes three complete signals medium. Benign changes often show two.
	signalPoints = 0.7
	// trustedBulkPoints makes four signals high, if they include a bulk surge and a trusted baseline.
	trustedBulkPoints = finding.HighScore - finding.LowScore - 4*signalPoints

	// Signals count from minSignalFlowCount flows, and fully from fullSignalFlowCount. One user can
	// cause a smaller group in a minute.
	minSignalFlowCount, fullSignalFlowCount = 70, 105
	// A surge of fullBulkFlowCount flows implies automated traffic.
	minBulkFlowCount, fullBulkFlowCount = 300, 1000
	// A property of the flows counts from minShare of them, and fully from fullShare.
	minShare, fullShare = 0.3, 0.6
	// Peak-hour load can reach minDensityRatio, but not fullDensityRatio.
	minDensityRatio, fullDensityRatio = 3, 10
	// sustainedWindowCount is the number of active windows that separates sustained traffic from a burst.
	sustainedWindowCount = 3
	// A finding on the host supports an anomaly fully if they begin within nearHours, and not at all
	// from farHours, since the chance of a coincidence grows with time.
	nearHours, farHours = 3, 12
	// maxNoveltySignalFPR is the false-positive rate above which many benign hosts have novel flows.
	maxNoveltySignalFPR = 0.01
	// A classifier's group is medium from minHostFlows, and high from highClassFlowCount.
	highClassFlowCount = 100
)

// newScore returns the score that every group starts from, because flagged flows are always listed.
func newScore() (score finding.Score) {
	score.Add("flagged by the model", finding.LowScore)
	return score
}

// scoreGroup adds up the evidence for a group. findingWindows holds the first window of each
// serious behavior finding of its host.
func (g *Grouper) scoreGroup(candidate *group, findingWindows []flow.Window) finding.Score {
	score := newScore()
	flowCount := float64(candidate.flowCount)
	if candidate.class != table.Benign {
		score.Add("flows that the classifier assigns to an attack",
			(finding.MediumScore-finding.LowScore)*behavior.LogRamp(flowCount, 1, minHostFlows)+
				(finding.HighScore-finding.MediumScore)*behavior.LogRamp(flowCount, minHostFlows, highClassFlowCount))
		return score
	}
	points := signalPoints * behavior.LogRamp(flowCount, minSignalFlowCount, fullSignalFlowCount)
	novelty := candidate.measureShare(candidate.novelCount) * behavior.Indicator(g.Model.FPR <= maxNoveltySignalFPR)
	surge := candidate.measureShare(candidate.densityAnomalyCount) * behavior.LogRamp(candidate.meanDensityRatio(), minDensityRatio, fullDensityRatio)
	bulk := surge * behavior.LogRamp(flowCount, minBulkFlowCount, fullBulkFlowCount)
	trust := behavior.Indicator(g.TrustedBaseline)
	support := candidate.measureSupport(findingWindows)

	score.Add("flows unlike any in the baseline", points*novelty)
	score.Add("far more such flows than in the baseline", points*surge)
	score.Add("size of the surge", bulk*(points+trustedBulkPoints*trust))
	// Without addresses, no detector could have matched a flood or a scan.
	score.Add("surge with no host in common", points*bulk*behavior.Indicator(candidate.role == roleNone))
	score.Add("lasts for hours", points*candidate.measurePersistence())
	score.Add("other findings on the host", points*support)
	// A model trained on the input itself may have learned a biased baseline.
	score.Add("baseline was supplied", points*trust)

	discount := func(signal string, strength float64) { score.Add(signal, (finding.LowScore-score.Total())*strength) }
	if candidate.role != roleNone {
		// Malicious failed flows are scans, floods or beacons, and those detectors did not match these.
		discount("most attempts failed", behavior.Ramp(candidate.computeFraction(candidate.failedCount), minShare, 0.5))
	}
	if candidate.isSharedServer() {
		discount("several hosts changed together, as in a deployment", 1-support)
	}
	return score
}

func (g *group) computeFraction(count int) float64 {
	return float64(count) / float64(max(1, g.flowCount))
}

// measureShare returns 1 if count is most of the group's flows, and 0 if it is a small part.
func (g *group) measureShare(count int) float64 {
	return behavior.Ramp(g.computeFraction(count), minShare, fullShare)
}

// measurePersistence returns 1 for sustained traffic and for flows without times, and 0 for a burst.
func (g *group) measurePersistence() float64 {
	if g.firstWindow == flow.UntimedWindow {
		return 1
	}
	return behavior.Ramp(float64(g.activeWindowCount), 1, sustainedWindowCount)
}

// measureSupport returns 1 if a finding begins near the group's start, and 0 if none does.
func (g *group) measureSupport(findingWindows []flow.Window) (support float64) {
	for _, window := range findingWindows {
		support = max(support, behavior.LogRamp(math.Abs(float64(g.firstWindow)-float64(window)), farHours, nearHours))
	}
	return support
}
