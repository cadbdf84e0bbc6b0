package simulate

import (
	"math/bits"
	"slices"
	"sort"
	"time"
)

// endpoint is one end of a connection. host is nil for an external or unassigned address.
type endpoint struct {
	addr ipv4
	host *host
}

func (e endpoint) isExternal() bool { return e.addr>>24 != 10 }

// host is an instance, a pod or a gateway, with one interface and one address.
type host struct {
	addr     ipv4
	index    int    // in network.hosts
	id       uint64 // seeds its cloud identifiers and timing offsets
	workload *workload
	// gateway is its NAT gateway, or nil in the public tier.
	gateway             *host
	startTime, stopTime time.Duration
	// predecessor is the previous host with this address, or nil.
	predecessor *host
}

func (h *host) endpoint() endpoint { return endpoint{h.addr, h} }

// hostSlot is one replica of a workload: the hosts that run it, in time order.
type hostSlot []*host

// endpointAt returns the host that occupies the slot at now.
func (s hostSlot) endpointAt(now time.Duration) endpoint {
	return s[sort.Search(len(s)-1, func(i int) bool { return s[i].stopTime > now })].endpoint()
}

// tier is a subnet.
type tier uint8

const (
	publicTier tier = iota
	webTier
	appTier
	dataTier
	toolsTier
	podTier
)

// workload is a group of hosts with one role.
type workload struct {
	name  string
	tier  tier
	slots []hostSlot
	// port is the service port, or 0. adminPort is the SSH or RDP port.
	port, adminPort uint16
	// managedInterfaceType is the AWS interface type of a managed service, otherwise empty.
	managedInterfaceType string
}

// network is the simulated VPC.
type network struct {
	id        uint64
	hosts     []*host
	byAddr    map[ipv4]*host
	workloads []*workload
	// subnetSize applies to every tier except podTier.
	baseAddress ipv4
	subnetSize  int
	// hasStorageEndpoint is set if object store traffic bypasses the NAT gateways.
	hasStorageEndpoint bool

	gateways, balancers, bastions, vpn, mail       *workload
	resolvers, monitors, builders, logs, directory *workload
	web, desktops, databases, caches, brokers      *workload
	// The first half of services run on instances, and the rest in pods.
	services []*workload
}

// hostsPerBlock is the host count at which the largest tier still fits in 256 addresses.
const hostsPerBlock = 420

// infiniteTime is later than the end of any scenario.
const infiniteTime = 100 * maxDuration

func newNetwork(random randomSource, hostCount int, duration time.Duration) *network {
	vpc := &network{
		id: random.Uint64(), byAddr: make(map[ipv4]*host), hasStorageEndpoint: random.sampleBernoulli(0.5),
		baseAddress: ipv4(10<<24 | random.IntN(128)<<16), subnetSize: 256 << bits.Len(uint(hostCount/hostsPerBlock)),
	}
	remainingCount := hostCount
	addWorkload := func(name string, subnetTier tier, port uint16, slotCount int) *workload {
		service := &workload{
			name:      name,
			tier:      subnetTier,
			port:      port,
			adminPort: sshProfile.port,
			slots:     make([]hostSlot, slotCount),
		}
		vpc.workloads = append(vpc.workloads, service)
		remainingCount -= slotCount
		return service
	}
	sampleSlotCount := func(percent float64) int {
		return max(1, int(float64(hostCount)*percent/100*(0.85+0.3*random.Float64())))
	}

	vpc.gateways = addWorkload("nat", publicTier, 0, min(3, sampleSlotCount(0.7)))
	vpc.balancers = addWorkload("load-balancer", publicTier, httpsProfile.port, sampleSlotCount(1))
	vpc.bastions = addWorkload("bastion", publicTier, sshProfile.port, sampleSlotCount(0.3))
	vpc.vpn = addWorkload("vpn", publicTier, 0, 1)
	vpc.mail = addWorkload("mail", publicTier, smtpProfile.port, 1)
	vpc.resolvers = addWorkload("resolver", toolsTier, dnsProfile.port, sampleSlotCount(0.6))
	vpc.monitors = addWorkload("monitoring", toolsTier, 9090, 1)
	vpc.builders = addWorkload("ci", toolsTier, 8080, sampleSlotCount(0.8))
	vpc.logs = addWorkload("logging", toolsTier, logStreamProfile.port, sampleSlotCount(0.8))
	vpc.directory = addWorkload("directory", toolsTier, smbProfile.port, sampleSlotCount(0.5))
	vpc.desktops = addWorkload("desktop", toolsTier, smbProfile.port, sampleSlotCount(4))
	vpc.web = addWorkload("web", webTier, 8080, sampleSlotCount(8))
	vpc.databases = addWorkload("database", dataTier, random.sampleOne[uint16](5432, 3306), 1+sampleSlotCount(3))
	vpc.caches = addWorkload("cache", dataTier, 6379, sampleSlotCount(2))
	vpc.brokers = addWorkload("broker", dataTier, random.sampleOne[uint16](9092, 5672), sampleSlotCount(1.5))
	vpc.gateways.managedInterfaceType = "nat_gateway"
	vpc.balancers.managedInterfaceType = "network_load_balancer"
	vpc.directory.adminPort = rdpProfile.port
	vpc.desktops.adminPort = rdpProfile.port

	names := random.sampleSubset(min(12, remainingCount/2), []string{
		"accounts", "billing", "cart", "catalog", "checkout", "inventory", "media",
		"notify", "orders", "pricing", "reports", "search", "sessions", "shipping",
	})
	for i, name := range names {
		subnetTier := appTier
		slotCount := remainingCount
		if i >= (len(names)+1)/2 {
			subnetTier = podTier
		}
		if remainingServices := len(names) - i; remainingServices > 1 {
			meanCount := remainingCount / remainingServices
			slotCount = random.sampleUniform(max(2, meanCount*2/3), min(remainingCount-2*(remainingServices-1), meanCount*4/3))
		}
		port := random.sampleOne[uint16](8080, 8000, 8443, 9000, 3000, 50051)
		vpc.services = append(vpc.services, addWorkload(name, subnetTier, port, slotCount))
	}
	for _, service := range vpc.workloads {
		vpc.createHosts(random, service, hostCount, duration)
	}
	return vpc
}

