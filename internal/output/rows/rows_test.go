package rows

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/cicflow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
)

const allTraits = flow.HasTime | flow.HasDuration | flow.HasAddrs | flow.HasPorts | flow.HasProto | flow.HasPackets |
	flow.HasBytes | flow.HasFlags

// newSampleBatch returns a complete flow, a unidirectional record and a record without fields.
func newSampleBatch() (*flow.Batch, *flow.Names) {
	names := new(flow.Names)
	start := time.Date(2026, 1, 5, 9, 12, 0, 0, time.UTC).UnixNano()
	asset := names.Assets.Add(flow.Asset{
		Account: "011122223333", VPC: "vpc-1", Instance: "i-1", Interface: "eni-1", Workload: "=web",
	})
	file := names.Files.Add(`a,"b".log`)
	completeFlow := flow.Flow{
		Start: start, End: start + 1_250_000_000, Traits: allTraits, File: file, Line: 7, Observer: asset, DstAsset: asset,
		Src: flow.AddrFrom4([4]byte{203, 0, 113, 9}), Dst: flow.AddrFrom(netip.MustParseAddr("fd00::1")),
		SrcPort: 50000, DstPort: 22,
		Proto: flow.TCP, SrcPackets: 3, SrcBytes: 1200, DstPackets: 0, DstBytes: 0, SrcFlags: flow.SYN, Outcome: flow.Unanswered,
	}
	oneWay := flow.Flow{Traits: flow.HasPackets | flow.OneWay, SrcPackets: 2, Sampling: 1000, File: file, Line: 8}
	return &flow.Batch{
		Flows:  []flow.Flow{completeFlow, oneWay, {File: file, Line: 9}},
		Labels: []flow.LabelID{names.Labels.Add("-1"), 0, names.Labels.Add("Web Attack")},
	}, names
}

