package spool

import "io"

// List is an append-only sequence of pointer-free values that can spill to disk.
type List[T any] struct {
	store      *Store
	chunks     []*chunk
	valueCount int
}

// NewList returns an empty list.
func NewList[T any](store *Store) *List[T] { return &List[T]{store: store} }

// Add appends values.
func (l *List[T]) Add(values []T) error {
	const chunkSize = 1 << 20
	if len(values) == 0 {
		return nil
	}
	if len(l.chunks) == 0 || l.chunks[len(l.chunks)-1].size+len(asBytes(values)) > chunkSize {
		l.chunks = append(l.chunks, new(chunk))
	}
	l.valueCount += len(values)
	return l.store.appendToChunk(l.chunks[len(l.chunks)-1], asBytes(values))
}

// Len returns the number of values.
func (l *List[T]) Len() int { return l.valueCount }

// ForEach calls visit with consecutive slices of the values. It never splits the values of one
// Add call.
func (l *List[T]) ForEach(visit func([]T) error) (err error) {
	var values []T
	for _, source := range l.chunks {
		values, err = loadChunk(l.store, source, values[:0])
		if err != nil {
			return err
		}
		if err = visit(values); err != nil {
			return err
		}
	}
	return nil
}

// AppendTo appends all values to dst.
func (l *List[T]) AppendTo(dst []T) (_ []T, err error) {
	for _, source := range l.chunks {
		dst, err = loadChunk(l.store, source, dst)
		if err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// Clear removes all values, and frees their memory for the store's other spools.
func (l *List[T]) Clear() {
	l.store.discardChunks(l.chunks...)
	*l = List[T]{store: l.store}
}

// Cursor reads the values of a [List] one at a time.
type Cursor[T any] struct {
	store           *Store
	remainingChunks []*chunk
	values          []T
	nextIndex       int
}

// NewCursor returns a cursor at the first value.
func (l *List[T]) NewCursor() *Cursor[T] {
	return &Cursor[T]{store: l.store, remainingChunks: l.chunks}
}

// ReadNext returns the next value, which is valid until the next call, or [io.EOF].
func (c *Cursor[T]) ReadNext() (_ *T, err error) {
	if c.nextIndex == len(c.values) {
		if len(c.remainingChunks) == 0 {
			return nil, io.EOF
		}
		c.nextIndex = 0
		c.values, err = loadChunk(c.store, c.remainingChunks[0], c.values[:0])
		if err != nil {
			return nil, err
		}
		c.remainingChunks = c.remainingChunks[1:]
	}
	c.nextIndex++
	return &c.values[c.nextIndex-1], nil
}
