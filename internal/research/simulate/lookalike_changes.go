package simulate

import "time"

// planRollout releases two services, each to a canary and then to its other replicas. One release
// adds a vendor's agent, and the other a connection to a cache. A third is rolled back after its canary.
func planRollout(planner *lookAlikePlanner) func(*actorGroup) {
	vendor := planner.internet.sampleServiceHosts(planner.randomSource, planner.sampleUniform(1, 4))
	agentProfile := heartbeatProfile.withPort(planner.sampleOne[uint16](443, 443, 4317, 10516))
	agentInterval := planner.sampleOne(time.Minute, 2*time.Minute, 5*time.Minute)
	cache := planner.sampleOne(planner.caches.slots...).endpointAt(0)
	flagService := planner.internet.sampleServiceHosts(planner.randomSource, 2)
	services := planner.sampleSubset(2, planner.services)
	releaseTimes := []time.Duration{planner.sampleChangeTime(), planner.sampleChangeTime(), planner.sampleChangeTime()}
	canary := planner.sampleOne(planner.sampleService()...)

	return func(g *actorGroup) {
		scheduleRelease := func(now time.Duration, slots []hostSlot, addDependency func(hostSlot, timeRange)) {
			for i, slot := range slots {
				g.scheduleOnce(now, func(now time.Duration) { g.emitImagePull(now, slot.endpointAt(now)) })
				addDependency(slot, timeRange{now + 30*time.Second, infiniteTime})
				now += g.applyJitter(40*time.Minute/time.Duration(len(slots)), 0.5)
				if i == 0 { // the canary is observed before the rollout continues
					now += g.sampleUniform(10*time.Minute, 45*time.Minute)
				}
			}
		}
		scheduleRelease(releaseTimes[0], services[0].slots, func(slot hostSlot, active timeRange) {
			g.scheduleTimer(active, agentInterval, 0.01, func(now time.Duration) {
				g.emitRequest(now, slot.endpointAt(now), vendor, agentProfile)
			})
		})
		scheduleRelease(releaseTimes[1], services[len(services)-1].slots, func(slot hostSlot, active timeRange) {
			g.scheduleSession(active, slot, cache, &pooledProfile, 2*time.Hour)
		})
		scheduleRelease(releaseTimes[2], []hostSlot{canary}, func(slot hostSlot, active timeRange) {
			active.to = active.from + g.sampleUniform(15*time.Minute, time.Hour)
			g.scheduleTimer(active, 30*time.Second, 0.01, func(now time.Duration) {
				g.emitRequest(now, slot.endpointAt(now), flagService, &heartbeatProfile)
			})
		})
	}
}

// planAutoscaling adds web servers around each day's peak. They boot, serve requests and terminate.
func planAutoscaling(planner *lookAlikePlanner) func(*actorGroup) {
	var instances []*host
	peakStart := planner.sampleTimeOfDay(8*time.Hour, 11*time.Hour) % planner.duration
	for dayStart := peakStart; dayStart < planner.duration; dayStart += day {
		startTime := dayStart + planner.sampleUniform(0, min(time.Hour, planner.duration/10))
		stopTime := startTime + planner.sampleUniform(2*time.Hour, 6*time.Hour)
		for range 1 + planner.sampleUniform(len(planner.web.slots)/3, len(planner.web.slots)) {
			launchTime := startTime + planner.sampleOne(0, 0, 5*time.Minute, 10*time.Minute) + planner.sampleUniform(0, 10*time.Second)
			instances = append(instances, planner.launchHost(planner.web, launchTime, stopTime+planner.sampleUniform(0, time.Hour)))
		}
	}
	return func(g *actorGroup) {
		requestsPerDay := g.scaleByHostCount(60) / float64(len(g.web.slots))
		for _, instance := range instances {
			server := instance.endpoint()
			balancer := g.selectHost(g.balancers, 0)
			serving := timeRange{instance.startTime + 2*time.Minute, instance.stopTime}
			g.scheduleBoot(instance)
			g.scheduleSession(serving, hostSlot{instance}, g.selectHost(g.logs, 0), &logStreamProfile, 5*time.Hour)
			g.scheduleTimer(serving, time.Minute, 0.002, func(now time.Duration) {
				g.emitConnection(g.buildConnection(now, balancer, server, &healthCheckProfile))
			})
			g.scheduleTimer(serving, 5*time.Minute, 0.001, func(now time.Duration) {
				g.emitConnection(g.buildConnection(now, g.selectHost(g.monitors, 0), server, &scrapeProfile))
			})
			g.schedulePoisson(requestsPerDay, serving.from, serving.to, func(now time.Duration) {
				g.emitWebRequest(now, g.selectHost(g.balancers, now), server)
			})
		}
	}
}

