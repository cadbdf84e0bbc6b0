package live_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func generateMisdatedFlows(hours ...float64) (flows []flow.Flow) {
	for _, hour := range hours {
		flows = append(flows, newConnection(timeAtHour(hour), "10.0.0.1", "10.0.1.1", 443, 3000, 50_000))
	}
	return flows
}

func TestMisdatedRecordsDoNotAdvanceEventTime(t *testing.T) {
	const yearHours = 365 * 24
	for name, misdatedFlows := range map[string][]flow.Flow{
		"years earlier":       generateMisdatedFlows(-26 * yearHours),
		"days ahead":          generateMisdatedFlows(50, 51),
		"months ahead":        generateMisdatedFlows(2000, 2001, 4000, 4001),
		"with a wrong end":    {{Start: timeAtHour(1).UnixNano(), End: timeAtHour(2000).UnixNano(), Traits: flow.HasTime | flow.HasDuration}},
		"after the wall time": generateMisdatedFlows(2*yearHours, 2*yearHours+1),
	} {
		for order, isFirst := range map[string]bool{"first": true, "last": false} {
			t.Run(name+"/"+order, func(t *testing.T) {
				t.Parallel()
				h := startService(t, t.TempDir(), live.Options{})
				traffic := slices.Concat(generateBaselineFlows(0, 3), generatePortScan(2.5, "10.0.0.66", 1, 300))
				deliveries := [][]flow.Flow{traffic, misdatedFlows}
				if isFirst {
					slices.Reverse(deliveries)
				}
				for _, delivery := range deliveries {
					h.sendFlows(delivery)
				}
				h.sendFlows(generatePortScan(3.1, "10.0.0.66", 301, 300))

				scan := h.requireOnePortScan()
				if scan.Status != store.StatusOpen || scan.Flows != 600 || len(scan.History) > 0 {
					t.Errorf("status %s, %d flows and history %+v, expected an unchanged open incident of 600", scan.Status, scan.Flows, scan.History)
				}
				health := h.Health()
				if health.Newest.Before(timeAtHour(3)) || health.Newest.After(timeAtHour(4)) {
					t.Errorf("the latest event time is %s, expected the fourth hour", health.Newest)
				}
				hasWarning := slices.ContainsFunc(health.Warnings, func(warning string) bool { return strings.HasPrefix(warning, "A clock") })
				if hasWarning == (name == "with a wrong end") {
					t.Errorf("warnings %q, expected one about the clock for each wrong start", health.Warnings)
				}
				if expected := int64(900 + len(misdatedFlows)); health.Flows != expected {
					t.Errorf("%d flows, expected %d", health.Flows, expected)
				}
			})
		}
	}
}
