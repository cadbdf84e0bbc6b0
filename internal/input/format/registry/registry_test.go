package registry_test

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/cicflow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
)

type result = sourcetest.Result

func readText(tb testing.TB, text string, options source.Options) *result {
	tb.Helper()
	options.Formats = registry.All()
	return sourcetest.Read(tb, []byte(text), options)
}

// mustRead reads text, and fails the test unless it has the given format and no malformed rows.
func mustRead(t *testing.T, format, text string, options source.Options) *result {
	t.Helper()
	readResult := readText(t, text, options)
	if readResult.Err != nil || readResult.MalformedCount > 0 || readResult.Format != format {
		t.Fatalf("read as %q with error %v and malformed rows %v", readResult.Format, readResult.Err, readResult.Examples)
	}
	return readResult
}

func expectEqual[T any](t *testing.T, description string, actual, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual, cmp.Comparer(equalOrBothNaN)); diff != "" {
		t.Errorf("%s (-expected +actual):\n%s", description, diff)
	}
}

func expectError(t *testing.T, readResult *result, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if readResult.Err == nil || !strings.Contains(readResult.Err.Error(), part) {
			t.Errorf("the error should mention %q: %v", part, readResult.Err)
		}
	}
}

func equalOrBothNaN(left, right float32) bool {
	return left == right || math.IsNaN(float64(left)) && math.IsNaN(float64(right))
}

func parseAddr(text string) flow.Addr { return flow.AddrFrom(netip.MustParseAddr(text)) }

func listFeatureNames(readResult *result) (names []string) {
	for _, column := range readResult.Schema.Columns {
		names = append(names, column.Name)
	}
	return names
}

const allFieldTraits = flow.HasTime | flow.HasDuration | flow.HasAddrs | flow.HasPorts | flow.HasProto | flow.HasPackets | flow.HasBytes

const (
	zeekNames = "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes conn_state " +
		"local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes tunnel_parents"
	zeekRows = `1700000000.250000 Ca 10.0.0.1 40000 192.0.2.7 443 tcp ssl 1.500000 100 900 SF - - 0 ShADadFf 6 420 5 1168 -
1700000001.000000 Cb 10.0.0.1 40001 192.0.2.7 23 tcp - - - - S0 - - 0 S 1 60 0 0 -
1700000002.000000 Cc 10.0.0.1 40002 192.0.2.7 25 tcp - 0.000100 0 0 REJ - - 0 Sr 1 60 1 40 -
1700000003.000000 Cd fe80::1 135 fe80::2 136 icmp - 0.100000 24 16 OTH - - 0 - 1 72 1 64 -
1700000004.000000 Ce 10.0.0.1 40004 10.0.0.2 4789 udp vxlan 3.000000 424 0 S0 - - 0 D 4 536 0 0 -
1700000005.000000 Cf 10.0.0.1 40005 192.0.2.7 22 tcp - 9.000000 50 50 OTH - - 0 DdA 2 130 1 90 -
`
)

var zeekLog = "#separator \\x09\n" + spacesToTabs("#path conn\n#fields "+zeekNames+"\n"+zeekRows+"#close 2023-11-14-23-00-00\n")

func spacesToTabs(text string) string { return strings.ReplaceAll(text, " ", "\t") }

func TestZeek(t *testing.T) {
	readResult := mustRead(t, "zeek", zeekLog, source.Options{})
	expectEqual(t, "first flow", readResult.Flows[0], flow.Flow{
		Start: 1700000000_250000000, End: 1700000001_750000000, Src: parseAddr("10.0.0.1"), Dst: parseAddr("192.0.2.7"),
		SrcPackets: 6, SrcBytes: 420, DstPackets: 5, DstBytes: 1168, Line: 4, File: 1, SrcPort: 40000, DstPort: 443,
		Traits: allFieldTraits | flow.HasFlags, Proto: flow.TCP, Outcome: flow.Answered,
		SrcFlags: flow.SYN | flow.ACK | flow.PSH | flow.FIN, DstFlags: flow.SYN | flow.ACK | flow.PSH | flow.FIN,
	})
	var actual []string
	for _, record := range readResult.Flows[1:] {
		actual = append(actual, fmt.Sprint(record.Proto, record.DstPort, record.Outcome, record.Duration(), record.HasTraits(flow.Tunnel), record.HasTraits(flow.Continued)))
	}
	expectEqual(t, "the others", actual, []string{
		"tcp 23 unanswered 0s false false", "tcp 25 refused 100µs false false", "icmp6 0 answered 100ms false false",
		"udp 4789 unanswered 3s true false", "tcp 22 answered 9s false true",
	})
	if readResult.Schema != nil || len(readResult.Skipped) > 0 {
		t.Errorf("schema %v, skipped %v", readResult.Schema, readResult.Skipped)
	}
}

