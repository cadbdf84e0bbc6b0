package registry_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/table"
)

// The samples describe one connection, or the client's direction of it.
const (
	twoWaySummary = "1767603600000-1767603602000 10.0.0.1:40000 192.0.2.7:443 tcp 6/420 5/1168"
	oneWaySummary = "1767603600000-1767603602000 10.0.0.1:40000 192.0.2.7:443 tcp 6/420 0/0"

	ecsEvent = `{"@timestamp":"2026-01-05T09:00:00.000Z","event":{"duration":2000000000,"type":["connection","end"]},"network":{"transport":"tcp"},` +
		`"source":{"ip":"10.0.0.1","port":40000,"packets":6,"bytes":420},"destination":{"ip":"192.0.2.7","port":443,"packets":5,"bytes":1168}}`
	ocsfEvent = `{"class_uid":4001,"action":"Allowed","start_time":1767603600000,"end_time":1767603602000,"traffic":{"packets":6,"bytes":420},` +
		`"src_endpoint":{"ip":"10.0.0.1","port":40000,"interface_uid":"eni-1","vpc_uid":"vpc-1"},"dst_endpoint":{"ip":"192.0.2.7","port":443},` +
		`"connection_info":{"protocol_num":6,"tcp_flags":3,"direction_id":2}}`
	goFlow2Event = `{"type":"IPFIX","sampling_rate":100,"sampler_address":"10.9.9.9","time_flow_start_ns":1767603600000000000,"as_path":[],` +
		`"time_flow_end_ns":1767603602000000000,"bytes":420,"packets":6,"src_addr":"10.0.0.1","dst_addr":"192.0.2.7","proto":"TCP",` +
		`"src_port":40000,"dst_port":443,"tcp_flags":27}`
	hubbleEvent = `{"flow":{"time":"2026-01-05T09:00:00Z","verdict":"FORWARDED","IP":{"source":"10.0.0.1","destination":"10.0.0.2"},` +
		`"l4":{"TCP":{"source_port":40000,"destination_port":443,"flags":{"SYN":true}}},"Type":"L3_L4","is_reply":false,` +
		`"source":{"namespace":"shop","pod_name":"a-1","workloads":[{"name":"cart","kind":"Deployment"}]},` +
		`"destination":{"namespace":"shop","pod_name":"check-out-6b5b787dc9-ds4j4"}}}`
	fortiGateLine = `date=2026-01-05 time=09:00:02 devname="edge 1" logid="0000000013" type="traffic" subtype="forward" srcip=10.0.0.1 srcport=40000 ` +
		`dstip=192.0.2.7 dstport=443 transport=51000 proto=6 action="close" duration=2 sentbyte=420 rcvdbyte=1168 sentpkt=6 rcvdpkt=5`
	paloAltoLine = `<14>Jan  5 09:00:03 edge 1,2026/01/05 09:00:03,0011,TRAFFIC,end,2561,2026/01/05 09:00:03,10.0.0.1,192.0.2.7,0.0.0.0,0.0.0.0,` +
		`"web, out",,,ssl,vsys1,a,b,e1,e2,fwd,2026/01/05 09:00:03,7,1,40000,443,0,0,0x1c,tcp,allow,1588,420,1168,11,2026/01/05 09:00:00,2,any,0,9,0x0,` +
		`x,y,0,6,5,tcp-fin,0,0`
	splunkTable = "_time,src,src_port,dest,dest_port,transport,action,bytes_in,bytes_out,packets_in,packets_out,duration\n" +
		"2026-01-05T09:00:00.000+0000,10.0.0.1,40000,192.0.2.7,443,tcp,allowed,1168,420,5,6,2\n"
)

