package summary

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	testWindow     = flow.Window(490_000)
	completeTraits = flow.HasTime | flow.HasDuration | flow.HasAddrs | flow.HasPorts | flow.HasProto | flow.HasPackets | flow.HasBytes
)

func makeAddr(firstOctet byte, hostNumber int) flow.Addr {
	return flow.AddrFrom4([4]byte{firstOctet, byte(hostNumber >> 16), byte(hostNumber >> 8), byte(hostNumber)})
}

func makeProbe(client, server flow.Addr, port uint16) flow.Flow {
	return flow.Flow{
		Start: testWindow.Start(), End: testWindow.Start(), Src: client, Dst: server, SrcPort: 50000, DstPort: port,
		Proto: flow.TCP, SrcPackets: 1, SrcBytes: 44, Outcome: flow.Unanswered, Traits: completeTraits,
	}
}

var flowGenerator = rapid.Custom(func(t *rapid.T) flow.Flow {
	drawAddr := func(label string) flow.Addr {
		return makeAddr(rapid.SampledFrom([]byte{10, 11}).Draw(t, label), rapid.SampledFrom([]int{0, 1, 2, 3, 256, 512}).Draw(t, label))
	}
	record := makeProbe(drawAddr("client"), drawAddr("server"), rapid.SampledFrom([]uint16{22, 443, 8080, 40000}).Draw(t, "port"))
	record.Start += rapid.Int64Range(0, int64(time.Hour)-1).Draw(t, "start")
	record.End = record.Start + rapid.Int64Range(0, int64(2*time.Hour)).Draw(t, "duration")
	record.SrcPackets = rapid.Uint64Range(0, 9).Draw(t, "packets")
	record.SrcBytes = rapid.Uint64().Draw(t, "bytes")
	record.Outcome = flow.Outcome(rapid.IntRange(0, 4).Draw(t, "outcome"))
	record.Traits |= rapid.SampledFrom([]flow.Traits{0, flow.Continued, flow.Sampled}).Draw(t, "traits")
	record.SrcAsset = flow.AssetID(rapid.IntRange(0, 2).Draw(t, "asset"))
	return record
})

type snapshot struct {
	Totals    Totals
	IsSampled bool
	Edges     []Edge
	Weights   []float64
}

func takeSnapshot(summary *Summary) snapshot {
	edges := append([]Edge{}, summary.Edges()...)
	slices.SortFunc(edges, func(left, right Edge) int { return cmp.Compare(left.hash, right.hash) })
	result := snapshot{Totals: summary.Totals, IsSampled: summary.IsSampled(), Edges: edges}
	for i := range edges {
		result.Weights = append(result.Weights, summary.EdgeWeight(&edges[i]))
	}
	return result
}

func TestMergeIsAssociativeAndCommutative(t *testing.T) {
	assets := AssetKeys{0, 7, 3}
	rapid.Check(t, func(t *rapid.T) {
		flows := rapid.SliceOfN(flowGenerator, 60, 200).Draw(t, "flows")
		capacity := rapid.IntRange(8, 80).Draw(t, "capacity")
		unsplitSummary := New(testWindow, capacity)
		unsplitSummary.Add(flows, assets)

		var buildSummary func(flows []flow.Flow) *Summary
		buildSummary = func(flows []flow.Flow) *Summary {
			if len(flows) < 20 || rapid.IntRange(0, 4).Draw(t, "leaf") == 4 {
				leafSummary := New(testWindow, capacity)
				leafSummary.Add(flows, assets)
				return leafSummary
			}
			splitIndex := rapid.IntRange(1, len(flows)-1).Draw(t, "cut")
			left := buildSummary(flows[:splitIndex])
			right := buildSummary(flows[splitIndex:])
			if rapid.Bool().Draw(t, "read early") {
				right.Edges()
			}
			left.Merge(right)
			return left
		}
		actual := takeSnapshot(buildSummary(rapid.Permutation(flows).Draw(t, "order")))
		expected := takeSnapshot(unsplitSummary)
		if !reflect.DeepEqual(actual, expected) {
			t.Fatalf("merged %+v, expected %+v", actual, expected)
		}

		unsampledSummary := New(testWindow, len(flows))
		unsampledSummary.Add(flows, assets)
		for _, edge := range expected.Edges {
			if slices.Contains(unsampledSummary.Edges(), edge) {
				continue
			}
			// The edge must then be exact for its largest flows, down to some size class.
			isExactFromSizeClass := false
			for sizeClass := range uint8(maxSizeClass + 1) {
				bulkSummary := New(testWindow, len(flows))
				bulkSummary.Add(slices.DeleteFunc(slices.Clone(flows), func(record flow.Flow) bool {
					return !isBulk(&record) || computeSizeClass(&record) < sizeClass
				}), assets)
				isExactFromSizeClass = isExactFromSizeClass || slices.Contains(bulkSummary.Edges(), edge)
			}
			if !isExactFromSizeClass || unsplitSummary.admits(&edge.Key, edge.hash) {
				t.Fatalf("sampled edge differs from the exact edge: %+v", edge)
			}
		}
	})
}

