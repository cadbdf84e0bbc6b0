package digest

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/flowsieve/flowsieve/internal/base/columnar"
	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
)

// Version increases when an older program would misread an envelope. An encoded envelope is this
// byte followed by a CBOR map.
const Version = 1

// The errors that decoding returns, possibly wrapped.
var (
	ErrCorrupt            = errors.New("corrupt digest")
	ErrUnsupportedVersion = errors.New("the digest requires a newer flowsieve")
)

// Envelope is the unit of storage and transmission. Any field may be empty.
type Envelope struct {
	Digests []*Digest
	// Records have not been stitched or digested yet.
	Records []*flow.Batch
	// SampledFlows belong to no digest. They are decoded in time order.
	SampledFlows []SampledFlow
	// ReadCount counts the records that the envelope was built from, and SkippedCount the malformed
	// ones.
	ReadCount, SkippedCount int64
	// Compact omits the flow groups that can be synthesized from their edges. That about halves a
	// digest, and leaves slow incidents with fewer sample flows.
	Compact bool
}

type storedEnvelope struct {
	Dictionary   dictionary          `cbor:"Dictionary"`
	Digests      []storedDigest      `cbor:"Digests,omitempty"`
	Records      []storedBatch       `cbor:"Records,omitempty"`
	SampledFlows *storedSampledFlows `cbor:"Specimens,omitempty"`
	ReadCount    int64               `cbor:"Read,omitempty"`
	SkippedCount int64               `cbor:"Skipped,omitempty"`
	Compact      bool                `cbor:"Lean,omitempty"`
}

type storedDigest struct {
	Window        flow.Window                `cbor:"Window"`
	Summary       summary.Stored             `cbor:"Summary"`
	FlowGroups    columnar.Table             `cbor:"Strands"`
	SplitGroups   *columnar.Table            `cbor:"Split,omitempty"`
	Minutes       columnar.Table             `cbor:"Minutes"`
	LatestEnd     int64                      `cbor:"Newest"`
	ScoredCount   int64                      `cbor:"Scored"`
	UnscoredCount int64                      `cbor:"Unscored"`
	Examples      storedSampledFlows         `cbor:"Examples"`
	Flagged       storedSampledFlows         `cbor:"Flagged"`
	Baseline      storedSampledFlows         `cbor:"Usual"`
	FlaggedRate   float64                    `cbor:"FlaggedShare"`
	BaselineRate  float64                    `cbor:"UsualShare"`
	Histograms    map[string]storedHistogram `cbor:"Surveys"`
	Matches       *storedMatchSet            `cbor:"Matches,omitempty"`
}

type storedHistogram struct {
	RowCount  int64          `cbor:"Rows"`
	PartCount int            `cbor:"Parts"`
	Counts    columnar.Table `cbor:"Counts"`
}

// Encode serializes p with the strings of names that it uses. Most of the result is already
// compressed.
func (e *Envelope) Encode(names *flow.Names) ([]byte, error) {
	enc := newEncoder(names)
	storedEnvelope := storedEnvelope{ReadCount: e.ReadCount, SkippedCount: e.SkippedCount, Compact: e.Compact}
	for _, d := range e.Digests {
		storedEnvelope.Digests = append(storedEnvelope.Digests, enc.encodeDigest(d, e.Compact))
	}
	for _, batch := range e.Records {
		storedEnvelope.Records = append(storedEnvelope.Records, enc.encodeBatch(batch))
	}
	if len(e.SampledFlows) > 0 {
		storedEnvelope.SampledFlows = new(enc.encodeSampledFlows(e.SampledFlows))
	}
	return enc.marshalEnvelope(&storedEnvelope)
}

// marshalEnvelope adds the dictionary to storedEnvelope, and serializes it.
func (enc *encoder) marshalEnvelope(storedEnvelope *storedEnvelope) ([]byte, error) {
	enc.Domains = enc.listDomains()
	storedEnvelope.Dictionary = enc.dictionary
	mode, err := cbor.EncOptions{Sort: cbor.SortCoreDeterministic}.EncMode()
	if err != nil {
		return nil, err
	}
	data, err := mode.Marshal(storedEnvelope)
	return append([]byte{Version}, data...), err
}

