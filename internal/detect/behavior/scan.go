package behavior

import "github.com/flowsieve/flowsieve/internal/finding"

// The most points of each signal of a scan.
const (
	internalScannerPoints = 2
	targetedScanPoints    = 2
	persistentScanPoints  = 4
	scanFollowUpPoints    = 6
)

// Scan holds the measurements that port scans and sweeps have in common. A target is a port or an address.
type Scan struct {
	Source *Endpoint
	Span   *Span
	// SizeSignal names the number of targets, and Multiple is its ratio to the reporting threshold.
	SizeSignal string
	Multiple   float64
	// Breadth is 1 if there are more targets than a monitor or an internet-wide scanner has, and Focus
	// is 1 if they were also probed faster than such a scanner does.
	Breadth, Focus float64
	// FullRateHours counts the windows that reached the threshold on their own.
	FullRateHours int
	// ProbesPerTarget is the mean number of windows in which a target was probed.
	ProbesPerTarget float64
	// FormerServerRatio is the fraction of the unanswered targets that had served the source before.
	FormerServerRatio float64
	// HasFollowUp is set if an external source then used one of the targets.
	HasFollowUp bool
}

// Score returns the signals of the scan.
func (s *Scan) Score(network *Network) (score finding.Score) {
	score.Add(s.SizeSignal, ScoreSize(s.Multiple))
	if s.Source.Internal {
		score.Add("source is internal", internalScannerPoints)
		score.Add("continues for hours", persistentScanPoints*s.Breadth*MeasurePersistence(s.Span, s.FullRateHours))
	} else {
		score.Add("more thorough than internet-wide scanners", targetedScanPoints*s.Focus)
	}
	if s.HasFollowUp {
		score.Add("source then used a service", scanFollowUpPoints)
		return score
	}
	isOriginal := network.PredatesInput(s.Source, s.Span)
	polling := Ramp(s.ProbesPerTarget, PollingAttempts/2, PollingAttempts) * Indicator(isOriginal && s.Breadth < 1)
	score.Cap("has always checked the same few targets", polling)
	score.Cap("targets answered it before, as in an outage", Ramp(s.FormerServerRatio, 0.4, 0.8))
	return score
}
