package stream

import (
	"bytes"
	"io"
	"time"

	"github.com/zeebo/xxh3"
)

const (
	// defaultPrefixSize is the length of the identifying prefix of content without a first record.
	defaultPrefixSize = 2 << 10
	// tailSize is the number of bytes compared at the end of the known range.
	tailSize = 4 << 10
)

// A cursor is the read position in some content. It is keyed by the decompressed bytes instead
// of a file name, so it remains valid when the file is renamed, copied or compressed, and does
// not apply to a truncated and rewritten file.
type cursor struct {
	ID int64 `json:"-"`

	// PrefixSize is the length of the identifying prefix: in a log, up to the last field of the
	// first record. PrefixHashes[i] is the hash of the first PrefixSize<<i bytes, for the lengths
	// within the head.
	PrefixSize   int64    `json:"opening"`
	PrefixHashes []uint64 `json:"sums"`
	// FirstRecordHash is the hash of a log's first FirstRecordEnd bytes, which include that last
	// field.
	FirstRecordEnd  int64  `json:"first_size,omitempty"`
	FirstRecordHash uint64 `json:"first,omitempty"`
	// KnownSize is the number of bytes read so far, and TailHash is the hash of the last TailSize of
	// them.
	KnownSize int64  `json:"seen"`
	TailSize  int64  `json:"tail_size"`
	TailHash  uint64 `json:"tail"`

	// ResumeOffset is where parsing resumes, after LineCount lines or frames. Header is the last
	// header line before that offset, if it is not in the head.
	ResumeOffset int64  `json:"from,omitempty"`
	LineCount    int64  `json:"lines,omitempty"`
	Header       []byte `json:"header,omitempty"`
	// LastDelivered is the last delivered record, and ReportedSkips counts the skips already
	// reported after ResumeOffset. Pending reports that records within KnownSize remain undelivered.
	LastDelivered recordPosition    `json:"done,omitzero"`
	ReportedSkips map[string]uint64 `json:"counted,omitempty"`
	Pending       bool              `json:"pending,omitempty"`
	// LastDeliveredName is the equivalent of LastDelivered for name records.
	LastDeliveredName recordPosition `json:"names_done,omitzero"`
	// HasRecords reports that the content has produced a record.
	HasRecords bool `json:"fruitful,omitempty"`
	// RecordCount counts the valid records, including those that other content supplied first.
	RecordCount uint64 `json:"records,omitempty"`
	// Damage describes the malformed records. ReportedMalformed is how many of them lie after
	// ResumeOffset.
	Damage            damage `json:"damage,omitzero"`
	ReportedMalformed uint64 `json:"counted_malformed,omitempty"`

	// ContentID identifies the content in the fingerprint index. Unlike ID, it is never reused.
	// IsIndexed reports that all of its records are in that index, so a second read is harmless.
	ContentID uint32 `json:"content,omitempty"`
	IsIndexed bool   `json:"indexed,omitempty"`

	// OrphanedAt is when the last file with this content disappeared.
	OrphanedAt time.Time `json:"orphaned,omitzero"`
}

// recordPosition identifies the Count-th record of a line.
type recordPosition struct {
	Line  int64 `json:"line"`
	Count int64 `json:"count"`
}

func (p *recordPosition) advance(line int64) {
	if line != p.Line {
		*p = recordPosition{Line: line}
	}
	p.Count++
}

func (p recordPosition) isAfter(other recordPosition) bool {
	return p.Line > other.Line || p.Line == other.Line && p.Count > other.Count
}

// extendKnownRange advances KnownSize to end. text holds the bytes that precede end.
func (c *cursor) extendKnownRange(head, text []byte, end int64) {
	if end <= c.KnownSize {
		return
	}
	tail := text[max(0, len(text)-tailSize):]
	c.KnownSize = end
	c.TailSize = int64(len(tail))
	c.TailHash = xxh3.Hash(tail)
	c.Pending = true
	if c.HasRecords {
		c.hashPrefixes(head, c.PrefixSize)
	} else {
		c.hashPrefixes(head, defaultPrefixSize)
	}
}

// hashPrefixes computes PrefixHashes for prefixSize, limited to the known part of head.
func (c *cursor) hashPrefixes(head []byte, prefixSize int64) {
	knownSize := min(c.KnownSize, int64(len(head)))
	c.PrefixSize = min(prefixSize, knownSize)
	c.PrefixHashes = nil
	for length := c.PrefixSize; 0 < length && length <= knownSize; length *= 2 {
		c.PrefixHashes = append(c.PrefixHashes, xxh3.Hash(head[:length]))
	}
}

// hashLogPrefixes computes the hashes from start, a log's bytes through its first record. A copy
// truncated within the last field also parses as a record, so the prefix excludes that field.
func (c *cursor) hashLogPrefixes(head, start []byte) {
	start = bytes.TrimRight(start[:min(int64(len(start)), c.KnownSize)], trailingDelimiters)
	c.FirstRecordEnd, c.FirstRecordHash = int64(len(start)), xxh3.Hash(start)
	c.hashPrefixes(head, int64(max(1, bytes.LastIndexAny(start, ",;|\t ")+1)))
}

// matchesPrefix reports whether head matches every stored hash that it is long enough for.
func (c *cursor) matchesPrefix(head []byte) bool {
	isTruncated := int64(len(head)) < c.FirstRecordEnd
	if isTruncated && bytes.HasSuffix(head, newline) {
		return false
	}
	if !isTruncated && c.FirstRecordEnd > 0 && xxh3.Hash(head[:c.FirstRecordEnd]) != c.FirstRecordHash {
		return false
	}
	for i, hash := range c.PrefixHashes {
		if length := c.PrefixSize << i; length <= int64(len(head)) && xxh3.Hash(head[:length]) != hash {
			return false
		}
	}
	return true
}

// contentMatch ranks how well content with a matching prefix matches a cursor.
type contentMatch int

const (
	matchNone contentMatch = iota
	// matchHeaderOnly is content that matches only in a part without records.
	matchHeaderOnly
	// matchPrefix is a prefix of the known content, such as a copy in progress.
	matchPrefix
	matchFull
)

// compareContent compares the cursor with content of size bytes. window holds the content from
// offset on.
func (c *cursor) compareContent(size int64, window io.ReaderAt, offset int64) contentMatch {
	if size < c.KnownSize {
		if c.HasRecords {
			return matchPrefix
		}
		return matchNone
	}
	tail := make([]byte, c.TailSize)
	count, _ := window.ReadAt(tail, c.KnownSize-c.TailSize-offset)
	switch {
	case xxh3.Hash(tail[:count]) != c.TailHash:
		return matchNone
	case c.HasRecords:
		return matchFull
	}
	return matchHeaderOnly
}
