// Package dga detects internal hosts that search for a control server among the output of a domain
// generation algorithm. Most such domains are not registered, so the queries fail.
package dga

import (
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Kind is the kind of the detector's incidents.
const Kind finding.Kind = "dga"

const (
	// Typing errors and dead links account for a few failed domains a day, and an algorithm tries
	// tens to thousands.
	typicalDomainCount, minDomainCount, fullDomainCount = 5, 10, 100
	// maxDomainCount bounds the memory of a candidate.
	maxDomainCount = 1000
	// Most domains exist even for a crawler, a mail server or a forwarding resolver.
	typicalFailureShare, highFailureShare = 0.1, 0.5
	// Abbreviations and other languages make some real names look random.
	typicalRandomShare, highRandomShare = 0.3, 0.7

	// No signal alone is enough for a finding. Many failures reach medium with either other signal,
	// so an algorithm that joins dictionary words is found too.
	countPoints   = 5.5
	failurePoints = 3
	randomPoints  = 5

	reasonFailedDomains = "failed-domains"

	messageTemplate = `{{hosts .Client .ClientCount}} queried {{if .IsTruncated}}at least {{end}}{{count .DomainCount "domain"}} ` +
		`that do not exist{{elapsed "in" .Span}}, such as {{.Example}}.`
)

// details are the values of messageTemplate.
type details struct {
	Client                   behavior.Endpoint
	ClientCount, DomainCount float64
	IsTruncated              bool
	Example                  string
	Span                     behavior.Span
}

// Define returns the detector's definition.
func Define() behavior.Definition {
	return behavior.Definition{
		Kind:              Kind,
		Reasons:           []behavior.Reason{{Code: reasonFailedDomains, Technique: "T1568.002", Message: messageTemplate}},
		RequiredFields:    flow.HasAddrs | flow.HasTime,
		NeedsLookups:      true,
		Precedence:        460,
		BaselinePolicy:    behavior.LearnIfTrusted,
		NeedsOtherWindows: true,
		Stage:             "command-and-control",
		SignatureID:       1_950_014,
		Classification:    "Domain Observed Used for C2 Detected",
		Guidance:          guidance,
		New:               func() behavior.Detector { return newDetector() },
	}
}

type detector struct {
	Searches behavior.Tracker[uint64, *search]
	// FailureShare averages the fraction of failed domains over all clients and hours.
	FailureShare behavior.Mean
}

// search is the failed queries of one client.
type search struct {
	behavior.Querier
	// Domains lists the distinct failed domains in sorted order, and RandomCount counts those that look random.
	Domains     []string
	RandomCount float64
	// FailedCount and TotalCount sum the failed domains and all domains of each hour with a failure.
	FailedCount float64
	TotalCount  float64
}

func (s *search) Clone() *search {
	clone := *s
	clone.Domains = slices.Clone(s.Domains)
	return &clone
}

func newDetector() *detector {
	getProgress := func(candidate *search) float64 { return float64(len(candidate.Domains)) / minDomainCount }
	return &detector{Searches: behavior.NewTracker[uint64](behavior.DefaultIdleHours, behavior.DefaultCapacity, getProgress)}
}

func (d *detector) Clone() behavior.Detector {
	clone := *d
	clone.Searches = d.Searches.Clone()
	return &clone
}

func (d *detector) Observe(observation *behavior.Observation) []*behavior.Edge {
	for remainingLookups := observation.Lookups; len(remainingLookups) > 0; {
		count := 1
		for count < len(remainingLookups) && remainingLookups[count].Source == remainingLookups[0].Source {
			count++
		}
		d.observeClient(observation, remainingLookups[:count])
		remainingLookups = remainingLookups[count:]
	}
	return nil
}

// observeClient takes the lookups of one client. A domain exists if any resolver found a name in it.
func (d *detector) observeClient(observation *behavior.Observation, lookups []behavior.Lookup) {
	existsByDomain := make(map[string]bool)
	for _, lookup := range lookups {
		if lookup.NoErrorCount > 0 || lookup.NotFoundCount > 0 {
			// A provider's zone exists, although the names of deleted resources in it do not.
			exists := lookup.NoErrorCount > 0 || behavior.IsProviderDomain(lookup.Domain)
			existsByDomain[lookup.Domain] = existsByDomain[lookup.Domain] || exists
		}
	}
	failedLookups := behavior.Filter(lookups, func(lookup behavior.Lookup) bool { return lookup.NotFoundCount > 0 && !existsByDomain[lookup.Domain] })
	failedCount := float64(len(behavior.GroupBy(failedLookups, func(lookup behavior.Lookup) string { return lookup.Domain })))
	d.FailureShare.Add(failedCount / float64(max(1, len(existsByDomain))))
	if len(failedLookups) == 0 {
		return
	}
	candidate, isActive := d.Searches.FindActive(observation, lookups[0].Source.ID)
	if !isActive {
		candidate = new(search)
		d.Searches.Insert(observation, lookups[0].Source.ID, candidate)
	}
	candidate.FailedCount += failedCount
	candidate.TotalCount += float64(len(existsByDomain))
	for _, lookup := range failedLookups {
		candidate.AddLookup(observation.Window, lookup)
		candidate.addDomain(lookup.Domain)
	}
}

func (s *search) addDomain(domain string) {
	index, isKnown := slices.BinarySearch(s.Domains, domain)
	if !isKnown && len(s.Domains) < maxDomainCount {
		s.Domains = slices.Insert(s.Domains, index, domain)
		s.RandomCount += behavior.Indicator(looksRandom(domain))
	}
}

func (s *search) computeScore() (score finding.Score) {
	domainCount := float64(len(s.Domains))
	score.Add("number of domains that do not exist", countPoints*behavior.LogRamp(domainCount, typicalDomainCount, fullDomainCount))
	score.Add("share of the host's domains that do not exist", failurePoints*behavior.Ramp(s.FailedCount/s.TotalCount, typicalFailureShare, highFailureShare))
	score.Add("names look random", randomPoints*behavior.Ramp(s.RandomCount/domainCount, typicalRandomShare, highRandomShare))
	return score
}

func (s *search) computeTotalScore() float64 {
	score := s.computeScore()
	return score.Total()
}

// Evaluate reports the hosts that try the same domains as one finding.
func (d *detector) Evaluate(*behavior.Evaluation) []behavior.Finding {
	searches := behavior.Filter(d.Searches.ListReportable(), func(candidate *search) bool { return candidate.computeTotalScore() >= finding.LowScore })
	listKeys := func(candidate *search) []uint64 { return behavior.Map(candidate.Domains, xxh3.HashString) }
	return behavior.Map(behavior.GroupCandidates(searches, behavior.DefaultIdleHours, listKeys), d.buildFinding)
}

func (d *detector) buildFinding(group []*search) behavior.Finding {
	strongestSearch := behavior.MaxBy(group, (*search).computeTotalScore)
	score := strongestSearch.computeScore()
	foundFinding := behavior.Finding{Reason: reasonFailedDomains, Score: score}
	origins := behavior.RemoveForwarders(group)
	values := details{Client: origins[0].Client, ClientCount: float64(len(origins)), Example: strongestSearch.Domains[0]}
	isListed := make(map[string]bool)
	for _, member := range origins {
		// Each member lists one domain, and otherwise only those that no earlier member has.
		domains := behavior.Filter(member.Domains[1:], func(domain string) bool { return !isListed[domain] })
		foundFinding.AddQuerier(&member.Querier, append(domains, member.Domains[0])...)
		for _, domain := range member.Domains {
			isListed[domain] = true
		}
		values.IsTruncated = values.IsTruncated || len(member.Domains) == maxDomainCount
	}
	values.DomainCount = float64(len(isListed))
	values.Span = foundFinding.Span
	foundFinding.Details = values
	foundFinding.Evidence = []finding.Evidence{
		behavior.NewEvidence("queried domains that do not exist", 100*strongestSearch.FailedCount/strongestSearch.TotalCount, 100*d.FailureShare.Value(), finding.Percent),
	}
	return foundFinding
}
