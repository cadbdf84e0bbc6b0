package registry_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

// awsRecord has the column names and types of AWS's Parquet flow logs.
type awsRecord struct {
	Version   int32  `parquet:"version,optional"`
	Account   string `parquet:"account_id,optional,dict"`
	Interface string `parquet:"interface_id,optional,dict"`
	Src       string `parquet:"srcaddr,optional"`
	Dst       string `parquet:"dstaddr,optional"`
	SrcPort   int32  `parquet:"srcport,optional"`
	DstPort   int32  `parquet:"dstport,optional"`
	Protocol  int32  `parquet:"protocol,optional"`
	Packets   int64  `parquet:"packets,optional"`
	Bytes     int64  `parquet:"bytes,optional"`
	Start     int64  `parquet:"start,optional"`
	End       int64  `parquet:"end,optional"`
	Action    string `parquet:"action,optional"`
	Status    string `parquet:"log_status,optional"`
}

// buildAWSParquetAndText returns the same records as Parquet and as text. Every seventh is
// NODATA.
func buildAWSParquetAndText(tb testing.TB, count int, options ...parquet.WriterOption) (encodedText, text string) {
	tb.Helper()
	records := make([]awsRecord, count)
	lines := make([]string, count)
	for i := range records {
		records[i] = awsRecord{2, "012345678901", "eni-0a1", "10.0.0.5", "203.0.113.9", int32(1 + i), 443, 6, 7, 1<<40 + int64(i), 1790000000, 1790000030, "ACCEPT", "OK"}
		lines[i] = strings.Trim(fmt.Sprint(records[i]), "{}") + "\n"
		if i%7 == 6 {
			records[i] = awsRecord{Version: 2, Interface: "eni-0a1", Start: 1790000000, End: 1790000060, Status: "NODATA"}
			lines[i] = awsNoDataRow
		}
	}
	return encodeParquet(tb, records, options...), strings.Join(lines, "")
}

func encodeParquet[T any](tb testing.TB, rows []T, options ...parquet.WriterOption) string {
	tb.Helper()
	var file bytes.Buffer
	if err := parquet.Write(&file, rows, options...); err != nil {
		tb.Fatal(err)
	}
	return file.String()
}

func TestParquetEqualsText(t *testing.T) {
	for name, options := range map[string][]parquet.WriterOption{
		"gzip":   {parquet.Compression(&parquet.Gzip), parquet.DataPageVersion(1)},
		"snappy": {parquet.Compression(&parquet.Snappy), parquet.PageBufferSize(512)},
		"zstd":   {parquet.Compression(&parquet.Zstd), parquet.MaxRowsPerRowGroup(700)},
	} {
		encodedText, text := buildAWSParquetAndText(t, 2500, options...)
		actual := mustRead(t, "aws", encodedText, source.Options{})
		expected := mustRead(t, "aws", text, source.Options{})
		expectEqual(t, name, fmt.Sprint(actual.Flows, actual.Skipped), fmt.Sprint(expected.Flows, expected.Skipped))
		expectError(t, readText(t, encodedText[:len(encodedText)/2], source.Options{}), "truncated")
	}
}

func TestParquetDecompressionBombIsRejected(t *testing.T) {
	type row struct {
		Text string `parquet:"text,plain,zstd"`
	}
	const rowGroupCount = 1100 // 1 MiB each, all referencing the same stored bytes
	encodedText := encodeParquet(t, []row{{strings.Repeat("a", 1<<20)}}, parquet.SkipPageBounds("text"), parquet.SkipPageStatistics("text"))
	file, err := parquet.OpenFile(strings.NewReader(encodedText), int64(len(encodedText)))
	if err != nil {
		t.Fatal(err)
	}
	metadata := file.Metadata()
	metadata.RowGroups = slices.Repeat(metadata.RowGroups, rowGroupCount)
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), metadata)
	if err != nil {
		t.Fatal(err)
	}
	bomb := encodedText + string(binary.LittleEndian.AppendUint32(footer, uint32(len(footer)))) + "PAR1"
	expectError(t, readText(t, bomb, source.Options{}), "decompressed size exceeds the limit")
}

type typedRow struct {
	Time   time.Time `parquet:"timestamp,timestamp(millisecond)"`
	Rate   float32   `parquet:"rate"`
	Price  int64     `parquet:"price,decimal(2:10)"`
	Large  uint32    `parquet:"large"`
	Change *int32    `parquet:"change"`
	Inner  struct {
		Size float64 `parquet:"size"`
	} `parquet:"inner"`
	Hops  []int32 `parquet:"hops"`
	Label string  `parquet:"label"`
}

func buildTypedTable(tb testing.TB) string {
	tb.Helper()
	first := typedRow{Time: time.UnixMilli(1767603600500), Rate: 0.1, Price: -1250, Large: 1 << 31, Change: new(int32(-3)), Hops: []int32{1, 2}, Label: "dos"}
	first.Inner.Size = 2.5
	return encodeParquet(tb, []typedRow{first, {Time: time.UnixMilli(1767603601000), Label: "benign"}})
}