func clearLineNumbers(flows []flow.Flow) []flow.Flow {
	flows = slices.Clone(flows)
	for i := range flows {
		flows[i].Line = 0
	}
	return flows
}

func TestZeekFormatVariants(t *testing.T) {
	expected := clearLineNumbers(mustRead(t, "zeek", zeekLog, source.Options{}).Flows)
	plainText := zeekNames + "\n" + zeekRows
	for name, text := range map[string]string{
		"underscores": strings.ReplaceAll(zeekLog, "id.", "id_"),
		"bars":        strings.ReplaceAll(plainText, " ", "|"),
		"commas":      strings.ReplaceAll(strings.ReplaceAll(plainText, " -", " "), " ", ","),
		"no header":   spacesToTabs(zeekRows),
		"ISO times":   strings.ReplaceAll(zeekLog, "170000000", "2023-11-14T22:13:2"),
		"own unset":   "#unset_field\tNIL\n" + strings.Replace(zeekLog, "\t-\t-\t-\t-\tS0", "\t-\tNIL\tNIL\tNIL\tS0", 1),
	} {
		t.Run(name, func(t *testing.T) {
			expectEqual(t, "flows", clearLineNumbers(mustRead(t, "zeek", text, source.Options{}).Flows), expected)
		})
	}
}

func TestZeekLabelsAfterSpaces(t *testing.T) {
	row, _, _ := strings.Cut(spacesToTabs(zeekRows), "\n")
	text := spacesToTabs("#fields "+zeekNames) + "   label   detailed-label\n" + row + "   Benign   -\n" + row + "   Malicious   C&C"
	expectEqual(t, "labels", mustRead(t, "zeek", text, source.Options{}).Labels, []string{"Benign", "Malicious"})
}

func TestOtherZeekLogsYieldNoFlows(t *testing.T) {
	weird := spacesToTabs("#path weird\n#fields ts uid id.orig_h id.orig_p id.resp_h id.resp_p name\n1700000000.0 Ca 10.0.0.1 5353 10.0.0.2 53 a.test\n")
	expectError(t, readText(t, weird, source.Options{}), "Zeek weird log contains no flow records")
	first := mustRead(t, "zeek", weird+zeekLog, source.Options{})
	expectEqual(t, "after another log", fmt.Sprint(first.Records, first.Flows[0].Line, first.Skipped), "6 7 map[line above the header:1]")
	readResult := mustRead(t, "zeek", zeekLog+weird+zeekLog, source.Options{})
	expectEqual(t, "records", readResult.Records, 12)
	expectEqual(t, "skipped", readResult.Skipped, map[string]uint64{"line of another log": 1})
}

const (
	awsHeader    = "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status\n"
	awsRow       = "2 012345678901 eni-0a1 10.0.0.5 203.0.113.9 40000 443 6 7 471 1790000000 1790000030 REJECT OK\n"
	awsNoDataRow = "2 012345678901 eni-0a1 - - - - - - - 1790000000 1790000060 - NODATA\n"
)

