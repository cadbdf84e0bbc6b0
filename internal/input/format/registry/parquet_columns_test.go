package registry_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

// randomColumn generates the cells of one column. "-" is null.
type randomColumn struct {
	name      string
	isInteger bool
	// common values are chosen evenly, and rare ones in one row of 200.
	common, rare []string
}

const randomTableStart = 1767571200

var (
	commonAddresses = strings.Fields("10.0.0.5 10.0.7.9 10.1.0.5 203.0.113.9 2001:db8::1 2001:db8:1::1 2001:db8:0:0:0:0:0:1 fd00::5")
	rareAddresses   = strings.Fields("- 0 x 10.0.0 ::ffff:10.0.0.5 ::ffff:a00:5 00:11:22:33:44:55")
)

func newIntegerColumn(name, common, rare string) randomColumn {
	return randomColumn{name, true, strings.Fields(common), strings.Fields(rare)}
}

func newTextColumn(name, common, rare string) randomColumn {
	return randomColumn{name, false, strings.Fields(common), strings.Fields(rare)}
}

var sharedRandomColumns = []randomColumn{
	newIntegerColumn("start", "", "- 0 1767571200000"), newIntegerColumn("end", "", "- 5"),
	newIntegerColumn("srcport", "0 443 40000 65535", "- -1 65536"), newIntegerColumn("dstport", "0 22 771", "- -1 65536"),
	newIntegerColumn("protocol", "6 6 17 1", "- 47 256"),
}

// randomTables lists the columns of each format, after sharedRandomColumns.
var randomTables = map[string][]randomColumn{
	"aws default": {
		{"srcaddr", false, commonAddresses, rareAddresses}, {"dstaddr", false, commonAddresses, rareAddresses},
		newIntegerColumn("packets", "0 1 9", "- -4"), newIntegerColumn("bytes", "0 40 1099511627776", "- 9007199254740993"),
		newTextColumn("account_id", "012345678901", "unknown"), newTextColumn("interface_id", "eni-1 eni-2", "-"),
		newTextColumn("action", "ACCEPT REJECT", "- reject"), newTextColumn("log_status", "OK", "NODATA SKIPDATA -"),
	},
	"aws full": {
		{"srcaddr", false, commonAddresses, rareAddresses}, {"dstaddr", false, commonAddresses[:1], rareAddresses},
		{"pkt_srcaddr", false, commonAddresses, rareAddresses}, {"pkt_dstaddr", false, commonAddresses[:2], rareAddresses},
		newIntegerColumn("packets", "1 9", "-"), newTextColumn("bytes", "40 1500", "- x 1e3"), newIntegerColumn("tcp_flags", "2", "- 19"),
		newTextColumn("vpc_id", "vpc-1", "- vpc-2"), newTextColumn("flow_direction", "egress -", "ingress"),
		newTextColumn("pkt_dst_aws_service", "-", "S3"), newTextColumn("az_id", "use1-az1", "-"), newTextColumn("label", "benign", "sweep -"),
	},
	"flowsieve": {
		{"src", false, commonAddresses, rareAddresses}, {"dst", false, commonAddresses[:4], rareAddresses},
		newIntegerColumn("packets", "9", "-"), newIntegerColumn("src_packets", "1 5", "-"), newIntegerColumn("dst_packets", "0 4", "-"),
		newIntegerColumn("src_bytes", "40 80", "-"), newIntegerColumn("dst_bytes", "0 90", "-"), newIntegerColumn("duration", "0 7 90", "- -3"),
		newIntegerColumn("src_flags", "2 -", "27"), newIntegerColumn("sampling", "1", "100"), newTextColumn("byte_layer", "ip", "frame"),
		newTextColumn("outcome", "answered -", "rejected"), newTextColumn("vpc", "vpc-1", "-"), newTextColumn("domain", "-", "example.com"),
	},
}

// generateTable returns rows whose times increase by one second. It omits the rare values if isClean is set.
func generateTable(random *rand.Rand, name string, rowCount int, isClean bool) (columns []randomColumn, rows [][]string) {
	columns = append(append(columns, sharedRandomColumns...), randomTables[name]...)
	for i := range rowCount {
		row := []string{strconv.Itoa(randomTableStart + i), strconv.Itoa(randomTableStart + i + random.IntN(60))}
		for _, column := range columns[len(row):] {
			row = append(row, column.common[random.IntN(len(column.common))])
		}
		for j, column := range columns {
			if !isClean && random.IntN(200) == 0 {
				row[j] = column.rare[random.IntN(len(column.rare))]
			}
		}
		rows = append(rows, row)
	}
	return columns, rows
}

