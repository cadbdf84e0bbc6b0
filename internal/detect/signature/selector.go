package signature

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/rule"
	"github.com/flowsieve/flowsieve/internal/enrich/indicator"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Selector selects the flows of one finding, even after its list or rule has changed. It can be stored.
type Selector struct {
	// Reason, Value and Host are those of the finding's series.
	Reason digest.MatchReason `cbor:"reason"`
	Value  string             `cbor:"value"`
	Host   flow.Host          `cbor:"host"`
	// Rule is set for a rule. For a list, Entries has those that matched, and the more
	// specific ones within them, whose flows belong to other findings.
	Rule    *rule.Definition `cbor:"rule,omitempty"`
	Entries []string         `cbor:"entries,omitempty"`
	// Periods are disjoint, and in ascending order.
	Periods []Period `cbor:"periods"`
}

// Period bounds the start times of some flows, inclusively, in Unix seconds.
type Period struct {
	First int64 `cbor:"first"`
	Last  int64 `cbor:"last"`
}

func toUnixSeconds(nanoseconds int64) int64 { return time.Unix(0, nanoseconds).Unix() }

// buildSelector returns the selector of the groups at indexes, which belong to the series of key.
func (e *evaluator) buildSelector(key seriesKey, indexes []int) *Selector {
	selector := &Selector{Reason: key.reason, Value: key.value, Host: key.host}
	if key.reason == digest.MatchedRule {
		selector.Rule = new(e.Rules[key.signature])
	} else {
		selector.Entries = slices.Clone(e.nestedEntries[key])
	}
	for _, index := range indexes {
		group := &e.Groups[index]
		selector.Periods = append(selector.Periods, Period{toUnixSeconds(group.Start), toUnixSeconds(group.LastStart)})
		if selector.Rule == nil {
			selector.Entries = append(selector.Entries, group.Value)
		}
	}
	selector.normalize()
	return selector
}

// addNestedEntry records the entry of a series under each series of its host whose entry contains it.
func (e *evaluator) addNestedEntry(key seriesKey, positions map[seriesKey]int) {
	addUnder := func(value string) {
		parent := seriesKey{key.reason, key.signature, value, key.host}
		if _, isSeries := positions[parent]; isSeries {
			e.nestedEntries[parent] = append(e.nestedEntries[parent], key.value)
		}
	}
	if network, err := configfile.ParseNetwork(key.value); err == nil {
		for bits := range network.Bits() {
			addUnder(netip.PrefixFrom(network.Addr(), bits).Masked().String())
		}
		return
	}
	for _, parent, _ := strings.Cut(key.value, "."); parent != ""; _, parent, _ = strings.Cut(parent, ".") {
		addUnder(parent)
	}
}

// normalize removes repeated entries, and joins the periods that no unselected flow can lie between.
func (s *Selector) normalize() {
	slices.Sort(s.Entries)
	s.Entries = slices.Compact(s.Entries)
	maxGap := EpisodeGap
	if s.Rule != nil && s.Rule.Threshold.Window > 0 {
		maxGap = s.Rule.Threshold.Window / intervalsPerThreshold
	}
	slices.SortFunc(s.Periods, func(a, b Period) int { return cmp.Compare(a.First, b.First) })
	var joined []Period
	for _, period := range s.Periods {
		if last := len(joined) - 1; last >= 0 && period.First-joined[last].Last <= int64(maxGap.Seconds()) {
			joined[last].Last = max(joined[last].Last, period.Last)
		} else {
			joined = append(joined, period)
		}
	}
	s.Periods = joined
}

// Merge returns a selector of the flows of both s and other, which are of one series. Either may be nil.
func (s *Selector) Merge(other *Selector) *Selector {
	if s == nil || other == nil {
		return cmp.Or(s, other)
	}
	merged := *other
	merged.Entries = slices.Concat(s.Entries, other.Entries)
	merged.Periods = slices.Concat(s.Periods, other.Periods)
	merged.normalize()
	return &merged
}

// FormatCondition returns a filter expression that at least the selected flows match.
func (s *Selector) FormatCondition() string {
	var conditions []string
	if s.Host != (flow.Host{}) {
		conditions = append(conditions, "host == "+strconv.Quote(s.Host.Addr.String()))
	}
	if s.Rule != nil {
		conditions = append(conditions, "("+s.Rule.Where+"\n)") // the newline ends any comment
	}
	return strings.Join(conditions, " && ")
}

// ReferenceTime returns the time that resolves the relative times of a rule.
func (s *Selector) ReferenceTime() time.Time {
	if len(s.Periods) == 0 {
		return time.Time{}
	}
	return time.Unix(s.Periods[0].First, 0).UTC()
}

// Bind returns the predicate for annotated flows whose strings are in names. It is not safe for concurrent use.
func (s *Selector) Bind(names *flow.Names, home flow.HomeNetworks) (func(*flow.Flow) bool, error) {
	set, err := s.compile()
	if err != nil {
		return nil, fmt.Errorf("the incident's stored selector: %w", err)
	}
	matcher := set.NewMatcher(names, home, nil)
	var matches []digest.Match
	return func(f *flow.Flow) bool {
		start := toUnixSeconds(f.Start)
		index, _ := slices.BinarySearchFunc(s.Periods, start, func(period Period, start int64) int { return cmp.Compare(period.Last, start) })
		if index == len(s.Periods) || start < s.Periods[index].First {
			return false
		}
		matches = matcher.AppendMatches(matches[:0], f)
		if len(matches) == 0 {
			return false
		}
		key := getSeriesKey(&matches[0])
		return key.reason == s.Reason && key.value == s.Value && key.host == s.Host
	}, nil
}

// compile returns a set of the one rule or list.
func (s *Selector) compile() (*Set, error) {
	if s.Rule != nil {
		compiledRule, err := s.Rule.Compile(s.ReferenceTime())
		return &Set{Rules: []*rule.Rule{compiledRule}}, err
	}
	set := &Set{Indicators: new(indicator.Set)}
	return set, set.Indicators.Add("", []byte(strings.Join(s.Entries, "\n")), time.Time{})
}
