package suppress_test

import (
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/finding"
)

func TestDomainConditionMatchesSubdomains(t *testing.T) {
	rule, err := suppress.NewRule("vendor", time.Time{}, map[string][]string{"domain": {"*.Example.com."}})
	if err != nil {
		t.Fatal(err)
	}
	rules := suppress.Rules{Active: []suppress.Rule{rule}}
	for name, expected := range map[string]bool{"example.com": true, "a.example.com": true, "badexample.com": false, "example.com.example.net": false, "": false} {
		if _, actual := rules.Match(finding.Beacon, &suppress.Traffic{Domain: name}); actual != expected {
			t.Errorf("%q: match is %t, expected %t", name, actual, expected)
		}
	}
	for _, invalid := range []string{"com", "https://example.com", "192.0.2.1", "a.*.com"} {
		if _, err := suppress.NewRule("vendor", time.Time{}, map[string][]string{"domain": {invalid}}); err == nil {
			t.Errorf("%q was accepted", invalid)
		}
	}
}
