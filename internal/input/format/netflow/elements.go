package netflow

// slot is the index under which a record stores a supported information element.
type slot uint8

const (
	unused slot = iota

	srcIPv4
	dstIPv4
	srcIPv6
	dstIPv6
	frameSection // the first bytes of a sampled frame
	// The remaining slots hold unsigned integers.
	frameSize
	srcPort
	dstPort
	protocol
	tcpFlags
	reverseFlags
	icmpTypeCode
	icmpType

	deltaBytes
	totalBytes
	outBytes
	initiatorBytes
	linkBytes
	deltaPackets
	totalPackets
	outPackets
	reverseBytes
	reverseTotalBytes
	responderBytes
	reversePackets
	reverseTotalPackets

	// Each timestamp has four encodings, in the order that record.readTimestamp expects.
	startSeconds
	startMillis
	startNTP
	startDeltaMicros
	endSeconds
	endMillis
	endNTP
	endDeltaMicros
	eventSeconds
	eventMillis
	eventNTP
	_
	startUptime
	endUptime
	bootMillis
	durationMillis
	durationMicros

	samplerID
	samplingInterval
	samplingPacketInterval
	samplingPacketSpace
	sampleSize
	samplePopulation
	samplingProbability

	direction
	biflowDirection
	forwardingStatus
	firewallEvent
	natEvent

	slotCount
)

// element identifies an information element in an enterprise's registry or in IANA's IPFIX
// registry, which NetFlow 9 shares.
type element struct {
	enterprise uint32
	id         uint16
}

const (
	enterpriseIANA = 0
	// enterpriseReverse identifies the reverse-direction elements of a biflow (RFC 5103).
	enterpriseReverse = 29305
	// enterpriseCERT identifies YAF's elements, which report the first packet's flags separately.
	enterpriseCERT = 6871
)

var slotsByElement = map[element]slot{
	{enterpriseIANA, 8}:           srcIPv4,
	{enterpriseIANA, 12}:          dstIPv4,
	{enterpriseIANA, 27}:          srcIPv6,
	{enterpriseIANA, 28}:          dstIPv6,
	{enterpriseIANA, 315}:         frameSection,
	{enterpriseIANA, 312}:         frameSize,
	{enterpriseIANA, 7}:           srcPort,
	{enterpriseIANA, 180}:         srcPort,
	{enterpriseIANA, 182}:         srcPort,
	{enterpriseIANA, 11}:          dstPort,
	{enterpriseIANA, 181}:         dstPort,
	{enterpriseIANA, 183}:         dstPort,
	{enterpriseIANA, 4}:           protocol,
	{enterpriseIANA, 6}:           tcpFlags,
	{enterpriseCERT, 14}:          tcpFlags,
	{enterpriseCERT, 15}:          tcpFlags,
	{enterpriseReverse, 6}:        reverseFlags,
	{enterpriseCERT, 0x4000 | 14}: reverseFlags,
	{enterpriseCERT, 0x4000 | 15}: reverseFlags,

	{enterpriseIANA, 32}:  icmpTypeCode,
	{enterpriseIANA, 139}: icmpTypeCode,
	{enterpriseIANA, 176}: icmpType,
	{enterpriseIANA, 178}: icmpType,

	{enterpriseIANA, 1}:     deltaBytes,
	{enterpriseIANA, 85}:    totalBytes,
	{enterpriseIANA, 23}:    outBytes,
	{enterpriseIANA, 231}:   initiatorBytes,
	{enterpriseIANA, 352}:   linkBytes,
	{enterpriseIANA, 2}:     deltaPackets,
	{enterpriseIANA, 298}:   deltaPackets,
	{enterpriseIANA, 86}:    totalPackets,
	{enterpriseIANA, 24}:    outPackets,
	{enterpriseReverse, 1}:  reverseBytes,
	{enterpriseReverse, 85}: reverseTotalBytes,
	{enterpriseIANA, 232}:   responderBytes,
	{enterpriseReverse, 2}:  reversePackets,
	{enterpriseReverse, 86}: reverseTotalPackets,
	{enterpriseIANA, 299}:   reversePackets,

	{enterpriseIANA, 150}: startSeconds,
	{enterpriseIANA, 152}: startMillis,
	{enterpriseIANA, 154}: startNTP,
	{enterpriseIANA, 156}: startNTP,
	{enterpriseIANA, 158}: startDeltaMicros,
	{enterpriseIANA, 151}: endSeconds,
	{enterpriseIANA, 153}: endMillis,
	{enterpriseIANA, 155}: endNTP,
	{enterpriseIANA, 157}: endNTP,
	{enterpriseIANA, 159}: endDeltaMicros,
	{enterpriseIANA, 322}: eventSeconds,
	{enterpriseIANA, 323}: eventMillis,
	{enterpriseIANA, 324}: eventNTP,
	{enterpriseIANA, 325}: eventNTP,
	{enterpriseIANA, 22}:  startUptime,
	{enterpriseIANA, 21}:  endUptime,
	{enterpriseIANA, 160}: bootMillis,
	{enterpriseIANA, 161}: durationMillis,
	{enterpriseIANA, 162}: durationMicros,

	{enterpriseIANA, 48}:  samplerID,
	{enterpriseIANA, 302}: samplerID,
	{enterpriseIANA, 34}:  samplingInterval,
	{enterpriseIANA, 50}:  samplingInterval,
	{enterpriseIANA, 305}: samplingPacketInterval,
	{enterpriseIANA, 306}: samplingPacketSpace,
	{enterpriseIANA, 309}: sampleSize,
	{enterpriseIANA, 310}: samplePopulation,
	{enterpriseIANA, 311}: samplingProbability,

	{enterpriseIANA, 61}:    direction,
	{enterpriseIANA, 239}:   biflowDirection,
	{enterpriseIANA, 89}:    forwardingStatus,
	{enterpriseIANA, 233}:   firewallEvent,
	{enterpriseIANA, 40005}: firewallEvent,
	{enterpriseIANA, 230}:   natEvent,
}

// acceptsLength reports whether length is a valid field length for the slot.
func (s slot) acceptsLength(length uint16) bool {
	switch s {
	case srcIPv4, dstIPv4:
		return length == 4
	case srcIPv6, dstIPv6:
		return length == 16
	case frameSection:
		return true
	case samplingProbability:
		return length == 8
	}
	return length <= 8 // integers may use reduced-size encoding
}
