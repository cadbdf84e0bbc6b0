package sensor

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
	"github.com/flowsieve/flowsieve/internal/service/ingest"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// simulateRecords returns simulated records in the order of their log.
func simulateRecords(t testing.TB, settings simulate.Settings, output simulate.OutputOptions, names *flow.Names) (records []flow.Flow) {
	var log bytes.Buffer
	settings.Start = time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)
	requireNoError(t, must(simulate.New(t.Context(), settings)).Write(t.Context(), &log, output))
	object := source.Object{Name: "log", Open: func(context.Context) (io.ReadCloser, error) { return io.NopCloser(&log), nil }}
	must(source.ReadObjects(t.Context(), []source.Object{object}, source.Options{Formats: registry.All(), Names: names}, func(batch *flow.Batch) error {
		records = append(records, batch.Flows...)
		return nil
	}))
	return records
}

// newIntake opens an intake on the state in st, as a restarted sensor does.
func newIntake(t testing.TB, st *store.Store, names *flow.Names) *intake {
	s := must(New(t.Context(), st, nil, Options{Names: names, MaxSpoolBytes: DefaultMaxSpoolBytes, Log: slog.New(slog.DiscardHandler)}))
	s.config.Store(new(activeConfig))
	return must(s.openIntake(t.Context()))
}

func newStore(t testing.TB) *store.Store {
	st := must(store.Open(t.Context(), t.TempDir()))
	t.Cleanup(func() { st.Close() })
	return st
}

func (in *intake) ingestAndFlush(t testing.TB, records []flow.Flow, deferIncomplete bool) {
	requireNoError(t, in.queue.Deliver(t.Context(), &stream.Delivery{Batch: &flow.Batch{Flows: slices.Clone(records)}}))
	requireNoError(t, in.runStep(t.Context(), flushStep{digest: true, spool: true, deferIncomplete: deferIncomplete}))
}

// flowTotals holds the counts that a coordinator would report after stitching.
type flowTotals struct {
	Flows, Connections, Failed int64
	Bytes                      uint64
}

func (s *flowTotals) addDigest(d *digest.Digest) error {
	s.Flows += d.Summary.Totals.FlowCount
	for _, e := range d.Summary.Edges() {
		s.Connections += int64(e.ConnectionCount)
		s.Failed += int64(e.FailedCount)
	}
	for _, minute := range &d.Minutes {
		s.Bytes += minute.Bytes
	}
	return nil
}

func (s *flowTotals) addRecords(t *testing.T, names *flow.Names, records []flow.Flow) {
	digester := pipeline.NewDigester(names)
	defer digester.Close()
	requireNoError(t, digester.Add(&flow.Batch{Flows: slices.Clone(records)}))
	must(digester.Finish(t.Context(), pipeline.DigestOptions{}, s.addDigest))
}

// generateExporterRecords returns an exporter's records of short and long connections, in the order of their ends.
func generateExporterRecords(rng *rand.Rand) (records []flow.Flow) {
	const traits = flow.HasTime | flow.HasDuration | flow.HasAddrs | flow.HasPorts | flow.HasProto | flow.HasPackets | flow.HasBytes | flow.HasFlags | flow.OneWay
	for i := range 6000 {
		start := time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC).Add(time.Duration(i) * 2 * time.Second)
		segmentCount := 1
		if i%50 == 0 {
			segmentCount = 2 + rng.IntN(90)
		}
		for segment := range segmentCount {
			f := flow.Flow{
				Src: flow.AddrFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(i)})), Dst: flow.AddrFrom(netip.AddrFrom4([4]byte{10, 1, 0, 1})),
				SrcPort: uint16(40000 + i), DstPort: 443, Proto: flow.TCP, Traits: traits, SrcPackets: 9, SrcBytes: 900, SrcFlags: flow.ACK,
				Start: start.Add(time.Duration(segment) * time.Minute).UnixNano(), Line: int64(len(records) + 1),
			}
			f.End = f.Start + int64(59*time.Second)
			if segment == 0 {
				f.SrcFlags |= flow.SYN
			}
			if segment == segmentCount-1 {
				f.End = f.Start + int64(time.Second)
				f.SrcFlags |= flow.FIN
			}
			reply := f
			reply.Src, reply.Dst, reply.SrcPort, reply.DstPort, reply.Line = f.Dst, f.Src, f.DstPort, f.SrcPort, f.Line+1
			records = append(records, f, reply)
		}
	}
	slices.SortStableFunc(records, func(a, b flow.Flow) int { return int(a.End - b.End) })
	return records
}

