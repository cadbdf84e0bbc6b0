// Package holdout generates a five-day cloud network with 20 attacks and 20 benign look-alikes.
//
// It shares no code with package simulate and was written without reading the
// detectors, so that it can measure them. Do not tune a detector to it.
package holdout

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"
)

// Days is the length of the traffic. The first two days contain one attack, which lasts throughout.
const Days = 5

const (
	day = 24 * time.Hour
	end = Days * day
)

// epoch is a Monday. All other times are offsets from it.
var epoch = time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC)

// Network is generated traffic and the attacks in it.
type Network struct {
	Attacks []Attack

	random      *rand.Rand
	connections []connection
	lookups     []lookup
	// lastLookup is when a client last resolved a name, which simulates its cache.
	lastLookup map[cacheKey]time.Duration
	workloads
}

// Attack is the ground truth of one attack.
type Attack struct {
	Name             string
	Clients, Servers map[netip.Addr]bool
	Start, End       time.Time
}

type outcome uint8

const (
	answered outcome = iota
	refused          // with a reset
	dropped          // by a security group, or without a reply
)

// service is a server's port, with the typical sizes of its connections.
type service struct {
	addresses []netip.Addr
	domain    string
	port      uint16
	isUDP     bool
	// requestBytes, responseBytes and duration are medians, and spread is their log-normal sigma.
	requestBytes, responseBytes float64
	duration                    time.Duration
	spread                      float64
	outcome                     outcome
}

type connection struct {
	start, duration             time.Duration
	client, server              netip.AddrPort
	isUDP                       bool
	requestBytes, responseBytes int64
	outcome                     outcome
	domain                      string
}

// lookup is a DNS query. An invalid answer means NXDOMAIN.
type lookup struct {
	connection
	answer netip.Addr
}

type cacheKey struct {
	client, server netip.Addr
	domain         string
}

// Generate returns the same network for the same seed.
func Generate(seed uint64) *Network {
	n := &Network{random: rand.New(rand.NewPCG(seed, 0)), lastLookup: make(map[cacheKey]time.Duration)}
	n.addWorkloads()
	n.addNormalTraffic()
	n.addLookAlikes()
	n.addAttacks()
	slices.SortStableFunc(n.connections, func(a, b connection) int { return cmp.Compare(a.start, b.start) })
	slices.SortStableFunc(n.lookups, func(a, b lookup) int { return cmp.Compare(a.start, b.start) })
	return n
}

// connect adds one connection to a random address of target, preceded by a DNS query where the cache has expired.
func (n *Network) connect(start time.Duration, client netip.Addr, target service) {
	const cacheLifetime = 30 * time.Minute
	server := pickRandom(n, target.addresses)
	if start >= end || server == client {
		return
	}
	key := cacheKey{client, server, target.domain}
	previous, isCached := n.lastLookup[key]
	if target.domain != "" && (!isCached || (start-previous).Abs() > cacheLifetime) {
		n.lastLookup[key] = start
		n.resolve(max(0, start-20*time.Millisecond), client, target.domain, server)
	}
	n.connections = append(n.connections, n.drawConnection(start, client, server, target))
}

func (n *Network) resolve(start time.Duration, client netip.Addr, domain string, answer netip.Addr) {
	dns := service{port: 53, isUDP: true, requestBytes: float64(18 + len(domain)), responseBytes: float64(50 + len(domain)), duration: 4 * time.Millisecond}
	n.query(n.drawConnection(start, client, pickRandom(n, n.resolvers), dns), domain, answer)
}

func (n *Network) query(carrier connection, domain string, answer netip.Addr) {
	n.connections = append(n.connections, carrier)
	carrier.domain = domain
	n.lookups = append(n.lookups, lookup{carrier, answer})
}

func (n *Network) drawConnection(start time.Duration, client, server netip.Addr, target service) connection {
	drawFactor := func() float64 { return math.Exp(target.spread * n.random.NormFloat64()) }
	drawn := connection{
		start:   start,
		client:  netip.AddrPortFrom(client, uint16(32768+n.random.IntN(28000))),
		server:  netip.AddrPortFrom(server, target.port),
		isUDP:   target.isUDP,
		outcome: target.outcome,
		domain:  target.domain,
	}
	if target.outcome == answered {
		drawn.duration = min(time.Duration(float64(target.duration)*drawFactor()), end-start)
		drawn.requestBytes = int64(target.requestBytes * drawFactor())
		drawn.responseBytes = int64(target.responseBytes * drawFactor())
	}
	return drawn
}

