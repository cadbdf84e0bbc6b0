package registry_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

// fuzzFormat checks that format yields only valid flows, in line order, and counts each one.
func fuzzFormat(f *testing.F, format string, seeds ...string) {
	f.Helper()
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		readResult := readText(t, text, source.Options{FormatName: format})
		if readResult.File != "input" { // the input is an archive
			return
		}
		if readResult.Records != uint64(len(readResult.Flows)) {
			t.Fatalf("%d flows are counted as %d records", len(readResult.Flows), readResult.Records)
		}
		for i := 1; i < len(readResult.Flows); i++ {
			if readResult.Flows[i].Line <= readResult.Flows[i-1].Line {
				t.Fatalf("line %d follows line %d", readResult.Flows[i].Line, readResult.Flows[i-1].Line)
			}
		}
	})
}

func FuzzJSON(f *testing.F) {
	fuzzFormat(f, "json", zeekObject+"\n"+zeekObject, "[\n"+zeekObject+",{}]", `{"a":1,"label":"x"}{"a":null,"label":"\u00e9"}`)
}

func FuzzGoogleCloud(f *testing.F) {
	fuzzFormat(f, "gcp", gcpEntry+"\n"+gcpEntry, `{"entries":[`+strings.ReplaceAll(gcpEntry, `_sent"`, `_dropped"`)+`],"a":1}`)
}

func FuzzAzure(f *testing.F) {
	const endpoints = "1767603600,10.0.0.1,192.0.2.7,40000,443,"
	fuzzFormat(f, "azure", `{"records":[`+buildVNetRecord(endpoints+"6,O,E,NX,6,420,5,1168")+"]}", buildNSGRecord(1, endpoints+"T,O,A"), buildNSGRecord(2, endpoints+"U,I,D,B,,,,"))
}

func FuzzSuricata(f *testing.F) {
	fuzzFormat(f, "suricata", eveAlert+"\n"+eveFlow, `{"firewall_name":"edge","event":`+eveNetflow+"}")
}

func FuzzCloudWatch(f *testing.F) {
	payload := buildSubscriptionPayload("DATA_MESSAGE", awsRow, awsNoDataRow)
	fuzzFormat(f, "cloudwatch", payload+payload, "timestamp,message\n1,"+awsRow, "EVENTS\t1\t"+awsRow, `{"Records":[{"kinesis":{"data":"`+encodeGzipBase64(f, payload)+`"}}]}`)
}

func FuzzParquet(f *testing.F) {
	uncompressedText, _ := buildAWSParquetAndText(f, 8)
	snappy, _ := buildAWSParquetAndText(f, 8, parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(1))
	fuzzFormat(f, "parquet", uncompressedText, snappy, buildTypedTable(f))
}

func FuzzEventLogs(f *testing.F) {
	fuzzFormat(f, "json", ecsEvent, ocsfEvent, goFlow2Event, hubbleEvent)
}

func FuzzPaloAlto(f *testing.F) { fuzzFormat(f, "panos", paloAltoLine+"\n"+paloAltoLine) }

func FuzzKeyValue(f *testing.F) {
	fuzzFormat(f, "key-value", fortiGateLine, `<1>1 2026-01-05T09:00:00Z src=10.0.0.1 DF dst="10.0.0.2",a='\'',b=`)
}

func FuzzWrapped(f *testing.F) {
	fuzzFormat(f, "wrapped", slices.Sorted(maps.Values(buildWrappedLogs(f, ecsEvent, 2)))...)
}

// FuzzParquetPeriod reaches the statistics and page indexes, which only a period uses.
func FuzzParquetPeriod(f *testing.F) {
	seed, _ := buildAWSParquetAndText(f, 4200, parquet.Compression(&parquet.Zstd), parquet.MaxRowsPerRowGroup(4150))
	f.Add(seed, int64(1790000040))
	f.Add(seed, int64(1790000070))
	f.Fuzz(func(t *testing.T, text string, sinceSeconds int64) {
		readResult := readText(t, text, source.Options{FormatName: "parquet", Since: time.Unix(sinceSeconds, 0)})
		if readResult.File == "input" && readResult.Records != uint64(len(readResult.Flows)) {
			t.Fatalf("%d flows are counted as %d records", len(readResult.Flows), readResult.Records)
		}
	})
}
