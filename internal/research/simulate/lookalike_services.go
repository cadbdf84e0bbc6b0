package simulate

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// planManagedDatabases connects services to hosted databases on their providers' ports: a
// replica set that every driver monitors, a database for a few workers, and a cache that one
// service adopts during the scenario.
func planManagedDatabases(planner *lookAlikePlanner) func(*actorGroup) {
	replicaSet := planner.internet.sampleHosts(planner.randomSource, 3)
	replicaSetClients := planner.sampleService()
	database := planner.internet.sampleHost(planner.randomSource)
	databasePort := planner.sampleOne(25060, 6543, 26257, planner.sampleUniform[uint16](10000, 29999))
	workers := planner.sampleWorkers(planner.sampleUniform(1, 3))
	cache := planner.internet.sampleHost(planner.randomSource)
	cacheProfile := newKeepAliveProfile(planner.sampleUniform[uint16](10000, 19999), exchange{2 * kB, 9 * kB}, 20*time.Second, 0.8)
	cacheClients := planner.sampleService()
	adoptionTime := planner.sampleChangeTime()

	return func(g *actorGroup) {
		const replicaSetPort = 27017
		monitorProfile := newKeepAliveProfile(replicaSetPort, exchange{110, 950}, 10*time.Second, 0)
		for _, slot := range replicaSetClients {
			g.scheduleSession(wholeScenario, slot, replicaSet[0], pooledProfile.withPort(replicaSetPort), time.Hour)
			for _, member := range replicaSet {
				g.scheduleSession(wholeScenario, slot, member, monitorProfile, 20*time.Hour)
			}
		}
		for _, slot := range workers {
			g.scheduleSession(wholeScenario, slot, database, pooledProfile.withPort(databasePort), 30*time.Minute)
			g.scheduleByLoad(200, func(now time.Duration) {
				g.emitRequest(now, slot.endpointAt(now), []endpoint{database}, queryProfile.withPort(databasePort))
			})
		}
		for _, slot := range cacheClients {
			active := timeRange{adoptionTime + g.sampleUniform(0, 15*time.Minute), infiniteTime}
			g.scheduleSession(active, slot, cache, cacheProfile, 4*time.Hour)
		}
	}
}

// planManagedBrokers connects producers to a hosted Kafka cluster, and mostly idle consumers to
// hosted AMQP and MQTT brokers.
func planManagedBrokers(planner *lookAlikePlanner) func(*actorGroup) {
	cluster := planner.internet.sampleHosts(planner.randomSource, 3)
	producerProfile := newKeepAliveProfile(planner.sampleOne[uint16](9092, 9094, 9196), exchange{12 * kB, 120}, 15*time.Second, 0.7)
	producers := planner.sampleService()
	brokers := planner.internet.sampleHosts(planner.randomSource, 2)
	consumers := [][]hostSlot{planner.sampleWorkers(planner.sampleUniform(2, 4)), planner.sampleWorkers(1)}
	consumerProfiles := []*trafficProfile{
		newKeepAliveProfile(5671, exchange{90, 300}, 30*time.Second, 0.5),
		newKeepAliveProfile(8883, exchange{31, 31}, time.Minute, 0),
	}
	return func(g *actorGroup) {
		for _, slot := range producers {
			for _, broker := range cluster {
				g.scheduleSession(wholeScenario, slot, broker, producerProfile, 8*time.Hour)
			}
		}
		for i, broker := range brokers {
			for _, slot := range consumers[i] {
				g.scheduleSession(wholeScenario, slot, broker, consumerProfiles[i], 12*time.Hour)
			}
		}
	}
}

