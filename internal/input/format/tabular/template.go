package tabular

import (
	"slices"
	"sync"

	"github.com/flowsieve/flowsieve/internal/base/hashtable"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Most rows of a flow log differ from an earlier row only in their addresses, ports, counters and
// times. The first such row is parsed as text, and its flow becomes the template of the others.
// Templates are found by a 64-bit hash of everything else that the flow depends on; see
// [Dialect.AllowsTemplates].

// templatePlan assigns a role to each column that a flow depends on.
type templatePlan struct {
	// numberColumns holds the column of each of numberFields, or -1.
	numberColumns [len(numberFields)]int
	// addressColumns holds the columns of the source and the destination, and fallbackColumns those
	// of their fallbacks, or -1.
	addressColumns, fallbackColumns [2]int
	// keyColumns lists the other columns.
	keyColumns []int
}

// numberFields lists the fields that are not taken from a template, other than the addresses. End
// stands for Duration if the table has one.
var numberFields = [...]Field{Start, End, SrcPort, DstPort, SrcPackets, SrcBytes, DstPackets, DstBytes}

// The indexes of numberFields.
const (
	startIndex = iota
	endIndex
	srcPortIndex
	dstPortIndex
	srcPacketsIndex
	srcBytesIndex
	dstPacketsIndex
	dstBytesIndex
)

// newTemplatePlan returns nil if the table's flows cannot be built from templates.
func newTemplatePlan(mapping *Mapping, lookedUpColumns []int) *templatePlan {
	fields := mapping.fieldColumns
	if !mapping.dialect.AllowsTemplates || !mapping.hasAddresses() || mapping.hasPseudonyms || mapping.dateColumn >= 0 || fields[Start] < 0 {
		return nil
	}
	if fields[Duration] >= 0 {
		fields[End] = fields[Duration]
	}
	for _, counter := range []struct{ total, src, dst Field }{{Packets, SrcPackets, DstPackets}, {Bytes, SrcBytes, DstBytes}} {
		if (fields[counter.src] < 0) != (fields[counter.dst] < 0) {
			return nil
		}
		if fields[counter.src] < 0 {
			fields[counter.src] = fields[counter.total]
		}
	}
	plan := &templatePlan{addressColumns: [2]int{fields[Src], fields[Dst]}, fallbackColumns: [2]int{-1, -1}}
	for i, field := range numberFields {
		plan.numberColumns[i] = fields[field]
	}
	for i, field := range []Field{Src, Dst} {
		copy(plan.fallbackColumns[i:i+1], mapping.fallbackColumns[field])
	}
	addressColumns := slices.Concat(plan.addressColumns[:], plan.fallbackColumns[:])
	plan.keyColumns = slices.DeleteFunc(slices.Clone(lookedUpColumns), func(column int) bool { return slices.Contains(addressColumns, column) })
	plan.keyColumns = removeAbsentColumns(append(plan.keyColumns, fields[Proto], mapping.labelColumn))
	// A dictionary holds one parsed form, so a column must have one role.
	allColumns := removeAbsentColumns(slices.Concat(plan.keyColumns, addressColumns, plan.numberColumns[:]))
	slices.Sort(allColumns)
	if len(slices.Compact(allColumns)) != len(allColumns) {
		return nil
	}
	return plan
}

func removeAbsentColumns(columns []int) []int {
	return slices.DeleteFunc(columns, func(column int) bool { return column < 0 })
}

// template is the flow and the label of an earlier row.
type template struct {
	flow  flow.Flow
	label flow.LabelID
}

// maxTemplates limits the size of a templateCache to about 10 MB. A full cache is cleared.
const maxTemplates = 1 << 16

type templateCache struct {
	hashtable.Table[uint64, *template]
	// generation is that of the asset registry when the templates were built.
	generation uint64
}

// rowValues holds the parsed values of a chunk by row.
type rowValues struct {
	// keys holds the part of each template key that computeKeys provides.
	keys    []uint64
	numbers [len(numberFields)][]int64
}

var rowValuesPool = sync.Pool{New: func() any { return new(rowValues) }}

// gatherNumbers fills values.numbers, with end times instead of durations.
func (r *VectorReader) gatherNumbers(parser *Parser, chunk *Chunk, values *rowValues) {
	hasDuration := r.mapping.fieldColumns[Duration] >= 0
	for i, field := range numberFields {
		numbers := resizeSlice(values.numbers[i], chunk.RowCount)
		values.numbers[i] = numbers
		column := r.plan.numberColumns[i]
		switch {
		case column >= 0 && field == End && hasDuration:
			vector := chunk.Vectors[column]
			durations := parser.parseNumbers(Duration, vector.Dictionary)
			for row, code := range vector.Codes {
				numbers[row] = values.numbers[startIndex][row] + durations[code] // before the start if the duration is irregular
			}
		case column >= 0:
			vector := chunk.Vectors[column]
			gatherValues(numbers, parser.parseNumbers(field, vector.Dictionary), vector.Codes)
		case field == End:
			copy(numbers, values.numbers[startIndex])
		default:
			clear(numbers)
		}
	}
}

func gatherValues(dst, values []int64, codes []int32) {
	dst = dst[:len(codes)]
	for row, code := range codes {
		dst[row] = values[code]
	}
}

// mixKeyPart spreads the few bits of part over a key.
func mixKeyPart(part uint64) uint64 { return part * 0x9e3779b97f4a7c15 }

// computeKeys fills values.keys with the hash of the key columns and of the fallback addresses. It
// marks a row with an irregular fallback address by an irregular start time.
func (r *VectorReader) computeKeys(chunk *Chunk, values *rowValues) {
	keys := resizeSlice(values.keys, chunk.RowCount)
	values.keys = keys
	clear(keys)
	for _, column := range r.plan.keyColumns {
		vector := chunk.Vectors[column]
		hashes := hashValues(column, vector.Dictionary)
		for row, code := range vector.Codes[:len(keys)] {
			keys[row] += uint64(hashes[code])
		}
	}
	for i, column := range r.plan.fallbackColumns {
		if column < 0 {
			continue
		}
		vector := chunk.Vectors[r.plan.addressColumns[i]]
		addresses := parseAddresses(vector.Dictionary)
		fallbacks := parseAddresses(chunk.Vectors[column].Dictionary)
		for row, code := range chunk.Vectors[column].Codes {
			relation := addresses[vector.Codes[row]].compareWithFallback(&fallbacks[code])
			keys[row] += mixKeyPart(relation << (16 + 16*i))
			if relation == 0 {
				values.numbers[startIndex][row] = irregularNumber
			}
		}
	}
}

// parseWithTemplates is ParseChunk for a table with a plan.
func (r *VectorReader) parseWithTemplates(parser *Parser, chunk *Chunk, output *source.Output) error {
	cache := &parser.templates
	if generation := r.mapping.Names.Assets.Generation(); cache.Len() > maxTemplates || cache.generation != generation {
		*cache = templateCache{generation: generation}
	}
	values := rowValuesPool.Get().(*rowValues)
	defer rowValuesPool.Put(values)
	r.gatherNumbers(parser, chunk, values)
	r.computeKeys(chunk, values)
	output.Flows = slices.Grow(output.Flows, chunk.RowCount)
	for row := 0; ; row++ {
		var key uint64
		row, key = r.applyTemplates(cache, chunk, values, row, output)
		if row == chunk.RowCount {
			return nil
		}
		flowCount := len(output.Flows)
		if err := r.parseRowAsText(parser, chunk, row, output); err != nil {
			return err
		}
		// In a protocol without ports, a port other than 0 changes other fields.
		hasZeroPorts := values.numbers[srcPortIndex][row]|values.numbers[dstPortIndex][row] == 0
		if key != 0 && len(output.Flows) > flowCount && (hasZeroPorts || output.Flows[flowCount].Proto.HasPorts()) {
			cache.Set(key, &template{output.Flows[flowCount], output.Label(flowCount)})
		}
	}
}

// applyTemplates adds the rows from firstRow to output until one has no template. It returns that
// row, or the row count, and the row's key, which is 0 if the row is irregular.
func (r *VectorReader) applyTemplates(cache *templateCache, chunk *Chunk, values *rowValues, firstRow int, output *source.Output) (int, uint64) {
	keys := values.keys
	sources := chunk.Vectors[r.plan.addressColumns[0]]
	targets := chunk.Vectors[r.plan.addressColumns[1]]
	srcAddresses, srcCodes := parseAddresses(sources.Dictionary), sources.Codes[:len(keys)]
	dstAddresses, dstCodes := parseAddresses(targets.Dictionary), targets.Codes[:len(keys)]
	starts, ends := values.numbers[startIndex][:len(keys)], values.numbers[endIndex][:len(keys)]
	srcPorts, dstPorts := values.numbers[srcPortIndex][:len(keys)], values.numbers[dstPortIndex][:len(keys)]
	srcPackets, srcBytes := values.numbers[srcPacketsIndex][:len(keys)], values.numbers[srcBytesIndex][:len(keys)]
	dstPackets, dstBytes := values.numbers[dstPacketsIndex][:len(keys)], values.numbers[dstBytesIndex][:len(keys)]
	hasLabels := r.mapping.labelColumn >= 0
	flows := output.Flows
	defer func() { output.Flows = flows }()
	for row := firstRow; row < len(keys); row++ {
		src := &srcAddresses[srcCodes[row]]
		dst := &dstAddresses[dstCodes[row]]
		signs := starts[row] | (ends[row] - starts[row]) | srcPorts[row] | dstPorts[row] |
			srcPackets[row] | srcBytes[row] | dstPackets[row] | dstBytes[row]
		if signs < 0 || src.class&dst.class&classRegular == 0 {
			return row, 0
		}
		hasReply := uint64(-dstPackets[row]) >> 63
		hasPorts := uint64(-(srcPorts[row] | dstPorts[row])) >> 63
		key := keys[row] + mixKeyPart(uint64(src.class|dst.class<<addressClassBits)<<2|hasReply<<1|hasPorts)
		known := cache.Get(key)
		if known == nil {
			return row, key
		}
		flows = flows[:len(flows)+1] // the capacity is that of the chunk
		record := &flows[len(flows)-1]
		*record = known.flow
		record.Line = chunk.FirstLine + int64(row)
		record.Start = starts[row]
		record.End = ends[row]
		record.Src = src.addr
		record.Dst = dst.addr
		record.SrcPort = uint16(srcPorts[row])
		record.DstPort = uint16(dstPorts[row])
		record.SrcPackets = uint64(srcPackets[row])
		record.SrcBytes = uint64(srcBytes[row])
		record.DstPackets = uint64(dstPackets[row])
		record.DstBytes = uint64(dstBytes[row])
		if hasLabels {
			output.Labels = append(output.Labels, known.label)
		}
	}
	return len(keys), 0
}