// Each connection is counted once, for any split of a log across batches, sensors and restarts.
func TestMicroBatchesCountEachConnectionOnce(t *testing.T) {
	names := new(flow.Names)
	settings := simulate.Settings{Seed: 3, HostCount: 25, Duration: 4 * time.Hour, Attacks: "none"}
	logs := map[string][]flow.Flow{
		"AWS":             simulateRecords(t, settings, simulate.OutputOptions{Format: simulate.AWS}, names),
		"AWS, all fields": simulateRecords(t, settings, simulate.OutputOptions{Format: simulate.AWS, FullFields: true}, names),
		"an exporter":     generateExporterRecords(rand.New(rand.NewPCG(1, 1))),
	}
	for name, records := range logs {
		var expected flowTotals
		expected.addRecords(t, names, records)
		for _, sensorCount := range []int{1, 3} {
			actual, unstitchedFlows := distributeRecords(t, names, records, sensorCount)
			actual.addRecords(t, names, unstitchedFlows)
			if diff := cmp.Diff(expected, actual); diff != "" {
				t.Errorf("%s, %d sensors:\n%s", name, sensorCount, diff)
			}
			if sensorCount == 1 && len(unstitchedFlows) > len(records)/2 {
				t.Errorf("%s: one sensor sent %d of %d records", name, len(unstitchedFlows), len(records))
			}
		}
	}
}

// reinternRecords returns a copy of records, whose IDs refer to sourceNames, with IDs in targetNames.
func reinternRecords(records []flow.Flow, sourceNames, targetNames *flow.Names) []flow.Flow {
	envelope := digest.Envelope{Records: []*flow.Batch{{Flows: records}}}
	encodedBytes := must(envelope.Encode(sourceNames))
	return must(digest.Decode(encodedBytes, targetNames)).Records[0].Flows
}

// distributeRecords assigns ranges of records to random sensors, which restart after each range, and
// returns the content of their spools, with IDs in names. Each sensor process has its own
// [flow.Names], because it expires them and would invalidate the IDs in records.
func distributeRecords(t *testing.T, names *flow.Names, records []flow.Flow, sensorCount int) (digestedTotals flowTotals, unstitchedFlows []flow.Flow) {
	rng := rand.New(rand.NewPCG(1, uint64(sensorCount)))
	stores := make([]*store.Store, sensorCount)
	for i := range stores {
		stores[i] = newStore(t)
	}
	for remainingFlows := records; len(remainingFlows) > 0; {
		n := min(len(remainingFlows), len(records)/24+rng.IntN(len(records)/8))
		in := newIntake(t, stores[rng.IntN(sensorCount)], new(flow.Names))
		sensorRecords := reinternRecords(remainingFlows[:n], names, in.Names)
		requireNoError(t, in.queue.Deliver(t.Context(), &stream.Delivery{Batch: &flow.Batch{Flows: slices.Clone(sensorRecords[:n/2])}}))
		requireNoError(t, in.runStep(t.Context(), flushStep{digest: true, deferIncomplete: true}))
		in.ingestAndFlush(t, sensorRecords[n/2:], true)
		remainingFlows = remainingFlows[n:]
	}
	for _, st := range stores {
		in := newIntake(t, st, new(flow.Names))
		in.ingestAndFlush(t, nil, false)
		for p := must(in.spool.peekMessage(t.Context(), time.Now())); p != nil; p = must(in.spool.peekMessage(t.Context(), time.Now())) {
			envelope := must(digest.Decode(must(protocol.Decode[protocol.Payload](p.Body)).Digests, names))
			for _, d := range envelope.Digests {
				requireNoError(t, digestedTotals.addDigest(d))
			}
			for _, batch := range envelope.Records {
				unstitchedFlows = append(unstitchedFlows, batch.Flows...)
			}
			requireNoError(t, in.spool.removeMessage(t.Context(), p))
		}
	}
	return digestedTotals, unstitchedFlows
}

