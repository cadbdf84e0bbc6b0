// Package netflow decodes NetFlow 5 and 9, IPFIX and sFlow 5.
//
// A [Decoder] accepts datagrams from any source. [Format] reads them from a packet capture.
package netflow

import (
	"encoding/binary"
	"net/netip"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Version numbers in the first two bytes of a datagram. sFlow has a four-byte version, whose
// first two bytes are zero.
const (
	versionSFlow = 0
	version5     = 5
	version9     = 9
	versionIPFIX = 10
)

// ReasonMissingTemplate is the skip reason for data sets that arrive before their template.
const ReasonMissingTemplate = "waiting for a template"

// The other skip reasons.
const (
	reasonNotExport   = "not NetFlow, IPFIX or sFlow"
	reasonTruncated   = "datagram cut short"
	reasonBadTemplate = "bad template"
	reasonNoAddresses = "no IP addresses"
	reasonNotTraffic  = "sFlow counters or events"
	reasonDuplicate   = "metered on both ingress and egress"
)

// Decoder converts export datagrams to flows. It caches each exporter's templates and sampling
// rates in bounded memory. It is not safe for concurrent use.
type Decoder struct {
	names        *flow.Names
	samplingRate uint32
	exporters    *simplelru.LRU[netip.Addr, *exporter]
	duplicates   duplicateFilter
	// recordCount counts flows and malformed records, and supplies their Line values.
	recordCount int64

	// State of the current datagram.
	output *source.Output
	sender netip.AddrPort
	record record
}

// NewDecoder returns a Decoder that registers exporters in names. A non-zero samplingRate
// overrides the rates reported by NetFlow and IPFIX exporters.
func NewDecoder(names *flow.Names, samplingRate uint32) *Decoder {
	exporters, _ := simplelru.NewLRU[netip.Addr, *exporter](maxExporters, nil) // fails only for a size below 1
	return &Decoder{names: names, samplingRate: samplingRate, exporters: exporters}
}

// Decode adds the flows in datagram to output, and counts unusable data as skipped. arrivalTime
// is in Unix nanoseconds, or negative if unknown; only sFlow uses it.
func (d *Decoder) Decode(output *source.Output, sender netip.AddrPort, arrivalTime int64, datagram []byte) {
	if !IsExport(datagram) {
		output.CountIgnored(reasonNotExport, 1)
		return
	}
	d.output = output
	d.sender = netip.AddrPortFrom(sender.Addr().Unmap(), sender.Port())
	switch readUint16(datagram) {
	case version5:
		d.decodeV5(datagram)
	case version9:
		d.decodeV9(datagram)
	case versionIPFIX:
		d.decodeIPFIX(datagram)
	case versionSFlow:
		d.decodeSFlow(datagram, arrivalTime)
	}
}

// IsExport reports whether a UDP payload starts like an export datagram.
func IsExport(buffer []byte) bool {
	if len(buffer) < 24 { // the minimum size with a record or template, in any version
		return false
	}
	switch readUint16(buffer) {
	case version5:
		count := int(readUint16(buffer[2:]))
		return count > 0 && count <= v5MaxRecords && len(buffer) <= v5HeaderSize+count*v5RecordSize+v5MaxTrailer
	case version9:
		return isSetHeader(buffer[v9HeaderSize:], v9TemplateSetID)
	case versionIPFIX:
		messageLength := int(readUint16(buffer[2:]))
		firstSetLength := int(readUint16(buffer[ipfixHeaderSize+2:]))
		return messageLength >= ipfixHeaderSize+firstSetLength && isSetHeader(buffer[ipfixHeaderSize:], ipfixTemplateSetID)
	case versionSFlow:
		return readUint32(buffer) == 5 && readUint32(buffer[4:]) <= sflowAddrIPv6
	}
	return false
}

// addFlow appends a flow reported by device.
func (d *Decoder) addFlow(exporterState *exporter, flowRecord *flow.Flow) {
	if exporterState.observer == 0 {
		exporterState.observer = d.names.Assets.Pin(flow.Asset{Interface: exporterState.addr.String()})
	}
	d.recordCount++
	flowRecord.Line = d.recordCount
	flowRecord.Observer = exporterState.observer
	if flowRecord.HasTraits(flow.HasProto) && !flowRecord.Proto.HasPorts() { // exporters store the ICMP type and code in the port fields
		flowRecord.SetICMPType(uint8(flowRecord.DstPort >> 8))
		flowRecord.SrcPort = 0
		flowRecord.DstPort = 0
		flowRecord.Traits |= flow.HasPorts
	}
	if flowRecord.HasTraits(flow.HasProto) && flowRecord.Proto != flow.TCP {
		flowRecord.SrcFlags = 0
		flowRecord.DstFlags = 0
	}
	d.output.Flows = append(d.output.Flows, *flowRecord)
}

// skipMalformed counts a malformed part of the current datagram.
func (d *Decoder) skipMalformed(reason string) {
	d.recordCount++
	d.output.SkipMalformed(d.recordCount, reason, "", []byte("from "+d.sender.String()))
}

// setSampling marks flowRecord as sampled at one in rate packets. Rates 0 and 1 mean unsampled.
func setSampling(flowRecord *flow.Flow, rate uint32) {
	if rate > 1 {
		flowRecord.Sampling = rate
		flowRecord.Traits |= flow.Sampled
	}
}

func readUint16(buffer []byte) uint16 { return binary.BigEndian.Uint16(buffer) }
func readUint32(buffer []byte) uint32 { return binary.BigEndian.Uint32(buffer) }