func TestAWSDefaultFormat(t *testing.T) {
	skipData := strings.Replace(awsNoDataRow, "NODATA", "SKIPDATA", 1)
	const exportTimePrefix = "2026-09-21T14:13:20.000Z "
	for name, text := range map[string]string{
		"header":     awsHeader + awsNoDataRow + awsRow + skipData,
		"none":       awsNoDataRow + awsRow + skipData,
		"CloudWatch": exportTimePrefix + awsNoDataRow + exportTimePrefix + awsRow + exportTimePrefix + skipData,
		"Athena":     strings.NewReplacer(" ", `","`, "\n", "\"\n\"", "-id", "_id").Replace(`"` + awsHeader + awsNoDataRow + awsRow + skipData),
	} {
		t.Run(name, func(t *testing.T) {
			readResult := mustRead(t, "aws", text, source.Options{})
			expectEqual(t, "flows", clearLineNumbers(readResult.Flows), []flow.Flow{{
				Start: 1790000000e9, End: 1790000030e9, Src: parseAddr("10.0.0.5"), Dst: parseAddr("203.0.113.9"), SrcPackets: 7, SrcBytes: 471,
				File: 1, SrcScope: flow.ScopeOf("012345678901", ""), Observer: 1, SrcPort: 40000, DstPort: 443,
				Traits: allFieldTraits | flow.OneWay | flow.CoarseTime, Proto: flow.TCP, Outcome: flow.Rejected,
			}})
			expectEqual(t, "observer", readResult.Names.Assets.Get(1), flow.Asset{Account: "012345678901", Interface: "eni-0a1"})
			expectEqual(t, "skipped", readResult.Skipped, map[string]uint64{"NODATA": 1, "SKIPDATA": 1})
			if len(readResult.Notes) != 1 || !strings.Contains(readResult.Notes[0], "Coverage gap") {
				t.Errorf("notes: %q", readResult.Notes)
			}
		})
	}
}

func TestAWSCustomFormat(t *testing.T) {
	const (
		fields = "bytes dstaddr flow-direction instance-tag interface-id pkt-dst-aws-service pkt-dstaddr pkt-srcaddr protocol srcaddr tcp-flags vpc-id"
		rows   = "500 52.95.128.1 egress web%20tier eni-1 S3 52.95.128.1 10.0.0.77 6 10.0.0.5 3 vpc-1\n" +
			"600 10.0.0.5 - - eni-1 - 198.51.100.1 - 6 10.0.1.9 2 vpc-1\n"
	)
	expectError(t, readText(t, rows, source.Options{}), "--aws-format")
	expectError(t, readText(t, rows, source.Options{AWSFormat: "${srcaddr} ${dstaddr}"}), "lists 2 fields", "has 12")
	readResult := mustRead(t, "aws", rows, source.Options{AWSFormat: "${" + strings.ReplaceAll(fields, " ", "} ${") + "}"})
	expectEqual(t, "with a header", clearLineNumbers(mustRead(t, "aws", fields+"\n"+rows, source.Options{}).Flows), clearLineNumbers(readResult.Flows))
	first := readResult.Flows[0]
	second := readResult.Flows[1]
	expectEqual(t, "first", fmt.Sprint(first.Src, first.Side, first.SrcFlags, first.SrcScope, first.DstScope),
		fmt.Sprint(parseAddr("10.0.0.77"), flow.AtSrc, flow.SYN|flow.FIN, flow.ScopeOf("", "vpc-1"), 0))
	expectEqual(t, "observer", readResult.Names.Assets.Get(first.Observer), flow.Asset{VPC: "vpc-1", Interface: "eni-1", Tags: "web tier"})
	expectEqual(t, "service", readResult.Names.Assets.Get(first.DstAsset), flow.Asset{Service: "S3"})
	expectEqual(t, "through a NAT gateway", fmt.Sprint(second.Src, second.Dst, second.Side), fmt.Sprint("10.0.1.9 198.51.100.1 ", flow.AtDst))
}

func TestTransitGatewayScopesEachEndpoint(t *testing.T) {
	record := mustRead(t, "aws", "tgw-id tgw-attachment-id tgw-src-vpc-id tgw-dst-vpc-id srcaddr dstaddr bytes flow-direction\n"+
		"tgw-1 tgw-attach-1 vpc-1 vpc-2 10.0.0.1 10.1.0.1 40 ingress\n", source.Options{}).Flows[0]
	expectEqual(t, "scopes", []flow.Scope{record.SrcScope, record.DstScope}, []flow.Scope{flow.ScopeOf("", "vpc-1"), flow.ScopeOf("", "vpc-2")})
	expectEqual(t, "side", record.Side, 0)
}

// buildCICTable returns a table with one row, in which each feature's value is its column index.
func buildCICTable(header []string, extra ...string) string {
	row := make([]string, len(header))
	for i := range row {
		row[i] = fmt.Sprint(i)
	}
	row[0] = "80"
	return strings.Join(slices.Concat(header, extra), ",") + "\n" + strings.Join(row, ",") + strings.Repeat(",x", len(extra)) + "\n"
}

