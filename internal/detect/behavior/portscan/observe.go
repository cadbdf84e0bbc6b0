package portscan

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// A scan is tracked from this many probed ports in one window.
	minTrackedPorts = 2
	// A scanner connects to an open port at most this often; a monitor keeps checking it.
	maxProbeRetries = 3
	// Late replies go to ports from this one up. Services, which scanners look for, listen below it.
	firstEphemeralPort = 32768
	// A client with this many sessions on a port is using the service.
	minUsageSessions = 10
	// Traceroute counts up through this UDP port range.
	firstTraceroutePort, lastTraceroutePort = 33434, 33534
)

// Detector tracks scans by client and server.
type Detector struct {
	config *Config
	Scans  behavior.Tracker[behavior.HostPair, *scan]
	// PortsPerHour averages the ports that a client that does not scan uses on one server.
	PortsPerHour behavior.Mean
}

var _ behavior.ScanDetector = (*Detector)(nil)

type scan struct {
	behavior.Span
	Source      behavior.Endpoint
	Target      behavior.Endpoint
	Ports       behavior.DistinctCounter
	HourlyPorts behavior.HourlyAmounts
	RecentPorts rollingHour
	// ServicePorts is the part of HourlyPorts.Total below firstEphemeralPort.
	ServicePorts float64
	Outcomes     behavior.Outcomes
	// FullRateHours counts the windows that reached the threshold on their own.
	FullRateHours int
	// UsedService is a service that an external source then used, or nil. Its target is immutable.
	UsedService *summary.Service
}

func (s *scan) Clone() *scan {
	clone := *s
	clone.Ports = s.Ports.Clone()
	return &clone
}

func (s *scan) portCount() float64 {
	if s.ActiveHours == 1 {
		return s.HourlyPorts.Peak
	}
	return max(s.HourlyPorts.Peak, s.Ports.Count())
}

// selectThreshold returns the number of ports that makes candidate reportable.
func (c *Config) selectThreshold(candidate *scan) float64 {
	switch {
	case 4*candidate.ServicePorts < candidate.HourlyPorts.Total:
		return c.EphemeralPorts
	case candidate.Source.Internal:
		return c.InternalPorts
	case candidate.RecentPorts.Peak >= c.ExternalPortsPerDay:
		return c.ExternalPortsPerDay
	}
	return c.ExternalPortsPerDay * max(1, candidate.Seconds()/(behavior.DayHours*float64(summary.WindowSeconds)))
}

func (c *Config) scoreScan(candidate *scan) float64 {
	return candidate.portCount() / c.selectThreshold(candidate)
}

func newDetector(config *Config) *Detector {
	return &Detector{
		config: config,
		Scans:  behavior.NewTracker[behavior.HostPair](behavior.DefaultIdleHours, behavior.DefaultCapacity, config.scoreScan),
	}
}

// Clone implements [behavior.Detector].
func (d *Detector) Clone() behavior.Detector {
	clone := *d
	clone.Scans = d.Scans.Clone()
	return &clone
}

func isPortProbe(edge *behavior.Edge) bool {
	isTraceroute := edge.Proto == flow.UDP && edge.Port >= firstTraceroutePort && edge.Port <= lastTraceroutePort
	return edge.HasOnlyProbes() && edge.Port != 0 && !isTraceroute && (edge.FailedCount == edge.ConnectionCount || edge.ConnectionCount <= maxProbeRetries)
}

// Observe implements [behavior.Detector].
func (d *Detector) Observe(observation *behavior.Observation) (attributedEdges []*behavior.Edge) {
	for edges := range behavior.SplitRuns(observation.ByClient, behavior.HaveSameHosts) {
		candidate := d.findScan(observation, edges)
		if candidate == nil {
			continue
		}
		portCount := candidate.addProbes(observation.Window, edges)
		if portCount >= d.config.selectThreshold(candidate) {
			candidate.FullRateHours++
			for _, edge := range edges {
				// A port with far more than one probe is left to other detectors.
				if isPortProbe(edge) && float64(edge.ConnectionCount) < d.config.InternalPorts {
					attributedEdges = append(attributedEdges, edge)
				}
			}
		}
		d.recordUsage(observation.Window, candidate, edges)
	}
	return attributedEdges
}

// findScan returns the scan that the edges of one host pair continue or start, or nil.
func (d *Detector) findScan(observation *behavior.Observation, edges []*behavior.Edge) *scan {
	probeCount := 0
	for _, edge := range edges {
		if isPortProbe(edge) {
			probeCount++
		}
	}
	first := edges[0]
	if probeCount < minTrackedPorts {
		d.PortsPerHour.Add(float64(len(edges)))
	}
	if probeCount == 0 && first.Source.Internal {
		return nil
	}
	key := behavior.HostPair{Client: first.Client, Server: first.Server}
	candidate, active := d.Scans.FindActive(observation, key)
	if active {
		return candidate
	}
	if probeCount < minTrackedPorts {
		return nil
	}
	candidate = &scan{Source: *first.Source, Target: *first.Target}
	d.Scans.Insert(observation, key, candidate)
	return candidate
}

// addProbes includes one window's probes, and returns the estimated number of ports.
func (s *scan) addProbes(window *behavior.Window, edges []*behavior.Edge) (portCount float64) {
	var bins hourBins
	for _, edge := range edges {
		if !isPortProbe(edge) {
			continue
		}
		s.AddEdge(window, edge)
		s.Outcomes.AddEdge(edge)
		s.Ports.Add(summary.MixHash(0, uint64(edge.ServiceSortKey())))
		portCount += edge.Weight()
		bins.addEdge(edge)
		if edge.Port < firstEphemeralPort {
			s.ServicePorts += edge.Weight()
		}
	}
	s.HourlyPorts.Add(portCount)
	s.RecentPorts.addWindow(window, &bins)
	return portCount
}

// recordUsage records the first service that an external source uses after it starts to probe.
func (d *Detector) recordUsage(window *behavior.Window, candidate *scan, edges []*behavior.Edge) {
	if candidate.UsedService != nil || candidate.Source.Internal {
		return
	}
	for _, edge := range edges {
		isUsed := edge.HasSubstantialSession() || edge.SessionCount() >= minUsageSessions
		if !isUsed || window.Start+int64(edge.LastStart) < candidate.FirstStart {
			continue
		}
		// Anyone may read a web site, so that counts only after a reportable scan.
		if !behavior.HasRole(edge.Service, behavior.Web) || d.config.scoreScan(candidate) >= 1 {
			candidate.UsedService = new(edge.Service)
			candidate.AddEdge(window, edge)
			return
		}
	}
}
