package simulate

import (
	"context"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// actor emits the connections that start at or soon after now, and returns the time of its next
// call.
type actor func(now time.Duration) (next time.Duration)

// simulation is one execution of a scenario. Its times are offsets from the scenario's start.
type simulation struct {
	*Scenario
	actors eventQueue[actor]
	// connectionCounts is indexed by host.index. Its last element counts external clients.
	connectionCounts []uint64
}

func newSimulation(scenario *Scenario) *simulation {
	return &simulation{Scenario: scenario, connectionCounts: make([]uint64, len(scenario.hosts)+1)}
}

// run calls the actors until the scenario ends. Before each call it calls advance, with the
// guarantee that no later connection starts before now.
func (s *simulation) run(ctx context.Context, advance func(now time.Duration) error) error {
	for step := 0; s.actors.hasEventBefore(s.duration); step++ {
		if step%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		now, action := s.actors.peek()
		if err := advance(now); err != nil {
			return err
		}
		s.actors.rescheduleFirst((*action)(now))
	}
	return nil
}

// scheduleAll schedules all traffic of the scenario.
func (s *simulation) scheduleAll(emit func(*conn)) {
	emitBackground := emit
	if s.retainedCount < s.unscaledCount {
		// Selection sampling (Knuth's algorithm S) retains an exact count.
		random := newRandomSource(s.seed, downsamplingStream)
		remainingCount := s.unscaledCount
		targetCount := s.retainedCount
		emitBackground = func(connection *conn) {
			if random.Int64N(remainingCount) < targetCount {
				targetCount--
				emit(connection)
			}
			remainingCount--
		}
	}
	s.scheduleBenignTraffic(emitBackground)
	if s.extraCount > 0 {
		s.scheduleExtraTraffic(emit)
	}
	for _, attack := range s.attacks {
		attack.schedule(s, emit)
		if attack.entry != nil {
			attack.entry.schedule(s, emit)
		}
	}
}

// scheduleBenignTraffic schedules the background traffic and the look-alikes.
func (s *simulation) scheduleBenignTraffic(emit func(*conn)) {
	s.newActorGroup(backgroundStream, emit).scheduleBackgroundTraffic()
	for _, activity := range s.lookAlikes {
		activity.schedule(s, emit)
	}
}

// scheduleExtraTraffic adds exactly extraCount customer connections. It recomputes its rate from
// the remaining count, so that they follow the load curve.
func (s *simulation) scheduleExtraTraffic(emit func(*conn)) {
	remainingCount := s.extraCount
	pageViewCount := 0.0
	group := s.newActorGroup(extraStream, func(connection *conn) {
		if remainingCount > 0 {
			remainingCount--
			emit(connection)
		}
	})
	group.scheduleActor(0, func(now time.Duration) time.Duration {
		group.emitPageView(now)
		pageViewCount++
		if remainingCount == 0 {
			return infiniteTime
		}
		remainingPageViews := float64(remainingCount) * pageViewCount / float64(s.extraCount-remainingCount)
		perDay := (remainingPageViews + 1) * s.loadCurve.levelAt(now) / max(s.loadCurve.integrateLevel(now, s.duration), 1e-12)
		return min(now+group.sampleInterarrival(perDay), s.duration-1)
	})
}

// actorGroup is a set of actors that share a random stream and an emit function.
type actorGroup struct {
	*simulation
	randomSource
	emit        func(*conn)
	scratchConn conn
}

func (s *simulation) newActorGroup(stream uint64, emit func(*conn)) *actorGroup {
	return &actorGroup{simulation: s, randomSource: newRandomSource(s.seed, stream), emit: emit}
}

// scheduleActor adds an actor. It must not be called after the simulation has started.
func (g *actorGroup) scheduleActor(first time.Duration, action actor) { *g.actors.push(first) = action }

// scheduleOnce calls action at one time.
func (g *actorGroup) scheduleOnce(at time.Duration, action func(now time.Duration)) {
	g.scheduleActor(at, func(now time.Duration) time.Duration {
		action(now)
		return infiniteTime
	})
}

// schedulePeriodic calls action once per period, with a random phase.
func (g *actorGroup) schedulePeriodic(period time.Duration, jitter float64, action func(now time.Duration)) {
	g.scheduleActor(g.sampleUniform(0, period), func(now time.Duration) time.Duration {
		action(now)
		return now + g.applyJitter(period, jitter)
	})
}

// schedulePoisson calls action as a Poisson process with a constant rate in [from, to).
func (g *actorGroup) schedulePoisson(perDay float64, from, to time.Duration, action func(now time.Duration)) {
	nextTime := func(offset time.Duration) time.Duration {
		offset += g.sampleInterarrival(perDay)
		if offset < to {
			return offset
		}
		return infiniteTime
	}
	g.scheduleActor(nextTime(from), func(now time.Duration) time.Duration {
		action(now)
		return nextTime(now)
	})
}

// scheduleByLoad calls action as a Poisson process whose rate follows the load curve.
func (g *actorGroup) scheduleByLoad(perDay float64, action func(now time.Duration)) {
	g.schedulePoisson(perDay*g.loadCurve.peak, 0, g.duration, func(now time.Duration) {
		if g.sampleBernoulli(g.loadCurve.levelAt(now) / g.loadCurve.peak) {
			action(now)
		}
	})
}

// selectHost returns a random host of a workload.
func (g *actorGroup) selectHost(service *workload, now time.Duration) endpoint {
	return g.sampleOne(service.slots...).endpointAt(now)
}

// emitConnection assigns ports, truncates the connection to the lifetimes of its hosts and the scenario,
// and emits it. It drops a connection that starts after the scenario ends.
func (g *actorGroup) emitConnection(connection *conn) {
	if connection.start >= g.duration {
		return
	}
	if connection.interval > 0 && connection.exchangeCount > 1 {
		limit := g.duration
		for _, instance := range [...]*host{connection.client.host, connection.server.host} {
			if instance != nil {
				limit = min(limit, instance.stopTime)
			}
		}
		if maxExchanges := max(1, int64((limit-connection.start)/connection.interval)); maxExchanges < connection.exchangeCount {
			connection.exchangeCount = maxExchanges
			if limit == g.duration {
				connection.closeMode = closeNever
			}
		}
	}
	if connection.sourcePort == 0 {
		connection.sourcePort = g.nextPort(connection.client.host)
	}
	if connection.proto == flow.ICMP {
		connection.destinationPort = 0
	}
	g.assignFamily(connection)
	g.emit(connection)
}

// nextPort returns a host's next ephemeral port. It uses every port before repeating one.
func (s *simulation) nextPort(instance *host) uint16 {
	if instance == nil {
		s.connectionCounts[len(s.hosts)]++
		return translatedPort(s.connectionCounts[len(s.hosts)])
	}
	s.connectionCounts[instance.index]++
	const first, count = 32768, 28232 // Linux's default range
	return uint16(first + (instance.id>>32+s.connectionCounts[instance.index]*portStride)%count)
}

// portStride is a prime that is coprime to the sizes of both port ranges.
const portStride = 7919

// translatedPort returns the port that a NAT device assigns to connection number index.
func translatedPort(index uint64) uint16 { return uint16(1024 + index*portStride%(65536-1024)) }
