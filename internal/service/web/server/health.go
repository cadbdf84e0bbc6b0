package server

import (
	"net/http"
	"slices"

	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/notify"
	"github.com/flowsieve/flowsieve/internal/service/web/console"
)

// healthSummary is the unauthenticated health response. It contains no names or error messages.
type healthSummary struct {
	Status string `json:"status"`
	// Unhealthy lists the components that have a problem.
	Unhealthy []string `json:"troubled,omitempty"`
}

// Health statuses. A degraded service still analyzes and stores the records that it receives.
const (
	statusOK       = "ok"
	statusDegraded = "degraded"
	statusFailing  = "failing"
)

func summarizeHealth(health *console.Health) healthSummary {
	summary := healthSummary{Status: statusOK}
	addIfUnhealthy := func(component string, unhealthy bool) {
		if unhealthy {
			summary.Unhealthy = append(summary.Unhealthy, component)
		}
	}
	addIfUnhealthy("store", health.StoreError != "")
	addIfUnhealthy("inputs", slices.ContainsFunc(health.Feeds, func(input stream.Health) bool {
		return input.Stale || input.Error != "" || input.FileErrorCount > 0 || len(input.CoverageProblems) > 0
	}))
	addIfUnhealthy("sensors", slices.ContainsFunc(health.Sensors, func(sensor Sensor) bool {
		return sensor.Stale || sensor.Error != ""
	}))
	addIfUnhealthy("notifications", slices.ContainsFunc(health.Notifications, func(destination notify.Health) bool {
		return destination.Error != ""
	}))
	switch {
	case health.StoreError != "":
		summary.Status = statusFailing
	case len(health.Problems)+len(summary.Unhealthy) > 0:
		summary.Status = statusDegraded
	}
	return summary
}

// serveHealthz returns status 503 only if the store is failing. For other problems a load
// balancer must keep the console reachable, because it shows the cause.
func (s *Server) serveHealthz(w http.ResponseWriter, _ *http.Request) {
	health := s.collectHealth()
	summary := summarizeHealth(&health)
	status := http.StatusOK
	if summary.Status == statusFailing {
		status = http.StatusServiceUnavailable
	}
	_ = writeJSON(w, status, summary) // encoding strings cannot fail
}

func (s *Server) getHealth(w http.ResponseWriter, _ *http.Request) error {
	health := s.collectHealth()
	return writeJSON(w, http.StatusOK, struct {
		healthSummary
		Version string `json:"version"`
		console.Health
	}{summarizeHealth(&health), s.Version, health})
}

func (s *Server) listSensors(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, map[string][]Sensor{"sensors": s.collectHealth().Sensors})
}
