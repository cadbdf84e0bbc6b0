package registry_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
	"github.com/flowsieve/flowsieve/internal/testutil/sample"
)

// readSampleText returns the decompressed content of a public sample.
func readSampleText(tb testing.TB, name string) []byte {
	tb.Helper()
	content, err := os.ReadFile(sample.Path(tb, name))
	if err == nil && strings.HasSuffix(name, ".gz") {
		var reader io.Reader
		reader, err = gzip.NewReader(bytes.NewReader(content))
		if err == nil {
			content, err = io.ReadAll(reader)
		}
	}
	if err != nil {
		tb.Fatal(err)
	}
	return content
}

// BenchmarkSmallFiles measures the per-file overhead.
func BenchmarkSmallFiles(b *testing.B) {
	content := sourcetest.Gzip(b, awsHeader+strings.Repeat(awsRow, 50))
	objects := make([]source.Object, 1000)
	for i := range objects {
		objects[i] = sourcetest.NewObject(strconv.Itoa(i), content)
	}
	b.ReportAllocs()
	for b.Loop() {
		options := source.Options{Formats: registry.All(), Names: new(flow.Names)}
		if _, err := source.ReadObjects(b.Context(), objects, options, func(*flow.Batch) error { return nil }); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkParquet(b *testing.B) {
	aws, _ := buildAWSParquetAndText(b, 60_000, parquet.Compression(&parquet.Gzip))
	for name, content := range map[string][]byte{"aws": []byte(aws), "cicflowmeter": readSampleText(b, "data/cic-ddos2019/35-minutes.parquet")} {
		b.Run(name, func(b *testing.B) { sourcetest.Benchmark(b, content, source.Options{Formats: registry.All()}) })
	}
}

func BenchmarkZeekJSON(b *testing.B) {
	sourcetest.Benchmark(b, bytes.Repeat(readSampleText(b, "formats/zeek/wikipedia-iso8601.conn.json"), 1000), source.Options{Formats: registry.All()})
}

func BenchmarkAWS(b *testing.B) {
	_, text := buildAWSParquetAndText(b, 60_000)
	sourcetest.Benchmark(b, []byte(text), source.Options{Formats: registry.All()})
}