func encodeBatches(t testing.TB, name string, names *flow.Names, batches ...*flow.Batch) []byte {
	t.Helper()
	format, err := LookupFormat(name)
	if err != nil {
		t.Fatal(err)
	}
	var output bytes.Buffer
	writer := format.New(&output, names)
	for _, batch := range batches {
		if err := writer.Write(batch); err != nil {
			t.Fatal(err)
		}
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	return output.Bytes()
}

const (
	flowHeader = "start,end,src,sport,dst,dport,proto,packets,bytes,src_packets,src_bytes,dst_packets,dst_bytes,duration," +
		"src_flags,dst_flags,outcome,byte_layer,sampling,account,vpc,instance,interface,src_instance,src_workload,dst_instance,dst_workload"
	fullRow = "2026-01-05T09:12:00Z,2026-01-05T09:12:01.250Z,203.0.113.9,50000,fd00::1,22,tcp,3,1200,3,1200,0,0,1.25," +
		"2,0,unanswered,ip,1,011122223333,vpc-1,i-1,eni-1,,,i-1,'=web"
)

func TestCSVOutput(t *testing.T) {
	batch, names := newSampleBatch()
	expected := flowHeader + ",file,line,label,domain,asn,country\n" +
		fullRow + `,"a,""b"".log",7,-1,,,` + "\n" +
		`,,,,,,,2,,2,,,,,,,,,1000,,,,,,,,,"a,""b"".log",8,,,,` + "\n" +
		`,,,,,,,,,,,,,,,,,,1,,,,,,,,,"a,""b"".log",9,Web Attack,,,` + "\n"
	if diff := cmp.Diff(expected, string(encodeBatches(t, "CSV", names, batch))); diff != "" {
		t.Error(diff)
	}
}

func TestJSONAndParquetAgree(t *testing.T) {
	batch, names := newSampleBatch()
	text := encodeBatches(t, "json", names, batch)
	expected := `{"packets":2,"src_packets":2,"sampling":1000,"file":"a,\"b\".log","line":8}` + "\n"
	if !bytes.Contains(text, []byte(expected)) {
		t.Errorf("expected %s in:\n%s", expected, text)
	}
	reader := parquet.NewReader(bytes.NewReader(encodeBatches(t, "parquet", names, batch)))
	fields := reader.Schema().Fields()
	if first := fields[0].Name(); first != "start" {
		t.Errorf("first column = %s, expected start", first)
	}
	for line := range bytes.Lines(text) {
		var object map[string]any
		if err := json.Unmarshal(line, &object); err != nil {
			t.Fatal(err)
		}
		expected := make(map[string]string)
		actual := make(map[string]string)
		for name, value := range object {
			expected[name] = fmt.Sprint(value)
			if timestamp, err := time.Parse(time.RFC3339, expected[name]); err == nil {
				expected[name] = fmt.Sprint(timestamp.UnixMicro())
			}
		}
		row := make([]parquet.Row, 1)
		if rowCount, err := reader.ReadRows(row); rowCount != 1 {
			t.Fatal(err)
		}
		for i, value := range row[0] {
			if !value.IsNull() {
				actual[fields[i].Name()] = value.String()
			}
		}
		if diff := cmp.Diff(expected, actual); diff != "" {
			t.Error(diff)
		}
	}
}

func TestParquetContainsAllRows(t *testing.T) {
	batch, names := generateFlows(rowsPerRowGroup/2 + 7)
	for _, batches := range [][]*flow.Batch{nil, {batch, batch}} {
		content := encodeBatches(t, "parquet", names, batches...)
		type row struct {
			Src  string `parquet:"src,optional"`
			Line int64  `parquet:"line,optional"`
		}
		actual, err := parquet.Read[row](bytes.NewReader(content), int64(len(content)))
		if err != nil || len(actual) != len(batches)*len(batch.Flows) {
			t.Fatalf("unexpected row count %d or error %v", len(actual), err)
		}
		for i, actualRow := range actual {
			if flowRecord := &batch.Flows[i%len(batch.Flows)]; actualRow != (row{flowRecord.Src.String(), flowRecord.Line}) {
				t.Fatalf("unexpected row %d: %+v", i, actualRow)
			}
		}
	}
}

func TestEvidenceAndScores(t *testing.T) {
	batch, names := newSampleBatch()
	var output strings.Builder
	evidence := NewEvidenceWriter(&output, names)
	scores := NewScoreWriter(&output, names)
	stdin := names.Files.Add("-")
	err := errors.Join(
		evidence.Write(&incident.Incident{ID: "ab12", Severity: finding.High, Kind: finding.Sweep}, &batch.Flows[0]),
		evidence.Close(),
		scores.Write(stdin, 2, Score{Value: -0.25, Class: "benign"}), scores.WriteSkipped(stdin, 3),
		scores.Write(stdin, 4, Score{Value: float32(math.Inf(1)), Alert: true, Class: "@bot", Cluster: 2}), scores.Close())
	expected := "incident,severity,kind,file,line," + flowHeader + ",domain,asn,country\n" + `ab12,high,sweep,"a,""b"".log",7,` + fullRow + ",,,\n" +
		"file,line,score,alert,class,cluster\n-,2,-0.25,0,benign,\n-,3,,,,\n-,4,3.4028235e+38,1,'@bot,2\n"
	if diff := cmp.Diff(expected, output.String()); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestCSVCellsEscapeFormulas(t *testing.T) {
	for text, expected := range map[string]string{
		"=1+1": "'=1+1", "+cmd|a": "'+cmd|a", "-2+3": "'-2+3", "@SUM(A1)": "'@SUM(A1)", "\u00a0=1": "'\u00a0=1", "＝1": "'＝1",
		"\t=1": `\t=1`, "a\r\n=1": `a\r\n=1`, `a;"=1`: `a;'"=1`, `=A("x","y")`: `'=A("x","y")`,
		"-12.5": "-12.5", "-1e-3": "-1e-3", "+7": "+7", "a-b=c": "a-b=c",
	} {
		if row, err := csv.NewReader(bytes.NewReader(encodeCSVCell(text))).Read(); err != nil || len(row) != 1 ||
			row[0] != expected {
			t.Errorf("encodeCSVCell(%q) decodes to %q, %v; expected %q", text, row, err, expected)
		}
	}
}

func TestFormattersMatchStandardLibrary(t *testing.T) {
	var formatter timeFormatter
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.Uint64().Draw(t, "count")
		if actual := string(appendUint([]byte("x"), number)); actual != "x"+strconv.FormatUint(number, 10) {
			t.Errorf("appendUint returned %s", actual)
		}
		nanos := rapid.Int64().Draw(t, "time")
		if timestamp, err := time.Parse(time.RFC3339, string(formatter.appendTime(nil, nanos))); err != nil ||
			timestamp.UnixNano() != nanos {
			t.Errorf("appendTime output parses to %v, %v", timestamp, err)
		}
		for _, addr := range []flow.Addr{
			flow.AddrFrom4(rapid.Make[[4]byte]().Draw(t, "v4")), rapid.Make[flow.Addr]().Draw(t, "v6"),
		} {
			if actual := string(appendAddress(nil, &addr)); actual != addr.String() {
				t.Errorf("appendAddress returned %s", actual)
			}
		}
		value := rapid.Float32().Draw(t, "float")
		if actual, err := strconv.ParseFloat(string(appendFloat(nil, value)), 32); err != nil || float32(actual) != value {
			t.Errorf("appendFloat output parses to %v, %v", actual, err)
		}
	})
}

