package digest_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
)

func TestSplitGroupsApplyOnlyIfTheyCoverTheirEdge(t *testing.T) {
	names := new(flow.Names)
	var flows []flow.Flow
	for minute := range 5 {
		start := time.Date(2026, 1, 5, 10, minute, 0, 0, time.UTC).UnixNano()
		flows = append(flows, flow.Flow{
			Start: start, End: start, Line: 1, Proto: flow.TCP, SrcPort: 40000, DstPort: 443, SrcPackets: 5, DstPackets: 5,
			Src: flow.AddrFrom(netip.MustParseAddr("10.0.0.1")), Dst: flow.AddrFrom(netip.MustParseAddr("10.0.0.2")),
			Outcome: flow.Answered, Traits: flow.HasTime | flow.HasAddrs | flow.HasPorts | flow.HasProto | flow.HasPackets,
		})
	}
	originalDigest := buildDigest(names, flows[:4], false)
	grouper := digest.NewSplitGrouper(originalDigest.Summary)
	for i := range flows[:4] {
		grouper.Add(&flows[i], 0, i > 0)
	}
	originalDigest.FlowGroups, originalDigest.SplitGroups = grouper.Finish()
	data := must((&digest.Envelope{Digests: []*digest.Digest{originalDigest}}).Encode(names))
	assertFlowCounts := func(d *digest.Digest, expected ...int64) {
		t.Helper()
		d.ApplySplitGroups()
		var actual []int64
		for _, group := range d.FlowGroups {
			actual = append(actual, group.FlowCount)
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("the groups have flow counts %v, expected %v", actual, expected)
		}
	}
	assertFlowCounts(must(digest.Decode(data, names)).Digests[0], 1, 3)
	mergedDigest := must(digest.Decode(data, names)).Digests[0]
	mergedDigest.Merge(buildDigest(names, flows[4:], false))
	assertFlowCounts(mergedDigest, 5)
}
