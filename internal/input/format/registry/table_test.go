package registry_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
)

const cleanTable = `time,client_ip,server_ip,server_port,protocol,bytes,mean_rate,zone,label
2024-03-15 10:00:01,10.0.0.1,10.0.0.9,443,tcp,120345,1234.5,north,benign
2024-03-16 11:30:00,10.0.0.3,10.0.0.8,53,udp,99,17.125,south,port scan
2024-03-17 23:59:59,10.0.0.1,10.0.0.7,22,tcp,1000000,-3.5,north,benign
`

// rewriteLines applies rewrite to the cells of each line of cleanTable.
func rewriteLines(rewrite func(number int, cells []string) []string) string {
	var text strings.Builder
	for number, line := range strings.Split(strings.TrimSpace(cleanTable), "\n") {
		text.WriteString(strings.Join(rewrite(number, strings.Split(line, ",")), ",") + "\n")
	}
	return text.String()
}

func TestTableFormatVariants(t *testing.T) {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanTable) }
	reformatDates := func(layout string) string {
		return regexp.MustCompile(`2024-(\d\d)-(\d\d)`).ReplaceAllString(cleanTable, layout)
	}
	header, rows, _ := strings.Cut(cleanTable, "\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(replace(",", "\t"))
	if err != nil {
		t.Fatal(err)
	}
	expected := mustRead(t, "table", cleanTable, source.Options{})
	expectEqual(t, "features", listFeatureNames(expected), []string{"bytes", "mean_rate", "protocol", "server_port", "zone"})
	expectEqual(t, "traits", expected.Traits, flow.HasTime|flow.HasAddrs|flow.HasDstPort|flow.HasProto|flow.HasBytes)
	for name, text := range map[string]string{
		"decimal commas":     replace(",", ";", "1234.5", "1.234,5", "17.125", "17,125", "3.5", "3,5", "120345", "120.345"),
		"thousands":          replace("1234.5", `"1,234.5"`, "120345", `"120,345"`, "1000000", "1e6", "443", "443.0"),
		"byte-order mark":    "\uFEFF" + cleanTable,
		"UTF-16":             utf16,
		"CRLF":               replace("\n", "\r\n"),
		"CR":                 replace("\n", "\r"),
		"no final newline":   strings.TrimSpace(cleanTable),
		"all quoted":         `"` + strings.TrimSuffix(replace(",", `","`, "\n", "\"\n\""), `"`),
		"some quoted":        replace("north", `"north"`, "port scan", `"port scan"`),
		"padded":             replace(",", " , "),
		"recased":            strings.ToUpper(strings.ReplaceAll(header, "_", " ")) + "\n" + strings.ReplaceAll(rows, "tcp", "TCP"),
		"trailing separator": replace("\n", ",\n"),
		"empty rows":         replace("benign\n", "benign\n\n,,,,,,,,\n  \n"),
		"title":              "Flows of the north zone, March,,,,,,,\n\n" + cleanTable,
		"export details":     "sep=,\nReport,Flows\nExported,2024-03-18\nRows,3\n\n" + cleanTable,
		"two header rows":    "When,Who,,,,Size,,,\n" + cleanTable,
		"units":              header + "\n,,,,,B,B/s,,\n" + rows,
		"totals":             cleanTable + "Total,,,518,,1120444,1248.125,,\n",
		"repeated header":    replace("port scan\n", "port scan\n"+header+"\n"),
		"day first":          reformatDates("$2/$1/2024"),
		"month first":        reformatDates("$1/$2/24"),
		"Kibana's dates":     regexp.MustCompile(`2024-03-(\d\d) `).ReplaceAllString(cleanTable, "Mar $1 2024 @ "),
		"the date command's": regexp.MustCompile(`2024-03-(\d\d) ([\d:]+)`).ReplaceAllString(cleanTable, "Fri Mar $1 $2 UTC 2024"),
		"date and time":      strings.Replace(regexp.MustCompile(`2024-03-(\d\d) `).ReplaceAllString(cleanTable, "$1/03/2024,"), "time", "date,time", 1),
		"month name":         reformatDates("$2 Mar 2024"),
		"reversed":           rewriteLines(func(_ int, cells []string) []string { slices.Reverse(cells); return cells }),
		"index": rewriteLines(func(number int, cells []string) []string {
			return append([]string{[]string{"", "0", "1", "2"}[number]}, cells...)
		}),
		"line break in a cell": rewriteLines(func(number int, cells []string) []string {
			return append(cells, []string{"file", "\"a,\nb\"", `5" disk`, `"say ""c"""`}[number])
		}),
	} {
		t.Run(name, func(t *testing.T) {
			actual := mustRead(t, "table", text, source.Options{})
			expectEqual(t, "schema", actual.Schema, expected.Schema)
			expectEqual(t, "rows", actual.Rows, expected.Rows)
			expectEqual(t, "labels", actual.Labels, expected.Labels)
			expectEqual(t, "flows", clearLineNumbers(actual.Flows), clearLineNumbers(expected.Flows))
		})
	}
}

