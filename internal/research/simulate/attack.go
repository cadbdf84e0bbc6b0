package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
)

// Intensity is the volume and rate of an attack.
type Intensity string

// Intensities. Even a quiet attack is evident to an analyst who inspects its flows.
const (
	IntensityLoud     Intensity = "loud"
	IntensityModerate Intensity = "moderate"
	IntensityQuiet    Intensity = "quiet"
)

var intensities = []Intensity{IntensityLoud, IntensityModerate, IntensityQuiet}

// attackKind is a kind of attack and the function that plans one.
type attackKind struct {
	kind finding.Kind
	// variant is empty if plan selects one.
	variant string
	plan    func(*attackPlanner)
}

// name returns the spelling in Settings.Attacks.
func (k attackKind) name() string { return strings.TrimSuffix(string(k.kind)+"/"+k.variant, "/") }

var attackKinds = []attackKind{
	{finding.PortScan, "", planPortScan},
	{finding.Sweep, "", planSweep},
	{finding.BruteForce, "", planBruteForce},
	{finding.Flood, "", planFlood},
	{finding.Beacon, "", planBeacon},
	{finding.Exfiltration, "", planExfiltration},
	{finding.LateralMovement, "", planLateralMovement},
}

// extendedKinds are not part of "all". Those that only deviate from a host's history are evident
// from the second day.
var extendedKinds = []attackKind{
	{"cryptomining", "", planMining},
	{"spam", "", planSpam},
	{"new-connection", "", planNewConnection},
	{"unusual-volume", "", planBulkPull},
	{finding.Beacon, "short", planShortChannel},
	{finding.Beacon, "slow", planSlowChannel},
	{finding.Beacon, "refused", planRefusedChannel},
	{finding.Beacon, "long-lived", planLongLivedChannel},
	{finding.Beacon, "interactive", planInteractiveChannel},
	{finding.Beacon, "rotating", planRotatingChannel},
	{finding.Beacon, "proxied", planProxiedChannel},
	{finding.Beacon, "internal", planInternalChannel},
	{finding.LateralMovement, "one-hop", planHops(1)},
	{finding.LateralMovement, "two-hop", planHops(2)},
}

// attackGroups are the names in Settings.Attacks that select several kinds.
var attackGroups = map[string][]attackKind{"all": attackKinds, "extended": extendedKinds, "intrusion": intrusionSteps}

// defaultAttackCount is the number of attack kinds per day in the default scenario.
const defaultAttackCount = 4

// campaign is a planned attack: connectionCount connections over attackDuration.
type campaign struct {
	kind         finding.Kind
	intensity    Intensity
	variant      string
	randomStream uint64

	start, attackDuration time.Duration
	connectionCount       int
	// jitter is the relative variation of the time between connections.
	jitter float64
	// buildConnection builds connection number i. Concurrent simulations share it, so it may modify only the
	// actor group.
	buildConnection func(group *actorGroup, now time.Duration, i int) *conn
	// buildRelayedConnection, unless nil, builds the connection that a relay opens for each of those.
	buildRelayedConnection func(group *actorGroup, request conn) *conn

	// intrusionNumber is 0 for an independent attack. entry is set only in an intrusion's first step.
	intrusionNumber int
	entry           *campaign
}

// meanInterval returns the mean time between two connections.
func (c *campaign) meanInterval() time.Duration {
	return c.attackDuration / time.Duration(c.connectionCount)
}

// countFlows returns the number of connections, including the relayed ones and the entry.
func (c *campaign) countFlows() int64 {
	flowCount := int64(c.connectionCount)
	if c.buildRelayedConnection != nil {
		flowCount *= 2
	}
	if c.entry != nil {
		flowCount += c.entry.countFlows()
	}
	return flowCount
}

func (c *campaign) schedule(sim *simulation, emit func(*conn)) {
	group := sim.newActorGroup(c.randomStream, emit)
	i := 0
	group.scheduleActor(c.start, func(now time.Duration) time.Duration {
		connection := c.buildConnection(group, now, i)
		connection.label = c.kind
		group.emitConnection(connection)
		if c.buildRelayedConnection != nil {
			connection = c.buildRelayedConnection(group, *connection)
			connection.label = c.kind
			group.emitConnection(connection)
		}
		i++
		if i == c.connectionCount {
			return infiniteTime
		}
		return min(now+group.applyJitter(c.meanInterval(), c.jitter), sim.duration-1)
	})
}

