package filter_test

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
)

var now = time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC)

// newRecords returns an outbound TCP upload and an internal ping, which has no ports or workloads.
func newRecords(names *flow.Names) (upload, ping column.Record) {
	const known = flow.HasTime | flow.HasDuration | flow.HasAddrs | flow.HasProto | flow.HasBytes
	parse := func(text string) flow.Addr { return flow.AddrFrom(netip.MustParseAddr(text)) }
	start := now.Add(-time.Hour).UnixNano()
	upload = column.Record{Home: new(flow.HomeNetworks), Flow: &flow.Flow{
		Start: start, End: start + int64(90*time.Second), Src: parse("10.0.0.1"), Dst: parse("203.0.113.9"),
		SrcPort: 40000, DstPort: 3335, Proto: flow.TCP, SrcBytes: 2_000_000, DstBytes: 1000, Outcome: flow.Answered,
		DstAsset: names.Assets.Add(flow.Asset{ASN: 64500}), Domain: names.Domains.Add("example.com"),
		SrcAsset: names.Assets.Add(flow.Asset{Workload: "prod/db"}), Traits: known | flow.HasPorts,
	}}
	ping = column.Record{Home: new(flow.HomeNetworks), Flow: &flow.Flow{
		Src: parse("fd00::1"), Dst: parse("fd00::2"), Proto: flow.ICMP, SrcBytes: 84, DstBytes: 84, Traits: known,
	}}
	return upload, ping
}

var expectedMatches = map[string]string{
	`dport in 3333..3340 && !in_cidr(dst, "10.0.0.0/8") && src_workload startsWith "prod/"`: "upload",
	` `:                                            "upload ping",
	`dport == 0`:                                   "",
	`dport == nil`:                                 "ping",
	`dport != 3335`:                                "ping",
	`dport not in [22, 3000..4000]`:                "ping",
	`dport in []`:                                  "",
	`port == 40000`:                                "upload",
	`3334.5 < DPort and dport <= 3335.5`:           "upload",
	`dport == 3335.5 or dport > 3335`:              "",
	`1000 < dport < 4000`:                          "upload",
	`host == "203.0.113.9"`:                        "upload",
	`host != "203.0.113.9"`:                        "ping",
	`src in ["fd00::/8", "192.168.0.0/16"]`:        "ping",
	`src_bytes > 10 * dst_bytes`:                   "upload",
	`src_bytes - dst_bytes > -1`:                   "upload ping",
	`dport + 1 >= 0`:                               "upload",
	`src_bytes >= "2 MB" && src_bytes < "2MiB"`:    "upload",
	`duration == "1m30s" && duration / 2 == 45`:    "upload",
	`start > "2h" && hour == "2026-01-05T11:00"`:   "upload",
	`proto == "TCP" || proto == 1`:                 "upload ping",
	`direction == "Outbound"`:                      "upload",
	`direction == "internal" && outcome == nil`:    "ping",
	`src_workload == dst_workload`:                 "ping",
	`workload matches "^prod/(db|cache)$"`:         "upload",
	`in_cidr(src, ["10.0.0.0/8", "::1"])`:          "upload",
	`asn == "as64500" && domain == "Example.com."`: "upload",
	`src_workload not contains "db"`:               "ping",
}

func TestMatches(t *testing.T) {
	names := new(flow.Names)
	upload, ping := newRecords(names)
	for text, expected := range expectedMatches {
		parsedFilter, err := filter.Parse(text, now)
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		matches := parsedFilter.Bind(names)
		for name, record := range map[string]column.Record{"upload": upload, "ping": ping} {
			if actual := matches(record); actual != strings.Contains(expected, name) {
				t.Errorf("%s: match with %s is %t", text, name, actual)
			}
		}
	}
}

func TestDirectionFollowsTheEndsThatTheLogMarksInternal(t *testing.T) {
	names := new(flow.Names)
	upload, _ := newRecords(names)
	upload.Src = flow.AddrFrom(netip.MustParseAddr("2001:db8::1"))
	upload.Traits |= flow.SrcInternal
	parsedFilter, err := filter.Parse(`direction == "outbound"`, now)
	if err != nil || !parsedFilter.Bind(names)(upload) {
		t.Errorf("a connection from an internal public address is not outbound; the error is %v", err)
	}
}

func TestErrorsHavePositionAndAdvice(t *testing.T) {
	for text, expected := range map[string]string{
		`proto == "tcp" && dprot == 22`:         `column 19: unknown field "dprot"; the nearest is dport`,
		"bytes > 1 &&\n srcaddr == \"::1\"":     `line 2, column 2: unknown field "srcaddr"; the nearest is src`,
		`dport = 22`:                            "compare with ==",
		`src == 10.0.0.1`:                       "in quotes",
		`bytes > 100MB`:                         "in quotes",
		`dport == 22 AND true`:                  "lower case",
		`dport in (22, 23)`:                     "square brackets",
		`dport in 5..1`:                         "column 11: the range ends before it starts",
		`domain == "*.example.com"`:             "endsWith",
		`dport`:                                 "column 1: expected a condition",
		`dst == "10.0.0.256"`:                   "column 8: ",
		`dst > "10.0.0.1"`:                      "dst is an address",
		`direction == "outgoing"`:               "is not a direction",
		`start > 5`:                             "with a time in quotes",
		`start > "9999-01-01"`:                  "out of range",
		`vpc matches "("`:                       "missing closing )",
		`all(1..1000000000, # > 0)`:             "expected a condition",
		strings.Repeat("(", 50000):              "column ",
		strings.Repeat("true && ", 9000) + "!0": "the limit is",
	} {
		_, err := filter.Parse(text, now)
		if _, ok := errors.AsType[*filter.Error](err); !ok || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.50s: error %v, expected %q", text, err, expected)
		}
	}
}

// recordStatistics are the exact statistics of a block with one record.
type recordStatistics struct{ column.Record }

func (s recordStatistics) MayContainAddress(name string, network netip.Prefix) bool {
	source, _ := column.Lookup(name)
	return network.Contains(source.Address(s.Flow).IP())
}

func (s recordStatistics) MayOverlap(name string, low, high int64) bool {
	source, _ := column.Lookup(name)
	value := int64(source.Value(s.Record))
	return low <= value && value <= high
}

func TestStatisticsExcludeBlocks(t *testing.T) {
	upload, _ := newRecords(new(flow.Names))
	for _, text := range []string{`host == "10.0.0.2"`, `dport in [22, 80] && vpc == "a"`, `start < "2h" || sport < 1024`} {
		parsedFilter, err := filter.Parse(text, now)
		if err != nil || parsedFilter.MayMatch(recordStatistics{upload}) {
			t.Errorf("%s: the block is not excluded, error %v", text, err)
		}
	}
}

// FuzzParse also checks that statistics never exclude a matching record.
func FuzzParse(f *testing.F) {
	for text := range expectedMatches {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsedFilter, err := filter.Parse(text, now)
		if err != nil {
			return
		}
		names := new(flow.Names)
		upload, ping := newRecords(names)
		for _, record := range []column.Record{upload, ping} {
			if parsedFilter.Bind(names)(record) && !parsedFilter.MayMatch(recordStatistics{record}) {
				t.Errorf("%s: statistics exclude a match", text)
			}
		}
	})
}
