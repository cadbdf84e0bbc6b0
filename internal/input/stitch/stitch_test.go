package stitch_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/stitch"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
)

// stitchLog reads log and stitches it if needed. It asserts that every record is in exactly one
// flow.
func stitchLog(t *testing.T, log string, configurers ...func(*stitch.Stitcher)) []flow.Flow {
	t.Helper()
	store := spool.NewStore(1 << 20)
	defer store.Close()
	var flows []flow.Flow
	collect := func(batch *flow.Batch) error {
		flows = append(flows, batch.Flows...)
		return t.Context().Err()
	}
	stitcher := stitch.New(store)
	for _, configure := range configurers {
		configure(stitcher)
	}
	var mu sync.Mutex
	joinedIndexes := make(map[int64]bool)
	stitcher.OnJoin = func(duplicate, _ int64) {
		mu.Lock()
		defer mu.Unlock()
		joinedIndexes[duplicate] = true
	}
	options := source.Options{Formats: registry.All(), Names: new(flow.Names), Stdin: strings.NewReader(log)}
	var recordCount int64
	results, err := source.Read(t.Context(), []string{"-"}, options, func(batch *flow.Batch) error {
		for range batch.Flows {
			batch.RecordIndexes = append(batch.RecordIndexes, recordCount)
			recordCount++
		}
		if stitch.NeedsStitching(batch) {
			return stitcher.Add(batch)
		}
		return collect(batch)
	})
	if err != nil || results[0].Err != nil {
		t.Fatal(err, results)
	}
	if err := stitcher.Finish(t.Context(), collect); err != nil {
		t.Fatal(err)
	}
	if actual := len(flows) + len(joinedIndexes); actual != int(results[0].Records) {
		t.Errorf("%d flows and %d merged records from %d records", len(flows), len(joinedIndexes), results[0].Records)
	}
	return flows
}

func describeFlows(flows []flow.Flow) []string {
	lines := make([]string, len(flows))
	for i, flowRecord := range flows {
		lines[i] = fmt.Sprintf("%s:%d > %s:%d %d/%d %s", flowRecord.Src, flowRecord.SrcPort, flowRecord.Dst,
			flowRecord.DstPort, flowRecord.SrcBytes, flowRecord.DstBytes, flowRecord.Outcome)
		if flowRecord.HasTraits(flow.Continued) {
			lines[i] += " continued"
		}
	}
	slices.Sort(lines)
	return lines
}

