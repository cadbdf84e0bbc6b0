// Package suppress loads the rules that exclude accepted traffic from incidents, and matches
// flows against them.
//
// [Rules] are immutable after loading, so they are safe for concurrent use. Nil rules match
// nothing.
package suppress

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gaissmai/bart"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Rules holds the rules of one file, partitioned by expiry.
type Rules struct {
	Active, Expired []Rule
	// emptyFile is the loaded file, if it had no rule.
	emptyFile string
}

// Rule matches a flow that satisfies all of its conditions. A condition is satisfied if any of
// its values matches.
type Rule struct {
	Reason string
	// Expires is the time at which the rule stops applying. The zero value means never.
	Expires time.Time
	// File and Line locate the start of the rule.
	File string
	Line int

	kinds                  []finding.Kind
	ports                  []portRange
	domains                []string
	source, target, either endpointFilter
	vpcs, accounts         []flow.Scope
}

// endpointFilter holds the conditions on one endpoint of a flow.
type endpointFilter struct {
	networks *bart.Lite
	// workloads holds exact names, or prefixes followed by "*".
	workloads []string
}

type portRange struct{ first, last uint16 }

// Match returns the index in Active of the first rule that matches traffic in an incident of kind.
func (rs *Rules) Match(kind finding.Kind, traffic *Traffic) (index int, ok bool) {
	if rs == nil {
		return 0, false
	}
	client, server := &traffic.Client, &traffic.Server
	for i := range rs.Active {
		rule := &rs.Active[i]
		if isAllowed(rule.kinds, kind) && rule.matchesPort(traffic) && rule.matchesDomain(traffic) &&
			rule.matchesScope(client) && rule.matchesScope(server) &&
			rule.source.matches(client) && rule.target.matches(server) &&
			(rule.either.matches(client) || rule.either.matches(server)) {
			return i, true
		}
	}
	return 0, false
}

func (r *Rule) matchesDomain(traffic *Traffic) bool {
	return r.domains == nil || slices.ContainsFunc(r.domains, func(domain string) bool { return flow.MatchDomain(domain, traffic.Domain) })
}

// isAllowed reports whether a condition is absent or contains value.
func isAllowed[T comparable](condition []T, value T) bool {
	return condition == nil || slices.Contains(condition, value)
}

// Warnings returns one message per expired rule.
func (rs *Rules) Warnings() []string {
	if rs == nil {
		return nil
	}
	var warnings []string
	if rs.emptyFile != "" {
		warnings = append(warnings, rs.emptyFile+": the file contains no suppression rules")
	}
	for _, rule := range rs.Expired {
		lastDay := rule.Expires.Add(-time.Nanosecond).Format(time.DateOnly)
		warnings = append(warnings, fmt.Sprintf("%s: line %d: the rule %q expired on %s and was not applied", rule.File,
			rule.Line, rule.Reason, lastDay))
	}
	return warnings
}

func (r *Rule) matchesPort(traffic *Traffic) bool {
	if r.ports == nil {
		return true
	}
	return traffic.HasPort && slices.ContainsFunc(r.ports, func(ports portRange) bool {
		return ports.first <= traffic.FirstPort && traffic.LastPort <= ports.last
	})
}

func (r *Rule) matchesScope(candidate *Endpoint) bool {
	return isAllowed(r.vpcs, candidate.VPC) && isAllowed(r.accounts, candidate.Account)
}

func (p *endpointFilter) matches(candidate *Endpoint) bool {
	if p.networks != nil && !p.networks.LookupPrefix(candidate.Network) {
		return false
	}
	return p.workloads == nil || candidate.Workload != "" && slices.ContainsFunc(p.workloads, func(pattern string) bool {
		if prefix, isPrefix := strings.CutSuffix(pattern, "*"); isPrefix {
			return strings.HasPrefix(candidate.Workload, prefix)
		}
		return candidate.Workload == pattern
	})
}