func (s *Scenario) countAttackFlows() (flowCount int64) {
	for _, attack := range s.attacks {
		flowCount += attack.countFlows()
	}
	return flowCount
}

// attackRequest is one entry of Settings.Attacks. An empty intensity is chosen at random.
type attackRequest struct {
	attackKind
	intensity Intensity
	// step is the 1-based index in intrusionSteps, or 0 for an independent attack.
	step int
}

func parseAttackRequests(list string) ([]attackRequest, error) {
	var requests []attackRequest
	for item := range strings.SplitSeq(list, ",") {
		name, intensity, _ := strings.Cut(strings.TrimSpace(item), ":")
		if intensity != "" && !slices.Contains(intensities, Intensity(intensity)) {
			return nil, fmt.Errorf("%q is not an intensity: use loud, moderate or quiet", intensity)
		}
		kinds, err := lookUpAttackKinds(name)
		if err != nil {
			return nil, err
		}
		for i, kind := range kinds {
			request := attackRequest{attackKind: kind, intensity: Intensity(intensity)}
			if name == "intrusion" {
				request.step = i + 1
			}
			requests = append(requests, request)
		}
	}
	return requests, nil
}

// lookUpAttackKinds returns the kinds that name selects.
func lookUpAttackKinds(name string) ([]attackKind, error) {
	if kinds, isGroup := attackGroups[name]; isGroup {
		return kinds, nil
	}
	var validNames []string
	for _, kind := range slices.Concat(attackKinds, extendedKinds) {
		if kind.name() == name {
			return []attackKind{kind}, nil
		}
		validNames = append(validNames, kind.name())
	}
	return nil, fmt.Errorf("%q is not an attack: use default, none, all, extended, intrusion, or any of %s",
		name, strings.Join(validNames, ", "))
}

// planAttacks plans the attacks in list, which has the syntax of Settings.Attacks. Attacks are
// never downsampled, so a default attack is omitted if attacks would exceed half of a non-zero
// limit on flows.
func (s *Scenario) planAttacks(list string, limit int64) error {
	list = cmp.Or(strings.ToLower(strings.TrimSpace(list)), "default")
	if list == "none" {
		return nil
	}
	isDefault := list == "default"
	if isDefault {
		list = "all"
	}
	requests, err := parseAttackRequests(list)
	if err != nil {
		return err
	}
	planner := &attackPlanner{
		Scenario:      s,
		randomSource:  newRandomSource(s.seed, attackPlanStream),
		assignedHosts: make(map[*host]bool),
	}
	for dayIndex := range max(1, s.duration.Round(day)/day) {
		dailyRequests := requests
		if isDefault {
			dailyRequests = planner.sampleSubset(defaultAttackCount, requests)
		}
		for _, request := range dailyRequests {
			planner.campaign = &campaign{
				kind: request.kind, variant: request.variant, intensity: cmp.Or(request.intensity, planner.sampleOne(intensities...)),
				randomStream: firstAttackStream + uint64(len(s.attacks)), jitter: 0.9,
			}
			planner.beginAttack(request, dayIndex*day, min((dayIndex+1)*day, s.duration))
			request.plan(planner)
			if !isDefault || limit == 0 || s.countAttackFlows()+planner.countFlows() <= limit/2 {
				s.attacks = append(s.attacks, planner.campaign)
			}
		}
	}
	s.attacks = append(s.attacks, planner.derivedAttacks...)
	if flowCount := s.countAttackFlows(); limit > 0 && flowCount > limit {
		return fmt.Errorf("the attacks alone have %d flows, above the requested total of %d: "+
			"raise the total, or use fewer or quieter attacks", flowCount, limit)
	}
	slices.SortStableFunc(s.attacks, func(left, right *campaign) int { return cmp.Compare(left.start, right.start) })
	return nil
}