func TestEventLogDialects(t *testing.T) {
	for name, test := range map[string]struct{ format, text, expected string }{
		"ECS":       {"ecs", ecsEvent, twoWaySummary},
		"OCSF":      {"ocsf", ocsfEvent, oneWaySummary},
		"GoFlow2":   {"goflow2", goFlow2Event, oneWaySummary},
		"FortiGate": {"fortigate", fortiGateLine, twoWaySummary},
		"FortiGate in another zone": {
			"fortigate", "<189>" + strings.Replace(fortiGateLine, "time=09:00:02", `time=14:30:02 eventtime=1767603602000000000 tz="+0530"`, 1), twoWaySummary,
		},
		"PAN-OS syslog": {"panos", paloAltoLine, twoWaySummary},
		"PAN-OS export": {"panos", "Receive Time,Type,Source address,Destination address,Source Port,Destination Port,IP Protocol,Bytes Sent,Bytes Received," +
			"Start Time,Elapsed Time (sec),Category,pkts_sent,pkts_received\n2026/01/05 09:00:30,TRAFFIC,10.0.0.1,192.0.2.7,40000,443,tcp,420,1168,2026/01/05 09:00:00,2,any,6,5\n",
			twoWaySummary},
		"Splunk CIM":          {"splunk-cim", splunkTable, twoWaySummary},
		"Splunk's data model": {"splunk-cim", strings.Replace(splunkTable, ",", ",All_Traffic.", 11), twoWaySummary},
		"flattened OCSF": {"ocsf", "start_time_dt,end_time_dt,src_endpoint_ip,src_endpoint_port,dst_endpoint_ip,dst_endpoint_port,connection_info_protocol_num," +
			"traffic_packets,traffic_bytes\n2026-01-05 09:00:00,2026-01-05 09:00:02,10.0.0.1,40000,192.0.2.7,443,6,6,420\n", oneWaySummary},
		"pmacct": {"pmacct", `{"ip_src":"10.0.0.1","ip_dst":"192.0.2.7","port_src":40000,"port_dst":443,"ip_proto":"tcp","packets":6,"bytes":420,` +
			`"timestamp_start":"2026-01-05 09:00:00.000000","timestamp_end":"2026-01-05 09:00:02.000000"}`, oneWaySummary},
	} {
		t.Run(name, func(t *testing.T) {
			for _, formatName := range []string{"", test.format} {
				readResult := mustRead(t, test.format, test.text, source.Options{FormatName: formatName})
				expectEqual(t, "flows", summarizeFlows(readResult), []string{test.expected})
				expectEqual(t, "unidirectional", readResult.Flows[0].HasTraits(flow.OneWay), test.expected == oneWaySummary)
				expectEqual(t, "notes and label column", fmt.Sprint(readResult.Notes, readResult.LabelColumn), "[]")
			}
		})
	}
}

func TestBlockingActionsAreRejected(t *testing.T) {
	for _, text := range []string{
		strings.Replace(ecsEvent, `"end"`, `"denied"`, 1), strings.Replace(ocsfEvent, "Allowed", "Denied", 1),
		strings.Replace(hubbleEvent, "FORWARDED", "DROPPED", 1), strings.Replace(fortiGateLine, "close", "deny", 1),
		strings.Replace(paloAltoLine, "allow", "reset-both", 1), strings.Replace(splunkTable, "allowed", "blocked", 1),
		"src=10.0.0.1 dst=10.0.0.2 dpt=22 act=Drop",
	} {
		expectEqual(t, text, readText(t, text, source.Options{}).Flows[0].Outcome, flow.Rejected)
	}
}

