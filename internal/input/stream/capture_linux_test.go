package stream

import (
	"net"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/testutil/netns"
)

// openCaptureIn opens a capture on device in namespace, with a ring of blockCount blocks.
func openCaptureIn(t *testing.T, namespace *netns.Namespace, device string, blockCount int) *Set {
	set := openSet(t, Settings{})
	set.options = source.Options{Names: new(flow.Names)}
	capture := &interfaceCapture{name: device, names: set.options.Names, blockCount: blockCount}
	namespace.Do(capture.open)
	set.addFeed(device, KindInterface).listener = capture
	return set
}

func TestConnectionsOnAVethPairBecomeFlows(t *testing.T) {
	link := netns.NewLink(t)
	running := startSet(t, openCaptureIn(t, link.Near, netns.Device, ringBlockCount))
	const connections, size = 5, 200_000
	port := netns.Upload(link.Far, link.Near, netns.NearIP, connections, size)
	running.stop()
	flowCount := 0
	for _, record := range running.flows {
		if record.DstPort != port {
			continue
		}
		flowCount++
		if record.Src.IP().String() != netns.FarIP || record.Outcome != flow.Answered || record.SrcBytes < size ||
			record.SrcBytes > 2*size {
			t.Errorf("a flow is %+v", record)
		}
	}
	if flowCount != connections {
		t.Errorf("%d connections gave %d flows; health: %+v", connections, flowCount, running.Health())
	}
}

func TestEveryPacketOnLoopbackIsMeteredOnceOrCountedAsDropped(t *testing.T) {
	namespace := netns.NewNamespace(t)
	set := openCaptureIn(t, namespace, "lo", 1)
	const sentCount = 10_000
	namespace.Do(func() error {
		conn, err := net.ListenPacket("udp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer conn.Close()
		for i := 0; i < sentCount && err == nil; i++ {
			_, err = conn.WriteTo([]byte("hello"), conn.LocalAddr())
		}
		return err
	})
	running := startSet(t, set)
	running.stop()
	if dropped := running.Health()[0].DroppedCount; dropped == 0 || dropped == sentCount ||
		sumPackets(running.flows)+dropped != sentCount {
		t.Errorf("of %d packets, %d were metered and %d dropped", sentCount, sumPackets(running.flows), dropped)
	}
}
