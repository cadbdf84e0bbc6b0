package signature

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/rule"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// EpisodeGap is the time without a match after which a new incident begins.
const EpisodeGap = 24 * time.Hour

// Finding is an incident of kind indicator or rule, before its flows are counted.
type Finding struct {
	finding.Finding
	// Rule or List is the name of what matched, and Indicators holds the first entries of List that did.
	Rule, List string
	Indicators []string
	// Indexes are the positions of its groups in the match set, in time order.
	Indexes []int
	// BuildSelector returns the selector of its flows.
	BuildSelector func() *Selector
}

// seriesKey identifies the matches that belong to one incident if they are close in time.
type seriesKey struct {
	reason           digest.MatchReason
	signature, value string
	host             flow.Host
}

func getSeriesKey(match *digest.Match) seriesKey {
	key := seriesKey{match.Reason, match.Signature, match.Value, match.PrimaryHost(&match.Flow)}
	switch key.reason {
	case digest.ListedLookup:
		key.reason = digest.ListedServer
	case digest.AcceptedInbound, digest.FailedInbound:
		key.value = "" // listed scanners are numerous
	}
	return key
}

// evaluator holds the inputs of [Evaluate].
type evaluator struct {
	*digest.MatchSet
	memory     *Memory
	formatHost func(flow.Host, flow.AssetID) string
	// nestedEntries has, for a series of a range or a domain, the entries within it that have series of their own.
	nestedEntries map[seriesKey][]string
}

// Evaluate returns the findings of matches, in order of their series' first flow, and a warning for
// each signature that exceeded the set's capacity. memory must have observed the same windows.
func Evaluate(matches *digest.MatchSet, memory *Memory, formatHost func(flow.Host, flow.AssetID) string) (findings []Finding, warnings []string) {
	e := &evaluator{matches, memory, formatHost, make(map[seriesKey][]string)}
	series, positions := e.listSeries()
	for _, indexes := range series {
		key := getSeriesKey(&e.Groups[indexes[0]])
		if key.reason == digest.MatchedRule {
			findings = append(findings, e.evaluateRule(key, indexes)...)
			continue
		}
		e.addNestedEntry(key, positions)
		for _, episode := range e.splitEpisodes(indexes) {
			findings = append(findings, e.describeListMatch(key, episode))
		}
	}
	for _, signature := range slices.Sorted(maps.Keys(matches.DroppedCounts)) {
		warnings = append(warnings, fmt.Sprintf("%q matched too many distinct groups, so its incidents omit %s: narrow it.",
			cmp.Or(matches.Rules[signature].Name, signature), textfmt.FormatCount(matches.DroppedCounts[signature], "flow")))
	}
	return findings, warnings
}

// listSeries returns the group indexes of each series, in time order, and the position of each series.
func (e *evaluator) listSeries() (series [][]int, positions map[seriesKey]int) {
	order := make([]int, len(e.Groups))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := &e.Groups[i], &e.Groups[j]
		if a.Start != b.Start {
			return cmp.Compare(a.Start, b.Start)
		}
		return cmp.Or(a.Client().Compare(b.Client()), a.Server().Compare(b.Server()), cmp.Compare(a.DstPort, b.DstPort), cmp.Compare(i, j))
	})
	positions = make(map[seriesKey]int)
	for _, index := range order {
		key := getSeriesKey(&e.Groups[index])
		position, isFound := positions[key]
		if !isFound {
			position = len(series)
			positions[key] = position
			series = append(series, nil)
		}
		series[position] = append(series[position], index)
	}
	return series, positions
}

func (e *evaluator) splitEpisodes(indexes []int) (episodes [][]int) {
	var lastEnd int64
	for _, index := range indexes {
		group := &e.Groups[index]
		if episodes == nil || group.Start-lastEnd > int64(EpisodeGap) {
			episodes = append(episodes, nil)
		}
		episodes[len(episodes)-1] = append(episodes[len(episodes)-1], index)
		lastEnd = max(lastEnd, group.LastEnd)
	}
	return episodes
}

func (e *evaluator) newFinding(kind finding.Kind, key seriesKey, indexes []int) Finding {
	foundFinding := Finding{Indexes: indexes, BuildSelector: func() *Selector { return e.buildSelector(key, indexes) }}
	foundFinding.Kind = kind
	foundFinding.PrimaryHost = key.host
	foundFinding.FirstWindow = e.Groups[indexes[0]].Window()
	foundFinding.Variant = fmt.Sprintf("%s %d %s", key.signature, key.reason, key.value)
	return foundFinding
}

func (e *evaluator) evaluateRule(key seriesKey, indexes []int) (findings []Finding) {
	definition := e.Rules[key.signature]
	if definition.LearningPeriod > 0 {
		first := &e.Groups[indexes[0]]
		if !e.memory.isNew(key, first.Start, definition.LearningPeriod) {
			return nil
		}
		indexes = slices.DeleteFunc(indexes, func(index int) bool { return e.Groups[index].Start-first.Start >= int64(EpisodeGap) })
	}
	if definition.Threshold.Window > 0 {
		indexes = e.selectAboveThreshold(indexes, definition.Threshold)
	}
	for _, episode := range e.splitEpisodes(indexes) {
		findings = append(findings, e.describeRuleMatch(key, &definition, episode))
	}
	return findings
}

// distinctCounter counts the occurrences of each value in a sliding window.
type distinctCounter[T comparable] map[T]int

// add changes the count of value by delta, and returns the number of distinct values.
func (c distinctCounter[T]) add(value T, delta int) uint64 {
	c[value] += delta
	if c[value] == 0 {
		delete(c, value)
	}
	return uint64(len(c))
}

// selectAboveThreshold returns the groups that start in any sliding window that reaches threshold.
func (e *evaluator) selectAboveThreshold(indexes []int, threshold rule.Threshold) (selected []int) {
	var totals rule.Totals
	sources := make(distinctCounter[flow.Host])
	targets := make(distinctCounter[flow.Host])
	ports := make(distinctCounter[uint16])
	update := func(group *digest.Match, sign int) {
		totals.Flows += uint64(sign) * uint64(group.FlowCount)
		totals.Bytes += uint64(sign) * group.ByteCount
		totals.Sources = sources.add(group.Client(), sign)
		totals.Targets = targets.add(group.Server(), sign)
		totals.Ports = ports.add(group.DstPort, sign)
	}
	var first, firstUnselected int
	for last, index := range indexes {
		update(&e.Groups[index], 1)
		for e.Groups[index].Start-e.Groups[indexes[first]].Start >= int64(threshold.Window) {
			update(&e.Groups[indexes[first]], -1)
			first++
		}
		if totals.Reaches(threshold.Totals) {
			selected = append(selected, indexes[max(first, firstUnselected):last+1]...)
			firstUnselected = last + 1
		}
	}
	return selected
}
