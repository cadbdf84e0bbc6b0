package simulate

import "time"

// eventQueue is a priority queue ordered by time, then by insertion. The heap holds small keys;
// values stay in reusable slots.
type eventQueue[T any] struct {
	heap           []queueKey
	slots          []T
	freeSlots      []int32
	insertionCount uint32
}

type queueKey struct {
	time           time.Duration
	insertionOrder uint32
	slot           int32
}

func (k queueKey) less(other queueKey) bool {
	return k.time < other.time || k.time == other.time && int32(k.insertionOrder-other.insertionOrder) < 0
}

// push returns a slot for the caller to overwrite. The pointer, like that from peek, is valid
// until the next push.
func (q *eventQueue[T]) push(timestamp time.Duration) *T {
	q.insertionCount++
	key := queueKey{timestamp, q.insertionCount, int32(len(q.slots))}
	if freeCount := len(q.freeSlots); freeCount > 0 {
		key.slot = q.freeSlots[freeCount-1]
		q.freeSlots = q.freeSlots[:freeCount-1]
	} else {
		var zero T
		q.slots = append(q.slots, zero)
	}
	i := len(q.heap)
	q.heap = append(q.heap, key)
	for ; i > 0 && key.less(q.heap[(i-1)/2]); i = (i - 1) / 2 {
		q.heap[i] = q.heap[(i-1)/2]
	}
	q.heap[i] = key
	return &q.slots[key.slot]
}

// hasEventBefore reports whether the first value's time is earlier than before.
func (q *eventQueue[T]) hasEventBefore(before time.Duration) bool {
	return len(q.heap) > 0 && q.heap[0].time < before
}

func (q *eventQueue[T]) peek() (time.Duration, *T) { return q.heap[0].time, &q.slots[q.heap[0].slot] }

// pop removes the first value.
func (q *eventQueue[T]) pop() {
	q.freeSlots = append(q.freeSlots, q.heap[0].slot)
	last := q.heap[len(q.heap)-1]
	q.heap = q.heap[:len(q.heap)-1]
	if len(q.heap) > 0 {
		q.siftDown(last)
	}
}

// rescheduleFirst moves the first value to a later time.
func (q *eventQueue[T]) rescheduleFirst(to time.Duration) {
	q.insertionCount++
	q.siftDown(queueKey{to, q.insertionCount, q.heap[0].slot})
}

// siftDown replaces the root with key and restores the heap invariant.
func (q *eventQueue[T]) siftDown(key queueKey) {
	i := 0
	for child := 1; child < len(q.heap); child = 2*i + 1 {
		if child+1 < len(q.heap) && q.heap[child+1].less(q.heap[child]) {
			child++
		}
		if !q.heap[child].less(key) {
			break
		}
		q.heap[i] = q.heap[child]
		i = child
	}
	q.heap[i] = key
}
