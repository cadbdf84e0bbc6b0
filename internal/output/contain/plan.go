// Package contain drafts firewall rules that block an incident's traffic, and
// measures the other traffic that each draft would block. It never applies one.
//
// Drafts are built only from parsed addresses, port numbers and the incident's
// hexadecimal ID, so that no text from a log can become part of a command.
package contain

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// maxListedServices is exceeded by a port scan, which is then blocked on all ports.
	maxListedServices = 8
	// maxTrackedFlows bounds the memory that tells an incident's flows from others, to about 100 MB.
	maxTrackedFlows = 1 << 22
)

// ErrNoAddresses means that an incident's flows have no addresses to block.
var ErrNoAddresses = errors.New("the incident's flows have no addresses to block")

// service is a protocol and a server port. Port 0 means all ports.
type service struct {
	proto flow.Proto
	port  uint16
}

// block denies connections from clients to servers, all of one address family.
type block struct {
	blockKey
	clients, servers []netip.Prefix
	// services is nil for all protocols.
	services []service
	// hasInternalRemote is set if some of the traffic stays within the internal networks.
	hasInternalRemote bool
}

type blockKey struct {
	// isInbound means that the clients are external, so the block is enforced at the servers.
	isInbound, isIPv6 bool
}

// localNetworks returns the end at which the block is enforced.
func (b *block) localNetworks() []netip.Prefix {
	if b.isInbound {
		return b.servers
	}
	return b.clients
}

func (b *block) remoteNetworks() []netip.Prefix {
	if b.isInbound {
		return b.clients
	}
	return b.servers
}

func (b *block) anyNetwork() netip.Prefix { return netip.PrefixFrom(b.clients[0].Addr(), 0).Masked() }

// flowKey is equal for a flow and its stored copies, whose times may be rounded down to seconds.
type flowKey struct {
	client, server flow.Addr
	service
	clientPort uint16
	start      time.Duration
}

var flowHashSeed = maphash.MakeSeed()

func hashFlow(f *flow.Flow) uint64 {
	return maphash.Comparable(flowHashSeed, flowKey{f.Src, f.Dst, newService(f), f.SrcPort, time.Duration(f.Start).Truncate(time.Second)})
}

// newService keeps only TCP and UDP ports, since not every platform can match others.
func newService(f *flow.Flow) service {
	if f.Proto != flow.TCP && f.Proto != flow.UDP {
		return service{proto: f.Proto}
	}
	return service{f.Proto, f.DstPort}
}

// Planner collects the flows of one incident.
type Planner struct {
	home     flow.HomeNetworks
	builders map[blockKey]*blockBuilder
	// flowHashes tells the incident's flows from others between the same hosts.
	flowHashes        map[uint64]struct{}
	hasUntrackedFlows bool
}

type blockBuilder struct {
	clients, servers endpointSet
	services         map[service]bool
	hasUnknownProto  bool
}

// NewPlanner returns a Planner without flows.
func NewPlanner(home flow.HomeNetworks) *Planner {
	return &Planner{home: home, builders: make(map[blockKey]*blockBuilder), flowHashes: make(map[uint64]struct{})}
}

// Add records one flow of the incident.
func (p *Planner) Add(f *flow.Flow) {
	if !f.HasTraits(flow.HasAddrs) {
		return
	}
	if len(p.flowHashes) < maxTrackedFlows {
		p.flowHashes[hashFlow(f)] = struct{}{}
	} else {
		p.hasUntrackedFlows = true
	}
	key := blockKey{isInbound: !p.home.Contains(f.Src), isIPv6: f.Src.IP().Is6()}
	builder := p.builders[key]
	if builder == nil {
		builder = &blockBuilder{services: make(map[service]bool)}
		p.builders[key] = builder
	}
	builder.clients.add(f.Src, p.home)
	builder.servers.add(f.Dst, p.home)
	builder.services[newService(f)] = true
	builder.hasUnknownProto = builder.hasUnknownProto || !f.HasTraits(flow.HasProto)
}

func (p *Planner) isIncidentFlow(f *flow.Flow) bool {
	_, isFound := p.flowHashes[hashFlow(f)]
	return isFound
}

var incidentIDPattern = regexp.MustCompile(`^[0-9a-f]{8}`)

// BuildDrafts returns a draft for each of platforms.
func (p *Planner) BuildDrafts(incidentID string, platforms []Platform) ([]*Draft, error) {
	shortID := incidentIDPattern.FindString(incidentID)
	if shortID == "" {
		return nil, fmt.Errorf("%q is not an incident ID", incidentID)
	}
	var blocks []block
	for _, key := range []blockKey{{false, false}, {false, true}, {true, false}, {true, true}} {
		if builder := p.builders[key]; builder != nil {
			blocks = append(blocks, block{
				blockKey: key, clients: builder.clients.listNetworks(p.home), servers: builder.servers.listNetworks(p.home),
				services: builder.listServices(), hasInternalRemote: !key.isInbound && len(builder.servers.internal.networks) > 0,
			})
		}
	}
	if blocks == nil {
		return nil, ErrNoAddresses
	}
	var drafts []*Draft
	for _, platform := range platforms {
		draft := &Draft{Platform: platform.Name, Title: platform.Title, planner: p}
		platform.write(draft, "flowsieve-"+shortID, blocks)
		draft.stopAtFirstError()
		if p.hasUntrackedFlows {
			draft.Notes = append(draft.Notes, "The incident has too many flows to tell from others, so the count of other traffic includes some.")
		}
		drafts = append(drafts, draft)
	}
	return drafts, nil
}

func (b *blockBuilder) listServices() []service {
	if b.hasUnknownProto {
		return nil
	}
	var services []service
	for seenService := range maps.Keys(b.services) {
		if len(b.services) > maxListedServices || b.services[service{proto: seenService.proto}] {
			seenService.port = 0
		}
		services = append(services, seenService)
	}
	slices.SortFunc(services, func(a, b service) int { return cmp.Or(cmp.Compare(a.proto, b.proto), cmp.Compare(a.port, b.port)) })
	return slices.Compact(services)
}
