// Package flow defines the record that every reader produces and every later stage consumes.
//
// A [Flow] holds no pointers, so the garbage collector does not scan batches, and they can be
// spooled as raw bytes. Its strings are interned in the run's [Names].
package flow

import "time"

// Flow is a bidirectional flow between two endpoints or, before stitching, one record of part of
// such a flow. Src is the client unless the record is [OneWay].
type Flow struct {
	// Start and End are Unix nanoseconds, with Start <= End. Without HasTime,
	// Start is 0 and End is the duration, if that is known.
	Start int64 `column:"Start"`
	End   int64 `column:"End"`
	Src   Addr  `column:"Src"`
	Dst   Addr  `column:"Dst"`

	// The counters of each direction, as recorded: see Layer and Sampling.
	SrcPackets uint64 `column:"SrcPackets"`
	SrcBytes   uint64 `column:"SrcBytes"`
	DstPackets uint64 `column:"DstPackets"`
	DstBytes   uint64 `column:"DstBytes"`

	// Line is the 1-based line in File, or the record number in a format without lines. A stitched
	// flow keeps the File and Line of its earliest record.
	Line int64  `column:"Line"`
	File FileID `column:"File"`

	SrcScope Scope `column:"SrcScope"`
	DstScope Scope `column:"DstScope"`
	// Observer is the interface or exporter that wrote the record.
	Observer AssetID `column:"Observer"`
	// SrcAsset and DstAsset are the record's attributes for each endpoint.
	SrcAsset AssetID `column:"SrcAsset"`
	DstAsset AssetID `column:"DstAsset"`

	// Sampling is N when one packet in N was counted and the counters are
	// still unscaled; otherwise 0.
	Sampling uint32 `column:"Sampling"`

	// SrcPort and DstPort are 0 in protocols without ports, ICMP included.
	SrcPort  uint16   `column:"SrcPort"`
	DstPort  uint16   `column:"DstPort"`
	Traits   Traits   `column:"Traits"`
	Proto    Proto    `column:"Proto"`
	SrcFlags TCPFlags `column:"SrcFlags"`
	DstFlags TCPFlags `column:"DstFlags"`
	Outcome  Outcome  `column:"Outcome"`
	Layer    Layer    `column:"Layer"`
	Side     Side     `column:"Side"`

	// Domain is the name of the server, or of a proxy's target. It is set after stitching.
	Domain DomainKey `column:"Domain"`
}

// Traits is a bit set of the fields that a record supplied, which distinguishes unknown from
// zero, and of flags that affect their interpretation.
type Traits uint32

// The traits of a flow.
const (
	HasTime Traits = 1 << iota
	HasDuration
	HasAddrs
	HasSrcPort
	HasDstPort
	HasProto
	HasPackets
	HasBytes
	HasFlags

	// OneWay marks a unidirectional record: Src is the sender, which may be the server, and the Dst
	// counters are zero. Stitching clears it.
	OneWay
	// Partial marks a bidirectional record that covers one interval of a connection, or that the
	// other endpoint may also have reported. Stitching clears it.
	Partial
	// Continued marks a later part of a connection that started earlier, or an ICMP error about
	// one. It never counts as a new connection.
	Continued
	// Sampled marks input that omits packets or flows, so a missing reply is not evidence of
	// failure.
	Sampled
	// CoarseTime marks timestamps that bound a reporting interval instead of the packets, so the
	// duration is unreliable.
	CoarseTime
	// InferredClient marks a flow whose client was inferred, because no handshake was observed.
	InferredClient
	// Tunnel marks the outer flow of a tunnel whose inner flows are also reported.
	Tunnel
	// Cumulative marks a OneWay or Partial record whose counters are totals since Start, so that it
	// supersedes the earlier records of its session.
	Cumulative
	// Forwarded marks a record from an intermediate hop, such as a gateway's interface. Stitching
	// clears it.
	Forwarded
	// Stitched marks a flow that stitching produced.
	Stitched
	// SrcInternal and DstInternal mark an endpoint that the log locates in the monitored network.
	SrcInternal
	DstInternal

	HasPorts = HasSrcPort | HasDstPort
)

// HasTraits reports whether the flow has all of traits.
func (f *Flow) HasTraits(traits Traits) bool { return f.Traits&traits == traits }

