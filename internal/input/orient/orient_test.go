package orient_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/orient"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/stitch"
)

// orientLog returns the sorted descriptions of the flows of log.
func orientLog(t *testing.T, log string) (lines []string) {
	t.Helper()
	store := spool.NewStore(1 << 20)
	defer store.Close()
	orienter := orient.New(store, func(batch *flow.Batch) error {
		for _, f := range batch.Flows {
			line := fmt.Sprintf("%s > %s:%d %s", f.Src, f.Dst, f.DstPort, f.Outcome)
			if f.Proto.IsICMP() && f.HasTraits(flow.Continued) {
				line += " error"
			}
			lines = append(lines, line)
		}
		return nil
	})
	stitcher := stitch.New(store)
	options := source.Options{Formats: registry.All(), Names: new(flow.Names), Stdin: strings.NewReader(log)}
	results, err := source.Read(t.Context(), []string{"-"}, options, func(batch *flow.Batch) error {
		if stitch.NeedsStitching(batch) {
			return stitcher.Add(batch)
		}
		return orienter.Add(batch)
	})
	if err != nil || results[0].Err != nil {
		t.Fatal(err, results)
	}
	if err := stitcher.Finish(t.Context(), orienter.Add); err != nil {
		t.Fatal(err)
	}
	if err := orienter.Finish(t.Context()); err != nil {
		t.Fatal(err)
	}
	slices.Sort(lines)
	return lines
}

func TestOrientation(t *testing.T) {
	const (
		zeek   = "ts,id.orig_h,id.orig_p,id.resp_h,id.resp_p,proto,conn_state,history,orig_pkts,orig_ip_bytes,resp_pkts,resp_ip_bytes"
		aws    = "interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action"
		nfdump = "ts,sa,da,sp,dp,pr,ipkt,ibyt,opkt,obyt"
	)
	for name, testCase := range map[string]struct {
		log      string
		expected []string
	}{
		"a handshake overrides the ports": {zeek + `
			1767600000,10.0.0.1,20,10.0.0.2,50000,tcp,SF,ShADadFf,9,900,9,900`,
			[]string{"10.0.0.1 > 10.0.0.2:50000 answered"}},
		"an NFS client has a reserved port": {aws + `
			eni-1 10.0.0.1 10.0.0.2 800 2049 6 9 9000 1767600000 1767600060 ACCEPT
			eni-1 10.0.0.2 10.0.0.1 2049 800 6 9 9000 1767600000 1767600060 ACCEPT`,
			[]string{"10.0.0.1 > 10.0.0.2:2049 answered"}},
		"UDP from port 53 to a service port": {zeek + `
			1767600000,203.0.113.9,53,10.0.0.1,11211,udp,SF,Dd,1,60,9,9000`,
			[]string{"203.0.113.9 > 10.0.0.1:11211 answered"}},
		"midstream, the ports decide": {zeek + `
			1767600000,203.0.113.9,4975,10.0.0.1,50000,tcp,RSTR,DadAr,9,900,9,900`,
			[]string{"10.0.0.1 > 203.0.113.9:4975 answered"}},
		"midstream, another handshake overrides the ports": {zeek + `
			1767600000,10.0.0.2,49155,10.0.0.1,1500,tcp,OTH,DadA,9,900,9,900
			1767600009,10.0.0.3,1600,10.0.0.2,49155,tcp,SF,ShADadFf,9,900,9,900`,
			[]string{"10.0.0.1 > 10.0.0.2:49155 answered", "10.0.0.3 > 10.0.0.2:49155 answered"}},
		"equal ports, the host with several peers is the server": {aws + `
			eni-1 10.0.0.9 10.0.0.4 123 123 17 1 76 1767600000 1767600060 ACCEPT
			eni-1 10.0.0.4 10.0.0.9 123 123 17 1 76 1767600000 1767600060 ACCEPT
			eni-1 10.0.0.1 10.0.0.4 123 123 17 1 76 1767600000 1767600060 ACCEPT
			eni-1 10.0.0.4 10.0.0.1 123 123 17 1 76 1767600000 1767600060 ACCEPT`,
			[]string{"10.0.0.1 > 10.0.0.4:123 answered", "10.0.0.9 > 10.0.0.4:123 answered"}},
		"nfdump: the server first, a reset, and ICMP types": {nfdump + `
			2026-01-15 09:00:00,203.0.113.9,10.0.0.1,443,49200,TCP,5,900,5,900
			2026-01-15 09:00:00,10.0.0.1,10.0.0.2,49201,6379,TCP,1,60,1,40
			2026-01-15 09:00:00,10.0.0.1,10.0.0.3,0,3.3,ICMP,1,56,0,0
			2026-01-15 09:00:00,10.0.0.1,10.0.0.4,0,2816,ICMP,1,56,0,0
			2026-01-15 09:00:00,10.0.0.1,10.0.0.5,0,2048,ICMP,1,84,0,0`,
			[]string{
				"10.0.0.1 > 10.0.0.2:6379 refused", "10.0.0.1 > 10.0.0.3:0 unknown error", "10.0.0.1 > 10.0.0.4:0 unknown error",
				"10.0.0.1 > 10.0.0.5:0 unanswered", "10.0.0.1 > 203.0.113.9:443 answered",
			}},
		"Zeek's ICMP types": {zeek + `
			1767600000,10.0.0.1,3,10.0.0.2,3,icmp,OTH,-,1,56,0,0
			1767600000,10.0.0.1,8,10.0.0.3,0,icmp,OTH,-,1,84,0,0
			1767600000,fd00::1,1,fd00::2,4,icmp,OTH,-,1,96,0,0`,
			[]string{"10.0.0.1 > 10.0.0.2:0 unknown error", "10.0.0.1 > 10.0.0.3:0 unanswered", "fd00::1 > fd00::2:0 unknown error"}},
		"ICMP without a type": {aws + `
			eni-1 203.0.113.9 10.0.0.1 40000 161 17 1 70 1767600000 1767600060 ACCEPT
			eni-1 10.0.0.1 203.0.113.9 0 0 1 1 98 1767600000 1767600060 ACCEPT
			eni-1 10.0.0.1 203.0.113.7 0 0 1 1 84 1767600000 1767600060 ACCEPT`,
			[]string{"10.0.0.1 > 203.0.113.7:0 unanswered", "10.0.0.1 > 203.0.113.9:0 unknown error", "203.0.113.9 > 10.0.0.1:161 unanswered"}},
		"a capture of one direction": {zeek + `
			1767600000,10.0.0.1,50000,10.0.0.2,53,udp,S0,D,1,70,0,0
			1767600001,10.0.0.1,50001,10.0.0.2,22,tcp,S0,S,3,180,0,0
			1767600002,10.0.0.1,50002,10.0.0.2,441,tcp,SH,SADF,9,900,0,0
			1767600003,10.0.0.1,50003,10.0.0.2,442,tcp,SH,SADF,9,900,0,0
			1767600004,10.0.0.1,50004,10.0.0.2,443,tcp,SH,SADF,9,900,0,0`,
			[]string{
				"10.0.0.1 > 10.0.0.2:22 unanswered", "10.0.0.1 > 10.0.0.2:441 answered", "10.0.0.1 > 10.0.0.2:442 answered",
				"10.0.0.1 > 10.0.0.2:443 answered", "10.0.0.1 > 10.0.0.2:53 unknown",
			}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(testCase.expected, orientLog(t, strings.ReplaceAll(testCase.log, "\t", "")+"\n")); diff != "" {
				t.Error(diff)
			}
		})
	}
}
