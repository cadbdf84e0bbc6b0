package live_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// splitDirections returns the two unidirectional records of each answered flow, ordered by start
// time. Each reply is logged ten seconds after its request.
func splitDirections(flows []flow.Flow) (records []flow.Flow) {
	for i, f := range flows {
		f.SrcPort = uint16(32768 + i)
		f.Traits |= flow.OneWay
		f.Outcome = flow.Unknown
		reply := f
		reply.Reverse()
		reply.Start += int64(10 * time.Second)
		reply.End += int64(10 * time.Second)
		for _, record := range []flow.Flow{f, reply} {
			record.DstPackets = 0
			record.DstBytes = 0
			if record.SrcBytes > 0 {
				records = append(records, record)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b flow.Flow) int { return cmp.Compare(a.Start, b.Start) })
	return records
}

// describeResult returns the incidents, the traffic per minute and the size of the history.
func (h *fixture) describeResult() string {
	var lines []string
	for _, in := range must(h.QueryIncidents(h.t.Context(), store.Query{})).Incidents {
		lines = append(lines, fmt.Sprint(in.Kind, in.Severity, in.Flows, in.Summary, in.FirstSeen, in.LastSeen))
	}
	slices.Sort(lines)
	traffic := must(h.ListTraffic(h.t.Context(), timeAtHour(0), timeAtHour(6), time.Minute))
	return fmt.Sprintln(strings.Join(lines, "\n"), traffic, h.Health().Flows, h.Health().History.Flows)
}

func TestIncrementsCountFlowsOnceAndEndAsOneDigest(t *testing.T) {
	t.Parallel()
	flows := slices.Concat(generatePortScan(0.5, "10.0.0.66", 1, 300), generatePortScan(3.9, "10.0.0.67", 1, 300))
	for range 8 {
		flows = append(flows, generateBaselineFlows(0, 4)...)
	}
	slices.SortStableFunc(flows, func(a, b flow.Flow) int { return cmp.Compare(a.Start, b.Start) })
	for name, records := range map[string][]flow.Flow{"complete": flows, "unidirectional": splitDirections(flows)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			reference := startService(t, t.TempDir(), live.Options{})
			reference.sendFlows(records)
			if actual := len(reference.findIncidents(finding.PortScan)); actual != 2 || reference.Health().Flows != int64(len(flows)) {
				t.Fatalf("%d port scans in %d flows, expected 2 in %d", actual, reference.Health().Flows, len(flows))
			}

			h := startService(t, t.TempDir(), live.Options{Limits: analysis.Limits{SmallHourBytes: 1, SmallLookbackBytes: 1}})
			// Every 50th record is late, so that windows in the detectors' checkpoint also get increments.
			var timelyRecords, lateRecords []flow.Flow
			for i, record := range records {
				if i%50 == 0 {
					lateRecords = append(lateRecords, record)
				} else {
					timelyRecords = append(timelyRecords, record)
				}
			}
			for chunk := range slices.Chunk(timelyRecords, len(records)/25) {
				h.sendUntilDigested(chunk)
				if actual := h.Health().History.Flows; actual > int64(len(flows)) {
					t.Fatalf("the history has %d flows, expected at most %d", actual, len(flows))
				}
			}
			h.sendFlows(lateRecords)
			if actual, expected := h.describeResult(), reference.describeResult(); actual != expected {
				t.Errorf("with increments:\n%s\nexpected:\n%s", actual, expected)
			}
			for _, hour := range must(h.ListHours(t.Context())) {
				if parts := must(h.ListDigestParts(t.Context(), hour.Window)); len(parts) != 1 || hour.Revision < 5 {
					t.Errorf("window %d has %d digests after %d revisions, expected 1 after at least 5", hour.Window, len(parts), hour.Revision)
				}
			}
		})
	}
}

// sendUntilDigested applies records, and waits until the digests cover them.
func (h *fixture) sendUntilDigested(records []flow.Flow) {
	h.t.Helper()
	envelope := digest.Envelope{Records: []*flow.Batch{{Flows: records}}, ReadCount: int64(len(records))}
	must(0, h.Apply(h.t.Context(), must(envelope.Encode(new(flow.Names))), nil))
	must(0, h.Sync(h.t.Context()))
	h.waitUntil("the records are digested", func() bool {
		return !slices.ContainsFunc(must(h.ListHours(h.t.Context())), func(hour store.Hour) bool { return hour.NewRecordBytes > 0 })
	})
}
