package channel

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// The most points of each property of the destination.
const (
	newPoints          = 4
	rarePoints         = 1
	uncommonPortPoints = 3
	// Alternative web ports and UDP also carry many legitimate services.
	semiCommonPortPoints = 2
	// Legitimate services have moved to TLS.
	plaintextPoints = 1.5
	bypassPoints    = 1.5
	unnamedPoints   = 2

	internalDiscount       = 2
	infrastructureDiscount = 4
	namedServiceDiscount   = 3
	vendorDiscount         = 4
	rotationDiscount       = 1.5
	sharedDiscount         = 4
	longStandingDiscount   = 2
	adoptionDiscount       = 6
	scheduleDiscount       = 1
)

const (
	dnsPort  = 53
	httpPort = 80
)

// publicResolvers are the anycast addresses of Google, Cloudflare, Quad9 and OpenDNS.
var publicResolvers = behavior.Map([]string{
	"8.8.8.8/32", "8.8.4.4/32", "2001:4860:4860::/48", "1.1.1.0/24", "1.0.0.0/24", "2606:4700:4700::/48",
	"9.9.9.0/24", "149.112.112.0/24", "2620:fe::/48", "208.67.220.0/22", "2620:119::/32",
}, netip.MustParsePrefix)

// Scorer adds the evidence that the rest of the network gives about channels.
type Scorer struct {
	*relation.Index
	usages    map[usageKey]*usage
	adoptions map[uint64]relation.Adoption
	webUsages map[uint64]webUsage
	// byPoolService groups the established relationships with external servers, and popularPorts
	// holds the services on which several clients reach many providers.
	byPoolService func() map[uint64][]*relation.Relationship
	popularPorts  func() map[summary.Service]bool
}

// NewScorer returns a scorer for one evaluation.
func NewScorer(evaluation *behavior.Evaluation) *Scorer {
	index := relation.FindIndex(evaluation)
	listExternal := sync.OnceValue(func() []*relation.Relationship {
		return behavior.Filter(index.Relationships, func(r *relation.Relationship) bool { return r.Established && !r.Server.Internal })
	})
	return &Scorer{
		Index:         index,
		byPoolService: sync.OnceValue(func() map[uint64][]*relation.Relationship { return behavior.GroupBy(listExternal(), hashPoolService) }),
		popularPorts:  sync.OnceValue(func() map[summary.Service]bool { return findPopularPorts(listExternal()) }),
		usages:        make(map[usageKey]*usage),
		adoptions:     make(map[uint64]relation.Adoption),
		webUsages:     make(map[uint64]webUsage),
	}
}

func findPopularPorts(relationships []*relation.Relationship) map[summary.Service]bool {
	const minClientCount, minPoolCount = 2, 4
	isPopular := make(map[summary.Service]bool)
	for service, users := range behavior.GroupBy(relationships, func(r *relation.Relationship) summary.Service { return r.Service }) {
		var clients, pools behavior.DistinctCounter
		for i := 0; i < len(users) && !isPopular[service]; i++ {
			clients.Add(users[i].Client.ID)
			pools.Add(users[i].PoolID())
			isPopular[service] = clients.Count() >= minClientCount && pools.Count() >= minPoolCount
		}
	}
	return isPopular
}

type usageKey struct {
	clientID uint64
	service  uint32
}

// usage counts the servers that one client uses repeatedly for one service.
type usage struct {
	internalCount, externalCount float64
	countByPool                  map[uint64]int
}

func (s *Scorer) countServers(c *Channel) *usage {
	key := usageKey{c.Client.ID, c.Service.SortKey()}
	countedUsage := s.usages[key]
	if countedUsage != nil {
		return countedUsage
	}
	countedUsage = &usage{countByPool: make(map[uint64]int)}
	s.usages[key] = countedUsage
	for _, r := range s.ListByClient(&c.Client) {
		switch {
		case r.Service != c.Service, r.Calls.Count < behavior.PollingAttempts:
		case !r.IsExternal():
			countedUsage.internalCount++
		default:
			countedUsage.externalCount++
			countedUsage.countByPool[r.PoolID()]++
		}
	}
	return countedUsage
}

