package probing

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

type detector struct {
	config    *Config
	Exposures behavior.Tracker[flow.Host, *exposure]
}

// exposure is the failed attempts of external clients on one internal host.
type exposure struct {
	behavior.Span
	Target   behavior.Endpoint
	Sources  behavior.DistinctCounter
	Outcomes behavior.Outcomes
	// LoginServices are the interactive services with failed logins.
	LoginServices []summary.Service
}

func (e *exposure) Clone() *exposure {
	clone := *e
	clone.Sources = e.Sources.Clone()
	clone.LoginServices = slices.Clone(e.LoginServices)
	return &clone
}

func (c *Config) scoreExposure(candidate *exposure) float64 {
	if candidate.Sources.Count() < c.MinSources {
		return candidate.Sources.Count() / c.MinSources
	}
	return candidate.Outcomes.Failed / c.MinAttempts
}

func newDetector(config *Config) *detector {
	return &detector{
		config:    config,
		Exposures: behavior.NewTracker[flow.Host](behavior.DefaultIdleHours, behavior.DefaultCapacity, config.scoreExposure),
	}
}

func (d *detector) Clone() behavior.Detector {
	return &detector{config: d.config, Exposures: d.Exposures.Clone()}
}

// hasOnlyFailedLogins reports whether every session with an interactive service is short.
func hasOnlyFailedLogins(edge *behavior.Edge) bool {
	return behavior.HasRole(edge.Service, behavior.Interactive) && edge.ShortFlowCount > 0 && edge.SessionCount() == int(edge.ShortFlowCount)
}

func (d *detector) Observe(observation *behavior.Observation) []*behavior.Edge {
	for edges := range behavior.SplitRuns(observation.ByServer, behavior.HaveSameServer) {
		var candidate *exposure
		for _, edge := range edges {
			if !edge.IsInbound() || edge.FailedCount == 0 && !hasOnlyFailedLogins(edge) || observation.Attributed.Contains(edge) {
				continue
			}
			if candidate == nil {
				candidate = d.findExposure(observation, edge.Target)
			}
			candidate.addAttempts(observation.Window, edge)
		}
	}
	return nil
}

// findExposure returns the active exposure of target, and starts one if there is none.
func (d *detector) findExposure(observation *behavior.Observation, target *behavior.Endpoint) *exposure {
	candidate, active := d.Exposures.FindActive(observation, target.Host)
	if !active {
		candidate = &exposure{Target: *target}
		d.Exposures.Insert(observation, target.Host, candidate)
	}
	return candidate
}

func (e *exposure) addAttempts(window *behavior.Window, edge *behavior.Edge) {
	e.AddEdge(window, edge)
	e.Sources.Add(edge.Source.ID)
	e.Outcomes.Merge(behavior.Outcomes{
		Opened: float64(edge.FailedCount), Failed: float64(edge.FailedCount), Rejected: float64(edge.RejectedCount), Refused: float64(edge.RefusedCount),
	})
	if !hasOnlyFailedLogins(edge) {
		return
	}
	e.Outcomes.Opened += float64(edge.ShortFlowCount)
	if !slices.Contains(e.LoginServices, edge.Service) {
		e.LoginServices = append(e.LoginServices, edge.Service)
	}
}
