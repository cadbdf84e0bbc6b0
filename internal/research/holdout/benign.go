package holdout

import (
	"net/netip"
	"slices"
	"time"
)

// workloads are the hosts of the VPC 10.40.0.0/16, and the services that several scenarios share.
type workloads struct {
	balancers, web, api, workers, databases, caches, runners, developers []netip.Addr
	resolvers, bastion, monitor, mailRelay, gateway, backup, analytics   []netip.Addr
	webhookSenders, all                                                  []netip.Addr

	webService, apiService, cacheService, databaseService, storage service
}

// addHosts allocates addresses in a /24. Workloads share subnets, as they do in real VPCs.
func (n *Network) addHosts(subnet byte, count int) []netip.Addr {
	var hosts []netip.Addr
	for len(hosts) < count {
		host := netip.AddrFrom4([4]byte{10, 40, subnet, byte(4 + n.random.IntN(250))})
		if !slices.Contains(n.all, host) {
			hosts = append(hosts, host)
			n.all = append(n.all, host)
		}
	}
	return hosts
}

func (n *Network) addWorkloads() {
	const public, application, data, tools = 0, 10, 20, 30
	n.balancers = n.addHosts(public, 2)
	n.bastion = n.addHosts(public, 1)
	n.gateway = n.addHosts(public, 1)
	n.mailRelay = n.addHosts(public, 1)
	n.web = n.addHosts(application, 14)
	n.api = n.addHosts(application, 18)
	n.workers = n.addHosts(application+1, 14)
	n.webhookSenders = n.addHosts(application+1, 2)
	n.databases = n.addHosts(data, 3)
	n.caches = n.addHosts(data, 3)
	n.backup = n.addHosts(data, 1)
	n.analytics = n.addHosts(data, 2)
	n.resolvers = n.addHosts(tools, 2)
	n.monitor = n.addHosts(tools, 1)
	n.runners = n.addHosts(tools, 6)
	n.developers = n.addHosts(tools+1, 12)

	n.webService = newTCPService(n.web, 8080, 1500, 24_000, time.Second)
	n.apiService = newTCPService(n.api, 8443, 2200, 6000, 300*time.Millisecond)
	n.cacheService = newTCPService(n.caches, 6379, 600, 3000, 80*time.Millisecond)
	n.databaseService = newTCPService(n.databases[:1], 5432, 9000, 70_000, 20*time.Second)
	n.storage = newTCPService(n.newPublicAddresses(40), 443, 60_000, 200_000, 2*time.Second).withDomain("assets.s3.eu-west-1.amazonaws.com")
}

func (n *Network) addNormalTraffic() {
	n.addCustomers(always, 500)
	n.request(always, n.balancers, n.webService, 200)
	n.request(always, n.web, n.apiService, 30)
	n.request(always, n.api, n.cacheService, 15)
	n.request(always, slices.Concat(n.api, n.workers), n.databaseService, 8)
	n.request(always, slices.Concat(n.api, n.workers), n.storage, 4)
	n.request(always, n.api, newTCPService(n.newPublicAddresses(3), 443, 2500, 5000, time.Second).withDomain("api.cardgateway.com"), 2)
	n.poll(always, n.databases[1:], newTCPService(n.databases[:1], 5432, 4e6, 3e8, 6*time.Hour).withSpread(0.1), 6*time.Hour, 0)
	n.request(always, n.resolvers, newTCPService(n.newPublicAddresses(2), 53, 45, 120, 15*time.Millisecond).overUDP().withSpread(0.2), 150)
	n.addAgents(always, n.all)

	sites := n.newSites(1500, newTCPService(nil, 443, 3500, 90_000, 8*time.Second).withSpread(1.4))
	office := n.newPublicAddresses(3)
	for dayIndex := range Days {
		workday := during(dayIndex, 8, 10*time.Hour)
		n.arrive(workday, 400, func(start time.Duration) { n.connect(start, pickRandom(n, n.developers), pickPopular(n, sites)) })
		n.arrive(workday, 1, func(start time.Duration) {
			n.connect(start, pickRandom(n, office), newTCPService(n.bastion, 22, 60_000, 400_000, 25*time.Minute))
			n.connect(start+15*time.Second, n.bastion[0], newTCPService(slices.Concat(n.api, n.workers, n.databases), 22, 40_000, 300_000, 15*time.Minute))
		})
	}
	n.arrive(always, 60, func(start time.Duration) { // background scanning from the internet
		port := pickPopular(n, []uint16{23, 445, 3389, 80, 8080, 1433, 5900, 6379, 2375, 9200})
		n.connect(start, n.newPublicAddresses(1)[0], service{addresses: slices.Concat(n.balancers, n.bastion), port: port, outcome: dropped})
	})
}

func (n *Network) addCustomers(span interval, peakRate float64) {
	var customers []netip.Addr
	for range 2000 {
		customers = append(customers, n.newPublicAddresses(2)...)
	}
	site := newTCPService(n.balancers, 443, 2800, 45_000, 6*time.Second).withSpread(1)
	n.arrive(span, peakRate, func(start time.Duration) { n.connect(start, pickPopular(n, customers), site) })
}

// addAgents adds what every host does: time synchronisation, telemetry and being monitored.
func (n *Network) addAgents(span interval, hosts []netip.Addr) {
	parse := netip.MustParseAddr
	clock := newTCPService([]netip.Addr{parse("198.18.0.1"), parse("198.18.0.2")}, 123, 48, 48, 10*time.Millisecond)
	telemetry := newTCPService([]netip.Addr{parse("198.19.4.10"), parse("198.19.4.77")}, 443, 14_000, 4500, time.Second)
	n.poll(span, hosts, clock.overUDP().withSpread(0), 1024*time.Second, 0.01)
	n.poll(span, hosts, telemetry.withDomain("intake.metricsvendor.com").withSpread(0.1), 10*time.Minute, 0.01)
	for offset := span.from; offset < span.to; offset += 10 * time.Minute {
		n.fanOut(interval{offset, offset + time.Minute}, n.monitor[0], newTCPService(hosts, 9100, 220, 18_000, 50*time.Millisecond).withSpread(0.05))
	}
}

