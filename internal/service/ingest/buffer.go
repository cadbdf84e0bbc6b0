package ingest

import (
	"maps"
	"slices"
	"sync"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/stitch"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// maxChunkRecords is the size at which a chunk stops accepting records.
const maxChunkRecords = 1 << 14

// windowBuffer holds the content of one commit, grouped by window.
type windowBuffer struct {
	chunks map[flow.Window][]*chunk
	// nameRecords holds the DNS, TLS and HTTP records.
	nameRecords map[flow.Window][]flow.NameRecord
	digests     []encodedDigest
	// recordCount counts the records in chunks, and envelopeBytes the bytes of
	// the sensor envelopes that were added.
	recordCount, envelopeBytes int
}

// chunk holds records that are encoded together. They share a window and a
// schema, and either all or none of them need stitching.
type chunk struct {
	flow.Batch
	needsStitching bool
}

// largeChunkCapacity is the most records that a chunk can hold.
const largeChunkCapacity = 2 * maxChunkRecords

// largeChunks holds the memory of chunks that outgrew a small allocation.
var largeChunks = sync.Pool{New: func() any { return new([largeChunkCapacity]flow.Flow) }}

// reserve moves the records to reusable memory if there will be many after adding recordCount.
func (c *chunk) reserve(recordCount int) {
	const maxSmallChunkRecords = maxChunkRecords / 8
	if cap(c.Flows) < largeChunkCapacity && len(c.Flows)+recordCount > maxSmallChunkRecords {
		c.Flows = append(largeChunks.Get().(*[largeChunkCapacity]flow.Flow)[:0], c.Flows...)
	}
}

// describe returns the stored form of the chunk, whose encoding is data.
func (c *chunk) describe(data []byte) store.Records {
	if len(c.NameRecords) > 0 {
		return store.Records{Window: c.NameRecords[0].Window(), Data: data, HasNames: true}
	}
	records := store.Records{Window: c.Flows[0].Window(), Data: data, NeedsStitching: c.needsStitching}
	for i := 0; c.needsStitching && i < len(c.Flows); i++ {
		records.LastEnd = max(records.LastEnd, c.Flows[i].End)
	}
	return records
}

type encodedDigest struct {
	window flow.Window
	data   []byte
}

func newWindowBuffer() *windowBuffer {
	return &windowBuffer{chunks: make(map[flow.Window][]*chunk), nameRecords: make(map[flow.Window][]flow.NameRecord)}
}

// release makes the buffer's memory reusable. The buffer must not be used again.
func (b *windowBuffer) release() {
	for _, chunks := range b.chunks {
		for _, c := range chunks {
			if cap(c.Flows) == largeChunkCapacity {
				largeChunks.Put((*[largeChunkCapacity]flow.Flow)(c.Flows[:largeChunkCapacity]))
			}
		}
	}
}

func (b *windowBuffer) isFull() bool {
	return b.recordCount >= maxCommitRecords || b.envelopeBytes >= maxCommitBytes
}

// AddRecords copies the records of batch into the chunks of their windows.
func (b *windowBuffer) AddRecords(batch *flow.Batch) error {
	needsStitching := stitch.NeedsStitching(batch)
	width := batch.Schema.Width()
	for start, end := 0, 0; start < len(batch.Flows); start = end {
		window := batch.Flows[start].Window()
		limit := min(len(batch.Flows), start+maxChunkRecords)
		for end < limit && batch.Flows[end].Window() == window {
			end++
		}
		target := b.selectChunk(window, batch, needsStitching)
		target.reserve(end - start)
		target.Flows = append(target.Flows, batch.Flows[start:end]...)
		target.Values = append(target.Values, batch.Values[start*width:end*width]...)
	}
	for _, record := range batch.NameRecords {
		b.nameRecords[record.Window()] = append(b.nameRecords[record.Window()], record)
	}
	b.recordCount += len(batch.Flows) + len(batch.NameRecords)
	return nil
}

// selectChunk returns a chunk of window that accepts records of batch, and creates one if necessary.
func (b *windowBuffer) selectChunk(window flow.Window, batch *flow.Batch, needsStitching bool) *chunk {
	for _, c := range b.chunks[window] {
		if len(c.Flows) < maxChunkRecords && c.needsStitching == needsStitching && c.Schema.Equal(batch.Schema) {
			return c
		}
	}
	createdChunk := &chunk{Batch: flow.Batch{Schema: batch.Schema}, needsStitching: needsStitching}
	b.chunks[window] = append(b.chunks[window], createdChunk)
	return createdChunk
}

// listChunks returns the chunks of flow records in window order, and then one chunk of name records
// per window.
func (b *windowBuffer) listChunks() []*chunk {
	var chunks []*chunk
	for _, window := range slices.Sorted(maps.Keys(b.chunks)) {
		chunks = append(chunks, b.chunks[window]...)
	}
	for _, window := range slices.Sorted(maps.Keys(b.nameRecords)) {
		chunks = append(chunks, &chunk{Batch: flow.Batch{NameRecords: b.nameRecords[window]}})
	}
	return chunks
}
