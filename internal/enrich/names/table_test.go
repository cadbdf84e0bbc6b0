package names_test

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/enrich/names"
	"github.com/flowsieve/flowsieve/internal/flow"
)

func parseAddr(text string) flow.Addr { return flow.AddrFrom(netip.MustParseAddr(text)) }

var (
	client        = parseAddr("10.0.0.1")
	otherClient   = parseAddr("10.0.0.2")
	publicServer  = parseAddr("192.0.2.1")
	privateServer = parseAddr("10.0.0.9")
	// flowStart is just before a window boundary.
	flowStart = time.Date(2026, 1, 5, 9, 59, 59, 0, time.UTC)
)

func newAnswer(name string, offset time.Duration, client, server flow.Addr) flow.NameRecord {
	return flow.NameRecord{Name: name, NameEvent: flow.NameEvent{Kind: flow.DNSAnswer, Time: flowStart.Add(offset).UnixNano(), Client: client, Server: server}}
}

func newRequest(name string, offset time.Duration, kind flow.NameKind) flow.NameRecord {
	record := newAnswer(name, offset, client, publicServer)
	record.Kind = kind
	record.ClientPort = 4000
	record.ServerPort = 443
	return record
}

func TestNameFlows(t *testing.T) {
	type records = []flow.NameRecord
	inVPC := func(record flow.NameRecord, vpc string) flow.NameRecord {
		record.Scope = flow.ScopeOf("", vpc)
		return record
	}
	toPrivateServer := func(f *flow.Flow) {
		f.Dst = privateServer
		f.SetScope(flow.ScopeOf("", "vpc-a"))
	}
	for description, testCase := range map[string]struct {
		records   records
		editFlow  func(*flow.Flow)
		expected  string
		isProxied bool
	}{
		"the latest earlier answer": {expected: "b", records: records{
			newAnswer("a", -2*time.Hour, client, publicServer), newAnswer("b", -time.Hour, client, publicServer), newAnswer("c", time.Second, client, publicServer),
		}},
		"the client's answer before a newer one of another": {expected: "a", records: records{
			newAnswer("a", -time.Hour, client, publicServer), newAnswer("b", -time.Second, otherClient, publicServer),
		}},
		"another client's answer":       {expected: "a", records: records{newAnswer("a", -time.Second, otherClient, publicServer)}},
		"an expired answer":             {records: records{newAnswer("a", -3*time.Hour-time.Second, client, publicServer)}},
		"an answer after the flow":      {records: records{newAnswer("a", time.Minute, client, publicServer)}},
		"an answer within coarse times": {expected: "a", records: records{newAnswer("a", time.Minute, client, publicServer)}, editFlow: func(f *flow.Flow) { f.Traits |= flow.CoarseTime }},
		"a server name in the next window": {expected: "b", records: records{
			newAnswer("a", -time.Second, client, publicServer), newRequest("b", 2*time.Second, flow.ServerName),
		}},
		"a reused client port": {expected: "b", records: records{
			newRequest("a", -time.Minute, flow.ServerName), newRequest("b", 0, flow.ServerName), newRequest("c", time.Minute, flow.ServerName),
		}},
		"a continued flow": {expected: "a", records: records{newRequest("a", -time.Hour, flow.ServerName)}, editFlow: func(f *flow.Flow) { f.Traits |= flow.Continued }},
		"a proxy's target": {expected: "b", isProxied: true, records: records{
			newRequest("a", 0, flow.ServerName), newRequest("b", 0, flow.ProxyTarget),
		}},
		"a flow to a resolver": {records: records{newAnswer("a", -time.Second, client, publicServer)}, editFlow: func(f *flow.Flow) { f.DstPort = 53 }},
		"a private server": {expected: "a", editFlow: toPrivateServer, records: records{
			inVPC(newAnswer("a", -time.Hour, client, privateServer), "vpc-a"), inVPC(newAnswer("b", -time.Minute, client, privateServer), "vpc-b"),
		}},
		"another client's private answer": {editFlow: toPrivateServer, records: records{newAnswer("a", -time.Second, otherClient, privateServer)}},
	} {
		for seed := range uint64(6) {
			rand.New(rand.NewPCG(seed, 0)).Shuffle(len(testCase.records), func(i, j int) {
				testCase.records[i], testCase.records[j] = testCase.records[j], testCase.records[i]
			})
			flows := []flow.Flow{{
				Start: flowStart.UnixNano(), End: flowStart.Add(5 * time.Second).UnixNano(),
				Src: client, SrcPort: 4000, Dst: publicServer, DstPort: 443, Traits: flow.HasTime | flow.HasAddrs,
			}}
			if testCase.editFlow != nil {
				testCase.editFlow(&flows[0])
			}
			var table names.Table
			var domains flow.Domains
			table.Add(testCase.records)
			table.BuildIndex()
			table.NameFlows(flows, &domains)
			name := domains.Get(flows[0].Domain).Name
			if name != testCase.expected || flows[0].HasTraits(flow.Proxied) != testCase.isProxied {
				t.Fatalf("%s: name %q with traits %b, expected %q", description, name, flows[0].Traits, testCase.expected)
			}
		}
	}
}
