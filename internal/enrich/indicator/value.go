package indicator

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"go4.org/netipx"
	"golang.org/x/net/idna"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// The reasons why a valid entry is not used.
const (
	skippedType     = "not an address or domain"
	skippedInactive = "revoked, expired or not for detection"
	// Lists of unroutable ranges are meant for a border router, and would match all internal traffic.
	skippedPrivate = "private or reserved range"
)

var (
	refanger = strings.NewReplacer("[.]", ".", "(.)", ".", "{.}", ".", "[dot]", ".", "(dot)", ".", `\.`, ".",
		"[:]", ":", "–", "-", "[://]", "://", "[/]", "/", "[at]", "@", "[@]", "@")
	domainPattern = regexp.MustCompile(`^([a-z0-9_][a-z0-9_-]{0,62}\.)+[a-z][a-z0-9-]{1,62}$`)
	// otherTypePattern matches file hashes, email addresses and CVE numbers, which mixed lists contain.
	otherTypePattern = regexp.MustCompile(`^([0-9a-f]{32,128}|[^@\s/]+@[^@\s/]+|cve-\d+-\d+)$`)
)

// parser adds the entries of one list to a set.
type parser struct {
	set       *Set
	list      *List
	listIndex int
	now       time.Time
	// estimatedCount is the number of entries that memory is reserved for.
	estimatedCount int
}

// addPlainValue adds text if it is exactly a domain in lower case, an IPv4 address or an IPv4 range.
// Most entries of a large list are, and [parseValue] is about twenty times slower.
func (p *parser) addPlainValue(text string) bool {
	if isPlainDomain(text) {
		p.addDomain(text)
		return true
	}
	if strings.Contains(text, "/") {
		network, err := netip.ParsePrefix(text)
		if err != nil || !network.Addr().Is4() {
			return false
		}
		p.addNetwork(network.Masked())
		return true
	}
	address, err := netip.ParseAddr(text)
	if err != nil || !address.Is4() {
		return false
	}
	p.addNetwork(netip.PrefixFrom(address, address.BitLen()))
	return true
}

// isPlainDomain reports whether text has two or more labels of letters, digits, underscores and
// inner dashes, the last of which has only letters.
func isPlainDomain(text string) bool {
	const maxLabelLength = 63
	labelStart := 0
	hasOnlyLetters := true
	for i := range len(text) {
		switch char := text[i]; {
		case char == '.' && i > labelStart:
			labelStart = i + 1
			hasOnlyLetters = true
		case i-labelStart == maxLabelLength:
			return false
		case char >= 'a' && char <= 'z':
		case char >= '0' && char <= '9', char == '_', char == '-' && i > labelStart:
			hasOnlyLetters = false
		default:
			return false
		}
	}
	return labelStart > 0 && hasOnlyLetters && len(text)-labelStart >= 2
}

func (p *parser) addDomain(domain string) {
	table := &p.set.domains
	table.entries = reserve(table.entries, p.estimatedCount)
	table.domains = reserve(table.domains, p.estimatedCount)
	table.add(domain, p.listIndex)
	p.list.DomainCount++
}

func (p *parser) addValue(text string) error {
	if p.addPlainValue(text) {
		return nil
	}
	networks, domain, err := parseValue(text)
	switch {
	case err != nil:
		return err
	case domain != "":
		p.addDomain(domain)
	case networks == nil:
		p.list.Skipped[skippedType]++
	}
	for _, network := range networks {
		p.addNetwork(network)
	}
	return nil
}

// parseValue parses an address, range, domain or URL, which may be defanged or have a port.
// It returns neither networks nor a domain for an indicator of another type.
func parseValue(text string) (networks []netip.Prefix, domain string, err error) {
	value := refanger.Replace(strings.ToLower(strings.Trim(text, " \"'`<>“”‘’\u00a0\u200b\ufeff")))
	host := extractHost(value)
	for _, candidate := range []string{value, host} {
		if network, err := configfile.ParseNetwork(candidate); err == nil {
			return []netip.Prefix{network}, "", nil
		}
	}
	if span, err := netipx.ParseIPRange(strings.ReplaceAll(value, " ", "")); err == nil {
		return span.Prefixes(), "", nil
	}
	if otherTypePattern.MatchString(value) {
		return nil, "", nil
	}
	domain, err = idna.ToASCII(strings.Trim(host, "|*.^"))
	if err != nil || !domainPattern.MatchString(domain) {
		return nil, "", fmt.Errorf("%.60q is not an address, a range or a domain", text)
	}
	return nil, domain, nil
}

// extractHost removes any scheme, user, port and path. It keeps a numeric path, which is an invalid prefix length.
func extractHost(value string) string {
	_, host, hasScheme := strings.Cut(value, "://")
	if !hasScheme {
		host = value
	}
	if end := strings.IndexAny(host, "/?#"); end >= 0 && (hasScheme || strings.Trim(host[end:], "/0123456789") != "") {
		host = host[:end]
	}
	host = strings.TrimSuffix(host[strings.LastIndexByte(host, '@')+1:], "/")
	if withoutPort, _, err := net.SplitHostPort(host); err == nil {
		return withoutPort
	}
	return strings.Trim(host, "[]")
}

func (p *parser) addNetwork(network netip.Prefix) {
	switch {
	case network.IsSingleIP():
		p.list.AddressCount++
	case !flow.AddrFrom(network.Addr()).IsPublic():
		p.list.Skipped[skippedPrivate]++
		return
	default:
		p.list.RangeCount++
	}
	if !network.Addr().Is4() || !network.IsSingleIP() {
		knownMask, _ := p.set.networks.Get(network)
		p.set.networks.Insert(network, knownMask|1<<p.listIndex)
		return
	}
	octets := network.Addr().As4()
	p.set.addresses.entries = reserve(p.set.addresses.entries, p.estimatedCount)
	p.set.addresses.add(binary.BigEndian.Uint32(octets[:]), p.listIndex)
}