// AddDestination adds the evidence of the channel's novelty, port and server.
func (s *Scorer) AddDestination(c *Channel) {
	onset := &c.Onset
	// A new destination means less for a client that has them all day.
	surprise := 0.4 + 0.6*onset.Stability()
	if c.IsExternal() && !onset.NewPool && !onset.NewService {
		surprise *= 0.6
	}
	if !c.IsExternal() && !onset.NewService {
		surprise *= behavior.LogRamp(onset.ServerHours, 1, 12) // a new server replaces another
	}
	if c.Novelty > 0 && s.hasPredecessor(c) {
		c.Novelty = 0
	}
	c.Score.Add(newSignal, newPoints*c.Novelty*surprise)
	countedUsage := s.countServers(c)
	isIsolated := !c.IsExternal() || countedUsage.countByPool[c.PoolID()] <= len(c.Members)
	c.Score.Add("rare destination", rarePoints*behavior.Indicator(isIsolated))
	isLocal := s.IsLocal(c.Relationship) && !behavior.HasRole(c.Service, behavior.Proxy)
	if isLocal {
		c.Score.Add("internal server", -internalDiscount)
		c.Score.Add("client polls many servers", -sharedDiscount*behavior.LogRamp(countedUsage.internalCount, 1, 4))
	}
	if c.Server.HasWorkload && !c.Server.Internal {
		c.Score.Add("named provider service", -namedServiceDiscount)
	}
	c.Score.Add("addresses vary as a CDN's do", -rotationDiscount*behavior.Indicator(c.IsRotating())*(1-c.Novelty))
	if c.Domain == "" && !c.Server.Internal && c.Period+c.Failure > 0 && behavior.HasRole(c.Service, behavior.Web) {
		c.Score.Add(unnamedSignal, unnamedPoints*behavior.Ramp(s.measureWebUsage(&c.Client).namedRatio, 0.4, 0.8))
	}
	addPort(c, countedUsage, isLocal)
}

// hasPredecessor reports whether the channel continues the client's calls to another
// address that were never new, as when a service moves within a CDN.
func (s *Scorer) hasPredecessor(c *Channel) bool {
	const maxSizeRatio = 1.1
	size := c.Calls.Sizes.GeometricMean()
	return c.Domain == "" && !c.Server.Internal && slices.ContainsFunc(s.ListByClient(&c.Client), func(other *relation.Relationship) bool {
		otherSize := other.Calls.Sizes.GeometricMean()
		return other.Service == c.Service && !other.Server.Internal && other.Onset.Novelty() < 0.3 && other.Calls.Count > 1 &&
			other.LastStart < c.FirstStart && max(size, otherSize) < maxSizeRatio*min(size, otherSize)
	})
}

func addPort(c *Channel, countedUsage *usage, isLocal bool) {
	// A recursive resolver queries many servers.
	const maxStubServers = 8
	service := c.Service
	isDirectDNS := service.Port == dnsPort && !c.Server.Internal && countedUsage.externalCount <= maxStubServers &&
		!slices.ContainsFunc(publicResolvers, func(prefix netip.Prefix) bool { return prefix.Contains(c.Server.Host.Addr.IP()) })
	switch {
	case isDirectDNS:
		c.Score.Add("bypasses the internal resolver", bypassPoints*behavior.Indicator(countedUsage.internalCount > 0))
	case behavior.HasRole(service, behavior.Polled|behavior.OneWay) || service.Port == 0:
		c.Score.Add("service that hosts normally poll", -infrastructureDiscount)
	case service.Port == httpPort:
		c.Score.Add(plaintextSignal, plaintextPoints)
	case isLocal, c.Server.Internal && c.IsExternal(), behavior.HasRole(service, behavior.Common|behavior.Proxy):
	case c.Server.Internal && behavior.HasRole(service, behavior.Admin):
	case behavior.HasRole(service, behavior.Web) || service.Proto == flow.UDP:
		c.Score.Add(uncommonPortSignal, semiCommonPortPoints)
	default:
		c.Score.Add(uncommonPortSignal, uncommonPortPoints)
	}
}

