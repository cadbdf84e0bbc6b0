package orient

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

func TestFlowDependsOnOtherHostsThatFillTheEvidence(t *testing.T) {
	makeFlow := func(client, server int) flow.Flow {
		toAddr := func(host int) flow.Addr {
			return flow.AddrFrom4([4]byte{10, byte(host >> 16), byte(host >> 8), byte(host)})
		}
		return flow.Flow{
			Src: toAddr(client), Dst: toAddr(server), SrcPort: 123, DstPort: 123, Proto: flow.UDP, Outcome: flow.Answered,
			Traits: flow.HasAddrs | flow.HasPorts | flow.Stitched | flow.InferredClient,
		}
	}
	// Its two peers show that host 1 is the server.
	ownFlows := []flow.Flow{makeFlow(1, 2), makeFlow(1, 3)}
	for _, otherCount := range []int{10, maxEvidenceEntries / 2} {
		var allFlows []flow.Flow
		for i := range otherCount {
			allFlows = append(allFlows, makeFlow(10+2*i, 11+2*i))
		}
		allFlows = append(allFlows, ownFlows...)
		orientLastFlow := func(flows []flow.Flow) (f flow.Flow, isDependent bool) {
			orienter := New(spool.NewStore(0), nil)
			orienter.ObserveRecords(&flow.Batch{Flows: allFlows})
			for i := range flows {
				orienter.evidence.add(&flows[i])
			}
			f = flows[len(flows)-1]
			orienter.evidence.resolve(&f)
			return f, orienter.DependsOnOtherHosts(&f, func(*flow.Addr, uint16) bool { return false })
		}
		expected, _ := orientLastFlow(allFlows)
		actual, isDependent := orientLastFlow(ownFlows)
		if isDependent != (actual != expected) || isDependent != (otherCount > 10) {
			t.Errorf("%d other flows: client %s, expected %s, dependent: %t", otherCount, actual.Src, expected.Src, isDependent)
		}
	}
}
