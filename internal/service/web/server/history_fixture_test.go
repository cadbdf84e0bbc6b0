package server

import (
	"context"
	"net/netip"
	"time"

	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func (s *fakeService) Home() flow.HomeNetworks { return flow.HomeNetworks{} }

func (s *fakeService) DescribeAddress(_ flow.Host, recordedAsset flow.Asset) inventory.Entry {
	return inventory.Entry{Name: s.text, Asset: recordedAsset}
}

// findFlows returns the only flow in the history, an inbound SSH session, if query selects it.
func (s *fakeService) findFlows(query history.Query, names *flow.Names) []flow.Flow {
	record := flow.Flow{
		Src: flow.AddrFrom(netip.MustParseAddr("2001:db8::9")), Dst: flow.AddrFrom(netip.MustParseAddr("10.0.1.20")),
		DstPort: 22, Proto: flow.TCP, Outcome: flow.Answered, DstAsset: names.Assets.Add(flow.Asset{Workload: s.text}),
		Start: baseTime.UnixNano(), End: baseTime.Add(time.Second).UnixNano(),
		Traits: flow.HasAddrs | flow.HasPorts | flow.HasProto | flow.HasTime,
	}
	isInPeriod := !baseTime.Before(query.Since) && (query.Until.IsZero() || baseTime.Before(query.Until))
	if !isInPeriod || !query.Where.Bind(names)(column.Record{Flow: &record, Home: new(s.Home())}) {
		return nil
	}
	return []flow.Flow{record}
}

func (s *fakeService) SearchFlows(_ context.Context, query history.Query, _ int, _ string) (*history.Page, error) {
	names := new(flow.Names)
	return &history.Page{Flows: s.findFlows(query, names), Names: names, MissingSensors: []string{"edge-2"}}, nil
}

func (s *fakeService) GroupFlows(
	_ context.Context, query history.Query, keys []*column.Column, order aggregate.Order, limit int,
) (*history.Grouping, error) {
	names := new(flow.Names)
	flows := s.findFlows(query, names)
	grouper := aggregate.NewGrouper(keys, names)
	for i := range flows {
		if err := grouper.Add(column.Record{Flow: &flows[i], Home: new(s.Home())}); err != nil {
			return nil, err
		}
	}
	return &history.Grouping{Groups: grouper.Groups(order, limit), GroupCount: len(flows), MissingSensors: []string{"edge-2"}}, nil
}

func (s *fakeService) VisitFlows(_ context.Context, query history.Query, names *flow.Names, visit func(*flow.Batch) error) ([]string, error) {
	return []string{"edge-2"}, visit(&flow.Batch{Flows: s.findFlows(query, names)})
}

func (s *fakeService) VisitIncidentFlows(_ context.Context, _ *store.Incident, names *flow.Names, visit func(*flow.Batch) error) ([]string, error) {
	sample := flow.Flow{File: names.Files.Add(s.text), Line: 2, Traits: flow.HasAddrs | flow.HasPorts, DstPort: 22}
	return nil, visit(&flow.Batch{Flows: []flow.Flow{sample}})
}
