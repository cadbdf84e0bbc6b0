package sweep

import (
	"cmp"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// A sweep is tracked from this many unanswered addresses in one window.
const minTrackedHosts = 2

type detector struct {
	config *Config
	Sweeps behavior.Tracker[sweepKey, *sweep]
	// UnansweredPerHour averages the failed destinations of a client that does not sweep.
	UnansweredPerHour behavior.Mean
}

var _ behavior.ScanDetector = (*detector)(nil)

type sweepKey struct {
	Client          flow.Host
	Service         summary.Service
	InternalTargets bool
}

type sweep struct {
	behavior.Span
	Key               sweepKey
	Source            behavior.Endpoint
	Targets           behavior.DistinctCounter
	UnansweredTargets behavior.DistinctCounter
	HourlyTargets     behavior.HourlyAmounts
	// UnansweredTotal is the part of HourlyTargets.Total that did not answer.
	UnansweredTotal float64
	Outcomes        behavior.Outcomes
	// FullRateHours counts the windows that reached the threshold on their own.
	FullRateHours int
	// UsedTarget is a host that an external source then used, or nil. Its target is immutable.
	UsedTarget *behavior.Endpoint
}

func (s *sweep) Clone() *sweep {
	clone := *s
	clone.Targets = s.Targets.Clone()
	clone.UnansweredTargets = s.UnansweredTargets.Clone()
	return &clone
}

func (s *sweep) targetCount() float64 {
	if s.ActiveHours == 1 {
		return s.HourlyTargets.Peak
	}
	return max(s.HourlyTargets.Peak, s.Targets.Count())
}

func (s *sweep) unansweredCount() float64 {
	return max(s.UnansweredTargets.Count(), s.UnansweredTotal/float64(max(1, s.ActiveHours)))
}

// selectThreshold returns the number of unanswered addresses that makes a sweep reportable.
func (c *Config) selectThreshold(key sweepKey) float64 {
	switch {
	case key.InternalTargets:
		return c.InternalHosts
	case behavior.HasRole(key.Service, behavior.Pooled):
		return c.PooledHosts
	}
	return c.ExternalHosts
}

func (c *Config) scoreSweep(candidate *sweep) float64 {
	return candidate.unansweredCount() / c.selectThreshold(candidate.Key)
}

func newDetector(config *Config) *detector {
	return &detector{
		config: config,
		Sweeps: behavior.NewTracker[sweepKey](behavior.DefaultIdleHours, behavior.DefaultCapacity, config.scoreSweep),
	}
}

func (d *detector) Clone() behavior.Detector {
	clone := *d
	clone.Sweeps = d.Sweeps.Clone()
	return &clone
}

func isUnansweredProbe(edge *behavior.Edge) bool {
	return edge.FailedCount == edge.ConnectionCount && edge.HasOnlyProbes()
}

// rankService orders edges by service, and separates internal from external servers.
func rankService(edge *behavior.Edge) uint32 {
	if edge.Target.Internal {
		return 2*edge.ServiceSortKey() + 1
	}
	return 2 * edge.ServiceSortKey()
}

func (d *detector) Observe(observation *behavior.Observation) (attributedEdges []*behavior.Edge) {
	var attempts []*behavior.Edge
	for edges := range behavior.SplitRuns(observation.ByClient, behavior.HaveSameClient) {
		unansweredCount := 0.0
		for _, edge := range edges {
			if isUnansweredProbe(edge) && !observation.Attributed.Contains(edge) {
				unansweredCount++
			}
		}
		if unansweredCount < d.config.InternalHosts {
			d.UnansweredPerHour.Add(unansweredCount)
		}
		if unansweredCount == 0 && (edges[0].Source.Internal || !slices.ContainsFunc(edges, (*behavior.Edge).HasSubstantialSession)) {
			continue
		}
		attempts = attempts[:0]
		for _, edge := range edges {
			if edge.ConnectionCount > 0 && !observation.Attributed.Contains(edge) {
				attempts = append(attempts, edge)
			}
		}
		slices.SortStableFunc(attempts, func(a, b *behavior.Edge) int { return cmp.Compare(rankService(a), rankService(b)) })
		for serviceEdges := range behavior.SplitRuns(attempts, func(a, b *behavior.Edge) bool { return rankService(a) == rankService(b) }) {
			attributedEdges = append(attributedEdges, d.observeService(observation, serviceEdges)...)
		}
	}
	return attributedEdges
}

// observeService takes the edges from one client to one service.
func (d *detector) observeService(observation *behavior.Observation, edges []*behavior.Edge) (attributedEdges []*behavior.Edge) {
	var unansweredCount, targetCount float64
	for _, edge := range edges {
		targetCount += edge.Weight()
		if isUnansweredProbe(edge) {
			unansweredCount += edge.Weight()
		}
	}
	first := edges[0]
	key := sweepKey{first.Client, first.Service, first.Target.Internal}
	isSweeping := unansweredCount >= d.config.MinFailureRatio*targetCount
	candidate, active := d.Sweeps.FindActive(observation, key)
	if !active {
		if !isSweeping || unansweredCount < minTrackedHosts || len(edges) < minTrackedHosts {
			return nil
		}
		candidate = &sweep{Key: key, Source: *first.Source}
		d.Sweeps.Insert(observation, key, candidate)
	}
	candidate.recordUsage(edges)
	if !isSweeping {
		return nil
	}
	candidate.addProbes(observation.Window, edges)
	candidate.UnansweredTotal += unansweredCount
	if unansweredCount < d.config.selectThreshold(key) {
		return nil
	}
	candidate.FullRateHours++
	// A target with far more than one probe is left to other detectors.
	return behavior.Filter(edges, func(edge *behavior.Edge) bool {
		return edge.HasOnlyProbes() && float64(edge.ConnectionCount) < d.config.InternalHosts
	})
}

func (s *sweep) addProbes(window *behavior.Window, edges []*behavior.Edge) {
	targetCount := 0.0
	for _, edge := range edges {
		if !edge.HasOnlyProbes() {
			continue
		}
		s.AddEdge(window, edge)
		s.Outcomes.AddEdge(edge)
		s.Targets.Add(edge.Target.ID)
		if isUnansweredProbe(edge) {
			s.UnansweredTargets.Add(edge.Target.ID)
		}
		targetCount += edge.Weight()
	}
	s.HourlyTargets.Add(targetCount)
}

// recordUsage records the first target that an external source uses. Anyone may read a web site.
func (s *sweep) recordUsage(edges []*behavior.Edge) {
	if s.UsedTarget != nil || s.Source.Internal || behavior.HasRole(s.Key.Service, behavior.Web) {
		return
	}
	index := slices.IndexFunc(edges, (*behavior.Edge).HasSubstantialSession)
	if index >= 0 {
		s.UsedTarget = new(*edges[index].Target)
	}
}
