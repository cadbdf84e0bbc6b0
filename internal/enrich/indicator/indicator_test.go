package indicator_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/enrich/indicator"
	"github.com/flowsieve/flowsieve/internal/flow"
)

var now = time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)

// equivalentLists each hold 203.0.113.9, 198.51.100.0/24, 2001:db8::9 and evil.example, and nothing else that is usable.
var equivalentLists = map[string]string{
	"CR":       "# feed\r203.0.113.9\r198.51.100.0/24\r2001:db8::9\revil.example\r",
	"plain":    "# feed\r\n203.0.113.9\r\n\r\n198.51.100.0/24 ; SBL1\r\n2001:db8::9 # note\r\n10.0.0.0/8\r\nEvil.Example.\r\n",
	"defanged": "[2001:db8::9]:443\n203.0.113[.]9:8080\n198.51.100.0 - 198.51.100.255\nhxxps[://]evil[.]example/a?b=1\nd41d8cd98f00b204e9800998ecf8427e\n",
	"hosts":    "127.0.0.1 localhost\n0.0.0.0 evil.example\n203.0.113.9,botnet\n198.51.100.0/24\t7\n2001:db8::9\n",
	"csv": "Threat report\n\nType;Indicator Value;Source\nIPv4;203.0.113.9;benign.example\nCIDR;198.51.100.0/24;\n;;\n" +
		"c2;2001:db8::9;\ndomain;*.evil.example;\nfilename;benign.example;\nuser-agent;Mozilla 4;\n",
	"commented header": "# Feed\n# \"first_seen\",\"dst_ip\",\"domain\"\n\"2026-01-01\", \"203.0.113.9\", \"evil.example\"\n" +
		"2026-01-01,198.51.100.0/24,\n2026-01-01,2001:db8::9,-\n# END\n",
	"stix": `{"type": "bundle", "objects": [
		{"type": "indicator", "pattern": "[ipv4-addr:value = '203.0.113.9' OR ipv4-addr:value ISSUBSET '198.51.100.0/24']"},
		{"type": "indicator", "pattern": "[network-traffic:dst_ref.value IN ('2001:db8::9') AND ipv4-addr:value != '192.0.2.1']"},
		{"type": "indicator", "pattern": "[url:value = 'http://evil.example/x']", "valid_until": "2027-01-01T00:00:00Z"},
		{"type": "indicator", "pattern": "[ipv4-addr:value = '192.0.2.1']", "valid_until": "2025-01-01T00:00:00.000Z"},
		{"type": "indicator", "pattern": "[domain-name:value = 'benign.example']", "revoked": true},
		{"type": "ipv4-addr", "value": "192.0.2.1"}, {"type": "malware", "name": "x"}]}`,
	"misp": `{"response": [{"Event": {"Attribute": [
		{"type": "ip-dst|port", "value": "203.0.113.9|443", "to_ids": true}, {"type": "ip-src", "value": "198.51.100.0/24", "to_ids": "1"},
		{"type": "ip-dst", "value": "192.0.2.1", "to_ids": false}, {"type": "filename", "value": "benign.example", "to_ids": true}],
		"Object": [{"Attribute": [{"type": "domain|ip", "value": "evil.example|2001:db8::9"}]},
		{"deleted": true, "Attribute": [{"type": "domain", "value": "benign.example"}]}]}}]}`,
	"report":             "• 203.0.113[.]9, 198.51.100.0/24,\u00a02001:db8::9\n- “evil.example”\n203.0.113.9 benign.example\n",
	"hosts with aliases": "0.0.0.0 0.0.0.0\n0.0.0.0 www.example.net evil.example\n203.0.113.9;198.51.100.0/24;2001:db8::9\n",
	"zeek": "#fields\tindicator\tindicator_type\tmeta.source\n203.0.113.9\tIntel::ADDR\tx\n198.51.100.0/24\tIntel::SUBNET\tx\n" +
		"2001:db8::9\tIntel::ADDR\tx\nevil.example\tIntel::DOMAIN\tx\nbenign.example\tIntel::FILE_NAME\tx\n",
	"misp csv": "uuid,category,type,value,to_ids\n1,x,ip-dst|port,203.0.113.9|443,1\n2,x,ip-src,198.51.100.0/24,1\n" +
		"3,x,domain|ip,evil.example|2001:db8::9,1\n4,x,ip-dst,192.0.2.1,0\n5,x,filename|md5,benign.example|00,1\n",
	"strings": `["203.0.113.9", "198.51.100.0/24", "2001:db8::9", "evil.example"]`,
}

