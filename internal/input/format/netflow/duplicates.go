package netflow

import (
	"encoding/binary"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// duplicateCacheSize covers several seconds of a busy router's records.
	duplicateCacheSize = 1 << 16
	// maxDuplicateSkew allows for the one-second resolution of NetFlow 9 export times.
	maxDuplicateSkew = 2 * time.Second
)

// duplicateFilter detects flows that an exporter metered on both ingress and egress. It is a
// direct-mapped cache, so it may have false negatives but no false positives.
type duplicateFilter struct {
	slots *[duplicateCacheSize]duplicateEntry
}

type duplicateEntry struct {
	hash   uint64
	start  int64
	egress bool
}

// isDuplicate reports whether flowRecord matches a recent flow metered in the opposite
// direction.
func (t *duplicateFilter) isDuplicate(exporterState *exporter, flowRecord *flow.Flow, egress bool) bool {
	if t.slots == nil {
		t.slots = new([duplicateCacheSize]duplicateEntry)
	}
	exporter := exporterState.addr.As16()
	buffer := make([]byte, 0, 64)
	buffer = append(append(append(buffer, exporter[:]...), flowRecord.Src[:]...), flowRecord.Dst[:]...)
	buffer = binary.BigEndian.AppendUint64(buffer, uint64(flowRecord.Proto)<<32|uint64(flowRecord.SrcPort)<<16|uint64(flowRecord.DstPort))
	hash := xxh3.Hash(binary.BigEndian.AppendUint64(buffer, flowRecord.SrcPackets))

	slot := &t.slots[hash%duplicateCacheSize]
	if slot.hash == hash && slot.egress != egress && time.Duration(flowRecord.Start-slot.start).Abs() <= maxDuplicateSkew {
		*slot = duplicateEntry{}
		return true
	}
	*slot = duplicateEntry{hash, flowRecord.Start, egress}
	return false
}
