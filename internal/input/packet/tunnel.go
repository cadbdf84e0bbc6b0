package packet

import (
	"cmp"
	"math/bits"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// The UDP ports of tunnels.
const (
	portVXLAN      = 4789
	portGENEVE     = 6081
	portLinuxVXLAN = 8472 // the Linux default, used by Flannel and Cilium
)

type tunnelKind uint8

const (
	noTunnel tunnelKind = iota
	ipTunnel
	greTunnel
	vxlanTunnel
	geneveTunnel
)

// detectTunnel returns the tunnel kind implied by the packet's protocol and destination port.
func (d *decoder) detectTunnel() tunnelKind {
	switch d.Proto {
	case protoIPv4, protoIPv6:
		return ipTunnel
	case flow.GRE:
		return greTunnel
	case flow.UDP:
		switch d.DstPort {
		case portVXLAN, portLinuxVXLAN:
			return vxlanTunnel
		case portGENEVE:
			return geneveTunnel
		}
	}
	return noTunnel
}

// decapsulate replaces the packet with its inner packet. It keeps the outer packet if the inner
// one is truncated or malformed, as for other traffic on a tunnel's port.
func (d *decoder) decapsulate(kind tunnelKind) DecodeStatus {
	outer := *d.Packet
	*d.Packet = Packet{SegmentID: outer.SegmentID, OuterDatagramID: cmp.Or(outer.OuterDatagramID, outer.DatagramID)}
	var status DecodeStatus
	switch kind {
	case ipTunnel:
		status = d.decodeIP(outer.Data)
	case greTunnel:
		status = d.decodeGRE(outer.Data)
	case vxlanTunnel:
		status = d.decodeVXLAN(outer.Data)
	case geneveTunnel:
		status = d.decodeGENEVE(outer.Data)
	}
	if status == Truncated || status == Malformed {
		*d.Packet = outer
		return OK
	}
	return status
}

// decodeVXLAN decodes an RFC 7348 header, with or without the group policy extension.
func (d *decoder) decodeVXLAN(data []byte) DecodeStatus {
	const standardFlags, groupPolicyFlags = 0x08000000, 0x88
	if len(data) < 8 || readUint32(data) != standardFlags && data[0] != groupPolicyFlags || data[7] != 0 {
		return Malformed
	}
	d.addSegment(readUint32(data[4:]) >> 8)
	return d.decodeEthernet(data[8:])
}

// decodeGENEVE decodes an RFC 8926 header and skips its options.
func (d *decoder) decodeGENEVE(data []byte) DecodeStatus {
	if len(data) < 8 || data[0]>>6 != 0 {
		return Malformed
	}
	size := 8 + int(data[0])*4
	if len(data) < size {
		return Truncated
	}
	d.addSegment(readUint32(data[4:]) >> 8)
	return d.decodeTunnelPayload(readUint16(data[2:]), data[size:])
}

// decodeGRE decodes an RFC 2890 header and any ERSPAN header after it.
func (d *decoder) decodeGRE(data []byte) DecodeStatus {
	const checksumFlag, keyFlag, sequenceFlag, routingFlag, versionMask = 0x80, 0x20, 0x10, 0x40, 0x07
	if len(data) < 4 || data[0]&routingFlag != 0 || data[1]&versionMask != 0 {
		return Malformed
	}
	size := 4 + 4*bits.OnesCount8(data[0]&(checksumFlag|keyFlag|sequenceFlag))
	if len(data) < size {
		return Truncated
	}
	etherType := readUint16(data[2:])
	inner := data[size:]
	switch {
	case etherType == etherERSPAN2 && data[0]&sequenceFlag == 0: // type I, which has no header
		return d.decodeEthernet(inner)
	case etherType == etherERSPAN2:
		return d.decodeEthernet(inner[min(8, len(inner)):])
	case etherType == etherERSPAN3:
		return d.decodeERSPAN3(inner)
	case etherType == etherBridged && data[0] == keyFlag: // NVGRE
		d.addSegment(readUint32(data[4:]) >> 8)
	}
	return d.decodeTunnelPayload(etherType, inner)
}

func (d *decoder) decodeERSPAN3(data []byte) DecodeStatus {
	if len(data) < 20 {
		return Truncated
	}
	const ipFrame = 2
	frameType := data[10] >> 2 & 0x1f
	size := 12 + 8*int(data[11]&1)
	if frameType == ipFrame {
		return d.decodeIP(data[size:])
	}
	return d.decodeEthernet(data[size:])
}

// decodeTunnelPayload decodes a tunnel's payload according to etherType.
func (d *decoder) decodeTunnelPayload(etherType uint16, data []byte) DecodeStatus {
	switch etherType {
	case etherBridged:
		return d.decodeEthernet(data)
	case etherIPv4, etherIPv6, etherMPLS:
		return d.decodeEtherPayload(etherType, data)
	}
	return Malformed
}