// scheduleBoot makes a new instance synchronize its clock, update its packages and pull its image.
func (g *actorGroup) scheduleBoot(instance *host) {
	client := instance.endpoint()
	timeServer := g.selectHost(g.resolvers, 0)
	g.scheduleTimer(timeRange{instance.startTime + 5*time.Second, instance.stopTime}, 1024*time.Second, 0.01, func(now time.Duration) {
		g.emitConnection(g.buildConnection(now, client, timeServer, &ntpProfile))
	})
	g.scheduleOnce(instance.startTime+10*time.Second, func(now time.Duration) {
		g.emitRequest(now, client, g.internet.mirror, &updateProfile)
		mirror := g.sampleOne(g.internet.mirror...)
		g.emitTransfer(now+2*time.Second, client, mirror, &updateProfile, fromServer, g.sampleLogNormal[int64](30*mB, 0.3))
		g.emitImagePull(now+20*time.Second, client)
	})
}

// planCIRunners starts an instance for each job. A job clones, downloads packages and uploads its
// artifacts. One in eight also migrates a database and deploys a service over SSH.
func planCIRunners(planner *lookAlikePlanner) func(*actorGroup) {
	runnerPool := &workload{name: "ci-runner", tier: toolsTier, adminPort: sshProfile.port}
	jobsPerDay := min(200, 10+float64(len(collectSlots(planner.workloads...)))/12)
	var runners []*host
	for now := planner.sampleUniform(0, min(time.Hour, planner.duration/2)); now < planner.duration; {
		runners = append(runners, planner.launchHost(runnerPool, now, now+planner.sampleUniform(8*time.Minute, 25*time.Minute)))
		now += planner.sampleInterarrival(jobsPerDay * max(0.3, planner.loadCurve.levelAt(now)))
	}
	jobServer := planner.internet.sampleServiceHosts(planner.randomSource, 3)
	gitServer := planner.internet.sampleServiceHosts(planner.randomSource, 3)
	packageServers := planner.internet.sampleHosts(planner.randomSource, 40)

	return func(g *actorGroup) {
		for _, instance := range runners {
			runner := instance.endpoint()
			g.scheduleBoot(instance)
			g.scheduleTimer(timeRange{instance.startTime + time.Minute, instance.stopTime}, 30*time.Second, 0.02, func(now time.Duration) {
				g.emitRequest(now, runner, jobServer, &heartbeatProfile)
			})
			g.scheduleOnce(instance.startTime+70*time.Second, func(now time.Duration) {
				g.emitTransfer(now, runner, g.sampleOne(gitServer...), &sshTaskProfile, fromServer, g.sampleLogNormal[int64](40*mB, 0.6))
				for range g.sampleUniform(10, 60) {
					now += g.sampleUniform(50*time.Millisecond, 2*time.Second)
					server := packageServers[g.sampleSkewedRank(len(packageServers))]
					g.emitDNSLookup(now, runner, 0.3)
					g.emitTransfer(now, runner, server, &apiCallProfile, fromServer, g.sampleLogNormal[int64](400*kB, 1.5))
				}
			})
			g.scheduleOnce(instance.stopTime-4*time.Minute, func(now time.Duration) {
				g.emitUpload(now, runner, g.sampleLogNormal[int64](120*mB, 0.8))
				if g.sampleBernoulli(1.0 / 8) {
					g.emitDeployment(now+time.Minute, runner)
				}
			})
		}
	}
}

// emitDeployment migrates the database of a service that runs on instances, and updates its replicas.
func (g *actorGroup) emitDeployment(now time.Duration, deployer endpoint) {
	serviceIndex := g.IntN((len(g.services) + 1) / 2)
	g.emitConnection(g.buildConnection(now, deployer, g.selectDataStore(g.databases, serviceIndex), &queryProfile))
	slots := g.services[serviceIndex].slots
	for _, slot := range slots {
		now += g.applyJitter(90*time.Second/time.Duration(len(slots)), 0.5)
		g.emitConnection(g.buildConnection(now, deployer, slot.endpointAt(now), &sshTaskProfile))
	}
}

