package signature

import (
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/rule"
	"github.com/flowsieve/flowsieve/internal/enrich/indicator"
	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
)

// intervalsPerThreshold is the time resolution of a threshold's sliding window.
const intervalsPerThreshold = 20

// Matcher matches flows against a [Set]. It is not safe for concurrent use.
type Matcher struct {
	indicators    *indicator.Set
	domainMatches *column.Cache[[]indicator.Match]
	rules         []boundRule
	names         *flow.Names
	home          flow.HomeNetworks
	annotator     *inventory.Annotator
	annotated     flow.Flow
	buffer        []byte
}

type boundRule struct {
	*rule.Rule
	matches filter.Predicate
	side    flow.Side
}

// NewMatcher returns a matcher for flows whose strings are in names. hosts may be nil.
func (s *Set) NewMatcher(names *flow.Names, home flow.HomeNetworks, hosts *inventory.Inventory) *Matcher {
	m := &Matcher{indicators: s.Indicators, names: names, home: home, annotator: hosts.NewAnnotator(names)}
	m.domainMatches = column.NewCache(func(id uint64) []indicator.Match {
		return slices.Collect(s.Indicators.MatchDomain(names.Domains.Get(flow.DomainKeyFrom(id)).Name))
	})
	for _, r := range s.Rules {
		bound := boundRule{Rule: r, matches: r.Filter.Bind(names)}
		if slices.Contains(r.GroupBy, "src") {
			bound.side = flow.AtSrc
		} else if slices.Contains(r.GroupBy, "dst") {
			bound.side = flow.AtDst
		}
		m.rules = append(m.rules, bound)
	}
	return m
}

// AppendMatches appends a match for each list and each rule that f matches.
func (m *Matcher) AppendMatches(matches []digest.Match, f *flow.Flow) []digest.Match {
	if m.IsListed(f) {
		matches = m.appendListMatches(matches, f)
	}
	if len(m.rules) == 0 {
		return matches
	}
	m.annotated = *f
	m.annotator.Annotate(&m.annotated)
	record := column.Record{Flow: &m.annotated, Home: &m.home}
	for i := range m.rules {
		r := &m.rules[i]
		if !r.matches(record) {
			continue
		}
		key := digest.MatchKey{Signature: r.ID, Value: m.formatGroup(r.Keys, record), Side: r.side}
		if r.Threshold.Window > 0 {
			key.Interval = f.Start / int64(r.Threshold.Window/intervalsPerThreshold)
		}
		matches = append(matches, digest.Match{MatchKey: key, FlowGroup: digest.NewFlowGroup(f, 0)})
	}
	return matches
}

// IsListed reports whether a list has an address or the domain of f.
func (m *Matcher) IsListed(f *flow.Flow) bool {
	return f.HasTraits(flow.HasAddrs) &&
		(m.indicators.ContainsAddress(f.Src) || m.indicators.ContainsAddress(f.Dst) || len(m.matchDomain(f)) > 0)
}

func (m *Matcher) matchDomain(f *flow.Flow) []indicator.Match {
	if f.Domain == (flow.DomainKey{}) || m.indicators == nil {
		return nil
	}
	return m.domainMatches.Get(f.Domain.Uint64())
}

// appendListMatches reports f once for each list, by its domain, else its server, else its client.
func (m *Matcher) appendListMatches(matches []digest.Match, f *flow.Flow) []digest.Match {
	isClientInternal := m.home.Contains(f.Src) || f.HasTraits(flow.SrcInternal)
	isServerInternal := m.home.Contains(f.Dst) || f.HasTraits(flow.DstInternal)
	inbound := digest.MatchKey{Reason: digest.AcceptedInbound, Side: flow.AtDst}
	if f.Outcome != flow.Answered && f.Outcome != flow.Unknown {
		inbound = digest.MatchKey{Reason: digest.FailedInbound}
	}
	serverKey := digest.MatchKey{Reason: digest.ListedServer, Side: flow.AtSrc}
	clientKey := inbound
	if isClientInternal {
		clientKey = digest.MatchKey{Reason: digest.ListedInternalClient, Side: flow.AtSrc}
	} else if isServerInternal {
		serverKey = inbound
	}
	firstIndex := len(matches)
	add := func(key digest.MatchKey, found iter.Seq[indicator.Match]) {
		for match := range found {
			key.Signature = match.List.Name
			key.Value = match.String()
			if !slices.ContainsFunc(matches[firstIndex:], func(earlier digest.Match) bool { return earlier.Signature == key.Signature }) {
				matches = append(matches, digest.Match{MatchKey: key, FlowGroup: digest.NewFlowGroup(f, 0)})
			}
		}
	}
	add(serverKey, slices.Values(m.matchDomain(f)))
	add(serverKey, m.indicators.MatchAddress(f.Dst))
	add(clientKey, m.indicators.MatchAddress(f.Src))
	return matches
}

// AppendLookups appends a match for each DNS query in records whose name a list has. The query is
// represented by a flow to its resolver.
func (m *Matcher) AppendLookups(matches []digest.Match, records []flow.NameRecord) []digest.Match {
	for i := range records {
		record := &records[i]
		if record.Kind != flow.DNSQuery {
			continue
		}
		for match := range m.indicators.MatchDomain(record.Name) {
			query := flow.Flow{
				Start: record.Time, End: record.Time, Src: record.Client, Dst: record.Server,
				SrcPort: record.ClientPort, DstPort: flow.DNSPort, Domain: m.names.Domains.Add(record.Name),
				Traits: flow.HasTime | flow.HasAddrs | flow.HasDstPort,
			}
			query.SetScope(record.Scope)
			key := digest.MatchKey{Reason: digest.ListedLookup, Signature: match.List.Name, Value: match.Domain, Side: flow.AtSrc}
			matches = append(matches, digest.Match{MatchKey: key, FlowGroup: digest.NewFlowGroup(&query, 0)})
		}
	}
	return matches
}

// formatGroup returns the values of keys, as in "src 10.0.0.5, dport 22".
func (m *Matcher) formatGroup(keys []*column.Column, record column.Record) string {
	text := m.buffer[:0]
	for i, key := range keys {
		if i > 0 {
			text = append(text, ", "...)
		}
		text = append(append(text, key.Name...), ' ')
		switch {
		case !key.HasValue(record.Flow):
			text = append(text, "unknown"...)
		case key.Value == nil:
			text = key.Address(record.Flow).IP().AppendTo(text)
		case key.Kind == column.String:
			text = strconv.AppendQuote(text, key.FormatID(m.names, key.Value(record)))
		case key.Kind == column.Timestamp:
			text = time.Unix(0, int64(key.Value(record))).UTC().AppendFormat(text, time.RFC3339Nano)
		case key.Kind == column.Duration:
			text = append(text, time.Duration(key.Value(record)).String()...)
		default:
			text = strconv.AppendUint(text, key.Value(record), 10)
		}
	}
	m.buffer = text
	return string(text)
}

// AddDefinitions records in matches the rules that [Evaluate] needs.
func (s *Set) AddDefinitions(matches *digest.MatchSet) {
	isMatched := make(map[string]bool)
	for i := range matches.Groups {
		isMatched[matches.Groups[i].Signature] = true
	}
	for _, r := range s.Rules {
		if isMatched[r.ID] || r.LearningPeriod > 0 {
			matches.AddRule(r.ID, r.Definition)
		}
	}
}
