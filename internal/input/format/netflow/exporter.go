package netflow

import (
	"fmt"
	"net/netip"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// Beyond these limits the least recently used exporter or template is evicted. Its data is
// skipped until the template is resent.
const (
	maxExporters = 2048
	// templateBudget limits the total cost of one exporter's templates, to about 700 typical
	// templates. Each costs templateCost plus its field count.
	templateBudget = 1 << 16
	templateCost   = 64
	// maxStateEntries limits the number of streams, and of samplers, per exporter.
	maxStateEntries = 1024
)

// exporter holds the decoding state for one exporter address.
type exporter struct {
	addr     netip.Addr
	observer flow.AssetID

	templates         *simplelru.LRU[templateID, *template]
	templateCostTotal int
	// sequences holds the sequence position of each stream's last datagram.
	sequences     map[stream]sequencePosition
	samplingRates map[sampler]uint32
	// bootTimeMillis is the exporter's start time in Unix milliseconds, or 0 if unknown.
	bootTimeMillis uint64
	// outCountsReply is set once a record has shown that the out counters are the reverse direction.
	outCountsReply bool
}

// stream identifies a series of datagrams with its own templates and sequence numbers.
type stream struct {
	domain        uint32
	port, version uint16
}

type templateID struct {
	stream
	id uint16
}

// newTemplateID returns the key of a template. NetFlow 9 scopes templates to the exporter and
// domain (RFC 3954, section 5.1), and IPFIX also to the source port (RFC 7011, section 8).
func newTemplateID(source stream, id uint16) templateID {
	if source.version == version9 {
		source.port = 0
	}
	return templateID{source, id}
}

// sampler identifies a sampler within a domain or anyDomain. id is 0 if unspecified.
type sampler struct {
	domain int64
	id     uint64
}

// anyDomain keys the latest rate from any domain, because a chassis may send options and records
// from different domains.
const anyDomain = -1

func (d *Decoder) getOrCreateExporter(addr netip.Addr) *exporter {
	exporterState, isKnown := d.exporters.Get(addr)
	if isKnown {
		return exporterState
	}
	exporterState = &exporter{addr: addr, sequences: make(map[stream]sequencePosition), samplingRates: make(map[sampler]uint32)}
	exporterState.templates, _ = simplelru.NewLRU(templateBudget, func(_ templateID, evictedTemplate *template) {
		exporterState.templateCostTotal -= evictedTemplate.cost()
	})
	if d.exporters.Add(addr, exporterState) {
		d.output.AddNote(fmt.Sprintf("More than %d exporters sent data, so the templates of the least recently active were evicted.", maxExporters))
	}
	return exporterState
}

func (t *template) cost() int { return templateCost + len(t.fields) }

// storeTemplate stores a template, replacing any with the same id.
func (d *Decoder) storeTemplate(exporterState *exporter, id templateID, recordTemplate *template) {
	exporterState.templates.Remove(id)
	exporterState.templates.Add(id, recordTemplate)
	exporterState.templateCostTotal += recordTemplate.cost()
	for exporterState.templateCostTotal > templateBudget {
		exporterState.templates.RemoveOldest()
		d.output.AddNote(fmt.Sprintf("Exporter %s defined too many templates, so the least recently used were evicted.", exporterState.addr))
	}
}

// applyOptions stores the boot time and sampling rate of an options record.
func (e *exporter) applyOptions(domain uint32, options *record) {
	if options.has(bootMillis) {
		e.bootTimeMillis = options.values[bootMillis]
	}
	if rate := options.computeSamplingRate(); rate > 0 {
		storeBounded(e.samplingRates, sampler{int64(domain), options.get(samplerID)}, rate)
		storeBounded(e.samplingRates, sampler{anyDomain, options.get(samplerID)}, rate)
	}
}

// lookupSamplingRate returns the rate of sampler id in domain, or 0 if unknown.
func (e *exporter) lookupSamplingRate(domain uint32, id uint64) uint32 {
	if len(e.samplingRates) == 0 {
		return 0
	}
	for _, key := range [...]sampler{{int64(domain), id}, {anyDomain, id}, {int64(domain), 0}, {anyDomain, 0}} {
		if rate, ok := e.samplingRates[key]; ok {
			return rate
		}
	}
	return 0
}

// sequencePosition is a datagram's sequence number and the expected increment to the next.
type sequencePosition struct{ number, count uint32 }

// checkSequence adds a note if the sequence numbers have a gap. Some exporters, including
// softflowd, include the datagram's own flowCount in its sequence number.
func (d *Decoder) checkSequence(exporterState *exporter, key stream, position sequencePosition, flowCount uint32) {
	last, ok := exporterState.sequences[key]
	increment := position.number - last.number
	if ok && int32(increment-last.count) > 0 && increment != flowCount {
		d.output.AddNote("An exporter's sequence numbers have gaps, so some of its records may be missing.")
	}
	storeBounded(exporterState.sequences, key, position)
}

// storeBounded stores value under key, clearing entries when it exceeds maxStateEntries.
// Exporters resend this state periodically.
func storeBounded[K comparable, V any](entries map[K]V, key K, value V) {
	entries[key] = value
	if len(entries) > maxStateEntries {
		clear(entries)
		entries[key] = value
	}
}