// medianPodLifetime is the median time until a pod is replaced by one with a new address.
const medianPodLifetime = 9 * time.Hour

func (n *network) createHosts(random randomSource, service *workload, hostCount int, duration time.Duration) {
	size := n.subnetSize
	if service.tier == podTier {
		size = 1024 + hostCount*int(2+duration/medianPodLifetime) // keeps the subnet at most half full
	}
	for i := range service.slots {
		for startTime := time.Duration(0); startTime < duration; {
			instance := &host{
				index:     len(n.hosts),
				id:        random.Uint64(),
				workload:  service,
				startTime: startTime,
				stopTime:  infiniteTime,
			}
			for !instance.addr.isAssignable() || n.byAddr[instance.addr] != nil {
				instance.addr = n.subnetAddress(service.tier) + ipv4(random.IntN(size))
			}
			if service.tier != publicTier {
				instance.gateway = random.sampleOne(n.gateways.slots...)[0]
			}
			if service.tier == podTier {
				lifetime := random.sampleLogNormal(medianPodLifetime, 0.8)
				if startTime == 0 {
					lifetime = random.sampleUniform(time.Minute, lifetime) // the pod started before the scenario
				}
				instance.stopTime = startTime + lifetime
			}
			n.addHost(instance)
			service.slots[i] = append(service.slots[i], instance)
			startTime = instance.stopTime
		}
	}
}

func (n *network) addHost(instance *host) {
	n.hosts = append(n.hosts, instance)
	n.byAddr[instance.addr] = instance
}

// isAssignable reports whether a host may have the address. A cloud reserves five in each /24.
func (i ipv4) isAssignable() bool { return i&0xff >= 4 && i&0xff != 0xff }

func (h *host) isRunning(now time.Duration) bool { return h.startTime <= now && now < h.stopTime }

// endpointAt returns an internal address with the host that has it at now, if any.
func (n *network) endpointAt(addr ipv4, now time.Duration) endpoint {
	for instance := n.byAddr[addr]; instance != nil; instance = instance.predecessor {
		if instance.isRunning(now) {
			return instance.endpoint()
		}
	}
	return endpoint{addr: addr}
}

// subnetAddress returns the first address of a tier.
func (n *network) subnetAddress(subnetTier tier) ipv4 {
	return n.baseAddress + ipv4(int(subnetTier)*n.subnetSize)
}

// filterSlots returns the slots of the workloads that match.
func (n *network) filterSlots(match func(*workload) bool) []hostSlot {
	return collectSlots(slices.DeleteFunc(slices.Clone(n.workloads), func(service *workload) bool { return !match(service) })...)
}

func collectSlots(workloads ...*workload) []hostSlot {
	var slots []hostSlot
	for _, service := range workloads {
		slots = append(slots, service.slots...)
	}
	return slots
}

func isInstance(service *workload) bool {
	return service.managedInterfaceType == "" && service.tier != podTier
}

// isServer reports whether a workload runs on web or application instances.
func isServer(service *workload) bool { return service.tier == webTier || service.tier == appTier }

// listensOn reports whether a TCP port is open.
func (w *workload) listensOn(port uint16) bool {
	return port == w.port || isInstance(w) && port == w.adminPort && w.tier != publicTier
}

// gatewayFor returns the NAT gateway that a connection passes through, or nil.
func (n *network) gatewayFor(connection *conn) *host {
	if connection.client.host == nil || connection.isIPv6 || !connection.server.isExternal() ||
		n.hasStorageEndpoint && connection.server.addr.isS3() {
		return nil
	}
	return connection.client.host.gateway
}
