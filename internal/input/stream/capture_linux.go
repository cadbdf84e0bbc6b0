package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/gopacket/gopacket/afpacket"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/dissect"
	"github.com/flowsieve/flowsieve/internal/input/meter"
	"github.com/flowsieve/flowsieve/internal/input/packet"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

const (
	// snapLength covers the headers of a packet inside several tunnels.
	snapLength = 384
	// The kernel's ring has ringBlockCount blocks of 512 KiB, which hold at least 140,000 packets.
	ringBlockCount = 128
	// ringDelay exceeds the time for which the kernel holds a partly filled block.
	ringDelay = 250 * time.Millisecond
	// maxQueuedBatches lets metering continue while the sink is blocked.
	maxQueuedBatches = 16
	// flushInterval is the time between deliveries of partial batches.
	flushInterval = time.Second
)

// interfaceCapture is the feed of one network interface.
type interfaceCapture struct {
	name       string
	names      *flow.Names
	blockCount int

	// ring is nil while the interface is down. lastDropCount is its last observed drop counter.
	ring          *afpacket.TPacket
	link          packet.LinkType
	lastDropCount uint32
}

func (s *Set) openInterfaces() error {
	for _, name := range s.settings.Interfaces {
		capture := &interfaceCapture{name: name, names: s.options.Names, blockCount: ringBlockCount}
		if err := capture.open(); err != nil {
			return fmt.Errorf("--interface %s: %w", name, err)
		}
		s.addFeed(name, KindInterface).listener = capture
	}
	return nil
}

func (t *interfaceCapture) open() error {
	device, err := net.InterfaceByName(t.name)
	if err != nil {
		return fmt.Errorf("no such interface; available interfaces: %s", listInterfaceNames())
	}
	if device.Flags&net.FlagUp == 0 {
		return fmt.Errorf("the interface is down; bring it up with: ip link set %s up", t.name)
	}
	// For non-Ethernet links, such as tunnels, SocketDgram makes the kernel strip the link header.
	const ethernetAddressLength = 6
	link := packet.Raw
	socket := afpacket.SocketDgram
	if len(device.HardwareAddr) == ethernetAddressLength || device.Flags&net.FlagLoopback != 0 {
		link = packet.Ethernet
		socket = afpacket.SocketRaw
	}
	ring, err := afpacket.NewTPacket(afpacket.OptInterface(t.name), socket, afpacket.TPacketVersion3,
		afpacket.OptNumBlocks(t.blockCount),
		afpacket.OptPollTimeout(ringDelay), afpacket.OptAddVLANHeader(link == packet.Ethernet))
	if errors.Is(err, os.ErrPermission) {
		return errors.New("capture requires CAP_NET_RAW; grant it with setcap cap_net_raw+ep or in the service configuration")
	} else if err != nil {
		return err
	}
	filter, err := bpf.Assemble(captureFilter)
	err = cmp.Or(err, ring.SetBPF(filter), ring.SetPromiscuous(true))
	if err != nil {
		ring.Close()
		return err
	}
	t.ring = ring
	t.link = link
	t.lastDropCount = 0
	return nil
}

// captureFilter keeps the first snapLength bytes of each packet. A loopback interface shows each
// packet as both outgoing and incoming, so the filter drops the outgoing copy.
var captureFilter = []bpf.Instruction{
	bpf.LoadExtension{Num: bpf.ExtLinkLayerType},
	bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: unix.ARPHRD_LOOPBACK, SkipTrue: 2},
	bpf.LoadExtension{Num: bpf.ExtType},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.PACKET_OUTGOING, SkipTrue: 1},
	bpf.RetConstant{Val: snapLength},
	bpf.RetConstant{Val: 0},
}

func listInterfaceNames() string {
	devices, _ := net.Interfaces() // the names only supplement an error message
	names := make([]string, len(devices))
	for i := range devices {
		names[i] = devices[i].Name
	}
	return strings.Join(names, ", ")
}

func (t *interfaceCapture) Close() error {
	if t.ring != nil {
		t.ring.Close()
		t.ring = nil
	}
	return nil
}

