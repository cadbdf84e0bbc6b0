package simulate

import (
	"slices"
	"testing"
	"time"
)

func TestEveryLookAlikeHasTrafficBetweenRunningHosts(t *testing.T) {
	scenario := newTestScenario(t, Settings{Seed: 1, HostCount: 25, Duration: 3 * day, Attacks: "none", LookAlikes: "all"})
	if truth := scenario.ListLookAlikes(); len(truth) != len(lookAlikeKinds) {
		t.Errorf("%d look-alikes have traffic, expected %d", len(truth), len(lookAlikeKinds))
	}
	for _, activity := range scenario.lookAlikes {
		scenario.visitConnections(activity.schedule, func(connection *conn) {
			for _, instance := range []*host{connection.client.host, connection.server.host} {
				isLaunched := instance != nil && instance.workload.tier != podTier // a retry can outlast a pod
				if isLaunched && !instance.isRunning(connection.start) && !instance.isRunning(connection.start-time.Second) {
					t.Fatalf("%s: %+v has a host that ran from %v to %v", activity.name, *connection, instance.startTime, instance.stopTime)
				}
			}
			if connection.label != "" {
				t.Fatalf("%s: %+v is labeled as an attack", activity.name, *connection)
			}
		})
	}
}

func TestLaunchedHostsReuseOnlyFreeAddresses(t *testing.T) {
	scenario := newTestScenario(t, Settings{HostCount: hostsPerBlock - 1, Duration: maxDuration, Attacks: "none", LookAlikes: "all"})
	reuseCount := 0
	for _, instance := range scenario.hosts {
		if instance.predecessor != nil {
			reuseCount++
		}
		if actual := scenario.endpointAt(instance.addr, instance.startTime).host; actual != instance {
			t.Fatalf("%+v starts while %+v has its address", instance, actual)
		}
	}
	if reuseCount == 0 {
		t.Error("no address is reused in 90 days")
	}
}

func TestIntrusionEntersAndMovesToSecondHost(t *testing.T) {
	for seed := range uint64(20) {
		steps := newTestScenario(t, Settings{Seed: seed, HostCount: 60, Attacks: "intrusion"}).GroundTruth()
		if len(steps) != 5 || slices.ContainsFunc(steps, func(step Attack) bool { return step.Intrusion != 1 }) {
			t.Fatalf("seed %d: steps are %+v", seed, steps)
		}
		beacon, movement, secondBeacon, exfiltration := steps[0], steps[2], steps[3], steps[4]
		entry := beacon.Entry
		if entry == nil || entry.Source.IsPrivate() || entry.Target != beacon.Sources[0] || !entry.Start.Before(beacon.FirstSeen) {
			t.Fatalf("seed %d: entry %+v does not precede %+v", seed, entry, beacon)
		}
		secondHost := exfiltration.Sources[0]
		if movement.Sources[0] != entry.Target || !slices.Contains(movement.Targets, secondHost) || secondBeacon.Sources[0] != secondHost {
			t.Errorf("seed %d: %+v does not lead to %+v and %+v", seed, movement, secondBeacon, exfiltration)
		}
	}
}
