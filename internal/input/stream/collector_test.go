package stream

import (
	"bytes"
	"encoding/binary"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/packet"
	"github.com/flowsieve/flowsieve/internal/input/pcap"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/testutil/sample"
)

const recordsPerDatagram = 30

// buildNetflow5Datagram returns the datagram at index number of an exporter's sequence.
func buildNetflow5Datagram(number int) []byte {
	const headerSize, recordSize = 24, 48
	payload := make([]byte, headerSize+recordsPerDatagram*recordSize)
	copy(payload, []byte{0, 5, 0, recordsPerDatagram})
	binary.BigEndian.PutUint32(payload[8:], firstSecond)
	binary.BigEndian.PutUint32(payload[16:], uint32(number*recordsPerDatagram))
	for i := range recordsPerDatagram {
		recordBytes := payload[headerSize+i*recordSize:]
		copy(recordBytes, []byte{10, 0, 0, 1, 10, 0, 0, 2})
		binary.BigEndian.PutUint32(recordBytes[16:], 1)
		binary.BigEndian.PutUint32(recordBytes[20:], uint32(number*recordsPerDatagram+i+1))
		recordBytes[38] = 17
	}
	return payload
}

func newExporter(t *testing.T, set *Set) func([]byte) {
	conn, err := net.Dial("udp", set.Health()[0].Address)
	requireNoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return func(datagram []byte) {
		_, err := conn.Write(datagram)
		requireNoError(t, err)
	}
}

func TestDatagramsAreDeliveredOrCounted(t *testing.T) {
	running := startSet(t, openSet(t, Settings{Netflow: []string{"127.0.0.1:0"}}))
	send := newExporter(t, running.Set)
	send([]byte("hello"))
	send(buildNetflow5Datagram(0)[:100])
	for number := range 10 {
		send(buildNetflow5Datagram(number))
	}
	waitUntil(t, "the flows are delivered", func() bool { return running.Health()[0].RecordCount == 10*recordsPerDatagram+1 })
	running.stop()
	if running.Health()[0].SkippedCounts["not NetFlow, IPFIX or sFlow"] != 1 ||
		running.Health()[0].SkippedCounts["datagram cut short"] != 1 {
		t.Errorf("skipped: %v", running.Health()[0].SkippedCounts)
	}
	if file := running.options.Names.Files.Get(running.flows[0].File); file != "127.0.0.1:0" {
		t.Errorf("the flows are from %q", file)
	}
}

func TestCollectorMatchesCaptureReader(t *testing.T) {
	for _, format := range []string{"netflow", "ipfix", "sflow"} {
		paths, err := filepath.Glob(filepath.Join(sample.Path(t, "formats/"+format), "*"))
		requireNoError(t, err)
		options := source.Options{Formats: registry.All(), Names: new(flow.Names), FormatName: "netflow"}
		results, err := source.Read(t.Context(), paths[:1], options, func(*flow.Batch) error { return nil })
		requireNoError(t, err)
		capture, err := os.ReadFile(paths[0])
		requireNoError(t, err)
		frames, err := pcap.NewReader(bytes.NewReader(capture))
		requireNoError(t, err)

		running := startSet(t, openSet(t, Settings{Netflow: []string{"127.0.0.1:0"}}))
		send := newExporter(t, running.Set)
		var decodedPacket packet.Packet
		for frame, err := frames.Next(); err == nil; frame, err = frames.Next() {
			if decodedPacket.Decode(frame.Link, frame.Data, frame.Length) == packet.OK {
				send(decodedPacket.Data)
			}
		}
		waitUntil(t, paths[0]+" is fully delivered", func() bool { return running.Health()[0].RecordCount == results[0].Records })
		running.stop()
		if len(running.flows) == 0 || sumPackets(running.flows) != results[0].Packets {
			t.Errorf("%s gave %d packets, expected %d", paths[0], sumPackets(running.flows), results[0].Packets)
		}
	}
}

func TestOverloadIsCounted(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the kernel does not count a socket's drops")
	}
	set := openSet(t, Settings{Netflow: []string{"127.0.0.1:0"}})
	listener := set.feeds[0].listener.(*collector)
	listener.capacity = 20_000
	requireNoError(t, listener.SetReadBuffer(100_000))
	send := newExporter(t, set)
	const sentCount = 500 // enough to overflow the socket buffer and then the queue
	for number := range sentCount {
		send(buildNetflow5Datagram(number))
	}
	running := startSet(t, set)
	waitUntil(t, "every datagram is delivered or dropped", func() bool {
		health := running.Health()[0]
		return health.DroppedCount > 0 && health.RecordCount > 0 &&
			health.RecordCount/recordsPerDatagram+health.DroppedCount == sentCount
	})
}
