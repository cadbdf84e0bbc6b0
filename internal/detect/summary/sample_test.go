package summary

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// makeLargeNetwork returns about 500,000 edges among 30,000 hosts, of which one in twenty has a
// transfer of 3 MB, and the flows of some attacks on ordinary ports.
func makeLargeNetwork() (background []flow.Flow, attacks map[string][]flow.Flow) {
	const hostCount, attackCount = 30_000, 20
	random := rand.New(rand.NewPCG(1, 2))
	makeFlow := func(client, server flow.Addr, port uint16, bytes uint64) flow.Flow {
		record := makeProbe(client, server, port)
		record.Outcome = flow.Answered
		record.SrcPackets = 10 + bytes/1400
		record.SrcBytes = bytes
		return record
	}
	sampleHost := func() flow.Addr { return makeAddr(10, random.IntN(hostCount)) }
	samplePopularServer := func() flow.Addr { return makeAddr(11, random.IntN(300)) }
	for range 25_000 {
		background = append(background, makeFlow(sampleHost(), samplePopularServer(), 443, 3e6))
		for range 19 {
			background = append(background, makeFlow(sampleHost(), sampleHost(), 8080, 2000))
		}
	}
	attacks = make(map[string][]flow.Flow)
	for i := range attackCount {
		for name, record := range map[string]flow.Flow{
			"heavy transfer":  makeFlow(sampleHost(), sampleHost(), 8080, 2e9),
			"new destination": makeFlow(sampleHost(), makeAddr(12, i), 443, 2000),
			"new service":     makeFlow(sampleHost(), makeAddr(10, 7), 5432, 2000),
		} {
			attacks[name] = append(attacks[name], record)
		}
	}
	return background, attacks
}

func TestLargeNetworkKeepsHeavyAndRareEdges(t *testing.T) {
	flows, attacks := makeLargeNetwork()
	for _, name := range []string{"heavy transfer", "new destination", "new service"} {
		flows = append(flows, attacks[name]...)
	}
	unsplitSummary := New(testWindow, DefaultCapacity)
	unsplitSummary.Add(flows, nil)
	expected := takeSnapshot(unsplitSummary)

	edgesByKey := make(map[Key]Edge)
	estimate := 0.0
	for i, edge := range expected.Edges {
		edgesByKey[edge.Key] = edge
		estimate += expected.Weights[i] * float64(edge.ConnectionCount)
	}
	if !expected.IsSampled || math.Abs(estimate/float64(len(flows))-1) > 0.02 {
		t.Errorf("estimated %.0f of %d flows from %d edges", estimate, len(flows), len(expected.Edges))
	}
	for name, attackFlows := range attacks {
		for _, record := range attackFlows {
			key := KeyOf(&record)
			if weight := unsplitSummary.SampleWeight(&key); edgesByKey[key].ClientBytes < record.SrcBytes || weight != 1 {
				t.Errorf("%s: %+v has %d bytes and weight %g", name, key, edgesByKey[key].ClientBytes, weight)
			}
		}
	}

	// A sampled and an exact part are stored before they are merged, as by two sensors.
	mergedSummary := New(testWindow, DefaultCapacity)
	for part := range slices.Chunk(flows, len(flows)*4/5) {
		partSummary := New(testWindow, DefaultCapacity)
		partSummary.Add(part, nil)
		decodedSummary, err := new(partSummary.Encode()).Decode(testWindow)
		if err != nil {
			t.Fatal(err)
		}
		mergedSummary.Merge(decodedSummary)
	}
	if actual := takeSnapshot(mergedSummary); !reflect.DeepEqual(actual, expected) {
		t.Errorf("the stored parts merge to %d edges that differ from the %d expected", len(actual.Edges), len(expected.Edges))
	}
}
