package summary

import (
	"encoding/binary"
	"math"
	"math/bits"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// Key identifies an edge: the traffic from one client to one service of one server.
type Key struct {
	Client flow.Host `column:"Client"`
	Server flow.Host `column:"Server"`
	Service
	// DomainHash separates the registered domains behind one address, such as a proxy's. It is 0 for
	// flows without a domain, and for public clients, which could otherwise split an attack on a
	// server into many edges by varying its name.
	DomainHash uint32 `column:"DomainHash"`
}

// Service is the protocol and port that a client connects to.
type Service struct {
	Port  uint16     `column:"Port"`
	Proto flow.Proto `column:"Proto"`
	// UnmatchedReply marks replies without a matching request. The edge's client is then their
	// sender, and Port is their source port.
	UnmatchedReply bool `column:"Stray"`
}

// GetService returns the service of the edge that record belongs to. Late and reflected replies
// go from one service port to many client ports. They are keyed by source port, because they
// would otherwise resemble a port scan.
func GetService(record *flow.Flow) Service {
	if record.SrcPort != 0 && record.SrcPort < flow.FirstRegisteredPort && record.DstPort >= flow.FirstEphemeralPort &&
		record.Outcome != flow.Answered && record.SrcFlags&(flow.SYN|flow.ACK) != flow.SYN {
		return Service{record.SrcPort, record.Proto, true}
	}
	return Service{Port: record.DstPort, Proto: record.Proto}
}

// SortKey returns a value that orders services by protocol, then port.
func (s Service) SortKey() uint32 {
	sortKey := uint32(s.Proto)<<17 | uint32(s.Port)
	if s.UnmatchedReply {
		sortKey |= 1 << 16
	}
	return sortKey
}

// Edge aggregates the flows of one key in one window. Every field is a sum, minimum, maximum or
// union, so edges can be merged in any order.
type Edge struct {
	Key
	// ConnectionCount counts new connections. The next four fields count the flows of each
	// [FlowClass].
	ConnectionCount Count `column:"Opened"`
	FailedCount     Count `column:"Failed"`
	NoPayloadCount  Count `column:"Empty"`
	ShortFlowCount  Count `column:"Brief"`
	SlowFlowCount   Count `column:"Held"`
	// Subsets of FailedCount: connections dropped by a filter, refused by a reset, and known to lack
	// a SYN.
	RejectedCount  Count `column:"Rejected"`
	RefusedCount   Count `column:"Refused"`
	MidstreamCount Count `column:"Midstream"`
	// The counters of both directions, multiplied by the packet sampling rate.
	ClientPackets uint64 `column:"ClientPackets"`
	ClientBytes   uint64 `column:"ClientBytes"`
	ServerPackets uint64 `column:"ServerPackets"`
	ServerBytes   uint64 `column:"ServerBytes"`
	// Ticks marks the intervals in which connections started.
	Ticks Ticks `column:"Ticks"`
	// FirstStart, LastStart and LastEnd are in seconds from the start of the window.
	FirstStart uint16 `column:"First"`
	LastStart  uint16 `column:"Last"`
	LastEnd    uint32 `column:"End"`
	// MaxFlowBytes and MaxFlowSeconds are the maximum size and duration of an answered flow.
	MaxFlowBytes   uint32 `column:"Largest"`
	MaxFlowSeconds uint32 `column:"Longest"`
	// ContinuedBytes sums the bytes of continued flows. A meter splits a long session into many
	// small flows.
	ContinuedBytes uint32 `column:"Resumed"`
	// ClientAsset and ServerAsset are the highest, and so most specific, asset keys of the flows.
	ClientAsset AssetKey `column:"ClientAsset"`
	ServerAsset AssetKey `column:"ServerAsset"`
	// Traits is the union of the flows' traits.
	Traits flow.Traits `column:"Traits"`
	// DomainKey is the highest domain key of the flows.
	DomainKey flow.DomainKey `column:"DomainKey"`

	// logSizeSum and logSizeSquareSum are the first two moments of the log size of short flows.
	logSizeSum       uint64 `column:"sizes"`
	logSizeSquareSum uint64 `column:"sizeSquares"`
	hash             uint64 `column:"hash"`
}

// Count is a flow counter that saturates at its maximum value.
type Count uint32

func (c *Count) add(value Count) { *c = Count(min(uint64(*c)+uint64(value), math.MaxUint32)) }

func (c *Count) incrementIf(condition bool) {
	if condition {
		c.add(1)
	}
}

func (e *Edge) addFlow(record *flow.Flow, windowStart int64, client, server AssetKey) {
	scale := uint64(max(1, record.Sampling))
	e.ClientPackets += record.SrcPackets * scale
	e.ClientBytes += record.SrcBytes * scale
	e.ServerPackets += record.DstPackets * scale
	e.ServerBytes += record.DstBytes * scale
	e.Traits |= record.Traits
	e.updateDomainKey(record.Domain)
	e.ClientAsset = max(e.ClientAsset, client)
	e.ServerAsset = max(e.ServerAsset, server)

	start := uint16((record.Start - windowStart) / int64(time.Second))
	e.FirstStart = min(e.FirstStart, start)
	e.LastStart = max(e.LastStart, start)
	e.LastEnd = max(e.LastEnd, clampToUint32(uint64(record.End-windowStart)/uint64(time.Second)))

	class := ClassifyFlow(record)
	e.SlowFlowCount.incrementIf(class&SlowFlow != 0)
	if class&NoPayload == 0 {
		e.MaxFlowBytes = max(e.MaxFlowBytes, clampToUint32(record.Bytes()))
		e.MaxFlowSeconds = max(e.MaxFlowSeconds, clampToUint32(uint64(record.Duration()/time.Second)))
	}
	if record.HasTraits(flow.Continued) {
		e.ContinuedBytes = clampToUint32(uint64(e.ContinuedBytes) + uint64(clampToUint32(record.Bytes())))
		return
	}
	e.ConnectionCount.add(1)
	e.Ticks.set(int(start) / TickSeconds)
	e.NoPayloadCount.incrementIf(class&NoPayload != 0)
	if class&Failed != 0 {
		e.FailedCount.add(1)
		e.RejectedCount.incrementIf(record.Outcome == flow.Rejected)
		e.RefusedCount.incrementIf(record.Outcome == flow.Refused)
		e.MidstreamCount.incrementIf(record.Proto == flow.TCP && record.HasTraits(flow.HasFlags) && record.SrcFlags&flow.SYN == 0)
	}
	if class&ShortFlow != 0 {
		size := computeLogSize(record.Bytes())
		e.ShortFlowCount.add(1)
		e.logSizeSum += size
		e.logSizeSquareSum += size * size
	}
}

func (e *Edge) updateDomainKey(key flow.DomainKey) {
	if key != (flow.DomainKey{}) && key.Uint64() > e.DomainKey.Uint64() {
		e.DomainKey = key
	}
}

func (e *Edge) merge(other *Edge) {
	e.ConnectionCount.add(other.ConnectionCount)
	e.FailedCount.add(other.FailedCount)
	e.RejectedCount.add(other.RejectedCount)
	e.RefusedCount.add(other.RefusedCount)
	e.MidstreamCount.add(other.MidstreamCount)
	e.NoPayloadCount.add(other.NoPayloadCount)
	e.ShortFlowCount.add(other.ShortFlowCount)
	e.SlowFlowCount.add(other.SlowFlowCount)
	e.ClientPackets += other.ClientPackets
	e.ClientBytes += other.ClientBytes
	e.ServerPackets += other.ServerPackets
	e.ServerBytes += other.ServerBytes
	for i, word := range other.Ticks {
		e.Ticks[i] |= word
	}
	e.FirstStart = min(e.FirstStart, other.FirstStart)
	e.LastStart = max(e.LastStart, other.LastStart)
	e.LastEnd = max(e.LastEnd, other.LastEnd)
	e.MaxFlowBytes = max(e.MaxFlowBytes, other.MaxFlowBytes)
	e.MaxFlowSeconds = max(e.MaxFlowSeconds, other.MaxFlowSeconds)
	e.ContinuedBytes = clampToUint32(uint64(e.ContinuedBytes) + uint64(other.ContinuedBytes))
	e.ClientAsset = max(e.ClientAsset, other.ClientAsset)
	e.ServerAsset = max(e.ServerAsset, other.ServerAsset)
	e.Traits |= other.Traits
	e.updateDomainKey(other.DomainKey)
	e.logSizeSum += other.logSizeSum
	e.logSizeSquareSum += other.logSizeSquareSum
}

// SizeStats returns the size statistics of the edge's short flows.
func (e *Edge) SizeStats() SizeStats {
	return SizeStats{uint64(e.ShortFlowCount), e.logSizeSum, e.logSizeSquareSum}
}

func clampToUint32(value uint64) uint32 { return uint32(min(value, math.MaxUint32)) }

// HashHost returns a hash of host that is stable across machines and versions.
func HashHost(host flow.Host) uint64 { return hashHost(&host) }

func hashHost(host *flow.Host) uint64 {
	return hashAddressWords(binary.BigEndian.Uint64(host.Addr[:8]), binary.BigEndian.Uint64(host.Addr[8:]), host.Scope)
}

func hashAddressWords(high, low uint64, scope flow.Scope) uint64 {
	return MixHash(MixHash(high, uint64(scope)), low)
}

// MixHash hashes two values with two rounds of wyhash's multiply-xor step. Stored baselines
// depend on it, so it must not change.
func MixHash(first, second uint64) uint64 {
	const firstSecret, secondSecret = 0x2d358dccaa6c78a5, 0x8bb84b93962eacc9
	high, low := bits.Mul64(first^firstSecret, second^secondSecret)
	high, low = bits.Mul64(low^firstSecret, high^secondSecret)
	return high ^ low
}