func listMatches(set *indicator.Set, query string) (matches []string) {
	sequence := set.MatchDomain(query)
	if address, err := netip.ParseAddr(query); err == nil {
		sequence = set.MatchAddress(flow.AddrFrom(address))
	}
	for match := range sequence {
		matches = append(matches, match.List.Name+": "+match.String())
	}
	return matches
}

func TestFormatsGiveTheSameIndicators(t *testing.T) {
	for name, text := range equivalentLists {
		set := new(indicator.Set)
		if err := set.Add("list", []byte(text), now); err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		for query, expected := range map[string]string{
			"203.0.113.9": "203.0.113.9", "198.51.100.77": "198.51.100.0/24", "2001:db8::9": "2001:db8::9", "a.b.evil.example": "evil.example",
			"192.0.2.1": "", "10.0.0.1": "", "0.0.0.0": "", "notevil.example": "", "benign.example": "",
		} {
			if actual := strings.TrimPrefix(strings.Join(listMatches(set, query), ""), "list: "); actual != expected {
				t.Errorf("%s: %s matches %q, expected %q", name, query, actual, expected)
			}
		}
	}
}

func TestEachListGivesItsMostSpecificMatch(t *testing.T) {
	set := new(indicator.Set)
	for i, text := range []string{"203.0.113.9\n203.0.113.0/24", "203.0.0.0/16\n203.0.113.0/24", "192.0.2.1"} {
		if err := set.Add(fmt.Sprint(i), []byte(text), now); err != nil {
			t.Fatal(err)
		}
	}
	if actual, expected := listMatches(set, "203.0.113.9"), []string{"0: 203.0.113.9", "1: 203.0.113.0/24"}; !slices.Equal(actual, expected) {
		t.Errorf("matches %q, expected %q", actual, expected)
	}
}

func TestErrorsNameTheLine(t *testing.T) {
	for text, expected := range map[string]string{
		"203.0.113.9\n\n203.0.113.256\n":                         `line 3: "203.0.113.256" is not an address`,
		"203.0.113.9/33\n":                                       "line 1: ",
		"{\"type\": \"indicator\",\n\"valid_until\": \"never\"}": "line 2: valid_until",
		"<html>\n":                           "line 1: ",
		"# x\nip,note\n203.0.113.9,a\nx,b\n": `line 4: "x"`,
		"{\"objects\": [\n}":                 "line 2: invalid JSON",
		"{\"objects\": [":                    "unexpected EOF",
		`{"error": "rate limited"}`:          "not a STIX 2.1 bundle",
		"{\"Attribute\": [\n{\"type\": \"ip-dst\", \"value\": \"1.2.3\"}]}": `line 2: "1.2.3"`,
	} {
		if err := new(indicator.Set).Add("list", []byte(text), now); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: error %v, expected %q", text, err, expected)
		}
	}
}

func FuzzAdd(f *testing.F) {
	for _, text := range equivalentLists {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		set := new(indicator.Set)
		if set.Add("list", text, now) == nil && len(listMatches(set, "203.0.113.9")) > 1 {
			t.Error("one list matched twice")
		}
	})
}

func BenchmarkMillionAddresses(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	drawAddress := func() flow.Addr {
		return flow.AddrFrom4([4]byte{byte(11 + random.IntN(100)), byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32())})
	}
	var text []byte
	for range 1_000_000 {
		text = fmt.Appendln(text, drawAddress())
	}
	var set *indicator.Set
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			set = new(indicator.Set)
			if err := set.Add("list", text, now); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("match", func(b *testing.B) {
		for b.Loop() {
			set.ContainsAddress(drawAddress())
		}
	})
}