// attackPlanner holds the state for planning the current campaign.
type attackPlanner struct {
	*Scenario
	*campaign
	randomSource
	earliestStart, latestStart time.Duration
	// assignedHosts holds the hosts already used in an attack.
	assignedHosts map[*host]bool
	// step is the campaign's attackRequest.step.
	step      int
	intrusion intrusion
	// derivedAttacks holds the campaigns that were planned as a consequence of a requested one.
	derivedAttacks []*campaign
}

// beginAttack prepares to plan request, with a start time in [from, to].
func (p *attackPlanner) beginAttack(request attackRequest, from, to time.Duration) {
	p.earliestStart = from
	p.latestStart = to
	p.step = request.step
	if request.step == 1 {
		p.intrusion = intrusion{number: p.intrusion.number + 1, source: p.assignHost(p.filterSlots(isServer)), accessTime: from}
	}
	if request.step > 0 {
		p.intrusionNumber = p.intrusion.number
	}
}

// sampleByIntensity returns a value within 25% of the one for the campaign's intensity.
func (p *attackPlanner) sampleByIntensity[T ~int | ~int64](loud, moderate, quiet T) T {
	value := [...]T{loud, moderate, quiet}[slices.Index(intensities, p.intensity)]
	return p.sampleUniform(value-value/4, value+value/4)
}

// setSchedule sets the campaign's size and samples its start time. If the scenario is too short,
// the duration shrinks and the connection count stays the same.
func (p *attackPlanner) setSchedule(count int, duration time.Duration) {
	p.connectionCount = count
	p.attackDuration = min(duration, (p.latestStart-p.earliestStart)*4/5)
	latestDuration := min(p.latestStart, p.duration-p.attackDuration*9/8)
	if p.earliestStart == 0 && p.sampleBernoulli(0.1) { // some attacks start before a baseline can exist
		latestDuration = min(latestDuration, time.Hour)
	}
	p.campaign.start = p.sampleUniform(p.earliestStart, latestDuration)
	if p.step > 0 { // intrusion steps are consecutive, from a quarter into the period
		step := (p.latestStart - p.earliestStart) / 12
		start := p.earliestStart + time.Duration(p.step+2)*step + p.sampleUniform(0, step/2)
		p.campaign.start = max(p.intrusion.accessTime, min(start, p.duration-p.attackDuration*9/8))
	}
}

// assignHost selects a host from slots. It prefers an unassigned one, so that attacks do not
// share hosts.
func (p *attackPlanner) assignHost(slots []hostSlot) endpoint {
	slots = p.sampleSubset(len(slots), slots)
	instance := slots[max(0, slices.IndexFunc(slots, func(slot hostSlot) bool { return !p.assignedHosts[slot[0]] }))][0]
	p.assignedHosts[instance] = true
	return instance.endpoint()
}

// selectCompromisedServer returns the source of an internal or outbound attack.
func (p *attackPlanner) selectCompromisedServer() endpoint {
	if p.step > 0 {
		return p.intrusion.source
	}
	return p.assignHost(p.filterSlots(isServer))
}

func (p *attackPlanner) sampleExternalHosts(count int) []endpoint {
	return p.internet.sampleHosts(p.randomSource, count)
}

// Attack directions, which are the prefixes of variant names.
const (
	inbound  = "inbound"
	internal = "internal"
	outbound = "outbound"
)

// selectEndpoints selects an attacker and a victim. The victim is in exposed for an inbound
// attack, and in private for an internal one.
func (p *attackPlanner) selectEndpoints(direction string, publicSlots, privateSlots []hostSlot) (attacker, victim endpoint) {
	p.variant = direction
	switch direction {
	case inbound:
		return p.internet.sampleHost(p.randomSource), p.assignHost(publicSlots)
	case internal:
		attacker = p.selectCompromisedServer()
		victim = p.assignHost(privateSlots)
		for victim.addr == attacker.addr { // a small workload has no unassigned host left
			victim = p.assignHost(p.filterSlots(isServer))
		}
		return attacker, victim
	}
	return p.selectCompromisedServer(), p.internet.sampleHost(p.randomSource)
}
