package pipeline

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// maxIncidentSamples bounds the flows of an incident that are kept for display and for training.
const maxIncidentSamples = 500

// flowSamples collects the sample flows of one incident.
type flowSamples struct{ sample digest.Sample }

func newFlowSamples() *flowSamples { return &flowSamples{digest.Sample{Rate: 1}} }

// addSample adds s to the sample. The same flow may be added twice.
func (c *flowSamples) addSample(s *digest.SampledFlow) { c.sample.Add(s, 2*maxIncidentSamples) }

// finish returns the sample flows, except those for which isExcluded returns true.
func (c *flowSamples) finish(isExcluded func(*flow.Flow) bool) []digest.SampledFlow {
	// Of two copies of a flow, keep the one that has features.
	indexByFlow := make(map[flowID]int)
	var samples []digest.SampledFlow
	for _, s := range c.sample.Flows {
		if position, isDuplicate := indexByFlow[identifyFlow(&s.Flow)]; isDuplicate && s.Schema != nil {
			samples[position] = s
		} else if !isDuplicate && !isExcluded(&s.Flow) {
			indexByFlow[identifyFlow(&s.Flow)] = len(samples)
			samples = append(samples, s)
		}
	}
	samples, _ = digest.SelectLowestHashes(samples, maxIncidentSamples)
	return samples
}

// flowID identifies a flow among those of a detection pass. File and line are not
// enough: a sensor's socket or a rotated file repeats them.
type flowID struct {
	client, server flow.Host
	serverPort     uint16
	start, line    int64
	file           flow.FileID
	clientPort     uint16
	proto          flow.Proto
}

// HashFlow returns a hash that is equal for a flow and its copy in the history. It is stored, so it must never change.
func HashFlow(f *flow.Flow) uint64 {
	content := slices.Concat(f.Src[:], f.Dst[:])
	for _, value := range [...]int64{
		int64(f.SrcScope), int64(f.DstScope), int64(f.SrcPort), int64(f.DstPort), time.Unix(0, f.Start).UnixMicro(), f.Line,
	} {
		content = binary.LittleEndian.AppendUint64(content, uint64(value))
	}
	return xxh3.Hash(content)
}

func identifyFlow(f *flow.Flow) flowID {
	return flowID{
		client:     f.Client(),
		server:     f.Server(),
		serverPort: f.DstPort,
		start:      f.Start,
		line:       f.Line,
		file:       f.File,
		clientPort: f.SrcPort,
		proto:      f.Proto,
	}
}
