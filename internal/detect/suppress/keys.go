package suppress

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gaissmai/bart"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// ruleKey describes one key of a rule.
type ruleKey struct {
	name string
	// isCondition marks a key that restricts the rule's matches. Such a key accepts multiple values.
	isCondition bool
	addValue    func(rule *Rule, value string) error
}

var ruleKeys = []ruleKey{
	{"reason", false, func(rule *Rule, value string) error { rule.Reason = value; return nil }},
	{"expires", false, (*Rule).setExpiry},
	{"kind", true, (*Rule).addKind},
	{"port", true, (*Rule).addPorts},
	{"domain", true, (*Rule).addDomain},
	{"source", true, func(rule *Rule, value string) error { return rule.source.addNetwork(value) }},
	{"target", true, func(rule *Rule, value string) error { return rule.target.addNetwork(value) }},
	{"network", true, func(rule *Rule, value string) error { return rule.either.addNetwork(value) }},
	{"source_workload", true, func(rule *Rule, value string) error { return rule.source.addWorkload(value) }},
	{"target_workload", true, func(rule *Rule, value string) error { return rule.target.addWorkload(value) }},
	{"workload", true, func(rule *Rule, value string) error { return rule.either.addWorkload(value) }},
	{"vpc", true, (*Rule).addVPC},
	{"account", true, (*Rule).addAccount},
}

// findKey looks up name, ignoring case and accepting hyphens for underscores and plurals of
// conditions.
func findKey(name string) (ruleKey, error) {
	normalizedText := strings.ReplaceAll(strings.ToLower(name), "-", "_")
	var names []string
	for _, key := range ruleKeys {
		if normalizedText == key.name || key.isCondition && normalizedText == key.name+"s" {
			return key, nil
		}
		names = append(names, key.name)
	}
	return ruleKey{}, fmt.Errorf("unknown key %.60q: use %s", name, strings.Join(names, ", "))
}

var errNoValue = errors.New("expected a value; give one or remove the key")

// applyValues adds the value in text to rule. For a condition, commas separate multiple values.
func (k ruleKey) applyValues(rule *Rule, text string) error {
	values := []string{text}
	if k.isCondition {
		values = strings.Split(text, ",")
	}
	for _, value := range values {
		value = strings.TrimSpace(value)
		if value == "" {
			return errNoValue
		}
		if err := k.addValue(rule, value); err != nil {
			return err
		}
	}
	return nil
}

// ParseExpiry parses the time at which a rule expires. A date without a time is the last day, in
// UTC, on which the rule applies.
func ParseExpiry(text string) (time.Time, error) {
	if day, err := time.Parse("2006-1-2", text); err == nil {
		return day.AddDate(0, 0, 1), nil
	}
	expires, err := time.Parse(time.RFC3339, text)
	if err != nil || expires.IsZero() {
		return time.Time{}, fmt.Errorf("%.60q is not a date such as 2027-06-30, or a time such as 2027-06-30T18:00:00Z", text)
	}
	return expires, nil
}

func (r *Rule) setExpiry(text string) (err error) {
	r.Expires, err = ParseExpiry(text)
	return err
}

func (r *Rule) addKind(text string) error {
	kind := finding.Kind(strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(text)))
	if !slices.Contains(detect.Kinds(), kind) {
		return fmt.Errorf("%.60q is not one of %s", text, detect.Kinds())
	}
	r.kinds = append(r.kinds, kind)
	return nil
}

func (r *Rule) addVPC(text string) error {
	r.vpcs = append(r.vpcs, flow.ScopeOf("", text))
	return nil
}

func (r *Rule) addAccount(text string) error {
	r.accounts = append(r.accounts, flow.ScopeOf(text, ""))
	return nil
}

var domainPattern = regexp.MustCompile(`^([a-z0-9_-]+\.)+[a-z][a-z0-9-]*$`)

func (r *Rule) addDomain(text string) error {
	domain := strings.Trim(strings.TrimPrefix(strings.ToLower(text), "*."), ".")
	if !domainPattern.MatchString(domain) {
		return fmt.Errorf("%.60q is not a domain such as example.com, which includes its subdomains", text)
	}
	r.domains = append(r.domains, domain)
	return nil
}

func (r *Rule) addPorts(text string) error {
	firstText, lastText, isRange := strings.Cut(text, "-")
	if !isRange {
		lastText = firstText
	}
	first, firstErr := strconv.ParseUint(strings.TrimSpace(firstText), 10, 16)
	last, lastErr := strconv.ParseUint(strings.TrimSpace(lastText), 10, 16)
	if firstErr != nil || lastErr != nil || first > last {
		return fmt.Errorf("%.60q is not a port from 0 to 65535, or a range such as 8000-8100", text)
	}
	r.ports = append(r.ports, portRange{uint16(first), uint16(last)})
	return nil
}

func (p *endpointFilter) addNetwork(text string) error {
	network, err := configfile.ParseNetwork(text)
	if err != nil {
		return err
	}
	if p.networks == nil {
		p.networks = new(bart.Lite)
	}
	p.networks.Insert(network)
	return nil
}

func (p *endpointFilter) addWorkload(text string) error {
	if strings.Contains(strings.TrimSuffix(text, "*"), "*") {
		return fmt.Errorf("%.60q: * is allowed only at the end of a name, as in shop/*", text)
	}
	p.workloads = append(p.workloads, text)
	return nil
}
