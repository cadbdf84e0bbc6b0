package indicator

import (
	"strings"
	"testing"
)

func FuzzPlainDomainAgreesWithParseValue(f *testing.F) {
	for _, seed := range []string{"a.com", "a-.b_c.org", "xn--p1ai.com", "a..com", "1.2.3.4", "a.b", "-a.com", "com", "a.com."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// An invalid Punycode label is an error in parseValue, but can still be queried.
		if _, domain, err := parseValue(text); isPlainDomain(text) && domain != text && !strings.Contains(text, "xn--") {
			t.Errorf("%q is a plain domain, but parses as %q, %v", text, domain, err)
		}
	})
}