// Page boundaries differ from the reader's chunk boundaries, and pages do not store nulls.
func TestParquetNulls(t *testing.T) {
	type row struct {
		Bool           *bool    `parquet:"a"`
		Double         *float64 `parquet:"b,dict"`
		Int            *int64   `parquet:"c"`
		Float          *float32 `parquet:"d"`
		DictionaryText *string  `parquet:"e,dict"`
		PlainText      *string  `parquet:"f,plain"`
	}
	random := rand.New(rand.NewPCG(1, 2))
	rows := make([]row, 2500)
	text := "a,b,c,d,e,f\n"
	for i := range rows {
		number := random.IntN(40)
		current := &rows[i]
		cells := []string{
			setOrLeaveNull(random, &current.Bool, number%3 == 0), setOrLeaveNull(random, &current.Double, float64(number)/4), setOrLeaveNull(random, &current.Int, int64(-number)),
			setOrLeaveNull(random, &current.Float, float32(number)/8), setOrLeaveNull(random, &current.DictionaryText, fmt.Sprint("e", number%5)), setOrLeaveNull(random, &current.PlainText, fmt.Sprint("f", number%7)),
		}
		text += strings.Join(cells, ",") + "\n"
	}
	expected := mustRead(t, "table", text, source.Options{})
	for version := 1; version <= 2; version++ {
		encodedText := encodeParquet(t, rows, parquet.DataPageVersion(version), parquet.PageBufferSize(300), parquet.MaxRowsPerRowGroup(1100))
		expectEqual(t, "rows", fmt.Sprint(mustRead(t, "table", encodedText, source.Options{}).Rows), fmt.Sprint(expected.Rows))
	}
}

// setOrLeaveNull sets field with probability 0.9, and returns the equivalent text cell.
func setOrLeaveNull[T any](random *rand.Rand, field **T, value T) string {
	if random.IntN(10) == 0 {
		return ""
	}
	*field = &value
	return fmt.Sprint(value)
}

func TestParquetTypes(t *testing.T) {
	readResult := mustRead(t, "table", buildTypedTable(t), source.Options{})
	expectEqual(t, "features", listFeatureNames(readResult), []string{"change", "inner.size", "large", "price", "rate"})
	expectEqual(t, "rows", fmt.Sprint(readResult.Rows), "[[-3 2.5 2.1474836e+09 -12.5 0.1] [NaN 0 0 0 0]]")
	expectEqual(t, "labels", readResult.Labels, []string{"dos", "benign"})
	expectEqual(t, "time", readResult.Flows[0].Start, 1767603600500e6)
	expectEqual(t, "dropped", readResult.DroppedColumns, []string{"timestamp", "hops"})
}

func TestParquetDateAndTimeOfDay(t *testing.T) {
	type row struct {
		Date int32 `parquet:"date,date"`
		Time int64 `parquet:"time,time(microsecond)"`
		Size int32 `parquet:"size"`
	}
	readResult := mustRead(t, "table", encodeParquet(t, []row{{20458, 9*3600e6 + 500e3, 1}}), source.Options{})
	expectEqual(t, "start", readResult.Flows[0].Start, 1767603600500e6)
}

// editFirstPageHeader returns a file whose first page header was changed by edit. A longer header overwrites the start of the page.
func editFirstPageHeader(t *testing.T, encodedText string, edit func(*format.PageHeader)) string {
	t.Helper()
	const start = len("PAR1")
	protocol := new(thrift.CompactProtocol)
	var header format.PageHeader
	if err := thrift.NewDecoder(protocol.NewReader(strings.NewReader(encodedText[start:]))).Decode(&header); err != nil {
		t.Fatal(err)
	}
	edit(&header)
	encodedHeader, err := thrift.Marshal(protocol, &header)
	if err != nil {
		t.Fatal(err)
	}
	return encodedText[:start] + string(encodedHeader) + encodedText[start+len(encodedHeader):]
}

func TestParquetWithInvalidPagesIsRejected(t *testing.T) {
	type row struct {
		Count int64 `parquet:"count,dict"`
	}
	rows := make([]row, 10_000)
	for i := range 3 {
		rows[len(rows)-1-i].Count = int64(1 + i) // after the rows that are sampled
	}
	encodedText := encodeParquet(t, rows)
	for _, testCase := range []struct {
		expectedText string
		edit         func(*format.PageHeader)
	}{
		{"a page exceeds the limit of 256 MiB", func(header *format.PageHeader) { header.UncompressedPageSize = 256<<20 + 1 }},
		{"or 67108864 values", func(header *format.PageHeader) { header.DictionaryPageHeader.V.NumValues = 1<<26 + 1 }},
	} {
		expectError(t, readText(t, editFirstPageHeader(t, encodedText, testCase.edit), source.Options{}), testCase.expectedText)
	}

	// The last rows refer to four values, and the dictionary is replaced by one of two.
	type textRow struct {
		Count string `parquet:"count,dict"`
	}
	textRows := slices.Repeat([]textRow{{"1"}}, 10_000)
	copy(textRows[len(textRows)-3:], []textRow{{"2"}, {"3"}, {"4"}})
	const fourValues, twoValues = "\x01\x00\x00\x001\x01\x00\x00\x002\x01\x00\x00\x003\x01\x00\x00\x004", "\x06\x00\x00\x00111111\x06\x00\x00\x00222222"
	encodedText = editFirstPageHeader(t, strings.Replace(encodeParquet(t, textRows), fourValues, twoValues, 1), func(header *format.PageHeader) {
		header.DictionaryPageHeader.V.NumValues = 2
		header.CRC = int32(crc32.ChecksumIEEE([]byte(twoValues)))
	})
	expectError(t, readText(t, encodedText, source.Options{}), "dictionary index")
}