func TestSamplingEstimatesFloodAndKeepsOtherEdges(t *testing.T) {
	const capacity, floodEdgeCount, backgroundEdgeCount = 20_000, 500_000, 2000
	hotAddr := makeAddr(10, 0xffffff)
	for name, makeFloodFlow := range map[string]func(int) flow.Flow{
		"forged sources":         func(i int) flow.Flow { return makeProbe(makeAddr(11, i), hotAddr, 22) },
		"forged private sources": func(i int) flow.Flow { return makeProbe(makeAddr(10, 2*backgroundEdgeCount+i), hotAddr, 22) },
		"sweep":                  func(i int) flow.Flow { return makeProbe(hotAddr, makeAddr(10, 2*backgroundEdgeCount+i), 22) },
	} {
		t.Run(name, func(t *testing.T) {
			summary := New(testWindow, capacity)
			for i := range floodEdgeCount {
				summary.Add([]flow.Flow{makeFloodFlow(i),
					makeProbe(makeAddr(10, i%backgroundEdgeCount), makeAddr(10, backgroundEdgeCount+i%backgroundEdgeCount),
						22)}, nil)
				if summary.Len() > 3*capacity {
					t.Fatalf("%d edges in memory", summary.Len())
				}
			}
			estimate := 0.0
			keptCount := 0
			for _, edge := range summary.Edges() {
				if edge.Client.Addr == hotAddr || edge.Server.Addr == hotAddr {
					estimate += summary.EdgeWeight(&edge)
				} else if edge.ConnectionCount == floodEdgeCount/backgroundEdgeCount {
					keptCount++
				}
			}
			if !summary.IsSampled() || math.Abs(estimate/floodEdgeCount-1) > 0.05 {
				t.Errorf("estimated %.0f of %d edges", estimate, floodEdgeCount)
			}
			if keptCount < backgroundEdgeCount*99/100 {
				t.Errorf("kept %d of %d other edges", keptCount, backgroundEdgeCount)
			}
		})
	}
}

func TestClassifyFlow(t *testing.T) {
	makeAnsweredFlow := func(packets, bytes uint64, duration time.Duration, traits flow.Traits) flow.Flow {
		record := makeProbe(makeAddr(10, 1), makeAddr(10, 2), 80)
		record.Outcome = flow.Answered
		record.SrcPackets = packets
		record.SrcBytes = bytes
		record.DstPackets = 2
		record.DstBytes = 112
		record.End += int64(duration)
		record.Traits |= traits
		return record
	}
	makeSampledFlow := func(flags flow.TCPFlags) flow.Flow {
		record := makeProbe(makeAddr(10, 1), makeAddr(10, 2), 80)
		record.Traits |= flow.Sampled | flow.HasFlags
		record.SrcFlags = flags
		return record
	}
	for name, testCase := range map[string]struct {
		flow     flow.Flow
		expected FlowClass
	}{
		"unanswered":        {makeProbe(makeAddr(10, 1), makeAddr(10, 2), 80), Failed | NoPayload},
		"handshake":         {makeAnsweredFlow(3, 164, 0, 0), NoPayload},
		"request":           {makeAnsweredFlow(6, 900, time.Second, 0), ShortFlow},
		"upload":            {makeAnsweredFlow(900, 1e6, time.Minute, 0), 0},
		"trickle":           {makeAnsweredFlow(9, 800, time.Minute, 0), ShortFlow | SlowFlow},
		"one coarse minute": {makeAnsweredFlow(9, 800, time.Minute, flow.CoarseTime), ShortFlow},
		"continued":         {makeAnsweredFlow(2, 104, 0, flow.Continued), 0},
		"sampled SYN":       {makeSampledFlow(flow.SYN), Failed | NoPayload},
		"sampled ACK":       {makeSampledFlow(flow.ACK), 0},
	} {
		if actual := ClassifyFlow(&testCase.flow); actual != testCase.expected {
			t.Errorf("%s: class %04b, expected %04b", name, actual, testCase.expected)
		}
	}
}

func TestSizeStatsUseLogScale(t *testing.T) {
	var sizes SizeStats
	for _, bytes := range []uint64{1000, 4000} {
		size := computeLogSize(bytes)
		sizes.Add(SizeStats{1, size, size * size})
	}
	if mean, deviation := sizes.GeometricMean(), sizes.LogStdDev(); math.Abs(mean/2000-1) > 0.06 || math.Abs(deviation-1) > 0.06 {
		t.Errorf("geometric mean %.0f and deviation %.2f, expected 2000 and 1", mean, deviation)
	}
}

func TestHashHostIsStable(t *testing.T) {
	if actual := HashHost(flow.Host{Addr: makeAddr(10, 1), Scope: 7}); actual != 0x412a14888d99e456 {
		t.Errorf("hash %#x: the value changed, which invalidates stored baselines", actual)
	}
}
