package simulate

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// newImplantProfile describes the check-in of an implant, over TLS if port is 443.
func (p *attackPlanner) newImplantProfile(port uint16) *trafficProfile {
	profile := &trafficProfile{
		proto: flow.TCP, port: port, exchangeCount: 1, serverDelay: 20 * time.Millisecond, sigma: 0.06,
		dataExchange: exchange{p.sampleLogNormal[int64](400, 0.5), p.sampleLogNormal[int64](200, 0.5)},
	}
	if port == httpsProfile.port {
		profile.service = httpsProfile.service
		profile.setupExchange = exchange{420, 1500}
	}
	return profile
}

// planCheckIns makes a compromised server call one of controllers about once per interval.
func (p *attackPlanner) planCheckIns(controllers []endpoint, profile *trafficProfile, interval, duration time.Duration) {
	implant := p.selectCompromisedServer()
	p.jitter = p.sampleOne(0.05, 0.2, 0.4)
	p.setSchedule(int(duration/interval), duration)
	p.buildConnection = func(group *actorGroup, now time.Duration, _ int) *conn {
		connection := group.buildConnection(now, implant, group.sampleOne(controllers...), profile)
		if group.sampleBernoulli(0.03) { // a command and its output
			connection.dataExchange.requestBytes *= group.sampleUniform[int64](2, 30)
			connection.dataExchange.responseBytes *= group.sampleUniform[int64](5, 100)
		}
		return connection
	}
}

// sampleControlPort returns 443 or an uncommon port.
func (p *attackPlanner) sampleControlPort() uint16 {
	return p.sampleOne(httpsProfile.port, 8443, p.sampleUniform[uint16](1025, 49151))
}

// planShortChannel checks in rapidly for under an hour.
func planShortChannel(planner *attackPlanner) {
	interval := planner.sampleByIntensity(5*time.Second, 15*time.Second, 45*time.Second)
	duration := planner.sampleUniform(15*time.Minute, 50*time.Minute)
	planner.planCheckIns(planner.sampleExternalHosts(1), planner.newImplantProfile(planner.sampleControlPort()), interval, duration)
}

// planSlowChannel checks in a few times an hour or less, for most of a day.
func planSlowChannel(planner *attackPlanner) {
	interval := planner.sampleByIntensity(15*time.Minute, 30*time.Minute, time.Hour)
	planner.planCheckIns(planner.sampleExternalHosts(1), planner.newImplantProfile(planner.sampleControlPort()), interval, 16*time.Hour)
}

// planRotatingChannel spreads its check-ins over redirectors in unrelated networks.
func planRotatingChannel(planner *attackPlanner) {
	interval := planner.sampleByIntensity(30*time.Second, 2*time.Minute, 5*time.Minute)
	redirectors := planner.sampleExternalHosts(planner.sampleUniform(4, 12))
	planner.planCheckIns(redirectors, planner.newImplantProfile(httpsProfile.port), interval, 8*time.Hour)
}

// planInternalChannel checks in with a compromised desktop, which relays for the attacker.
func planInternalChannel(planner *attackPlanner) {
	interval := planner.sampleByIntensity(10*time.Second, time.Minute, 4*time.Minute)
	relay := []endpoint{planner.assignHost(planner.desktops.slots)}
	planner.planCheckIns(relay, planner.newImplantProfile(planner.sampleControlPort()), interval, 5*time.Hour)
}

// planProxiedChannel checks in through the forward proxy.
func planProxiedChannel(planner *attackPlanner) {
	interval := planner.sampleByIntensity(30*time.Second, 2*time.Minute, 5*time.Minute)
	controller := planner.internet.sampleHost(planner.randomSource)
	proxy := planner.vpn.slots[0].endpointAt(0)
	profile := planner.newImplantProfile(httpsProfile.port)
	planner.planCheckIns([]endpoint{proxy}, profile.withPort(proxyPort), interval, 8*time.Hour)
	planner.buildRelayedConnection = func(group *actorGroup, request conn) *conn {
		connection := group.buildConnection(request.start, proxy, controller, profile)
		connection.dataExchange = request.dataExchange
		return connection
	}
}

// planRefusedChannel retries a controller that has been taken down.
func planRefusedChannel(planner *attackPlanner) {
	interval := planner.sampleByIntensity(time.Second, 10*time.Second, time.Minute)
	duration := planner.sampleByIntensity(10*time.Minute, time.Hour, 3*time.Hour)
	controllers := planner.sampleExternalHosts(1)
	planner.planCheckIns(controllers, planner.newImplantProfile(planner.sampleUniform[uint16](1025, 49151)), interval, duration)
	buildCheckIn := planner.buildConnection
	planner.buildConnection = func(group *actorGroup, now time.Duration, i int) *conn {
		return buildCheckIn(group, now, i).withFailure(replyReset)
	}
}

// planSession opens one connection from a compromised server to a controller.
func (p *attackPlanner) planSession(profile *trafficProfile, duration time.Duration) {
	implant := p.selectCompromisedServer()
	controller := p.internet.sampleHost(p.randomSource)
	p.setSchedule(1, duration)
	p.buildConnection = func(group *actorGroup, now time.Duration, _ int) *conn {
		return group.buildConnection(now, implant, controller, profile).withDuration(duration)
	}
}

// planLongLivedChannel holds one mostly idle connection open for hours.
func planLongLivedChannel(planner *attackPlanner) {
	profile := newKeepAliveProfile(planner.sampleControlPort(), exchange{140, 90}, 45*time.Second, 0.4)
	planner.planSession(profile, planner.sampleByIntensity(14*time.Hour, 8*time.Hour, 4*time.Hour))
}

// planInteractiveChannel is a reverse shell: the server sends commands, and the client their output.
func planInteractiveChannel(planner *attackPlanner) {
	profile := &trafficProfile{
		proto: flow.TCP, port: planner.sampleControlPort(), dataExchange: exchange{2500, 40}, interval: 15 * time.Second, sigma: 0.8,
	}
	planner.planSession(profile, planner.sampleByIntensity(2*time.Hour, 45*time.Minute, 15*time.Minute))
}
