package segment

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"
	"github.com/parquet-go/parquet-go/hashprobe"

	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// columnEncoder encodes the pages of one column chunk.
type columnEncoder interface {
	// encodePage returns the page of a raw value and a definition level for each row. It overwrites both.
	encodePage(values []int64, levels []byte, buffers *encodeBuffers) dataPage
	// encodeConstantPage is encodePage for rowCount rows that all have value.
	encodeConstantPage(value int64, rowCount int, buffers *encodeBuffers) dataPage
	// finish adds the dictionary and the bounds to the chunk.
	finish(*chunk)
}

// encodeBuffers is the memory of the page that is being encoded.
type encodeBuffers struct {
	indexes        [RowsPerBlock]int32
	values, packed []byte
}

// The definition levels of a page in which no row is null, and of one in which all are.
var (
	allPresent = bytes.Repeat([]byte{1}, RowsPerBlock)
	allNull    = make([]byte, RowsPerBlock)
)

// encodeRun returns a page of rowCount rows that have one index into a dictionary.
func (b *encodeBuffers) encodeRun(index int32, rowCount int) dataPage {
	const bitWidth = 24
	b.values = binary.AppendUvarint(append(b.values[:0], bitWidth), uint64(rowCount)<<1)
	b.values = append(b.values, byte(index), byte(index>>8), byte(index>>16))
	return dataPage{levels: allPresent[:rowCount], valueCount: rowCount, encoding: format.RLEDictionary, values: b.values}
}

// encodeIndexes encodes indexes into a dictionary of dictionarySize values.
func (b *encodeBuffers) encodeIndexes(indexes []int32, dictionarySize int) []byte {
	// Indexes that do not straddle bytes compress much better.
	bitWidth := bits.Len(uint(max(1, dictionarySize-1)))
	bitWidth = min(1<<bits.Len(uint(bitWidth-1)), (bitWidth+7)/8*8)
	b.packed, _ = (&rle.Encoding{BitWidth: bitWidth}).EncodeInt32(b.packed, indexes) // the bit width is valid
	b.values = append(append(b.values[:0], byte(bitWidth)), b.packed...)
	return b.values
}

// integerEncoder encodes an INT64 column.
type integerEncoder struct {
	encoding  format.Encoding
	low, high int64
	// table and dictionary are used by the dictionary encoding.
	table      *hashprobe.Int64Table
	dictionary []int64
}

func newIntegerEncoder(encoding format.Encoding) *integerEncoder {
	encoder := &integerEncoder{encoding: encoding, low: math.MaxInt64, high: math.MinInt64}
	if encoding == format.RLEDictionary {
		encoder.table = hashprobe.NewInt64Table(1<<8, maxTableLoad)
	}
	return encoder
}

// removeNulls moves the values whose level is 1 to the start of values, and returns them.
func removeNulls(values []int64, levels []byte) []int64 {
	count := bytes.IndexByte(levels, 0)
	if count < 0 {
		return values
	}
	for i := count; i < len(levels); i++ {
		values[count] = values[i]
		count += int(levels[i])
	}
	return values[:count]
}

func (e *integerEncoder) encodePage(values []int64, levels []byte, buffers *encodeBuffers) dataPage {
	values = removeNulls(values, levels)
	low := e.low
	high := e.high
	for _, value := range values {
		low = min(low, value)
		high = max(high, value)
	}
	e.low = low
	e.high = high
	// Encoding int64 values cannot fail.
	switch e.encoding {
	case format.DeltaBinaryPacked:
		buffers.values, _ = parquet.DeltaBinaryPacked.EncodeInt64(buffers.values, values)
	case format.Plain:
		buffers.values, _ = parquet.Plain.EncodeInt64(buffers.values, values)
	default:
		buffers.encodeIndexes(e.findIndexes(values, buffers.indexes[:len(values)]), len(e.dictionary))
	}
	return dataPage{levels: levels, valueCount: len(values), encoding: e.encoding, values: buffers.values}
}

func (e *integerEncoder) encodeConstantPage(value int64, rowCount int, buffers *encodeBuffers) dataPage {
	if e.encoding != format.RLEDictionary {
		return e.encodePage(slices.Repeat([]int64{value}, rowCount), allPresent[:rowCount], buffers)
	}
	e.low = min(e.low, value)
	e.high = max(e.high, value)
	return buffers.encodeRun(e.findIndexes([]int64{value}, buffers.indexes[:1])[0], rowCount)
}

// findIndexes fills indexes with the position of each value in the dictionary, which it extends.
func (e *integerEncoder) findIndexes(values []int64, indexes []int32) []int32 {
	if e.table.Probe(values, indexes) > 0 {
		for i, index := range indexes {
			if int(index) == len(e.dictionary) {
				e.dictionary = append(e.dictionary, values[i])
			}
		}
	}
	return indexes
}

