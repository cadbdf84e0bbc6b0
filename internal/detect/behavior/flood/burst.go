package flood

import (
	"cmp"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
)

const (
	// A burst lists at most this many sources.
	maxListedSources = 64
	// The list is complete if its sources send this fraction of the volume.
	minListedRatio = 0.95
)

// burst is one window's attack traffic of one vector to one server. It is immutable once tracked.
type burst struct {
	behavior.Span
	Vector vector
	Target behavior.Endpoint
	// Service has only a protocol unless SinglePort is set.
	Service    summary.Service
	SinglePort bool
	// Sources are the largest, in descending order. With SourcesComplete they send nearly all of Volume.
	Sources         []behavior.Endpoint
	SourcesComplete bool
	SourceCount     float64
	// IsSampled is set if SourceCount is an estimate.
	IsSampled bool

	Volume   float64
	Bytes    float64
	Outcomes behavior.Outcomes
	// ConnectionRatio is the burst's fraction of the server's connections.
	ConnectionRatio float64
	// MeanReplyBytes is the mean size of the server's packets.
	MeanReplyBytes float64
	// PeakRate is the volume per second in the busiest minute, and MedianRate the server's load in the median minute.
	PeakRate   float64
	MedianRate float64
	// Concurrency estimates the slow connections that were open at once.
	Concurrency float64
	// Score is the priority in the tracker.
	Score float64
}

// Clone shares the burst, because it is immutable.
func (b *burst) Clone() *burst { return b }

func (b *burst) loadKey() baseline.Key { return newLoadKey(&b.Target, b.Service.Proto, b.Vector) }

// newBurst describes attackEdges, a subset of serverEdges. It may reorder attackEdges.
func newBurst(window *behavior.Window, v vector, attackEdges, serverEdges []*behavior.Edge) *burst {
	b := &burst{Vector: v, Target: *attackEdges[0].Target}
	attackEdges = b.selectService(attackEdges)
	var replyBytes, replyPackets, serverConnections float64
	for _, edge := range attackEdges {
		b.Outcomes.AddEdge(edge)
		b.Bytes += edge.Weight() * float64(edge.ClientBytes)
		replyBytes += float64(edge.ServerBytes)
		replyPackets += float64(edge.ServerPackets)
	}
	for _, edge := range serverEdges {
		serverConnections += edge.Weight() * float64(edge.ConnectionCount)
	}
	b.ConnectionRatio = b.Outcomes.Opened / max(1, serverConnections)
	b.MeanReplyBytes = replyBytes / max(1, replyPackets)
	attackEdges = b.selectSources(attackEdges)
	for _, edge := range attackEdges {
		b.AddEdge(window, edge)
	}
	for _, edge := range attackEdges {
		b.Concurrency += edge.Weight() * float64(edge.SlowFlowCount) * min(1, float64(edge.MaxFlowSeconds)/b.Seconds())
	}
	if window.HasTime {
		b.measureRates(window, attackEdges, serverEdges)
	}
	return b
}

func (b *burst) sumVolume(edges []*behavior.Edge) float64 {
	volume := 0.0
	for _, edge := range edges {
		volume += edge.Weight() * b.Vector.measureAttack(edge)
	}
	return volume
}

// selectService sets Service, SinglePort and Volume, and returns the edges that Volume counts.
func (b *burst) selectService(edges []*behavior.Edge) []*behavior.Edge {
	largestVolume := 0.0
	for serviceEdges := range behavior.SplitRuns(edges, behavior.HaveSameService) {
		volume := b.sumVolume(serviceEdges)
		b.Volume += volume
		if volume > largestVolume {
			largestVolume = volume
			b.Service = serviceEdges[0].Service
		}
	}
	b.SinglePort = largestVolume >= minUniformRatio*b.Volume
	if !b.SinglePort {
		b.Service = summary.Service{Proto: b.Service.Proto}
		return edges
	}
	b.Volume = largestVolume
	return behavior.Filter(edges, func(edge *behavior.Edge) bool { return edge.Service == b.Service })
}

// selectSources sets the source fields. It returns the edges of the listed sources if those are complete, and otherwise all edges.
func (b *burst) selectSources(edges []*behavior.Edge) []*behavior.Edge {
	type sourceVolume struct {
		endpoint *behavior.Endpoint
		volume   float64
	}
	slices.SortStableFunc(edges, func(first, second *behavior.Edge) int { return cmp.Compare(first.ClientRank(), second.ClientRank()) })
	var sources []sourceVolume
	for clientEdges := range behavior.SplitRuns(edges, behavior.HaveSameClient) {
		sources = append(sources, sourceVolume{clientEdges[0].Source, b.sumVolume(clientEdges)})
		b.SourceCount += clientEdges[0].Weight()
		b.IsSampled = b.IsSampled || clientEdges[0].Weight() > 1
	}
	// A client with under a quarter of the mean volume is unrelated traffic.
	sources = behavior.Filter(sources, func(source sourceVolume) bool { return source.volume >= b.Volume/b.SourceCount/4 })
	slices.SortStableFunc(sources, func(first, second sourceVolume) int { return cmp.Compare(second.volume, first.volume) })
	listedVolume := 0.0
	isListed := make(map[*behavior.Endpoint]bool)
	for _, source := range sources[:min(len(sources), maxListedSources)] {
		if len(b.Sources) > 0 && source.volume < b.Volume/(4*maxListedSources) {
			break
		}
		b.Sources = append(b.Sources, *source.endpoint)
		isListed[source.endpoint] = true
		listedVolume += source.volume
	}
	b.SourcesComplete = listedVolume >= minListedRatio*b.Volume
	if !b.SourcesComplete {
		return edges
	}
	b.SourceCount = float64(len(b.Sources))
	b.IsSampled = false
	return behavior.Filter(edges, func(edge *behavior.Edge) bool { return isListed[edge.Source] })
}

