package meter

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/input/packet"
)

const (
	// fragmentTimeout is Linux's default reassembly timeout.
	fragmentTimeout = int64(30 * time.Second)
	// maxFragments limits the number of tracked datagrams plus pending fragments.
	maxFragments = 1 << 16
)

// fragmentTable gives trailing fragments the ports of their first fragment. It does not
// reassemble: each fragment counts as one packet.
type fragmentTable struct {
	datagrams    map[uint64]*datagram
	order        []*datagram // oldest first
	pendingCount int
}

type datagram struct {
	id       uint64
	deadline int64
	// firstFragment is valid if hasFirstFragment is set.
	firstFragment    packet.Packet
	hasFirstFragment bool
	// isTunnel marks a tunnel's outer datagram. The full inner packet was counted with the first
	// fragment, so trailing fragments are ignored.
	isTunnel bool
	// pendingFragments holds the trailing fragments that arrived before the first.
	pendingFragments []packetEntry
}

func (f *fragmentTable) hasExpired(now int64) bool {
	return len(f.order) > 0 && f.order[0].deadline < now
}

func (m *Meter) addFragment(entry *packetEntry) {
	pkt := &entry.packet
	timestamp := entry.timestamp
	if pkt.OuterDatagramID != 0 {
		state := m.findOrAddDatagram(pkt.OuterDatagramID, timestamp)
		m.fragments.pendingCount -= len(state.pendingFragments)
		state.hasFirstFragment = true
		state.isTunnel = true
		state.pendingFragments = nil
	}
	if pkt.DatagramID == 0 {
		m.countPacket(entry)
		return
	}
	state := m.findOrAddDatagram(pkt.DatagramID, timestamp)
	switch {
	case pkt.FragmentOffset == 0:
		state.firstFragment = entry.packet
		state.hasFirstFragment = true
		state.isTunnel = false
		m.countPacket(entry)
		m.flushPendingFragments(state)
	case !state.hasFirstFragment:
		state.pendingFragments = append(state.pendingFragments, *entry)
		m.fragments.pendingCount++
	case !state.isTunnel:
		m.countTrailingFragment(state, entry)
	}
}

// findOrAddDatagram returns the state of the datagram with id, creating it if needed.
func (m *Meter) findOrAddDatagram(id uint64, timestamp int64) *datagram {
	table := &m.fragments
	for len(table.order)+table.pendingCount >= maxFragments {
		m.evictOldestDatagram()
	}
	state := table.datagrams[id]
	if state == nil {
		if table.datagrams == nil {
			table.datagrams = make(map[uint64]*datagram)
		}
		state = &datagram{id: id, deadline: max(m.clock, timestamp) + fragmentTimeout}
		table.datagrams[id] = state
		table.order = append(table.order, state)
	}
	return state
}

// evictOldestDatagram removes the oldest datagram and counts its pending fragments without
// ports.
func (m *Meter) evictOldestDatagram() {
	table := &m.fragments
	state := table.order[0]
	table.order[0] = nil
	table.order = table.order[1:]
	delete(table.datagrams, state.id)
	m.flushPendingFragments(state)
}

func (m *Meter) flushPendingFragments(state *datagram) {
	for i := range state.pendingFragments {
		m.countTrailingFragment(state, &state.pendingFragments[i])
	}
	m.fragments.pendingCount -= len(state.pendingFragments)
	state.pendingFragments = nil
}

func (m *Meter) countTrailingFragment(state *datagram, entry *packetEntry) {
	pkt := &entry.packet
	if state.hasFirstFragment {
		pkt.Proto = state.firstFragment.Proto
		pkt.SrcPort = state.firstFragment.SrcPort
		pkt.DstPort = state.firstFragment.DstPort
		pkt.Echo = state.firstFragment.Echo
		pkt.EchoID = state.firstFragment.EchoID
		m.computeKey(entry)
	}
	m.countPacket(entry)
}
