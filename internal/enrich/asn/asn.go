// Package asn looks up the autonomous system and the country of addresses in local MMDB files.
package asn

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/oschwald/maxminddb-golang/v2"
)

// Info describes an address. A field is zero if no file has it.
type Info struct {
	Number       uint32
	Organization string
	// Country is an ISO 3166-1 alpha-2 code.
	Country string
}

// Database is a list of MMDB files. It is safe for concurrent use, and the nil value is empty.
type Database []*maxminddb.Reader

// Load reads the files at paths. They are copied into memory, because an updater that rewrites a
// mapped file would crash the process.
func Load(paths ...string) (Database, error) {
	var database Database
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		reader, err := maxminddb.OpenBytes(content)
		if err != nil {
			return nil, fmt.Errorf("%s is not an uncompressed MMDB file: %w", path, err)
		}
		database = append(database, reader)
	}
	return database, nil
}

// The paths of each field in the schema of MaxMind and DB-IP, and then in that of IPinfo.
var (
	numberPaths       = [][]any{{"autonomous_system_number"}, {"asn"}}
	organizationPaths = [][]any{{"autonomous_system_organization"}, {"as_name"}}
	countryPaths      = [][]any{{"country", "iso_code"}, {"country_code"}, {"country"}}
)

// Lookup takes each field of the result from the first file that has it.
func (d Database) Lookup(address netip.Addr) (info Info) {
	const countryCodeLength = 2
	for _, reader := range d {
		record := reader.Lookup(address)
		if !record.Found() {
			continue
		}
		number, _ := strconv.ParseUint(strings.TrimPrefix(readField(record, numberPaths), "AS"), 10, 32)
		info.Number = cmp.Or(info.Number, uint32(number))
		info.Organization = cmp.Or(info.Organization, readField(record, organizationPaths))
		if country := readField(record, countryPaths); len(country) == countryCodeLength {
			info.Country = cmp.Or(info.Country, strings.ToUpper(country))
		}
	}
	return info
}

// readField returns the first string or integer at one of paths, as text.
func readField(record maxminddb.Result, paths [][]any) string {
	for _, path := range paths {
		var value any
		if record.DecodePath(&value, path...) != nil {
			continue // the record has another schema
		}
		switch value := value.(type) {
		case string:
			return strings.ToValidUTF8(value, "\uFFFD")
		case uint64:
			return strconv.FormatUint(value, 10)
		}
	}
	return ""
}
