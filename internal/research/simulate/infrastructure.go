package simulate

import (
	"cmp"
	"slices"
	"time"
)

// schedulePolling makes client connect periodically to one of the addresses in service.
func (g *actorGroup) schedulePolling(client hostSlot, service []endpoint, profile *trafficProfile, period time.Duration, jitter float64) {
	g.schedulePeriodic(period, jitter, func(now time.Duration) { g.emitRequest(now, client.endpointAt(now), service, profile) })
}

func (g *actorGroup) scheduleHealthChecks() {
	period := g.sampleOne(60*time.Second, 75*time.Second, 90*time.Second)
	for i, target := range g.web.slots {
		balancer := g.balancers.slots[i%len(g.balancers.slots)].endpointAt(0)
		g.schedulePeriodic(period, 0.002, func(now time.Duration) {
			g.emitConnection(g.buildConnection(now, balancer, target.endpointAt(now), &healthCheckProfile))
		})
	}
	for range g.sampleUniform(3, 6) { // a hosted uptime service
		uptimeChecker := g.internet.sampleHost(g.randomSource)
		balancer := g.selectHost(g.balancers, 0)
		g.schedulePeriodic(2*time.Minute, 0.01, func(now time.Duration) {
			g.emitConnection(g.buildConnection(now, uptimeChecker, balancer, &heartbeatProfile))
		})
	}
}

// scheduleNTP makes most instances query a resolver for the time. Resolvers and public hosts
// query public servers, one of which never responds.
func (g *actorGroup) scheduleNTP() {
	scheduleQueries := func(client, server endpoint, period time.Duration, reply replyKind) {
		g.schedulePeriodic(period, 0.01, func(now time.Duration) {
			connection := g.buildConnection(now, client, server, &ntpProfile)
			connection.reply = reply
			g.emitConnection(connection)
		})
	}
	for _, slot := range g.filterSlots(isInstance) {
		client := slot.endpointAt(0)
		if owner := client.host.workload; owner != g.resolvers && owner.tier != publicTier {
			scheduleQueries(client, g.selectHost(g.resolvers, 0), 1024*time.Second, replyAccepted)
			continue
		}
		for range 3 {
			scheduleQueries(client, g.internet.sampleHost(g.randomSource), g.sampleOne(256*time.Second, 1024*time.Second), replyAccepted)
		}
	}
	scheduleQueries(g.selectHost(g.resolvers, 0), g.internet.sampleHost(g.randomSource), 1024*time.Second, replyNone)
}

func (g *actorGroup) scheduleMonitoring() {
	monitor := g.selectHost(g.monitors, 0)
	isMonitored := func(owner *workload) bool { return owner.managedInterfaceType == "" && owner != g.monitors }
	period := g.sampleOne(5*time.Minute, 6*time.Minute, 8*time.Minute)
	for _, target := range g.filterSlots(isMonitored) {
		lacksExporter := g.sampleBernoulli(0.02)
		g.schedulePeriodic(period, 0.001, func(now time.Duration) {
			// Service discovery lags by two minutes, so terminated pods are still scraped.
			connection := g.buildConnection(now, monitor, g.endpointAt(target.endpointAt(now-2*time.Minute).addr, now), &scrapeProfile)
			switch {
			case connection.server.host == nil:
				connection.withFailure(replyNone)
			case lacksExporter:
				connection.reply = replyReset
			}
			g.emitConnection(connection)
		})
	}

	// A second check pings every instance in address order, and probes the data tier's ports.
	instances := g.filterSlots(func(owner *workload) bool { return isMonitored(owner) && isInstance(owner) })
	slices.SortFunc(instances, func(left, right hostSlot) int { return cmp.Compare(left[0].addr, right[0].addr) })
	g.schedulePeriodic(g.sampleOne(20*time.Minute, 30*time.Minute, time.Hour), 0.001, func(now time.Duration) {
		for _, target := range instances {
			now += g.sampleUniform(5*time.Millisecond, 60*time.Millisecond)
			g.emitConnection(g.buildConnection(now, monitor, target.endpointAt(now), &pingProfile))
			if target[0].workload.tier == dataTier {
				g.emitConnection(g.buildConnection(now, monitor, target.endpointAt(now), &probeProfile))
			}
		}
	})
}

