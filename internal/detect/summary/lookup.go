package summary

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// LookupCapacity is the number of lookups up to which a summary is exact.
const LookupCapacity = 100_000

// LookupKey identifies the DNS queries of one client, to one resolver, under one registered domain.
type LookupKey struct {
	Client flow.Host `cbor:"client"`
	// Resolver is zero if the log does not identify it.
	Resolver flow.Host `cbor:"resolver"`
	Domain   string    `cbor:"domain"`
}

// Compare orders keys by client, resolver and domain.
func (k LookupKey) Compare(other LookupKey) int {
	return cmp.Or(k.Client.Compare(other.Client), k.Resolver.Compare(other.Resolver), cmp.Compare(k.Domain, other.Domain))
}

// Lookup aggregates the DNS messages of one key in one window.
type Lookup struct {
	LookupKey
	LookupCounts
	// Subdomains samples the distinct prefixes of Domain that were queried.
	Subdomains NameSketch
	// Example is the longest name that was queried.
	Example string
}

// LookupCounts holds the fields of a [Lookup] that are sums, minima or maxima.
type LookupCounts struct {
	// Some logs have separate records for responses, and some have only those.
	QueryRecordCount    Count `column:"Queries"`
	ResponseRecordCount Count `column:"Responses"`
	// NoErrorCount and NotFoundCount count the responses by status.
	NoErrorCount  Count `column:"NoError"`
	NotFoundCount Count `column:"NotFound"`
	// DataBytes sums the TXT and NULL data in the responses.
	DataBytes Count `column:"DataBytes"`
	// FirstSecond and LastSecond are in seconds from the start of the window.
	FirstSecond uint16 `column:"First"`
	LastSecond  uint16 `column:"Last"`
}

// QueryCount returns the number of queries.
func (c *LookupCounts) QueryCount() Count { return max(c.QueryRecordCount, c.ResponseRecordCount) }

func (l *Lookup) addRecord(record *flow.NameRecord, second uint16) {
	l.QueryRecordCount.incrementIf(record.Kind == flow.DNSQuery)
	l.ResponseRecordCount.incrementIf(record.Kind == flow.DNSResponse)
	l.NoErrorCount.incrementIf(record.Status == flow.DNSNoError)
	l.NotFoundCount.incrementIf(record.Status == flow.DNSNotFound)
	l.DataBytes.add(Count(record.DataBytes))
	l.FirstSecond = min(l.FirstSecond, second)
	l.LastSecond = max(l.LastSecond, second)
	l.updateExample(record.Name)
	subdomain := strings.TrimSuffix(record.Name[:len(record.Name)-len(l.Domain)], ".")
	if subdomain != "" && (record.Status == flow.DNSNoError || !isSearchExpansion(subdomain)) {
		l.Subdomains.Add(subdomain)
	}
}

// isSearchExpansion reports whether subdomain starts with a complete public host name, as it does
// when a resolver has appended a search domain to one.
func isSearchExpansion(subdomain string) bool {
	// Cloud providers' generated host names are shorter than this.
	const maxHostNameBytes = 90
	_, laterLabels, hasDot := strings.Cut(subdomain, ".")
	if !hasDot || len(subdomain) > maxHostNameBytes {
		return false
	}
	for label := range strings.SplitSeq(laterLabels, ".") {
		if _, isTopLevel := flow.FindRegisteredDomain(label); isTopLevel {
			return true
		}
	}
	return false
}

func (l *Lookup) updateExample(name string) {
	if cmp.Or(cmp.Compare(len(name), len(l.Example)), cmp.Compare(name, l.Example)) > 0 {
		l.Example = strings.Clone(name)
	}
}

func (l *Lookup) merge(other *Lookup) {
	l.QueryRecordCount.add(other.QueryRecordCount)
	l.ResponseRecordCount.add(other.ResponseRecordCount)
	l.NoErrorCount.add(other.NoErrorCount)
	l.NotFoundCount.add(other.NotFoundCount)
	l.DataBytes.add(other.DataBytes)
	l.FirstSecond = min(l.FirstSecond, other.FirstSecond)
	l.LastSecond = max(l.LastSecond, other.LastSecond)
	l.updateExample(other.Example)
	l.Subdomains.Merge(other.Subdomains)
}

