package meter

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/packet"
	"github.com/flowsieve/flowsieve/internal/input/packet/packettest"
)

var (
	epoch                  = packettest.Epoch.UnixNano()
	clientAddr, serverAddr = flow.AddrFrom4([4]byte{10, 0, 0, 9}), flow.AddrFrom4([4]byte{10, 0, 0, 2})
)

const (
	toServer, toClient         = true, false
	syn, synAck, ack, fin, rst = flow.SYN, flow.SYN | flow.ACK, flow.ACK, flow.FIN | flow.ACK, flow.RST | flow.ACK
)

// meterFixture is a meter that records the flows and rows that it emits.
type meterFixture struct {
	*Meter
	frameCount int64
	flows      []flow.Flow
	rows       [][]float32
}

func newMeterFixture(capacity int) *meterFixture {
	fixture := new(meterFixture)
	fixture.Meter = New(capacity, func(record *flow.Flow, row []float32) {
		fixture.flows, fixture.rows = append(fixture.flows, *record), append(fixture.rows, slices.Clone(row))
	})
	return fixture
}

func (b *meterFixture) addPacket(timestamp time.Duration, pkt packet.Packet) {
	b.frameCount++
	b.Add(&pkt, epoch+int64(timestamp), b.frameCount)
}

// describeFlows flushes the meter and describes its flows in order of first frame.
func (b *meterFixture) describeFlows() (lines []string) {
	b.Flush()
	slices.SortFunc(b.flows, func(record, other flow.Flow) int { return int(record.Line - other.Line) })
	for _, record := range b.flows {
		line := fmt.Sprintf("%d/%d %s", record.SrcPackets, record.DstPackets, record.Outcome)
		if record.Src != clientAddr {
			line += " reversed"
		}
		if record.HasTraits(flow.InferredClient) {
			line += " guessed"
		}
		if record.HasTraits(flow.Continued) {
			line += " continued"
		}
		lines = append(lines, line)
	}
	return lines
}

func addressPacket(forward bool, pkt packet.Packet) packet.Packet {
	pkt.Src = clientAddr
	pkt.Dst = serverAddr
	pkt.Length = 20 + pkt.HeaderLength + pkt.PayloadLength
	if !forward {
		pkt.Src, pkt.Dst, pkt.SrcPort, pkt.DstPort = pkt.Dst, pkt.Src, pkt.DstPort, pkt.SrcPort
	}
	return pkt
}

func makeTCPPacket(forward bool, flags flow.TCPFlags, payload uint32) packet.Packet {
	return addressPacket(forward, packet.Packet{
		Proto:         flow.TCP,
		SrcPort:       40000,
		DstPort:       80,
		Flags:         flags,
		HeaderLength:  20,
		PayloadLength: payload,
		Seq:           7,
		Ack:           8,
	})
}

func makeUDPPacket(forward bool) packet.Packet {
	return addressPacket(forward, packet.Packet{Proto: flow.UDP, SrcPort: 40000, DstPort: 53, HeaderLength: 8, PayloadLength: 30})
}

func makeICMPPacket(forward bool, echo packet.EchoType, id uint16) packet.Packet {
	return addressPacket(forward, packet.Packet{Proto: flow.ICMP, HeaderLength: 8, Echo: echo, EchoID: id})
}

