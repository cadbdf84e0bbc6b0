package aggregate

import (
	"cmp"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/base/radix"
)

// Order is the total that groups are sorted by.
type Order string

// The orders. Counters and LastSeen sort in descending order, and FirstSeen in ascending order.
const (
	ByBytes     Order = "bytes"
	ByPackets   Order = "packets"
	ByFlows     Order = "flows"
	ByFirstSeen Order = "first_seen"
	ByLastSeen  Order = "last_seen"
)

// ListOrders returns all orders. The first is the default.
func ListOrders() []Order { return []Order{ByBytes, ByPackets, ByFlows, ByFirstSeen, ByLastSeen} }

// ParseOrder returns the order called name.
func ParseOrder(name string) (Order, error) {
	return configfile.ParseChoice(name, "a sort order", ListOrders())
}

// Key returns a number that ascends in the order o. Totals with equal keys are tied.
func (o Order) Key(t *Totals) uint64 {
	switch o {
	case ByPackets:
		return ^t.Packets
	case ByFlows:
		return ^t.Flows
	case ByFirstSeen:
		return radix.SignedKey(t.FirstSeen)
	case ByLastSeen:
		return ^radix.SignedKey(t.LastSeen)
	default:
		return ^t.Bytes
	}
}

// Compare is negative if a sorts before b. The number of flows breaks a tie in bytes, which an input may lack.
func (o Order) Compare(a, b *Totals) int {
	result := cmp.Compare(o.Key(a), o.Key(b))
	if result == 0 && (o == ByBytes || o == "") {
		return cmp.Compare(b.Flows, a.Flows)
	}
	return result
}
