package simulate

import "time"

// scheduleBackgroundTraffic schedules all traffic other than attacks.
func (g *actorGroup) scheduleBackgroundTraffic() {
	g.scheduleCustomerTraffic()
	g.scheduleConnectionPools()
	g.scheduleHealthChecks()
	g.scheduleNTP()
	g.scheduleMonitoring()
	g.scheduleAgents()
	g.scheduleOfficeTraffic()
	g.scheduleBackups()
	g.scheduleDeployments()
	g.scheduleOutages()
	g.scheduleBackgroundProbing()
}

// scaleByHostCount converts a per-host rate to a network-wide rate.
func (g *actorGroup) scaleByHostCount(rate float64) float64 {
	return rate * float64(len(collectSlots(g.workloads...)))
}

// scheduleCustomerTraffic schedules the application's external requests.
func (g *actorGroup) scheduleCustomerTraffic() {
	pageViewsPerDay := g.scaleByHostCount(float64(g.sampleUniform(70, 100)))
	g.scheduleByLoad(pageViewsPerDay, g.emitPageView)

	// Some days have a traffic spike, as after a newsletter.
	for dayIndex := range time.Duration(g.dayCount()) {
		if g.sampleBernoulli(0.4) {
			from := dayIndex*day + (g.loadCurve.troughOffset+g.sampleUniform(7*time.Hour, 17*time.Hour))%day
			g.schedulePoisson(pageViewsPerDay*(1+2*g.Float64()), from, from+g.sampleUniform(15*time.Minute, time.Hour), g.emitPageView)
		}
	}
	// A partner integration and a crawler each connect from one address all day.
	for range 2 {
		client := g.internet.sampleHost(g.randomSource)
		balancer := g.selectHost(g.balancers, 0)
		g.scheduleByLoad(float64(g.sampleUniform(300, 2000)), func(now time.Duration) {
			g.emitConnection(g.buildConnection(now, client, balancer, &apiCallProfile))
		})
	}
	g.scheduleByLoad(g.scaleByHostCount(3), g.emitMailDelivery)
}

// customerCount is the size of the external client population.
const customerCount = 200_000

// emitPageView emits one page view and the requests that it causes in each tier.
func (g *actorGroup) emitPageView(now time.Duration) {
	customer := g.internet.hostByNumber(uint64(g.sampleSkewedRank(customerCount)))
	balancer := g.selectHost(g.balancers, now)
	g.emitConnection(g.buildConnection(now, customer, balancer, &httpsProfile))
	for timestamp := now; g.sampleBernoulli(0.3); {
		timestamp += g.sampleUniform(20*time.Millisecond, 2*time.Second)
		g.emitConnection(g.buildConnection(timestamp, customer, balancer, &httpsProfile))
	}
	switch kind := g.IntN(200); {
	case kind == 0:
		g.emitConnection(g.buildConnection(now, customer, balancer, &pushFeedProfile))
	case kind == 1:
		transfer := g.buildConnection(now, customer, balancer, &httpsProfile)
		g.emitConnection(transfer.withBulkTransfer(side(g.IntN(2)), g.sampleLogNormal[int64](2*mB, 1)))
	case kind < 5: // a browser's unused preconnect
		g.emitConnection(g.buildConnection(now, customer, balancer, &probeProfile))
	}

	// Each tier serves some requests over an existing connection.
	if !g.sampleBernoulli(0.7) {
		return
	}
	now += g.sampleUniform(20*time.Millisecond, 300*time.Millisecond)
	g.emitWebRequest(now, balancer, g.selectHost(g.web, now))
}

// emitWebRequest emits a request to a web server, and the chain of service calls that it causes.
func (g *actorGroup) emitWebRequest(now time.Duration, balancer, web endpoint) {
	g.emitConnection(g.buildConnection(now, balancer, web, &requestProfile))
	for caller, next := web, g.sampleSkewedRank(len(g.services)); g.sampleBernoulli(0.55); next = (next + 1 + g.IntN(2)) % len(g.services) {
		now += g.sampleUniform(time.Millisecond, 15*time.Millisecond)
		callee := g.selectHost(g.services[next], now)
		if callee == caller {
			return
		}
		g.emitDNSLookup(now, caller, 0.3)
		g.emitConnection(g.buildConnection(now+2*time.Millisecond, caller, callee, &requestProfile))
		g.emitBackendCalls(now+4*time.Millisecond, callee, next)
		caller = callee
	}
}