func TestCICFlowMeterBuilds(t *testing.T) {
	upstream := cicflow.HeaderNames(cicflow.BuildUpstream)
	toSnakeCase := strings.NewReplacer(" ", "_", "/", "_")
	for text, build := range map[string]string{
		buildCICTable(cicflow.HeaderNames(cicflow.Build2018), "Label"):                              cicflow.Build2018,
		strings.ToLower(toSnakeCase.Replace(buildCICTable(cicflow.HeaderNames(cicflow.Build2018)))): cicflow.Build2018,
		buildCICTable(upstream, "Flow ID", "Attempted Category"):                                    cicflow.BuildUpstream,
		buildCICTable(upstream, cicflow.MeterColumn):                                                cicflow.NativeMeter,
	} {
		readResult := mustRead(t, "cicflowmeter", text, source.Options{})
		expectEqual(t, "schema", readResult.Schema, cicflow.NewSchema(build))
		expectEqual(t, "last feature", readResult.Rows[0][cicflow.IdleMin], cicflow.IdleMin)
		record := readResult.Flows[0]
		expectEqual(t, "flow", fmt.Sprint(record.Duration(), record.SrcPackets, record.DstPackets, record.SrcBytes, record.DstBytes, record.Layer), "2µs 3 4 5 6 payload")
	}
	correctedResult := mustRead(t, "cicflowmeter", buildCICTable(append(upstream, "ICMP Type")), source.Options{})
	expectEqual(t, "definitions", correctedResult.Schema.Definitions, cicflow.BuildCorrected)
}

func TestCICFlowMeterColumnOrder(t *testing.T) {
	left := mustRead(t, "cicflowmeter", " Destination Port, Flow Duration, Fwd Header Length,Flow Bytes/s, Min Packet Length, Fwd Header Length, Label\n"+
		"80,0,32,Infinity,6,32,Web Attack \x96 XSS\n53,0,8,NaN,7,8,BENIGN\n", source.Options{})
	right := mustRead(t, "cicflowmeter", "Label,Pkt Len Min,Flow Byts/s,Fwd Header Len,Flow Duration,Dst Port\n"+
		"Web Attack \uFFFD XSS,6,inf,32,0,80\nBENIGN,7,,8,0,53\n", source.Options{})
	expectEqual(t, "schema", left.Schema, right.Schema)
	expectEqual(t, "labels", left.Labels, right.Labels)
	expected := [][]float32{{80, 0, float32(math.Inf(1)), 32, 6}, {53, 0, float32(math.NaN()), 8, 7}}
	expectEqual(t, "first table", left.Rows, expected)
	expectEqual(t, "second table", right.Rows, expected)
	expectEqual(t, "has addresses", left.Traits&flow.HasAddrs, 0)
}

func TestCICFlowMeterConnections(t *testing.T) {
	readResult := mustRead(t, "cicflowmeter", `Src IP,Dst IP,Protocol,Timestamp,Tot Fwd Pkts,Tot Bwd Pkts,TotLen Fwd Pkts,TotLen Bwd Pkts,SYN Flag Cnt,PSH Flag Cnt,Init Bwd Win Byts
10.0.0.1,10.0.0.2,6,01/03/2018 10:00:00,1,1,0,0,0,1,0
10.0.0.1,10.0.0.2,6,01/03/2018 10:00:00,4,3,10,20,0,1,200
10.0.0.2,10.0.0.1,6,01/03/2018 10:00:00,2,0,0,0,0,0,-1
8.6.0.1,8.0.6.4,0,10/01/1970 03:04:26,9,0,0,0,0,0,-1
`, source.Options{})
	var actual []string
	for _, record := range readResult.Flows {
		actual = append(actual, fmt.Sprint(record.Outcome, record.HasTraits(flow.Continued), record.HasTraits(flow.HasAddrs), record.HasTraits(flow.HasTime)))
	}
	expectEqual(t, "flows", actual, []string{"refused false true true", "answered false true true", "unknown true true true", "unanswered false false false"})
	expectEqual(t, "month", time.Unix(0, readResult.Flows[0].Start).UTC().Month(), time.March)
}

var kddRow = "2,tcp,http,SF,491,12" + strings.Repeat(",0", 34) + ",0.05"

