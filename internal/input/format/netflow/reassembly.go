package netflow

import (
	"net/netip"
	"slices"

	"github.com/flowsieve/flowsieve/internal/input/packet"
)

const (
	// maxPartialDatagrams limits the number of datagrams being reassembled.
	maxPartialDatagrams = 64
	udpHeaderSize       = 8
)

// partialDatagram is the received prefix of a fragmented datagram. Only in-order fragments are
// reassembled; those after a gap are counted as skipped.
type partialDatagram struct {
	id          uint64
	sender      netip.AddrPort
	arrivalTime int64
	data        []byte
}

func (r *reader) addFragment(decodedPacket *packet.Packet, arrivalTime int64) {
	if decodedPacket.FragmentOffset == 0 {
		if len(r.partialDatagrams) == maxPartialDatagrams {
			r.flushPartial(0)
		}
		r.partialDatagrams = append(r.partialDatagrams, partialDatagram{
			id:          decodedPacket.DatagramID,
			sender:      getSender(decodedPacket),
			arrivalTime: arrivalTime,
			data:        slices.Clone(decodedPacket.Data),
		})
		return
	}
	index := slices.IndexFunc(r.partialDatagrams, func(datagram partialDatagram) bool {
		return datagram.id == decodedPacket.DatagramID && udpHeaderSize+len(datagram.data) == int(decodedPacket.FragmentOffset)
	})
	if index < 0 {
		r.output.CountIgnored("fragment out of order", 1)
		return
	}
	r.partialDatagrams[index].data = append(r.partialDatagrams[index].data, decodedPacket.Data...)
	if !decodedPacket.MoreFragments {
		r.flushPartial(index)
	}
}

// flushPartial decodes the received prefix of the partial datagram at index, and removes it.
func (r *reader) flushPartial(index int) {
	datagram := r.partialDatagrams[index]
	r.partialDatagrams = slices.Delete(r.partialDatagrams, index, index+1)
	r.decodeDatagram(datagram.sender, datagram.arrivalTime, datagram.data)
}

// flushAllPartials decodes and removes every partial datagram.
func (r *reader) flushAllPartials() {
	for len(r.partialDatagrams) > 0 {
		r.flushPartial(0)
	}
}
