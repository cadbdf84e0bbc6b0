package live_test

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/live"
)

func TestLongIncidentLosesAFlowThatALateReplyExplains(t *testing.T) {
	t.Parallel()
	h := startService(t, t.TempDir(), live.Options{Settings: live.Settings{FixedModel: true}})
	var flows []flow.Flow
	for hour := range 100 {
		flows = append(flows, generatePortScan(float64(hour)+0.1, "10.0.0.66", 1000+100*hour, 100)...)
	}
	h.sendFlows(generateBaselineFlows(0, 100), flows)
	expected := h.requireOnePortScan()

	records := splitDirections([]flow.Flow{newConnection(timeAtHour(99.5), "10.0.0.66", "10.0.1.9", 443, 180, 50_000)})
	records[0].SrcPackets = 5 // more than a handshake, so the stitched flow is no probe
	records[0].SrcBytes = 200
	records[0].Outcome = flow.Rejected
	h.sendFlows(records[:1])
	if actual := h.requireOnePortScan(); actual.Flows != expected.Flows+1 {
		t.Fatalf("%d flows with the request alone, expected %d", actual.Flows, expected.Flows+1)
	}
	h.sendFlows(records[1:])
	if actual := h.requireOnePortScan(); actual.Flows != expected.Flows || !actual.LastSeen.Equal(expected.LastSeen) {
		t.Errorf("%d flows until %s after the reply, expected %d until %s", actual.Flows, actual.LastSeen, expected.Flows, expected.LastSeen)
	}
}
