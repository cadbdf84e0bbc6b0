package summary

import (
	"math"
	"slices"
	"sort"
)

// Above its capacity, a summary keeps a sample of its edges. In a plain bottom-k sample, a flood
// from spoofed addresses would displace all other traffic, so edges are stratified once by
// client and once by server. On each side, every stratum keeps its stratumLimit edges of lowest
// hash, where stratumLimit is the highest value that fits the capacity. An edge is kept if
// either side keeps it. A flood overflows one server stratum and a sweep one client stratum, and
// all other edges are kept.
//
// Edges to remote administration ports are rare and matter most, so their hashes are scaled
// down, which keeps them ahead of the other edges of their strata.
//
// Adding edges can only lower a limit or a hash bound, so an edge in the final sample was never
// dropped earlier. The result is therefore independent of order.
//
// These uniform samples give unbiased estimates. A [rareSample] and a [bulkSample] add the edges
// that matter individually.

const (
	clientSide = iota
	serverSide

	hostBucketCount = 4096
	stratumCount    = 4 * hostBucketCount
)

// stratifiedSample defines which edges one side keeps.
type stratifiedSample struct {
	stratumLimit int
	// hashBounds holds the lowest excluded hash of each stratum.
	hashBounds []uint64
}

// computePreference returns the number of bits by which the hash of key is scaled down.
func computePreference(key *Key) uint {
	const administrationBits = 10
	switch key.Port {
	case 21, 22, 23, 445, 3389, 5900, 5985, 5986:
		return administrationBits
	}
	return 0
}

// sampleHash returns the value that is compared with the hash bounds.
func (e *Edge) sampleHash() uint64 { return e.hash >> computePreference(&e.Key) }

// computeWeight returns the inverse probability that an edge with key is below bound.
func computeWeight(key *Key, bound uint64) float64 {
	return max(1, float64(uint64(math.MaxUint64)>>computePreference(key))/float64(bound))
}

// stratumOf returns the stratum of key on side. It separates a host's web and DNS traffic, which
// makes up most edges, from its other traffic, and external servers from internal ones.
func stratumOf(key *Key, side int) int {
	host := &key.Client
	class := 0
	if side == serverSide {
		host = &key.Server
	}
	if key.Port == 80 || key.Port == 443 || key.Port == 53 {
		class = 1
	}
	if key.Server.Addr.IsPublic() {
		class += 2
	}
	return class*hostBucketCount + int(hashHost(host)%hostBucketCount)
}

// IsSampled reports whether edges have been dropped. The value is final after [Summary.Edges].
func (s *Summary) IsSampled() bool { return s.samples[clientSide].hashBounds != nil }

// EdgeWeight returns the inverse sampling probability of edge. It is 1 if the edge is rare or has
// bulk flows, or if its strata did not overflow.
func (s *Summary) EdgeWeight(edge *Edge) float64 { return s.SampleWeight(&edge.Key) }

// SampleWeight returns the inverse sampling probability of the edge with key, or 0 if that edge
// is not in the sample. The value is final after [Summary.Edges].
func (s *Summary) SampleWeight(key *Key) float64 {
	if !s.IsSampled() {
		return 1
	}
	hash := key.Hash()
	if s.bulkHashes[hash] || s.isRare(key) {
		return 1
	}
	if bound := s.hashBound(key); hash>>computePreference(key) < bound {
		return computeWeight(key, bound)
	}
	return 0
}

// admits reports whether a sampled summary keeps all flows of key, which has this hash.
func (s *Summary) admits(key *Key, hash uint64) bool {
	return hash>>computePreference(key) < s.hashBound(key) || s.isRare(key)
}

func (s *Summary) isRare(key *Key) bool {
	return s.rareSamples[clientSide].contains(key, clientSide) || s.rareSamples[serverSide].contains(key, serverSide)
}

func (s *Summary) hashBound(key *Key) uint64 {
	clientBound := s.samples[clientSide].hashBounds[stratumOf(key, clientSide)]
	serverBound := s.samples[serverSide].hashBounds[stratumOf(key, serverSide)]
	return max(clientBound, serverBound)
}

// beginSampling replaces the zero samples by ones that keep every edge. It does nothing after the first call.
func (s *Summary) beginSampling() {
	if s.IsSampled() {
		return
	}
	for side := range s.samples {
		s.samples[side] = stratifiedSample{math.MaxInt, slices.Repeat([]uint64{math.MaxUint64}, stratumCount)}
		s.rareSamples[side] = rareSample{maxRareGroupSize * levelsPerEdge, make(map[uint32]bool)}
	}
}

// maxKeptEdges returns the most edges that downsample leaves: the capacity for each uniform
// sample, and a quarter of it for each rare sample.
func maxKeptEdges(capacity int) int { return capacity * 5 / 2 }

// downsample drops the edges that no sample keeps.
func (s *Summary) downsample() {
	s.beginSampling()
	for side := range s.samples {
		s.samples[side].shrinkToCapacity(s.edges, side, s.capacity)
		s.rareSamples[side].shrinkToCapacity(s.edges, side, s.capacity/4)
	}
	keptEdges := s.edges[:0]
	for i := range s.edges {
		if edge := &s.edges[i]; s.admits(&edge.Key, edge.hash) {
			keptEdges = append(keptEdges, *edge)
		}
	}
	s.edges = keptEdges
	clear(s.slots)
	s.rebuildIndex()
}

// finishSampling applies the samples to everything that has been added.
func (s *Summary) finishSampling() {
	if !s.isFinished && (len(s.edges) > s.capacity || s.IsSampled()) {
		s.downsample()
		s.collectBulkEdges()
	}
	s.isFinished = true
}

// intersect lowers the limit and hash bounds to those of other.
func (p *stratifiedSample) intersect(other *stratifiedSample) {
	p.stratumLimit = min(p.stratumLimit, other.stratumLimit)
	for i, bound := range other.hashBounds {
		p.hashBounds[i] = min(p.hashBounds[i], bound)
	}
}

// shrinkToCapacity lowers the limit and hash bounds until at most capacity edges are kept.
func (p *stratifiedSample) shrinkToCapacity(edges []Edge, side, capacity int) {
	hashes := make([][]uint64, stratumCount)
	for i := range edges {
		if stratum := stratumOf(&edges[i].Key, side); edges[i].sampleHash() < p.hashBounds[stratum] {
			hashes[stratum] = append(hashes[stratum], edges[i].sampleHash())
		}
	}
	p.stratumLimit = sort.Search(min(p.stratumLimit, capacity), func(limit int) bool {
		keptCount := 0
		for _, stratumHashes := range hashes {
			keptCount += min(len(stratumHashes), limit+1)
		}
		return keptCount > capacity
	})
	for stratum, stratumHashes := range hashes {
		if len(stratumHashes) > p.stratumLimit {
			slices.Sort(stratumHashes)
			p.hashBounds[stratum] = stratumHashes[p.stratumLimit]
		}
	}
}
