// Package simulate generates the deterministic, labeled traffic of a synthetic cloud network. It
// writes only to an [io.Writer], and sends no packets.
//
// [New] plans a [Scenario]: the hosts, the load curve and the attacks. Each [Scenario.Write]
// simulates it from the start, so every format has the same connections, and memory is
// proportional to the number of concurrent connections. A Scenario is immutable and safe for
// concurrent use.
package simulate

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// Defaults for [Settings].
const (
	DefaultHostCount = 400
	DefaultDuration  = day
)

const (
	day = 24 * time.Hour

	// minHostCount gives every workload a host. The upper limits keep the plan, which lists every
	// pod of the scenario, within a few hundred megabytes.
	minHostCount             = 25
	maxHostCount             = 20_000
	minDuration, maxDuration = time.Minute, 90 * day
)

// Settings configures a scenario. The zero value is one day of 400 hosts with the default
// attacks.
type Settings struct {
	Seed uint64
	// HostCount is the number of concurrent hosts. Pods are replaced, so there are more addresses.
	HostCount int
	Duration  time.Duration
	// Start is rounded down to a second. The default is Monday 2026-01-05, 00:00 UTC.
	Start time.Time
	// FlowCount, unless 0, is the exact number of connections, including attacks. Background traffic
	// is downsampled, or customer traffic added, to reach it.
	FlowCount int64
	// Attacks is "default" or empty (four kinds a day), "all" (each kind once a
	// day), "none", or a list to run once a day, such as "sweep,flood:quiet".
	// In a list, "intrusion" is an entry and four kinds in turn from two hosts, and "extended" is
	// every attack that "all" omits.
	Attacks string
	// LookAlikes adds benign activities that resemble attacks: "none" or empty, "all", or a list such
	// as "rollout,webhooks".
	LookAlikes string
	Topology   Topology
}

// Scenario is a planned network with its traffic and attacks.
type Scenario struct {
	seed     uint64
	start    time.Time
	duration time.Duration
	topology Topology

	*network
	internet   *internet
	loadCurve  loadCurve
	attacks    []*campaign
	lookAlikes []*lookAlike

	// Of the unscaledCount background connections, retainedCount are written, and extraCount more
	// are added. All are 0 unless Settings.FlowCount is set.
	unscaledCount, retainedCount, extraCount int64
}

// New plans a scenario. It fails only if settings are invalid or ctx is canceled.
func New(ctx context.Context, settings Settings) (*Scenario, error) {
	hostCount := cmp.Or(settings.HostCount, DefaultHostCount)
	scenario := &Scenario{
		seed:     settings.Seed,
		start:    cmp.Or(settings.Start.UTC(), time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)).Truncate(time.Second),
		duration: cmp.Or(settings.Duration, DefaultDuration),
		topology: settings.Topology,
	}
	switch {
	case hostCount < minHostCount || hostCount > maxHostCount:
		return nil, fmt.Errorf("cannot simulate %d hosts: use %d to %d", hostCount, minHostCount, maxHostCount)
	case scenario.duration < minDuration || scenario.duration > maxDuration:
		return nil, fmt.Errorf("cannot simulate %v: use one minute to %d days", scenario.duration, maxDuration/day)
	case scenario.start.Year() < 1971 || scenario.start.Year() > 2100:
		return nil, fmt.Errorf("cannot start in the year %d: use 1971 to 2100", scenario.start.Year())
	case settings.FlowCount < 0:
		return nil, fmt.Errorf("cannot simulate %d flows: use a positive number", settings.FlowCount)
	}

	random := newRandomSource(scenario.seed, planStream)
	scenario.internet = newInternet(random)
	scenario.network = newNetwork(random, hostCount, scenario.duration)
	scenario.loadCurve = newLoadCurve(random, scenario.start, scenario.duration)
	if err := scenario.planAttacks(settings.Attacks, settings.FlowCount); err != nil {
		return nil, err
	}
	if err := scenario.planLookAlikes(settings.LookAlikes); err != nil {
		return nil, err
	}
	if settings.FlowCount > 0 {
		if err := scenario.scaleToFlowCount(ctx, settings.FlowCount); err != nil {
			return nil, err
		}
	}
	return scenario, nil
}

// scaleToFlowCount counts the background connections in a dry run, and computes how many to drop
// or add.
func (s *Scenario) scaleToFlowCount(ctx context.Context, flowCount int64) error {
	var backgroundCount int64
	sim := newSimulation(s)
	sim.scheduleBenignTraffic(func(*conn) { backgroundCount++ })
	if err := sim.run(ctx, func(time.Duration) error { return nil }); err != nil {
		return err
	}
	targetCount := flowCount - s.countAttackFlows()
	s.unscaledCount = backgroundCount
	s.retainedCount = min(backgroundCount, targetCount)
	s.extraCount = max(0, targetCount-backgroundCount)
	return nil
}

// dayCount returns the duration in days, rounded up.
func (s *Scenario) dayCount() int { return int((s.duration + day - 1) / day) }
