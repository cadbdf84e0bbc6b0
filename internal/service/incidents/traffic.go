package incidents

import (
	"context"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// storedTraffic is the stored form of an incident's traffic, to which a later
// rule can be applied after its flows are deleted.
type storedTraffic struct {
	Entries []suppress.Traffic `cbor:"entries"`
	// Its flows in the history are found by Selector for a behavior, by MatchSelector for a
	// list or a rule, and by the sorted FlaggedHashes for an anomaly.
	Selector      detect.Selector     `cbor:"selector,omitempty"`
	MatchSelector *signature.Selector `cbor:"match_selector,omitempty"`
	FlaggedHashes []uint64            `cbor:"flagged,omitempty"`
}

// trafficEntryV1 is an element of the array that store format 1 has in place of storedTraffic.
type trafficEntryV1 struct {
	_                              struct{} `cbor:",toarray"`
	Src, Dst                       flow.Addr
	Port                           uint16
	Traits                         flow.Traits
	ClientWorkload, ServerWorkload string
}

func decodeTraffic(data []byte) ([]suppress.Traffic, error) {
	storedTraffic, err := decodeStoredTraffic(data)
	return storedTraffic.Entries, err
}

func decodeStoredTraffic(data []byte) (storedTraffic, error) {
	var stored storedTraffic
	if cbor.Unmarshal(data, &stored) == nil {
		return stored, nil
	}
	var entries []trafficEntryV1
	err := cbor.Unmarshal(data, &entries)
	names := new(flow.Names)
	traffic := make([]suppress.Traffic, len(entries))
	for i, entry := range entries {
		f := flow.Flow{Src: entry.Src, Dst: entry.Dst, DstPort: entry.Port, Traits: entry.Traits}
		traffic[i] = suppress.DescribeFlow(&f, names, nil)
		traffic[i].Client.Workload = entry.ClientWorkload
		traffic[i].Server.Workload = entry.ServerWorkload
	}
	return storedTraffic{Entries: traffic}, err
}

func loadStoredTraffic(ctx context.Context, reader store.Reader, id string) (storedTraffic, error) {
	data, err := reader.GetExtent(ctx, id)
	if err != nil || data == nil {
		return storedTraffic{}, err
	}
	return decodeStoredTraffic(data)
}

func newStoredTraffic(detectedIncident *pipeline.DetectedIncident) storedTraffic {
	traffic := storedTraffic{Entries: detectedIncident.Extent.Traffic}
	if detectedIncident.BuildSelector != nil {
		traffic.Selector = detectedIncident.BuildSelector()
	}
	if detectedIncident.BuildMatchSelector != nil {
		traffic.MatchSelector = detectedIncident.BuildMatchSelector()
	}
	if len(traffic.Selector) == 0 {
		traffic.FlaggedHashes = mergeHashes(detectedIncident.FlaggedHashes)
	}
	return traffic
}

// maxFlaggedHashes bounds the hashes of an incident, which are rewritten with each revision, at 600 kB.
const maxFlaggedHashes = 1 << 16

// mergeHashes returns the sorted union of lists, or nil if that is too long.
func mergeHashes(lists ...[]uint64) []uint64 {
	hashes := slices.Concat(lists...)
	slices.Sort(hashes)
	hashes = slices.Compact(hashes)
	if len(hashes) > maxFlaggedHashes {
		return nil
	}
	return hashes
}

// mergeStoredTraffic returns the union of detected and the stored traffic of an incident.
func (r *reconciler) mergeStoredTraffic(ctx context.Context, id string, detectedTraffic storedTraffic) (storedTraffic, error) {
	stored, err := loadStoredTraffic(ctx, r.tx.Reader, id)
	var union suppress.TrafficSet
	for _, entry := range slices.Concat(stored.Entries, detectedTraffic.Entries) {
		union.Add(&entry)
	}
	return storedTraffic{
		Entries:       union.Entries,
		Selector:      stored.Selector.Merge(detectedTraffic.Selector),
		MatchSelector: stored.MatchSelector.Merge(detectedTraffic.MatchSelector),
		FlaggedHashes: mergeHashes(stored.FlaggedHashes, detectedTraffic.FlaggedHashes),
	}, err
}
