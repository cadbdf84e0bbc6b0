package detect_test

import (
	"slices"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// attackSize describes an attack by the factors by which it exceeds its smallest form.
type attackSize struct {
	hostCount                  int
	byteFactor                 uint64
	callFactor, durationFactor time.Duration
}

// getInfectedHost takes hosts from each workload in turn, because a whole workload resembles a rollout.
func getInfectedHost(index int) flow.Addr {
	return getReplica(index%workloadCount, index/workloadCount)
}

// scalableAttack is one host's part of an attack: calls at intervals of period, for duration.
type scalableAttack struct {
	name             string
	kind             finding.Kind
	period, duration time.Duration
	// maxCallFactor keeps the largest attack small enough for a quick test.
	maxCallFactor time.Duration
	addCall       func(t *trafficBuilder, offset time.Duration, hostIndex, callIndex int, byteFactor uint64)
}

func newBeaconCall(port uint16) func(*trafficBuilder, time.Duration, int, int, uint64) {
	return func(t *trafficBuilder, offset time.Duration, hostIndex, _ int, byteFactor uint64) {
		t.addSession(offset, getInfectedHost(hostIndex), controller, port, 700*byteFactor*byteFactor*byteFactor*byteFactor, 3000)
	}
}

var scalableAttacks = []scalableAttack{
	{"HTTPS beacon", finding.Beacon, 10 * minute, 2 * hour, 81, newBeaconCall(443)},
	{"beacon on an uncommon port", finding.Beacon, 10 * minute, 2 * hour, 81, newBeaconCall(7001)},
	{"internal port scan", finding.PortScan, minute, 30 * minute, 81, func(t *trafficBuilder, offset time.Duration, hostIndex, callIndex int, _ uint64) {
		t.addProbe(offset, getInfectedHost(hostIndex), database, uint16(1+callIndex), flow.Refused)
	}},
	{"repeated port scan", finding.PortScan, minute, 30 * minute, 81, func(t *trafficBuilder, offset time.Duration, hostIndex, callIndex int, _ uint64) {
		t.addProbe(offset, getInfectedHost(hostIndex), database, uint16(1000+callIndex%25), flow.Refused)
	}},
	{"external port scan", finding.PortScan, 20 * time.Second, 30 * minute, 81, func(t *trafficBuilder, offset time.Duration, hostIndex, callIndex int, _ uint64) {
		t.addProbe(offset, controller, getInfectedHost(hostIndex), uint16(1+callIndex), flow.Rejected)
	}},
	{"sweep", finding.Sweep, minute, 30 * minute, 81, func(t *trafficBuilder, offset time.Duration, hostIndex, callIndex int, _ uint64) {
		t.addProbe(offset, getInfectedHost(hostIndex), offsetAddress("10.1.0.1", callIndex), 445, flow.Unanswered)
	}},
	{"external brute force", finding.BruteForce, minute, 30 * minute, 81, func(t *trafficBuilder, offset time.Duration, hostIndex, _ int, byteFactor uint64) {
		t.addSession(offset, offsetAddress("45.0.0.1", hostIndex<<16), bastion, 22, 1500*byteFactor, 2400)
	}},
	{"internal brute force", finding.BruteForce, minute, 30 * minute, 81, func(t *trafficBuilder, offset time.Duration, hostIndex, _ int, byteFactor uint64) {
		t.addSession(offset, getInfectedHost(hostIndex), bastion, 22, 1500*byteFactor, 2400)
	}},
	{"database brute force", finding.BruteForce, 10 * time.Second, 30 * minute, 27, func(t *trafficBuilder, offset time.Duration, hostIndex, _ int, byteFactor uint64) {
		t.addSession(offset, getInfectedHost(hostIndex), proxy, 3306, 240*byteFactor, 190)
	}},
	{"SYN flood", finding.Flood, 150 * time.Millisecond, 15 * minute, 9, func(t *trafficBuilder, offset time.Duration, hostIndex, _ int, _ uint64) {
		t.addProbe(offset, offsetAddress("45.0.0.1", hostIndex<<16), proxy, 80, flow.Unanswered)
	}},
	{"internal request flood", finding.Flood, 300 * time.Millisecond, 15 * minute, 9, func(t *trafficBuilder, offset time.Duration, hostIndex, _ int, byteFactor uint64) {
		t.addSession(offset, getInfectedHost(hostIndex), proxy, 80, 300*byteFactor, 9000)
	}},
	{"outbound UDP flood", finding.Flood, 10 * time.Second, 30 * minute, 81, func(t *trafficBuilder, offset time.Duration, hostIndex, _ int, byteFactor uint64) {
		f := t.addProbe(offset, getInfectedHost(hostIndex), controller, 80, flow.Unanswered)
		f.Proto = flow.UDP
		f.SrcPackets = 4000
		f.SrcBytes = 4000 * 70 * byteFactor
	}},
}

// rateAttack returns the highest severity of the attack's kind, on top of background.
func rateAttack(t *testing.T, background []flow.Flow, attack *scalableAttack, size attackSize, start time.Duration) (severity finding.Severity) {
	t.Helper()
	traffic := newTrafficBuilder()
	traffic.flows = slices.Clone(background)
	for hostIndex := range size.hostCount {
		callIndex := 0
		traffic.repeatPeriodically(attack.period/size.callFactor, 0.2, start, attack.duration*size.durationFactor, func(offset time.Duration) {
			attack.addCall(traffic, offset, hostIndex, callIndex, size.byteFactor)
			callIndex++
		})
	}
	for _, foundFinding := range runDetectors(t, newSpool(t, traffic.flows), detect.Options{}).Findings {
		if foundFinding.Kind == attack.kind || foundFinding.Kind == finding.Exfiltration {
			severity = max(severity, foundFinding.Severity)
		}
	}
	return severity
}

var smallestAttack = attackSize{hostCount: 1, byteFactor: 1, callFactor: 1, durationFactor: 1}

func TestLargerAttackNeverHasLowerSeverity(t *testing.T) {
	const stepCount = 4
	background := newCloud().flows
	for _, attack := range scalableAttacks {
		initial := rateAttack(t, background, &attack, smallestAttack, onset)
		if initial < finding.Medium {
			t.Errorf("%s: the smallest attack is not serious", attack.name)
		}
		for dimension, grow := range map[string]func(size *attackSize, step int){
			"hosts": func(size *attackSize, step int) { size.hostCount = []int{2, 4, 11, 20}[step] },
			"bytes": func(size *attackSize, _ int) { size.byteFactor *= 2 },
			"calls": func(size *attackSize, _ int) { size.callFactor = min(3*size.callFactor, attack.maxCallFactor) },
			"hours": func(size *attackSize, step int) { size.durationFactor = []time.Duration{2, 4, 8, 18}[step] },
		} {
			size := smallestAttack
			previous := initial
			for step := range stepCount {
				grow(&size, step)
				severity := rateAttack(t, background, &attack, size, onset)
				if severity < previous {
					t.Errorf("%s: more %s lowered the severity from %s to %q at %+v", attack.name, dimension, previous, severity, size)
				}
				previous = severity
			}
		}
	}
}

func TestWindowBoundaryDoesNotChangeSeverity(t *testing.T) {
	background := newCloud().flows
	for _, attack := range scalableAttacks {
		expected := rateAttack(t, background, &attack, smallestAttack, onset)
		for _, shift := range []time.Duration{25 * minute, 38 * minute, 45 * minute, 51 * minute} {
			actual := rateAttack(t, background, &attack, smallestAttack, onset+shift)
			if actual != expected {
				t.Errorf("%s shifted by %s: severity %q, expected %s", attack.name, shift, actual, expected)
			}
		}
	}
}

// requireShiftInvariance compares the findings of traffic with those at a random later time.
func requireShiftInvariance(t *testing.T, name string, traffic *trafficBuilder) {
	t.Helper()
	expected := formatOutline(runDetectors(t, newSpool(t, traffic.flows), detect.Options{}))
	shift := 100*day + time.Duration(traffic.Int64N(int64(day)))
	for i := range traffic.flows {
		traffic.flows[i].Start += int64(shift)
		traffic.flows[i].End += int64(shift)
	}
	actual := formatOutline(runDetectors(t, newSpool(t, traffic.flows), detect.Options{}))
	if actual != expected {
		t.Errorf("%s shifted by %s: found %q, expected %q", name, shift, actual, expected)
	}
}

func TestShiftedClockGivesSameSeverities(t *testing.T) {
	for _, attack := range cloudAttacks {
		traffic := newCloud()
		attack.add(traffic)
		requireShiftInvariance(t, attack.name, traffic)
	}
	for _, attack := range attackScenarios {
		traffic := newTrafficBuilder()
		traffic.addBackground(25, attack.background)
		attack.add(traffic)
		requireShiftInvariance(t, attack.name, traffic)
	}
}
