package simulate

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// lookAlikeKind is a benign activity that resembles an attack. plan creates its hosts and
// returns a function that schedules its traffic.
type lookAlikeKind struct {
	name string
	plan func(*lookAlikePlanner) func(*actorGroup)
}

// lookAlikeKinds is append-only, because the index selects a kind's random streams.
var lookAlikeKinds = []lookAlikeKind{
	{"rollout", planRollout},
	{"failover", planFailover},
	{"api-outage", planAPIOutage},
	{"managed-database", planManagedDatabases},
	{"managed-broker", planManagedBrokers},
	{"vpn-tunnel", planTunnels},
	{"mail-relay", planBulkMail},
	{"webhooks", planWebhooks},
	{"partner-polling", planPartnerPolling},
	{"dead-endpoint", planDeadEndpoints},
	{"egress-proxy", planEgressProxy},
	{"database-export", planDatabaseExport},
	{"autoscaling", planAutoscaling},
	{"ci-runners", planCIRunners},
}

// lookAlike is a planned lookAlikeKind.
type lookAlike struct {
	name         string
	randomStream uint64
	// scheduleTraffic is shared by concurrent simulations, so it may modify only the actor group.
	scheduleTraffic func(*actorGroup)
}

func (l *lookAlike) schedule(sim *simulation, emit func(*conn)) {
	l.scheduleTraffic(sim.newActorGroup(l.randomStream, emit))
}

// planLookAlikes plans the look-alikes in list, which has the syntax of Settings.LookAlikes.
func (s *Scenario) planLookAlikes(list string) error {
	var validNames []string
	for _, kind := range lookAlikeKinds {
		validNames = append(validNames, kind.name)
	}
	names := strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || r == ' ' })
	for _, name := range names {
		if name != "all" && name != "none" && !slices.Contains(validNames, name) {
			return fmt.Errorf("%q is not a look-alike: use none, all, or any of %s", name, strings.Join(validNames, ", "))
		}
	}
	for i, kind := range lookAlikeKinds {
		if slices.Contains(names, "all") || slices.Contains(names, kind.name) {
			stream := firstLookAlikeStream + 2*uint64(i)
			planner := &lookAlikePlanner{s, newRandomSource(s.seed, stream)}
			s.lookAlikes = append(s.lookAlikes, &lookAlike{kind.name, stream + 1, kind.plan(planner)})
		}
	}
	return nil
}

// lookAlikePlanner holds the state for planning one look-alike.
type lookAlikePlanner struct {
	*Scenario
	randomSource
}

// sampleChangeTime returns the time of a change to the network. It leaves traffic on both sides.
func (p *lookAlikePlanner) sampleChangeTime() time.Duration {
	return p.sampleUniform(p.duration*3/10, p.duration*8/10)
}

// sampleTimeOfDay returns an offset in the first day that is from to to after the daily minimum of load.
func (p *lookAlikePlanner) sampleTimeOfDay(from, to time.Duration) time.Duration {
	return (p.loadCurve.troughOffset + p.sampleUniform(from, to)) % day
}

// sampleService returns the replicas of a random service.
func (p *lookAlikePlanner) sampleService() []hostSlot { return p.sampleOne(p.services...).slots }

// sampleWorkers returns up to count replicas of one service that runs on instances, as a job or a
// queue consumer would use.
func (p *lookAlikePlanner) sampleWorkers(count int) []hostSlot {
	return p.sampleSubset(count, p.sampleOne(p.services[:(len(p.services)+1)/2]...).slots)
}

// launchHost adds a host that runs from startTime to stopTime. It occupies no slot, so it has only
// the look-alike's traffic. Like a cloud, it reuses the address of a terminated host.
func (p *lookAlikePlanner) launchHost(service *workload, startTime, stopTime time.Duration) *host {
	instance := &host{index: len(p.hosts), id: p.Uint64(), workload: service, startTime: startTime, stopTime: stopTime}
	for !instance.addr.isAssignable() || instance.predecessor != nil && instance.predecessor.stopTime > startTime {
		instance.addr = p.subnetAddress(service.tier) + ipv4(p.IntN(p.subnetSize))
		instance.predecessor = p.byAddr[instance.addr]
	}
	instance.gateway = p.sampleOne(p.gateways.slots...)[0]
	p.addHost(instance)
	return instance
}

// timeRange is the half-open interval [from, to) of a scenario.
type timeRange struct{ from, to time.Duration }

// wholeScenario is the period of traffic that predates the scenario and outlasts it.
var wholeScenario = timeRange{0, infiniteTime}

func (r timeRange) contains(now time.Duration) bool { return r.from <= now && now < r.to }

// scheduleTimer calls action once per interval during active. The phase is random only if the timer
// predates the scenario.
func (g *actorGroup) scheduleTimer(active timeRange, interval time.Duration, jitter float64, action func(now time.Duration)) {
	first := active.from
	if first == 0 {
		first = g.sampleUniform(0, interval)
	}
	g.scheduleActor(first, func(now time.Duration) time.Duration {
		if now >= active.to {
			return infiniteTime
		}
		action(now)
		return now + g.applyJitter(interval, jitter)
	})
}

// scheduleDaily calls action at first, and at the same time of every later day.
func (g *actorGroup) scheduleDaily(first time.Duration, action func(now time.Duration)) {
	g.scheduleTimer(timeRange{max(1, first), infiniteTime}, day, 0.0001, action)
}

// emitRequest resolves a name, with a cache, and connects to one of the addresses in service.
func (g *actorGroup) emitRequest(now time.Duration, client endpoint, service []endpoint, profile *trafficProfile) {
	g.emitDNSLookup(now, client, 0.25)
	g.emitConnection(g.buildConnection(now+3*time.Millisecond, client, g.sampleOne(service...), profile))
}

// emitTransfer moves size bytes over one connection.
func (g *actorGroup) emitTransfer(now time.Duration, client, server endpoint, profile *trafficProfile, from side, size int64) {
	g.emitConnection(g.buildConnection(now, client, server, profile).withBulkTransfer(from, size))
}

// withPort returns a copy of the profile for another port.
func (p trafficProfile) withPort(port uint16) *trafficProfile {
	p.port = port
	return &p
}

// newKeepAliveProfile describes a TLS connection that exchanges a message every interval.
func newKeepAliveProfile(port uint16, message exchange, interval time.Duration, sigma float64) *trafficProfile {
	profile := pushFeedProfile.withPort(port)
	profile.dataExchange = message
	profile.interval = interval
	profile.sigma = sigma
	return profile
}