func TestOtherEventsAreCounted(t *testing.T) {
	for flowEvent, otherEvent := range map[string]string{
		ecsEvent:      strings.Replace(ecsEvent, `"duration"`, `"dataset":"zeek.dns","duration"`, 1),
		ocsfEvent:     strings.Replace(ocsfEvent, "4001", "4003", 1),
		hubbleEvent:   strings.Replace(hubbleEvent, "L3_L4", "L7", 1),
		fortiGateLine: strings.Replace(fortiGateLine, `"traffic"`, `"utm"`, 1),
		paloAltoLine:  "<14>Jan  5 09:00:03 edge 1,2026/01/05 09:00:03,0011,SYSTEM,general,0,2026/01/05 09:00:03,,general",
	} {
		readResult := readText(t, strings.Join([]string{flowEvent, otherEvent, flowEvent, ""}, "\n"), source.Options{})
		expectEqual(t, otherEvent, fmt.Sprint(readResult.Err, readResult.Records, readResult.Skipped), "<nil> 2 map[event of another type:1]")
	}
}

func TestSamplingRateAndFlags(t *testing.T) {
	record := mustRead(t, "goflow2", goFlow2Event, source.Options{}).Flows[0]
	expectEqual(t, "rate and flags", fmt.Sprint(record.Sampling, record.SrcFlags, record.HasTraits(flow.Sampled|flow.HasFlags)), "100 27 true")
	expectEqual(t, "overridden rate", mustRead(t, "goflow2", goFlow2Event, source.Options{SamplingRate: 7}).Flows[0].Sampling, 7)
}

func TestHubblePodsAndReplies(t *testing.T) {
	reply := strings.NewReplacer("false", "true", `"SYN":true`, `"SYN":true,"ACK":true`).Replace(hubbleEvent)
	// The UDP keys first appear after the head.
	udp := strings.NewReplacer("TCP", "UDP", `,"flags":{"SYN":true}`, "").Replace(hubbleEvent)
	readResult := mustRead(t, "hubble", reply+"\n"+strings.Repeat(hubbleEvent+"\n", source.HeadSize/len(hubbleEvent))+udp, source.Options{})
	record := readResult.Flows[len(readResult.Flows)-1]
	expectEqual(t, "UDP", fmt.Sprint(record.Proto, record.DstPort), "udp 443")
	expectEqual(t, "pods", []flow.Asset{readResult.Names.Assets.Get(record.SrcAsset), readResult.Names.Assets.Get(record.DstAsset)},
		[]flow.Asset{{Instance: "shop/a-1", Workload: "shop/cart"}, {Instance: "shop/check-out-6b5b787dc9-ds4j4", Workload: "shop/check-out"}})
	record = readResult.Flows[0]
	expectEqual(t, "reply", fmt.Sprint(record.Src, record.DstFlags, record.Outcome), "10.0.0.2 18 answered")
}