func TestTruncatedHeaderYieldsNoRecord(t *testing.T) {
	readResult := readText(t, awsHeader[:41], source.Options{})
	expectEqual(t, "records", readResult.Records, 0)
	expectError(t, readResult, "truncated in its header")
}

func TestTotalsRowIsExcludedFromSample(t *testing.T) {
	readResult := mustRead(t, "table", "name,protocol,bytes\n"+strings.Repeat("a,17,1\n", 20)+"Total,340,20\n", source.Options{})
	expectEqual(t, "protocol", readResult.Flows[0].Proto, flow.UDP)
}

func TestAmbiguousDecimalMarkIsRejected(t *testing.T) {
	row := func(duration string) string {
		return "2020-02-23 10:46:20;" + duration + ";10.0.0.1;10.0.0.2;1;2;TCP;8;955;0.000;0.000\n"
	}
	readResult := readText(t, "ts;td;sa;da;sp;dp;pr;ipkt;ibyt;cl;sl\n"+row("0,000")+row("18,903"), source.Options{FormatName: "nfdump"})
	expectEqual(t, "skipped", readResult.SkippedLines, []int64{3})
}

func TestMalformedRecordLimitStopsReading(t *testing.T) {
	const lines = 20_000_000
	readResult := readText(t, awsHeader+awsRow+strings.Repeat("1\n", lines), source.Options{})
	expectError(t, readResult, "cannot be read as aws", "line 3")
	if readResult.MalformedCount == lines {
		t.Error("all malformed lines were read, expected an early abort")
	}
}

func TestAmbiguousDateErrorMentionsFlag(t *testing.T) {
	const text = "time,bytes\n01/02/2024 10:00,5\n"
	expectError(t, readText(t, text, source.Options{}), "line 2", "01/02/2024", "--date-order")
	for order, month := range map[source.DateOrder]time.Month{source.DayFirst: time.February, source.MonthFirst: time.January} {
		readResult := mustRead(t, "table", text, source.Options{DateOrder: order})
		expectEqual(t, "month", time.Unix(0, readResult.Flows[0].Start).UTC().Month(), month)
	}
}

func TestIdentifiersAndLabelsAreExcludedFromFeatures(t *testing.T) {
	dropped := []string{"Unnamed: 0", "flowId", "saddr", "Source Port", "stime", "attack", "subcategory", "Binary Label", "difficulty", "peer", "when", "counter", "token"}
	text := strings.Join(dropped, ",") + ",dport,proto,ip_length,conns_per_src_ip,category\n"
	for i := range 60 {
		text += fmt.Sprintf("7,8,3232261270,40000,0.5,1,UDP,1,21,10.0.0.1,2024-03-15,%d,t%d,53,udp,60,4,DoS\n", i, i)
	}
	readResult := mustRead(t, "table", text, source.Options{})
	expectEqual(t, "features", listFeatureNames(readResult), []string{"conns_per_src_ip", "dport", "ip_length", "proto"})
	expectEqual(t, "dropped", readResult.DroppedColumns, dropped)
	expectEqual(t, "label", readResult.LabelColumn, "category")
	expectEqual(t, "traits", readResult.Traits, flow.HasPorts|flow.HasProto)

	explicitLabel := mustRead(t, "table", text, source.Options{LabelColumn: "ATTACK"})
	expectEqual(t, "chosen label", explicitLabel.Labels[0], "1")
	expectEqual(t, "features beside it", explicitLabel.Schema, readResult.Schema)
	expectError(t, readText(t, text, source.Options{LabelColumn: "verdict"}), `no column "verdict"`, `"category"`)
}

