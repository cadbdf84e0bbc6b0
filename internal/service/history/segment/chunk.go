package segment

import (
	"hash/crc32"

	"github.com/parquet-go/parquet-go/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// This file frames encoded values as Parquet pages. The writers of parquet-go convert each
// value to a parquet.Value, and compress every page, which together take several times as long.

var (
	codec          = zstd.Codec{Level: zstd.SpeedFastest}
	levelEncoding  = rle.Encoding{BitWidth: 1}
	thriftProtocol = new(thrift.CompactProtocol)
)

// minCompressedSize is the size of a page's values below which compression saves nothing.
const minCompressedSize = 64

// chunk is an encoded column chunk.
type chunk struct {
	dictionaryPage []byte
	// dataPages has a page for each block.
	dataPages [][]byte
	metadata  format.ColumnMetaData
}

// dataPage is the content of one page.
type dataPage struct {
	// levels has a 0 for each row that is null, and a 1 for each other.
	levels []byte
	// values holds the valueCount values that are not null, in encoding.
	values     []byte
	valueCount int
	encoding   format.Encoding
}

// pageBuffers is the memory that pages are assembled in.
type pageBuffers struct{ content, compressed []byte }

func (c *chunk) addDataPage(page dataPage, buffers *pageBuffers) {
	rowCount := len(page.levels)
	nullCount := rowCount - page.valueCount
	buffers.content, _ = levelEncoding.EncodeLevels(buffers.content, page.levels) // the bit width is valid
	levelsSize := len(buffers.content)
	storedValues := page.values
	// Packed differences are not aligned to bytes, so they hardly compress.
	if page.encoding != format.DeltaBinaryPacked && len(page.values) >= minCompressedSize {
		buffers.compressed = compress(buffers.compressed, page.values)
		if len(buffers.compressed) < len(page.values) {
			storedValues = buffers.compressed
		}
	}
	buffers.content = append(buffers.content, storedValues...)
	header := format.PageHeader{Type: format.DataPageV2, DataPageHeaderV2: thrift.New(format.DataPageHeaderV2{
		NumValues: int32(rowCount), NumNulls: int32(nullCount), NumRows: int32(rowCount),
		Encoding: page.encoding, DefinitionLevelsByteLength: int32(levelsSize),
		IsCompressed: thrift.New(len(storedValues) < len(page.values)),
		Statistics:   format.Statistics{NullCount: int64(nullCount)},
	})}
	c.dataPages = append(c.dataPages, c.encodePage(&header, buffers.content, levelsSize+len(page.values)))
	c.metadata.NumValues += int64(rowCount)
	c.metadata.Statistics.NullCount += int64(nullCount)
}

// setDictionary sets the dictionary page to valueCount values in the plain encoding.
func (c *chunk) setDictionary(values []byte, valueCount int) {
	header := format.PageHeader{
		Type:                 format.DictionaryPage,
		DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(valueCount), Encoding: format.Plain}),
	}
	c.dictionaryPage = c.encodePage(&header, compress(nil, values), len(values))
}

// encodePage completes header, returns it followed by content, and counts their size in the chunk's metadata.
func (c *chunk) encodePage(header *format.PageHeader, content []byte, uncompressedSize int) []byte {
	header.CompressedPageSize = int32(len(content))
	header.UncompressedPageSize = int32(uncompressedSize)
	header.CRC = int32(crc32.ChecksumIEEE(content))
	encodedHeader := marshalThrift(header)
	c.metadata.TotalCompressedSize += int64(len(encodedHeader) + len(content))
	c.metadata.TotalUncompressedSize += int64(len(encodedHeader) + uncompressedSize)
	return append(encodedHeader, content...)
}

// compress overwrites dst.
func compress(dst, src []byte) []byte {
	dst, _ = codec.Encode(dst, src) // it cannot fail
	return dst
}

func marshalThrift(value any) []byte {
	data, _ := thrift.Marshal(thriftProtocol, value) // writing the format's types to memory cannot fail
	return data
}