func TestConnectionTracking(t *testing.T) {
	type step struct {
		seconds time.Duration
		packet  packet.Packet
	}
	tcpStep := func(seconds time.Duration, forward bool, flags flow.TCPFlags) step {
		return step{seconds, makeTCPPacket(forward, flags, 0)}
	}
	afterHandshake := func(steps ...step) []step {
		return append([]step{tcpStep(0, toServer, syn), tcpStep(0, toClient, synAck), tcpStep(0, toServer, ack)}, steps...)
	}
	otherSYN := tcpStep(2, toServer, syn)
	otherSYN.packet.Seq++
	earlierSYN := tcpStep(0, toServer, syn)
	earlierSYN.packet.Seq++

	for name, testCase := range map[string]struct {
		steps    []step
		expected []string
	}{
		"repeated SYN": {[]step{tcpStep(0, toServer, syn), tcpStep(1, toServer, syn), tcpStep(3, toServer, syn)},
			[]string{"3/0 unanswered"}},
		"another SYN": {[]step{tcpStep(0, toServer, syn), otherSYN}, []string{"1/0 unanswered", "1/0 unanswered"}},
		"SYN after the timeout": {[]step{tcpStep(0, toServer, syn), tcpStep(127, toServer, syn)},
			[]string{"1/0 unanswered", "1/0 unanswered"}},
		"refused twice": {[]step{tcpStep(0, toServer, syn), tcpStep(0, toClient, rst), tcpStep(1, toServer, syn),
			tcpStep(1, toClient, rst)}, []string{"1/1 refused", "1/1 refused"}},
		"half-open scan": {[]step{tcpStep(0, toServer, syn), tcpStep(0, toClient, synAck),
			tcpStep(0, toServer, rst)}, []string{"2/1 answered"}},
		"ACK scan": {[]step{tcpStep(0, toServer, ack), tcpStep(0, toClient, rst)}, []string{"1/1 refused guessed"}},
		"SYN-ACK before its SYN": {[]step{tcpStep(0, toClient, synAck), tcpStep(0, toServer, syn),
			tcpStep(0, toServer, ack)}, []string{"2/1 answered"}},
		"reset before its earlier SYN":   {[]step{tcpStep(1, toClient, rst), tcpStep(0, toServer, syn)}, []string{"1/1 refused"}},
		"SYN-ACK before its earlier SYN": {[]step{tcpStep(1, toClient, synAck), earlierSYN}, []string{"1/1 answered"}},
		"simultaneous open": {[]step{tcpStep(0, toServer, syn), tcpStep(0, toClient, syn),
			tcpStep(0, toServer, synAck)}, []string{"2/1 answered"}},
		"captured midstream": {[]step{tcpStep(0, toClient, ack), tcpStep(0, toServer, ack),
			tcpStep(1, toClient, ack)}, []string{"1/2 answered guessed continued"}},
		"port reuse": {afterHandshake(tcpStep(1, toServer, fin), tcpStep(1, toClient, fin), tcpStep(1, toServer, ack),
			tcpStep(2, toServer, syn)), []string{"4/2 answered", "1/0 unanswered"}},
		"repeated reset": {afterHandshake(tcpStep(1, toClient, rst), tcpStep(3, toClient, rst)),
			[]string{"2/3 answered"}},
		"half closed": {afterHandshake(tcpStep(1, toServer, fin), tcpStep(90, toClient, ack)),
			[]string{"3/2 answered"}},
		"timeout": {afterHandshake(tcpStep(120, toServer, ack), tcpStep(121, toClient, ack),
			tcpStep(400, toServer, ack)), []string{"3/1 answered", "0/1 answered continued", "1/0 answered continued"}},
		"idle timeout": {afterHandshake(tcpStep(301, toServer, ack)),
			[]string{"2/1 answered", "1/0 unanswered guessed"}},
		"slightly out of order": {afterHandshake(tcpStep(9, toServer, ack), tcpStep(8, toClient, ack)),
			[]string{"3/2 answered"}},
		"timestamp jumps backward": {[]step{{500, makeUDPPacket(toServer)}, {0, makeUDPPacket(toServer)}},
			[]string{"1/0 unanswered", "1/0 unanswered"}},
		"outlier timestamp": {afterHandshake(step{1e8, makeUDPPacket(toServer)}, tcpStep(1, toServer, ack),
			tcpStep(1, toClient, ack)), []string{"3/2 answered", "1/0 unanswered"}},
		"continued UDP": {[]step{{0, makeUDPPacket(toServer)}, {100, makeUDPPacket(toClient)},
			{150, makeUDPPacket(toClient)}, {300, makeUDPPacket(toServer)}},
			[]string{"1/1 answered", "0/1 answered continued", "1/0 unanswered"}},
		"UDP captured midstream": {[]step{{0, makeUDPPacket(toClient)}, {0, makeUDPPacket(toServer)}},
			[]string{"1/1 answered guessed"}},
		"UDP reflection": {[]step{{0, makeUDPPacket(toClient)}, {0, makeUDPPacket(toClient)}},
			[]string{"2/0 unanswered reversed"}},
		"pings and an error": {
			[]step{{0, makeICMPPacket(toClient, packet.EchoReply, 1)}, {0, makeICMPPacket(toServer, packet.EchoRequest, 1)},
				{0, makeICMPPacket(toServer, packet.EchoRequest, 0)}, {0, makeICMPPacket(toClient, 0, 0)}},
			[]string{"1/1 answered", "1/0 unanswered", "1/0 unknown reversed"},
		},
	} {
		for _, withTicks := range []bool{false, true} {
			fixture := newMeterFixture(0)
			for _, current := range testCase.steps {
				if withTicks && name != "outlier timestamp" {
					fixture.Tick(epoch + int64(current.seconds*time.Second))
				}
				fixture.addPacket(current.seconds*time.Second, current.packet)
			}
			if actual := fixture.describeFlows(); !cmp.Equal(actual, testCase.expected) {
				t.Errorf("%s, ticking %t: %q, expected %q", name, withTicks, actual, testCase.expected)
			}
		}
	}
}

