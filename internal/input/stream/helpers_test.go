package stream

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
)

// testingT is the interface common to testing.T and rapid.T.
type testingT interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

func requireNoError(t testingT, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// logFormat generates logs in which each record's client byte count is its record number.
type logFormat struct {
	name, header string
	formatLine   func(recordNumber int) string
}

const firstSecond = 1_767_600_000

var (
	awsLog = logFormat{
		"aws", "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status\n",
		func(recordNumber int) string {
			return fmt.Sprintf("2 123456789012 eni-0a1b2c3d 10.0.0.1 10.0.0.2 40000 443 6 3 %d %d %d ACCEPT OK\n",
				recordNumber, firstSecond+recordNumber, firstSecond+recordNumber+1)
		},
	}
	zeekLog = logFormat{
		"zeek", "#separator \\x09\n#path\tconn\n#fields\tts\tuid\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\torig_pkts\torig_ip_bytes\tresp_pkts\tresp_ip_bytes\tconn_state\n",
		func(recordNumber int) string {
			return fmt.Sprintf("%d.5\tC%d\t10.0.0.1\t40000\t10.0.0.2\t443\ttcp\t3\t%d\t2\t80\tSF\n",
				firstSecond+recordNumber, recordNumber, recordNumber)
		},
	}
	eveLog = logFormat{"eve", "", func(recordNumber int) string {
		return fmt.Sprintf(`{"timestamp":"2026-01-05T09:00:01.000000+0000","flow_id":%d,"event_type":"flow","src_ip":"10.0.0.1","src_port":40000,`+
			`"dest_ip":"10.0.0.2","dest_port":443,"proto":"TCP","flow":{"pkts_toserver":3,"pkts_toclient":2,"bytes_toserver":%d,"bytes_toclient":80,`+
			`"start":"2026-01-05T09:00:00.000000+0000","end":"2026-01-05T09:00:01.000000+0000"}}`+"\n", recordNumber,
			recordNumber)
	}}
)

// formatLines returns the records numbered first through last.
func (k logFormat) formatLines(first, last int) []byte {
	var text []byte
	for recordNumber := first; recordNumber <= last; recordNumber++ {
		text = append(text, k.formatLine(recordNumber)...)
	}
	return text
}

func (k logFormat) formatFile(first, last int) []byte {
	return append([]byte(k.header), k.formatLines(first, last)...)
}

func gzipBytes(t testingT, content []byte) []byte {
	var compressedBuffer bytes.Buffer
	w, _ := gzip.NewWriterLevel(&compressedBuffer, gzip.BestSpeed)
	_, err := w.Write(content)
	requireNoError(t, errors.Join(err, w.Close()))
	return compressedBuffer.Bytes()
}

var errCrash = errors.New("crash")

// watcherFixture polls one watcher manually with a fake clock, and commits every delivery.
type watcherFixture struct {
	t              testingT
	path           string
	options        source.Options
	since          string
	indexDirectory string
	now            time.Time
	set            *Set
	watcher        *watcher
	checkpoints    Checkpoints
	flows          []flow.Flow
	skipped        source.RecordCounts
	// deliveriesUntilCrash is the number of deliveries accepted before a simulated crash. A negative
	// value disables crashes.
	deliveriesUntilCrash int
}

func newWatcherFixture(t testingT, path string, options source.Options) *watcherFixture {
	options.Names = new(flow.Names)
	fixture := &watcherFixture{
		t:                    t,
		path:                 path,
		options:              options,
		now:                  time.Now(),
		checkpoints:          Checkpoints{},
		deliveriesUntilCrash: -1,
	}
	var err error
	fixture.indexDirectory, err = os.MkdirTemp("", "fingerprints-")
	requireNoError(t, err)
	t.Cleanup(func() { os.RemoveAll(fixture.indexDirectory) })
	fixture.restart()
	return fixture
}

func (r *watcherFixture) close() {
	if r.watcher != nil {
		r.watcher.lister.close()
	}
}

func (r *watcherFixture) restart() {
	r.close()
	var err error
	r.set, err = Open(Settings{Watch: []string{r.path}, Since: r.since, FingerprintDirectory: r.indexDirectory}, r.options)
	requireNoError(r.t, err)
	watchers, err := r.set.createWatchers(maps.Clone(r.checkpoints))
	requireNoError(r.t, err)
	r.watcher = watchers[r.set.feeds[0]]
	r.watcher.now = func() time.Time { return r.now }
	r.watcher.chunkSize = source.HeadSize + 10_000
	r.watcher.status.sink = func(delivery *Delivery) error {
		if r.deliveriesUntilCrash == 0 {
			return errCrash
		}
		r.deliveriesUntilCrash--
		r.flows = append(r.flows, delivery.Batch.Flows...)
		for reason, recordNumber := range delivery.Counts.Skipped {
			r.skipped.CountIgnored(reason, recordNumber)
		}
		r.checkpoints.Apply(delivery.CheckpointUpdates)
		return nil
	}
}

func (r *watcherFixture) pollOnce() {
	r.t.Helper()
	_, err := r.watcher.pollOnce(context.Background())
	requireNoError(r.t, err)
}

// crashAfter polls with a simulated crash after the given number of deliveries, and restarts the
// watcher.
func (r *watcherFixture) crashAfter(deliveries int) (isCrashed bool) {
	r.deliveriesUntilCrash = deliveries
	_, err := r.watcher.pollOnce(context.Background())
	r.deliveriesUntilCrash = -1
	if !errors.Is(err, errCrash) {
		requireNoError(r.t, err)
	}
	r.restart()
	return err != nil
}

// pollUntilFinal advances the clock and polls until every file is final.
func (r *watcherFixture) pollUntilFinal() {
	r.t.Helper()
	for range 2 {
		r.now = r.now.Add(bufferedIdleTimeout)
		r.pollOnce()
	}
}

// appendToFile appends content to path and sets its modification time from the fake clock.
func (r *watcherFixture) appendToFile(path string, content []byte) {
	r.t.Helper()
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	requireNoError(r.t, err)
	_, err = file.Write(content)
	requireNoError(r.t, errors.Join(err, file.Close()))
	r.now = r.now.Add(time.Millisecond)
	requireNoError(r.t, os.Chtimes(path, r.now, r.now))
}

func (r *watcherFixture) health() Health { return r.set.Health()[0] }

// assertRecords asserts that records 1 through last were each delivered exactly once.
func (r *watcherFixture) assertRecords(last int) {
	r.t.Helper()
	deliveryCounts := make(map[uint64]int)
	for i := range r.flows {
		deliveryCounts[r.flows[i].SrcBytes]++
	}
	for recordNumber := 1; recordNumber <= last; recordNumber++ {
		if deliveryCounts[uint64(recordNumber)] != 1 {
			r.t.Fatalf("record %d of %d delivered %d times; health: %+v", recordNumber, last,
				deliveryCounts[uint64(recordNumber)], r.health())
		}
	}
	if len(r.flows) != last {
		r.t.Fatalf("%d records delivered, expected %d", len(r.flows), last)
	}
}

// waitUntil polls until condition returns true.
func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

// runningSet is a running Set and the flows that it has delivered.
type runningSet struct {
	*Set
	// sinkMutex blocks the sink while it is locked.
	sinkMutex sync.Mutex
	flows     []flow.Flow
	// stop ends the run, after which flows may be read.
	stop func()
}

func startSet(t *testing.T, set *Set) *runningSet {
	running := &runningSet{Set: set}
	done := make(chan error)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		done <- set.Run(ctx, nil, func(ctx context.Context, delivery *Delivery) error {
			running.sinkMutex.Lock()
			defer running.sinkMutex.Unlock()
			running.flows = append(running.flows, delivery.Batch.Flows...)
			return ctx.Err()
		})
	}()
	running.stop = sync.OnceFunc(func() {
		cancel()
		requireNoError(t, errors.Join(<-done, set.Close()))
	})
	t.Cleanup(running.stop)
	return running
}

func openSet(t *testing.T, settings Settings) *Set {
	t.Helper()
	set, err := Open(settings, source.Options{Names: new(flow.Names)})
	requireNoError(t, err)
	return set
}

// scanFile returns the flows and read result of a one-time read of path.
func scanFile(t *testing.T, path string) (flows []flow.Flow, readResult source.ReadResult) {
	t.Helper()
	options := source.Options{Formats: registry.All(), Names: new(flow.Names)}
	results, err := source.Read(t.Context(), []string{path}, options, func(batch *flow.Batch) error {
		flows = append(flows, batch.Flows...)
		return nil
	})
	requireNoError(t, err)
	return flows, results[0]
}

// simulateTraffic returns ten minutes of simulated benign traffic in format.
func simulateTraffic(t *testing.T, format simulate.Format, flowCount int64) []byte {
	t.Helper()
	scenario, err := simulate.New(t.Context(), simulate.Settings{
		Seed:      1,
		HostCount: 40,
		Duration:  10 * time.Minute,
		FlowCount: flowCount,
	})
	requireNoError(t, err)
	var content bytes.Buffer
	requireNoError(t, scenario.Write(t.Context(), &content, simulate.OutputOptions{Format: format}))
	return content.Bytes()
}
