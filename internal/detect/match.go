package detect

import (
	"encoding/binary"
	"hash/maphash"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// rankedRule is a match rule with the finding that it belongs to.
type rankedRule struct {
	behavior.MatchRule
	precedenceRank int
	findingIndex   int
}

// takesPrecedence resolves an overlap: a rule with an exact service wins, then the finding of lower rank.
func (r *rankedRule) takesPrecedence(other *rankedRule) bool {
	if r.ExactService != other.ExactService {
		return r.ExactService
	}
	return r.precedenceRank < other.precedenceRank
}

// flowMatcher attributes each flow to at most one finding.
type flowMatcher struct {
	home  flow.HomeNetworks
	rules map[behavior.HostPair][]rankedRule
	// prefilter holds, by address hash, the positions in which an address may
	// occur in a rule. It saves the map lookup for most flows.
	prefilter *[1 << 16]rulePosition
}

type rulePosition uint8

const (
	clientOfPair rulePosition = 1 << iota
	serverOfPair
	clientOfAnyServer
	serverOfAnyClient
)

// hashAddress is Fibonacci hashing to 16 bits.
func hashAddress(address *flow.Addr) uint16 {
	const multiplier = 0x9e3779b97f4a7c15
	return uint16((binary.BigEndian.Uint64(address[:8]) ^ binary.BigEndian.Uint64(address[8:])) * multiplier >> 48)
}

func newFlowMatcher(detections []detection, home flow.HomeNetworks) flowMatcher {
	matcher := flowMatcher{home: home, rules: make(map[behavior.HostPair][]rankedRule), prefilter: new([1 << 16]rulePosition)}
	for i := range detections {
		for _, rule := range detections[i].Rules {
			matcher.addRule(rankedRule{MatchRule: rule, precedenceRank: detections[i].rank(), findingIndex: i})
		}
	}
	return matcher
}

func (m *flowMatcher) addRule(rule rankedRule) {
	m.rules[rule.HostPair] = append(m.rules[rule.HostPair], rule)
	clientHash := hashAddress(&rule.Client.Addr)
	serverHash := hashAddress(&rule.Server.Addr)
	switch behavior.AnyHost {
	case rule.Server:
		m.prefilter[clientHash] |= clientOfAnyServer
	case rule.Client:
		m.prefilter[serverHash] |= serverOfAnyClient
	default:
		m.prefilter[clientHash] |= clientOfPair
		m.prefilter[serverHash] |= serverOfPair
	}
}

// MatchFlow returns the index of the one finding that record belongs to, if any.
// It is safe for concurrent use.
func (r *Result) MatchFlow(record *flow.Flow) (index int, ok bool) {
	matcher := &r.matcher
	if len(matcher.rules) == 0 || record.Traits&(flow.HasAddrs|flow.Tunnel) != flow.HasAddrs {
		return 0, false
	}
	var bestRule *rankedRule
	clientPositions := matcher.prefilter[hashAddress(&record.Src)]
	serverPositions := matcher.prefilter[hashAddress(&record.Dst)]
	if clientPositions&clientOfPair != 0 && serverPositions&serverOfPair != 0 {
		bestRule = matcher.findBestRule(behavior.HostPair{Client: record.Client(), Server: record.Server()}, record, bestRule)
	}
	if clientPositions&clientOfAnyServer != 0 {
		bestRule = matcher.findBestRule(behavior.HostPair{Client: record.Client()}, record, bestRule)
	}
	if serverPositions&serverOfAnyClient != 0 {
		bestRule = matcher.findBestRule(behavior.HostPair{Server: record.Server()}, record, bestRule)
	}
	if bestRule == nil {
		return 0, false
	}
	return bestRule.findingIndex, true
}

// findBestRule returns the winner among best, which may be nil, and the rules of hosts that match record.
func (m *flowMatcher) findBestRule(hosts behavior.HostPair, record *flow.Flow, bestRule *rankedRule) *rankedRule {
	rules := m.rules[hosts]
	start := record.Start / int64(time.Second)
	for i := range rules {
		rule := &rules[i]
		switch {
		case start < rule.FirstStart, start > rule.LastStart:
		case bestRule != nil && !rule.takesPrecedence(bestRule):
		case rule.ExactService && rule.Service != summary.GetService(record):
		case rule.Service.Proto != 0 && rule.Service.Proto != record.Proto:
		case rule.DomainHash != 0 && rule.DomainHash != summary.KeyOf(record).DomainHash:
		case rule.Classes != 0 && rule.Classes&summary.ClassifyFlow(record) == 0:
		case rule.ExternalOnly && m.home.Contains(record.Src):
		default:
			bestRule = rule
		}
	}
	return bestRule
}

// HashMatchRules hashes the rules that apply in window. Under one seed, results
// with equal hashes match the same flows of that window.
func (r *Result) HashMatchRules(window flow.Window, seed maphash.Seed) uint64 {
	firstSecond := int64(window) * int64(summary.WindowSeconds)
	lastSecond := firstSecond + int64(summary.WindowSeconds) - 1
	var sum uint64
	for _, rules := range r.matcher.rules {
		for _, rule := range rules {
			rule.FirstStart = max(rule.FirstStart, firstSecond)
			rule.LastStart = min(rule.LastStart, lastSecond)
			rule.findingIndex = 0
			if rule.FirstStart <= rule.LastStart {
				sum += maphash.Comparable(seed, rule)
			}
		}
	}
	return sum
}