func formatTableAsCSV(columns []randomColumn, rows [][]string) string {
	var names []string
	for _, column := range columns {
		names = append(names, column.name)
	}
	lines := []string{strings.Join(names, ",")}
	for _, row := range rows {
		lines = append(lines, strings.Join(row, ","))
	}
	return strings.Join(lines, "\n") + "\n"
}

// formatTableAsParquet chooses each column's encoding at random.
func formatTableAsParquet(t *testing.T, random *rand.Rand, columns []randomColumn, rows [][]string, options ...parquet.WriterOption) string {
	t.Helper()
	group := make(parquet.Group)
	for _, column := range columns {
		node := parquet.String()
		if column.isInteger {
			node = parquet.Int(64)
		}
		if random.IntN(4) > 0 {
			node = parquet.Encoded(node, &parquet.RLEDictionary)
		}
		group[column.name] = parquet.Optional(node)
	}
	schema := parquet.NewSchema("table", group)
	var file bytes.Buffer
	writer := parquet.NewWriter(&file, append(options, schema)...)
	for _, cells := range rows {
		row := make(parquet.Row, len(columns))
		for i, column := range columns {
			leaf, _ := schema.Lookup(column.name)
			value := parquet.ValueOf(cells[i])
			if number, err := strconv.ParseInt(cells[i], 10, 64); column.isInteger && err == nil {
				value = parquet.ValueOf(number)
			}
			row[leaf.ColumnIndex] = value.Level(0, 1, leaf.ColumnIndex)
			if cells[i] == "-" {
				row[leaf.ColumnIndex] = parquet.NullValue().Level(0, 0, leaf.ColumnIndex)
			}
		}
		if _, err := writer.WriteRows([]parquet.Row{row}); err != nil {
			t.Fatal(err)
		}
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

// expectSameRecords compares a Parquet file with the CSV file of the same rows, which has a header.
func expectSameRecords(t *testing.T, description string, actual, expected *result) {
	t.Helper()
	if actual.Err != nil || expected.Err != nil || len(actual.Flows) != len(expected.Flows) || len(actual.Flows) == 0 {
		t.Fatalf("%s: got %d flows and %v, expected %d flows and %v", description, len(actual.Flows), actual.Err, len(expected.Flows), expected.Err)
	}
	expectEqual(t, description, fmt.Sprint(actual.Format, actual.Skipped), fmt.Sprint(expected.Format, expected.Skipped))
	for i, record := range actual.Flows {
		record.Line++
		expectedRecord := expected.Flows[i]
		hasSameNames := actual.Labels[i] == expected.Labels[i] &&
			actual.Names.Assets.Get(record.Observer) == expected.Names.Assets.Get(expectedRecord.Observer) &&
			actual.Names.Assets.Get(record.DstAsset) == expected.Names.Assets.Get(expectedRecord.DstAsset)
		record.Observer = expectedRecord.Observer
		record.DstAsset = expectedRecord.DstAsset
		if record != expectedRecord || !hasSameNames {
			t.Fatalf("%s: got %+v, expected %+v with the same names", description, record, expectedRecord)
		}
	}
}

func TestRandomParquetEqualsText(t *testing.T) {
	for name := range randomTables {
		for seed := range uint64(3) {
			random := rand.New(rand.NewPCG(seed, 3))
			columns, rows := generateTable(random, name, 10_000, false)
			encodedText := formatTableAsParquet(t, random, columns, rows, parquet.DataPageVersion(1+int(seed%2)),
				parquet.PageBufferSize(1<<(10+4*seed)), parquet.MaxRowsPerRowGroup([]int64{700, 4500, 1e6}[seed]), parquet.DictionaryMaxBytes(1<<14))
			expected := readText(t, formatTableAsCSV(columns, rows), source.Options{})
			expectSameRecords(t, fmt.Sprint(name, ", seed ", seed), readText(t, encodedText, source.Options{}), expected)
		}
	}
}

// corruptPage overwrites the end of the data page that has row in a column.
func corruptPage(t *testing.T, encodedText, columnName string, row int64) string {
	t.Helper()
	file, err := parquet.OpenFile(strings.NewReader(encodedText), int64(len(encodedText)))
	if err != nil {
		t.Fatal(err)
	}
	leaf, _ := file.Schema().Lookup(columnName)
	groups := file.RowGroups()
	for row >= groups[0].NumRows() {
		row -= groups[0].NumRows()
		groups = groups[1:]
	}
	index, err := groups[0].ColumnChunks()[leaf.ColumnIndex].OffsetIndex()
	if err != nil {
		t.Fatal(err)
	}
	page := index.NumPages() - 1
	for index.FirstRowIndex(page) > row {
		page--
	}
	content := []byte(encodedText)
	content[index.Offset(page)+index.CompressedPageSize(page)-1] ^= 0xff
	return string(content)
}

func TestParquetSkipsUnusedColumnsAndPeriods(t *testing.T) {
	const rowCount, firstSelectedRow = 30_000, 21_000
	period := source.Options{Since: time.Unix(randomTableStart+firstSelectedRow, 0), Until: time.Unix(randomTableStart+25_000, 0)}
	for name, options := range map[string][]parquet.WriterOption{
		"aws full":  {parquet.MaxRowsPerRowGroup(3000)},
		"flowsieve": {parquet.PageBufferSize(4096)},
	} {
		random := rand.New(rand.NewPCG(1, 4))
		columns, rows := generateTable(random, name, rowCount, true)
		encodedText := formatTableAsParquet(t, random, columns, rows, options...)
		expected := readText(t, formatTableAsCSV(columns, rows), period)
		encodedText = corruptPage(t, encodedText, map[string]string{"aws full": "az_id", "flowsieve": "protocol"}[name], 29_000)
		expectEqual(t, "a corrupt column is unused", readText(t, encodedText, source.Options{}).Err == nil, name == "aws full")
		encodedText = corruptPage(t, encodedText, "dstport", 12_000)
		expectError(t, readText(t, encodedText, source.Options{}), "corrupt after row", `"dstport"`)
		expectSameRecords(t, name, readText(t, encodedText, period), expected)
	}
}

// independentWritersScript converts table.csv to Parquet with DuckDB, and with PyArrow and Polars if they are installed.
const independentWritersScript = `
import duckdb, importlib.util
connection = duckdb.connect(config={"autoinstall_known_extensions": False})
connection.execute("CREATE TABLE records AS FROM read_csv('table.csv', nullstr = '-', types = {'account_id': 'VARCHAR'})")
connection.execute("COPY records TO 'duckdb-v1.parquet' (COMPRESSION snappy, ROW_GROUP_SIZE 4096)")
connection.execute("COPY records TO 'duckdb-v2.parquet' (COMPRESSION lz4, PARQUET_VERSION v2)")
if importlib.util.find_spec("pyarrow"):
    from pyarrow.parquet import read_table, write_table
    table = read_table("duckdb-v1.parquet")
    write_table(table, "arrow-v1.parquet", compression="gzip", dictionary_pagesize_limit=20000, data_page_size=4000, write_page_index=True)
    write_table(table, "arrow-v2.parquet", compression="zstd", data_page_version="2.0", use_dictionary=False, row_group_size=5000)
if importlib.util.find_spec("polars"):
    import polars
    polars.read_parquet("duckdb-v1.parquet").write_parquet("polars.parquet", row_group_size=6000)
`

func TestParquetOfIndependentWriters(t *testing.T) {
	python := os.Getenv("FLOWSIEVE_PYTHON")
	if python == "" {
		t.Skip("FLOWSIEVE_PYTHON is not a Python interpreter with duckdb")
	}
	directory := t.TempDir()
	columns, rows := generateTable(rand.New(rand.NewPCG(1, 5)), "aws default", 5000, false)
	_, cleanRows := generateTable(rand.New(rand.NewPCG(2, 5)), "aws default", 20_000, true)
	text := formatTableAsCSV(columns, append(rows[:4000], cleanRows[4000:]...))
	if err := os.WriteFile(filepath.Join(directory, "table.csv"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), python, "-c", independentWritersScript)
	command.Dir = directory
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	paths, _ := filepath.Glob(filepath.Join(directory, "*.parquet")) // the pattern is valid
	if len(paths) < 2 {
		t.Fatalf("the script wrote only %q", paths)
	}
	for _, options := range []source.Options{{}, {Since: time.Unix(randomTableStart+15_000, 0)}} {
		expected := readText(t, text, options)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			expectSameRecords(t, filepath.Base(path), readText(t, string(content), options), expected)
		}
	}
}
