package bruteforce

import (
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// A host pair is tracked from this many attempts in one window.
	minTrackedAttempts = 3
	// Password spraying has at least this many targets.
	minSprayTargets = 3
	// An internal sprayer reaches this many address pools; a developer reaches a few code hosts.
	minSprayPools = 10
	// At least this fraction of the sessions of a series of failed logins is short.
	minShortRatio = 0.8
	// A series ends after this many hours without an attempt.
	idleHours = 6
)

type detector struct {
	config *Config
	Series behavior.Tracker[seriesKey, *series]
	// LoginsPerHour averages the connections of a normal client to an interactive service.
	LoginsPerHour behavior.Mean
}

// seriesKey has a wildcard client for a distributed attack, and a wildcard server for password spraying.
type seriesKey struct {
	behavior.HostPair
	Service summary.Service
}

// series is a sequence of login attempts.
type series struct {
	behavior.Span
	Key    seriesKey
	Source behavior.Endpoint
	Target behavior.Endpoint
	// WildcardHosts counts the hosts at the wildcard end of Key.
	WildcardHosts behavior.DistinctCounter
	// Logins counts the attempts that reached the service.
	Logins   behavior.HourlyAmounts
	Outcomes behavior.Outcomes
	Sizes    summary.SizeStats
	// FullRateHours counts the windows that reached Config.AttemptsPerHour.
	FullRateHours         int
	HasSubstantialSession bool
	// HasOnset is set if the source had been observed for hours without using the service.
	HasOnset bool
}

func (s *series) Clone() *series {
	clone := *s
	clone.WildcardHosts = s.WildcardHosts.Clone()
	return &clone
}

// measureRate returns the number of logins in the busiest hour.
func (s *series) measureRate() float64 { return s.Logins.MeasureRate(&s.Span) }

func (s *series) isInteractive() bool { return behavior.HasRole(s.Key.Service, behavior.Interactive) }

func (c *Config) scoreSeries(candidate *series) float64 {
	loginScore := max(candidate.measureRate()/c.AttemptsPerHour, candidate.Logins.Total/c.TotalAttempts)
	switch {
	case candidate.Key.Client == behavior.AnyHost:
		return candidate.measureRate() / c.IndirectAttempts
	case candidate.isInteractive():
		return max(loginScore, candidate.Outcomes.Failed/max(1, min(candidate.Hours(), float64(candidate.ActiveHours)))/c.IndirectAttempts)
	case candidate.Source.Internal && candidate.ActiveHours > idleHours && (!candidate.HasOnset || !c.isAutomated(candidate)):
		return min(0.9, loginScore) // a long-running application is not reportable
	}
	return loginScore / c.ProgramFactor
}

func newDetector(config *Config) *detector {
	return &detector{config: config, Series: behavior.NewTracker[seriesKey](idleHours, behavior.DefaultCapacity, config.scoreSeries)}
}

func (d *detector) Clone() behavior.Detector {
	clone := *d
	clone.Series = d.Series.Clone()
	return &clone
}

func newLoginKey(client, server *behavior.Endpoint, service summary.Service) baseline.Key {
	return hourlyLogins.Key(client.EntityID, server.EntityID+uint64(service.Port))
}

func isMostlyShort(edge *behavior.Edge) bool {
	return float64(edge.ShortFlowCount) >= minShortRatio*float64(edge.SessionCount())
}

func (d *detector) Observe(observation *behavior.Observation) (attributedEdges []*behavior.Edge) {
	var lowRateEdges []*behavior.Edge
	for _, edge := range observation.ByClient {
		if edge.ConnectionCount == 0 || !behavior.HasRole(edge.Service, behavior.Login) || edge.Proto == flow.UDP || observation.Attributed.Contains(edge) {
			continue
		}
		if edge.Source.Internal || edge.SessionCount() >= minTrackedAttempts {
			observation.Network.Observed.Record(newLoginKey(edge.Source, edge.Target, edge.Service), observation.ID, uint64(edge.ShortFlowCount))
		}
		isTracked := d.observePair(observation, edge)
		if !behavior.HasRole(edge.Service, behavior.Interactive) {
			continue
		}
		if float64(edge.ConnectionCount) < d.config.AttemptsPerHour {
			d.LoginsPerHour.Add(float64(edge.ConnectionCount))
		}
		isFullRate := float64(edge.ShortFlowCount) >= d.config.AttemptsPerHour
		if isFullRate && isTracked {
			attributedEdges = append(attributedEdges, edge)
		}
		if !isFullRate && !edge.IsInternal() && edge.ShortFlowCount > 0 && isMostlyShort(edge) {
			lowRateEdges = append(lowRateEdges, edge)
		}
	}
	d.observeGroups(observation, lowRateEdges, newSprayKey, d.config.isSpraying)
	d.observeGroups(observation, lowRateEdges, newDistributedKey, d.config.isDistributed)
	return attributedEdges
}

