package inventory

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/flowsieve/flowsieve/internal/flow"
)

func writeTempFiles(t *testing.T, texts ...string) []string {
	t.Helper()
	var paths []string
	for _, text := range texts {
		path := filepath.Join(t.TempDir(), "hosts")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		paths = append(paths, path)
	}
	return paths
}

func loadInventory(t *testing.T, texts ...string) *Inventory {
	t.Helper()
	inventory, err := Load(writeTempFiles(t, texts...)...)
	if err != nil {
		t.Fatal(err)
	}
	return inventory
}

func makeHost(address, account, vpc string) flow.Host {
	return flow.Host{Addr: flow.AddrFrom(netip.MustParseAddr(address)), Scope: flow.ScopeOf(account, vpc)}
}

func TestLoadAcceptsCSVDialects(t *testing.T) {
	const canonicalCSV = "address,name,workload\n10.0.1.0/24,,web\n10.0.1.5,wéb-1,\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(canonicalCSV)
	for name, text := range map[string]string{
		"clean":     canonicalCSV,
		"mac":       strings.ReplaceAll(canonicalCSV, "\n", "\r"),
		"utf-16":    utf16,
		"excel":     "\ufeffsep=;\r\nOur \"hosts\";;\r\n;;\r\nWorkload;IP Address;Name\r\nweb;10.0.1.0/24;\r\n;;\r\n;10.0.1.5;wéb-1\r\n",
		"tabs":      "NAME\tCIDR\tOwner\tWORKLOAD\n\t10.0.1.9/24\tops\tweb\nwéb-1\t::ffff:10.0.1.5\n",
		"padded":    "network , name, workload\n# a comment\n10.0.1.0/24 , , web \n\"10.0.1.5, 10.0.1.6\", wéb-1\n",
		"two files": "address,name,workload\n10.0.1.0/24,,web\n" + canonicalCSV,
	} {
		actual, _ := loadInventory(t, text).Lookup(makeHost("10.0.1.5", "", ""))
		if expected := (Entry{"wéb-1", flow.Asset{Workload: "web"}}); actual != expected {
			t.Errorf("%s: actual %+v, expected %+v", name, actual, expected)
		}
	}
}

func TestLookupRespectsScopes(t *testing.T) {
	inventory := loadInventory(t, `address,name,vpc,account
10.0.0.1,a1,vpc-a,011111111111
10.0.0.1,b1,vpc-b,222222222222
10.0.0.2,a2,vpc-a,11111111111
10.0.0.3,anywhere,,
10.0.0.5,a5,vpc-a,
`)
	for _, testCase := range []struct{ address, account, vpc, expected string }{
		{"10.0.0.1", "", "vpc-a", "a1"},
		{"10.0.0.1", "", "vpc-b", "b1"},
		{"10.0.0.1", "", "vpc-c", ""},
		{"10.0.0.1", "", "", ""},
		{"10.0.0.1", "222222222222", "", "b1"},
		{"10.0.0.2", "", "", "a2"},
		{"10.0.0.2", "011111111111", "", "a2"},
		{"10.0.0.2", "222222222222", "", ""},
		{"10.0.0.2", "", "vpc-b", ""},
		{"10.0.0.3", "", "vpc-c", "anywhere"},
		{"10.0.0.4", "", "", ""},
		{"10.0.0.5", "333333333333", "", "a5"},
		{"10.0.0.5", "333333333333", "vpc-b", ""},
	} {
		if actual, ok := inventory.Lookup(makeHost(testCase.address, testCase.account,
			testCase.vpc)); actual.Name != testCase.expected || ok != (testCase.expected != "") {
			t.Errorf("%+v: actual %q, %v", testCase, actual.Name, ok)
		}
	}
}

const interfacesJSON = `{"NetworkInterfaces": [
 {"NetworkInterfaceId": "eni-1", "OwnerId": "111111111111", "VpcId": "vpc-a", "SubnetId": "subnet-1",
  "AvailabilityZone": "eu-west-1a", "InterfaceType": "interface", "Attachment": {"InstanceId": "i-1"},
  "TagSet": [{"Key": "Name", "Value": "node-1"}, {"Key": "App", "Value": "nodes"}],
  "PrivateIpAddress": "10.0.0.1", "Association": {"PublicIp": "198.51.100.1"},
  "PrivateIpAddresses": [{"PrivateIpAddress": "10.0.0.1"}, {"PrivateIpAddress": "10.0.0.2"}],
  "Ipv6Addresses": [{"Ipv6Address": "2001:db8::1"}], "Ipv4Prefixes": [{"Ipv4Prefix": "10.0.0.16/28"}]}]}
{"NetworkInterfaces": [
 {"InterfaceType": "natGateway", "Description": "Interface for NAT Gateway nat-1", "PrivateIpAddress": "10.0.9.1"},
 {"InterfaceType": "interface", "Description": "ELB app/shop/50dc6c495c0c9188", "PrivateIpAddress": "10.0.9.2"}]}`

