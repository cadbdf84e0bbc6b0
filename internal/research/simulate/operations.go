package simulate

import "time"

// emitUpload sends size bytes to the object store over one to four connections.
func (g *actorGroup) emitUpload(now time.Duration, from endpoint, size int64) {
	g.emitDNSLookup(now, from, 1)
	partCount := g.sampleUniform[int64](1, 4)
	for range partCount {
		now += g.sampleUniform(10*time.Millisecond, time.Second)
		transfer := g.buildConnection(now, from, g.sampleOne(g.internet.storage...), &apiCallProfile)
		g.emitConnection(transfer.withBulkTransfer(fromClient, size/partCount))
	}
}

// scheduleBackups schedules a nightly dump from each database, and an hourly archive from each
// log host.
func (g *actorGroup) scheduleBackups() {
	for _, slot := range g.databases.slots {
		size := g.sampleLogNormal[int64](1500*mB, 0.7)
		g.scheduleActor((g.loadCurve.troughOffset+g.sampleUniform(0, 40*time.Minute))%day, func(now time.Duration) time.Duration {
			g.emitUpload(now, slot.endpointAt(now), g.sampleLogNormal(size, 0.08))
			return now + g.applyJitter(day, 0.001)
		})
	}
	for _, slot := range g.logs.slots {
		g.schedulePeriodic(time.Hour, 0.002, func(now time.Duration) {
			g.emitUpload(now, slot.endpointAt(now), g.sampleLogNormal(int64(40*mB*g.loadCurve.levelAt(now)), 0.2))
		})
	}
}

// emitImagePull downloads the layers of a container image.
func (g *actorGroup) emitImagePull(now time.Duration, to endpoint) {
	g.emitDNSLookup(now, to, 1)
	for range g.sampleUniform(3, 8) {
		now += g.sampleUniform(10*time.Millisecond, time.Second)
		connection := g.buildConnection(now, to, g.sampleOne(g.internet.registry...), &apiCallProfile)
		g.emitConnection(connection.withBulkTransfer(fromServer, g.sampleLogNormal[int64](3*mB, 1.2)))
	}
}

// scheduleDeployments schedules builds, rollouts and configuration runs. One CI host makes all
// the SSH connections.
func (g *actorGroup) scheduleDeployments() {
	deployer := g.builders.slots[0].endpointAt(0)
	g.scheduleByLoad(float64(8*len(g.builders.slots)), func(now time.Duration) {
		builder := g.selectHost(g.builders, now)
		g.emitImagePull(now, builder)
		now += g.sampleUniform(time.Minute, 8*time.Minute)
		transfer := g.buildConnection(now, builder, g.sampleOne(g.internet.registry...), &apiCallProfile)
		g.emitConnection(transfer.withBulkTransfer(fromClient, g.sampleLogNormal[int64](60*mB, 0.7)))
	})

	emitRollout := func(now time.Duration) {
		for _, slot := range collectSlots(append(g.sampleSubset(g.sampleUniform(1, 4), g.services), g.web)...) {
			now += g.sampleUniform(100*time.Millisecond, 4*time.Second)
			target := slot.endpointAt(now)
			if isInstance(target.host.workload) {
				g.emitConnection(g.buildConnection(now, deployer, target, &sshTaskProfile))
			}
			g.emitImagePull(now+time.Second, target)
		}
	}
	firstRolloutTime := (g.loadCurve.troughOffset + g.sampleUniform(8*time.Hour, 16*time.Hour)) % day
	g.scheduleActor(firstRolloutTime, func(now time.Duration) time.Duration {
		emitRollout(now)
		return now + g.applyJitter(day, 0.1)
	})
	g.scheduleByLoad(1, emitRollout)

	servers := g.filterSlots(isServer)
	g.schedulePeriodic(g.sampleOne(4*time.Hour, 6*time.Hour, 8*time.Hour), 0.002, func(now time.Duration) {
		for _, slot := range servers {
			now += g.sampleUniform(100*time.Millisecond, 2*time.Second)
			g.emitConnection(g.buildConnection(now, deployer, slot.endpointAt(now), &sshTaskProfile))
		}
	})
}

// scheduleOutages makes one dependency fail each day, while a service's hosts retry it for
// hours.
func (g *actorGroup) scheduleOutages() {
	for dayIndex := range time.Duration(g.dayCount()) {
		from := dayIndex*day + g.sampleUniform(0, min(day, g.duration))
		to := from + g.sampleUniform(30*time.Minute, 5*time.Hour)
		// No other actor uses this dependency, so it is down for all of its clients.
		dependency := g.selectHost(g.brokers, 0)
		profile := queryProfile
		failure := g.sampleOne(replyReset, replyFiltered)
		profile.port = g.sampleOne[uint16](9200, 11211, 8500, 2181, 27017)
		if g.sampleBernoulli(0.35) {
			dependency = g.internet.sampleHost(g.randomSource)
			profile = apiCallProfile
			failure = replyNone
		}
		retryInterval := g.sampleUniform(15*time.Second, time.Minute)
		for _, slot := range g.sampleSubset(g.sampleUniform(4, 12), g.sampleOne(g.services...).slots) {
			g.scheduleActor(dayIndex*day+g.sampleUniform(0, 20*time.Minute), func(now time.Duration) time.Duration {
				connection := g.buildConnection(now, slot.endpointAt(now), dependency, &profile)
				next := now + min(g.sampleInterarrival(70), time.Hour)
				switch {
				case now >= from && now < to:
					connection.withFailure(failure)
					next = now + g.applyJitter(retryInterval, 0.2)
				case now >= (dayIndex+1)*day:
					next = infiniteTime
				}
				g.emitConnection(connection)
				return next
			})
		}
	}
}