// observePair updates the series between the hosts of edge, and reports whether edge holds attempts of it.
func (d *detector) observePair(observation *behavior.Observation, edge *behavior.Edge) bool {
	key := seriesKey{behavior.HostPair{Client: edge.Client, Server: edge.Server}, edge.Service}
	candidate, active := d.Series.FindActive(observation, key)
	if edge.ShortFlowCount+edge.FailedCount < minTrackedAttempts || !isMostlyShort(edge) {
		if active && edge.HasSubstantialSession() && observation.ID <= candidate.LastWindow+1 {
			candidate.HasSubstantialSession = true
			candidate.AddEdge(observation.Window, edge)
		}
		return false
	}
	if !active || candidate.Logins.Total > 0 && candidate.Logins.IsOutlier(float64(edge.ShortFlowCount), candidate.ActiveHours) {
		candidate = d.startSeries(observation, key, edge)
	}
	d.addAttempts(observation.Window, candidate, []*behavior.Edge{edge})
	candidate.HasSubstantialSession = candidate.HasSubstantialSession || edge.HasSubstantialSession()
	return true
}

func newSprayKey(edge *behavior.Edge) seriesKey {
	return seriesKey{behavior.HostPair{Client: edge.Client}, edge.Service}
}

func newDistributedKey(edge *behavior.Edge) seriesKey {
	return seriesKey{behavior.HostPair{Server: edge.Server}, edge.Service}
}

// isSpraying reports whether one client's edges make a few attempts on each of many servers.
func (c *Config) isSpraying(edges []*behavior.Edge) bool {
	loginCount := countLogins(edges)
	// A scanner that reads each banner once makes under two connections per server.
	if len(edges) < minSprayTargets || loginCount < c.TotalAttempts || loginCount < 2*float64(len(edges)) {
		return false
	}
	if !edges[0].Source.Internal {
		return true
	}
	pools := behavior.GroupBy(edges, func(edge *behavior.Edge) uint64 { return behavior.HashAddressPool(edge.Server) })
	return len(pools) >= minSprayPools
}

// isDistributed reports whether one server's edges hold a few attempts from each of many external clients.
func (c *Config) isDistributed(edges []*behavior.Edge) bool {
	return len(edges) >= behavior.DistributedSourceCount && countLogins(edges) >= c.IndirectAttempts && !edges[0].Source.Internal
}

func countLogins(edges []*behavior.Edge) float64 {
	total := 0.0
	for _, edge := range edges {
		total += float64(edge.ShortFlowCount)
	}
	return total
}

// observeGroups groups edges by newKey, and tracks each group that satisfies isAttack as one series.
func (d *detector) observeGroups(observation *behavior.Observation, edges []*behavior.Edge, newKey func(*behavior.Edge) seriesKey, isAttack func([]*behavior.Edge) bool) {
	groups := behavior.GroupBy(edges, newKey)
	for _, edge := range edges {
		key := newKey(edge)
		group := groups[key]
		if group[0] != edge || !isAttack(group) {
			continue
		}
		candidate, active := d.Series.FindActive(observation, key)
		if !active {
			candidate = d.startSeries(observation, key, edge)
		}
		d.addAttempts(observation.Window, candidate, group)
	}
}

func (d *detector) startSeries(observation *behavior.Observation, key seriesKey, edge *behavior.Edge) *series {
	candidate := &series{Key: key, Source: *edge.Source, Target: *edge.Target}
	if edge.Source.Internal {
		usedHours := observation.Network.CountHoursOutside(newLoginKey(edge.Source, edge.Target, edge.Service), new(behavior.Span))
		candidate.HasOnset = usedHours == 0 && relation.MeasureHistory(observation, edge.Source.EntityID, 0) >= behavior.WarmUpHours
	}
	d.Series.Insert(observation, key, candidate)
	return candidate
}

func (d *detector) addAttempts(window *behavior.Window, candidate *series, edges []*behavior.Edge) {
	for _, edge := range edges {
		candidate.AddEdge(window, edge)
		candidate.Outcomes.AddEdge(edge)
		candidate.Sizes.Add(edge.SizeStats())
		switch behavior.AnyHost {
		case candidate.Key.Client:
			candidate.WildcardHosts.Add(edge.Source.ID)
		case candidate.Key.Server:
			candidate.WildcardHosts.Add(edge.Target.ID)
		}
	}
	loginCount := countLogins(edges)
	candidate.Logins.Add(loginCount)
	if loginCount >= d.config.AttemptsPerHour {
		candidate.FullRateHours++
	}
}