// planFailover stops the primary of a database pair. Its clients retry, and then move to the
// standby, which the repaired primary copies.
func planFailover(planner *lookAlikePlanner) func(*actorGroup) {
	cluster := &workload{name: "ledger-database", tier: dataTier, port: planner.databases.port, adminPort: sshProfile.port}
	primary := planner.launchHost(cluster, 0, infiniteTime)
	standby := planner.launchHost(cluster, 0, infiniteTime)
	clients := planner.sampleService()
	outage := timeRange{from: planner.sampleChangeTime()}
	outage.to = outage.from + planner.sampleUniform(2*time.Minute, 12*time.Minute)
	repairTime := outage.to + planner.sampleUniform(10*time.Minute, time.Hour)

	return func(g *actorGroup) {
		g.scheduleSession(timeRange{0, outage.from}, hostSlot{standby}, primary.endpoint(), &replicationProfile, 12*time.Hour)
		for _, slot := range clients {
			g.scheduleSession(timeRange{0, outage.from}, slot, primary.endpoint(), &pooledProfile, 30*time.Minute)
			g.scheduleTimer(outage, 5*time.Second, 0.3, func(now time.Duration) {
				g.emitConnection(g.buildConnection(now, slot.endpointAt(now), primary.endpoint(), &queryProfile).withFailure(replyReset))
			})
			recovered := timeRange{outage.to + g.sampleUniform(0, 30*time.Second), infiniteTime}
			g.scheduleSession(recovered, slot, standby.endpoint(), &pooledProfile, 30*time.Minute)
		}
		g.scheduleOnce(repairTime, func(now time.Duration) {
			g.emitTransfer(now, primary.endpoint(), standby.endpoint(), &queryProfile, fromServer, g.sampleLogNormal[int64](3*gB, 0.5))
		})
		repaired := timeRange{repairTime + time.Minute, infiniteTime}
		g.scheduleSession(repaired, hostSlot{primary}, standby.endpoint(), &replicationProfile, 12*time.Hour)
	}
}

// planAPIOutage makes a payment provider time out for up to three hours. Each request is then
// retried with exponential backoff, across the provider's addresses.
func planAPIOutage(planner *lookAlikePlanner) func(*actorGroup) {
	provider := planner.internet.sampleServiceHosts(planner.randomSource, 6)
	clients := planner.sampleService()
	outage := timeRange{from: planner.sampleChangeTime()}
	outage.to = outage.from + planner.sampleUniform(20*time.Minute, 3*time.Hour)

	return func(g *actorGroup) {
		g.scheduleByLoad(150*float64(len(clients)), func(now time.Duration) {
			client := g.sampleOne(clients...).endpointAt(now)
			if !outage.contains(now) {
				g.emitRequest(now, client, provider, &apiCallProfile)
				return
			}
			for attempt := range 5 {
				g.emitConnection(g.buildConnection(now, client, g.sampleOne(provider...), &apiCallProfile).withFailure(replyNone))
				now += 5*time.Second + g.applyJitter(time.Second<<attempt, 0.5)
			}
		})
	}
}

// planDeadEndpoints leaves clients configured with servers that no longer exist: a vendor's
// collector, an internal metrics server, and a license server that is retired during the scenario.
func planDeadEndpoints(planner *lookAlikePlanner) func(*actorGroup) {
	collector := planner.internet.sampleHost(planner.randomSource)
	collectorProfile := heartbeatProfile.withPort(planner.sampleOne[uint16](443, 10051, 5140, 9997))
	collectorClients := planner.sampleWorkers(planner.sampleUniform(1, 3))
	metricsServer := endpoint{addr: planner.subnetAddress(toolsTier) + 3} // a reserved address, which no host has
	metricsClients := planner.sampleWorkers(planner.sampleUniform(2, 6))
	licenseServer := planner.internet.sampleHost(planner.randomSource)
	licenseProfile := heartbeatProfile.withPort(planner.sampleOne[uint16](443, 27000, 8443))
	licenseClient := planner.sampleWorkers(1)[0]
	retirementTime := planner.sampleChangeTime()

	return func(g *actorGroup) {
		scheduleRetries := func(active timeRange, clients []hostSlot, server endpoint, profile *trafficProfile, interval time.Duration) {
			for _, slot := range clients {
				g.scheduleTimer(active, interval, 0.02, func(now time.Duration) {
					g.emitConnection(g.buildConnection(now, slot.endpointAt(now), server, profile).withFailure(replyNone))
				})
			}
		}
		retryInterval := g.sampleOne(time.Minute, 2*time.Minute, 5*time.Minute)
		scheduleRetries(wholeScenario, collectorClients, collector, collectorProfile, retryInterval)
		scheduleRetries(wholeScenario, metricsClients, metricsServer, heartbeatProfile.withPort(2003), time.Minute)
		g.scheduleTimer(timeRange{0, retirementTime}, 15*time.Minute, 0.002, func(now time.Duration) {
			g.emitRequest(now, licenseClient.endpointAt(now), []endpoint{licenseServer}, licenseProfile)
		})
		scheduleRetries(timeRange{retirementTime, infiniteTime}, []hostSlot{licenseClient}, licenseServer, licenseProfile, 2*time.Minute)
	}
}
