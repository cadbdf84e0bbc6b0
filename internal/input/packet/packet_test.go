package packet_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/gopacket/gopacket/layers"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/packet"
	packettest "github.com/flowsieve/flowsieve/internal/input/packet/packettest"
)

var (
	innerFrame = packettest.BuildTCPFrame("10.0.0.1:40000", "10.0.0.2:80", flow.PSH|flow.ACK, 30)
	innerIP    = innerFrame[14:]
)

func mustDecode(t *testing.T, link packet.LinkType, frame []byte) packet.Packet {
	t.Helper()
	var decodedPacket packet.Packet
	if status := decodedPacket.Decode(link, frame, len(frame)); status != packet.OK {
		t.Fatal(status)
	}
	return decodedPacket
}

func buildEthernetFrame(etherType layers.EthernetType, parts ...[]byte) []byte {
	return packettest.BuildFrame(packettest.NewEthernetLayer(etherType), packettest.NewRawLayer(slices.Concat(parts...)...))
}

func buildIPFrame(proto flow.Proto, stack ...packettest.Layer) []byte {
	return packettest.BuildFrame(append([]packettest.Layer{packettest.NewEthernetLayer(layers.EthernetTypeIPv4),
		packettest.NewIPv4Layer("192.0.2.1", "192.0.2.2", proto)}, stack...)...)
}

func buildVXLANFrame(vni uint32, frame []byte) []byte {
	return buildIPFrame(flow.UDP, &layers.UDP{SrcPort: 50000, DstPort: 4789}, &layers.VXLAN{ValidIDFlag: true, VNI: vni},
		packettest.NewRawLayer(frame...))
}

func buildGREFrame(header layers.GRE, parts ...[]byte) []byte {
	return buildIPFrame(flow.GRE, &header, packettest.NewRawLayer(slices.Concat(parts...)...))
}

func buildVLANFrame(id byte) []byte {
	return buildEthernetFrame(layers.EthernetTypeDot1Q, []byte{0xe0, id, 8, 0}, innerIP)
}

// encapsulations holds innerIP in each supported link type and tunnel.
var encapsulations = map[string]struct {
	link      packet.LinkType
	frame     []byte
	segmented bool
}{
	"raw":              {packet.Raw, innerIP, false},
	"null":             {packet.Null, slices.Concat([]byte{2, 0, 0, 0}, innerIP), false},
	"loop":             {packet.Loop, slices.Concat([]byte{0, 0, 0, 2}, innerIP), false},
	"sll":              {packet.LinuxSLL, slices.Concat(make([]byte, 14), []byte{8, 0}, innerIP), false},
	"sll2":             {packet.LinuxSLL2, slices.Concat([]byte{8, 0}, make([]byte, 18), innerIP), false},
	"nflog":            {packet.NFLog, slices.Concat([]byte{2, 0, 0, 0, 5, 0, 10, 0, 0, 0, 0, 0, 74, 0, 9, 0}, innerIP), false},
	"big-endian nflog": {packet.NFLog, slices.Concat([]byte{2, 0, 0, 0, 0, 5, 0, 10, 0, 0, 0, 0, 0, 74, 0, 9}, innerIP), false},
	"vlan":             {packet.Ethernet, buildVLANFrame(7), true},
	"priority tag":     {packet.Ethernet, buildVLANFrame(0), false},
	"q-in-q": {packet.Ethernet,
		buildEthernetFrame(layers.EthernetTypeQinQ, []byte{0, 5, 0x81, 0, 0, 6, 8, 0}, innerIP), true},
	"snap": {packet.Ethernet, buildEthernetFrame(78, []byte{0xaa, 0xaa, 3, 0, 0, 0, 8, 0}, innerIP), false},
	"pppoe": {packet.Ethernet,
		buildEthernetFrame(layers.EthernetTypePPPoESession, []byte{0x11, 0, 0, 1, 0, 72, 0, 0x21}, innerIP), false},
	"mpls": {packet.Ethernet,
		buildEthernetFrame(layers.EthernetTypeMPLSUnicast, []byte{0, 1, 0, 64, 0, 2, 1, 64}, innerIP), false},
	"pseudowire": {packet.Ethernet,
		buildEthernetFrame(layers.EthernetTypeMPLSUnicast, []byte{0, 2, 1, 64, 0, 0, 0, 0}, innerFrame), false},
	"ip in ip":       {packet.Ethernet, buildIPFrame(4, packettest.NewRawLayer(innerIP...)), false},
	"vxlan":          {packet.Ethernet, buildVXLANFrame(9, innerFrame), true},
	"vxlan in vxlan": {packet.Ethernet, buildVXLANFrame(9, buildVXLANFrame(8, innerFrame)), true},
	"geneve": {packet.Ethernet,
		packettest.BuildUDPFrame("[2001:db8::1]:5", "[2001:db8::2]:6081",
			slices.Concat([]byte{1, 0, 8, 0, 0, 0, 3, 0, 1, 8, 1, 0}, innerIP)), true},
	"gre": {packet.Ethernet, buildGREFrame(layers.GRE{
		Protocol:   layers.EthernetTypeIPv4,
		KeyPresent: true,
		SeqPresent: true,
		Key:        77 << 8,
	}, innerIP), false},
	"nvgre": {packet.Ethernet, buildGREFrame(layers.GRE{
		Protocol:   layers.EthernetTypeTransparentEthernetBridging,
		KeyPresent: true,
		Key:        77 << 8,
	}, innerFrame), true},
	"erspan I": {packet.Ethernet, buildGREFrame(layers.GRE{Protocol: layers.EthernetTypeERSPAN}, innerFrame), false},
	"erspan II": {packet.Ethernet,
		buildGREFrame(layers.GRE{Protocol: layers.EthernetTypeERSPAN, SeqPresent: true}, make([]byte, 8), innerFrame), false},
	"erspan III": {packet.Ethernet, buildGREFrame(layers.GRE{Protocol: 0x22eb}, []byte{11: 1, 19: 0}, innerFrame), false},
}

