package digest

import (
	"cmp"
	"maps"

	"github.com/flowsieve/flowsieve/internal/base/columnar"
	"github.com/flowsieve/flowsieve/internal/detect/rule"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// windowMatchCapacity is the default of [MatchSet.Capacity].
	windowMatchCapacity = 1 << 12
	// coarseCapacityFactor times the capacity is the limit of groups without edge detail.
	coarseCapacityFactor = 16
)

// MatchReason is the way in which flows matched. Its values are stored.
type MatchReason uint8

// The reasons. All but MatchedRule concern an indicator.
const (
	MatchedRule MatchReason = iota
	// ListedServer is a connection to a listed address or domain.
	ListedServer
	// ListedLookup is a DNS query for a listed domain.
	ListedLookup
	// ListedInternalClient is a connection from a listed internal address.
	ListedInternalClient
	// AcceptedInbound and FailedInbound are connections from outside with a listed end.
	AcceptedInbound
	FailedInbound
)

// MatchKey says what a flow matched.
type MatchKey struct {
	Reason MatchReason `cbor:"reason"`
	// Signature is the name of a list or the ID of a rule.
	Signature string `cbor:"signature"`
	// Value is the indicator, or the values of the rule's group_by columns.
	Value string `cbor:"value"`
	// Side selects the incident's primary host, if it has one.
	Side flow.Side `cbor:"side"`
	// Interval separates flows within a window, for a threshold.
	Interval int64 `cbor:"interval"`
}

// PrimaryHost returns the end of f that Side selects, or the zero host.
func (k *MatchKey) PrimaryHost(f *flow.Flow) flow.Host {
	switch k.Side {
	case flow.AtSrc:
		return f.Client()
	case flow.AtDst:
		return f.Server()
	}
	return flow.Host{}
}

// Match aggregates flows of one window that have the same key.
type Match struct {
	MatchKey
	FlowGroup
}

// MatchSet holds the flows that matched indicators and rules, without sampling. The zero value is empty.
//
// Up to Capacity groups of a signature each have one edge. Later flows are counted by key alone,
// and are represented by their first flow.
type MatchSet struct {
	Capacity int
	Groups   []Match
	// Rules holds, by ID, the rules that have a group or a learning period.
	Rules map[string]rule.Definition
	// DroppedCounts counts, by signature, the flows for which there was no capacity.
	DroppedCounts map[string]int64

	indexes     map[matchID]int
	groupCounts map[signatureID]int
}

// signatureID includes the reason, so that probes from outside cannot use up the capacity for outbound connections.
type signatureID struct {
	signature string
	reason    MatchReason
}

type matchID struct {
	MatchKey
	window         flow.Window
	client, server flow.Host
	domain         flow.DomainKey
	port           uint16
	proto          flow.Proto
	isCoarse       bool
}

func identifyMatch(key *MatchKey, f *flow.Flow, isCoarse bool) matchID {
	if isCoarse {
		return matchID{MatchKey: *key, window: f.Window(), client: key.PrimaryHost(f), isCoarse: true}
	}
	return matchID{MatchKey: *key, window: f.Window(), client: f.Client(), server: f.Server(), domain: f.Domain, port: f.DstPort, proto: f.Proto}
}

// Find returns the index in Groups of the group that f was added to under key.
func (s *MatchSet) Find(key *MatchKey, f *flow.Flow) (index int, isFound bool) {
	index, isFound = s.indexes[identifyMatch(key, f, false)]
	if !isFound {
		index, isFound = s.indexes[identifyMatch(key, f, true)]
	}
	return index, isFound
}

func (s *MatchSet) initialize() {
	if s.indexes == nil {
		s.Rules = make(map[string]rule.Definition)
		s.DroppedCounts = make(map[string]int64)
		s.indexes = make(map[matchID]int)
		s.groupCounts = make(map[signatureID]int)
	}
}

// AddRule records the definition of a rule.
func (s *MatchSet) AddRule(id string, definition rule.Definition) {
	s.initialize()
	s.Rules[id] = definition
}

// Add merges match into its group.
func (s *MatchSet) Add(match *Match) {
	s.initialize()
	if index, isFound := s.Find(&match.MatchKey, &match.Flow); isFound {
		s.Groups[index].merge(&match.FlowGroup)
		return
	}
	capacity := cmp.Or(s.Capacity, windowMatchCapacity)
	signature := signatureID{match.Signature, match.Reason}
	groupCount := s.groupCounts[signature]
	if groupCount >= coarseCapacityFactor*capacity {
		s.DroppedCounts[match.Signature] += match.FlowCount
		return
	}
	s.groupCounts[signature]++
	s.indexes[identifyMatch(&match.MatchKey, &match.Flow, groupCount >= capacity)] = len(s.Groups)
	s.Groups = append(s.Groups, *match)
}

// Merge adds other to s. The rule definitions of other replace those of s.
func (s *MatchSet) Merge(other *MatchSet) { s.MergeFunc(other, (*MatchSet).Add) }

// MergeFunc is [MatchSet.Merge] with add in place of [MatchSet.Add].
func (s *MatchSet) MergeFunc(other *MatchSet, add func(*MatchSet, *Match)) {
	if other.indexes == nil {
		return
	}
	s.initialize()
	maps.Copy(s.Rules, other.Rules)
	for signature, count := range other.DroppedCounts {
		s.DroppedCounts[signature] += count
	}
	for i := range other.Groups {
		add(s, &other.Groups[i])
	}
}

type storedMatchSet struct {
	Keys          []MatchKey                 `cbor:"keys"`
	Groups        columnar.Table             `cbor:"groups"`
	Rules         map[string]rule.Definition `cbor:"rules,omitempty"`
	DroppedCounts map[string]int64           `cbor:"dropped,omitempty"`
}

func (enc *encoder) encodeMatches(matches *MatchSet) *storedMatchSet {
	if len(matches.Groups) == 0 && len(matches.Rules) == 0 {
		return nil
	}
	keys := make([]MatchKey, len(matches.Groups))
	groups := make([]FlowGroup, len(keys))
	for i := range matches.Groups {
		keys[i] = matches.Groups[i].MatchKey
		groups[i] = matches.Groups[i].FlowGroup
	}
	return &storedMatchSet{keys, enc.encodeFlowGroups(groups), matches.Rules, matches.DroppedCounts}
}

func (dec *decoder) decodeMatches(stored *storedMatchSet, window flow.Window) (matches MatchSet) {
	if stored == nil {
		return matches
	}
	groups := dec.decodeFlowGroups(stored.Groups, window)
	dec.require(len(groups) == len(stored.Keys), "match keys and groups differ in number")
	matches.initialize()
	maps.Copy(matches.DroppedCounts, stored.DroppedCounts)
	for id, definition := range stored.Rules {
		dec.require(definition.Severity >= finding.Low && definition.Severity <= finding.Critical, "rule severity out of range")
		matches.Rules[id] = definition
	}
	for i := 0; i < len(groups) && dec.err == nil; i++ {
		key := stored.Keys[i]
		_, hasRule := stored.Rules[key.Signature]
		dec.require(key.Reason <= FailedInbound && (hasRule || key.Reason != MatchedRule), "match without a known reason or rule")
		matches.Add(&Match{key, groups[i]})
	}
	return matches
}