func buildParquet[Row any](t *testing.T, rows []Row) string {
	t.Helper()
	var file bytes.Buffer
	if err := parquet.Write(&file, rows); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestSecurityLakeParquet(t *testing.T) {
	type endpoint struct {
		IP        string `json:"ip" parquet:"ip,optional"`
		Port      int32  `json:"port" parquet:"port,optional"`
		Interface string `json:"interface_uid" parquet:"interface_uid,optional"`
		VPC       string `json:"vpc_uid" parquet:"vpc_uid,optional"`
	}
	var events [1]struct {
		Start   int64    `json:"start_time" parquet:"start_time_dt,timestamp(millisecond)"`
		End     int64    `json:"end_time" parquet:"end_time_dt,timestamp(millisecond)"`
		Src     endpoint `json:"src_endpoint" parquet:"src_endpoint"`
		Dst     endpoint `json:"dst_endpoint" parquet:"dst_endpoint"`
		Traffic struct{ Packets, Bytes int64 }
		Info    struct {
			Protocol  int32 `json:"protocol_num" parquet:"protocol_num"`
			Flags     int32 `json:"tcp_flags" parquet:"tcp_flags"`
			Direction int32 `json:"direction_id" parquet:"direction_id"`
		} `json:"connection_info" parquet:"connection_info"`
	}
	if err := json.Unmarshal([]byte(ocsfEvent), &events[0]); err != nil {
		t.Fatal(err)
	}
	actual := mustRead(t, "ocsf", buildParquet(t, events[:]), source.Options{}).Flows
	expectEqual(t, "flows", actual, mustRead(t, "ocsf", ocsfEvent, source.Options{}).Flows)
	expectEqual(t, "side and scope", fmt.Sprint(actual[0].Side, actual[0].SrcScope), fmt.Sprint(flow.AtSrc, flow.ScopeOf("", "vpc-1")))
}

func TestParquetTextColumnThatBeginsEmpty(t *testing.T) {
	rows := make([]struct {
		Size    int32
		Service string
	}, 1500)
	rows[1499].Service = "dns"
	readResult := mustRead(t, "table", buildParquet(t, rows), source.Options{})
	column := readResult.Schema.Index("service")
	expectEqual(t, "kind", readResult.Schema.Columns[column].Kind, table.Categorical)
	expectEqual(t, "value", readResult.Rows[1499][column], readResult.Names.Categories.Add("dns"))
}

func TestGenericEventLogs(t *testing.T) {
	const expected = "1767603600000-1767603600000 10.0.0.1:40000 192.0.2.7:443 tcp 0/0 0/0"
	for text, columns := range map[string]map[string]string{
		`{"ts":1767603600,"conn":{"src":{"ip":"10.0.0.1","port":40000},"dst":{"ip":"192.0.2.7","port":443},"proto":"tcp"}}`:            nil,
		`{"ts":1767603600,"von":{"a":"10.0.0.1"},"nach":{"a":"192.0.2.7"},"sport":40000,"dport":443,"proto":6}`:                        {"src": "von.a", "dst": "nach.a"},
		`2026-01-05T09:00:00Z gw kernel: [1.2] IN=eth0 OUT= SRC=10.0.0.1 DST=192.0.2.7 ID=1 DF PROTO=TCP SPT=40000 DPT=443 SYN URGP=0`: nil,
		`CEF:0|V|P|1|2|a b|3|start=Jan 05 2026 09:00:00 src=10.0.0.1 spt=40000 request=/?dst=1 dst=192.0.2.7 dpt=443 proto=TCP`:        nil,
		`time="2026-01-05 09:00:00", von=10.0.0.1, nach=192.0.2.7, sport=40000, dport=443, proto=tcp`:                                  {"src": "von", "dst": "nach"},
	} {
		expectEqual(t, text, summarizeFlows(mustRead(t, "table", text, source.Options{Columns: columns})), []string{expected})
	}
	expectError(t, readText(t, "level=info msg=started port=80 pid=7\n", source.Options{}), "no known format")
}

// buildWrappedLogs returns a log of count records in each kind of wrapper.
func buildWrappedLogs(tb testing.TB, record string, count int) map[string]string {
	tb.Helper()
	quotedBytes, err := json.Marshal(record)
	if err != nil {
		tb.Fatal(err)
	}
	var row strings.Builder
	if err := csv.NewWriter(&row).WriteAll([][]string{{"main", record, "edge"}}); err != nil {
		tb.Fatal(err)
	}
	logs := map[string]string{
		"CSV":     "index,_raw,host\n" + strings.Repeat(row.String(), count),
		"shipper": strings.Repeat(`{"stream":"stdout","log":`+string(quotedBytes)+"}\n", count),
		"Splunk":  strings.Repeat(`{"preview":false,"result":{"host":"edge","_raw":`+string(quotedBytes)+"}}\n", count),
	}
	if strings.HasPrefix(record, "{") {
		hit := `{"_index":"flows","_source":` + record + "}"
		logs["hits"] = strings.Repeat(hit+"\n", count)
		logs["search response"] = `{"took":1,"hits":{"total":{"value":1},"hits":[` + strings.Repeat(hit+",", count-1) + hit + `]},"aggregations":{}}`
		logs["syslog"] = strings.Repeat("Jan  5 09:00:01 edge tool[7]: "+record+"\n", count)
	}
	return logs
}

func TestWrappedLogsEqualUnwrappedOnes(t *testing.T) {
	const count = 20
	for format, record := range map[string]string{
		"aws": strings.TrimSpace(awsRow), "zeek": zeekObject, "suricata": eveFlow, "gcp": gcpEntry, "ecs": ecsEvent, "fortigate": fortiGateLine, "panos": paloAltoLine,
	} {
		record = strings.ReplaceAll(record, "\n", "")
		expected := summarizeFlows(mustRead(t, format, strings.Repeat(record+"\n", count), source.Options{}))
		for wrapper, text := range buildWrappedLogs(t, record, count) {
			t.Run(format+"/"+wrapper, func(t *testing.T) {
				readResult := mustRead(t, format, text, source.Options{})
				expectEqual(t, "flows", summarizeFlows(readResult), expected)
				expectEqual(t, "last line", readResult.Flows[count-1].Line, int64(max(count, strings.Count(text, "\n"))))
			})
		}
	}
}

func TestWrappedLogLongerThanHead(t *testing.T) {
	const count = 2 * source.HeadSize / len(ecsEvent)
	for wrapper, text := range buildWrappedLogs(t, ecsEvent, count) {
		expectEqual(t, wrapper, len(mustRead(t, "ecs", text, source.Options{}).Flows), count)
	}
}

func TestTruncatedWrapperIsAnError(t *testing.T) {
	logs := buildWrappedLogs(t, ecsEvent, 3)
	for _, wrapper := range []string{"CSV", "hits", "search response"} {
		readResult := readText(t, logs[wrapper][:len(logs[wrapper])-100], source.Options{})
		expectError(t, readResult, "truncated")
		expectEqual(t, wrapper, readResult.Records, 2)
	}
}

func TestPseudonymsBecomeHosts(t *testing.T) {
	readResult := mustRead(t, "table", "Date first seen,Proto,Src IP Addr,Src Pt,Dst IP Addr,Dst Pt,Packets,Bytes\n"+
		"2026-01-05 09:00:00,TCP,10.0.0.1,40000,10081_164,443,6,  1.2 M\n"+
		"2026-01-05 09:00:00,ICMP,10081_164,0,EXT_SERVER,3.3,1,60\n"+
		"2026-01-05 09:00:00,UDP,10.0.0.1,40001,DNS,53,1,60\n", source.Options{})
	flows := readResult.Flows
	expectEqual(t, "one address per name", []bool{flows[0].Dst == flows[1].Src, flows[0].Dst == flows[2].Dst}, []bool{true, false})
	expectEqual(t, "name, port and bytes", fmt.Sprint(readResult.Names.Assets.Get(flows[0].DstAsset).Instance, " ", flows[0].DstPort, flows[0].Bytes()), "10081_164 443 1200000")
}

func TestGroupedPortBesideDecimalPoints(t *testing.T) {
	readResult := mustRead(t, "nfdump", "ts;td;sa;da;sp;dp;pr;ipkt;ibyt;cl\n"+
		"2026-01-05 09:00:00;0,000;10.0.0.1;10.0.0.2;43.927;53;UDP;1;1.200;0.000\n"+
		"2026-01-05 09:00:00;0,000;10.0.0.1;10.0.0.2;43.000;53;UDP;1;66;0.000\n", source.Options{})
	expectEqual(t, "ports and bytes", fmt.Sprint(readResult.Flows[0].SrcPort, readResult.Flows[0].SrcBytes, readResult.Flows[1].SrcPort), "43927 1200 43000")
}

func TestWrappedColumnAfterTitleAndCorruptRow(t *testing.T) {
	row := strings.TrimSpace(awsRow) + ",edge\n"
	readResult := readText(t, "Flow report,\n\n_raw,host\n2 corrupt,edge\n"+row+row, source.Options{})
	expectEqual(t, "error, records and skipped records", fmt.Sprint(readResult.Err, readResult.Records, len(readResult.Skipped)), "<nil> 2 1")
}
