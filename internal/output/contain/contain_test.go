package contain_test

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/output/contain"
)

func newFlow(client, server string, port uint16, startSecond int64) *flow.Flow {
	start := startSecond * int64(time.Second)
	return &flow.Flow{
		Start: start, End: start, Src: flow.AddrFrom(netip.MustParseAddr(client)), Dst: flow.AddrFrom(netip.MustParseAddr(server)),
		DstPort: port, Proto: flow.TCP, Outcome: flow.Answered, Traits: flow.HasAddrs | flow.HasPorts | flow.HasProto | flow.HasTime,
	}
}

func buildDrafts(t *testing.T, flows ...*flow.Flow) map[string]*contain.Draft {
	t.Helper()
	planner := contain.NewPlanner(flow.HomeNetworks{})
	for _, f := range flows {
		planner.Add(f)
	}
	drafts, err := planner.BuildDrafts("0123abcd0123abcd", contain.ListPlatforms())
	if err != nil {
		t.Fatal(err)
	}
	byPlatform := make(map[string]*contain.Draft)
	for _, draft := range drafts {
		byPlatform[draft.Platform] = draft
	}
	return byPlatform
}

func TestImpactFollowsEachPlatformsScope(t *testing.T) {
	beacon := newFlow("10.0.0.1", "203.0.113.9", 4444, 100)
	rejectedFlow := newFlow("10.0.0.1", "203.0.113.9", 4444, 2)
	rejectedFlow.Outcome = flow.Rejected
	traffic := []*flow.Flow{
		beacon, rejectedFlow,
		newFlow("10.0.0.1", "203.0.113.9", 4444, 150), // the same edge during the incident, but not part of it
		newFlow("10.0.0.2", "203.0.113.9", 4444, 100), // another client
		newFlow("10.0.0.1", "10.0.0.3", 5432, 100),    // the client's other work
		newFlow("10.0.0.3", "10.0.0.1", 22, 100),
		newFlow("10.0.0.3", "10.0.0.2", 22, 100),
	}
	drafts := buildDrafts(t, beacon, newFlow("10.0.0.1", "203.0.113.9", 4444, 200))
	for platform, expected := range map[string]uint64{"aws-nacl": 2, "aws-sg": 3, "gcp": 1, "azure": 1, "kubernetes": 1, "nftables": 1} {
		meter, err := contain.NewImpactMeter([]*contain.Draft{drafts[platform]})
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range traffic {
			if err := meter.Add(f); err != nil {
				t.Fatal(err)
			}
		}
		meter.Finish()
		if impact := drafts[platform].Impact; impact.Flows != expected {
			t.Errorf("%s: impact %+v, expected %d flows", platform, impact, expected)
		}
	}
}

func TestWideIncidentsAreGeneralized(t *testing.T) {
	var sweep, portScan []*flow.Flow
	for i := range byte(200) {
		sweep = append(sweep, newFlow("10.0.0.1", netip.AddrFrom4([4]byte{10, 0, 7, i}).String(), 22, 1))
		portScan = append(portScan, newFlow("2001:db8::9", "fd00::1", 1+uint16(i), 1))
	}
	for expected, flows := range map[string][]*flow.Flow{
		`src in ["10.0.0.1/32"] && dst in ["10.0.7.0/24"] && (proto == 6 && dport == 22)`: sweep,
		`src in ["2001:db8::9/128"] && dst in ["fd00::1/128"] && (proto == 6)`:            portScan,
	} {
		if actual := buildDrafts(t, flows...)["nftables"].Where; actual != expected {
			t.Errorf("blocked traffic %s, expected %s", actual, expected)
		}
	}
}

func TestNetworkACLKeepsPortsWithinItsQuota(t *testing.T) {
	var flows []*flow.Flow
	for i := range byte(14) {
		for _, port := range []uint16{22, 445, 3389} {
			flows = append(flows, newFlow("10.0.0.1", netip.AddrFrom4([4]byte{10, 0, 1 + i%3, 9 * i}).String(), port, 1))
		}
	}
	draft := buildDrafts(t, flows...)["aws-nacl"]
	if len(draft.Resources) > 16 || strings.Count(draft.Apply, `"PortRange"`) != len(draft.Resources) {
		t.Errorf("%d entries, expected at most 16, each for one port:\n%s", len(draft.Resources), draft.Apply)
	}
}

func TestNetworkPolicyAllowsEverythingElse(t *testing.T) {
	policy, err := json.Marshal(buildDrafts(t, newFlow("10.0.0.1", "203.0.113.9", 4444, 1))["kubernetes"].Resources)
	const expected = `"egress":[{"to":[{"namespaceSelector":{}}]},{"to":[{"ipBlock":{"cidr":"0.0.0.0/0","except":["203.0.113.9/32"]}}]},` +
		`{"ports":[{"endPort":4443,"port":1,"protocol":"TCP"},{"endPort":65535,"port":4445,"protocol":"TCP"},` +
		`{"endPort":65535,"port":1,"protocol":"UDP"}],"to":[{"ipBlock":{"cidr":"0.0.0.0/0"}}]},{"to":[{"ipBlock":{"cidr":"::/0"}}]}]`
	if err != nil || !strings.Contains(string(policy), expected) {
		t.Errorf("policy %s, error %v", policy, err)
	}
}

func TestScriptsAreValidShellAndKeepLogTextInComments(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("sh is not installed")
	}
	for platform, draft := range buildDrafts(t, newFlow("10.0.0.1", "203.0.113.9", 4444, 1), newFlow("2001:db8::9", "fd00::1", 22, 1)) {
		var script bytes.Buffer
		if err := draft.WriteScript(&script, "host\nmarker\r$(marker)"); err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(script.String()) {
			if strings.Contains(line, "marker") && !strings.HasPrefix(line, "# Incident: ") {
				t.Errorf("%s: log text is outside its comment: %q", platform, line)
			}
		}
		if output, err := exec.Command("sh", "-n", "-c", script.String()+draft.Undo).CombinedOutput(); err != nil {
			t.Errorf("%s: %v: %s", platform, err, output)
		}
	}
}