func (t *interfaceCapture) run(ctx context.Context, feedStatus *status) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	loop := &captureLoop{
		interfaceCapture: t,
		status:           feedStatus,
		output:           new(source.Output),
		readyBatches:     make(chan *source.Output, maxQueuedBatches),
		freeBatches:      make(chan *source.Output, 1),
	}
	go loop.run(ctx)
	for output := range loop.readyBatches {
		err = cmp.Or(err, deliverOutput(feedStatus, output, t.names, len(loop.readyBatches) == 0))
		if err != nil {
			cancel()
		}
		select {
		case loop.freeBatches <- output:
		default:
		}
	}
	return err
}

// captureLoop meters an interface's packets into batches of flows. It blocks while readyBatches
// is full, and the kernel then drops and counts packets.
type captureLoop struct {
	*interfaceCapture
	status                    *status
	meter                     *meter.Meter
	output                    *source.Output
	readyBatches, freeBatches chan *source.Output
	packet                    packet.Packet
	dissector                 dissect.Dissector
	frameCount                int64
}

func (m *captureLoop) run(ctx context.Context) {
	defer close(m.readyBatches)
	observer := m.names.Assets.Pin(flow.Asset{Interface: m.name})
	m.meter = meter.New(0, func(record *flow.Flow, row []float32) {
		m.output.Flows = append(m.output.Flows, *record)
		m.output.Values = append(m.output.Values, row...)
		m.output.Flows[len(m.output.Flows)-1].Observer = observer
		if m.output.IsFull() {
			m.sendBatch()
		}
	})
	for ctx.Err() == nil {
		err := m.readUntil(time.Now().Add(flushInterval))
		m.status.setError(err)
		if err != nil {
			m.meter.Tick(time.Now().UnixNano())
			time.Sleep(ringDelay)
		}
		m.sendBatch()
	}
	_ = m.readUntil(time.Now()) // drain the ring; an error is irrelevant at shutdown
	m.meter.Flush()
	m.sendBatch()
}

// readUntil meters packets until one has a timestamp after end. It also returns if the system
// clock is set back.
func (m *captureLoop) readUntil(end time.Time) error {
	if m.ring == nil {
		if err := m.open(); err != nil {
			return err
		}
	}
	const clockCheckInterval = 1024
	for draining := false; ; {
		data, info, err := m.ring.ZeroCopyReadPacketData()
		switch {
		case errors.Is(err, afpacket.ErrTimeout):
			m.meter.Tick(time.Now().Add(-ringDelay).UnixNano())
			m.countDrops()
			if time.Now().After(end) {
				return nil
			}
			continue
		case err != nil && !draining: // the kernel has not released the last block yet
			draining = true
			time.Sleep(ringDelay)
			continue
		case err != nil:
			m.countDrops()
			m.Close()
			return errors.New("the interface went down or was removed")
		}
		m.addFrame(data, info.Length, info.Timestamp.UnixNano())
		if info.Timestamp.After(end) || m.frameCount%clockCheckInterval == 0 && time.Since(end) > flushInterval {
			m.meter.Tick(info.Timestamp.UnixNano())
			m.countDrops()
			return nil
		}
	}
}

func (m *captureLoop) addFrame(data []byte, length int, timestamp int64) {
	m.frameCount++
	switch status := m.packet.Decode(m.link, data, length); status {
	case packet.OK:
		m.output.NameRecords = m.dissector.AppendNames(m.output.NameRecords, &m.packet, timestamp, m.frameCount)
		m.meter.Add(&m.packet, timestamp, m.frameCount)
	case packet.NotIP:
		m.output.CountIgnored(status.String(), 1)
	default:
		m.output.SkipMalformed(m.frameCount, status.String(), "", nil)
	}
}

func (m *captureLoop) countDrops() {
	if _, counts, err := m.ring.SocketStats(); err == nil {
		m.status.countDropped(uint64(uint32(counts.Drops()) - m.lastDropCount))
		m.lastDropCount = uint32(counts.Drops())
	}
}

func (m *captureLoop) sendBatch() {
	if len(m.output.Flows)+len(m.output.NameRecords)+len(m.output.Skipped) == 0 {
		return
	}
	if m.meter.EvictedCount() > 0 {
		m.output.AddNote("The flow table reached its capacity, so flows were emitted early. " +
			"No packet was lost, but a connection may appear as several flows.")
	}
	m.output.Schema = meter.Schema
	m.readyBatches <- m.output
	select {
	case m.output = <-m.freeBatches:
	default:
		m.output = new(source.Output)
	}
}
