package server

import (
	"context"
	"net/netip"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/output/contain"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func (s *fakeService) DraftContainment(_ context.Context, inc *store.Incident, platforms []contain.Platform) ([]*contain.Draft, error) {
	planner := contain.NewPlanner(flow.HomeNetworks{})
	planner.Add(&flow.Flow{
		Src: flow.AddrFrom(netip.MustParseAddr("10.0.1.20")), Dst: flow.AddrFrom(netip.MustParseAddr("203.0.113.9")),
		Proto: flow.TCP, DstPort: 22, Traits: flow.HasAddrs | flow.HasPorts | flow.HasProto,
	})
	drafts, err := planner.BuildDrafts(inc.ID, platforms)
	for _, draft := range drafts {
		draft.Notes = append(draft.Notes, s.text)
		edge := contain.ImpactEdge{Source: "10.0.1.20", Target: "203.0.113.9", Protocol: "tcp", Port: 22, Flows: 2}
		draft.Impact = &contain.Impact{Flows: 2, Bytes: 900, Edges: []contain.ImpactEdge{edge}}
	}
	return drafts, err
}