func TestStitchingScenarios(t *testing.T) {
	const header = "vpc-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action\n"
	for _, testCase := range []struct {
		name, records string
		expected      []string
	}{
		{"two directions with different starts", `
			vpc-a eni-1 10.0.0.2 10.0.0.1 443 50000 6 5 4000 1767600067 1767600120 ACCEPT
			vpc-a eni-1 10.0.0.1 10.0.0.2 50000 443 6 6 900 1767600000 1767600060 ACCEPT`,
			[]string{"10.0.0.1:50000 > 10.0.0.2:443 900/4000 answered"}},
		{"both interfaces report it", `
			vpc-a eni-1 10.0.0.1 10.0.0.2 50000 443 6 6 900 1767600000 1767600060 ACCEPT
			vpc-a eni-2 10.0.0.1 10.0.0.2 50000 443 6 2 300 1767599970 1767600030 ACCEPT
			vpc-a eni-2 10.0.0.1 10.0.0.2 50000 443 6 4 600 1767600030 1767600090 ACCEPT
			vpc-a eni-2 10.0.0.2 10.0.0.1 443 50000 6 5 4000 1767600030 1767600090 ACCEPT`,
			[]string{"10.0.0.1:50000 > 10.0.0.2:443 900/4000 answered"}},
		{"accepted at one end and rejected at the other", `
			vpc-a eni-1 10.0.0.1 10.0.0.2 50000 22 6 1 60 1767600000 1767600060 ACCEPT
			vpc-a eni-2 10.0.0.1 10.0.0.2 50000 22 6 1 60 1767600000 1767600060 REJECT`,
			[]string{"10.0.0.1:50000 > 10.0.0.2:22 60/0 rejected"}},
		{"a reset from a high port", `
			vpc-a eni-1 10.0.0.1 10.0.0.2 40000 55555 6 1 44 1767600000 1767600060 ACCEPT
			vpc-a eni-1 10.0.0.2 10.0.0.1 55555 40000 6 1 40 1767600000 1767600060 ACCEPT`,
			[]string{"10.0.0.1:40000 > 10.0.0.2:55555 44/40 refused"}},
		{"a bare SYN is no reset", `
			vpc-a eni-1 10.0.0.1 10.0.0.2 40000 443 6 1 40 1767600000 1767600060 ACCEPT
			vpc-a eni-1 10.0.0.2 10.0.0.1 443 40000 6 1 44 1767600000 1767600060 ACCEPT`,
			[]string{"10.0.0.1:40000 > 10.0.0.2:443 40/44 answered"}},
		{"overlapping ranges in two networks", `
			vpc-a eni-1 10.0.0.1 10.0.0.2 50000 22 6 1 60 1767600000 1767600060 ACCEPT
			vpc-b eni-2 10.0.0.1 10.0.0.2 50000 22 6 1 60 1767600000 1767600060 ACCEPT`,
			[]string{"10.0.0.1:50000 > 10.0.0.2:22 60/0 unanswered", "10.0.0.1:50000 > 10.0.0.2:22 60/0 unanswered"}},
		{"directions in adjacent windows", `
			vpc-a eni-1 10.0.0.1 10.0.0.2 50000 443 6 6 900 1767599950 1767599999 ACCEPT
			vpc-a eni-1 10.0.0.2 10.0.0.1 443 50000 6 5 4000 1767600010 1767600070 ACCEPT`,
			[]string{"10.0.0.1:50000 > 10.0.0.2:443 900/4000 answered"}},
		{"a long connection is split at the window boundary", `
			vpc-a eni-1 10.0.0.1 10.0.0.2 50000 443 6 6 900 1767599400 1767599700 ACCEPT
			vpc-a eni-1 10.0.0.2 10.0.0.1 443 50000 6 5 4000 1767599400 1767599990 ACCEPT
			vpc-a eni-1 10.0.0.2 10.0.0.1 443 50000 6 1 52 1767600100 1767600160 ACCEPT`,
			[]string{"10.0.0.1:50000 > 10.0.0.2:443 0/52 answered continued", "10.0.0.1:50000 > 10.0.0.2:443 900/4000 answered"}},
		{"only the NAT gateway is logged", `
			vpc-a eni-n 10.0.1.5 10.0.0.220 50000 443 6 6 900 1767600000 1767600060 ACCEPT
			vpc-a eni-n 10.0.0.220 203.0.113.5 1500 443 6 6 900 1767600000 1767600060 ACCEPT
			vpc-a eni-n 203.0.113.5 10.0.0.220 443 1500 6 5 4000 1767600000 1767600060 ACCEPT
			vpc-a eni-n 10.0.0.220 10.0.1.5 443 50000 6 5 4000 1767600000 1767600060 ACCEPT`,
			[]string{"10.0.1.5:50000 > 203.0.113.5:443 900/4000 answered"}},
		{"the gateway's source port resembles a service's", `
			vpc-a eni-1 10.0.1.5 203.0.113.5 50000 4317 6 6 900 1767600000 1767600060 ACCEPT
			vpc-a eni-1 203.0.113.5 10.0.1.5 4317 50000 6 5 4000 1767600000 1767600060 ACCEPT
			vpc-a eni-n 10.0.1.5 10.0.0.220 50000 4317 6 6 900 1767600000 1767600060 ACCEPT
			vpc-a eni-n 10.0.0.220 203.0.113.5 3389 4317 6 6 900 1767600000 1767600060 ACCEPT
			vpc-a eni-n 203.0.113.5 10.0.0.220 4317 3389 6 5 4000 1767600000 1767600060 ACCEPT
			vpc-a eni-n 10.0.0.220 10.0.1.5 4317 50000 6 5 4000 1767600000 1767600060 ACCEPT
			vpc-a eni-n 198.51.100.7 10.0.0.220 4317 3389 6 7 700 1767600000 1767600060 ACCEPT
			vpc-a eni-n 10.0.0.220 198.51.100.7 3389 4317 6 7 800 1767600000 1767600060 ACCEPT`,
			[]string{"10.0.1.5:50000 > 203.0.113.5:4317 900/4000 answered", "198.51.100.7:4317 > 10.0.0.220:3389 700/800 answered"}},
		{"a resolver that forwards is no gateway", `
			vpc-a eni-r 10.0.1.5 10.0.0.53 50000 53 17 1 70 1767600000 1767600060 ACCEPT
			vpc-a eni-r 10.0.0.53 203.0.113.5 40000 53 17 1 70 1767600000 1767600060 ACCEPT`,
			[]string{"10.0.0.53:40000 > 203.0.113.5:53 70/0 unanswered", "10.0.1.5:50000 > 10.0.0.53:53 70/0 unanswered"}},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			log := header + strings.ReplaceAll(strings.TrimSpace(testCase.records), "\t", "") + "\n"
			if diff := cmp.Diff(testCase.expected, describeFlows(stitchLog(t, log))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func simulateLog(t *testing.T, output simulate.OutputOptions) string {
	t.Helper()
	scenario, err := simulate.New(t.Context(), simulate.Settings{
		Seed:      3,
		HostCount: 80,
		Duration:  5 * time.Hour,
		Attacks:   "port-scan,sweep,beacon",
	})
	var log bytes.Buffer
	if err == nil {
		err = scenario.Write(t.Context(), &log, output)
	}
	if err != nil {
		t.Fatal(err)
	}
	return log.String()
}

// The simulator's Zeek log is the ground truth for the connections in its AWS records.
func TestRecoversSimulatedConnections(t *testing.T) {
	type connection struct {
		src, dst         flow.Addr
		srcPort, dstPort uint16
	}
	countConnections := func(flows []flow.Flow) (connections map[connection]int, bytes float64) {
		connections = make(map[connection]int)
		for _, flowRecord := range flows {
			if !flowRecord.Proto.HasPorts() && flowRecord.Outcome == flow.Answered &&
				flowRecord.Dst.IP().Less(flowRecord.Src.IP()) {
				flowRecord.Reverse() // an AWS record does not distinguish an echo request from its reply
			}
			bytes += float64(flowRecord.Bytes())
			if !flowRecord.HasTraits(flow.Continued) {
				connections[connection{flowRecord.Src, flowRecord.Dst, flowRecord.SrcPort, flowRecord.DstPort}] = 1
			}
		}
		return connections, bytes
	}
	expected, expectedBytes := countConnections(stitchLog(t, simulateLog(t, simulate.OutputOptions{Format: simulate.Zeek})))
	for _, fullFields := range []bool{false, true} {
		actual, actualBytes := countConnections(stitchLog(t,
			simulateLog(t, simulate.OutputOptions{Format: simulate.AWS, FullFields: fullFields})))
		mismatchCount := len(expected)
		for entry := range actual {
			mismatchCount += 1 - 2*expected[entry]
		}
		t.Logf("full fields %v: %d of %d connections missing or spurious; bytes ×%.4f", fullFields, mismatchCount,
			len(expected), actualBytes/expectedBytes)
		if mismatchCount*200 > len(expected) || actualBytes > 1.01*expectedBytes || actualBytes < 0.99*expectedBytes {
			t.Error("the error exceeds 0.5% of connections or 1% of bytes")
		}
	}
}

func TestResultIsIndependentOfRecordOrder(t *testing.T) {
	log := simulateLog(t, simulate.OutputOptions{Format: simulate.AWS})
	lines := slices.Collect(strings.Lines(log))
	rows := lines[1:]
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	if !slices.Equal(describeFlows(stitchLog(t, log)), describeFlows(stitchLog(t, strings.Join(lines, "")))) {
		t.Error("shuffling the records changed the flows")
	}
}

func TestSpilledLegsMatchInMemoryResult(t *testing.T) {
	log := simulateLog(t, simulate.OutputOptions{Format: simulate.AWS})
	expected := stitchLog(t, log)
	actual := stitchLog(t, log, func(stitcher *stitch.Stitcher) { stitcher.SetMaxInMemoryLegs(10) })
	if diff := cmp.Diff(describeFlows(expected), describeFlows(actual)); diff != "" {
		t.Fatal(diff)
	}
	// The order breaks ties in later joins and in searches, and a selection spills less often than a full read.
	if !slices.EqualFunc(expected, actual, func(left, right flow.Flow) bool { return left.Line == right.Line }) {
		t.Error("spilling changed the order of the flows")
	}
}