func TestColumnsOptionMapsFields(t *testing.T) {
	const text = "When,Von,Nach,Dienst,Dauer (ms),Menge\n1700000000,10.0.0.1,10.0.0.2,22,1500,900\n"
	columns := map[string]string{"start": "when", "src": "Von", "Nach": "dst", "dport": "Dienst", "duration": "Dauer (ms)", "bytes": "Menge"}
	readResult := mustRead(t, "table", text, source.Options{Columns: columns})
	record := readResult.Flows[0]
	expectEqual(t, "flow", fmt.Sprint(record.Start, record.Src, record.Dst, record.DstPort, record.Duration(), record.Bytes()), "1700000000000000000 10.0.0.1 10.0.0.2 22 1.5s 900")
	expectEqual(t, "dropped", readResult.DroppedColumns, []string{"When", "Von", "Nach"})
	expectError(t, readText(t, text, source.Options{Columns: map[string]string{"src": "From"}}), `no column "From"`)
	expectError(t, readText(t, text, source.Options{Columns: map[string]string{"colour": "Von"}}), `"colour" is not a field`)
}

func TestMalformedRowsAreCountedAndReported(t *testing.T) {
	corruptRow := func(old, replacement string) string { return strings.Replace(awsRow, old, replacement, 1) }
	rows := corruptRow("10.0.0.5", "10.0.0.500") + corruptRow("40000", "70000") + corruptRow(" 7 ", " -7 ") + corruptRow("1790000000", "noon") + corruptRow(" OK", "") + corruptRow("10.0.0.5", "-")
	readResult := readText(t, awsHeader+awsRow+rows+strings.Repeat(awsRow, 5), source.Options{})
	if readResult.Err != nil {
		t.Fatal(readResult.Err)
	}
	expectEqual(t, "skipped", readResult.Skipped, map[string]uint64{
		"bad address": 1, "bad port": 1, "bad number": 1, "bad time": 1, "wrong number of fields": 1, "no address": 1,
	})
	expectEqual(t, "lines", readResult.SkippedLines, []int64{3, 4, 5, 6, 7, 8})
	expectEqual(t, "example", readResult.Examples[1], source.MalformedRecord{Line: 4, Reason: "bad port", Field: "srcport", Value: "70000"})
	expectEqual(t, "records", readResult.Records, 6)

	expectError(t, readText(t, awsHeader+awsRow+rows, source.Options{}), "6 of 7 records", "line 3", "srcaddr")
	truncatedResult := readText(t, awsHeader+awsRow+awsRow[:30], source.Options{})
	expectError(t, truncatedResult, "truncated in line 3")
	expectEqual(t, "records before the cut", truncatedResult.Records, 1)
}

func TestEveryTableLineIsCounted(t *testing.T) {
	readResult := readText(t, "id,size,rate\n1,2,3\n# by Sam\nsee above,,\n#N/A,4,5\n2,#DIV/0!,6\n3,7,8\n", source.Options{})
	expectEqual(t, "rows", readResult.Rows, [][]float32{{3, 2}, {5, 4}, {8, 7}})
	expectEqual(t, "skipped", readResult.Skipped, map[string]uint64{"comment": 1, "no values": 1, "bad number": 1})
}

