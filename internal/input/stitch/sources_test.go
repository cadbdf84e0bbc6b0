package stitch_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/input/stitch"
)

// generateSeries returns flowCount flows of file with equal endpoints, 10 ms apart from offset.
func generateSeries(file flow.FileID, offset time.Duration, flowCount int) *flow.Batch {
	batch := new(flow.Batch)
	for i := range flowCount {
		start := time.Date(2026, 1, 5, 0, 30, 0, 0, time.UTC).Add(offset + time.Duration(i)*10*time.Millisecond).UnixNano()
		batch.Flows = append(batch.Flows, flow.Flow{
			Start: start, End: start, File: file, Line: int64(i + 1), Proto: flow.TCP, SrcPort: 40000, DstPort: 80,
			Src: flow.AddrFrom(netip.MustParseAddr("10.0.0.1")), Dst: flow.AddrFrom(netip.MustParseAddr("10.0.0.2")),
			Traits: flow.HasTime | flow.HasAddrs | flow.HasPorts | flow.HasProto,
		})
	}
	return batch
}

func TestSourceMergerDistinguishesConsecutiveFilesFromConcurrentSources(t *testing.T) {
	for _, test := range []struct {
		name                    string
		firstCount, secondCount int
		secondOffset            time.Duration
		expectedDuplicateCount  int64
	}{
		{"consecutive files", 100, 100, time.Second, 0},
		{"one flow in the next file", 100, 1, time.Second, 0},
		{"files in reverse order", 100, 100, -time.Second, 0},
		{"two sensors", 100, 100, 3 * time.Millisecond, 100},
		{"two sensors and one connection", 1, 1, 500 * time.Millisecond, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			store := spool.NewStore(1 << 20)
			defer store.Close()
			merger := stitch.NewSourceMerger(spool.NewFlows(store))
			for _, batch := range []*flow.Batch{generateSeries(1, 0, test.firstCount), generateSeries(2, test.secondOffset, test.secondCount)} {
				if err := merger.Add(batch); err != nil {
					t.Fatal(err)
				}
			}
			if err := merger.Finish(t.Context()); err != nil {
				t.Fatal(err)
			}
			if merger.DuplicateCount != test.expectedDuplicateCount {
				t.Errorf("%d duplicates, expected %d", merger.DuplicateCount, test.expectedDuplicateCount)
			}
		})
	}
}

func TestSourceMergerKeepsStitchedFlowThatOtherSourceMostlyMissed(t *testing.T) {
	for stitchedPackets, expectedDuplicateCount := range map[uint64]int64{12: 1, 1_000_000: 0} {
		store := spool.NewStore(1 << 20)
		t.Cleanup(func() { store.Close() })
		merger := stitch.NewSourceMerger(spool.NewFlows(store))
		for i, packets := range []uint64{stitchedPackets, 10} {
			batch := generateSeries(flow.FileID(i+1), 0, 1)
			batch.Flows[0].SrcPackets = packets / 2
			batch.Flows[0].DstPackets = packets / 2
			if i == 0 {
				batch.Flows[0].Traits |= flow.Stitched
			}
			if err := merger.Add(batch); err != nil {
				t.Fatal(err)
			}
		}
		if err := merger.Finish(t.Context()); err != nil {
			t.Fatal(err)
		}
		if merger.DuplicateCount != expectedDuplicateCount {
			t.Errorf("%d stitched packets: %d duplicates, expected %d", stitchedPackets, merger.DuplicateCount, expectedDuplicateCount)
		}
	}
}
