package simulate

import (
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
)

// initialAccess labels the sessions through which an intrusion begins. They resemble staff logins,
// so they are the entry of the first step, and not an attack of their own.
const initialAccess finding.Kind = "initial-access"

// intrusionSteps lists, in order, the attacks of an intrusion. The last comes from the second host.
var intrusionSteps = []attackKind{
	{kind: finding.Beacon, plan: planFoothold},
	{kind: finding.Sweep, plan: planSweep},
	{kind: finding.LateralMovement, plan: planMoveToSecondHost},
	{kind: finding.Exfiltration, plan: planExfiltration},
}

// intrusion is the state of the intrusion that is being planned.
type intrusion struct {
	// number counts the intrusions of the scenario from 1.
	number int
	// source is the host from which the next step comes, at accessTime or later.
	source     endpoint
	accessTime time.Duration
	beacon     *campaign
}

// planFoothold logs in to a bastion with a stolen key, and from there to a server, on which it starts a beacon.
func planFoothold(planner *attackPlanner) {
	planBeacon(planner)
	beacon := planner.campaign
	planner.intrusion.beacon = beacon

	random := newRandomSource(planner.seed, beacon.randomStream+entryStreamOffset)
	attacker := planner.internet.sampleHost(random)
	bastion := random.sampleOne(planner.bastions.slots...).endpointAt(0)
	server := planner.intrusion.source
	leadTime := min(random.sampleUniform(2*time.Minute, 8*time.Minute), beacon.start)
	sessionDuration := leadTime + random.sampleUniform(time.Minute, 10*time.Minute)
	beacon.entry = &campaign{
		kind: initialAccess, randomStream: random.Uint64(), start: beacon.start - leadTime, connectionCount: 1,
		buildConnection: func(group *actorGroup, now time.Duration, _ int) *conn {
			return group.buildConnection(now, attacker, bastion, &sshProfile).withDuration(sessionDuration)
		},
		buildRelayedConnection: func(group *actorGroup, login conn) *conn {
			return group.buildConnection(login.start+leadTime/4, bastion, server, &sshProfile).withDuration(sessionDuration - leadTime/4)
		},
	}
}

// planMoveToSecondHost logs in to several hosts, and starts the same beacon on the first server among them.
func planMoveToSecondHost(planner *attackPlanner) {
	peers := planner.planLogins()
	serverIndex := max(0, slices.IndexFunc(peers, func(slot hostSlot) bool { return isServer(slot[0].workload) }))
	peers[0], peers[serverIndex] = peers[serverIndex], peers[0]
	secondHost := peers[0].endpointAt(0)
	planner.assignedHosts[secondHost.host] = true
	planner.intrusion.source = secondHost
	planner.intrusion.accessTime = min(planner.campaign.start+2*planner.meanInterval(), planner.duration-1)

	first := planner.intrusion.beacon
	second := *first
	second.entry = nil
	second.randomStream += secondHostStreamOffset
	second.start = planner.intrusion.accessTime
	second.attackDuration = min(first.attackDuration/2, (planner.duration-second.start)*4/5)
	second.connectionCount = max(1, int(second.attackDuration/first.meanInterval()))
	second.buildConnection = func(group *actorGroup, now time.Duration, i int) *conn {
		connection := first.buildConnection(group, now, i)
		connection.client = secondHost
		return connection
	}
	planner.derivedAttacks = append(planner.derivedAttacks, &second)
}

// planHops returns a plan that moves along a path of hopCount logins over SSH. Each host receives a
// tool and an interactive session, from which the next hop is made.
func planHops(hopCount int) func(*attackPlanner) {
	return func(planner *attackPlanner) {
		path := []endpoint{planner.selectCompromisedServer()}
		for range hopCount - 1 {
			path = append(path, planner.assignHost(planner.builders.slots[min(1, len(planner.builders.slots)-1):]))
		}
		path = append(path, planner.assignHost(planner.databases.slots))
		sessionDuration := planner.sampleByIntensity(time.Hour, 25*time.Minute, 8*time.Minute)
		planner.setSchedule(2*hopCount, sessionDuration/2)
		planner.buildConnection = func(group *actorGroup, now time.Duration, i int) *conn {
			client, server := path[i/2], path[i/2+1]
			if i%2 == 0 {
				toolSize := group.sampleLogNormal[int64](2*mB, 0.7)
				return group.buildConnection(now, client, server, &sshTaskProfile).withBulkTransfer(fromClient, toolSize)
			}
			return group.buildConnection(now, client, server, &sshProfile).withDuration(sessionDuration)
		}
	}
}
