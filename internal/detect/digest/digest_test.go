package digest_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// simulateFlows returns one hour of stitched flows, and the size of their log in bytes.
func simulateFlows(names *flow.Names, hosts int, attacks string, output simulate.OutputOptions) (flows []flow.Flow, size int) {
	ctx := context.Background()
	start := time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	var log bytes.Buffer
	must(0, must(simulate.New(ctx, simulate.Settings{Seed: 1, HostCount: hosts, Start: start, Duration: time.Hour, Attacks: attacks})).Write(ctx, &log, output))
	size = log.Len()
	must(0, pipeline.ReadFlows(ctx, pipeline.Input{Paths: []string{"-"}, Options: source.Options{Stdin: &log}}, pipeline.Search{}, names, func(b *flow.Batch) error {
		flows = append(flows, b.Flows...)
		return nil
	}))
	return slices.DeleteFunc(flows, func(f flow.Flow) bool { return f.Window() != flow.WindowAt(start.UnixNano()) }), size
}

func buildDigest(names *flow.Names, flows []flow.Flow, compact bool) (result *digest.Digest) {
	d := pipeline.NewDigester(names)
	defer d.Close()
	must(0, d.Add(&flow.Batch{Flows: slices.Clone(flows)}))
	must(d.Finish(context.Background(), pipeline.DigestOptions{Compact: compact, MaxEndTime: time.Unix(1<<32, 0)}, func(d *digest.Digest) error {
		result = d
		return nil
	}))
	return result
}

func indexEdgesByKey(s *summary.Summary) map[summary.Key]summary.Edge {
	edges := make(map[summary.Key]summary.Edge)
	for _, e := range s.Edges() {
		edges[e.Key] = e
	}
	return edges
}

func TestEnvelopeRoundTrip(t *testing.T) {
	names := new(flow.Names)
	flows, _ := simulateFlows(names, 40, "sweep", simulate.OutputOptions{Format: simulate.AWS, FullFields: true})
	d := buildDigest(names, flows, false)
	data := must((&digest.Envelope{Digests: []*digest.Digest{d}, Records: []*flow.Batch{{Flows: flows}}}).Encode(names))

	decodedEnvelope := must(digest.Decode(data, names))
	actual := decodedEnvelope.Digests[0]
	if !maps.Equal(indexEdgesByKey(d.Summary), indexEdgesByKey(actual.Summary)) {
		t.Error("the edges differ")
	}
	if !slices.Equal(d.FlowGroups, actual.FlowGroups) || !slices.Equal(flows, decodedEnvelope.Records[0].Flows) || d.Minutes != actual.Minutes ||
		len(actual.Examples) != len(d.Examples) || len(actual.BaselineSample.Flows) != len(d.BaselineSample.Flows) {
		t.Error("the strands, records, minutes or samples differ")
	}

	other := new(flow.Names)
	other.Assets.Add(flow.Asset{Workload: "numbered first"})
	for i, f := range must(digest.Decode(data, other)).Records[0].Flows {
		if other.Assets.Get(f.SrcAsset) != names.Assets.Get(flows[i].SrcAsset) || other.Files.Get(f.File) != names.Files.Get(flows[i].File) {
			t.Fatalf("flow %d has other strings under other names", i)
		}
	}
}

func TestMergeIsOrderIndependent(t *testing.T) {
	names := new(flow.Names)
	flows, _ := simulateFlows(names, 40, "flood", simulate.OutputOptions{Format: simulate.Zeek})
	whole := buildDigest(names, flows, false)
	for seed := range uint64(3) {
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(flows), func(i, j int) { flows[i], flows[j] = flows[j], flows[i] })
		sum := digest.New(whole.Window())
		for part := range slices.Chunk(flows, len(flows)/int(2+seed)+1) {
			data := must((&digest.Envelope{Digests: []*digest.Digest{buildDigest(names, part, false)}}).Encode(names))
			sum.Merge(must(digest.Decode(data, names)).Digests[0])
		}
		if !maps.Equal(indexEdgesByKey(whole.Summary), indexEdgesByKey(sum.Summary)) {
			t.Error("the edges differ")
		}
		if !slices.Equal(whole.FlowGroups, sum.FlowGroups) || whole.Minutes != sum.Minutes || whole.LatestEnd != sum.LatestEnd {
			t.Error("the strands or the counts differ")
		}
	}
}

func TestCompactDigestIsSmallAndPreservesCounts(t *testing.T) {
	names := new(flow.Names)
	flows, size := simulateFlows(names, 150, "none", simulate.OutputOptions{Format: simulate.AWS})
	data := must((&digest.Envelope{Digests: []*digest.Digest{buildDigest(names, flows, true)}, Compact: true}).Encode(names))
	if sizeRatio := float64(len(data)) / float64(size); sizeRatio > 0.05 {
		t.Errorf("it is %.1f%% of the log", 100*sizeRatio)
	}
	type counts struct{ flows, empty, bytes uint64 }
	var actual, expected counts
	add := func(c *counts, f *flow.Flow, flows, bytes uint64) {
		c.flows += flows
		c.bytes += bytes
		if summary.ClassifyFlow(f)&summary.NoPayload != 0 {
			c.empty += flows
		}
	}
	for i := range flows {
		add(&expected, &flows[i], 1, flows[i].Bytes())
	}
	for _, s := range must(digest.Decode(data, new(flow.Names))).Digests[0].FlowGroups {
		add(&actual, &s.Flow, uint64(s.FlowCount), s.ByteCount)
	}
	// The byte counts of unmatched edges are quantized.
	if actual.flows != expected.flows || actual.empty != expected.empty || actual.bytes < expected.bytes/100*99 || actual.bytes > expected.bytes/100*101 {
		t.Errorf("the strands have %+v, and the flows %+v", actual, expected)
	}
}

func TestDecodeRejectsNewerVersion(t *testing.T) {
	if _, err := digest.Decode([]byte{digest.Version + 1, 0xa0}, new(flow.Names)); !errors.Is(err, digest.ErrUnsupportedVersion) {
		t.Error(err)
	}
}

func FuzzDecode(f *testing.F) {
	names := new(flow.Names)
	flows, _ := simulateFlows(names, 25, "none", simulate.OutputOptions{Format: simulate.AWS, FullFields: true})
	for _, compact := range []bool{false, true} {
		f.Add(must((&digest.Envelope{Digests: []*digest.Digest{buildDigest(names, flows[:6], compact)}, Records: []*flow.Batch{{Flows: flows[:2]}}, Compact: compact}).Encode(names)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		names := new(flow.Names)
		envelope, err := digest.Decode(data, names)
		if err != nil {
			return
		}
		for _, d := range envelope.Digests {
			d.Merge(digest.New(d.Window()))
		}
		if _, err := digest.Decode(must(envelope.Encode(names)), names); err != nil {
			t.Fatalf("what was decoded cannot be stored: %v", err)
		}
	})
}
