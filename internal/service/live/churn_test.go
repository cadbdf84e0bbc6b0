package live_test

import (
	"fmt"
	"testing"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/live"
)

func TestInterfacesExpireAndReusedIDsKeepTheirNames(t *testing.T) {
	t.Parallel()
	const dayCount, podsPerDay = 12, 1100
	serviceNames := new(flow.Names)
	h := startService(t, t.TempDir(), live.Options{Settings: live.Settings{FixedModel: true}, Names: serviceNames})
	for day := range dayCount {
		names := new(flow.Names)
		flows := generatePortScan(float64(24*day), fmt.Sprint("10.0.2.", day), 1, 300)
		for i := range flows {
			flows[i].SrcAsset = names.Assets.Add(flow.Asset{Instance: fmt.Sprint("scanner-", day)})
		}
		for pod := range podsPerDay {
			connection := newConnection(timeAtHour(float64(24*day)+0.5), "10.0.0.1", "10.0.1.1", 443, 3000, 50_000)
			connection.SrcAsset = names.Assets.Add(flow.Asset{Instance: fmt.Sprint("pod-", day, "-", pod)})
			flows = append(flows, connection)
		}
		envelope := digest.Envelope{Records: []*flow.Batch{{Flows: flows}}}
		must(0, h.Apply(t.Context(), must(envelope.Encode(names)), nil))
		must(0, h.Sync(t.Context()))
		h.waitUntilIdle()
	}
	if count := serviceNames.Assets.Len(); count > 3*podsPerDay {
		t.Errorf("the feeds' registry has %d assets, expected at most those of three days", count)
	}
	scans := h.findIncidents(finding.PortScan)
	if len(scans) != dayCount {
		t.Fatalf("%d port scans, expected %d", len(scans), dayCount)
	}
	for i, scan := range scans {
		flows, names, err := h.Flows(t.Context(), scan.ID)
		must(0, err)
		if actual, expected := names.Assets.Get(flows[0].SrcAsset).Instance, fmt.Sprint("scanner-", dayCount-1-i); actual != expected {
			t.Errorf("the source of the port scan at %s is %q, expected %q", scan.FirstSeen, actual, expected)
		}
	}
}
