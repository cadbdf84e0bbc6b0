package segment

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/hashprobe"

	"github.com/flowsieve/flowsieve/internal/base/radix"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// maxTableLoad is the load factor of the hash tables.
const maxTableLoad = 0.6

// rowOrder is the order of a segment's flows: by client, server and server port, and then as they were given.
type rowOrder struct {
	// Each key packs the ranks of the client and the server, and the port.
	rows []radix.Entry
	// clients and servers hold the distinct addresses, by rank.
	clients, servers []flow.Addr
	clientShift      int
}

const portBits = 16

func sortFlows(flows []flow.Flow) *rowOrder {
	order := &rowOrder{rows: make([]radix.Entry, len(flows))}
	var clientRanks, serverRanks []int32
	order.clients, clientRanks = rankAddresses(flows, &column.Column{Kind: column.SrcAddr})
	order.servers, serverRanks = rankAddresses(flows, &column.Column{Kind: column.DstAddr})
	order.clientShift = portBits + bits.Len(uint(len(order.servers)))
	for i := range flows {
		key := uint64(clientRanks[i])<<order.clientShift | uint64(serverRanks[i])<<portBits | uint64(flows[i].DstPort)
		order.rows[i] = radix.Entry{Key: key, Index: int32(i)}
	}
	radix.Sort(order.rows)
	return order
}

func (o *rowOrder) getClientRank(row radix.Entry) int64 { return int64(row.Key >> o.clientShift) }

func (o *rowOrder) getServerRank(row radix.Entry) int64 {
	return int64(row.Key & (1<<o.clientShift - 1) >> portBits)
}

// rankAddresses returns the distinct values of an address column in ascending order, and the index in them of each flow's value.
func rankAddresses(flows []flow.Flow, spec *column.Column) (addresses []flow.Addr, ranks []int32) {
	const chunkSize = 256
	var keys [chunkSize][16]byte
	var distinct []flow.Addr
	table := hashprobe.NewUint128Table(len(flows)/16, maxTableLoad)
	ranks = make([]int32, len(flows))
	for start := 0; start < len(flows); start += chunkSize {
		ids := ranks[start:min(start+chunkSize, len(flows))]
		for i := range ids {
			keys[i] = *spec.Address(&flows[start+i])
		}
		table.Probe(keys[:len(ids)], ids)
		for i, id := range ids {
			if int(id) == len(distinct) {
				distinct = append(distinct, keys[i])
			}
		}
	}
	rankByID := make([]int32, len(distinct))
	addresses = slices.Grow(addresses, len(distinct))
	for rank, entry := range sortAddresses(distinct) {
		rankByID[entry.Index] = int32(rank)
		addresses = append(addresses, distinct[entry.Index])
	}
	for i, id := range ranks {
		ranks[i] = rankByID[id]
	}
	return addresses, ranks
}

// sortAddresses returns the indexes of addresses in ascending order. It sorts by the low half, and then by the high half.
func sortAddresses(addresses []flow.Addr) []radix.Entry {
	entries := make([]radix.Entry, len(addresses))
	for i := range entries {
		entries[i] = radix.Entry{Key: binary.BigEndian.Uint64(addresses[i][8:]), Index: int32(i)}
	}
	radix.Sort(entries)
	for i, entry := range entries {
		entries[i].Key = binary.BigEndian.Uint64(addresses[entry.Index][:8])
	}
	radix.Sort(entries)
	return entries
}