func (e *integerEncoder) finish(c *chunk) {
	c.metadata.Type = format.Int64
	c.metadata.Encoding = []format.Encoding{format.RLE, e.encoding}
	if e.low <= e.high {
		c.metadata.Statistics.MinValue = binary.LittleEndian.AppendUint64(nil, uint64(e.low))
		c.metadata.Statistics.MaxValue = binary.LittleEndian.AppendUint64(nil, uint64(e.high))
	}
	if e.encoding == format.RLEDictionary {
		values, _ := parquet.Plain.EncodeInt64(nil, e.dictionary) // it cannot fail
		c.setDictionary(values, len(e.dictionary))
	}
}

// chooseIntegerEncoding returns the encoding that suits a sample of a column. The best one depends
// on the source: times in seconds repeat, for example, whereas times in microseconds do not.
func chooseIntegerEncoding(sample []int64) format.Encoding {
	if distinctCount := len(slices.Compact(slices.Sorted(slices.Values(sample)))); distinctCount <= max(1, len(sample)/4) {
		return format.RLEDictionary
	}
	// Compressing plain values takes ten times as long as packing their differences, so it must save this many bytes a value.
	const minSaving = 0.5
	deltaBytes, _ := parquet.DeltaBinaryPacked.EncodeInt64(nil, sample)
	plainBytes, _ := parquet.Plain.EncodeInt64(nil, sample)
	if float64(len(deltaBytes)-len(compress(nil, plainBytes))) < minSaving*float64(len(sample)) {
		return format.DeltaBinaryPacked
	}
	return format.Plain
}

// textEncoder encodes a column of strings, whose raw values are IDs, with a dictionary. An empty string is null.
type textEncoder struct {
	// indexes holds the position of each ID's text in the dictionary, or -1 for null.
	indexes    *column.Cache[int32]
	dictionary []byte
	valueCount int
	low, high  string
}

// newTextEncoder returns an encoder of IDs, of which several may have the same text.
func newTextEncoder(formatID func(uint64) string) *textEncoder {
	encoder := new(textEncoder)
	indexByText := map[string]int32{"": -1}
	encoder.indexes = column.NewCache(func(id uint64) int32 {
		text := strings.ToValidUTF8(formatID(id), "\ufffd")
		index, isKnown := indexByText[text]
		if !isKnown {
			index = encoder.addText(text)
			indexByText[text] = index
		}
		return index
	})
	return encoder
}

// newDistinctTextEncoder is newTextEncoder for IDs whose texts are distinct, valid and not empty.
func newDistinctTextEncoder(formatID func(uint64) string) *textEncoder {
	encoder := new(textEncoder)
	encoder.indexes = column.NewCache(func(id uint64) int32 { return encoder.addText(formatID(id)) })
	return encoder
}

func (e *textEncoder) addText(text string) (index int32) {
	if e.valueCount == 0 || text < e.low {
		e.low = text
	}
	e.high = max(e.high, text)
	e.dictionary = append(binary.LittleEndian.AppendUint32(e.dictionary, uint32(len(text))), text...)
	e.valueCount++
	return int32(e.valueCount - 1)
}

func (e *textEncoder) encodePage(ids []int64, levels []byte, buffers *encodeBuffers) dataPage {
	indexes := buffers.indexes[:0]
	previousID := int64(-1)
	var index int32
	for i, id := range ids {
		if levels[i] == 0 {
			continue
		}
		if id != previousID {
			index = e.indexes.Get(uint64(id))
			previousID = id
		}
		if index < 0 {
			levels[i] = 0
		} else {
			indexes = append(indexes, index)
		}
	}
	values := buffers.encodeIndexes(indexes, e.valueCount)
	return dataPage{levels: levels, valueCount: len(indexes), encoding: format.RLEDictionary, values: values}
}

func (e *textEncoder) encodeConstantPage(id int64, rowCount int, buffers *encodeBuffers) dataPage {
	if index := e.indexes.Get(uint64(id)); index >= 0 {
		return buffers.encodeRun(index, rowCount)
	}
	return dataPage{levels: allNull[:rowCount], encoding: format.RLEDictionary, values: buffers.encodeIndexes(nil, 0)}
}

func (e *textEncoder) finish(c *chunk) {
	c.metadata.Type = format.ByteArray
	c.metadata.Encoding = []format.Encoding{format.RLE, format.RLEDictionary}
	if e.valueCount > 0 {
		c.metadata.Statistics.MinValue = []byte(e.low)
		c.metadata.Statistics.MaxValue = []byte(e.high)
	}
	c.setDictionary(e.dictionary, e.valueCount)
}
