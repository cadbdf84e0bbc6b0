package aws

import (
	"bytes"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
)

// newSideResolver returns a function that reports which endpoint of a record its interface
// belongs to.
func newSideResolver(header *tabular.Header) func(*cell.Row) flow.Side {
	directionColumn := header.FindColumn("flowdirection")
	srcColumn := header.FindColumn("srcaddr")
	packetSrcColumn := header.FindColumn("pktsrcaddr")
	dstColumn := header.FindColumn("dstaddr")
	packetDstColumn := header.FindColumn("pktdstaddr")
	// A transit gateway is at neither endpoint.
	if isGateway(header) || max(directionColumn, packetSrcColumn, packetDstColumn) < 0 {
		return func(*cell.Row) flow.Side { return 0 }
	}
	return func(row *cell.Row) flow.Side {
		atSrc := cell.EqualFold(row.Text(directionColumn), "egress")
		atDst := cell.EqualFold(row.Text(directionColumn), "ingress")
		if !atSrc && !atDst && max(packetSrcColumn, packetDstColumn) >= 0 {
			// srcaddr or dstaddr differs from its pkt- field only when it is the interface's own address.
			atSrc = valuesDiffer(row.Text(srcColumn), row.Text(packetSrcColumn))
			atDst = valuesDiffer(row.Text(dstColumn), row.Text(packetDstColumn))
		}
		switch {
		case atSrc == atDst:
			return 0
		case atSrc:
			return flow.AtSrc
		}
		return flow.AtDst
	}
}

func valuesDiffer(left, right []byte) bool {
	return len(left) > 0 && len(right) > 0 && !bytes.Equal(left, right)
}

// newHopDetector returns a function that reports whether the interface at side only forwarded a
// record's packets. Their address then differs from the interface's, as a pod's also does. A pod,
// however, runs on an instance and is in its interface's subnet.
func newHopDetector(header *tabular.Header) func(*cell.Row, flow.Side) bool {
	if isGateway(header) {
		return func(*cell.Row, flow.Side) bool { return true }
	}
	instanceColumn := header.FindColumn("instanceid")
	interfaceColumns := [...]int{-1, flow.AtSrc: header.FindColumn("srcaddr"), flow.AtDst: header.FindColumn("dstaddr")}
	packetColumns := [...]int{-1, flow.AtSrc: header.FindColumn("pktsrcaddr"), flow.AtDst: header.FindColumn("pktdstaddr")}
	return func(row *cell.Row, side flow.Side) bool {
		if packetColumns[side] < 0 {
			return false
		}
		interfaceText := row.Text(interfaceColumns[side])
		packetText := row.Text(packetColumns[side])
		if !valuesDiffer(interfaceText, packetText) {
			return false
		}
		if instanceColumn >= 0 {
			return !bytes.HasPrefix(row.Text(instanceColumn), []byte("i-"))
		}
		var interfaceAddr, packetAddr flow.Addr
		return cell.ParseAddr(&interfaceAddr, interfaceText) && cell.ParseAddr(&packetAddr, packetText) &&
			!mayShareSubnet(interfaceAddr, packetAddr)
	}
}

// mayShareSubnet reports whether two addresses are within the largest subnet that a VPC allows.
func mayShareSubnet(first, second flow.Addr) bool {
	const ipv4Bits, ipv6Bits = 16, 44
	bits := ipv6Bits
	if first.IP().Is4() {
		bits = ipv4Bits
	}
	subnet, _ := first.IP().Prefix(bits) // bits is valid for the family
	return subnet.Contains(second.IP())
}
