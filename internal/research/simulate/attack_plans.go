package simulate

import (
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// planPortScan probes many ports of one host.
func planPortScan(planner *attackPlanner) {
	attacker, victim := planner.selectEndpoints(
		planner.sampleOne(inbound, inbound, internal, internal, outbound),
		collectSlots(planner.balancers, planner.bastions, planner.mail, planner.vpn),
		collectSlots(planner.databases, planner.caches, planner.directory, planner.logs),
	)
	planner.setSchedule(planner.sampleByIntensity(6000, 1000, 160), planner.sampleByIntensity(time.Minute, 8*time.Minute, time.Hour))

	ports := slices.Clone(probedPorts)
	for port := uint16(1); len(ports) < planner.connectionCount; port += planner.sampleUniform[uint16](1, 4) {
		if !slices.Contains(probedPorts, port) {
			ports = append(ports, port)
		}
	}
	if planner.sampleBernoulli(0.3) {
		slices.Sort(ports)
	} else {
		ports = planner.sampleSubset(len(ports), ports)
	}
	closedPortReply := replyFiltered
	if planner.variant != inbound && planner.sampleBernoulli(0.5) {
		closedPortReply = replyReset
	}
	// A raw-socket scan uses one source port. An unprivileged scan completes each handshake.
	isRawScan := planner.sampleBernoulli(0.6)
	sourcePort := planner.sampleUniform[uint16](33000, 65000)
	planner.buildConnection = func(group *actorGroup, now time.Duration, i int) *conn {
		connection := group.buildConnection(now, attacker, victim, &probeProfile).asProbe(ports[i], closedPortReply)
		connection.isRawSYN = isRawScan
		if isRawScan {
			connection.sourcePort = sourcePort
		} else if connection.reply == replyHalfOpen {
			connection.reply = replyAccepted
		}
		return connection
	}
}

// planSweep probes one port, or pings, on many addresses.
func planSweep(planner *attackPlanner) {
	attacker := planner.selectCompromisedServer()
	planner.variant = planner.sampleOne(internal, internal, outbound)
	count := planner.sampleByIntensity(3000, 500, 130)
	duration := planner.sampleByIntensity(2*time.Minute, 10*time.Minute, time.Hour)
	port := planner.sampleOne[uint16](22, 23, 445, 3389, 6379, 2375, 8080)
	closedPortReply := planner.sampleOne(replyFiltered, replyReset)

	var targets []endpoint
	if planner.variant == outbound {
		targets = planner.sampleExternalHosts(count)
		closedPortReply = replyNone
	} else {
		for addr := planner.subnetAddress(planner.sampleOne(webTier, appTier, dataTier)) + 1; len(targets) < count; addr++ {
			if addr != attacker.addr {
				targets = append(targets, endpoint{addr: addr})
			}
		}
		if planner.sampleBernoulli(0.4) {
			targets = planner.sampleSubset(count, targets)
		}
	}
	planner.setSchedule(count, duration)

	if planner.variant == internal && planner.sampleBernoulli(0.25) {
		planner.variant += "-ping"
		planner.buildConnection = func(group *actorGroup, now time.Duration, i int) *conn {
			connection := group.buildConnection(now, attacker, group.endpointAt(targets[i].addr, now), &pingProfile)
			if connection.server.host == nil {
				connection.reply = replyNone
			}
			return connection
		}
		return
	}
	planner.buildConnection = func(group *actorGroup, now time.Duration, i int) *conn {
		target := group.endpointAt(targets[i].addr, now)
		connection := group.buildConnection(now, attacker, target, &probeProfile).asProbe(port, closedPortReply)
		if connection.server.isExternal() && group.sampleBernoulli(0.08) {
			connection.reply = group.sampleOne(replyReset, replyReset, replyHalfOpen)
		}
		return connection
	}
}

// planBruteForce makes repeated failed logins.
func planBruteForce(planner *attackPlanner) {
	attacker, victim := planner.selectEndpoints(planner.sampleOne(inbound, inbound, internal, internal, outbound),
		planner.bastions.slots, collectSlots(planner.databases, planner.desktops, planner.builders, planner.logs))
	count := planner.sampleByIntensity(3000, 600, 140)
	planner.setSchedule(count, planner.sampleByIntensity(20*time.Minute, 40*time.Minute, 90*time.Minute))

	attackers := []endpoint{attacker}
	loginProfile := sshLoginProfile
	switch {
	case planner.variant == inbound && planner.intensity != IntensityQuiet && planner.sampleBernoulli(0.3):
		planner.variant += "-distributed"
		attackers = planner.sampleExternalHosts(planner.sampleUniform(4, 10))
	case planner.variant == internal && victim.host.workload == planner.databases:
		loginProfile = trafficProfile{
			proto:         flow.TCP,
			setupExchange: exchange{90, 80},
			dataExchange:  exchange{150, 110},
			exchangeCount: 1,
			serverDelay:   15 * time.Millisecond,
			sigma:         0.05,
		}
	case planner.variant == internal && victim.host.workload == planner.desktops:
		loginProfile = trafficProfile{
			proto:         flow.TCP,
			port:          rdpProfile.port,
			service:       rdpProfile.service,
			setupExchange: exchange{600, 1300},
			dataExchange:  exchange{650, 330},
			exchangeCount: 1,
			serverDelay:   150 * time.Millisecond,
			sigma:         0.05,
		}
	}
	planner.buildConnection = func(group *actorGroup, now time.Duration, _ int) *conn {
		return group.buildConnection(now, group.sampleOne(attackers...), victim, &loginProfile)
	}
}

// planFlood exhausts a service with connections, packets or slow requests.
func planFlood(planner *attackPlanner) {
	direction := planner.sampleOne(inbound, inbound, inbound, inbound, internal, outbound, outbound)
	attacker, victim := planner.selectEndpoints(direction, planner.balancers.slots, planner.web.slots)
	method := planner.sampleOne("syn", "http", "slow")
	if direction == outbound {
		method = planner.sampleOne("syn", "http", "udp", "udp")
	}
	planner.variant += "-" + method
	attackers := []endpoint{attacker}
	isDistributed := direction == inbound && planner.sampleBernoulli(0.6)
	if isDistributed {
		planner.variant += "-distributed"
		attackers = planner.sampleExternalHosts(planner.sampleByIntensity(400, 120, 30))
	}
	buildFloodConnection := func(group *actorGroup, now time.Duration, profile *trafficProfile) *conn {
		connection := group.buildConnection(now, group.sampleOne(attackers...), victim, profile)
		if victim.host != nil {
			connection.destinationPort = victim.host.workload.port
		}
		return connection
	}

	count := planner.sampleByIntensity(25_000, 9000, 3500)
	duration := planner.sampleByIntensity(3*time.Minute, 4*time.Minute, 5*time.Minute)
	switch method {
	case "syn":
		planner.buildConnection = func(group *actorGroup, now time.Duration, _ int) *conn {
			connection := buildFloodConnection(group, now, &httpsProfile)
			connection.isRawSYN = true
			connection.closeMode = closeNever
			connection.reply = group.sampleOne(replyHalfOpen, replyNone, replyNone)
			if isDistributed { // spoofed source addresses
				connection.client = group.internet.sampleHost(group.randomSource)
			}
			return connection
		}
	case "http":
		httpProfile := trafficProfile{
			proto:         flow.TCP,
			port:          80,
			service:       "http",
			dataExchange:  exchange{330, 1100},
			exchangeCount: 1,
			serverDelay:   400 * time.Millisecond,
			sigma:         0.1,
		}
		if direction == inbound {
			httpProfile.service = httpsProfile.service
			httpProfile.setupExchange = tlsHandshake
		}
		planner.buildConnection = func(group *actorGroup, now time.Duration, _ int) *conn {
			connection := buildFloodConnection(group, now, &httpProfile)
			if group.sampleBernoulli(0.15) {
				connection.withFailure(replyNone)
			}
			return connection
		}
	case "slow": // incomplete requests occupy the server's connections
		count = planner.sampleByIntensity(3000, 1200, 500)
		slowProfile := trafficProfile{
			proto:         flow.TCP,
			setupExchange: exchange{requestBytes: 230},
			dataExchange:  exchange{requestBytes: 14},
			interval:      15 * time.Second,
			sigma:         0.1,
		}
		holdDuration := planner.sampleUniform(8*time.Minute, 15*time.Minute)
		planner.buildConnection = func(group *actorGroup, now time.Duration, _ int) *conn {
			return buildFloodConnection(group, now, &slowProfile).withDuration(group.applyJitter(holdDuration, 0.2))
		}
	case "udp": // a few sockets, each sending a thousand packets a second
		count = planner.sampleByIntensity(24, 12, 6)
		udpProfile := trafficProfile{
			proto:        flow.UDP,
			port:         planner.sampleOne[uint16](53, 80, 443, 27015),
			dataExchange: exchange{requestBytes: 1000 * mss},
			interval:     time.Second,
		}
		planner.buildConnection = func(group *actorGroup, now time.Duration, _ int) *conn {
			connection := buildFloodConnection(group, now, &udpProfile).withDuration(group.sampleUniform(40*time.Second, 80*time.Second))
			connection.bytesPerSecond = 2 * mB
			return connection
		}
	}
	planner.setSchedule(count, duration)
}

// planBeacon connects to one external address periodically for hours.
func planBeacon(planner *attackPlanner) {
	implant := planner.selectCompromisedServer()
	controller := planner.internet.sampleHost(planner.randomSource)
	period := planner.sampleByIntensity(30*time.Second, 2*time.Minute, 7*time.Minute)
	duration := planner.sampleByIntensity(6*time.Hour, 8*time.Hour, 11*time.Hour)
	planner.setSchedule(int(duration/period), duration)

	beaconProfile := trafficProfile{
		proto:         flow.TCP,
		dataExchange:  exchange{planner.sampleLogNormal[int64](300, 0.5), planner.sampleLogNormal[int64](150, 0.5)},
		exchangeCount: 1,
		serverDelay:   20 * time.Millisecond,
		sigma:         0.06,
	}
	beaconProfile.port = planner.sampleOne(4444, 6667, 1337, 8081, 9001, planner.sampleUniform[uint16](10000, 30000))
	responseRate := 0.99
	planner.variant = "regular"
	planner.jitter = float64(planner.sampleByIntensity(4, 15, 28)) / 100
	switch {
	case planner.sampleBernoulli(0.4): // the command-and-control server is mostly unreachable
		planner.variant = "persistent"
		planner.jitter = 0.9
		responseRate = 0.08
	case planner.intensity != IntensityQuiet && planner.sampleBernoulli(0.4):
		planner.variant = "regular-https"
		beaconProfile.port = httpsProfile.port
		beaconProfile.service = httpsProfile.service
		beaconProfile.setupExchange = exchange{420, 1500}
	}
	failure := planner.sampleOne(replyNone, replyNone, replyReset)
	planner.buildConnection = func(group *actorGroup, now time.Duration, _ int) *conn {
		connection := group.buildConnection(now, implant, controller, &beaconProfile)
		if !group.sampleBernoulli(responseRate) {
			connection.withFailure(failure)
		} else if group.sampleBernoulli(0.03) { // a command download
			connection.dataExchange.responseBytes *= group.sampleUniform[int64](5, 100)
		}
		return connection
	}
}

// planExfiltration uploads a large volume from a server that normally uploads nothing.
func planExfiltration(planner *attackPlanner) {
	source := planner.selectCompromisedServer()
	destinations := planner.sampleExternalHosts(1)
	profile := apiCallProfile
	switch planner.variant = planner.sampleOne("https", "ssh", "s3"); planner.variant {
	case "ssh":
		profile = sshTaskProfile
	case "s3":
		destinations = planner.sampleSubset(4, planner.internet.storage)
	}
	size := planner.sampleByIntensity[int64](15*gB, 3*gB, 700*mB)
	if planner.sampleBernoulli(0.5) {
		planner.setSchedule(planner.sampleUniform(1, 4), 2*time.Minute)
	} else {
		planner.variant += "-chunked"
		planner.setSchedule(planner.sampleUniform(20, 80), planner.sampleByIntensity(20*time.Minute, 45*time.Minute, 90*time.Minute))
	}
	chunkSize := size / int64(planner.connectionCount)
	planner.buildConnection = func(group *actorGroup, now time.Duration, _ int) *conn {
		connection := group.buildConnection(now, source, group.sampleOne(destinations...), &profile)
		connection.withBulkTransfer(fromClient, group.sampleLogNormal(chunkSize, 0.1))
		connection.bytesPerSecond = max(connection.bytesPerSecond, 8*mB)
		return connection
	}
}

// planLateralMovement logs in to other hosts from a server that normally does not.
func planLateralMovement(planner *attackPlanner) { planner.planLogins() }

// planLogins plans lateral movement, and returns the peers in the order of their logins. The caller may reorder them.
func (p *attackPlanner) planLogins() []hostSlot {
	intruder := p.selectCompromisedServer()
	peers := p.filterSlots(func(service *workload) bool { return isInstance(service) && service.tier != publicTier })
	peers = slices.DeleteFunc(peers, func(slot hostSlot) bool { return slot[0] == intruder.host })
	p.variant = "mixed"
	if windowsSlots := collectSlots(p.desktops, p.directory); len(windowsSlots) >= 8 && p.sampleBernoulli(0.3) {
		p.variant = "windows"
		peers = windowsSlots
	}
	peers = p.sampleSubset(p.sampleByIntensity(28, 14, 7), peers)
	p.setSchedule(2*len(peers), p.sampleByIntensity(15*time.Minute, 40*time.Minute, 80*time.Minute))

	winRM := smbProfile
	winRM.port = 5985
	winRM.service = "http"
	// Each peer gets two connections: one to copy a tool, and one to run it.
	unixProfiles := [2]*trafficProfile{&sshTaskProfile, p.sampleOne(&sshProfile, &sshTaskProfile)}
	windowsProfiles := [2]*trafficProfile{&smbProfile, p.sampleOne(&rdpProfile, &winRM)}
	p.buildConnection = func(group *actorGroup, now time.Duration, i int) *conn {
		peer := peers[i/2].endpointAt(now)
		profiles := unixProfiles
		if peer.host.workload.adminPort == rdpProfile.port {
			profiles = windowsProfiles
		}
		connection := group.buildConnection(now, intruder, peer, profiles[i%2])
		if i%2 == 0 && group.sampleBernoulli(0.5) {
			connection.withBulkTransfer(fromClient, group.sampleLogNormal[int64](900*kB, 0.5))
		}
		return connection
	}
	return peers
}
