package behavior

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Window is a read-only view of one hourly summary. The order of its edges
// depends only on their content. Its memory is reused for the next summary.
type Window struct {
	ID      flow.Window
	HasTime bool
	// Start is in Unix seconds, and 0 without timestamps.
	Start int64
	// ByClient is sorted by client, server and service, and ByServer by server,
	// service and client. Both omit multicast and broadcast destinations.
	ByClient, ByServer []*Edge
	// Lookups holds the DNS queries of internal clients, sorted by client, resolver and domain.
	Lookups []Lookup

	edges     []Edge
	endpoints []Endpoint
	// slots is an open-addressing table of indexes into endpoints, plus one.
	slots []uint32
	// offsets is the scratch buffer of the counting sort.
	offsets []uint32
}

// Load replaces the window's content. It calls resolve once per host, to
// complete an endpoint whose Host, Asset and ID are set.
func (w *Window) Load(hourly *summary.Summary, domains *flow.Domains, resolve func(*Endpoint)) {
	w.ID = hourly.Window
	w.HasTime = hourly.Window != flow.UntimedWindow
	w.Start = 0
	if w.HasTime {
		w.Start = int64(hourly.Window) * int64(summary.WindowSeconds)
	}
	w.loadEdges(hourly)
	ranks := w.rankEndpoints()
	for i := range w.endpoints {
		resolve(&w.endpoints[i])
	}
	w.ByClient = w.ByClient[:0]
	for i := range w.edges {
		edge := &w.edges[i]
		edge.Source = &w.endpoints[edge.clientRank]
		edge.Target = &w.endpoints[edge.serverRank]
		edge.clientRank = ranks[edge.clientRank]
		edge.serverRank = ranks[edge.serverRank]
		w.ByClient = append(w.ByClient, edge)
	}
	w.resolveDomains(domains)
	w.sortEdges()
	w.loadLookups(hourly, resolve)
}

// MarkInternal marks the endpoints in the public networks of home as internal. Only the engine
// calls it, before the detectors observe the window.
func (w *Window) MarkInternal(home flow.HomeNetworks) {
	if !home.HasPublicNetworks() {
		return
	}
	for i := range w.endpoints {
		endpoint := &w.endpoints[i]
		endpoint.Internal = endpoint.Internal || home.Contains(endpoint.Host.Addr)
	}
}

// Edges yields the edges in memory order, which is unspecified but the fastest to traverse.
func (w *Window) Edges() iter.Seq[*Edge] {
	return func(yield func(*Edge) bool) {
		for i := range w.edges {
			if !yield(&w.edges[i]) {
				return
			}
		}
	}
}

// loadEdges fills edges and endpoints. It leaves endpoint indexes in clientRank and serverRank.
func (w *Window) loadEdges(hourly *summary.Summary) {
	edges := hourly.Edges()
	w.edges = slices.Grow(w.edges[:0], len(edges))
	w.endpoints = w.endpoints[:0]
	w.slots = resetBuffer(w.slots, 4<<bits.Len(uint(len(edges))))
	for i := range edges {
		edge := &edges[i]
		if !edge.Server.Addr.IP().IsGlobalUnicast() {
			continue
		}
		w.edges = append(w.edges, Edge{
			Edge:           edge,
			IsPartial:      hourly.IsPartial(i),
			weight:         float32(hourly.EdgeWeight(edge)),
			index:          uint32(len(w.edges)),
			clientRank:     w.internEndpoint(edge.Client, edge.ClientAsset),
			serverRank:     w.internEndpoint(edge.Server, edge.ServerAsset),
			serviceSortKey: edge.SortKey(),
		})
	}
}

// internEndpoint returns the index of host in endpoints, and adds it if it is absent.
func (w *Window) internEndpoint(host flow.Host, asset summary.AssetKey) uint32 {
	id := summary.HashHost(host)
	mask := uint64(len(w.slots) - 1)
	slot := id & mask
	for ; w.slots[slot] != 0; slot = (slot + 1) & mask {
		endpoint := &w.endpoints[w.slots[slot]-1]
		if endpoint.ID == id && endpoint.Host == host {
			endpoint.Asset = max(endpoint.Asset, asset)
			return w.slots[slot] - 1
		}
	}
	w.endpoints = append(w.endpoints, Endpoint{Host: host, Asset: asset, ID: id})
	w.slots[slot] = uint32(len(w.endpoints))
	return w.slots[slot] - 1
}

// rankEndpoints returns each endpoint's position in id order. The result overwrites slots.
func (w *Window) rankEndpoints() []uint32 {
	// The index replaces the low bits of the id, so that plain integers are sorted.
	const indexBits = 20
	const indexMask = 1<<indexBits - 1
	keys := make([]uint64, len(w.endpoints))
	for i := range w.endpoints {
		keys[i] = w.endpoints[i].ID&^indexMask | uint64(i)
	}
	slices.Sort(keys)
	compareHosts := func(a, b uint64) int { return w.endpoints[a&indexMask].Host.Compare(w.endpoints[b&indexMask].Host) }
	for start := 0; start < len(keys); {
		end := start + 1
		for end < len(keys) && keys[end]>>indexBits == keys[start]>>indexBits {
			end++
		}
		slices.SortFunc(keys[start:end], compareHosts)
		start = end
	}
	ranks := w.slots[:len(keys)]
	for rank, key := range keys {
		ranks[key&indexMask] = uint32(rank)
	}
	return ranks
}

// sortEdges produces both orders from the unsorted ByClient by a radix sort,
// least significant key first.
func (w *Window) sortEdges() {
	const digitBits = 13
	const digitCount = 1 << digitBits
	front := w.ByClient
	back := slices.Grow(w.ByServer[:0], len(front))[:len(front)]
	w.sortByKey(back, front, len(w.endpoints), (*Edge).ClientRank)
	w.sortByKey(front, back, digitCount, func(edge *Edge) uint32 { return edge.serviceSortKey % digitCount })
	w.sortByKey(back, front, digitCount, func(edge *Edge) uint32 { return edge.serviceSortKey >> digitBits })
	w.sortByKey(front, back, len(w.endpoints), func(edge *Edge) uint32 { return edge.serverRank })
	w.sortByKey(back, front, len(w.endpoints), (*Edge).ClientRank)
	w.ByServer = front
	w.ByClient = back
}

// sortByKey is a stable counting sort of source into destination. Keys are below keyCount.
func (w *Window) sortByKey(destination, source []*Edge, keyCount int, getKey func(*Edge) uint32) {
	w.offsets = resetBuffer(w.offsets, keyCount+1)
	for _, edge := range source {
		w.offsets[getKey(edge)+1]++
	}
	for i := range keyCount {
		w.offsets[i+1] += w.offsets[i]
	}
	for _, edge := range source {
		key := getKey(edge)
		destination[w.offsets[key]] = edge
		w.offsets[key]++
	}
}

// resetBuffer returns length zeros, reusing the memory of buffer.
func resetBuffer(buffer []uint32, length int) []uint32 {
	buffer = slices.Grow(buffer[:0], length)[:length]
	clear(buffer)
	return buffer
}
