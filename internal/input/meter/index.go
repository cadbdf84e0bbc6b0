package meter

import (
	"hash/maphash"
	"unsafe"
)

// connectionIndex maps keys to connections. It is an open-addressing table instead of a map so
// that many lookups can be prefetched together. Its seed is random, but no result depends on
// slot order.
type connectionIndex struct {
	seed  maphash.Seed
	slots []slot // the length is a power of two, and the load factor is at most 1/2
	size  int
}

type slot struct {
	hash       uint64
	connection *connection
}

func newConnectionIndex() connectionIndex {
	return connectionIndex{seed: maphash.MakeSeed(), slots: make([]slot, 256)}
}

func (x *connectionIndex) hash(key *connectionKey) uint64 { return maphash.Comparable(x.seed, *key) }

func (x *connectionIndex) mask() uint64 { return uint64(len(x.slots) - 1) }

// probe returns the first slot at or after slotIndex that is empty or has hash.
func (x *connectionIndex) probe(slotIndex, hash uint64) uint64 {
	for slotIndex &= x.mask(); x.slots[slotIndex].connection != nil && x.slots[slotIndex].hash != hash; {
		slotIndex = (slotIndex + 1) & x.mask()
	}
	return slotIndex
}

// findSlot returns the slot of key, or the empty slot where it would be inserted.
func (x *connectionIndex) findSlot(key *connectionKey, hash uint64) uint64 {
	slotIndex := x.probe(hash, hash)
	for conn := x.slots[slotIndex].connection; conn != nil && conn.key != *key; conn = x.slots[slotIndex].connection {
		slotIndex = x.probe(slotIndex+1, hash)
	}
	return slotIndex
}

func (x *connectionIndex) find(key *connectionKey, hash uint64) *connection {
	return x.slots[x.findSlot(key, hash)].connection
}

// insert adds conn, whose key must not be present.
func (x *connectionIndex) insert(conn *connection, hash uint64) {
	x.size++
	if x.size > len(x.slots)/2 {
		oldSlots := x.slots
		x.slots = make([]slot, 2*len(oldSlots))
		for _, oldSlot := range oldSlots {
			if oldSlot.connection != nil {
				x.slots[x.findSlot(&oldSlot.connection.key, oldSlot.hash)] = oldSlot
			}
		}
	}
	x.slots[x.findSlot(&conn.key, hash)] = slot{hash, conn}
}

// remove deletes conn by backward-shift deletion.
func (x *connectionIndex) remove(conn *connection) {
	vacant := x.findSlot(&conn.key, x.hash(&conn.key))
	mask := x.mask()
	for i := (vacant + 1) & mask; x.slots[i].connection != nil; i = (i + 1) & mask {
		if (i-x.slots[i].hash)&mask >= (i-vacant)&mask {
			x.slots[vacant] = x.slots[i]
			vacant = i
		}
	}
	x.slots[vacant] = slot{}
	x.size--
}

// prefetch loads what a group of packets will need. A busy table is far larger
// than the cache, and loads that do not depend on each other wait together
// instead of in turn. The result is of no use but to keep the loads alive.
//
//go:noinline
func (x *connectionIndex) prefetch(batch []packetEntry) (sum uint64) {
	for i := range batch {
		sum += x.slots[batch[i].hash&x.mask()].hash
	}
	var found [packetBatchSize]*connection
	for i := range batch {
		found[i] = x.slots[x.probe(batch[i].hash, batch[i].hash)].connection
	}
	const cacheLineSize = 64
	for _, conn := range found[:len(batch)] {
		if conn != nil {
			memory := (*[unsafe.Sizeof(*conn)]byte)(unsafe.Pointer(conn))
			for i := 0; i < len(memory); i += cacheLineSize {
				sum += uint64(memory[i])
			}
		}
	}
	return sum
}
