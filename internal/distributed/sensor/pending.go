package sensor

import (
	"maps"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// pendingDigests merges the micro-batches that are sent together. A digest has a bounded size, so
// merging makes the coordinator's load independent of the sensor's record rate.
type pendingDigests struct {
	digests                   map[flow.Window]*digest.Digest
	unstitched                []*flow.Batch
	recordCount, skippedCount int64
	// latestEnd is the latest end among the digests, in Unix nanoseconds.
	latestEnd int64
}

func (p *pendingDigests) addDigest(d *digest.Digest) {
	p.latestEnd = max(p.latestEnd, d.LatestEnd)
	if p.digests == nil {
		p.digests = make(map[flow.Window]*digest.Digest)
	}
	if mergedDigest := p.digests[d.Window()]; mergedDigest != nil {
		mergedDigest.Merge(d)
	} else {
		p.digests[d.Window()] = d
	}
}

func (p *pendingDigests) isEmpty() bool {
	return len(p.digests)+len(p.unstitched) == 0 && p.recordCount+p.skippedCount == 0
}

// estimateRowCount estimates memory use, in edges and records.
func (p *pendingDigests) estimateRowCount() int {
	const rowsPerDigest = 1000 // approximates the cell histogram
	rowCount := countRecords(p.unstitched)
	for _, d := range p.digests {
		rowCount += d.Summary.Len() + rowsPerDigest
	}
	return rowCount
}

func countRecords(batches []*flow.Batch) (recordCount int) {
	for _, batch := range batches {
		recordCount += len(batch.Flows)
	}
	return recordCount
}

// encode returns at least one encoded envelope, each with at most maxDigests digests. The last one
// also holds the unstitched records and the counts.
func (p *pendingDigests) encode(names *flow.Names, maxDigests int) (envelopes [][]byte, err error) {
	windows := slices.Sorted(maps.Keys(p.digests))
	for {
		envelope := digest.Envelope{Compact: true}
		count := min(maxDigests, len(windows))
		for _, window := range windows[:count] {
			envelope.Digests = append(envelope.Digests, p.digests[window])
		}
		windows = windows[count:]
		isLast := len(windows) == 0
		if isLast {
			envelope.Records = p.unstitched
			envelope.ReadCount = p.recordCount
			envelope.SkippedCount = p.skippedCount
		}
		encodedBytes, err := envelope.Encode(names)
		if err != nil {
			return nil, err
		}
		envelopes = append(envelopes, encodedBytes)
		if isLast {
			return envelopes, nil
		}
	}
}