// measureRates sets PeakRate and MedianRate.
func (b *burst) measureRates(window *behavior.Window, attackEdges, serverEdges []*behavior.Edge) {
	attackVolumes := b.distributeByMinute(attackEdges, b.Vector.measureAttack)
	b.PeakRate = slices.Max(attackVolumes) / min(60, b.Seconds())
	if !b.SourcesComplete {
		b.trimSpan(window, attackVolumes)
	}
	firstSecond := summary.WindowSeconds
	lastSecond := 0
	for _, edge := range serverEdges {
		firstSecond = min(firstSecond, int(edge.FirstStart))
		lastSecond = max(lastSecond, int(edge.LastStart))
	}
	loads := b.distributeByMinute(serverEdges, b.Vector.measureLoad)[firstSecond/60 : lastSecond/60+1]
	slices.Sort(loads)
	b.MedianRate = loads[len(loads)/2] / 60
}

// trimSpan narrows the span to the minutes of elevated volume. Only time
// separates unlisted sources from unrelated clients.
func (b *burst) trimSpan(window *behavior.Window, volumes []float64) {
	background := slices.Sorted(slices.Values(volumes))[len(volumes)/10]
	threshold := min(3*background+b.Volume/1000, slices.Max(volumes)/2)
	firstMinute := slices.IndexFunc(volumes, func(volume float64) bool { return volume >= threshold })
	lastMinute := len(volumes) - 1
	for volumes[lastMinute] < threshold {
		lastMinute--
	}
	b.FirstStart = max(b.FirstStart, window.Start+int64(60*firstMinute))
	b.LastStart = min(b.LastStart, window.Start+int64(60*lastMinute+59))
	b.End = max(b.LastStart, min(b.End, b.LastStart+60))
}

// distributeByMinute spreads each edge's volume over the minutes of the window in which it was active.
func (b *burst) distributeByMinute(edges []*behavior.Edge, measure func(*behavior.Edge) float64) []float64 {
	volumes := make([]float64, summary.WindowSeconds/60)
	for _, edge := range edges {
		volume := edge.Weight() * measure(edge)
		tickCount := edge.Ticks.Len()
		if b.Vector != packetVector && tickCount > 0 {
			for second := range edge.Ticks.All() {
				volumes[second/60] += volume / float64(tickCount)
			}
			continue
		}
		firstMinute := int(edge.FirstStart) / 60
		lastMinute := int(edge.LastEnd) / 60
		for minute := firstMinute; minute <= min(lastMinute, len(volumes)-1); minute++ {
			volumes[minute] += volume / float64(lastMinute-firstMinute+1)
		}
	}
	return volumes
}

// precedes reports whether next continues b in the following window, without a pause.
func (b *burst) precedes(next *burst) bool {
	const maxGapSeconds = 2 * 60
	return next.FirstWindow == b.FirstWindow+1 && next.FirstStart <= b.End+maxGapSeconds
}

// sumAdjacentVolume returns Volume plus that of the bursts that continue it in the adjacent windows.
func (b *burst) sumAdjacentVolume(others []*burst) float64 {
	volume := b.Volume
	for _, other := range others {
		if b.precedes(other) || other.precedes(b) {
			volume += other.Volume
		}
	}
	return volume
}

// findEpisode returns the span of the uninterrupted traffic at the rate of b. bursts are in time order, and include b.
func (b *burst) findEpisode(bursts []*burst) behavior.Span {
	// A job's traffic is uneven, so its mean rate is well below its peak.
	isAsFast := func(other *burst) bool {
		return other.Target.ID == b.Target.ID && other.Volume/other.Seconds() >= b.PeakRate/2
	}
	episode := b.Span
	index := slices.Index(bursts, b)
	first := b
	for _, other := range slices.Backward(bursts[:index]) {
		if other.precedes(first) && isAsFast(other) {
			first = other
			episode.Extend(&other.Span)
		}
	}
	last := b
	for _, other := range bursts[index+1:] {
		if last.precedes(other) && isAsFast(other) {
			last = other
			episode.Extend(&other.Span)
		}
	}
	return episode
}
