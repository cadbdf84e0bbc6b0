package detect_test

import (
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// An edge that sampling drops in every hour appears once it has large flows, and then with those alone.
func TestLargeFlowsOfDroppedEdgesRaiseNoFinding(t *testing.T) {
	const hostCount, hourCount, largeFlowHour, sampledCapacity = 200, 36, 30, 400
	fileServer := offsetAddress("10.0.1.30", 0)
	for _, service := range []struct {
		server flow.Addr
		port   uint16
	}{{server, 5432}, {externalHost, 8443}} {
		traffic := newTrafficBuilder()
		exactEngine := detect.NewEngine(detect.Options{})
		sampledEngine := detect.NewEngine(detect.Options{})
		var droppedClient flow.Addr
		for hourIndex := range hourCount {
			start := time.Duration(hourIndex) * hour
			traffic.flows = nil
			addSmallFlow := func(client, server flow.Addr, port uint16) {
				traffic.addSession(start+time.Duration(traffic.Int64N(int64(hour))), client, server, port, 500, traffic.Uint64N(50_000))
			}
			for i := range hostCount {
				client := offsetAddress("10.0.2.1", i)
				addSmallFlow(client, service.server, service.port)
				for port := range uint16(3) {
					addSmallFlow(client, fileServer, 8080+port)
					addSmallFlow(client, offsetAddress("198.51.100.1", 0), 8080+port)
				}
			}
			if hourIndex >= largeFlowHour {
				repeatEvenly(60, start, hour, func(offset time.Duration, i int) {
					addSmallFlow(droppedClient, service.server, service.port)
					if i%10 == 0 {
						traffic.addSession(offset, droppedClient, service.server, service.port, 500, 1<<20)
					}
				})
			}
			summarize := func(capacity int) *summary.Summary {
				hourly := summary.New(traffic.flows[0].Window(), capacity)
				hourly.Add(traffic.flows, nil)
				return hourly
			}
			exactEngine.Observe(summarize(summary.DefaultCapacity))
			sampled := summarize(sampledCapacity)
			sampledEngine.Observe(sampled)
			for i := 0; hourIndex == 0 && i < len(traffic.flows); i++ {
				if f := &traffic.flows[i]; f.DstPort == service.port && sampled.SampleWeight(new(summary.KeyOf(f))) == 0 {
					droppedClient = f.Src
				}
			}
		}
		if droppedClient == (flow.Addr{}) {
			t.Fatalf("port %d: no edge was dropped", service.port)
		}
		for name, engine := range map[string]*detect.Engine{"exact": exactEngine, "sampled": sampledEngine} {
			for _, actual := range engine.Evaluate().Findings {
				t.Errorf("port %d, %s summaries: %s %s", service.port, name, actual.Kind, actual.Summary)
			}
		}
	}
}
