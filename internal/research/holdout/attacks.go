package holdout

import (
	"net/netip"
	"slices"
	"time"
)

// recordAttack runs generate, and records the connections that it adds as one attack.
// Name resolution is left out, unless the attack consists of nothing else.
func (n *Network) recordAttack(name string, generate func()) {
	first := len(n.connections)
	generate()
	addedConnections := slices.Clone(n.connections[first:])
	isLookup := func(c connection) bool { return slices.Contains(n.resolvers, c.server.Addr()) && c.server.Port() == 53 }
	if direct := slices.DeleteFunc(slices.Clone(addedConnections), isLookup); len(direct) > 0 {
		addedConnections = direct
	}
	attack := Attack{Name: name, Clients: make(map[netip.Addr]bool), Servers: make(map[netip.Addr]bool)}
	span := interval{end, 0}
	for _, c := range addedConnections {
		attack.Clients[c.client.Addr()] = true
		attack.Servers[c.server.Addr()] = true
		span = interval{min(span.from, c.start), max(span.to, c.start+c.duration)}
	}
	attack.Start = epoch.Add(span.from)
	attack.End = epoch.Add(span.to)
	n.Attacks = append(n.Attacks, attack)
}

func (n *Network) addAttacks() {
	n.addControlChannels()
	n.addDataTheft()
	n.addIntrusions()
	n.addResourceAbuse()
}

func (n *Network) newAttackerService(port uint16, requestBytes, responseBytes float64, duration time.Duration) service {
	return newTCPService(n.newPublicAddresses(1), port, requestBytes, responseBytes, duration).withSpread(0.08)
}

func (n *Network) addControlChannels() {
	n.recordAttack("beacon present from the start", func() {
		n.poll(always, n.web[0:1], n.newAttackerService(8443, 900, 1400, 400*time.Millisecond), 3*time.Minute, 0.2)
	})
	n.recordAttack("short HTTPS beacon", func() {
		channel := n.newAttackerService(443, 1100, 2300, 300*time.Millisecond).withDomain("cdn.jquery-static.net")
		n.poll(during(2, 9.4, 40*time.Minute), n.api[4:5], channel, 20*time.Second, 0.3)
	})
	n.recordAttack("slow beacon", func() {
		channel := n.newAttackerService(443, 1300, 3900, time.Second).withDomain("status.cloud-healthcheck.org")
		n.poll(during(2, 20, end), n.caches[1:2], channel, 70*time.Minute, 0.35)
	})
	n.recordAttack("beacon to rotating addresses", func() {
		channel := newTCPService(n.newPublicAddresses(9), 443, 1000, 1700, time.Second).withSpread(0.1).withDomain("img.edge-delivery.xyz")
		n.poll(during(3, 2, 14*time.Hour), n.workers[3:4], channel, 4*time.Minute, 0.25)
	})
	n.recordAttack("beacon to a dead server", func() {
		n.poll(during(3, 13, 3*time.Hour), n.web[2:3], n.newAttackerService(6667, 0, 0, 0).withOutcome(refused), 30*time.Second, 0.05)
	})
	n.recordAttack("reverse shell", func() {
		n.connect(during(4, 2.3, 0).from, n.web[4], n.newAttackerService(9001, 900_000, 60_000, 5*time.Hour))
	})
	n.recordAttack("beacon through an internal pivot", func() {
		pivot := newTCPService(n.workers[5:6], 4455, 700, 500, 200*time.Millisecond).withSpread(0.1)
		n.poll(during(4, 8, 9*time.Hour), n.analytics[1:], pivot, 90*time.Second, 0.2)
	})
	n.recordAttack("generated domains", func() {
		span := during(2, 22, 2*time.Hour)
		for offset := span.from; offset < span.to; offset += 6 * time.Second {
			n.resolve(offset, n.api[7], n.newRandomLabel(11+n.random.IntN(6))+pickRandom(n, []string{".com", ".net", ".info"}), netip.Addr{})
		}
	})
}

