package meter

import (
	"math/rand/v2"
	"testing"
)

func TestIndexMatchesBuiltinMap(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	index := newConnectionIndex()
	expected := map[connectionKey]*connection{}
	for range 100_000 {
		key := connectionKey{segment: rng.Uint64N(2000)}
		conn := index.find(&key, index.hash(&key))
		if conn != expected[key] || index.size != len(expected) {
			t.Fatalf("found %p among %d, expected %p among %d", conn, index.size, expected[key], len(expected))
		}
		if conn == nil {
			expected[key] = &connection{key: key}
			index.insert(expected[key], index.hash(&key))
		} else {
			delete(expected, key)
			index.remove(conn)
		}
	}
}

func TestIndexHandlesHashCollisions(t *testing.T) {
	index := newConnectionIndex()
	connections := make([]connection, 300)
	for i := range connections {
		connections[i].key.segment = uint64(i)
		index.insert(&connections[i], 250)
	}
	for i := range connections {
		if index.find(&connections[i].key, 250) != &connections[i] {
			t.Fatalf("connection %d not found", i)
		}
	}
}
