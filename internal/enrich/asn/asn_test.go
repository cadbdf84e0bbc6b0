package asn_test

import (
	"bytes"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"

	"github.com/flowsieve/flowsieve/internal/enrich/asn"
)

// writeDatabase returns the path of a file that maps 192.0.2.0/24 to record.
func writeDatabase(t *testing.T, record mmdbtype.Map) string {
	t.Helper()
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "test", IncludeReservedNetworks: true})
	if err != nil {
		t.Fatal(err)
	}
	err = tree.Insert(&net.IPNet{IP: net.IP{192, 0, 2, 0}, Mask: net.CIDRMask(24, 32)}, record)
	if err != nil {
		t.Fatal(err)
	}
	var content bytes.Buffer
	if _, err := tree.WriteTo(&content); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "test.mmdb")
	if err := os.WriteFile(path, content.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestLookupReadsEachVendorSchema(t *testing.T) {
	type text = mmdbtype.String
	for vendor, paths := range map[string][]string{
		"MaxMind": {
			writeDatabase(t, mmdbtype.Map{"autonomous_system_number": mmdbtype.Uint32(64500), "autonomous_system_organization": text("Example")}),
			writeDatabase(t, mmdbtype.Map{"country": mmdbtype.Map{"iso_code": text("NL")}}),
		},
		"IPinfo": {
			writeDatabase(t, mmdbtype.Map{"asn": text("AS64500"), "as_name": text("Example"), "country": text("Netherlands"), "country_code": text("NL")}),
		},
	} {
		database, err := asn.Load(paths...)
		if err != nil {
			t.Fatal(err)
		}
		for address, expected := range map[string]asn.Info{
			"192.0.2.7": {Number: 64500, Organization: "Example", Country: "NL"}, "198.51.100.1": {}, "2001:db8::1": {},
		} {
			if actual := database.Lookup(netip.MustParseAddr(address)); actual != expected {
				t.Errorf("%s, %s: %+v, expected %+v", vendor, address, actual, expected)
			}
		}
	}
}

func TestLoadRejectsOtherFiles(t *testing.T) {
	_, err := asn.Load("asn.go")
	if err == nil || !strings.Contains(err.Error(), "asn.go is not an uncompressed MMDB file") {
		t.Errorf("error is %v", err)
	}
}
