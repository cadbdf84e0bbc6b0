package stitch_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
)

func TestHopsAreAttributedToEndpoints(t *testing.T) {
	const (
		header = "vpc-id interface-id instance-id srcaddr dstaddr pkt-srcaddr pkt-dstaddr flow-direction " +
			"srcport dstport protocol packets bytes start end"
		client      = "vpc-a eni-c i-c 10.1.0.4 10.2.0.4 10.1.0.4 10.2.0.4 egress"
		entry       = "vpc-a eni-ta - 10.1.0.4 10.1.9.9 10.1.0.4 10.2.0.4 ingress"
		hubIngress  = "vpc-h eni-h i-h 10.1.0.4 10.9.0.4 10.1.0.4 10.2.0.4 ingress"
		hubEgress   = "vpc-h eni-h i-h 10.9.0.4 10.2.0.4 10.1.0.4 10.2.0.4 egress"
		exit        = "vpc-b eni-tb - 10.2.9.9 10.2.0.4 10.1.0.4 10.2.0.4 egress"
		server      = "vpc-b eni-s i-s 10.1.0.4 10.2.0.4 10.1.0.4 10.2.0.4 ingress"
		otherClient = "vpc-x eni-x i-x 10.1.0.4 10.2.0.4 10.1.0.4 10.2.0.4 egress"
	)
	vpcNames := map[flow.Scope]string{flow.ScopeOf("", "vpc-a"): "a", flow.ScopeOf("", "vpc-b"): "b", flow.ScopeOf("", "vpc-x"): "x"}
	for name, testCase := range map[string]struct {
		records  []string
		expected map[string]uint64
	}{
		"transit gateway":        {[]string{entry, exit, client, server}, map[string]uint64{"a > b": 900}},
		"appliance":              {[]string{hubIngress, hubEgress, client, server}, map[string]uint64{"a > b": 900}},
		"server is not logged":   {[]string{client, entry, exit}, map[string]uint64{"a > b": 900}},
		"only the hops":          {[]string{exit, hubEgress, hubIngress, entry}, map[string]uint64{"a > b": 900}},
		"overlapping VPC beside": {[]string{client, entry, otherClient}, map[string]uint64{"a > a": 900, "x > x": 900}},
	} {
		t.Run(name, func(t *testing.T) {
			log := header + "\n" + strings.Join(append(testCase.records, ""), " 50000 5432 6 6 900 1767600000 1767600060\n")
			actual := make(map[string]uint64)
			for _, f := range stitchLog(t, log) {
				actual[vpcNames[f.SrcScope]+" > "+vpcNames[f.DstScope]] += f.Bytes()
			}
			if diff := cmp.Diff(testCase.expected, actual); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTopologiesGiveTheSameConnections(t *testing.T) {
	countConnections := func(topology simulate.Topology, fullFields bool) map[string]int {
		scenario, err := simulate.New(t.Context(), simulate.Settings{Seed: 3, HostCount: 30, Duration: 2 * time.Hour, Attacks: "sweep", Topology: topology})
		var log bytes.Buffer
		if err == nil {
			err = scenario.Write(t.Context(), &log, simulate.OutputOptions{Format: simulate.AWS, FullFields: fullFields})
		}
		if err != nil {
			t.Fatal(err)
		}
		counts := make(map[string]int)
		for _, f := range stitchLog(t, log.String()) {
			if f.Proto.IsICMP() && f.Outcome == flow.Answered && f.Src.Compare(f.Dst) > 0 {
				f.Reverse() // an AWS record does not distinguish an echo request from its reply
			}
			if !f.HasTraits(flow.Continued) {
				counts[fmt.Sprint(f.Src, f.SrcPort, f.Dst, f.DstPort, f.Outcome)]++
			}
		}
		return counts
	}
	for _, fullFields := range []bool{false, true} {
		for _, dualStack := range []bool{false, true} {
			expected := countConnections(simulate.Topology{DualStack: dualStack}, fullFields)
			actual := countConnections(simulate.Topology{TransitGateway: true, CentralEgress: true, DualStack: dualStack}, fullFields)
			if diff := cmp.Diff(expected, actual); diff != "" {
				t.Errorf("full fields %v, dual stack %v: %s", fullFields, dualStack, diff)
			}
		}
	}
}

// The input starts with an outer leg whose client leg precedes it.
func TestOffsetSeriesOfOuterLegs(t *testing.T) {
	log := "interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action\n"
	const flowCount = 5
	for i := range flowCount + 1 {
		suffix := fmt.Sprintf(" 443 6 6 900 %d %d ACCEPT\n", 1767600000+60*i, 1767600060+60*i)
		log += fmt.Sprint("eni-n 10.0.0.220 203.0.113.5 ", 1500+i, suffix)
		if i > 0 {
			log += fmt.Sprint("eni-c 10.0.1.5 203.0.113.5 ", 50000+i, suffix, "eni-n 10.0.1.5 10.0.0.220 ", 50000+i, suffix)
		}
	}
	if flows := stitchLog(t, log); len(flows) != flowCount {
		t.Errorf("expected %d flows, actual %q", flowCount, describeFlows(flows))
	}
}

func TestSnapshotsAreNotAdded(t *testing.T) {
	const log = `#separator \x20
#path open_conn
#fields ts id.orig_h id.orig_p id.resp_h id.resp_p proto duration conn_state orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes
1767600000 10.0.0.1 50000 10.0.0.2 4500 udp 60 SF 2 200 1 100
1767600001 10.0.0.1 50000 10.0.0.2 4500 udp 119 SF 4 400 3 300
1767600150 10.0.0.1 50000 10.0.0.2 4500 udp 60 SF 9 900 5 500
`
	if diff := cmp.Diff([]string{"10.0.0.1:50000 > 10.0.0.2:4500 1300/800 answered"}, describeFlows(stitchLog(t, log))); diff != "" {
		t.Error(diff)
	}
}
