package matching

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/enrich/indicator"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	pollInterval = 250 * time.Millisecond
	// A search is repeated after minRepeatDelay, for the flows that were being matched against the
	// previous list. While it fails or a sensor is missing, the delay doubles up to maxRepeatDelay.
	minRepeatDelay = 15 * time.Second
	maxRepeatDelay = 15 * time.Minute
)

// Run matches each changed list against the history, until ctx is canceled.
func (m *Manager) Run(ctx context.Context) {
	var attemptedHashes map[string]uint64
	var dueTime time.Time
	var delay time.Duration
	for wait.Sleep(ctx, pollInterval) {
		set := m.options.Library.Current()
		hashes := hashLists(set)
		isRepetition := maps.Equal(hashes, attemptedHashes)
		attemptedHashes = hashes
		if maps.Equal(hashes, m.searchedHashes) {
			m.problem.Store(nil)
			m.rememberEntries(set)
			continue
		}
		if isRepetition && time.Now().Before(dueTime) {
			continue
		}
		err := m.searchHistory(ctx, set)
		if isRepetition {
			delay = min(2*delay, maxRepeatDelay)
		} else {
			delay = minRepeatDelay
		}
		dueTime = time.Now().Add(delay)
		if err == nil && isRepetition {
			err = m.completeSearch(ctx, set)
		}
		if err == nil {
			m.problem.Store(nil)
		} else if ctx.Err() == nil {
			m.options.Log.Warn("matching the history failed; retrying", "error", err)
			m.problem.Store(new(fmt.Sprintf("A changed threat list is not yet matched against the whole history: %v.", err)))
		}
	}
}

// SearchOnce matches each changed list against the history. No flows may be analyzed meanwhile.
func (m *Manager) SearchOnce(ctx context.Context) error {
	set := m.options.Library.Current()
	if maps.Equal(hashLists(set), m.searchedHashes) {
		return nil
	}
	if err := m.searchHistory(ctx, set); err != nil {
		return err
	}
	return m.completeSearch(ctx, set)
}

// ListWarnings returns a sentence if the last search was incomplete.
func (m *Manager) ListWarnings() []string {
	if problem := m.problem.Load(); problem != nil {
		return []string{*problem}
	}
	return nil
}

func hashLists(set *signature.Set) map[string]uint64 {
	hashes := make(map[string]uint64)
	for _, list := range set.Lists() {
		hashes[list.Name] += list.Hash
	}
	return hashes
}

func (m *Manager) rememberEntries(set *signature.Set) {
	m.searched = nil
	if set != nil {
		m.searched = set.Indicators
	}
}

func (m *Manager) completeSearch(ctx context.Context, set *signature.Set) error {
	hashes := hashLists(set)
	if err := m.options.Update(ctx, func(tx *store.Tx) error { return tx.SaveJSON(searchedKey, hashes) }); err != nil {
		return err
	}
	m.searchedHashes = hashes
	m.rememberEntries(set)
	return nil
}

// searchHistory raises the incidents of the entries that were added since the last complete search.
// It stores them even if it returns an error for a missing sensor.
func (m *Manager) searchHistory(ctx context.Context, set *signature.Set) error {
	if len(set.Lists()) == 0 {
		return nil
	}
	isChanged := func(list *indicator.List) bool { return m.searchedHashes[list.Name] != list.Hash }
	where, isEmpty := buildIndicatorFilter(set.Indicators.FindAdded(m.searched, isChanged))
	if isEmpty {
		return nil
	}
	foundResult, err := m.findIncidents(ctx, &signature.Set{Indicators: set.Indicators}, history.Query{Where: where})
	if err != nil {
		return err
	}
	err = m.options.Incidents.AddMatches(ctx, foundResult.incidents, foundResult.names, m.options.GetLatestEventTime())
	if err != nil {
		return err
	}
	m.options.Log.Info("matched the history against the threat lists", "incidents", len(foundResult.incidents), "warnings", foundResult.warnings)
	if len(foundResult.missingSensors) > 0 {
		return fmt.Errorf("no answer from sensor %s", strings.Join(foundResult.missingSensors, ", "))
	}
	return nil
}

// buildIndicatorFilter returns a filter that accepts at least the flows that match entries, so that
// a search can skip data. It is nil if the entries are too many for an expression.
func buildIndicatorFilter(entries iter.Seq[indicator.Match]) (where *filter.Filter, isEmpty bool) {
	var networks, conditions []string
	length := 0
	for entry := range entries {
		quotedText := strconv.Quote(entry.String())
		length += len(quotedText)
		switch {
		case length > filter.MaxLength:
			return nil, false
		case entry.Domain != "":
			conditions = append(conditions, "domain endsWith "+quotedText)
		default:
			networks = append(networks, quotedText)
		}
	}
	if networks != nil {
		conditions = append(conditions, "host in ["+strings.Join(networks, ",")+"]")
	}
	return joinAlternatives(conditions, time.Time{}), conditions == nil
}

// joinAlternatives returns the disjunction of valid expressions, or nil, which accepts every flow, if that is too long.
func joinAlternatives(expressions []string, now time.Time) *filter.Filter {
	joinedFilter, _ := filter.Parse("("+strings.Join(expressions, "\n)||(")+"\n)", now) // a newline ends any comment
	return joinedFilter
}

// searchResult holds the incidents of a search, whose strings are in names.
type searchResult struct {
	incidents                []pipeline.DetectedIncident
	names                    *flow.Names
	warnings, missingSensors []string
}

// findIncidents matches the flows of query against set.
func (m *Manager) findIncidents(ctx context.Context, set *signature.Set, query history.Query) (result searchResult, err error) {
	result.names = new(flow.Names)
	matcher := set.NewMatcher(result.names, m.options.GetHome(), m.options.Inventory)
	matches := &digest.MatchSet{Capacity: pipeline.MatchCapacity}
	var foundMatches []digest.Match
	result.missingSensors, err = m.options.VisitFlows(ctx, query, result.names, func(batch *flow.Batch) error {
		for i := range batch.Flows {
			foundMatches = matcher.AppendMatches(foundMatches[:0], &batch.Flows[i])
			for j := range foundMatches {
				matches.Add(&foundMatches[j])
			}
		}
		return nil
	})
	if err != nil {
		return result, err
	}
	set.AddDefinitions(matches)
	var memory signature.Memory
	if len(matches.Groups) > 0 {
		firstWindow := matches.Groups[0].Window()
		for i := range matches.Groups {
			firstWindow = min(firstWindow, matches.Groups[i].Window())
		}
		memory.ObserveStart(matches, firstWindow.Start())
	}
	options := pipeline.DetectOptions{Names: result.names, Rules: m.options.Incidents.ActiveFileRules()}
	options.Inventory = m.options.Inventory
	result.incidents, result.warnings = pipeline.DetectMatches(matches, &memory, options)
	return result, nil
}
