package flow

import (
	"sync"
	"sync/atomic"
)

// Registry assigns IDs to distinct values. The zero value of V has ID 0.
type Registry[ID ~uint32, V comparable] struct {
	mu        sync.RWMutex
	ids       map[V]ID
	values    []V
	lifetimes []lifetime
	// freeIDs holds the IDs of expired values.
	freeIDs                    []ID
	generation, insertionCount atomic.Uint64
}

// lifetime says what the next expiry does with a value.
type lifetime uint8

const (
	free lifetime = iota
	expiring
	recentlyAdded
	pinned
)

// Add returns the ID of value, assigning one if value is new. It takes a lock, so hot loops
// should cache the result while Generation is unchanged.
func (r *Registry[ID, V]) Add(value V) ID { return r.add(value, recentlyAdded) }

// Pin is Add for a value that never expires.
func (r *Registry[ID, V]) Pin(value V) ID { return r.add(value, pinned) }

func (r *Registry[ID, V]) add(value V, minLifetime lifetime) ID {
	var zero V
	if value == zero {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	id, isKnown := r.ids[value]
	if !isKnown {
		if r.ids == nil {
			r.ids = make(map[V]ID)
		}
		if lastIndex := len(r.freeIDs) - 1; lastIndex >= 0 {
			id = r.freeIDs[lastIndex]
			r.freeIDs = r.freeIDs[:lastIndex]
		} else {
			r.values = append(r.values, zero)
			r.lifetimes = append(r.lifetimes, free)
			id = ID(len(r.values))
		}
		r.values[id-1] = value
		r.ids[value] = id
		r.insertionCount.Add(1)
	}
	r.lifetimes[id-1] = max(r.lifetimes[id-1], minLifetime)
	return id
}

// Expire removes the values that have not been added since the previous call, and frees their
// IDs for reuse. The caller must ensure that no flow from before that call is still in use.
func (r *Registry[ID, V]) Expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	var zero V
	for i, value := range r.values {
		switch r.lifetimes[i] {
		case recentlyAdded:
			r.lifetimes[i] = expiring
		case expiring:
			delete(r.ids, value)
			r.values[i] = zero
			r.lifetimes[i] = free
			r.freeIDs = append(r.freeIDs, ID(i+1))
		}
	}
	r.generation.Add(1)
}

// Generation counts the calls of Expire.
func (r *Registry[ID, V]) Generation() uint64 { return r.generation.Load() }

// InsertionCount counts the times that an ID has been assigned.
func (r *Registry[ID, V]) InsertionCount() uint64 { return r.insertionCount.Load() }

// Get returns the value with id.
func (r *Registry[ID, V]) Get(id ID) V {
	if id == 0 {
		var zero V
		return zero
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.values[id-1]
}

// Len returns the highest ID, which equals the number of values until some expire.
func (r *Registry[ID, V]) Len() int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.values)
}
