package stream

import (
	"io"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

// maxDamagedRanges bounds the ranges that a cursor stores, and that each read verifies.
const maxDamagedRanges = 16

// damage describes the malformed records of one content.
type damage struct {
	MalformedCount uint64 `json:"count,omitempty"`
	// FirstExample describes the first malformed record.
	FirstExample string `json:"first,omitempty"`
	// Ranges holds the first ranges with malformed lines. They reveal a repair that changes neither
	// the size nor the tail of the content.
	Ranges []hashedRange `json:"ranges,omitempty"`
}

type hashedRange struct {
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
	Hash   uint64 `json:"hash"`
}

func (d *damage) addCounts(counts *source.RecordCounts) {
	d.MalformedCount += counts.MalformedCount
	if d.FirstExample == "" && counts.MalformedCount > 0 && len(counts.Examples) > 0 {
		d.FirstExample = counts.Examples[0].String()
	}
}

// addRange stores the hash of text, which starts at offset, unless an earlier range reaches its
// end.
func (d *damage) addRange(offset int64, text []byte) {
	count := len(d.Ranges)
	size := int64(len(text))
	if count == 0 || count < maxDamagedRanges && offset+size > d.Ranges[count-1].Offset+d.Ranges[count-1].Size {
		// The capacity limit copies the slice, which the stored cursor shares.
		d.Ranges = append(d.Ranges[:count:count], hashedRange{offset, size, xxh3.Hash(text)})
	}
}

// isRepairedIn reports whether content differs from any of the ranges.
func (d *damage) isRepairedIn(content io.ReaderAt) bool {
	for _, damagedRange := range d.Ranges {
		hasher := xxh3.New()
		_, err := io.Copy(hasher, io.NewSectionReader(content, damagedRange.Offset, damagedRange.Size))
		if err == nil && hasher.Sum64() != damagedRange.Hash {
			return true
		}
	}
	return false
}