func TestDecodeReturnsInnermostPacket(t *testing.T) {
	expected := packet.Packet{
		Src: flow.AddrFrom4([4]byte{10, 0, 0, 1}), Dst: flow.AddrFrom4([4]byte{10, 0, 0, 2}), SrcPort: 40000, DstPort: 80,
		Proto: flow.TCP, Length: 70, HeaderLength: 20, PayloadLength: 30, Data: make([]byte, 30),
		Flags: flow.PSH | flow.ACK, Window: 29200, Seq: 1000, Ack: 1001,
	}
	for name, encapsulation := range encapsulations {
		t.Run(name, func(t *testing.T) {
			actual := mustDecode(t, encapsulation.link, encapsulation.frame)
			if (actual.SegmentID != 0) != encapsulation.segmented {
				t.Errorf("segment %d", actual.SegmentID)
			}
			actual.SegmentID = 0
			if diff := cmp.Diff(expected, actual); diff != "" {
				t.Error(diff)
			}
			if allocations := testing.AllocsPerRun(10,
				func() { actual.Decode(encapsulation.link, encapsulation.frame, len(encapsulation.frame)) }); allocations > 0 {
				t.Errorf("%v allocations", allocations)
			}
		})
	}
}

func TestVirtualNetworksHaveDistinctSegmentIDs(t *testing.T) {
	segments := map[uint64]bool{}
	frames := [][]byte{innerFrame, buildVLANFrame(1), buildVLANFrame(2), buildVXLANFrame(3, innerFrame),
		buildVXLANFrame(4, innerFrame), buildVXLANFrame(3, buildVLANFrame(4)), buildVXLANFrame(4, buildVLANFrame(3))}
	for _, frame := range frames {
		segments[mustDecode(t, packet.Ethernet, frame).SegmentID] = true
	}
	if len(segments) != len(frames) {
		t.Errorf("%d networks gave %d segments", len(frames), len(segments))
	}
}

func TestNonTunnelTrafficOnTunnelPortIsKept(t *testing.T) {
	dnsResponse := slices.Concat([]byte{0x08, 0x31, 0x81, 0x83, 0, 1, 0, 0, 0, 1, 0, 0}, make([]byte, 40)) // DNS
	for _, port := range []string{"4789", "6081"} {
		if decodedPacket := mustDecode(t, packet.Ethernet,
			packettest.BuildUDPFrame("10.0.0.53:53", "10.0.0.1:"+port, dnsResponse)); decodedPacket.SrcPort != 53 ||
			decodedPacket.PayloadLength != 52 {
			t.Errorf("port %s gave %+v", port, decodedPacket)
		}
	}
}

