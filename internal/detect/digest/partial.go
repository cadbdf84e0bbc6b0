package digest

import (
	"fmt"

	"github.com/flowsieve/flowsieve/internal/base/columnar"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Stored is an envelope of exactly one digest, of which the caller can decode or replace a part.
type Stored struct {
	envelope *storedEnvelope
	digest   *storedDigest
}

// ParseStored parses data without decompressing it.
func ParseStored(data []byte) (Stored, error) {
	envelope, err := unmarshalEnvelope(data)
	if err != nil {
		return Stored{}, err
	}
	if len(envelope.Digests) != 1 {
		return Stored{}, fmt.Errorf("%w: %d digests, expected 1", ErrCorrupt, len(envelope.Digests))
	}
	return Stored{envelope, &envelope.Digests[0]}, nil
}

// FlowCount returns the number of flows in the digest.
func (s Stored) FlowCount() int64 { return s.digest.Summary.Totals.FlowCount }

// LatestEnd returns [Digest.LatestEnd].
func (s Stored) LatestEnd() int64 { return s.digest.LatestEnd }

// Decode returns the digest, and adds its strings to names.
func (s Stored) Decode(names *flow.Names) (*Digest, error) {
	envelope, err := decodeEnvelope(s.envelope, names)
	if err != nil {
		return nil, err
	}
	return envelope.Digests[0], nil
}

// DecodeSummary is [Stored.Decode] for the summary alone.
func (s Stored) DecodeSummary(names *flow.Names) (*summary.Summary, error) {
	newDecoder(&s.envelope.Dictionary, names) // the edges refer to its assets and domains
	hourly, err := s.digest.Summary.Decode(s.digest.Window)
	if err != nil {
		return nil, fmt.Errorf("%w: summary: %w", ErrCorrupt, err)
	}
	return hourly, nil
}

// DecodeWithoutEdges is [Stored.Decode], but may omit the summary's edges and lookups. The summary
// keeps its totals and sample weights. The result must not be merged.
func (s Stored) DecodeWithoutEdges(names *flow.Names) (*Digest, error) {
	if s.envelope.Compact { // its flow groups derive from its edges
		return s.Decode(names)
	}
	envelope := *s.envelope
	envelope.Digests = []storedDigest{*s.digest}
	storedSummary := &envelope.Digests[0].Summary
	storedSummary.Hosts = columnar.Table{}
	storedSummary.Edges = columnar.Table{}
	storedSummary.TickDeltas = columnar.Table{}
	storedSummary.Lookups = nil
	return Stored{&envelope, &envelope.Digests[0]}.Decode(names)
}

// ReplaceScores returns the encoded envelope with the counts, samples and histograms of scored,
// whose strings are in names.
func (s Stored) ReplaceScores(scored *Digest, names *flow.Names) ([]byte, error) {
	// The other tables refer to the dictionary, so its entries keep their local IDs.
	dec := newDecoder(&s.envelope.Dictionary, names)
	enc := newEncoder(names)
	enc.dictionary = s.envelope.Dictionary
	enc.files = invertIDs(dec.files, names.Files.Len())
	enc.assets = invertIDs(dec.assets, names.Assets.Len())
	enc.labels = invertIDs(dec.labels, names.Labels.Len())
	for _, name := range enc.Domains {
		enc.addDomain(names.Domains.Add(name))
	}
	envelope := *s.envelope
	envelope.Digests = []storedDigest{*s.digest}
	enc.encodeScores(scored, &envelope.Digests[0])
	return enc.marshalEnvelope(&envelope)
}

// invertIDs returns the index in ids of each ID up to maxID, or 0.
func invertIDs[ID ~uint32](ids []ID, maxID int) []ID {
	localIDs := make([]ID, maxID+1)
	for localID, id := range ids {
		localIDs[id] = ID(localID)
	}
	return localIDs
}

// RecordDecoder decodes envelopes of exactly one batch of records, in two steps. Unpack does most
// of the work, so that several decoders can run concurrently and still intern their strings in a
// fixed order. The zero value is ready to use, and it reuses its memory.
type RecordDecoder struct {
	// OmitFlows restricts the batch to its name records.
	OmitFlows bool

	envelope *storedEnvelope
	batch    flow.Batch
}

// Unpack decompresses data.
func (r *RecordDecoder) Unpack(data []byte) (err error) {
	r.envelope, err = unmarshalEnvelope(data)
	if err != nil {
		return err
	}
	if len(r.envelope.Records) != 1 {
		return fmt.Errorf("%w: %d batches of records, expected 1", ErrCorrupt, len(r.envelope.Records))
	}
	if r.OmitFlows {
		r.envelope.Records[0] = storedBatch{Names: r.envelope.Records[0].Names}
	}
	var dec decoder
	dec.unpackBatch(&r.envelope.Records[0], &r.batch)
	return dec.err
}

// Resolve adds the strings of the unpacked batch to names, and returns the batch. It must be called
// once after each successful Unpack.
func (r *RecordDecoder) Resolve(names *flow.Names) (*flow.Batch, error) {
	dec := newDecoder(&r.envelope.Dictionary, names)
	dec.resolveBatch(&r.envelope.Records[0], &r.batch)
	return &r.batch, dec.err
}