func TestFullSpoolBlocksFilesAndCountsDroppedRecords(t *testing.T) {
	names := new(flow.Names)
	st := newStore(t)
	records := simulateRecords(t, simulate.Settings{Seed: 1, HostCount: 25, Duration: time.Hour, FlowCount: 500,
		Attacks: "none"}, simulate.OutputOptions{Format: simulate.Zeek}, names)
	in := newIntake(t, st, names)
	in.MaxSpoolBytes = 1
	in.isLossy["udp"] = true
	in.ingestAndFlush(t, records, true)
	before := in.spool.snapshot()

	timeoutCtx, stop := context.WithTimeout(t.Context(), 3*pollInterval)
	defer stop()
	file := &stream.Delivery{Feed: "file", Batch: &flow.Batch{Flows: records},
		CheckpointUpdates: []stream.CheckpointUpdate{{Key: "position", Value: []byte("later")}}}
	if err := in.queue.Deliver(timeoutCtx, file); !errors.Is(err, ingest.ErrCanceled) {
		t.Fatalf("file delivery returned %v, expected ErrCanceled", err)
	}
	requireNoError(t, in.queue.Deliver(t.Context(), &stream.Delivery{Feed: "udp", Batch: &flow.Batch{Flows: records[:7]}}))
	requireNoError(t, in.runStep(t.Context(), flushStep{digest: true, spool: true}))
	if problems := in.buildStatus().Problems; len(problems) != 1 {
		t.Errorf("problems: %q", problems)
	}

	status := newIntake(t, st, names).buildStatus()
	if status.Dropped != 7 || status.Records != 500 || status.SpoolBytes != before.PendingBytes || len(must(st.ListPositions(t.Context()))) != 0 {
		t.Errorf("after a restart: %+v", status)
	}
}

func TestMatchPoolRejectsFilesOutsidePools(t *testing.T) {
	s := &Sensor{Options: Options{Pools: []string{"/logs/aws", "s3://logs?region=x", "gs://b/flows/"}}}
	for file, expected := range map[string]bool{
		"/logs/aws/a.gz": true, "s3://logs/a": true, "gs://b/flows/a": true,
		"/logs/aws/../secret": false, "/logs/aws2/a": false, "a.gz": false, "s3://logs2/a": false, "gs://b/other/a": false,
	} {
		if query, actual := s.matchPool(file); actual != expected || (query == "?region=x") != (file == "s3://logs/a") {
			t.Errorf("%s: %t with query %q", file, actual, query)
		}
	}
}

func FuzzDecodeCarryover(f *testing.F) {
	f.Add(must((&carryover{records: []*flow.Batch{{Flows: make([]flow.Flow, 2)}}, firstMinute: 1, frontMinute: 2}).encode(new(flow.Names))))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := decodeCarryover(data, new(flow.Names)); err == nil &&
			(c.firstMinute > c.frontMinute || c.frontMinute-c.firstMinute > maxDeferralMinutes) {
			t.Fatalf("invalid carryover from minute %d to %d", c.firstMinute, c.frontMinute)
		}
	})
}

func TestCorruptSpoolMessageIsQuarantinedAndTheNextIsSent(t *testing.T) {
	directory := t.TempDir()
	st := must(store.Open(t.Context(), directory))
	defer st.Close()
	in := newIntake(t, st, new(flow.Names))
	requireNoError(t, in.spool.appendEntry(t.Context(), &spoolEntry{bodies: [][]byte{[]byte("first"), []byte("second")}, carryover: []byte("x")}))
	db := must(sql.Open("sqlite", filepath.Join(directory, store.FileName)))
	defer db.Close()
	must(db.Exec(`UPDATE state SET value = zeroblob(length(value)) WHERE key IN (?, ?)`, formatMessageKey(1), carryoverKey))

	in = newIntake(t, st, new(flow.Names))
	if message := must(in.spool.peekMessage(t.Context(), time.Now())); message != nil {
		t.Fatalf("peekMessage returned the corrupt message %+v", message)
	}
	message := must(in.spool.peekMessage(t.Context(), time.Now()))
	status := in.buildStatus()
	if string(message.Body) != "second" || status.SpoolBytes != int64(len("second")) || len(status.Problems) != 2 {
		t.Errorf("message %+v and status %+v, expected only the second message, and two problems", message, status)
	}
}

func TestOnceTimesOutOnPersistentFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Sensor{Options: Options{Now: time.Now}, problems: map[string]string{"disk": "disk is full"}}
		start := time.Now()
		err := s.waitForPersistentFailure(t.Context())
		if err == nil || time.Since(start) != onceTimeout {
			t.Errorf("error %v after %s, expected one after %s", err, time.Since(start), onceTimeout)
		}
	})
}