type failingWriter struct{}

func (failingWriter) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestWriteErrorsArePropagated(t *testing.T) {
	batch, names := generateFlows(3)
	addCICFeatures(batch, cicflow.NativeMeter)
	for _, format := range ListFormats() {
		writer := format.New(failingWriter{}, names)
		if err := errors.Join(writer.Write(batch), writer.Close()); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("%s: err = %v, expected io.ErrShortWrite", format.Name, err)
		}
	}
}

func generateFlows(flowCount int) (*flow.Batch, *flow.Names) {
	samples, names := newSampleBatch()
	rng := rand.New(rand.NewPCG(1, 2))
	batch := new(flow.Batch)
	for i := range flowCount {
		flowRecord := samples.Flows[0]
		flowRecord.Line = int64(i + 1)
		flowRecord.SrcPort = uint16(rng.Uint32())
		flowRecord.SrcBytes = rng.Uint64N(1 << rng.UintN(24))
		flowRecord.Start += rng.Int64N(3600e6) * 1000
		flowRecord.End = flowRecord.Start + rng.Int64N(60e6)*1000
		flowRecord.Src, flowRecord.Dst = flow.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}),
			flow.AddrFrom4([4]byte{198, 51, 100, byte(rng.Uint32())})
		batch.Flows = append(batch.Flows, flowRecord)
	}
	return batch, names
}

func TestTextRowsDoNotAllocate(t *testing.T) {
	batch, names := generateFlows(2000)
	addCICFeatures(batch, cicflow.NativeMeter)
	evidence := NewEvidenceWriter(io.Discard, names)
	scores := NewScoreWriter(io.Discard, names)
	writers := []Writer{newCSVWriter(io.Discard, names), newJSONWriter(io.Discard, names), newCICWriter(io.Discard, names)}
	inc := &incident.Incident{ID: "ab12", Severity: finding.Low, Kind: finding.Sweep}
	allocs := testing.AllocsPerRun(3, func() {
		for _, w := range writers {
			_ = w.Write(batch)
		}
		for i := range batch.Flows {
			_ = evidence.Write(inc, &batch.Flows[i])
			_ = scores.Write(1, int64(i), Score{Value: 0.3, Class: "benign"})
		}
	})
	if allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func BenchmarkWrite(b *testing.B) {
	const rowCount = 4096
	batch, names := generateFlows(rowCount)
	addCICFeatures(batch, cicflow.NativeMeter)
	runBenchmark := func(name string, write func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := write(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rowCount), "ns/row")
		})
	}
	for _, format := range ListFormats() {
		writer := format.New(io.Discard, names)
		runBenchmark(format.Name, func() error { return writer.Write(batch) })
	}
	scores := NewScoreWriter(io.Discard, names)
	runBenchmark("scores", func() (err error) {
		for i := range rowCount {
			err = scores.Write(1, int64(i), Score{Value: float32(i) / 777, Class: "benign"})
		}
		return err
	})
}

func TestCSVRoundTrip(t *testing.T) {
	batch, names := generateFlows(50)
	first := encodeBatches(t, "csv", names, batch)
	actual := sourcetest.Read(t, first, source.Options{Formats: registry.All()})
	for i := range actual.Flows {
		actual.Flows[i].File = actual.Names.Files.Add(names.Files.Get(batch.Flows[i].File))
		actual.Flows[i].Line = batch.Flows[i].Line
	}
	diff := cmp.Diff(string(first), string(encodeBatches(t, "csv", actual.Names, &flow.Batch{Flows: actual.Flows})))
	if diff != "" {
		t.Error(actual.Err, diff)
	}
}
