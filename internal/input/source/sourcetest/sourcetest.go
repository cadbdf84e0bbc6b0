// Package sourcetest reads complete inputs into memory, for format tests.
package sourcetest

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Result holds everything read from one file.
type Result struct {
	source.ReadResult
	Names       *flow.Names
	Flows       []flow.Flow
	NameRecords []flow.NameRecord
	// Rows and Labels have one entry per flow, which is empty if the flow has none.
	Rows   [][]float32
	Labels []string
	// SkippedLines concatenates the batches' Skipped lists.
	SkippedLines []int64
}

// NewObject returns an in-memory object with the given name and content.
func NewObject(name string, content []byte) source.Object {
	open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
	return source.Object{Name: name, Size: int64(len(content)), Open: open}
}

// Gzip returns text compressed with gzip.
func Gzip(tb testing.TB, text string) []byte {
	tb.Helper()
	var compressedBuffer bytes.Buffer
	w := gzip.NewWriter(&compressedBuffer)
	if _, err := io.WriteString(w, text); err != nil || w.Close() != nil {
		tb.Fatal(err)
	}
	return compressedBuffer.Bytes()
}

// Read reads content as a file, and checks the invariants that every format must satisfy. The
// file's own error is returned in Result.Err. options needs only Formats.
func Read(tb testing.TB, content []byte, options source.Options) *Result {
	tb.Helper()
	options.Names = new(flow.Names)
	result := &Result{Names: options.Names}
	results, err := source.ReadObjects(tb.Context(), []source.Object{NewObject("input", content)}, options, func(batch *flow.Batch) error {
		checkBatch(tb, batch)
		result.Flows = append(result.Flows, batch.Flows...)
		result.NameRecords = append(result.NameRecords, batch.NameRecords...)
		result.SkippedLines = append(result.SkippedLines, batch.SkippedLines...)
		for i := range batch.Flows {
			result.Rows = append(result.Rows, append([]float32(nil), batch.Row(i)...))
			result.Labels = append(result.Labels, result.Names.Labels.Get(batch.Label(i)))
		}
		return nil
	})
	if err != nil {
		tb.Fatal(err)
	}
	result.ReadResult = results[0]
	return result
}

func checkBatch(tb testing.TB, batch *flow.Batch) {
	tb.Helper()
	flowCount := len(batch.Flows)
	if len(batch.Values) != flowCount*batch.Schema.Width() || len(batch.Labels) != 0 && len(batch.Labels) != flowCount {
		tb.Fatalf("%d flows have %d values and %d labels", flowCount, len(batch.Values), len(batch.Labels))
	}
	for i := range batch.Flows {
		if record := &batch.Flows[i]; record.Start > record.End || record.Line < 1 || !record.HasTraits(flow.HasTime) && record.Start != 0 {
			tb.Fatalf("invalid flow %+v", *record)
		}
	}
}

// Benchmark reads content repeatedly and reports the time per record.
func Benchmark(b *testing.B, content []byte, options source.Options) {
	b.Helper()
	b.SetBytes(int64(len(content)))
	b.ReportAllocs()
	var recordCount uint64
	for b.Loop() {
		options.Names = new(flow.Names)
		results, err := source.ReadObjects(b.Context(), []source.Object{NewObject("input", content)}, options, func(*flow.Batch) error { return nil })
		if err != nil || results[0].Err != nil {
			b.Fatal(err, results)
		}
		recordCount += results[0].Records
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(recordCount), "ns/record")
}
