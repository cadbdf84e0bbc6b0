package summary

import (
	"cmp"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/columnar"
	"github.com/flowsieve/flowsieve/internal/base/hashtable"
	"github.com/flowsieve/flowsieve/internal/base/radix"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Stored is the serialized form of a summary of DefaultCapacity. Its field tags, and those of
// [Edge], must not change.
type Stored struct {
	Totals Totals         `cbor:"Totals"`
	Hosts  columnar.Table `cbor:"Hosts"`
	Edges  columnar.Table `cbor:"Edges"`
	// TickDeltas holds the differences between consecutive ticks of each edge, excluding boundary
	// ticks.
	TickDeltas columnar.Table `cbor:"Gaps"`
	// StratumLimits and HashBounds hold the two samples of a sampled summary.
	StratumLimits [2]int            `cbor:"Levels"`
	HashBounds    [2]columnar.Table `cbor:"Bounds"`
	// RareSamples is set if the summary is sampled. BulkEdges is needed even if it is not, for later merges.
	RareSamples *[2]StoredRareSample `cbor:"Rare,omitempty"`
	BulkEdges   *columnar.Table      `cbor:"Bulk,omitempty"`
	Lookups     *StoredLookups       `cbor:"Lookups,omitempty"`
}

// storedHost is an entry of the host table.
type storedHost struct {
	flow.Host
	Asset AssetKey `column:"Asset"`
}

func (h storedHost) compare(other storedHost) int {
	return cmp.Or(h.Compare(other.Host), cmp.Compare(h.Asset, other.Asset))
}

// storedEdge holds an edge's residuals: each field's difference from the value predicted by the
// others. Edges are sorted by server, service and client.
type storedEdge struct {
	Edge
	// ServerIndexDelta and ClientIndexDelta are host table indexes relative to the previous edge.
	// The client index restarts at 0 for each server and service.
	ServerIndexDelta uint32 `column:"ServerStep"`
	ClientIndexDelta uint32 `column:"ClientStep"`
	TickDeltaCount   uint16 `column:"Gaps"`
	// HasBoundaryTicks reports that the ticks of FirstStart and LastStart are set.
	HasBoundaryTicks bool `column:"Regular"`
}

// xorPredictions XORs MaxFlowBytes and logSizeSum with their predicted values. It is its own
// inverse.
func (e *Edge) xorPredictions() {
	bytes := e.ClientBytes + e.ServerBytes
	if e.ConnectionCount == 1 && e.NoPayloadCount == 0 {
		e.MaxFlowBytes ^= clampToUint32(bytes)
	}
	if e.ShortFlowCount > 0 && e.ShortFlowCount == e.ConnectionCount {
		size := computeLogSize(bytes/uint64(e.ShortFlowCount) | 2)
		e.logSizeSum ^= size * uint64(e.ShortFlowCount)
	}
}

// minSquareSum returns the value of logSizeSquareSum if all sizes were equal.
func (e *Edge) minSquareSum() uint64 {
	return e.logSizeSum * e.logSizeSum / uint64(max(1, e.ShortFlowCount))
}

// Encode returns the serialized form of s. Equal summaries have equal encodings.
func (s *Summary) Encode() Stored {
	s.finishSampling()
	edges := s.edges
	hosts, hostIndexes := indexHosts(edges)
	// The sort is stable, so the second pass decides first.
	order := make([]radix.Entry, len(edges))
	for i := range edges {
		order[i] = radix.Entry{Key: uint64(hostIndexes[i][clientSide])<<32 | uint64(edges[i].DomainHash), Index: int32(i)}
	}
	radix.Sort(order)
	for i, entry := range order {
		order[i].Key = uint64(hostIndexes[entry.Index][serverSide])<<32 | uint64(edges[entry.Index].SortKey())
	}
	radix.Sort(order)

	rows := make([]storedEdge, len(edges))
	var tickDeltas []uint16
	var previousKey uint64
	var previousIndexes [2]uint32
	for i, entry := range order {
		if entry.Key != previousKey {
			previousIndexes[clientSide] = 0
		}
		indexes := hostIndexes[entry.Index]
		row := &rows[i]
		row.Edge = edges[entry.Index]
		row.ServerIndexDelta = indexes[serverSide] - previousIndexes[serverSide]
		row.ClientIndexDelta = indexes[clientSide] - previousIndexes[clientSide]
		tickDeltas = row.encodeResiduals(tickDeltas)
		previousKey = entry.Key
		previousIndexes = indexes
	}
	stored := Stored{
		Totals:     s.Totals,
		Hosts:      columnar.Encode(hosts),
		Edges:      columnar.Encode(rows),
		TickDeltas: columnar.Encode(tickDeltas),
		BulkEdges:  s.encodeBulkEdges(),
		Lookups:    s.encodeLookups(),
	}
	if s.IsSampled() {
		stored.RareSamples = &[2]StoredRareSample{s.rareSamples[clientSide].encode(), s.rareSamples[serverSide].encode()}
	}
	for side, sample := range s.samples {
		stored.StratumLimits[side] = sample.stratumLimit
		stored.HashBounds[side] = columnar.Encode(sample.hashBounds)
	}
	return stored
}

// indexHosts returns the sorted hosts of edges, and the client and server index of each edge.
func indexHosts(edges []Edge) (hosts []storedHost, hostIndexes [][2]uint32) {
	var insertionIndexes hashtable.Table[uint64, uint32]
	internHost := func(host *flow.Host, asset AssetKey) uint32 {
		for hash := hashHost(host) + uint64(asset); ; hash++ {
			index := insertionIndexes.Find(hash)
			if index == nil {
				insertionIndexes.Set(hash, uint32(len(hosts)))
				hosts = append(hosts, storedHost{*host, asset})
				return uint32(len(hosts) - 1)
			}
			if hosts[*index].Host == *host && hosts[*index].Asset == asset {
				return *index
			}
		}
	}
	hostIndexes = make([][2]uint32, len(edges))
	for i := range edges {
		edge := &edges[i]
		hostIndexes[i][clientSide] = internHost(&edge.Client, edge.ClientAsset)
		hostIndexes[i][serverSide] = internHost(&edge.Server, edge.ServerAsset)
	}
	unsortedHosts := slices.Clone(hosts)
	order := make([]uint32, len(hosts))
	for i := range order {
		order[i] = uint32(i)
	}
	slices.SortFunc(order, func(left, right uint32) int { return unsortedHosts[left].compare(unsortedHosts[right]) })
	sortedIndexes := make([]uint32, len(hosts))
	for index, insertionIndex := range order {
		hosts[index] = unsortedHosts[insertionIndex]
		sortedIndexes[insertionIndex] = uint32(index)
	}
	for i, pair := range hostIndexes {
		hostIndexes[i] = [2]uint32{sortedIndexes[pair[0]], sortedIndexes[pair[1]]}
	}
	return hosts, hostIndexes
}

// encodeResiduals replaces the edge's fields with their residuals and appends its tick deltas to
// tickDeltas.
func (r *storedEdge) encodeResiduals(tickDeltas []uint16) []uint16 {
	initialLength := len(tickDeltas)
	previous := 0
	first := int(r.FirstStart) / TickSeconds
	last := int(r.LastStart) / TickSeconds
	withBoundaries := r.Ticks
	withBoundaries.set(first)
	withBoundaries.set(last)
	r.HasBoundaryTicks = withBoundaries == r.Ticks
	if r.HasBoundaryTicks {
		previous = first
	}
	for second := range r.Ticks.All() {
		if tick := second / TickSeconds; !r.HasBoundaryTicks || tick != first && tick != last {
			tickDeltas = append(tickDeltas, uint16(tick-previous))
			previous = tick
		}
	}
	r.TickDeltaCount = uint16(len(tickDeltas) - initialLength)
	r.Ticks = Ticks{}
	r.Client = flow.Host{}
	r.Server = flow.Host{}
	r.ClientAsset = 0
	r.ServerAsset = 0
	r.hash = 0
	r.LastEnd -= uint32(r.LastStart)
	r.LastStart -= r.FirstStart
	r.logSizeSquareSum -= r.minSquareSum()
	r.xorPredictions()
	r.ShortFlowCount = r.ConnectionCount - r.NoPayloadCount - r.ShortFlowCount
	return tickDeltas
}

// decodeResiduals is the inverse of encodeResiduals, except for the hosts. It reports whether
// the edge is valid.
func (r *storedEdge) decodeResiduals(tickDeltas []uint16) bool {
	r.ShortFlowCount = r.ConnectionCount - r.NoPayloadCount - r.ShortFlowCount
	r.xorPredictions()
	r.logSizeSquareSum += r.minSquareSum()
	r.LastStart += r.FirstStart
	r.LastEnd += uint32(r.LastStart)
	r.Ticks = Ticks{}
	if !r.isValid() {
		return false
	}
	tick := 0
	if r.HasBoundaryTicks {
		tick = int(r.FirstStart) / TickSeconds
		r.Ticks.set(tick)
		r.Ticks.set(int(r.LastStart) / TickSeconds)
	}
	for _, delta := range tickDeltas {
		tick += int(delta)
		if tick >= WindowSeconds/TickSeconds {
			return false
		}
		r.Ticks.set(tick)
	}
	return true
}

// isValid reports whether a decoded edge has consistent counts, and times within its window.
func (e *Edge) isValid() bool {
	const tickCount = WindowSeconds / TickSeconds
	return e.FirstStart <= e.LastStart && int(e.LastStart) < WindowSeconds && e.Ticks[tickCount/64]>>(tickCount%64) == 0 &&
		max(e.NoPayloadCount, e.FailedCount, e.ShortFlowCount) <= e.ConnectionCount
}

// Decode returns the summary for window, or [columnar.ErrCorrupt].
func (stored *Stored) Decode(window flow.Window) (*Summary, error) {
	if stored.Edges.RowCount > maxKeptEdges(DefaultCapacity) {
		return nil, columnar.ErrCorrupt
	}
	hosts, hostsErr := columnar.Decode[storedHost](stored.Hosts)
	rows, rowsErr := columnar.Decode[storedEdge](stored.Edges)
	tickDeltas, deltasErr := columnar.Decode[uint16](stored.TickDeltas)
	if err := cmp.Or(hostsErr, rowsErr, deltasErr); err != nil {
		return nil, err
	}
	summary := New(window, DefaultCapacity)
	summary.Totals = stored.Totals
	summary.edges = make([]Edge, len(rows))
	var server, client uint32
	for i := range rows {
		row := &rows[i]
		if i > 0 && (row.ServerIndexDelta != 0 || row.Service != rows[i-1].Service) {
			client = 0
		}
		server += row.ServerIndexDelta
		client += row.ClientIndexDelta
		if uint64(max(server, client)) >= uint64(len(hosts)) || int(row.TickDeltaCount) > len(tickDeltas) {
			return nil, columnar.ErrCorrupt
		}
		if !row.decodeResiduals(tickDeltas[:row.TickDeltaCount]) {
			return nil, columnar.ErrCorrupt
		}
		row.Client = hosts[client].Host
		row.ClientAsset = hosts[client].Asset
		row.Server = hosts[server].Host
		row.ServerAsset = hosts[server].Asset
		row.hash = row.Hash()
		summary.edges[i] = row.Edge
		tickDeltas = tickDeltas[row.TickDeltaCount:]
	}
	for len(summary.slots) <= 2*len(summary.edges) {
		summary.slots = make([]uint32, 2*len(summary.slots))
	}
	summary.rebuildIndex()
	return summary, cmp.Or(stored.decodeSamples(summary), stored.Lookups.decodeInto(summary))
}

// decodeSamples restores all that [Summary.SampleWeight] needs.
func (stored *Stored) decodeSamples(summary *Summary) error {
	err := summary.decodeBulkEdges(stored.BulkEdges)
	if err != nil || stored.HashBounds[clientSide].RowCount == 0 {
		return err
	}
	rareSamples := cmp.Or(stored.RareSamples, new([2]StoredRareSample))
	for side := range summary.samples {
		if stored.HashBounds[side].RowCount != stratumCount || stored.StratumLimits[side] < 0 {
			return columnar.ErrCorrupt
		}
		summary.samples[side].stratumLimit = stored.StratumLimits[side]
		summary.samples[side].hashBounds, err = columnar.Decode[uint64](stored.HashBounds[side])
		err = cmp.Or(err, rareSamples[side].decodeInto(&summary.rareSamples[side]))
		if err != nil {
			return err
		}
	}
	summary.collectBulkEdges()
	summary.isFinished = true
	return nil
}

// KeyOf returns the key of the edge that record belongs to.
func KeyOf(record *flow.Flow) Key {
	key := Key{Client: record.Client(), Server: record.Server(), Service: GetService(record)}
	if record.Domain != (flow.DomainKey{}) && !record.Src.IsPublic() {
		key.DomainHash = record.Domain.RegisteredHash()
	}
	return key
}

// Hash returns a hash of k that is stable across machines and versions.
func (k *Key) Hash() uint64 {
	return MixHash(hashHost(&k.Client)+uint64(k.DomainHash)<<32+uint64(k.SortKey()), hashHost(&k.Server))
}