func (n *Network) addDataTheft() {
	n.recordAttack("database dump to a web server", func() {
		n.connect(during(2, 3.2, 0).from, n.web[6], newTCPService(n.databases[:1], 5432, 9e6, 3.5e9, 18*time.Minute).withSpread(0))
	})
	n.recordAttack("bulk upload", func() {
		n.connect(during(3, 23.1, 0).from, n.api[9], n.newAttackerService(443, 1.8e9, 8e6, 15*time.Minute).withDomain("up.filedrop.cc"))
	})
	n.recordAttack("slow upload from a database", func() {
		n.poll(during(4, 0.5, 8*time.Hour), n.databases[2:], n.newAttackerService(443, 2e6, 9000, 10*time.Second), 12*time.Minute, 0.5)
	})
	n.recordAttack("DNS tunnel", func() {
		tunnel := n.newAttackerService(53, 190, 240, 40*time.Millisecond).overUDP()
		span := during(3, 7, 90*time.Minute)
		for offset := span.from; offset < span.to; offset += time.Duration(n.random.Int64N(int64(3 * time.Second))) {
			carrier := n.drawConnection(offset, n.workers[7], tunnel.addresses[0], tunnel)
			n.query(carrier, n.newRandomLabel(60)+"."+n.newRandomLabel(50)+".t.syncpoint.top", tunnel.addresses[0])
		}
	})
}

func (n *Network) addIntrusions() {
	n.recordAttack("internal sweep", func() {
		var subnet []netip.Addr
		for host := range byte(254) {
			subnet = append(subnet, netip.AddrFrom4([4]byte{10, 40, 20, host + 1}))
		}
		n.fanOut(during(2, 13, 25*time.Minute), n.web[8], service{addresses: subnet, port: 27017, outcome: dropped})
	})
	n.recordAttack("internal port scan", func() {
		for i, port := range n.random.Perm(400) {
			probe := service{addresses: n.backup, port: uint16(port + 1), outcome: refused}
			n.connect(during(4, 12, 0).from+time.Duration(i)*2*time.Second, n.developers[3], probe)
		}
	})
	n.recordAttack("SSH password guessing", func() {
		login := newTCPService(n.bastion, 22, 1900, 2500, 3*time.Second).withSpread(0.03)
		n.poll(during(3, 4.5, 50*time.Minute), n.newPublicAddresses(1), login, 4*time.Second, 0.2)
	})
	n.recordAttack("two-hop lateral movement", func() {
		start := during(4, 3.1, 0).from
		n.connect(start, n.web[10], newTCPService(n.api[11:12], 22, 300_000, 900_000, 40*time.Minute))
		n.connect(start+9*time.Minute, n.api[11], newTCPService(n.databases[:1], 22, 120_000, 2e6, 20*time.Minute))
	})
	n.recordAttack("backdoor on a new port", func() {
		n.request(during(4, 13, 4*time.Hour), n.newPublicAddresses(1), newTCPService(n.mailRelay, 31022, 40_000, 600_000, 12*time.Minute), 2)
	})
}

func (n *Network) addResourceAbuse() {
	n.recordAttack("mining on four hosts", func() {
		pool := n.newAttackerService(14444, 90_000, 160_000, 3*time.Hour).withDomain("eu.hashvault-pool.net")
		n.poll(during(3, 9, end), n.workers[9:13], pool, 3*time.Hour, 0)
	})
	n.recordAttack("spam", func() {
		recipients := n.newSites(500, newTCPService(nil, 25, 5000, 700, 2*time.Second).withSpread(0.1))
		n.arrive(during(2, 17, 2*time.Hour), 600, func(start time.Duration) { n.connect(start, n.web[12], pickRandom(n, recipients)) })
	})
	n.recordAttack("outbound flood", func() {
		n.poll(during(4, 19, 6*time.Minute), n.api[14:16], n.newAttackerService(80, 0, 0, 0).withOutcome(dropped), 25*time.Millisecond, 0.5)
	})
}