func TestTickEmitsFlowAfterActiveTimeout(t *testing.T) {
	fixture := newMeterFixture(0)
	fixture.addPacket(0, makeUDPPacket(toServer))
	fixture.Tick(epoch + ActiveTimeout)
	if len(fixture.flows) != 0 {
		t.Fatal("flow emitted before ActiveTimeout")
	}
	fixture.Tick(epoch + ActiveTimeout + 1)
	if len(fixture.flows) != 1 || fixture.connections.size != 0 {
		t.Fatalf("%d flows and %d connections, expected 1 and 0", len(fixture.flows), fixture.connections.size)
	}
}

func TestPacketsWithoutTimestamps(t *testing.T) {
	fixture := newMeterFixture(0)
	pkt := makeUDPPacket(toServer)
	fixture.Add(&pkt, -1, 1)
	fixture.Add(&pkt, -1, 2)
	fixture.Flush()
	if len(fixture.flows) != 1 || fixture.flows[0].Traits&(flow.HasTime|flow.HasDuration) != 0 || fixture.flows[0].Start != 0 {
		t.Errorf("flows %+v", fixture.flows)
	}
}

func (b *meterFixture) addFrames(t *testing.T, frames ...[]byte) {
	t.Helper()
	for _, frame := range frames {
		var pkt packet.Packet
		if status := pkt.Decode(packet.Ethernet, frame, len(frame)); status != packet.OK {
			t.Fatal(status)
		}
		b.addPacket(0, pkt)
	}
}

func TestFragments(t *testing.T) {
	unfragmentedBytes := packettest.BuildUDPFrame("10.0.0.9:40000", "10.0.0.2:53", make([]byte, 3000))
	fragments := packettest.BuildFragments(unfragmentedBytes, 1, 1480)
	encapsulatedBytes := packettest.BuildUDPFrame("192.0.2.1:5", "192.0.2.2:4789",
		append([]byte{8, 0, 0, 0, 0, 0, 1, 0}, unfragmentedBytes...))
	outer := packettest.BuildFragments(encapsulatedBytes, 2, 1480)
	for name, testCase := range map[string]struct {
		frames   [][]byte
		expected string
	}{
		"in order":          {fragments, "port 53 known true, 3 packets, 3068 bytes"},
		"last first":        {[][]byte{fragments[2], fragments[1], fragments[0]}, "port 53 known true, 3 packets, 3068 bytes"},
		"without the first": {fragments[1:], "port 0 known false, 2 packets, 1568 bytes"},
		"of a tunnel":       {[][]byte{outer[1], outer[0], outer[2]}, "port 53 known true, 1 packets, 3028 bytes"},
	} {
		fixture := newMeterFixture(0)
		fixture.addFrames(t, testCase.frames...)
		fixture.Flush()
		record := fixture.flows[0]
		actual := fmt.Sprintf("port %d known %t, %d packets, %d bytes", record.DstPort, record.HasTraits(flow.HasPorts),
			record.SrcPackets, record.SrcBytes)
		if len(fixture.flows) != 1 || actual != testCase.expected {
			t.Errorf("%s: %d flows, the first with %s", name, len(fixture.flows), actual)
		}
	}
}