// interval is a range of offsets from the epoch.
type interval struct{ from, to time.Duration }

var always = interval{0, end}

// during returns the interval that starts at an hour of a zero-based day.
func during(dayIndex int, hour float64, length time.Duration) interval {
	from := time.Duration(dayIndex)*day + time.Duration(hour*float64(time.Hour))
	return interval{from, min(from+length, end)}
}

// poll connects each client once a period, which varies by the fraction jitter.
func (n *Network) poll(span interval, clients []netip.Addr, target service, period time.Duration, jitter float64) {
	for _, client := range clients {
		offset := span.from + time.Duration(n.random.Int64N(int64(min(period, span.to-span.from))))
		for offset < span.to {
			n.connect(offset, client, target)
			offset += time.Duration(float64(period) * (1 + jitter*(2*n.random.Float64()-1)))
		}
	}
}

// arrive calls connect at Poisson arrivals, whose hourly rate peaks at 14:00 and falls to a fifth at night.
func (n *Network) arrive(span interval, peakRate float64, connect func(start time.Duration)) {
	for offset := span.from; offset < span.to; offset += time.Duration(n.random.ExpFloat64() / peakRate * float64(time.Hour)) {
		if n.random.Float64() < 0.6+0.4*math.Cos((offset.Hours()-14)*math.Pi/12) {
			connect(offset)
		}
	}
}

// request connects each client to target at Poisson arrivals.
func (n *Network) request(span interval, clients []netip.Addr, target service, peakRate float64) {
	n.arrive(span, peakRate*float64(len(clients)), func(start time.Duration) { n.connect(start, pickRandom(n, clients), target) })
}

// fanOut connects client to each address of target in turn, evenly over span.
func (n *Network) fanOut(span interval, client netip.Addr, target service) {
	addresses := target.addresses
	for i := range addresses {
		target.addresses = addresses[i : i+1]
		n.connect(span.from+(span.to-span.from)*time.Duration(i)/time.Duration(len(addresses)), client, target)
	}
}

// newPublicAddresses returns addresses in one random /16.
func (n *Network) newPublicAddresses(count int) []netip.Addr {
	first := pickRandom(n, []byte{13, 18, 23, 34, 45, 52, 64, 81, 94, 104, 142, 151, 162, 185, 199, 212})
	second := byte(n.random.IntN(256))
	addresses := make([]netip.Addr, count)
	for i := range addresses {
		addresses[i] = netip.AddrFrom4([4]byte{first, second, byte(n.random.IntN(256)), byte(1 + n.random.IntN(254))})
	}
	return addresses
}

// newSites returns copies of template, each with its own domain and address.
func (n *Network) newSites(count int, template service) []service {
	stems := []string{"north", "cedar", "bright", "metro", "delta", "orbit", "harbor", "pixel", "summit", "maple", "urban", "rapid"}
	suffixes := []string{"shop", "labs", "news", "bank", "works", "media", "travel", "health", "books", "soft"}
	sites := make([]service, count)
	for i := range sites {
		sites[i] = template
		sites[i].addresses = n.newPublicAddresses(1)
		sites[i].domain = fmt.Sprintf("www.%s%s%d.com", pickRandom(n, stems), pickRandom(n, suffixes), i)
	}
	return sites
}

func (n *Network) newRandomLabel(length int) string {
	label := make([]byte, length)
	for i := range label {
		label[i] = pickRandom(n, []byte("abcdefghijklmnopqrstuvwxyz234567"))
	}
	return string(label)
}

func pickRandom[T any](n *Network, values []T) T { return values[n.random.IntN(len(values))] }

// pickPopular favours the first values, with Zipf's distribution.
func pickPopular[T any](n *Network, values []T) T {
	return values[int(math.Pow(float64(len(values)+1), n.random.Float64()))-1]
}

func newTCPService(addresses []netip.Addr, port uint16, requestBytes, responseBytes float64, duration time.Duration) service {
	return service{addresses: addresses, port: port, requestBytes: requestBytes, responseBytes: responseBytes, duration: duration, spread: 0.6}
}

func (s service) withDomain(domain string) service {
	s.domain = domain
	return s
}

func (s service) withSpread(spread float64) service {
	s.spread = spread
	return s
}

func (s service) withOutcome(result outcome) service {
	s.outcome = result
	return s
}

func (s service) overUDP() service {
	s.isUDP = true
	return s
}