// scheduleAgents schedules software agents that contact their vendor periodically.
func (g *actorGroup) scheduleAgents() {
	for _, owner := range append(g.sampleSubset(3, g.services), g.web) {
		vendor := g.internet.sampleServiceHosts(g.randomSource, g.sampleUniform(1, 4))
		agent := heartbeatProfile
		agent.port = g.sampleOne[uint16](443, 443, 443, 443, 8883, 4317)
		agent.dataExchange.requestBytes = g.sampleLogNormal(agent.dataExchange.requestBytes, 1)
		period := g.sampleOne(5*time.Minute, 10*time.Minute, 15*time.Minute)
		jitter := g.sampleOne(0.001, 0.02, 0.2)
		for _, slot := range owner.slots {
			g.schedulePolling(slot, vendor, &agent, period, jitter)
		}
	}
	// License checks and similar traffic: one host and one address, all day.
	for _, owner := range []*workload{g.monitors, g.vpn, g.logs} {
		vendor := g.internet.sampleServiceHosts(g.randomSource, 1)
		g.schedulePolling(owner.slots[0], vendor, &heartbeatProfile, g.sampleOne(time.Minute, 5*time.Minute, time.Hour), 0.005)
	}
	for _, slot := range g.filterSlots(isInstance) {
		g.schedulePolling(slot, g.internet.mirror, &updateProfile, 6*time.Hour, 0.3)
		g.schedulePeriodic(3*day, 0.5, func(now time.Duration) {
			transfer := g.buildConnection(now, slot.endpointAt(now), g.sampleOne(g.internet.mirror...), &updateProfile)
			g.emitConnection(transfer.withBulkTransfer(fromServer, g.sampleLogNormal[int64](15*mB, 1)))
		})
	}
}

// scheduleOfficeTraffic schedules staff traffic: VPN, remote desktops, browsing, and SSH through
// the bastions.
func (g *actorGroup) scheduleOfficeTraffic() {
	const firstWebsite = 2 << 32 // first host number of the websites
	remoteClients := make([]endpoint, 4+len(g.desktops.slots))
	for i := range remoteClients {
		remoteClients[i] = g.internet.sampleHost(g.randomSource)
	}
	vpn := g.selectHost(g.vpn, 0)
	for i, slot := range g.desktops.slots {
		desktop := slot.endpointAt(0)
		controller := g.selectHost(g.directory, 0)
		g.scheduleByLoad(2, func(now time.Duration) {
			g.emitConnection(g.buildConnection(now, remoteClients[i], vpn, &tunnelProfile))
			g.emitConnection(g.buildConnection(now+20*time.Second, vpn, desktop, &rdpProfile))
		})
		g.schedulePeriodic(90*time.Minute, 0.3, func(now time.Duration) { // group policy
			g.emitConnection(g.buildConnection(now, desktop, controller, &kerberosProfile))
			g.emitConnection(g.buildConnection(now+50*time.Millisecond, desktop, controller, &smbProfile))
		})
		g.scheduleByLoad(40, func(now time.Duration) {
			for range g.sampleUniform(1, 10) {
				g.emitDNSLookup(now, desktop, 0.6)
				website := g.internet.hostByNumber(firstWebsite + uint64(g.sampleSkewedRank(3000)))
				g.emitConnection(g.buildConnection(now+30*time.Millisecond, desktop, website, &httpsProfile))
				now += g.sampleUniform(10*time.Millisecond, time.Second)
			}
		})
	}

	servers := g.filterSlots(func(owner *workload) bool { return isServer(owner) || owner.tier == dataTier })
	g.scheduleByLoad(5+g.scaleByHostCount(0.08), func(now time.Duration) {
		remoteClient := g.sampleOne(remoteClients...)
		bastion := g.selectHost(g.bastions, now)
		for ; g.sampleBernoulli(0.15); now += 8 * time.Second { // a login with the wrong key
			g.emitConnection(g.buildConnection(now, remoteClient, bastion, &sshLoginProfile))
		}
		g.emitConnection(g.buildConnection(now, remoteClient, bastion, &sshProfile))
		for hasMore := true; hasMore; hasMore = g.sampleBernoulli(0.5) {
			now += g.sampleUniform(3*time.Second, 3*time.Minute)
			g.emitConnection(g.buildConnection(now, bastion, g.sampleOne(servers...).endpointAt(now), &sshProfile))
		}
	})
}
