package simulate

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// probedPorts are the TCP ports most often scanned on the internet, most frequent first.
var probedPorts = []uint16{
	23, 22, 80, 445, 3389, 443, 8080, 1433, 5555, 6379, 81, 8443, 3306, 5900, 21, 25,
	2323, 2375, 8088, 9200, 5432, 8000, 27017, 139, 135, 110, 8888, 7547, 37215, 52869,
}

// scheduleBackgroundProbing makes scanners probe every public host all day. Each scanner tries a
// few ports, or at most three logins.
func (g *actorGroup) scheduleBackgroundProbing() {
	const firstScanner = 3 << 32 // first host number of the scanners
	emitProbe := func(connection *conn) {
		connection.label = finding.Probing
		g.emitConnection(connection)
	}
	for _, slot := range g.filterSlots(func(service *workload) bool { return service.tier == publicTier }) {
		target := slot.endpointAt(0)
		service := target.host.workload
		closedPortReply := replyFiltered
		if service == g.gateways { // a NAT gateway has no security group
			closedPortReply = replyNone
		}
		g.schedulePoisson(float64(g.sampleUniform(700, 1400)), 0, g.duration, func(now time.Duration) {
			scanner := g.internet.hostByNumber(firstScanner + uint64(g.sampleSkewedRank(400_000)))
			switch kind := g.IntN(100); {
			case kind < 5:
				emitProbe(g.buildConnection(now, scanner, target, &pingProfile).withFailure(closedPortReply))
			case kind < 14:
				connection := g.buildConnection(now, scanner, target, &dnsProfile).withFailure(closedPortReply)
				connection.proto = flow.UDP
				connection.destinationPort = g.sampleOne[uint16](53, 123, 161, 1900, 5060, 11211)
				connection.service = ""
				emitProbe(connection)
			case kind < 18 && service == g.bastions:
				for range g.sampleUniform(1, 3) {
					emitProbe(g.buildConnection(now, scanner, target, &sshLoginProfile))
					now += g.sampleUniform(4*time.Second, time.Minute)
				}
			case kind < 20 && service == g.balancers:
				emitProbe(g.buildConnection(now, scanner, target, &apiCallProfile))
			default:
				for hasMore := true; hasMore; hasMore = g.sampleBernoulli(0.2) {
					port := probedPorts[g.sampleSkewedRank(len(probedPorts))]
					if g.sampleBernoulli(0.35) {
						port = g.sampleUniform[uint16](1024, 65535)
					}
					emitProbe(g.buildConnection(now, scanner, target, &probeProfile).asProbe(port, closedPortReply))
					now += g.sampleUniform(time.Millisecond, 20*time.Second)
				}
			}
		})
	}
}
