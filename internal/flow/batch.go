package flow

import "github.com/flowsieve/flowsieve/internal/table"

// Batch is a sequence of records with one schema. Its producer reuses it, so a consumer must
// copy any data that it retains.
type Batch struct {
	// Flows has one entry per record. A table row without addresses still has File, Line and the
	// fields that its Traits list.
	Flows []Flow

	// Schema describes the additional features that the format supplies, and Values holds one row of
	// them per flow. Schema is nil for a plain flow log, whose features are derived from the flows.
	Schema *table.Schema
	Values []float32

	// Labels has one entry per flow, or is empty if the input has no label column.
	Labels []LabelID

	// RecordIndexes is empty unless a consumer needs to trace flows back to
	// records. That consumer assigns one index per record; spooling preserves
	// it, and a stitched flow gets the index of its earliest record.
	RecordIndexes []int64

	// NameRecords holds the DNS, TLS and HTTP records within this batch's range, in input order.
	NameRecords []NameRecord

	// SkippedLines lists, in order, the line numbers of unusable records within this batch's range.
	// Only readers set it.
	SkippedLines []int64
	// File is the input that the batch was read from, and Offset is the decompressed byte offset of
	// the end of the batch.
	File   FileID
	Offset int64
}

// Reset empties the batch and keeps its allocated memory.
func (b *Batch) Reset() {
	*b = Batch{
		Flows:         b.Flows[:0],
		Values:        b.Values[:0],
		Labels:        b.Labels[:0],
		RecordIndexes: b.RecordIndexes[:0],
		NameRecords:   b.NameRecords[:0],
		SkippedLines:  b.SkippedLines[:0],
	}
}

// CountRecords returns the number of flow records and name records. A DNS answer is part of the
// record before it.
func (b *Batch) CountRecords() int {
	recordCount := len(b.Flows)
	for i := range b.NameRecords {
		if b.NameRecords[i].Kind != DNSAnswer {
			recordCount++
		}
	}
	return recordCount
}

// Row returns the features that the format supplied for flow i.
func (b *Batch) Row(i int) []float32 {
	width := b.Schema.Width()
	return b.Values[i*width : (i+1)*width]
}

// Label returns the label of flow i, or 0.
func (b *Batch) Label(i int) LabelID {
	if len(b.Labels) == 0 {
		return 0
	}
	return b.Labels[i]
}

// RecordIndex returns the record index of flow i, or 0 if none was assigned.
func (b *Batch) RecordIndex(i int) int64 {
	if len(b.RecordIndexes) == 0 {
		return 0
	}
	return b.RecordIndexes[i]
}

// AppendFrom appends flow i of source, with its label and record index if source has them.
// Neither batch may have a Schema.
func (b *Batch) AppendFrom(source *Batch, i int) {
	b.Flows = append(b.Flows, source.Flows[i])
	if len(source.Labels) > 0 {
		b.Labels = append(b.Labels, source.Labels[i])
	}
	if len(source.RecordIndexes) > 0 {
		b.RecordIndexes = append(b.RecordIndexes, source.RecordIndexes[i])
	}
}

// Filter removes the flows for which keep returns false, with their rows and labels. It calls
// keep once per index, in order, before moving any element at or after that index.
func (b *Batch) Filter(keep func(i int) bool) {
	keptCount := 0
	for i := range b.Flows {
		if !keep(i) {
			continue
		}
		if keptCount != i {
			b.Flows[keptCount] = b.Flows[i]
			copy(b.Row(keptCount), b.Row(i))
			if len(b.Labels) > 0 {
				b.Labels[keptCount] = b.Labels[i]
			}
			if len(b.RecordIndexes) > 0 {
				b.RecordIndexes[keptCount] = b.RecordIndexes[i]
			}
		}
		keptCount++
	}
	b.Flows = b.Flows[:keptCount]
	b.Values = b.Values[:keptCount*b.Schema.Width()]
	b.Labels = b.Labels[:min(keptCount, len(b.Labels))]
	b.RecordIndexes = b.RecordIndexes[:min(keptCount, len(b.RecordIndexes))]
}