// AddNameRecords aggregates the DNS messages in records, which must belong to the summary's window.
// It ignores reverse lookups and names outside the public DNS, which no outsider can receive.
func (s *Summary) AddNameRecords(records []flow.NameRecord) {
	for i := range records {
		record := &records[i]
		if record.Kind != flow.DNSQuery && record.Kind != flow.DNSResponse {
			continue
		}
		domain, isPublic := flow.FindRegisteredDomain(record.Name)
		if !isPublic || strings.HasSuffix(domain, ".arpa") || !strings.Contains(domain, ".") {
			continue
		}
		key := LookupKey{Client: record.ScopedHost(record.Client), Domain: domain}
		if record.Server != (flow.Addr{}) {
			key.Resolver = record.ScopedHost(record.Server)
		}
		s.findOrAddLookup(key).addRecord(record, uint16((record.Time-s.Window.Start())/int64(time.Second)))
	}
}

func (s *Summary) findOrAddLookup(key LookupKey) *Lookup {
	lookup := s.lookups[key]
	if lookup != nil {
		return lookup
	}
	if s.lookups == nil {
		s.lookups = make(map[LookupKey]*Lookup)
	}
	if len(s.lookups) >= LookupCapacity {
		s.evictLookups()
	}
	key.Domain = strings.Clone(key.Domain)
	lookup = &Lookup{LookupKey: key, LookupCounts: LookupCounts{FirstSecond: math.MaxUint16}}
	s.lookups[key] = lookup
	return lookup
}

// evictLookups removes the half of the lookups with the least sign of a tunnel or of generated
// names. Unlike the sampling of edges, it depends on the order of the records.
func (s *Summary) evictLookups() {
	// A failed domain ranks with a few dozen bytes of subdomains, above an ordinary lookup.
	const notFoundPriority = 64
	type rankedLookup struct {
		*Lookup
		priority float64
	}
	rankedLookups := make([]rankedLookup, 0, len(s.lookups))
	for _, lookup := range s.lookups {
		priority := lookup.Subdomains.EstimateBytes() + float64(lookup.DataBytes) + float64(lookup.QueryCount())
		if lookup.NoErrorCount == 0 {
			priority += notFoundPriority
		}
		rankedLookups = append(rankedLookups, rankedLookup{lookup, priority})
	}
	slices.SortFunc(rankedLookups, func(a, b rankedLookup) int {
		if a.priority != b.priority {
			return cmp.Compare(a.priority, b.priority)
		}
		return a.Compare(b.LookupKey)
	})
	for _, lookup := range rankedLookups[:len(rankedLookups)/2] {
		delete(s.lookups, lookup.LookupKey)
	}
	s.Totals.EvictedLookupCount += int64(len(rankedLookups) / 2)
}

func (s *Summary) mergeLookups(other *Summary) {
	for _, lookup := range other.Lookups() {
		s.findOrAddLookup(lookup.LookupKey).merge(lookup)
	}
}

// DeleteLookups removes all lookups.
func (s *Summary) DeleteLookups() { s.lookups = nil }

// Lookups returns the lookups in key order. They are valid until the summary changes.
func (s *Summary) Lookups() []*Lookup {
	return slices.SortedFunc(maps.Values(s.lookups), func(a, b *Lookup) int { return a.Compare(b.LookupKey) })
}

// sketchSize gives a standard error of 6%.
const sketchSize = 256

// NameSketch estimates the number and total length of distinct names. It holds the sketchSize
// lowest values, in order, of a 24-bit hash followed by an 8-bit length.
type NameSketch []uint32

// Add includes name.
func (s *NameSketch) Add(name string) {
	s.insert(uint32(xxh3.HashString(name))<<8 | uint32(min(len(name), math.MaxUint8)))
}

// Merge includes the names of other.
func (s *NameSketch) Merge(other NameSketch) {
	for _, value := range other {
		s.insert(value)
	}
}

func (s *NameSketch) insert(value uint32) {
	index, exists := slices.BinarySearch(*s, value)
	if !exists && index < sketchSize {
		*s = slices.Insert((*s)[:min(len(*s), sketchSize-1)], index, value)
	}
}

// EstimateCount returns the number of distinct names, which is exact below sketchSize.
func (s NameSketch) EstimateCount() float64 {
	if len(s) < sketchSize {
		return float64(len(s))
	}
	return max(sketchSize, math.Round((sketchSize-1)*math.MaxUint32/float64(s[sketchSize-1])))
}

// MeanLength returns the mean length of the distinct names, or 0.
func (s NameSketch) MeanLength() float64 {
	var sum float64
	for _, value := range s {
		sum += float64(uint8(value))
	}
	return sum / float64(max(1, len(s)))
}

// EstimateBytes returns the total length of the distinct names.
func (s NameSketch) EstimateBytes() float64 { return s.EstimateCount() * s.MeanLength() }