func TestKDD(t *testing.T) {
	readResult := mustRead(t, "nsl-kdd", kddRow+",normal,20\n", source.Options{})
	service, _ := readResult.Names.Categories.Name(readResult.Rows[0][2])
	expectEqual(t, "row", fmt.Sprintln(len(readResult.Rows[0]), service, readResult.Rows[0][40], readResult.Labels, readResult.DroppedColumns), "41 http 0.05 [normal] [difficulty]\n")

	arff := "% made by hand\n@RELATION 'kdd'\n"
	for _, name := range listFeatureNames(readResult) {
		arff += "@attribute '" + name + "' real\n"
	}
	arff += "@ATTRIBUTE class {'normal', 'anomaly'}\n@data\n% a comment\n" + strings.Replace(kddRow, "http", "'http'", 1) + ",normal\n"
	for _, text := range []string{arff, kddRow + ",normal.\n"} {
		other := mustRead(t, "nsl-kdd", text, source.Options{})
		expectEqual(t, "schema", other.Schema, readResult.Schema)
		expectEqual(t, "rows", other.Rows, readResult.Rows)
		expectEqual(t, "labels", other.Labels, readResult.Labels)
	}
}

const argusLog = `StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes,Label
2020/02/23 10:46:09.500000,2.000000,tcp,10.0.0.1,40000,   ->,10.0.0.2,443,FSPA_FSPA,11,900,300,flow=Normal
2020/02/23 10:46:10.000000,0.000100,tcp,10.0.0.1,40001,   ->,10.0.0.2,23,S_RA,2,120,60,flow=Botnet
2020/02/23 10:46:11.000000,0.000000,icmp,10.0.0.1,0x0008,   ->,10.0.0.2,0x1a2b,ECO,1,98,98,flow=Normal
2020/02/23 10:46:12.000000,0.000000,llc,00:13:7f:4f:8e:f2,66,   ->,01:80:c2:00:00:00,66,INT,3,180,180,flow=Normal
2020/02/23 10:46:13.000000,0.000000,man,0,0,,0,0,STA,0,0,0,
`

const nfdumpLog = `ts,te,td,sa,da,sp,dp,pr,flg,ipkt,ibyt,opkt,obyt,ra
2011-03-18 19:06:08,2011-03-18 19:06:09,    0.750,10.0.0.1,10.0.0.2,43927,80,TCP,...AP.S.,4,660,0,0,192.0.2.1
Summary
flows,bytes,packets,avg_bps,avg_pps,avg_bpp
1,660,4,7040,5,165
`

func TestArgus(t *testing.T) {
	readResult := mustRead(t, "argus", argusLog, source.Options{})
	var actual []string
	for i, record := range readResult.Flows {
		actual = append(actual, fmt.Sprintln(record.Proto, record.DstPort, record.SrcPackets, record.DstPackets, record.SrcBytes, record.DstBytes, record.Outcome, readResult.Labels[i]))
	}
	expectEqual(t, "flows", actual, []string{
		"tcp 443 6 5 300 600 answered flow=Normal\n", "tcp 23 1 1 60 60 refused flow=Botnet\n", "icmp 0 1 0 98 0 unanswered flow=Normal\n",
	})
	expectEqual(t, "totals", []uint64{readResult.Records, readResult.Packets, readResult.Bytes}, []uint64{4, 17, 1298})
	expectEqual(t, "skipped", readResult.Skipped, map[string]uint64{"not IP": 1, "management record": 1})
}

func TestNfdump(t *testing.T) {
	readResult := mustRead(t, "nfdump", nfdumpLog+nfdumpLog, source.Options{TimeZone: time.FixedZone("", 3600)})
	start := time.Date(2011, 3, 18, 18, 6, 8, 0, time.UTC).UnixNano()
	expected := flow.Flow{
		Start: start, End: start + 750e6, Src: parseAddr("10.0.0.1"), Dst: parseAddr("10.0.0.2"), SrcPackets: 4, SrcBytes: 660, File: 1, Observer: 1,
		SrcPort: 43927, DstPort: 80, Traits: allFieldTraits | flow.HasFlags | flow.OneWay, Proto: flow.TCP, SrcFlags: flow.SYN | flow.PSH | flow.ACK,
	}
	expectEqual(t, "flows", clearLineNumbers(readResult.Flows), []flow.Flow{expected, expected})
}

