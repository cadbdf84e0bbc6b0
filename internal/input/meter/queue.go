package meter

// queue is a doubly linked list of connections in insertion order. That is also deadline order,
// unless a timestamp was an outlier.
type queue struct{ head, tail *connection }

// queueLinks holds a connection's list pointers and deadline.
type queueLinks struct {
	queue      *queue
	prev, next *connection
	deadline   int64
}

// hasExpired reports whether the deadline of the head is before now.
func (q *queue) hasExpired(now int64) bool { return q.head != nil && q.head.deadline < now }

// push moves conn from its current queue, if any, to the tail of q.
func (q *queue) push(conn *connection, deadline int64) {
	if conn.queue != nil {
		conn.queue.remove(conn)
	}
	conn.queueLinks = queueLinks{queue: q, prev: q.tail, deadline: deadline}
	if q.tail == nil {
		q.head = conn
	} else {
		q.tail.next = conn
	}
	q.tail = conn
}

func (q *queue) remove(conn *connection) {
	if conn.prev == nil {
		q.head = conn.next
	} else {
		conn.prev.next = conn.next
	}
	if conn.next == nil {
		q.tail = conn.prev
	} else {
		conn.next.prev = conn.prev
	}
	conn.queueLinks = queueLinks{}
}