func TestIPv6ExtensionHeaders(t *testing.T) {
	hopByHop := []byte{51, 0, 1, 4, 0, 0, 0, 0}
	auth := []byte{0: 44, 1: 1, 11: 0}
	decodeFragment := func(fragment []byte) packet.Packet {
		chain := slices.Concat(hopByHop, auth, fragment, []byte{0, 53, 0, 54, 0, 99, 0, 0}, make([]byte, 16))
		return mustDecode(t, packet.Raw,
			packettest.BuildFrame(packettest.NewIPv6Layer("2001:db8::1", "2001:db8::2", 0), packettest.NewRawLayer(chain...)))
	}
	firstFragment := decodeFragment([]byte{17, 0, 0, 1, 0, 0, 0, 9})
	trailingFragment := decodeFragment([]byte{17, 0, 0, 24, 0, 0, 0, 9})
	if firstFragment.Proto != flow.UDP || firstFragment.SrcPort != 53 || firstFragment.Length != 92 ||
		firstFragment.PayloadLength != 16 || !firstFragment.MoreFragments {
		t.Errorf("first fragment %+v", firstFragment)
	}
	if trailingFragment.SrcPort != 0 || trailingFragment.FragmentOffset != 24 || trailingFragment.PayloadLength != 24 ||
		trailingFragment.DatagramID != firstFragment.DatagramID || firstFragment.DatagramID == 0 {
		t.Errorf("later fragment %+v", trailingFragment)
	}
}

func TestSizesComeFromTheIPHeader(t *testing.T) {
	var decodedPacket packet.Packet
	if decodedPacket.Decode(packet.Raw, innerIP[:36], 36) != packet.OK || decodedPacket.Length != 70 || decodedPacket.PayloadLength != 30 ||
		decodedPacket.Window != 29200 {
		t.Errorf("truncated packet %+v", decodedPacket)
	}
	offloadedBytes := slices.Clone(innerIP)
	offloadedBytes[2], offloadedBytes[3] = 0, 0
	if decodedPacket.Decode(packet.Raw, offloadedBytes, 70_000) != packet.OK || decodedPacket.Length != 70_000 || decodedPacket.PayloadLength != 69_960 {
		t.Errorf("offloaded packet %+v", decodedPacket)
	}
}

func TestDecodeFailureStatuses(t *testing.T) {
	nestedFrame := innerFrame
	for range packet.MaxHeaderDepth {
		nestedFrame = buildVXLANFrame(1, nestedFrame)
	}
	arp := buildEthernetFrame(layers.EthernetTypeARP, make([]byte, 28))
	for name, testCase := range map[string]struct {
		frame    []byte
		expected packet.DecodeStatus
	}{
		"arp":           {arp, packet.NotIP},
		"tunnelled arp": {buildVXLANFrame(1, arp), packet.NotIP},
		"no ports":      {innerFrame[:36], packet.Truncated},
		"version 5":     {buildEthernetFrame(layers.EthernetTypeIPv4, []byte{0x55}, innerIP[1:]), packet.Malformed},
		"tunnels":       {nestedFrame, packet.TooDeep},
		"tags": {buildEthernetFrame(layers.EthernetTypeDot1Q, slices.Repeat([]byte{0, 1, 0x81, 0}, 100)),
			packet.TooDeep},
	} {
		if actual := new(packet.Packet).Decode(packet.Ethernet, testCase.frame,
			len(testCase.frame)); actual != testCase.expected {
			t.Errorf("%s: %v, expected %v", name, actual, testCase.expected)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, encapsulation := range encapsulations {
		f.Add(uint16(encapsulation.link), encapsulation.frame)
	}
	f.Fuzz(func(t *testing.T, link uint16, frame []byte) {
		var decodedPacket packet.Packet
		if decodedPacket.Decode(packet.LinkType(link), frame, len(frame)) != packet.OK {
			return
		}
		if len(decodedPacket.Data) > int(decodedPacket.PayloadLength) ||
			uint64(decodedPacket.HeaderLength)+uint64(decodedPacket.PayloadLength)+20 > uint64(decodedPacket.Length) {
			t.Errorf("inconsistent lengths in %+v", decodedPacket)
		}
	})
}