// Packets returns the packet count of both directions.
func (f *Flow) Packets() uint64 { return f.SrcPackets + f.DstPackets }

// Bytes returns the byte count of both directions.
func (f *Flow) Bytes() uint64 { return f.SrcBytes + f.DstBytes }

// Duration returns the time from the first packet to the last.
func (f *Flow) Duration() time.Duration { return time.Duration(f.End - f.Start) }

// Client returns the host that initiated the flow.
func (f *Flow) Client() Host { return Host{f.Src, f.SrcScope} }

// Server returns the host that the client connected to.
func (f *Flow) Server() Host { return Host{f.Dst, f.DstScope} }

// SetScope assigns scope to the flow's private addresses. Public addresses are globally unique,
// so they stay unscoped.
func (f *Flow) SetScope(scope Scope) {
	if !f.Src.IsPublic() {
		f.SrcScope = scope
	}
	if !f.Dst.IsPublic() {
		f.DstScope = scope
	}
}

// Reverse swaps the source and destination fields.
func (f *Flow) Reverse() {
	f.Src, f.Dst = f.Dst, f.Src
	f.SrcPort, f.DstPort = f.DstPort, f.SrcPort
	f.SrcPackets, f.DstPackets = f.DstPackets, f.SrcPackets
	f.SrcBytes, f.DstBytes = f.DstBytes, f.SrcBytes
	f.SrcScope, f.DstScope = f.DstScope, f.SrcScope
	f.SrcAsset, f.DstAsset = f.DstAsset, f.SrcAsset
	f.SrcFlags, f.DstFlags = f.DstFlags, f.SrcFlags
	f.swapTraits(HasSrcPort, HasDstPort)
	f.swapTraits(SrcInternal, DstInternal)
	if f.Side == AtSrc || f.Side == AtDst {
		f.Side ^= AtSrc | AtDst
	}
}

func (f *Flow) swapTraits(src, dst Traits) {
	if f.HasTraits(src) != f.HasTraits(dst) {
		f.Traits ^= src | dst
	}
}

// SetICMPType marks the flow [Continued] if icmpType, the type of its first message, is an error
// in the flow's protocol. An error reports on another connection and expects no reply.
func (f *Flow) SetICMPType(icmpType uint8) {
	if f.Proto.IsICMPError(icmpType) {
		f.Traits |= Continued
	}
}

// LacksOneDirection reports whether the flow is an established TCP connection of which only one
// direction was recorded.
func (f *Flow) LacksOneDirection() bool {
	return (f.SrcPackets == 0) != (f.DstPackets == 0) && f.Proto == TCP && f.Outcome == Answered &&
		f.Traits&(Continued|Sampled) == 0
}

// Outcome is the result of the client's connection attempt.
type Outcome uint8

// The outcomes, from least to most successful.
const (
	// Unknown means that the record does not determine the outcome. An accepted unidirectional
	// record is Unknown until it is stitched.
	Unknown Outcome = iota
	// Rejected means that a firewall or security group dropped the flow.
	Rejected
	// Unanswered means that the flow was not filtered and received no reply.
	Unanswered
	// Refused means that the server replied only with a reset.
	Refused
	// Answered means that the server replied with more than a reset.
	Answered
)

func (o Outcome) String() string {
	return [...]string{"unknown", "rejected", "unanswered", "refused", "answered"}[o]
}

// Layer is the protocol layer at which bytes are counted.
type Layer uint8

// The layers at which bytes are counted.
const (
	IPBytes      Layer = iota // IP header and above
	PayloadBytes              // above the TCP or UDP header
	FrameBytes                // link header and above
)

func (l Layer) String() string { return [...]string{"ip", "payload", "frame"}[l] }

// Side identifies the endpoint at which the flow's Observer is located, if known.
type Side uint8

// The sides. Zero means unknown, and a flow reported at both endpoints has both bits.
const (
	AtSrc Side = 1 << iota
	AtDst
)

// TCPFlags is the union of the TCP flags that one side sent.
type TCPFlags uint8

// The TCP flags, as on the wire.
const (
	FIN TCPFlags = 1 << iota
	SYN
	RST
	PSH
	ACK
	URG
	ECE
	CWR
)
