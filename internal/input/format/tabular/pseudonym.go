package tabular

import (
	"regexp"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
)

// A pseudonym is a name that a table has in place of an address.
type pseudonym struct {
	addr flow.Addr
	// asset is 0 if the name is invalid.
	asset flow.AssetID
}

const notePseudonyms = "Some hosts have names instead of addresses. Each name was assigned an external address in 3fff:fff::/32."

// pseudonymPrefix is within RFC 9637's documentation range, so no real host has it.
var pseudonymPrefix = [4]byte{0x3f, 0xff, 0x0f, 0xff}

// pseudonymPattern requires a letter or an underscore, which a truncated IPv4 address lacks.
var pseudonymPattern = regexp.MustCompile(`^[\w.-]{0,100}[A-Za-z_][\w.-]{0,100}$`)

// resolvePseudonym derives the address from name alone, so that it is equal in every file and run.
func (m *Mapping) resolvePseudonym(name string) (host pseudonym) {
	if !pseudonymPattern.MatchString(name) {
		return host
	}
	host.addr = xxh3.HashString128(name).Bytes()
	copy(host.addr[:], pseudonymPrefix[:])
	host.asset = m.Names.Assets.Pin(flow.Asset{Instance: name})
	return host
}

// detectPseudonyms reports whether both address columns of a generic table hold addresses or names,
// and the sample has several names. A single one is more likely a corrupt row.
func (m *Mapping) detectPseudonyms(keyedHeader *Header, selected map[Field]string) bool {
	if !m.dialect.isGeneric() {
		return false
	}
	nameCount := 0
	for _, field := range []Field{Src, Dst} {
		column := keyedHeader.FindColumn(commonNames[field]...)
		if name, ok := selected[field]; ok {
			column = m.Header.findColumnByName(name)
		}
		if column < 0 {
			return false
		}
		profile := m.getProfile(column)
		if !profile.isMajority(profile.addressCount + profile.textCount) {
			return false
		}
		for i := 0; profile.textCount > 0 && i < len(m.Header.Sample); i++ {
			if text := m.Header.Sample[i][column]; !cell.IsMissing([]byte(text)) && !isAddress([]byte(text)) && pseudonymPattern.MatchString(text) {
				nameCount++
			}
		}
	}
	return nameCount > 1
}
