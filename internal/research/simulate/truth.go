package simulate

import (
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Attack is the ground truth of one campaign.
type Attack struct {
	Kind      finding.Kind `json:"kind"`
	Intensity Intensity    `json:"intensity"`
	// Variant names the technique, such as "inbound-syn-distributed".
	Variant string `json:"variant"`
	Traffic
	// Intrusion numbers the intrusion that the attack is a step of, from 1.
	Intrusion int `json:"intrusion,omitzero"`
	// Entry is set in the first step of an intrusion.
	Entry *Entry `json:"entry,omitzero"`
}

// Traffic summarizes a set of connections. Its lists are complete and sorted.
type Traffic struct {
	// FirstSeen and LastSeen are the times of its first and last packets.
	FirstSeen time.Time `json:"first_seen"`
	LastSeen  time.Time `json:"last_seen"`
	// Sources are the clients of the connections, and Targets are the servers.
	Sources []netip.Addr `json:"sources"`
	Targets []netip.Addr `json:"targets"`
	// Ports are the destination ports. It is empty for ICMP.
	Ports []uint16 `json:"ports,omitempty"`
	// Gateway is a NAT gateway that it passed through, if any.
	Gateway   netip.Addr `json:"gateway,omitzero"`
	FlowCount int64      `json:"flows"`
	// ByteCount counts both directions, with IP headers.
	ByteCount int64 `json:"bytes"`
}

// Entry is the login through which an intrusion began: from Source on the internet, through the
// bastion Via, to Target.
type Entry struct {
	Source netip.Addr `json:"source"`
	Via    netip.Addr `json:"via"`
	Target netip.Addr `json:"target"`
	Port   uint16     `json:"port"`
	Start  time.Time  `json:"start"`
}

// LookAlike is the ground truth of one benign activity that resembles an attack.
type LookAlike struct {
	Name string `json:"look_alike"`
	Traffic
}

// GroundTruth returns the attacks in time order. It excludes background probing.
func (s *Scenario) GroundTruth() []Attack {
	attacks := make([]Attack, len(s.attacks))
	for i, planned := range s.attacks {
		attacks[i] = Attack{
			Kind: planned.kind, Intensity: planned.intensity, Variant: planned.variant,
			Traffic: s.summarizeTraffic(planned.schedule), Intrusion: planned.intrusionNumber,
		}
		if planned.entry != nil {
			attacks[i].Entry = s.describeEntry(planned.entry)
		}
	}
	return attacks
}

// ListLookAlikes returns the look-alikes that have traffic. It excludes their DNS look-ups, and
// includes the connections that Settings.FlowCount drops.
func (s *Scenario) ListLookAlikes() (lookAlikes []LookAlike) {
	for _, planned := range s.lookAlikes {
		traffic := s.summarizeTraffic(func(sim *simulation, emit func(*conn)) {
			planned.schedule(sim, func(connection *conn) {
				if connection.service != dnsProfile.service {
					emit(connection)
				}
			})
		})
		if traffic.FlowCount > 0 {
			lookAlikes = append(lookAlikes, LookAlike{planned.name, traffic})
		}
	}
	return lookAlikes
}

// visitConnections simulates only the actors that schedule adds, and calls visit for each connection.
func (s *Scenario) visitConnections(schedule func(*simulation, func(*conn)), visit func(*conn)) {
	sim := newSimulation(s)
	schedule(sim, visit)
	_ = sim.run(context.Background(), func(time.Duration) error { return nil }) // only the context or the callback could fail
}

func (s *Scenario) toTime(offset time.Duration) time.Time {
	return s.start.Add(offset).Truncate(time.Microsecond)
}

func (s *Scenario) summarizeTraffic(schedule func(*simulation, func(*conn))) (traffic Traffic) {
	sources := make(map[netip.Addr]bool)
	targets := make(map[netip.Addr]bool)
	ports := make(map[uint16]bool)
	span := timeRange{from: infiniteTime}
	var packets packetSchedule
	s.visitConnections(schedule, func(connection *conn) {
		packets.loadConnection(connection)
		sentCounters := packets.computeTotals()
		traffic.FlowCount++
		traffic.ByteCount += sentCounters[fromClient].bytes + sentCounters[fromServer].bytes
		span = timeRange{min(span.from, connection.start), max(span.to, packets.lastPacketTime)}
		sources[connection.client.addr.toFamilyAddr(connection.isIPv6)] = true
		targets[connection.server.addr.toFamilyAddr(connection.isIPv6)] = true
		if connection.proto != flow.ICMP {
			ports[connection.destinationPort] = true
		}
		if gateway := s.gatewayFor(connection); gateway != nil {
			traffic.Gateway = gateway.addr.toAddr()
		}
	})
	traffic.FirstSeen = s.toTime(span.from)
	traffic.LastSeen = s.toTime(span.to)
	traffic.Sources = slices.SortedFunc(maps.Keys(sources), netip.Addr.Compare)
	traffic.Targets = slices.SortedFunc(maps.Keys(targets), netip.Addr.Compare)
	traffic.Ports = slices.Sorted(maps.Keys(ports))
	return traffic
}

func (s *Scenario) describeEntry(login *campaign) *Entry {
	entry := &Entry{Start: s.toTime(login.start)}
	s.visitConnections(login.schedule, func(connection *conn) {
		server := connection.server.addr.toFamilyAddr(connection.isIPv6)
		if !connection.client.isExternal() {
			entry.Target = server
			return
		}
		entry.Source = connection.client.addr.toFamilyAddr(connection.isIPv6)
		entry.Via = server
		entry.Port = connection.destinationPort
	})
	return entry
}

// WriteInventory writes every host of the scenario as CSV, with the columns address, name and
// workload. A reused address has the name of its last host.
func (s *Scenario) WriteInventory(w io.Writer) error {
	rows := [][]string{{"address", "name", "workload"}}
	hostCounts := make(map[*workload]int)
	for _, instance := range s.hosts {
		if s.byAddr[instance.addr] != instance {
			continue
		}
		service := instance.workload
		hostCounts[service]++
		name := fmt.Sprintf("%s-%d", service.name, hostCounts[service])
		rows = append(rows, []string{instance.addr.toAddr().String(), name, service.name})
		if s.topology.DualStack {
			rows = append(rows, []string{instance.addr.toFamilyAddr(true).String(), name, service.name})
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}