// addLookAlikes adds 20 benign scenarios that resemble attacks.
func (n *Network) addLookAlikes() {
	newExternal := func(domain string, port uint16, requestBytes, responseBytes float64, duration time.Duration) service {
		return newTCPService(n.newPublicAddresses(1), port, requestBytes, responseBytes, duration).withDomain(domain)
	}

	// Standing traffic: a managed database, a managed broker, a VPN, partner polling, a dead endpoint and an uptime check.
	n.request(always, n.workers, newExternal("orders.db.managedsql.com", 25060, 8000, 50_000, time.Minute), 3)
	n.poll(always, n.workers, newExternal("b-1.queuehost.com", 9094, 2e6, 9e6, 4*time.Hour).withSpread(0.1), 4*time.Hour, 0.05)
	n.poll(always, n.gateway, newExternal("", 4500, 4e8, 6e8, 8*time.Hour).overUDP().withSpread(0.1), 8*time.Hour, 0)
	n.poll(always, n.workers[:1], newExternal("sftp.freightpartner.com", 2222, 3200, 4100, 2*time.Second).withSpread(0.05), 15*time.Minute, 0)
	n.poll(always, n.api[:3], newExternal("legacy.oldvendor.com", 8125, 0, 0, 0).withOutcome(dropped), 5*time.Minute, 0.02)
	n.poll(always, n.newPublicAddresses(2), newTCPService(n.balancers, 443, 700, 5200, 200*time.Millisecond).withSpread(0.02), time.Minute, 0)

	// Wide fan-out: a mail relay, webhook senders and CI runners.
	mailServers := n.newSites(400, newTCPService(nil, 25, 30_000, 900, 2*time.Second))
	n.request(always, n.workers, newTCPService(n.mailRelay, 25, 30_000, 600, time.Second), 3)
	n.arrive(always, 45, func(start time.Duration) { n.connect(start, n.mailRelay[0], pickPopular(n, mailServers)) })
	subscribers := n.newSites(600, newTCPService(nil, 443, 2600, 4800, 500*time.Millisecond))
	for i := 7; i < len(subscribers); i += 12 {
		subscribers[i].outcome = dropped
	}
	n.arrive(always, 120, func(start time.Duration) {
		n.connect(start, pickRandom(n, n.webhookSenders), pickPopular(n, subscribers))
	})
	registries := n.newSites(150, newTCPService(nil, 443, 20_000, 8e6, 5*time.Second).withSpread(1.5))
	n.arrive(always, 70, func(start time.Duration) { n.connect(start, pickRandom(n, n.runners), pickPopular(n, registries)) })

	// Daily jobs: a backup, an extract and a deployment.
	archive := newExternal("vault.backupcloud.com", 443, 5e9, 2e7, 25*time.Minute).withSpread(0.15)
	for dayIndex := range Days {
		n.connect(during(dayIndex, 1, 0).from, n.backup[0], newTCPService(n.databases[1:2], 5432, 2e7, 6e9, 20*time.Minute).withSpread(0.1))
		n.connect(during(dayIndex, 1.5, 0).from, n.backup[0], archive)
		n.poll(during(dayIndex, 4, time.Hour), n.analytics, newTCPService(n.databases[2:], 5432, 4e6, 9e8, 10*time.Minute).withSpread(0.3), 20*time.Minute, 0)
		deployment := newTCPService(slices.Concat(n.web, n.api), 22, 3e7, 80_000, 20*time.Second).withSpread(0.1)
		n.fanOut(during(dayIndex, 10+6*n.random.Float64(), 8*time.Minute), pickRandom(n, n.runners[:2]), deployment)
	}

	// Changes: rollouts of an external and an internal dependency, and autoscaling.
	flags := newExternal("sdk.featureflags.io", 443, 1400, 5200, 300*time.Millisecond).withSpread(0.05)
	search := newTCPService(n.addHosts(20, 2), 9200, 1200, 15_000, 200*time.Millisecond)
	n.addAgents(during(3, 10, end), search.addresses)
	for i := range n.api {
		n.poll(during(2, 11+0.03*float64(i), end), n.api[i:i+1], flags, 5*time.Minute, 0.02)
		n.request(during(3, 11+0.03*float64(i), end), n.api[i:i+1], search, 6)
	}
	sale := during(3, 17, 4*time.Hour)
	scaledService := n.webService
	scaledService.addresses = n.addHosts(10, 10)
	n.addAgents(sale, scaledService.addresses)
	n.request(sale, n.balancers, scaledService, 400)
	n.request(sale, scaledService.addresses, n.apiService, 50)

	// Events: a traffic spike, a cache outage, a database failover and patching.
	n.addCustomers(sale, 2000)
	n.poll(during(2, 15.2, 20*time.Minute), n.api, service{addresses: n.caches[:1], port: 6379, outcome: refused}, 4*time.Second, 0.3)
	replica := n.databaseService
	replica.addresses = n.databases[1:2]
	n.request(during(4, 6, 2*time.Hour), slices.Concat(n.api, n.workers), replica, 10)
	n.poll(during(3, 3, time.Hour), n.all[:60], newExternal("mirror.distro.org", 80, 9000, 1.2e8, 30*time.Second), time.Hour, 0)
}