// emitBackendCalls emits the connections that worker makes to serve one request.
func (g *actorGroup) emitBackendCalls(now time.Duration, worker endpoint, service int) {
	switch kind := g.IntN(100); {
	case kind < 15:
		g.emitConnection(g.buildConnection(now, worker, g.selectDataStore(g.databases, service), &queryProfile))
	case kind < 30:
		g.emitConnection(g.buildConnection(now, worker, g.selectDataStore(g.caches, service), &queryProfile))
	case kind < 48:
		g.emitDNSLookup(now, worker, 0.7)
		api := g.internet.apis[(3*service+g.sampleSkewedRank(5))%len(g.internet.apis)]
		apiRequest := g.buildConnection(now+5*time.Millisecond, worker, g.sampleOne(api...), &apiCallProfile)
		if g.sampleBernoulli(0.004) {
			apiRequest.withFailure(replyNone)
		}
		g.emitConnection(apiRequest)
	case kind < 54:
		transfer := g.buildConnection(now, worker, g.sampleOne(g.internet.storage...), &httpsProfile)
		g.emitConnection(transfer.withBulkTransfer(fromServer, g.sampleLogNormal[int64](40*kB, 1.5)))
	}
}

// selectDataStore returns one of the two data hosts that service uses.
func (g *actorGroup) selectDataStore(stores *workload, service int) endpoint {
	return stores.slots[(2*service+g.IntN(2))%len(stores.slots)].endpointAt(0)
}

// emitDNSLookup emits a DNS query with probability cacheMissRate.
func (g *actorGroup) emitDNSLookup(now time.Duration, client endpoint, cacheMissRate float64) {
	resolver := g.selectHost(g.resolvers, now)
	if !g.sampleBernoulli(cacheMissRate) || client.host.workload == g.resolvers {
		return
	}
	g.emitConnection(g.buildConnection(now, client, resolver, &dnsProfile))
	for ; g.sampleBernoulli(0.33); now += 30 * time.Millisecond {
		servers := g.internet.nameServers[g.sampleSkewedRank(len(g.internet.nameServers))]
		lookup := g.buildConnection(now+200*time.Microsecond, resolver, g.sampleOne(servers...), &dnsProfile)
		if g.sampleBernoulli(0.02) {
			lookup.reply = replyNone
		}
		g.emitConnection(lookup)
	}
}

func (g *actorGroup) emitMailDelivery(now time.Duration) {
	const firstMailServer = 1 << 32 // first host number of the mail servers
	relay := g.selectHost(g.mail, now)
	peer := g.internet.hostByNumber(firstMailServer + uint64(g.sampleSkewedRank(600)))
	if g.sampleBernoulli(0.25) {
		g.emitConnection(g.buildConnection(now, peer, relay, &smtpProfile))
		return
	}
	g.emitConnection(g.buildConnection(now, g.selectHost(g.services[0], now), relay, &smtpProfile))
	g.emitDNSLookup(now+time.Second, relay, 0.8)
	delivery := g.buildConnection(now+1100*time.Millisecond, relay, peer, &smtpProfile)
	if g.sampleBernoulli(0.05) {
		delivery.withFailure(g.sampleOne(replyNone, replyReset))
	}
	g.emitConnection(delivery)
}

// scheduleConnectionPools schedules the connections that stay open for hours.
func (g *actorGroup) scheduleConnectionPools() {
	for i, service := range g.services {
		for _, slot := range service.slots {
			switch i % 3 {
			case 0:
				g.scheduleSession(wholeScenario, slot, g.selectDataStore(g.databases, i), &pooledProfile, 30*time.Minute)
			case 1:
				g.scheduleSession(wholeScenario, slot, g.selectDataStore(g.databases, i), &pooledProfile, 3*time.Hour)
			default:
				g.scheduleSession(wholeScenario, slot, g.selectDataStore(g.brokers, i), &pooledProfile, 8*time.Hour)
			}
		}
	}
	for _, slot := range g.web.slots {
		g.scheduleSession(wholeScenario, slot, g.selectHost(g.logs, 0), &logStreamProfile, 5*time.Hour)
	}
	for i := 1; i < len(g.databases.slots); i += 2 {
		g.scheduleSession(wholeScenario, g.databases.slots[i], g.databases.slots[i-1].endpointAt(0), &replicationProfile, 12*time.Hour)
	}
	// Build runners long-poll a hosted service for jobs.
	jobServer := g.internet.sampleHost(g.randomSource)
	for _, slot := range g.builders.slots {
		g.scheduleSession(wholeScenario, slot, jobServer, &pushFeedProfile, 6*time.Hour)
	}
}

// scheduleSession keeps one connection open during active, and reconnects after a median time of lifetime.
func (g *actorGroup) scheduleSession(active timeRange, client hostSlot, server endpoint, profile *trafficProfile, lifetime time.Duration) {
	isMidstream := active.from == 0
	g.scheduleActor(active.from+g.sampleUniform(0, profile.interval), func(now time.Duration) time.Duration {
		if now >= active.to {
			return infiniteTime
		}
		from := client.endpointAt(now)
		duration := g.sampleLogNormal(lifetime, 0.3)
		connection := g.buildConnection(now, from, server, profile)
		if isMidstream {
			connection.isMidstream = true
			connection.setupExchange = exchange{}
			connection.service = ""
			isMidstream = false
			duration = g.sampleUniform(0, duration)
		}
		g.emitConnection(connection.withDuration(min(duration, active.to-now)))
		return min(now+duration, from.host.stopTime) + g.sampleUniform(time.Second, 5*time.Second)
	})
}