// AddBenignCauses subtracts the evidence that the channel is a normal dependency.
// Hosts that behave alike lower the score only if they are whole workloads, so
// that more infected hosts do not hide an infection.
func (s *Scorer) AddBenignCauses(c *Channel) {
	// A botnet within one network rarely exceeds manyClients hosts before it is noticed.
	const manyClients, fleetClients = 20, 60
	if c.Score.Total() < finding.LowScore {
		return
	}
	// A client chooses the name that it sends, so a serious channel stays listed.
	c.Score.Discount("vendor's update or time service", vendorDiscount*behavior.Indicator(behavior.IsVendorDomain(c.Domain)))
	s.addBrowsing(c)
	// A sender of webhooks or mail retries the few dead addresses among its many, as events arrive.
	if c.Failure > 0 && c.Period == 0 && !c.Server.Internal && !behavior.HasRole(c.Service, behavior.Common) && s.popularPorts()[c.Service] {
		c.Score.Cap("other servers answer several hosts on that port", c.Failure)
	}
	var alikeClients, otherClients behavior.DistinctCounter
	for _, other := range s.ListBySite(c.Relationship) {
		switch {
		case other.Client.ID == c.Client.ID:
		case isAlike(c.Relationship, other):
			alikeClients.Add(other.Client.ID)
		case other.Established && other.DestinationID == c.DestinationID:
			otherClients.Add(other.Client.ID)
		}
	}
	novelty := c.Novelty
	popularity := behavior.LogRamp(alikeClients.Count()+1, manyClients, fleetClients) * (1 - novelty*behavior.Indicator(c.Onset.NewDestination))
	if c.Domain != "" || !behavior.HasRole(c.Service, behavior.Proxy) {
		popularity = max(popularity, behavior.LogRamp(1+otherClients.Count(), 1, 10))
	}
	if popularity < 1 && novelty > 0 {
		popularity = max(popularity, s.MeasurePeerPrecedent(c.Relationship))
	}
	c.Score.Add("other hosts use the destination", -sharedDiscount*popularity)
	if c.Score.Total() < finding.LowScore {
		return
	}
	s.addAdoption(c)
	// A scheduler is as exact as it is slow, and an operator cannot wait that long.
	isScheduled := c.Period > 0 && behavior.HasRole(c.Service, behavior.Common)
	schedule := behavior.LogRamp(c.Period, 10*60, 50*60) * (1 - c.timing.jitter) * behavior.Ramp(novelty, 0.3, 0.1)
	c.Score.Add("slow fixed schedule that predates the input", -scheduleDiscount*schedule*behavior.Indicator(isScheduled))
	// Attempts that have failed for days control nothing.
	deadEndpoint := failurePoints * c.Failure * (1 + behavior.Indicator(!c.Established))
	c.Score.Discount("present since the start of days of data", (longStandingDiscount+deadEndpoint)*s.MeasureLongStanding(c.Relationship, novelty))
}

// isAlike reports whether one program may have produced both relationships.
func isAlike(a, b *relation.Relationship) bool {
	const maxSizeRatio = 2
	if !a.Established || !b.Established || a.OpenSeconds > 0 && b.OpenSeconds > 0 {
		return true
	}
	ratio := a.Calls.Sizes.GeometricMean() / b.Calls.Sizes.GeometricMean()
	return a.Calls.Sizes.Count+b.Calls.Sizes.Count == 0 || ratio <= maxSizeRatio && ratio >= 1.0/maxSizeRatio
}
