// Package stream converts continuous inputs into a sequence of deliveries: watched files and
// buckets, flow exports over UDP, and packet capture.
//
// Each [Delivery] carries records together with the resulting updates to the feeds'
// [Checkpoints]. A sink that commits both in one transaction, and passes the committed
// checkpoints to the next [Set.Run], receives every record of a file or bucket exactly once. It
// may commit at any interval, provided that it commits complete deliveries in order.
package stream

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Sink receives deliveries, one at a time. While it blocks, file and bucket feeds wait, and
// other feeds queue up to a limit and count what they drop. An error ends the run. The sink may
// modify a delivery, which is reused after it returns.
type Sink func(context.Context, *Delivery) error

// Delivery is one batch of records and checkpoint updates from one feed.
type Delivery struct {
	// Feed is the name of the feed, as in its Health.
	Feed string
	// Source is the file, object, address or interface that the records came from.
	Source string
	// Batch holds unstitched records. It is never nil, and is empty if only the counts or
	// checkpoints changed.
	Batch *flow.Batch
	// Counts covers the input read since the feed's last delivery. A file's skipped records may be
	// counted in a later delivery than the records around them.
	Counts source.RecordCounts
	// CheckpointUpdates must be committed with the records. The sink may retain their values.
	CheckpointUpdates []CheckpointUpdate
	// CaughtUp reports that the feed has delivered all known input.
	CaughtUp bool
}

// CheckpointUpdate sets one checkpoint entry or, if Value is nil, deletes it.
type CheckpointUpdate struct {
	Key   string
	Value []byte
}

// Checkpoints holds the read positions of all feeds. Keys are UTF-8 text, and values are opaque
// and versioned.
type Checkpoints map[string][]byte

// Apply applies updates in order.
func (p Checkpoints) Apply(updates []CheckpointUpdate) {
	for _, update := range updates {
		if update.Value == nil {
			delete(p, update.Key)
		} else {
			p[update.Key] = update.Value
		}
	}
}
