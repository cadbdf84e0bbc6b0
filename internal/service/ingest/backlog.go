package ingest

import (
	"sync"
)

// Backlog is the set of feeds that have more input ready to deliver. The zero
// value is empty, and it is safe for concurrent use.
type Backlog struct{ feeds sync.Map }

// Add records that feed has more input.
func (b *Backlog) Add(feed string) { b.feeds.Store(feed, true) }

// Remove records that feed has caught up.
func (b *Backlog) Remove(feed string) { b.feeds.Delete(feed) }

// Clear removes all feeds.
func (b *Backlog) Clear() { b.feeds.Clear() }

// Contains reports whether feed has more input.
func (b *Backlog) Contains(feed string) bool {
	_, ok := b.feeds.Load(feed)
	return ok
}