func TestPendingFragmentsAreBounded(t *testing.T) {
	fixture := newMeterFixture(0)
	pkt := addressPacket(toServer, packet.Packet{Proto: flow.UDP, FragmentOffset: 8, PayloadLength: 8})
	for i := range uint64(2 * maxFragments) {
		pkt.DatagramID = 1 + i/8
		fixture.addPacket(0, pkt)
	}
	fixture.processBatch()
	if entryCount := len(fixture.fragments.datagrams) + fixture.fragments.pendingCount; entryCount > maxFragments+1 {
		t.Errorf("%d entries exceed maxFragments", entryCount)
	}
	fixture.Flush()
	if fixture.flows[0].SrcPackets != 2*maxFragments {
		t.Errorf("%d fragments were counted", fixture.flows[0].SrcPackets)
	}
}

// For any traffic, tick timing and capacity, each packet is counted in exactly one flow.
func TestNoPacketIsLost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		capacity := rapid.IntRange(1, 6).Draw(t, "capacity")
		boundedFixture := newMeterFixture(capacity)
		unboundedFixture := newMeterFixture(0)
		withTicks := newMeterFixture(0)
		var timestamp time.Duration
		var bytes uint64
		for range rapid.IntRange(1, 200).Draw(t, "packets") {
			timestamp += rapid.SampledFrom([]time.Duration{0, 0, 0, 1, 4, 11, 61, 121, 301}).Draw(t, "gap") * time.Second
			flags := rapid.SampledFrom([]flow.TCPFlags{ack, ack, ack, syn, synAck, fin, rst}).Draw(t, "flags")
			pkt := makeTCPPacket(rapid.Bool().Draw(t, "forward"), flags, rapid.Uint32Range(0, 9).Draw(t, "payload"))
			if rapid.Bool().Draw(t, "udp") {
				pkt = makeUDPPacket(pkt.Src == clientAddr)
			}
			pkt.SegmentID = rapid.Uint64Range(0, 3).Draw(t, "segment")
			bytes += uint64(pkt.Length)
			withTicks.Tick(epoch + int64(timestamp))
			for _, fixture := range []*meterFixture{boundedFixture, unboundedFixture, withTicks} {
				fixture.addPacket(timestamp, pkt)
			}
			boundedFixture.processBatch()
			if boundedFixture.connections.size > capacity {
				t.Fatalf("%d connections", boundedFixture.connections.size)
			}
		}
		if diff := cmp.Diff(unboundedFixture.describeFlows(), withTicks.describeFlows()); diff != "" ||
			!cmp.Equal(unboundedFixture.flows, withTicks.flows) {
			t.Fatal("ticks changed the flows", diff)
		}
		boundedFixture.Flush()
		for _, fixture := range []*meterFixture{boundedFixture, unboundedFixture} {
			missingPackets := uint64(fixture.frameCount)
			missingBytes := bytes
			for _, record := range fixture.flows {
				missingPackets -= record.Packets()
				missingBytes -= record.Bytes()
			}
			if missingPackets != 0 || missingBytes != 0 || fixture.connections.size != 0 {
				t.Fatalf("%d packets and %d bytes are missing", missingPackets, missingBytes)
			}
		}
	})
}

func TestSteadyTrafficAllocatesNothing(t *testing.T) {
	meter := New(0, func(*flow.Flow, []float32) {})
	timestamp := epoch
	packets := []packet.Packet{makeTCPPacket(toServer, syn, 0), makeTCPPacket(toClient, synAck, 0),
		makeTCPPacket(toServer, ack, 50), makeTCPPacket(toClient, rst, 0), makeUDPPacket(toServer)}
	if allocations := testing.AllocsPerRun(1000, func() {
		for i := range packets {
			timestamp += int64(time.Second)
			meter.Add(&packets[i], timestamp, 1)
		}
	}); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