const netFlowTable = `IPV4_SRC_ADDR,L4_SRC_PORT,IPV4_DST_ADDR,L4_DST_PORT,PROTOCOL,IN_BYTES,IN_PKTS,OUT_BYTES,OUT_PKTS,CLIENT_TCP_FLAGS,SERVER_TCP_FLAGS,FLOW_DURATION_MILLISECONDS,DURATION_IN,DURATION_OUT,Label,Attack,Dataset
10.0.0.1,43600,10.0.0.2,80,6,280,2,40,1,2,20,4293498,1469,0,1,DoS,NF-Example
`

func TestNetFlowTable(t *testing.T) {
	readResult := mustRead(t, "nf-table", netFlowTable, source.Options{})
	expectEqual(t, "flow", fmt.Sprint(readResult.Flows[0].Duration(), readResult.Flows[0].Outcome, readResult.Flows[0].SrcBytes, readResult.Labels), "1.469s refused 280 [DoS]")
	expectEqual(t, "dropped", readResult.DroppedColumns, []string{"IPV4_SRC_ADDR", "L4_SRC_PORT", "IPV4_DST_ADDR", "Label", "Dataset"})
}

func TestNativeTableFormat(t *testing.T) {
	readResult := mustRead(t, "flowsieve", `start,end,src,sport,dst,dport,proto,packets,bytes,src_packets,src_bytes,dst_packets,dst_bytes,src_flags,dst_flags,outcome,byte_layer,sampling,vpc,file,line
2026-01-05T09:12:00Z,2026-01-05T09:12:01.5Z,10.0.0.1,40000,192.0.2.7,22,tcp,3,160,2,120,1,40,2,20,refused,frame,100,vpc-1,a.log,7
`, source.Options{})
	start := time.Date(2026, 1, 5, 9, 12, 0, 0, time.UTC).UnixNano()
	expectEqual(t, "flow", readResult.Flows[0], flow.Flow{
		Start: start, End: start + 1500e6, Src: parseAddr("10.0.0.1"), Dst: parseAddr("192.0.2.7"), SrcPackets: 2, SrcBytes: 120, DstPackets: 1, DstBytes: 40,
		Line: 2, File: 1, SrcScope: flow.ScopeOf("", "vpc-1"), Observer: 1, Sampling: 100, SrcPort: 40000, DstPort: 22, Proto: flow.TCP,
		Traits: allFieldTraits | flow.HasFlags | flow.Sampled, SrcFlags: flow.SYN, DstFlags: flow.RST | flow.ACK, Outcome: flow.Refused, Layer: flow.FrameBytes,
	})
}

// FuzzText checks the invariants of sourcetest.Read, and that no line is both used and skipped.
func FuzzText(f *testing.F) {
	for _, seed := range []string{
		zeekLog, awsHeader + awsRow + awsNoDataRow, awsRow, buildCICTable(cicflow.HeaderNames(cicflow.Build2018), "Label"), kddRow + ",normal,20\n",
		argusLog, nfdumpLog, netFlowTable, cleanTable, "@relation a\n@attribute 'x' real\n@attribute class {a,b}\n@data\n1,'a'\n",
		"stime,proto,saddr,sport,daddr,dport,seq,stddev,srate,drate,attack\n1529283982.4,udp,10.0.0.1,138,10.0.0.2,-1,1,0,0,0,1\n",
		"Title\n\n\"a\";b\r\n1,5;\"x\ny\"\r\nb;a\r\nx;2\r\nTotal;3",
	} {
		f.Add(seed, uint8(0))
		f.Add(seed, uint8(len(seed)))
	}
	dialects := registry.Dialects()
	f.Fuzz(func(t *testing.T, text string, dialectSelector uint8) {
		var options source.Options
		if dialectSelector > 0 {
			options.FormatName = dialects[int(dialectSelector)%len(dialects)].Name
		}
		readResult := readText(t, text, options)
		for _, f := range readResult.Flows {
			if _, isSkipped := slices.BinarySearch(readResult.SkippedLines, f.Line); isSkipped && readResult.File == "input" && !readResult.IsCapture {
				t.Fatalf("line %d is both used and skipped", f.Line)
			}
		}
	})
}
