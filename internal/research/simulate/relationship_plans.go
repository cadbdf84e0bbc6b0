package simulate

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// planMining connects several servers to one pool for hours.
func planMining(planner *attackPlanner) {
	miners := make([]endpoint, planner.sampleByIntensity(8, 4, 1))
	for i := range miners {
		miners[i] = planner.selectCompromisedServer()
	}
	pool := planner.internet.sampleHost(planner.randomSource)
	planner.variant = "stratum"
	planner.setSchedule(len(miners), 10*time.Minute)
	stratumProfile := trafficProfile{
		proto:         flow.TCP,
		port:          planner.sampleOne[uint16](3333, 5555, 14444),
		setupExchange: exchange{520, 480},
		dataExchange:  exchange{230, 420},
		interval:      25 * time.Second,
		sigma:         0.1,
	}
	planner.buildConnection = func(group *actorGroup, now time.Duration, i int) *conn {
		return group.buildConnection(now, miners[i], pool, &stratumProfile).withDuration(group.applyJitter(8*time.Hour, 0.2))
	}
}

// planSpam delivers mail from a server that is not a mail relay. Some recipients refuse it.
func planSpam(planner *attackPlanner) {
	sender := planner.selectCompromisedServer()
	recipients := planner.sampleExternalHosts(planner.sampleByIntensity(600, 200, 60))
	planner.variant = "direct"
	planner.setSchedule(2*len(recipients), planner.sampleByIntensity(30*time.Minute, time.Hour, 3*time.Hour))
	planner.buildConnection = func(group *actorGroup, now time.Duration, _ int) *conn {
		connection := group.buildConnection(now, sender, group.sampleOne(recipients...), &smtpProfile)
		if group.sampleBernoulli(0.15) {
			connection.withFailure(replyReset)
		}
		return connection
	}
}

// planNewConnection opens a database to a client on the internet.
func planNewConnection(planner *attackPlanner) {
	client := planner.internet.sampleHost(planner.randomSource)
	database := planner.assignHost(planner.databases.slots)
	planner.variant = "exposure"
	planner.setSchedule(planner.sampleByIntensity(8, 4, 2), 20*time.Minute)
	planner.buildConnection = func(group *actorGroup, now time.Duration, _ int) *conn {
		connection := group.buildConnection(now, client, database, &queryProfile)
		return connection.withBulkTransfer(fromServer, group.sampleLogNormal[int64](300*kB, 0.5))
	}
}

// planBulkPull copies a database to a server.
func planBulkPull(planner *attackPlanner) {
	client := planner.selectCompromisedServer()
	database := planner.assignHost(planner.databases.slots)
	planner.variant = "database-pull"
	planner.setSchedule(planner.sampleUniform(1, 4), 10*time.Minute)
	chunkSize := planner.sampleByIntensity[int64](20*gB, 6*gB, 2*gB) / int64(planner.connectionCount)
	planner.buildConnection = func(group *actorGroup, now time.Duration, _ int) *conn {
		connection := group.buildConnection(now, client, database, &queryProfile).withBulkTransfer(fromServer, chunkSize)
		connection.bytesPerSecond = max(connection.bytesPerSecond, 20*mB)
		return connection
	}
}