func (enc *encoder) encodeDigest(d *Digest, compact bool) storedDigest {
	groups := d.FlowGroups
	if compact {
		groups = d.selectIrreplaceableGroups()
	}
	edges := d.Summary.Edges()
	storedDigest := storedDigest{Window: d.Window()}
	var summaryGroup sync.WaitGroup
	summaryGroup.Go(func() { storedDigest.Summary = d.Summary.Encode() })
	storedDigest.FlowGroups = enc.encodeFlowGroups(groups)
	enc.encodeScores(d, &storedDigest)
	storedDigest.Matches = enc.encodeMatches(&d.Matches)
	if len(d.SplitGroups) > 0 {
		storedDigest.SplitGroups = new(enc.encodeFlowGroups(d.SplitGroups))
	}
	summaryGroup.Wait()
	for i := range edges {
		enc.addDomain(edges[i].DomainKey)
	}
	// Edges refer to assets by key, so the decoder needs one asset per key.
	ids := indexAssetsByKey(enc.names, nil)
	neededSet := make(map[flow.AssetID]bool)
	if len(ids) > 0 {
		for i := range edges {
			neededSet[ids[edges[i].ClientAsset]], neededSet[ids[edges[i].ServerAsset]] = true, true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(neededSet)) {
		enc.encodeAsset(id)
	}
	return storedDigest
}

// encodeScores sets the fields of storedDigest that [Digest.MergeScores] merges.
func (enc *encoder) encodeScores(d *Digest, storedDigest *storedDigest) {
	storedDigest.Minutes = columnar.Encode(d.Minutes[:])
	storedDigest.LatestEnd = d.LatestEnd
	storedDigest.ScoredCount = d.ScoredCount
	storedDigest.UnscoredCount = d.UnscoredCount
	storedDigest.FlaggedRate = d.FlaggedSample.Rate
	storedDigest.BaselineRate = d.BaselineSample.Rate
	storedDigest.Examples = enc.encodeSampledFlows(d.Examples)
	storedDigest.Flagged = enc.encodeSampledFlows(d.FlaggedSample.Flows)
	storedDigest.Baseline = enc.encodeSampledFlows(d.BaselineSample.Flows)
	storedDigest.Histograms = make(map[string]storedHistogram)
	for hash, histogram := range d.Histograms {
		storedDigest.Histograms[hash] = storedHistogram{histogram.RowCount(), histogram.PartCount, columnar.Encode(histogram.Counts()[:])}
	}
}

// indexAssetsByKey maps each asset key to one asset of names, choosing from preferred where
// possible.
func indexAssetsByKey(names *flow.Names, preferredAssetIDs []flow.AssetID) map[summary.AssetKey]flow.AssetID {
	keys, _ := summary.BuildAssetKeys(names)
	ids := make(map[summary.AssetKey]flow.AssetID)
	for id := len(keys) - 1; id > 0; id-- {
		ids[keys[id]] = flow.AssetID(id)
	}
	for _, id := range preferredAssetIDs {
		ids[keys[id]] = id
	}
	return ids
}

// Decode parses an envelope, and adds its strings to names. It is safe on arbitrary data.
func Decode(data []byte, names *flow.Names) (*Envelope, error) {
	storedEnvelope, err := unmarshalEnvelope(data)
	if err != nil {
		return nil, err
	}
	return decodeEnvelope(storedEnvelope, names)
}

func decodeEnvelope(storedEnvelope *storedEnvelope, names *flow.Names) (*Envelope, error) {
	dec := newDecoder(&storedEnvelope.Dictionary, names)
	p := &Envelope{ReadCount: storedEnvelope.ReadCount, SkippedCount: storedEnvelope.SkippedCount, Compact: storedEnvelope.Compact}
	for i := 0; i < len(storedEnvelope.Digests) && dec.err == nil; i++ {
		p.Digests = append(p.Digests, dec.decodeDigest(&storedEnvelope.Digests[i]))
		if p.Compact && dec.err == nil {
			p.Digests[i].addSyntheticGroups(indexAssetsByKey(names, dec.assets))
		}
	}
	for i := range storedEnvelope.Records {
		p.Records = append(p.Records, dec.decodeBatch(&storedEnvelope.Records[i]))
	}
	if storedEnvelope.SampledFlows != nil {
		p.SampledFlows = dec.decodeSampledFlows(storedEnvelope.SampledFlows)
	}
	if dec.err != nil {
		return nil, dec.err
	}
	return p, nil
}

// maxRows bounds the total row count that an envelope declares, because a few bytes can declare
// any count. It equals several days of full windows.
const maxRows = 1 << 24

func unmarshalEnvelope(data []byte) (*storedEnvelope, error) {
	switch {
	case len(data) == 0 || data[0] == 0:
		return nil, fmt.Errorf("%w: missing version byte", ErrCorrupt)
	case data[0] > Version:
		return nil, fmt.Errorf("%w: version %d, supported up to %d", ErrUnsupportedVersion, data[0], Version)
	}
	// File names are stored verbatim, and may be invalid UTF-8.
	mode, err := cbor.DecOptions{MaxArrayElements: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err != nil {
		return nil, err
	}
	storedEnvelope := new(storedEnvelope)
	if err := schema.DecodeCBOR(mode, data[1:], storedEnvelope); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	rows := 0
	count := func(tables ...columnar.Table) {
		for _, t := range tables {
			rows += min(max(0, t.RowCount), maxRows+1)
		}
	}
	for i := range storedEnvelope.Digests {
		d := &storedEnvelope.Digests[i]
		count(d.Summary.Edges, d.FlowGroups, d.Examples.Flows, d.Flagged.Flows, d.Baseline.Flows, d.Minutes)
		if d.Matches != nil {
			count(d.Matches.Groups)
		}
		if d.Summary.Lookups != nil {
			count(d.Summary.Lookups.Rows)
		}
		rows += len(d.Histograms) * model.CellCount / 32
	}
	for i := range storedEnvelope.Records {
		count(storedEnvelope.Records[i].Flows)
		if names := storedEnvelope.Records[i].Names; names != nil {
			count(names.Events)
		}
	}
	if rows > maxRows {
		return nil, fmt.Errorf("%w: declares more than %d rows", ErrCorrupt, maxRows)
	}
	return storedEnvelope, nil
}

func (dec *decoder) decodeDigest(storedDigest *storedDigest) *Digest {
	w := storedDigest.Window
	summary, err := storedDigest.Summary.Decode(w)
	dec.require(err == nil && (w == flow.UntimedWindow || flow.WindowAt(w.Start()) == w),
		"invalid summary or window")
	d := &Digest{
		Summary:        summary,
		FlowGroups:     dec.decodeFlowGroups(storedDigest.FlowGroups, w),
		LatestEnd:      storedDigest.LatestEnd,
		ScoredCount:    storedDigest.ScoredCount,
		UnscoredCount:  storedDigest.UnscoredCount,
		Examples:       dec.decodeSampledFlows(&storedDigest.Examples),
		FlaggedSample:  Sample{Rate: storedDigest.FlaggedRate, Flows: dec.decodeSampledFlows(&storedDigest.Flagged)},
		BaselineSample: Sample{Rate: storedDigest.BaselineRate, Flows: dec.decodeSampledFlows(&storedDigest.Baseline)},
		Histograms:     make(map[string]*MergedHistogram),
		Matches:        dec.decodeMatches(storedDigest.Matches, w),
	}
	if storedDigest.SplitGroups != nil {
		d.SplitGroups = dec.decodeFlowGroups(*storedDigest.SplitGroups, w)
	}
	dec.require(copy(d.Minutes[:], unpackTable[MinuteCounts](dec, storedDigest.Minutes)) == len(d.Minutes),
		"too few minute counts")
	for _, rate := range []float64{d.FlaggedSample.Rate, d.BaselineSample.Rate} {
		dec.require(rate >= 0 && rate <= 1, "sampling rate outside [0, 1]")
	}
	for _, list := range [][]SampledFlow{d.Examples, d.FlaggedSample.Flows, d.BaselineSample.Flows} {
		for i := range list {
			dec.require(list[i].Window() == w, "sampled flow outside its window")
		}
	}
	for hash, histogram := range storedDigest.Histograms {
		dec.require(histogram.Counts.RowCount == model.CellCount, "wrong histogram size")
		if counts := unpackTable[uint32](dec, histogram.Counts); dec.err == nil {
			d.Histograms[hash] = &MergedHistogram{model.RestoreCellHistogram(histogram.RowCount, (*[model.CellCount]uint32)(counts)), histogram.PartCount}
		}
	}
	return d
}
