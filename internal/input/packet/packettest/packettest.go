// Package packettest builds frames and captures for tests and benchmarks. It encodes them with
// gopacket, so they are independent of the decoder under test.
package packettest

import (
	"bytes"
	"net"
	"net/netip"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// Layer is one header of a frame, or its payload.
type Layer = gopacket.SerializableLayer

// Epoch is the time of the first frame of [BuildCapture].
var Epoch = time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)

// BuildFrame serializes stack, outermost layer first, and fills in the length fields. An
// Ethernet frame is padded to 60 bytes.
func BuildFrame(stack ...Layer) []byte {
	buffer := gopacket.NewSerializeBuffer()
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, stack...); err != nil {
		panic(err)
	}
	return buffer.Bytes()
}

// NewEthernetLayer returns an Ethernet header with etherType.
func NewEthernetLayer(etherType layers.EthernetType) Layer {
	return &layers.Ethernet{
		SrcMAC:       net.HardwareAddr{2, 0, 0, 0, 0, 1},
		DstMAC:       net.HardwareAddr{2, 0, 0, 0, 0, 2},
		EthernetType: etherType,
	}
}

// NewIPv4Layer returns an IPv4 header from src to dst.
func NewIPv4Layer(src, dst string, proto flow.Proto) *layers.IPv4 {
	return &layers.IPv4{Version: 4, TTL: 64, SrcIP: net.ParseIP(src), DstIP: net.ParseIP(dst), Protocol: layers.IPProtocol(proto)}
}

// NewIPv6Layer returns an IPv6 header from src to dst.
func NewIPv6Layer(src, dst string, nextHeader flow.Proto) *layers.IPv6 {
	return &layers.IPv6{
		Version:    6,
		HopLimit:   64,
		SrcIP:      net.ParseIP(src),
		DstIP:      net.ParseIP(dst),
		NextHeader: layers.IPProtocol(nextHeader),
	}
}

// NewRawLayer returns a layer that serializes as data.
func NewRawLayer(data ...byte) Layer { return gopacket.Payload(data) }

// BuildTCPFrame returns an Ethernet frame from source to destination, which have the form
// "10.0.0.1:80".
func BuildTCPFrame(source, destination string, flags flow.TCPFlags, payloadLength int) []byte {
	src := netip.MustParseAddrPort(source)
	dst := netip.MustParseAddrPort(destination)
	hasFlag := func(flag flow.TCPFlags) bool { return flags&flag != 0 }
	return buildTransportFrame(src, dst, flow.TCP, make([]byte, payloadLength), &layers.TCP{
		SrcPort: layers.TCPPort(src.Port()), DstPort: layers.TCPPort(dst.Port()), Seq: 1000, Ack: 1001, Window: 29200,
		FIN: hasFlag(flow.FIN), SYN: hasFlag(flow.SYN), RST: hasFlag(flow.RST), PSH: hasFlag(flow.PSH),
		ACK: hasFlag(flow.ACK), URG: hasFlag(flow.URG), ECE: hasFlag(flow.ECE), CWR: hasFlag(flow.CWR),
	})
}

// BuildUDPFrame returns an Ethernet frame from source to destination.
func BuildUDPFrame(source, destination string, payload []byte) []byte {
	src := netip.MustParseAddrPort(source)
	dst := netip.MustParseAddrPort(destination)
	return buildTransportFrame(src, dst, flow.UDP, payload, &layers.UDP{
		SrcPort: layers.UDPPort(src.Port()),
		DstPort: layers.UDPPort(dst.Port()),
	})
}

func buildTransportFrame(src, dst netip.AddrPort, proto flow.Proto, payload []byte, transport Layer) []byte {
	if src.Addr().Is6() {
		return BuildFrame(NewEthernetLayer(layers.EthernetTypeIPv6),
			NewIPv6Layer(src.Addr().String(), dst.Addr().String(), proto), transport, NewRawLayer(payload...))
	}
	return BuildFrame(NewEthernetLayer(layers.EthernetTypeIPv4),
		NewIPv4Layer(src.Addr().String(), dst.Addr().String(), proto), transport, NewRawLayer(payload...))
}

// BuildFragments splits an Ethernet frame of IPv4 into fragments of at most size payload bytes.
func BuildFragments(frame []byte, id uint16, size int) [][]byte {
	ip := *gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default).NetworkLayer().(*layers.IPv4)
	var frames [][]byte
	for offset, data := 0, ip.Payload; offset < len(data); offset += size {
		ip.Id = id
		ip.FragOffset = uint16(offset / 8)
		ip.Flags = 0
		if offset+size < len(data) {
			ip.Flags = layers.IPv4MoreFragments
		}
		frames = append(frames, BuildFrame(NewEthernetLayer(layers.EthernetTypeIPv4), &ip,
			NewRawLayer(data[offset:min(offset+size, len(data))]...)))
	}
	return frames
}

// BuildCapture returns a pcap file of Ethernet frames, 10 ms apart, starting at Epoch.
func BuildCapture(frames ...[]byte) []byte {
	var file bytes.Buffer
	w := pcapgo.NewWriter(&file)
	err := w.WriteFileHeader(1<<18, layers.LinkTypeEthernet)
	for i := 0; i < len(frames) && err == nil; i++ {
		timestamp := Epoch.Add(time.Duration(i) * 10 * time.Millisecond)
		err = w.WritePacket(gopacket.CaptureInfo{
			Timestamp:     timestamp,
			CaptureLength: len(frames[i]),
			Length:        len(frames[i]),
		}, frames[i])
	}
	if err != nil {
		panic(err)
	}
	return file.Bytes()
}