// planTunnels runs an IPsec tunnel to a data center, with a nightly transfer, and joins two
// servers to a WireGuard mesh.
func planTunnels(planner *lookAlikePlanner) func(*actorGroup) {
	gateway := planner.vpn.slots[0]
	remotes := planner.internet.sampleHosts(planner.randomSource, 3)
	dataCenter, meshPeer, stunServer := remotes[0], remotes[1], remotes[2]
	meshNodes := planner.sampleWorkers(2)
	transferTime := planner.sampleTimeOfDay(0, 2*time.Hour)
	transferSize := planner.sampleLogNormal[int64](800*mB, 0.6)

	espProfile := &trafficProfile{
		proto: flow.UDP, port: 4500, dataExchange: exchange{30 * kB, 20 * kB}, interval: 10 * time.Second, sigma: 0.5,
	}
	ikeProfile := &trafficProfile{proto: flow.UDP, port: 500, dataExchange: exchange{480, 460}, exchangeCount: 1}
	meshProfile := &trafficProfile{proto: flow.UDP, port: 41641, dataExchange: exchange{128, 96}, interval: 25 * time.Second, sigma: 0.2}
	stunProfile := &trafficProfile{proto: flow.UDP, port: 3478, dataExchange: exchange{40, 32}, exchangeCount: 1}
	return func(g *actorGroup) {
		g.scheduleSession(wholeScenario, gateway, dataCenter, espProfile, 8*time.Hour)
		g.scheduleTimer(wholeScenario, time.Hour, 0.1, func(now time.Duration) {
			g.emitConnection(g.buildConnection(now, gateway.endpointAt(now), dataCenter, ikeProfile))
		})
		g.scheduleDaily(transferTime, func(now time.Duration) {
			g.emitTransfer(now, gateway.endpointAt(now), dataCenter, espProfile, fromClient, g.sampleLogNormal(transferSize, 0.15))
		})
		for _, slot := range meshNodes {
			g.scheduleSession(wholeScenario, slot, meshPeer, meshProfile, 10*time.Hour)
			g.scheduleTimer(wholeScenario, 5*time.Minute, 0.1, func(now time.Duration) {
				g.emitConnection(g.buildConnection(now, slot.endpointAt(now), stunServer, stunProfile))
			})
		}
	}
}

// planBulkMail runs an outbound-only relay. It delivers notifications all day and one newsletter,
// and retries the recipients that defer it.
func planBulkMail(planner *lookAlikePlanner) func(*actorGroup) {
	relayPool := &workload{name: "mail-relay", tier: toolsTier, port: 587, adminPort: sshProfile.port}
	relay := planner.launchHost(relayPool, 0, infiniteTime).endpoint()
	senders := planner.sampleWorkers(3)
	mailServers := planner.internet.sampleHosts(planner.randomSource, 900)
	newsletterTime := planner.sampleChangeTime()

	return func(g *actorGroup) {
		emitMessage := func(now time.Duration) {
			g.emitConnection(g.buildConnection(now, g.sampleOne(senders...).endpointAt(now), relay, smtpProfile.withPort(relayPool.port)))
			server := mailServers[g.sampleSkewedRank(len(mailServers))]
			g.emitDNSLookup(now+time.Second, relay, 0.6)
			for now += 2 * time.Second; g.sampleBernoulli(0.1); now += 5 * time.Minute {
				g.emitConnection(g.buildConnection(now, relay, server, &smtpProfile).withFailure(g.sampleOne(replyNone, replyReset)))
			}
			g.emitConnection(g.buildConnection(now, relay, server, &smtpProfile))
		}
		g.scheduleByLoad(300, emitMessage)
		g.schedulePoisson(40_000, newsletterTime, newsletterTime+g.sampleUniform(20*time.Minute, time.Hour), emitMessage)
	}
}

// planWebhooks makes a few workers call customers' endpoints. Some of those are gone and are retried
// with exponential backoff, and a daily batch notifies most of them at once.
func planWebhooks(planner *lookAlikePlanner) func(*actorGroup) {
	type subscriber struct {
		server  endpoint
		profile *trafficProfile
		reply   replyKind
	}
	subscribers := make([]subscriber, planner.sampleUniform(150, 500))
	for i := range subscribers {
		profile := heartbeatProfile.withPort(planner.sampleOne[uint16](443, 443, 443, 443, 443, 443, 443, 80, 8443, 5678))
		profile.sigma = 0.6
		subscribers[i] = subscriber{server: planner.internet.sampleHost(planner.randomSource), profile: profile}
		if planner.sampleBernoulli(0.08) {
			subscribers[i].reply = planner.sampleOne(replyNone, replyReset)
		}
	}
	workers := planner.sampleWorkers(planner.sampleUniform(2, 4))
	batchTime := planner.sampleTimeOfDay(0, day)

	return func(g *actorGroup) {
		emitDelivery := func(now time.Duration, target subscriber) {
			worker := g.sampleOne(workers...).endpointAt(now)
			if target.reply == replyAccepted {
				g.emitRequest(now, worker, []endpoint{target.server}, target.profile)
				return
			}
			for attempt := range 5 {
				g.emitConnection(g.buildConnection(now, worker, target.server, target.profile).withFailure(target.reply))
				now += g.applyJitter(30*time.Second<<attempt, 0.2)
			}
		}
		g.scheduleByLoad(2500, func(now time.Duration) { emitDelivery(now, subscribers[g.sampleSkewedRank(len(subscribers))]) })
		g.scheduleDaily(batchTime, func(now time.Duration) {
			for _, target := range g.sampleSubset(len(subscribers)*2/3, subscribers) {
				now += g.sampleUniform(50*time.Millisecond, time.Second)
				emitDelivery(now, target)
			}
		})
	}
}

