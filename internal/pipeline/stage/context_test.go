package stage

import (
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

func TestContextFeaturesDescribeTheSameHour(t *testing.T) {
	const window = flow.Window(490_000)
	makeFlow := func(window flow.Window, client, server byte, port uint16, outcome flow.Outcome) flow.Flow {
		return flow.Flow{
			Start: window.Start(), End: window.Start(), Proto: flow.TCP, DstPort: port, Outcome: outcome, SrcPackets: 9, SrcBytes: 1000,
			Src: flow.AddrFrom4([4]byte{10, 0, 0, client}), Dst: flow.AddrFrom4([4]byte{10, 0, 1, server}),
			Traits: flow.HasTime | flow.HasAddrs | flow.HasPorts | flow.HasProto | flow.HasPackets | flow.HasBytes,
		}
	}
	run := NewRun()
	defer run.Close()
	flows := spool.NewFlows(run.Store)
	err := flows.Add(&flow.Batch{Flows: []flow.Flow{
		makeFlow(window, 1, 1, 443, flow.Answered),
		makeFlow(window, 1, 1, 443, flow.Answered),
		makeFlow(window, 1, 2, 443, flow.Answered),
		makeFlow(window, 1, 2, 22, flow.Refused),
		makeFlow(window, 2, 1, 443, flow.Answered),
		makeFlow(window, 3, 2, 443, flow.Answered),
		makeFlow(window+1, 1, 1, 443, flow.Answered),
	}})
	if err == nil {
		err = AddContextFeatures(t.Context(), flows)
	}
	if err != nil {
		t.Fatal(err)
	}
	for rowWindow, expected := range map[flow.Window][]float32{
		window:     {2, 75, 2, 3, 3, 2, 25, 4000},
		window + 1: {1, 100, 1, 1, 1, 1, 0, 1000},
	} {
		var batch flow.Batch
		err := flows.Parts(rowWindow)[0].Load(&batch)
		if err != nil || !slices.Equal(batch.Row(0), expected) {
			t.Errorf("window %d: first row is %v, expected %v; error %v", rowWindow, batch.Row(0), expected, err)
		}
	}
}
