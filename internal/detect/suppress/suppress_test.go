package suppress

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

var lastSecondOfJune = time.Date(2027, 6, 30, 23, 59, 59, 0, time.UTC)

func loadRules(t testing.TB, text string, now time.Time) (*Rules, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path, now)
}

func makeFlow(src, dst string, port uint16) *flow.Flow {
	return &flow.Flow{Traits: flow.HasAddrs | flow.HasPorts, DstPort: port,
		Src: flow.AddrFrom(netip.MustParseAddr(src)), Dst: flow.AddrFrom(netip.MustParseAddr(dst))}
}

func describe(f *flow.Flow, clientWorkload, serverWorkload string) *Traffic {
	traffic := DescribeFlow(f, new(flow.Names), nil)
	traffic.Client.Workload = clientWorkload
	traffic.Server.Workload = serverWorkload
	return &traffic
}

const exampleRules = `# accepted traffic
rules:
- reason: Weekly scanner, run by security
  kind: [port-scan, Sweep]
  source: &scanners [10.0.9.0/24, "2001:db8::/32"]
  expires: 2027-06-30
- reason: Backups
  source_workload: backup/*
  target: 52.216.0.0/15
  ports: 443, 8000-8100
---
- Reason: Honeypot
  network: 10.0.7.7
- reason: Load tests
  workload: loadgen
- reason: Zero is a value
  target: ::/0
  port: 0
`

func TestMatch(t *testing.T) {
	rules, err := loadRules(t, exampleRules, lastSecondOfJune)
	if err != nil {
		t.Fatal(err)
	}
	for _, testCase := range []struct {
		kind           finding.Kind
		flow           *flow.Flow
		client, server string
		expected       string
	}{
		{finding.Sweep, makeFlow("10.0.9.4", "10.0.1.1", 22), "", "", "Weekly scanner, run by security"},
		{finding.PortScan, makeFlow("2001:db8::1", "fd00::1", 22), "", "", "Weekly scanner, run by security"},
		{finding.BruteForce, makeFlow("10.0.9.4", "10.0.1.1", 22), "", "", ""},
		{finding.Sweep, makeFlow("10.0.1.1", "10.0.9.4", 22), "", "", ""},
		{finding.Exfiltration, makeFlow("10.0.1.1", "52.217.0.1", 8100), "backup/db", "", "Backups"},
		{finding.Exfiltration, makeFlow("10.0.1.1", "52.217.0.1", 8101), "backup/db", "", ""},
		{finding.Exfiltration, makeFlow("10.0.1.1", "52.217.0.1", 443), "web", "backup/db", ""},
		{finding.Exfiltration, makeFlow("10.0.1.1", "52.218.0.1", 443), "backup/db", "", ""},
		{finding.Flood, makeFlow("10.0.7.7", "10.0.1.1", 80), "", "", "Honeypot"},
		{finding.Flood, makeFlow("10.0.1.1", "10.0.7.7", 80), "", "", "Honeypot"},
		{finding.Flood, makeFlow("10.0.1.1", "10.0.1.2", 80), "", "loadgen", "Load tests"},
		{finding.Flood, makeFlow("10.0.1.1", "10.0.1.2", 80), "loadgen-2", "", ""},
		{finding.Anomaly, makeFlow("fd00::1", "fd00::2", 0), "", "", "Zero is a value"},
		{finding.Anomaly, &flow.Flow{}, "", "", ""},
	} {
		actual := ""
		if index, ok := rules.Match(testCase.kind, describe(testCase.flow, testCase.client, testCase.server)); ok {
			actual = rules.Active[index].Reason
		}
		if actual != testCase.expected {
			t.Errorf("%s %s to %s:%d: actual %q, expected %q", testCase.kind, testCase.flow.Src, testCase.flow.Dst,
				testCase.flow.DstPort, actual, testCase.expected)
		}
	}
	traffic := describe(makeFlow("10.0.1.1", "10.0.1.2", 80), "a", "b")
	if allocs := testing.AllocsPerRun(10, func() { rules.Match(finding.Flood, traffic) }); allocs > 0 {
		t.Errorf("Match allocates %v times", allocs)
	}
}

func TestExpiredRulesAreReportedNotApplied(t *testing.T) {
	rules, err := loadRules(t, exampleRules, lastSecondOfJune.Add(time.Second))
	if err != nil {
		t.Fatal(err)
	}
	if _, ok := rules.Match(finding.Sweep, describe(makeFlow("10.0.9.4", "10.0.1.1", 22), "", "")); ok {
		t.Error("an expired rule matched")
	}
	if warnings := rules.Warnings(); len(warnings) != 1 ||
		!strings.Contains(warnings[0], `line 3: the rule "Weekly scanner, run by security" expired on 2027-06-30`) {
		t.Errorf("warnings: %q", warnings)
	}
}

func TestLoadAcceptsSyntaxVariants(t *testing.T) {
	for text, expected := range map[string]int{
		"": 0, "# none yet\n": 0, "rules:\n": 0,
		"\ufeff- reason: a\r\n  port: 22\r\n": 1,
		"{\n\t\"rules\": [\n\t\t{\"reason\": \"a\", \"port\": 22, \"expires\": \"2030-01-01T00:00:00+02:00\"}\n\t]\n}": 1,
		"- {reason: a, source: &s [10.0.0.1]}\n- {reason: b, target: *s}":                                              2,
	} {
		if rules, err := loadRules(t, text, lastSecondOfJune); err != nil || len(rules.Active) != expected {
			t.Errorf("%q: actual %+v, %v; expected %d rules", text, rules, err, expected)
		}
	}
}

func TestLoadRejectsInvalidRules(t *testing.T) {
	for text, expected := range map[string]string{
		"- reason: a\n  sorce: 10.0.0.1":         `rules.yaml: line 2: unknown key "sorce"`,
		"- source: 10.0.0.1":                     "line 1: the rule needs a reason",
		"- reason: a\n  expires: 2030-01-01":     "line 1: the rule has no condition",
		"- reason: a\n  port: 22\n  source:":     "line 3: source: expected a value",
		"- reason: a\n  port: 22\n  source: []":  "line 3: source: expected a value",
		"- reason: a\n  port: 22\n  ports: 23":   "line 3: ports appears twice",
		"- reason: a\n  source: web":             `line 2: source: "web" is not an address`,
		"- reason: a\n  port:\n  - 1\n  - 70000": "line 4: port:",
		"- reason: a\n  port: 9-8":               "line 2: port:",
		"- reason: a\n  kind: scan":              "is not one of [port-scan",
		"- reason: a\n  workload: '*-db'":        "* is allowed only at the end of a name",
		"- reason: a\n  expires: 01/02/2027":     "line 2: expires:",
		"reason: a\nport: 22":                    "line 1: expected a list of rules",
		"- a":                                    "line 1: a rule must be a mapping",
		"- reason: [a\n":                         "line 1",
		"- &self {reason: a, source: [*self]}":   "source: expected a value",
	} {
		if _, err := loadRules(t, text, lastSecondOfJune); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: actual %v, expected %q", text, err, expected)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(exampleRules))
	f.Fuzz(func(t *testing.T, text []byte) {
		var ruleParser parser
		if ruleParser.parse(text) != nil {
			return
		}
		// Every rule has a condition, and no condition matches a zero flow.
		if index, ok := (&Rules{Active: ruleParser.rules}).Match("", &Traffic{}); ok {
			t.Errorf("rule %d matches a zero flow", index)
		}
	})
}
