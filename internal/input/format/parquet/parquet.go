// Package parquet reads tables from Parquet files. A [tabular.Dialect] interprets the columns.
//
// Each used column is decompressed and decoded by its own goroutine, a page at a time, and chunks of
// rows are converted to flows in parallel.
package parquet

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Format is the [source.Format] for Parquet. Row numbers serve as line numbers.
type Format struct{ Dialects []*tabular.Dialect }

// Name implements [source.Format].
func (Format) Name() string { return "parquet" }

// CanRead implements [source.Format].
func (Format) CanRead(head []byte, _ *source.Options) bool {
	return bytes.HasPrefix(head, []byte("PAR1")) || bytes.HasPrefix(head, []byte("PARE"))
}

const (
	// A chunk has at most maxChunkRows rows, and fewer if it would otherwise exceed maxChunkValues.
	maxChunkRows, maxChunkValues = 4096, 1 << 17
	// maxPrefetchedValues is how far the columns together may be decoded ahead of the conversion. It
	// keeps the conversion busy while the next pages are decompressed.
	maxPrefetchedValues = 1 << 21
	// maxPrefetchedTextBytes limits their text too, except that each column may be one vector ahead.
	maxPrefetchedTextBytes = 128 << 20
	// maxEagerBytes is the decoded size up to which a file is decoded while earlier files are read.
	maxEagerBytes = 8 << 20
)

// Read implements [source.Format].
func (f Format) Read(ctx context.Context, input *source.Input) error {
	section, err := input.OpenRandomAccess()
	if err != nil {
		return err
	}
	fileTable, err := openTable(section)
	if err != nil {
		return err
	}
	defer fileTable.close()
	if fileTable.expandedBytes > maxEagerBytes {
		if err := input.WaitForEarlierObjects(ctx); err != nil {
			return err
		}
	}
	scan := tableScan{table: fileTable, input: input}
	scan.chunkRows = int64(max(tabular.MaxSampleRows, min(maxChunkRows, maxChunkValues/max(1, len(fileTable.columns)))))
	sampleRows := rowRange{0, min(scan.chunkRows, fileTable.rowCount)}
	if err := scan.readSample(ctx, f.Dialects, sampleRows); err != nil || sampleRows.end == fileTable.rowCount {
		return err
	}
	selector := periodSelector{table: fileTable, reader: scan.reader}
	selector.since, selector.until = input.Options.GetPeriodNanos()
	ranges, err := selector.selectRows(sampleRows.end)
	if err != nil {
		return fmt.Errorf("the Parquet file has corrupt statistics: %s", err.Error()) // not wrapped: an early EOF is not truncation
	}
	skippedCount := fileTable.rowCount - sampleRows.end
	for _, rows := range ranges {
		skippedCount -= rows.end - rows.start
	}
	input.Output.CountOutsidePeriod(uint64(skippedCount))
	return scan.readRanges(ctx, ranges)
}

// tableScan passes the rows of a table to an input.
type tableScan struct {
	table     *table
	input     *source.Input
	chunkRows int64
	reader    *tabular.VectorReader
}

// readSample reads every column of the first rows, and creates the reader from them.
func (s *tableScan) readSample(ctx context.Context, dialects []*tabular.Dialect, rows rowRange) error {
	vectors := make([]*vector, len(s.table.columns))
	if err := parallel.For(ctx, len(vectors), func(_, i int) { vectors[i] = s.table.columns[i].readVector(rows) }); err != nil {
		return err
	}
	chunk, err := newChunk(vectors, rows)
	if err != nil {
		return err
	}
	s.reader, err = tabular.NewVectorReader(s.input, dialects, s.table.listColumnNames(), chunk)
	if err != nil {
		return err
	}
	s.input.DroppedColumns = slices.Concat(s.input.DroppedColumns, s.table.repeatedColumns)
	return s.convertChunk(ctx, chunk, vectors)
}

// readRanges reads the used columns of ranges.
func (s *tableScan) readRanges(ctx context.Context, ranges []rowRange) error {
	var decoders sync.WaitGroup
	defer decoders.Wait()
	// The decoders stop only when this function returns, because it waits for their vectors.
	decoderCtx, stopDecoders := context.WithCancel(context.WithoutCancel(ctx))
	defer stopDecoders()
	queues := make([]*vectorQueue, len(s.table.columns))
	for i, fileColumn := range s.table.columns {
		if !s.reader.UsesColumn(i) {
			fileColumn.close()
			continue
		}
		columnCount := int64(len(queues))
		queues[i] = newVectorQueue(maxPrefetchedValues/s.chunkRows/columnCount, maxPrefetchedTextBytes/columnCount)
		decoders.Go(func() { fileColumn.sendVectors(decoderCtx, s.splitRanges(ranges), queues[i]) })
	}
	for rows := range s.splitRanges(ranges) {
		vectors := make([]*vector, len(queues))
		for i, queue := range queues {
			if queue != nil {
				vectors[i] = queue.receive()
			}
		}
		chunk, err := newChunk(vectors, rows)
		if err != nil {
			return err
		}
		if err := s.convertChunk(ctx, chunk, vectors); err != nil {
			return err
		}
	}
	return nil
}

// splitRanges yields the rows of each chunk.
func (s *tableScan) splitRanges(ranges []rowRange) iter.Seq[rowRange] {
	return func(yield func(rowRange) bool) {
		for _, rows := range ranges {
			for start := rows.start; start < rows.end; {
				end := min(start+s.chunkRows, rows.end)
				// A chunk within one row group shares that group's dictionaries.
				if group := s.table.findRowGroup(start); group.end-group.start >= s.chunkRows {
					end = min(end, group.end)
				}
				if !yield(rowRange{start, end}) {
					return
				}
				start = end
			}
		}
	}
}

// sendVectors sends a vector for each of chunks to queue, until one fails or ctx is done.
func (c *column) sendVectors(ctx context.Context, chunks iter.Seq[rowRange], queue *vectorQueue) {
	for rows := range chunks {
		values := c.readVector(rows)
		hasFailed := values.err != nil
		if err := queue.send(ctx, values); err != nil || hasFailed {
			return
		}
	}
}

func newChunk(vectors []*vector, rows rowRange) (*tabular.Chunk, error) {
	chunk := &tabular.Chunk{Vectors: make([]*tabular.Vector, len(vectors)), FirstLine: rows.start + 1, RowCount: int(rows.end - rows.start)}
	for i, values := range vectors {
		if values == nil {
			continue
		}
		if values.err != nil {
			return nil, fmt.Errorf("the Parquet file is corrupt after row %d: %w", rows.start, values.err)
		}
		chunk.Vectors[i] = &values.Vector
	}
	return chunk, nil
}

// convertChunk converts chunk to flows in another goroutine, and then recycles its vectors.
func (s *tableScan) convertChunk(ctx context.Context, chunk *tabular.Chunk, vectors []*vector) error {
	return s.input.Go(ctx, func(output *source.Output) error {
		err := s.reader.ParseChunk(chunk, output)
		for _, values := range vectors {
			if values != nil {
				values.Dictionary = nil
				vectorPool.Put(values)
			}
		}
		return err
	})
}