func TestNonTabularInputErrors(t *testing.T) {
	for text, expected := range map[string]string{
		"":                     "empty",
		" \n\n":                "empty",
		"\x00\x01\x02\x03\x04": `no known format starts with "\x01\x02\x03\x04"`, // Leading NUL bytes are skipped.
		"Dear all,\nthe logs, as promised\nBest, Sam\n": `no known format starts with "Dear all,"`,
		"size,rate\n":                                   "no records follow",
		"1,2,7\n4,5,6\n":                                "no known format",
		"<html>\n<p>1, 2</p>\n":                         "no known format",
		strings.Repeat("a,b,", 4500) + "\n":             "limit of 8192 columns",
		cleanTable + strings.Repeat("x", 2<<20) + "\n":  "line 5 is longer than the limit",
		"Jan 2 10:00:01 host sshd[1]: session opened\n": "no known format",
	} {
		expectError(t, readText(t, text, source.Options{}), "input: ", expected)
	}
}

// In concatenated files the header can change anywhere in a block, while later blocks are
// already being parsed.
func TestHeaderChangesMidFile(t *testing.T) {
	var text strings.Builder
	var expected [][]float32
	var lines []int64
	line := int64(0)
	for part, rows := range []int{3, 30000, 1, 50000, 0, 40000, 2} {
		text.WriteString([]string{"size,rate,label\n", "rate,size,label\n", "label,id,size,rate\n"}[part%3])
		line++
		for i := range rows {
			size := i % 1000
			rate := 1000 + part
			fmt.Fprintf(&text, []string{"%[1]d,%[2]d,a\n", "%[2]d,%[1]d,\"a\"\n", "a,7,%[1]d,%[2]d\n"}[part%3], size*3, rate)
			line++
			expected = append(expected, []float32{float32(rate), float32(size * 3)})
			lines = append(lines, line)
		}
	}
	readResult := mustRead(t, "table", text.String(), source.Options{})
	if !slices.EqualFunc(readResult.Rows, expected, slices.Equal) || !slices.EqualFunc(readResult.Flows, lines, func(record flow.Flow, line int64) bool { return record.Line == line }) {
		t.Errorf("%d rows differ from the %d written", len(readResult.Rows), len(expected))
	}
	expectEqual(t, "skipped", readResult.Skipped, map[string]uint64{"repeated header": 6})
	expectEqual(t, "distinct labels", readResult.Names.Labels.Len(), 1)
}

func TestRecordsOutsidePeriodAreNotMalformed(t *testing.T) {
	day := func(number int) time.Time { return time.Date(2024, 3, number, 0, 0, 0, 0, time.UTC) }
	readResult := mustRead(t, "table", cleanTable, source.Options{Since: day(16), Until: day(17)})
	formats := mustRead(t, "table", cleanTable, source.Options{})
	expectEqual(t, "rows", readResult.Rows, formats.Rows[1:2])
	expectEqual(t, "labels", readResult.Labels, []string{"port scan"})
	expectEqual(t, "totals", []uint64{readResult.Records, readResult.Bytes}, []uint64{1, 99})
	expectEqual(t, "skipped", readResult.Skipped, map[string]uint64{"outside --since and --until": 2})
}

func TestRowsDoNotAllocate(t *testing.T) {
	for name, testCase := range map[string]struct{ header, rows string }{
		"zeek": {spacesToTabs("#fields " + zeekNames + "\n"), spacesToTabs(zeekRows)}, "aws": {awsHeader, awsRow + awsNoDataRow}, "kdd": {"", kddRow + ",normal,20\n"},
		"table": {cleanTable, cleanTable[strings.Index(cleanTable, "\n")+1:]}, "argus": {argusLog, argusLog[strings.Index(argusLog, "\n")+1:]},
	} {
		countAllocations := func(repeats int) float64 {
			object := sourcetest.NewObject(name, []byte(testCase.header+strings.Repeat(testCase.rows, repeats)))
			options := source.Options{Formats: registry.All(), Names: new(flow.Names)}
			return testing.AllocsPerRun(1, func() {
				results, err := source.ReadObjects(t.Context(), []source.Object{object}, options, func(*flow.Batch) error { return nil })
				if err != nil || results[0].Err != nil {
					t.Fatal(err, results)
				}
			})
		}
		if extra := countAllocations(22000) - countAllocations(2000); extra > 4000 {
			t.Errorf("%s: 20,000 more repeats of its rows took %v more allocations", name, extra)
		}
	}
}
