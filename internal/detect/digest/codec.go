package digest

import (
	"fmt"
	"slices"
	"sync"

	"github.com/flowsieve/flowsieve/internal/base/columnar"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

// dictionary holds the values that encoded flows refer to by 1-based local ID.
type dictionary struct {
	Files   []string        `cbor:"Files,omitempty"`
	Labels  []string        `cbor:"Labels,omitempty"`
	Assets  []flow.Asset    `cbor:"Assets,omitempty"`
	Schemas []*table.Schema `cbor:"Schemas,omitempty"`
	// Domains lists the names that flows and edges refer to by content hash.
	Domains []string `cbor:"Domains,omitempty"`
}

// encoder packs flows into columns, and builds their dictionary.
type encoder struct {
	dictionary
	names *flow.Names
	// files, assets and labels map IDs to local IDs, or to 0 before their first use.
	files   []flow.FileID
	assets  []flow.AssetID
	labels  []flow.LabelID
	domains map[flow.DomainKey]bool
}

func newEncoder(names *flow.Names) *encoder {
	return &encoder{names: names, domains: make(map[flow.DomainKey]bool)}
}

// internID returns the local ID for id. On first use, it appends the registry's value to list.
func internID[ID ~uint32, V comparable](id ID, registry *flow.Registry[ID, V], localIDs *[]ID, list *[]V) ID {
	if id == 0 {
		return 0
	}
	if int(id) >= len(*localIDs) {
		*localIDs = append(*localIDs, make([]ID, registry.Len()+1-len(*localIDs))...)
	}
	localID := &(*localIDs)[id]
	if *localID == 0 {
		*list = append(*list, registry.Get(id))
		*localID = ID(len(*list))
	}
	return *localID
}

func (enc *encoder) encodeAsset(id flow.AssetID) flow.AssetID {
	return internID(id, &enc.names.Assets, &enc.assets, &enc.Assets)
}

func (enc *encoder) encodeLabel(id flow.LabelID) flow.LabelID {
	return internID(id, &enc.names.Labels, &enc.labels, &enc.Labels)
}

// listDomains returns the sorted names of the domain keys that were encoded.
func (enc *encoder) listDomains() []string {
	var names []string
	for key := range enc.domains {
		names = append(names, enc.names.Domains.Get(key).Name)
	}
	slices.Sort(names)
	return names
}

func (enc *encoder) addDomain(key flow.DomainKey) {
	if key != (flow.DomainKey{}) {
		enc.domains[key] = true
	}
}

func (enc *encoder) encodeSchema(schema *table.Schema) uint16 {
	if schema == nil {
		return 0
	}
	if !slices.ContainsFunc(enc.Schemas, schema.Equal) {
		enc.Schemas = append(enc.Schemas, schema)
	}
	return uint16(slices.IndexFunc(enc.Schemas, schema.Equal) + 1)
}

// encodeFlow replaces f's IDs with local IDs, and delta-encodes its times and line against
// previous, which it updates.
func (enc *encoder) encodeFlow(f, previous *flow.Flow) {
	f.File = internID(f.File, &enc.names.Files, &enc.files, &enc.Files)
	f.Observer, f.SrcAsset, f.DstAsset = enc.encodeAsset(f.Observer), enc.encodeAsset(f.SrcAsset), enc.encodeAsset(f.DstAsset)
	enc.addDomain(f.Domain)
	start := f.Start
	line := f.Line
	f.Start, f.End, f.Line = int64(columnar.EncodeZigZag(start-previous.Start)), f.End-start, int64(columnar.EncodeZigZag(line-previous.Line))
	previous.Start = start
	previous.Line = line
}

// decoder unpacks flows, and maps local IDs to those of a [flow.Names]. Once err is set, it is
// never cleared.
type decoder struct {
	files   []flow.FileID
	assets  []flow.AssetID
	labels  []flow.LabelID
	schemas []*table.Schema
	err     error
}

func newDecoder(d *dictionary, names *flow.Names) *decoder {
	for _, name := range d.Domains {
		names.Domains.Add(name)
	}
	return &decoder{
		files:   registerValues(d.Files, &names.Files),
		assets:  registerValues(d.Assets, &names.Assets),
		labels:  registerValues(d.Labels, &names.Labels),
		schemas: append([]*table.Schema{nil}, d.Schemas...),
	}
}

func registerValues[ID ~uint32, V comparable](list []V, registry *flow.Registry[ID, V]) []ID {
	ids := make([]ID, 1, 1+len(list))
	for _, value := range list {
		ids = append(ids, registry.Add(value))
	}
	return ids
}

// require records the first problem for which isValid is false.
func (dec *decoder) require(isValid bool, problem string) {
	if !isValid && dec.err == nil {
		dec.err = fmt.Errorf("%w: %s", ErrCorrupt, problem)
	}
}

func lookUpID[N ~uint16 | ~uint32, T any](dec *decoder, list []T, localID N) T {
	if uint64(localID) >= uint64(len(list)) {
		dec.require(false, "local ID is not in the dictionary")
		localID = 0
	}
	return list[localID]
}

func unpackTable[T any](dec *decoder, t columnar.Table) []T {
	if dec.err != nil {
		return nil
	}
	rows, err := columnar.Decode[T](t)
	dec.require(err == nil, "unreadable column")
	return rows
}

// decodeFlow is the inverse of [encoder.encodeFlow].
func (dec *decoder) decodeFlow(f, previous *flow.Flow) {
	f.File = lookUpID(dec, dec.files, f.File)
	f.Observer = lookUpID(dec, dec.assets, f.Observer)
	f.SrcAsset = lookUpID(dec, dec.assets, f.SrcAsset)
	f.DstAsset = lookUpID(dec, dec.assets, f.DstAsset)
	f.Start, f.Line = previous.Start+columnar.DecodeZigZag(uint64(f.Start)), previous.Line+columnar.DecodeZigZag(uint64(f.Line))
	f.End += f.Start
	previous.Start = f.Start
	previous.Line = f.Line
	dec.require(f.Start <= f.End && f.Outcome <= flow.Answered && f.Layer <= flow.FrameBytes,
		"flow time, outcome or layer out of range")
}

// storedBatch is a batch without its labels, which detection never reads.
type storedBatch struct {
	Flows  columnar.Table     `cbor:"Flows"`
	Values columnar.Table     `cbor:"Values"`
	Schema uint16             `cbor:"Schema"`
	Names  *storedNameRecords `cbor:"Names,omitempty"`
}

type storedNameRecords struct {
	Events columnar.Table `cbor:"Events"`
	Text   columnar.Table `cbor:"Text"`
}

func encodeNameRecords(records []flow.NameRecord) *storedNameRecords {
	if len(records) == 0 {
		return nil
	}
	events, text := flow.PackNameRecords(records)
	return &storedNameRecords{Events: columnar.Encode(events), Text: columnar.Encode(text)}
}

func (dec *decoder) decodeNameRecords(storedRecords *storedNameRecords) []flow.NameRecord {
	if storedRecords == nil {
		return nil
	}
	records, err := flow.UnpackNameRecords(unpackTable[flow.NameEvent](dec, storedRecords.Events), unpackTable[byte](dec, storedRecords.Text))
	dec.require(err == nil, "name record without a name")
	return records
}

// flowBuffers holds memory for the delta-encoded copy of a batch.
var flowBuffers = sync.Pool{New: func() any { return new([]flow.Flow) }}

func (enc *encoder) encodeBatch(batch *flow.Batch) storedBatch {
	buffer := flowBuffers.Get().(*[]flow.Flow)
	defer flowBuffers.Put(buffer)
	*buffer = append((*buffer)[:0], batch.Flows...)
	flows := *buffer
	var previous flow.Flow
	for i := range flows {
		enc.encodeFlow(&flows[i], &previous)
	}
	return storedBatch{columnar.Encode(flows), columnar.Encode(batch.Values), enc.encodeSchema(batch.Schema), encodeNameRecords(batch.NameRecords)}
}

func (dec *decoder) decodeBatch(storedBatch *storedBatch) *flow.Batch {
	batch := new(flow.Batch)
	dec.unpackBatch(storedBatch, batch)
	dec.resolveBatch(storedBatch, batch)
	return batch
}

// unpackBatch decompresses storedBatch into the memory of batch. It does not use the dictionary.
func (dec *decoder) unpackBatch(storedBatch *storedBatch, batch *flow.Batch) {
	batch.Reset()
	var err error
	batch.Flows, err = columnar.DecodeInto(batch.Flows, storedBatch.Flows)
	dec.require(err == nil, "unreadable column")
	batch.Values = unpackTable[float32](dec, storedBatch.Values)
	batch.NameRecords = dec.decodeNameRecords(storedBatch.Names)
}

// resolveBatch completes a batch after unpackBatch.
func (dec *decoder) resolveBatch(storedBatch *storedBatch, batch *flow.Batch) {
	batch.Schema = lookUpID(dec, dec.schemas, storedBatch.Schema)
	var previous flow.Flow
	for i := range batch.Flows {
		dec.decodeFlow(&batch.Flows[i], &previous)
	}
	dec.require(len(batch.Values) == len(batch.Flows)*batch.Schema.Width(), "value count does not match the schema")
}

type storedSampledFlows struct {
	Flows  columnar.Table `cbor:"Flows"`
	Values columnar.Table `cbor:"Values"`
}

type storedSampledFlow struct {
	flow.Flow
	Prediction model.Prediction `column:"Verdict"`
	Class      flow.LabelID     `column:"Class"`
	Schema     uint16           `column:"Schema"`
}

func (enc *encoder) encodeSampledFlows(sampledFlows []SampledFlow) storedSampledFlows {
	rows := make([]storedSampledFlow, len(sampledFlows))
	var values []float32
	var previous flow.Flow
	for i, s := range listByTime(sampledFlows) {
		rows[i] = storedSampledFlow{s.Flow, s.Prediction, enc.encodeLabel(s.Class), enc.encodeSchema(s.Schema)}
		values = append(values, s.Row...)
		enc.encodeFlow(&rows[i].Flow, &previous)
	}
	return storedSampledFlows{columnar.Encode(rows), columnar.Encode(values)}
}

func (dec *decoder) decodeSampledFlows(storedFlows *storedSampledFlows) []SampledFlow {
	rows := unpackTable[storedSampledFlow](dec, storedFlows.Flows)
	values := unpackTable[float32](dec, storedFlows.Values)
	sampledFlows := make([]SampledFlow, len(rows))
	var previous flow.Flow
	for i := range rows {
		row := &rows[i]
		dec.decodeFlow(&row.Flow, &previous)
		sampledFlows[i] = SampledFlow{
			Flow:       row.Flow,
			Schema:     lookUpID(dec, dec.schemas, row.Schema),
			Prediction: row.Prediction,
			Class:      lookUpID(dec, dec.labels, row.Class),
		}
		width := sampledFlows[i].Schema.Width()
		dec.require(width <= len(values) && table.IsFinite(row.Prediction.Score) && table.IsFinite(row.Prediction.DensityRatio),
			"missing row or non-finite score")
		if dec.err != nil {
			return nil
		}
		sampledFlows[i].Row = values[:width:width]
		values = values[width:]
	}
	return sampledFlows
}

func (enc *encoder) encodeFlowGroups(groups []FlowGroup) columnar.Table {
	rows := slices.Clone(groups)
	var previous flow.Flow
	for i := range rows {
		s := &rows[i]
		s.Class, s.ByteCount = enc.encodeLabel(s.Class), s.ByteCount-s.Bytes()
		s.LastStart, s.LastEnd = s.LastStart-s.Start, int64(columnar.EncodeZigZag(s.LastEnd-s.LastStart-(s.End-s.Start)))
		enc.encodeFlow(&s.Flow, &previous)
	}
	return columnar.Encode(rows)
}

func (dec *decoder) decodeFlowGroups(storedTable columnar.Table, window flow.Window) []FlowGroup {
	groups := unpackTable[FlowGroup](dec, storedTable)
	var previous flow.Flow
	for i := range groups {
		s := &groups[i]
		dec.decodeFlow(&s.Flow, &previous)
		s.Class, s.ByteCount, s.LastStart = lookUpID(dec, dec.labels, s.Class), s.ByteCount+s.Bytes(), s.LastStart+s.Start
		s.LastEnd = columnar.DecodeZigZag(uint64(s.LastEnd)) + s.LastStart + (s.End - s.Start)
		dec.require(s.FlowCount > 0 && s.Window() == window && s.LastStart >= s.Start && flow.WindowAt(s.LastStart) == flow.WindowAt(s.Start),
			"flow group is empty or outside its window")
	}
	return groups
}
