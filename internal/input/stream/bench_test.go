package stream

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// BenchmarkDirectory compares watching with one-time reading of the same files.
func BenchmarkDirectory(b *testing.B) {
	const recordCount = 1_000_000
	for _, fileCount := range []int{1, 2000} {
		directory := b.TempDir()
		recordsPerFile := recordCount / fileCount
		for i := range fileCount {
			requireNoError(b, os.WriteFile(filepath.Join(directory, fmt.Sprint(i)),
				awsLog.formatFile(i*recordsPerFile+1, (i+1)*recordsPerFile), 0o600))
		}
		runBenchmark := func(name string, read func(source.Options) error) {
			b.Run(fmt.Sprintf("%d files/%s", fileCount, name), func(b *testing.B) {
				for b.Loop() {
					requireNoError(b, read(source.Options{Formats: registry.All(), Names: new(flow.Names)}))
				}
				b.ReportMetric(recordCount*float64(b.N)/b.Elapsed().Seconds(), "records/s")
			})
		}
		runBenchmark("read", func(options source.Options) error {
			_, err := source.Read(b.Context(), []string{directory}, options, func(*flow.Batch) error { return nil })
			return err
		})
		runBenchmark("watch", func(options source.Options) error {
			set, err := Open(Settings{Watch: []string{directory}, Once: true, FingerprintDirectory: b.TempDir()}, options)
			requireNoError(b, err)
			return set.Run(b.Context(), nil, func(context.Context, *Delivery) error { return nil })
		})
	}
}

// BenchmarkPoll measures one poll of a directory of 10,000 files in which one log has grown.
func BenchmarkPoll(b *testing.B) {
	directory := b.TempDir()
	fixture := newWatcherFixture(b, directory, source.Options{})
	defer fixture.close()
	for recordNumber := 1; recordNumber <= 10_000; recordNumber++ {
		fixture.appendToFile(filepath.Join(directory, fmt.Sprint(recordNumber)), awsLog.formatFile(recordNumber, recordNumber))
	}
	fixture.pollUntilFinal()
	fixture.appendToFile(filepath.Join(directory, "log"), awsLog.formatFile(20_000, 30_000))
	for recordNumber := 30_001; b.Loop(); recordNumber++ {
		fixture.appendToFile(filepath.Join(directory, "log"), awsLog.formatLines(recordNumber, recordNumber))
		fixture.pollOnce()
	}
}

// BenchmarkCollector sends NetFlow 5 over loopback as fast as one goroutine can.
func BenchmarkCollector(b *testing.B) {
	set, err := Open(Settings{Netflow: []string{"127.0.0.1:0"}}, source.Options{Names: new(flow.Names)})
	requireNoError(b, err)
	defer set.Close()
	conn, err := net.Dial("udp", set.Health()[0].Address)
	requireNoError(b, err)
	defer conn.Close()
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error)
	startTime := time.Now()
	go func() { done <- set.Run(ctx, nil, func(context.Context, *Delivery) error { return nil }) }()
	for number := 0; b.Loop(); number++ {
		_, err := conn.Write(buildNetflow5Datagram(number))
		requireNoError(b, err)
	}
	cancel()
	requireNoError(b, <-done)
	b.ReportMetric(float64(set.Health()[0].RecordCount)/time.Since(startTime).Seconds(), "records/s")
	b.ReportMetric(100*float64(set.Health()[0].DroppedCount)/float64(b.N), "%dropped")
}

// BenchmarkFingerprintIndex adds a million records of three hours, from eight files that each
// cover all three.
func BenchmarkFingerprintIndex(b *testing.B) {
	const fileCount, batchCount, batchSize = 8, 32, 4096
	batch := &flow.Batch{Flows: make([]flow.Flow, batchSize)}
	for b.Loop() {
		index, err := openFingerprintIndex(b.TempDir(), new(flow.Names), nil)
		requireNoError(b, err)
		for batchIndex := range fileCount * batchCount {
			for i := range batch.Flows {
				end := int64(3*time.Hour) * int64(batchIndex%batchCount) / batchCount
				batch.Flows[i] = flow.Flow{End: end, SrcBytes: uint64(batchIndex*batchSize + i), Traits: flow.HasTime | flow.HasAddrs}
			}
			_, err := index.removeDuplicates(batch, uint32(1+batchIndex/batchCount))
			requireNoError(b, err)
		}
	}
}
