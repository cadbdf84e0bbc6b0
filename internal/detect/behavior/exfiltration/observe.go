package exfiltration

import (
	"cmp"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
)

const (
	// An upload is tracked from this many bytes in one window.
	minTrackedBytes = 1e6
	// An upload ends after this many idle hours.
	idleHours = 3
	// An upload records at most this many edge keys.
	maxEdgeKeys = 64
)

type detector struct {
	Uploads behavior.Tracker[uploadKey, *upload]
	// BytesPerHour averages the outbound bytes of an internal host, without its uploads.
	BytesPerHour behavior.Mean
}

type uploadKey struct {
	SenderID uint64
	// DestinationID identifies a provider's service or an address block.
	DestinationID uint64
}

type upload struct {
	behavior.Span
	Key      uploadKey
	Sender   behavior.Endpoint
	Receiver behavior.Endpoint
	// Domain is the receiver's registered domain, or "".
	Domain   string
	EdgeKeys []summary.Key
	// Inbound is set if the receiver was the client in the first window.
	Inbound   bool
	SentBytes behavior.HourlyAmounts
	// ReceivedBytes came from the destination in the same windows, over any edge.
	ReceivedBytes float64
}

func (u *upload) Clone() *upload {
	clone := *u
	clone.EdgeKeys = slices.Clone(u.EdgeKeys)
	return &clone
}

func (u *upload) baselineKey() baseline.Key {
	return uploadBytes.Key(u.Sender.EntityID, u.Key.DestinationID)
}

// relativeSize is at least 1 for an upload that is large enough to score.
func (u *upload) relativeSize() float64 {
	return u.SentBytes.Total / minBytes
}

func newDetector() *detector {
	return &detector{Uploads: behavior.NewTracker[uploadKey](idleHours, behavior.DefaultCapacity, (*upload).relativeSize)}
}

func (d *detector) Clone() behavior.Detector {
	clone := *d
	clone.Uploads = d.Uploads.Clone()
	return &clone
}

// transfer is an edge that crosses the perimeter, from the viewpoint of its internal host.
type transfer struct {
	edge                     *behavior.Edge
	internal, external       *behavior.Endpoint
	sentBytes, receivedBytes float64
	// downloadedBytes came from the same destination over the host's other edges.
	downloadedBytes float64
}

func newOutboundTransfer(edge *behavior.Edge) transfer {
	return transfer{edge: edge, internal: edge.Source, external: edge.Target, sentBytes: float64(edge.ClientBytes), receivedBytes: float64(edge.ServerBytes)}
}

func newInboundTransfer(edge *behavior.Edge) transfer {
	return transfer{edge: edge, internal: edge.Target, external: edge.Source, sentBytes: float64(edge.ServerBytes), receivedBytes: float64(edge.ClientBytes)}
}

func (t transfer) uploadKey() uploadKey {
	return uploadKey{t.internal.ID, identifyDestination(t.external)}
}

// identifyDestination returns the id of a provider's service or of an address block.
func identifyDestination(external *behavior.Endpoint) uint64 {
	if external.HasWorkload {
		return external.EntityID
	}
	// A large service spans several pools, so an IPv4 block is a /14.
	const secondIPv4Byte = 13
	block := external.Host
	block.Addr[secondIPv4Byte] &^= 3
	return behavior.HashAddressPool(block)
}

func (t transfer) isUpload() bool {
	return t.sentBytes >= minTrackedBytes && t.sentBytes >= minSentRatio*t.receivedBytes
}

func (d *detector) Observe(observation *behavior.Observation) []*behavior.Edge {
	if !observation.HasTime {
		return nil
	}
	var transfers []transfer
	for edges := range behavior.SplitRuns(observation.ByClient, behavior.HaveSameClient) {
		transfers = append(transfers, d.observeClient(observation, edges)...)
	}
	groups := behavior.GroupBy(transfers, transfer.uploadKey)
	for _, t := range transfers {
		group := groups[t.uploadKey()]
		if group[0].edge == t.edge {
			d.trackUpload(observation, group)
		}
	}
	return nil
}

// observeClient returns the uploads among the edges of one client.
func (d *detector) observeClient(observation *behavior.Observation, edges []*behavior.Edge) (uploads []transfer) {
	otherBytes := 0.0
	for _, edge := range edges {
		var t transfer
		switch {
		case observation.Attributed.Contains(edge), behavior.HasRole(edge.Service, behavior.Media):
			continue
		case edge.IsOutbound():
			t = newOutboundTransfer(edge)
		case edge.IsInbound() && behavior.HasRole(edge.Service, behavior.Login):
			// Downloads are expected from a public service, but not from one that requires a password.
			t = newInboundTransfer(edge)
		}
		if t.isUpload() {
			uploads = append(uploads, t)
		} else {
			otherBytes += t.sentBytes
		}
	}
	if edges[0].Source.Internal {
		d.BytesPerHour.Add(otherBytes)
		d.addDownloads(uploads, edges)
	}
	return uploads
}

// addDownloads adds the bytes that a client's other edges received from each destination to one upload there.
func (d *detector) addDownloads(uploads []transfer, edges []*behavior.Edge) {
	if len(uploads) == 0 {
		return
	}
	indexes := make(map[uploadKey]int)
	for i, t := range uploads {
		indexes[t.uploadKey()] = i
	}
	for _, edge := range edges {
		t := newOutboundTransfer(edge)
		if !edge.IsOutbound() || t.isUpload() {
			continue
		}
		if index, ok := indexes[t.uploadKey()]; ok {
			uploads[index].downloadedBytes += t.receivedBytes
		}
	}
}

// trackUpload takes one window's transfers of one key.
func (d *detector) trackUpload(observation *behavior.Observation, group []transfer) {
	largestTransfer := behavior.MaxBy(group, func(t transfer) float64 { return t.sentBytes })
	sentBytes := 0.0
	for _, t := range group {
		sentBytes += t.sentBytes
	}
	key := largestTransfer.uploadKey()
	candidate, active := d.Uploads.FindActive(observation, key)
	if !active || candidate.SentBytes.IsOutlier(sentBytes, candidate.ActiveHours) {
		candidate = &upload{Key: key, Sender: *largestTransfer.internal, Inbound: largestTransfer.edge.IsInbound()}
		d.Uploads.Insert(observation, key, candidate)
	}
	if sentBytes > candidate.SentBytes.Peak {
		candidate.Receiver = *largestTransfer.external
		candidate.Domain = cmp.Or(largestTransfer.edge.Domain, candidate.Domain)
	}
	candidate.SentBytes.Add(sentBytes)
	for _, t := range group {
		candidate.AddEdge(observation.Window, t.edge)
		candidate.ReceivedBytes += t.receivedBytes + t.downloadedBytes
		if len(candidate.EdgeKeys) < maxEdgeKeys && !slices.Contains(candidate.EdgeKeys, t.edge.Key) {
			candidate.EdgeKeys = append(candidate.EdgeKeys, t.edge.Key)
		}
	}
	observation.Network.Observed.Record(candidate.baselineKey(), observation.ID, uint64(candidate.SentBytes.Total))
}
