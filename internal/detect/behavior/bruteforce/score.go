package bruteforce

import (
	"math"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// The most points of each signal, beside the number of attempts.
const (
	reachedPoints    = 2
	internalPoints   = 2
	automationPoints = 1.9
	sessionPoints    = 4
)

const (
	// A tool's attempts have at most this [summary.SizeStats.LogStdDev].
	maxToolSizeSpread = 0.4
	// A failed database login is smaller than this many bytes, even over TLS.
	maxProgramLoginBytes = 10_000
	// Without a baseline, a moderate rate that lasts this many seconds may be a job.
	minJobSeconds = 30 * 60
)

// isBlocked reports whether too few attempts reached the service to be password guessing.
func (c *Config) isBlocked(candidate *series) bool { return candidate.Logins.Total < c.AttemptsPerHour }

// isAutomated reports whether the attempts are as fast and as uniform as only a tool's are.
func (c *Config) isAutomated(candidate *series) bool {
	return candidate.measureRate() >= c.MaxJobLogins && candidate.Sizes.LogStdDev() <= maxToolSizeSpread
}

// isRoutine reports whether candidate has run since the start of the input, and through most of it.
func isRoutine(network *behavior.Network, candidate *series) bool {
	return network.IsRoutine(candidate.ActiveHours) && network.PredatesInput(&candidate.Source, &candidate.Span)
}

// scoreAttack returns the signals of candidate. peerSeries are the series from the
// source's peer group to the same service.
func (c *Config) scoreAttack(evaluation *behavior.Evaluation, candidate *series, peerSeries []*series) (score finding.Score) {
	network := evaluation.Network
	const routineSignal = "present since the start of the input"
	isInternal := candidate.Source.Internal
	score.Add("number of attempts", behavior.ScoreSize(c.scoreSeries(candidate)))
	score.Add("source is internal", internalPoints*behavior.Indicator(isInternal))
	if c.isBlocked(candidate) {
		score.Cap(routineSignal, behavior.Indicator(isRoutine(network, candidate)))
		return score
	}
	rate := candidate.measureRate()
	automation := behavior.LogRamp(rate, c.IndirectAttempts, c.MaxJobLogins)
	if candidate.isInteractive() {
		automation *= behavior.Ramp(candidate.Sizes.LogStdDev(), c.MaxSizeSpread, maxToolSizeSpread)
	} else {
		automation *= behavior.MeasurePersistence(&candidate.Span, candidate.FullRateHours) // a program's bursts are as fast
	}
	score.Add("attempts reach the service", reachedPoints)
	score.Add("faster than any scheduled job", automationPoints*automation*behavior.Indicator(isInternal))
	score.Add("a substantial session follows", sessionPoints*behavior.Indicator(candidate.isInteractive() && candidate.HasSubstantialSession))

	mayBeJob := isInternal && rate < c.IndirectAttempts && candidate.Seconds() > minJobSeconds && !network.HasBaselineOutside(&candidate.Span)
	score.Cap(routineSignal, behavior.Indicator(mayBeJob || isRoutine(network, candidate) && rate < c.MaxJobLogins))
	baselineRate := float64(network.Supplied.Lookup(newLoginKey(&candidate.Source, &candidate.Target, candidate.Key.Service)).Peak)
	score.Explain("the baseline has such logins", behavior.LogRamp(baselineRate/rate, behavior.PrecedentRatio/2, behavior.PrecedentRatio))
	score.Explain("sizes vary", behavior.Ramp(candidate.Sizes.LogStdDev(), (maxToolSizeSpread+2*c.MaxSizeSpread)/3, c.MaxSizeSpread*1.1))
	if !candidate.isInteractive() {
		score.Explain("larger than failed logins", behavior.LogRamp(candidate.Sizes.GeometricMean(), 0.8*maxProgramLoginBytes, 1.2*maxProgramLoginBytes))
	}
	if isInternal {
		c.addJobCauses(&score, evaluation, candidate, peerSeries)
	}
	return score
}

// addJobCauses subtracts the evidence that an internal source is a program that has valid credentials.
// Peers that began with it are no precedent, so that more infected hosts do not hide an attack.
func (c *Config) addJobCauses(score *finding.Score, evaluation *behavior.Evaluation, candidate *series, peerSeries []*series) {
	precedentCount := 0
	var adopters []*relation.Relationship
	for _, other := range peerSeries {
		isAlike := other.measureRate() >= behavior.PrecedentRatio*candidate.measureRate() &&
			math.Abs(math.Log2(other.Sizes.GeometricMean()/candidate.Sizes.GeometricMean())) <= c.MaxSizeSpread
		switch {
		case isAlike && other.HasOnset:
			adopters = append(adopters, &relation.Relationship{
				Span: other.Span, Client: other.Source, Server: other.Target, Service: other.Key.Service, DestinationID: other.Target.EntityID,
			})
		case isAlike && other != candidate:
			precedentCount++
		}
	}
	score.Explain("resembles a program with valid credentials", behavior.Indicator(c.isJob(evaluation.Network, candidate, precedentCount)))
	if score.Severity() != 0 {
		score.Cap("whole workloads do the same", relation.FindIndex(evaluation).MeasureAdoption(adopters)[candidate.Source.ID])
	}
}

// isJob takes the number of the source's peers that are regular clients, and made similar connections.
func (c *Config) isJob(network *behavior.Network, candidate *series, precedentCount int) bool {
	if candidate.isInteractive() {
		return candidate.measureRate() < c.MaxJobLogins && (isRoutine(network, candidate) || precedentCount >= 2)
	}
	hasBaseline := network.HasBaselineOutside(&candidate.Span)
	loginKey := newLoginKey(&candidate.Source, &candidate.Target, candidate.Key.Service)
	isNewClient := hasBaseline && network.CountHoursOutside(loginKey, &candidate.Span) == 0
	// An application's queries vary in size even in a burst, and a day of data shows its bursts.
	isUnusualBurst := hasBaseline && c.isAutomated(candidate) || network.HasDayBefore(candidate.FirstWindow)
	return precedentCount > 0 || !isNewClient && !isUnusualBurst || isRoutine(network, candidate)
}