const podsJSON = `{"kind": "List", "items": [
 {"kind": "Pod", "metadata": {"name": "old", "namespace": "shop"}, "status": {"phase": "Succeeded", "podIP": "10.0.0.2"}},
 {"kind": "Pod", "metadata": {"name": "cart-7d9f8c6b5-x2x", "namespace": "shop", "labels": {"pod-template-hash": "7d9f8c6b5"},
   "ownerReferences": [{"kind": "ReplicaSet", "name": "cart-7d9f8c6b5", "controller": true}]},
  "status": {"phase": "Running", "podIP": "10.0.0.2", "podIPs": [{"ip": "10.0.0.2"}, {"ip": "fd00::2"}]}},
 {"kind": "Pod", "metadata": {"name": "backup-29301840-abc", "ownerReferences": [{"kind": "Job", "name": "backup-29301840"}]},
  "status": {"phase": "Running", "podIP": "10.0.0.17"}},
 {"kind": "Pod", "metadata": {"name": "kube-proxy-1"}, "spec": {"hostNetwork": true, "nodeName": "ip-10-0-0-1"},
  "status": {"phase": "Running", "podIP": "10.0.0.1"}},
 {"kind": "Pod", "metadata": {"name": "waiting"}, "status": {"phase": "Pending"}}]}`

func TestInterfacesAndPods(t *testing.T) {
	inventory := loadInventory(t, interfacesJSON, podsJSON)
	for address, expected := range map[string][3]string{
		"10.0.0.1":     {"ip-10-0-0-1", "nodes"},
		"198.51.100.1": {"node-1", "nodes"},
		"2001:db8::1":  {"node-1", "nodes"},
		"10.0.0.18":    {"node-1", "nodes"},
		"10.0.0.2":     {"shop/cart-7d9f8c6b5-x2x", "shop/cart"},
		"fd00::2":      {"shop/cart-7d9f8c6b5-x2x", "shop/cart"},
		"10.0.0.17":    {"default/backup-29301840-abc", "default/backup"},
		"10.0.9.1":     {"Interface for NAT Gateway nat-1", "", "nat_gateway"},
		"10.0.9.2":     {"shop", "shop", "load_balancer"},
	} {
		if entry, _ := inventory.Lookup(makeHost(address, "", "")); [3]string{entry.Name, entry.Workload,
			entry.Role} != expected {
			t.Errorf("%s: actual %+v, expected %q", address, entry, expected)
		}
	}
	actual, _ := inventory.Lookup(makeHost("10.0.0.18", "", "vpc-a"))
	expected := flow.Asset{Account: "111111111111", Region: "eu-west-1", VPC: "vpc-a", Subnet: "subnet-1",
		Interface: "eni-1", Instance: "i-1", Workload: "nodes", Tags: "App=nodes,Name=node-1"}
	if actual.Asset != expected {
		t.Errorf("actual %+v, expected %+v", actual.Asset, expected)
	}
}

func TestDescribeMergesRecordAsset(t *testing.T) {
	inventory := loadInventory(t, interfacesJSON, podsJSON)
	recordAsset := flow.Asset{Instance: "i-1", Workload: "node-group"}
	if actual := inventory.Describe(makeHost("10.0.0.2", "", ""), recordAsset); actual.Workload != "shop/cart" ||
		actual.VPC != "vpc-a" {
		t.Errorf("a pod keeps its own workload: actual %+v", actual)
	}
	if actual := inventory.Describe(makeHost("10.0.0.18", "", ""), recordAsset); actual.Workload != "node-group" {
		t.Errorf("the record's workload overrides a range's: actual %+v", actual)
	}
	otherInstance := flow.Asset{Instance: "i-2"}
	if actual := inventory.Describe(makeHost("198.51.100.1", "", ""), otherInstance); actual != (Entry{Asset: otherInstance}) {
		t.Errorf("a reassigned address must not inherit the old entry: actual %+v", actual)
	}
	if actual := (*Inventory)(nil).Describe(makeHost("10.0.0.2", "", ""), recordAsset); actual != (Entry{Asset: recordAsset}) {
		t.Errorf("no inventory: actual %+v", actual)
	}
	pod := makeHost("10.0.0.2", "", "")
	if allocs := testing.AllocsPerRun(10, func() { inventory.Describe(pod, recordAsset) }); allocs > 0 {
		t.Errorf("a lookup allocates %v times", allocs)
	}
}

func TestErrorsIncludeLineAndField(t *testing.T) {
	for text, expected := range map[string]string{
		"name,IP\n\na,10.0.0.1\nb,10.0.0.256\n": `hosts: line 4: field IP: "10.0.0.256" is not an address`,
		"address,tags\n10.0.0.1,a=1,b=2\n":      "line 2: row has 3 cells but the header has 2",
		"10.0.0.1,web\n":                        "no header row",
		"":                                      "no header row",
		`{"Reservations": []}`:                  "not the output of",
		`[1]`:                                   "not the output of",
		`{"items": [{"kind": "Node"}]}`:         "item 1 is a Node",
		"{\"items\": [\n{]}":                    "line 2: invalid JSON",
		"{\"items\": [\n":                       "truncated JSON",
		"{\"items\": [\n{\"status\": {\"podIP\": 7}}]}":     "line 2: field podIP: unexpected number",
		"{\"items\": [\n{\"status\": {\"podIP\": \"x\"}}]}": "line 2: field podIP",
	} {
		if _, err := Load(writeTempFiles(t, text)...); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: actual %v, expected %q", text, err, expected)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{interfacesJSON, podsJSON, "address;name\n10.0.0.0/8;a\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		inventory := new(Inventory)
		if inventory.parseFile(text) != nil {
			return
		}
		if entry, ok := inventory.Lookup(makeHost("10.0.0.2", "", "")); ok == (entry == Entry{}) {
			t.Errorf("found is %v for %+v", ok, entry)
		}
	})
}