// planPartnerPolling makes one worker poll a partner's SFTP server and upload a nightly file. It
// also polls an API, and a second API from the day on which that partner is added.
func planPartnerPolling(planner *lookAlikePlanner) func(*actorGroup) {
	worker := planner.sampleWorkers(1)[0].endpointAt(0)
	partners := planner.internet.sampleHosts(planner.randomSource, 3)
	listingProfile := sshTaskProfile.withPort(planner.sampleOne[uint16](22, 2222, 10022))
	listingProfile.dataExchange = exchange{120, 400}
	listingProfile.sigma = 0.05
	uploadTime := planner.sampleTimeOfDay(0, 3*time.Hour)
	uploadSize := planner.sampleLogNormal[int64](40*mB, 0.8)
	onboardingTime := planner.sampleChangeTime()

	return func(g *actorGroup) {
		schedulePolls := func(active timeRange, partner endpoint, profile *trafficProfile, interval time.Duration) {
			g.scheduleTimer(active, interval, 0.003, func(now time.Duration) { g.emitRequest(now, worker, []endpoint{partner}, profile) })
		}
		schedulePolls(wholeScenario, partners[0], listingProfile, g.sampleOne(5*time.Minute, 15*time.Minute))
		schedulePolls(wholeScenario, partners[1], heartbeatProfile.withPort(g.sampleOne[uint16](443, 8443, 9443)), time.Minute)
		schedulePolls(timeRange{onboardingTime, infiniteTime}, partners[2], &apiCallProfile, 5*time.Minute)
		g.scheduleDaily(uploadTime, func(now time.Duration) {
			g.emitTransfer(now, worker, partners[0], listingProfile, fromClient, g.sampleLogNormal(uploadSize, 0.2))
		})
	}
}

// proxyPort is the port of the forward proxy, which runs on the VPN host.
const proxyPort = 3128

// planEgressProxy sends one service's requests and timers through a forward proxy.
func planEgressProxy(planner *lookAlikePlanner) func(*actorGroup) {
	proxy := planner.vpn.slots[0].endpointAt(0)
	clients := planner.sampleService()
	origins := planner.internet.sampleHosts(planner.randomSource, 30)

	return func(g *actorGroup) {
		emitProxiedRequest := func(now time.Duration, client hostSlot, origin endpoint, profile *trafficProfile) {
			request := g.buildConnection(now, client.endpointAt(now), proxy, profile.withPort(proxyPort))
			payload := request.dataExchange
			g.emitConnection(request)
			forwarded := g.buildConnection(now+2*time.Millisecond, proxy, origin, profile)
			forwarded.dataExchange = payload
			g.emitConnection(forwarded)
		}
		for _, slot := range clients {
			g.scheduleTimer(wholeScenario, 10*time.Minute, 0.01, func(now time.Duration) {
				emitProxiedRequest(now, slot, origins[0], &heartbeatProfile)
			})
			g.scheduleByLoad(60, func(now time.Duration) {
				emitProxiedRequest(now, slot, origins[g.sampleSkewedRank(len(origins))], &apiCallProfile)
			})
		}
	}
}

// planDatabaseExport makes a reporting job read a database every night and store the result. One
// night's run fails, and is repeated in office hours.
func planDatabaseExport(planner *lookAlikePlanner) func(*actorGroup) {
	worker := planner.sampleWorkers(1)[0].endpointAt(0)
	database := planner.sampleOne(planner.databases.slots...).endpointAt(0)
	size := planner.sampleLogNormal[int64](2*gB, 0.5)
	exportTime := planner.sampleTimeOfDay(0, 2*time.Hour) % planner.duration
	rerunTime := exportTime + planner.sampleChangeTime().Truncate(day) + planner.sampleUniform(6*time.Hour, 9*time.Hour)

	return func(g *actorGroup) {
		emitExport := func(now time.Duration) {
			g.emitTransfer(now, worker, database, &queryProfile, fromServer, g.sampleLogNormal(size, 0.1))
			g.emitUpload(now+5*time.Minute, worker, g.sampleLogNormal(size/6, 0.1))
		}
		g.scheduleDaily(exportTime, emitExport)
		g.scheduleOnce(rerunTime, emitExport)
	}
}
