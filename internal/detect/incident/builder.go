package incident

import (
	"cmp"
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Settings configures a [Builder]. Only Names is required.
type Settings struct {
	Names     *flow.Names
	Inventory *inventory.Inventory
	Rules     *suppress.Rules
	// TrackExtents enables [Builder.Extent], and keeps the incidents whose flows are all suppressed.
	TrackExtents bool
	// Command, if set, returns a shell command that lists a host's flows.
	Command func(host netip.Addr) string
}

// Builder aggregates the flows of findings into incidents. It is not safe for concurrent use.
type Builder struct {
	settings     Settings
	accumulators []*accumulator
	suppressed   map[int]int64 // flow count by rule index
	// indexByHostPair maps a client and server to the index of an incident that has flows between
	// them.
	indexByHostPair map[hostPair]int
}

// NewBuilder returns a builder without findings.
func NewBuilder(settings Settings) *Builder {
	return &Builder{settings: settings, suppressed: make(map[int]int64)}
}

// Open starts an incident for each finding, and returns the index of the first.
func (b *Builder) Open(findings []finding.Finding) int {
	first := len(b.accumulators)
	for _, f := range findings {
		b.accumulators = append(b.accumulators, newAccumulator(f))
	}
	return first
}

// Findings returns the findings that were opened, by incident index.
func (b *Builder) Findings() []finding.Finding {
	findings := make([]finding.Finding, len(b.accumulators))
	for i, acc := range b.accumulators {
		findings[i] = acc.Finding
	}
	return findings
}

// Add counts w toward the incident at index, unless a rule suppresses it.
func (b *Builder) Add(index int, w WeightedFlow) {
	acc := b.accumulators[index]
	if b.settings.Rules == nil && !b.settings.TrackExtents {
		acc.add(&w, b.settings.Names)
		return
	}
	traffic := suppress.DescribeFlow(w.Flow, b.settings.Names, b.settings.Inventory)
	traffic.Domain = cmp.Or(traffic.Domain, b.settings.Names.Domains.Get(acc.queriedDomain).Name)
	rule, isSuppressed := b.settings.Rules.Match(acc.Kind, &traffic)
	if isSuppressed {
		b.suppressed[rule] += w.FlowCount
		acc.suppressedBy = max(acc.suppressedBy, rule+1)
		if !b.settings.TrackExtents {
			return
		}
		if acc.suppressedPart == nil {
			acc.suppressedPart = newAccumulator(acc.Finding)
		}
		acc = acc.suppressedPart
	}
	acc.add(&w, b.settings.Names)
	if b.settings.TrackExtents {
		acc.traffic.Add(&traffic)
	}
}

// AddQueries adds the DNS queries of the finding at index that started in a window for which
// isSelected returns true. They count as no flows.
func (b *Builder) AddQueries(index int, isSelected func(flow.Window) bool) {
	queries := b.accumulators[index].Queries
	for i := range queries {
		if isSelected(queries[i].Window()) {
			b.Add(index, WeightedFlow{Flow: &queries[i], LastStart: queries[i].End, LastEnd: queries[i].End})
		}
	}
}

// IsExcluded reports, after Finish, whether a rule excludes f from the incident at index.
func (b *Builder) IsExcluded(index int, f *flow.Flow) bool {
	acc := b.accumulators[index]
	if b.settings.Rules == nil || acc.isFullySuppressed {
		return false
	}
	traffic := suppress.DescribeFlow(f, b.settings.Names, b.settings.Inventory)
	_, isSuppressed := b.settings.Rules.Match(acc.Kind, &traffic)
	return isSuppressed
}

// IsSuppressed reports, after Finish, whether rules suppress all flows of the incident at index.
func (b *Builder) IsSuppressed(index int) bool { return b.accumulators[index].isFullySuppressed }

// Extent describes all flows of an incident, unlike its truncated lists.
type Extent struct {
	// Traffic is what a suppression must match to hide the incident.
	Traffic []suppress.Traffic
	// Addresses has the sources and targets, in no order and possibly repeated.
	Addresses []flow.Addr
}

// Extent returns, after Finish, the extent of the incident at index.
func (b *Builder) Extent(index int) Extent {
	acc := b.accumulators[index]
	extent := Extent{Traffic: acc.traffic.Entries}
	for _, hosts := range []*keyCounter[flow.Host]{&acc.sources, &acc.targets} {
		for host := range hosts.counts {
			extent.Addresses = append(extent.Addresses, host.Addr)
		}
	}
	return extent
}

// FindRelated returns an incident that has flows between f's hosts, on f's port and within one
// window of f's start. It indexes only the host pairs added before its first call.
func (b *Builder) FindRelated(f *flow.Flow) (index int, ok bool) {
	if b.indexByHostPair == nil {
		b.indexByHostPair = make(map[hostPair]int)
		for i, acc := range slices.Backward(b.accumulators) { // earlier incidents are more severe, and take precedence
			for l := range acc.hostPairs.counts {
				b.indexByHostPair[l] = i
			}
		}
	}
	index, ok = b.indexByHostPair[hostPair{f.Client(), f.Server()}]
	if !ok {
		return 0, false
	}
	acc := b.accumulators[index]
	tolerance := int64(flow.WindowLength)
	if _, used := acc.ports.counts[f.DstPort]; !used && f.DstPort != 0 {
		return 0, false
	}
	return index, !f.HasTraits(flow.HasTime) || f.Start >= acc.firstStart-tolerance && f.Start <= acc.lastEnd+tolerance
}

// makeIDsDistinct changes the ID of each incident that shares it with one that started earlier.
// The result does not depend on severity, so that an incident keeps its ID as it worsens.
func makeIDsDistinct(incidents []Incident) {
	byStart := make([]*Incident, len(incidents))
	for i := range incidents {
		byStart[i] = &incidents[i]
	}
	slices.SortStableFunc(byStart, func(x, y *Incident) int {
		return cmp.Or(x.FirstSeen.Compare(y.FirstSeen), slices.Compare(x.Sources, y.Sources), slices.Compare(x.Targets, y.Targets))
	})
	useCounts := make(map[string]int)
	for _, in := range byStart {
		useCounts[in.ID]++
		if useCount := useCounts[in.ID]; useCount > 1 {
			sum := xxh3.HashString128(in.ID + strconv.Itoa(useCount)).Bytes()
			in.ID = hex.EncodeToString(sum[:])
		}
	}
}

// Finish returns the incidents by descending severity, and the totals of each suppression rule.
// sortedIndexes maps each opened incident's index to its position in incidents, or to -1 if it
// has no flows.
func (b *Builder) Finish() (incidents []Incident, sortedIndexes []int, suppressed []Suppressed) {
	var order []int
	suppressedIncidents := make(map[int]int)
	sortedIndexes = make([]int, len(b.accumulators))
	for index, acc := range b.accumulators {
		sortedIndexes[index] = -1
		if acc.isEmpty() && acc.suppressedPart != nil {
			acc = acc.suppressedPart
			acc.isFullySuppressed = true
			b.accumulators[index] = acc
		}
		acc.addNoveltyScore()
		if !acc.isEmpty() {
			order = append(order, index)
		} else {
			suppressedIncidents[acc.suppressedBy-1]++
		}
	}
	// Within a severity, the findings keep their order, except that low-severity background probing
	// comes last.
	rank := func(index int) int {
		if acc := b.accumulators[index]; acc.Kind != finding.Probing || acc.Severity > finding.Low {
			return int(acc.Severity)
		}
		return 0
	}
	slices.SortStableFunc(order, func(x, y int) int { return cmp.Compare(rank(y), rank(x)) })
	for sortedIndex, index := range order {
		sortedIndexes[index] = sortedIndex
		incidents = append(incidents, b.accumulators[index].buildIncident(&b.settings))
	}
	makeIDsDistinct(incidents)
	if b.settings.Rules != nil {
		for i, rule := range b.settings.Rules.Active {
			if flows := b.suppressed[i]; flows > 0 {
				suppressed = append(suppressed, Suppressed{Reason: rule.Reason, Incidents: suppressedIncidents[i], Flows: flows})
			}
		}
	}
	return incidents, sortedIndexes, suppressed
}
