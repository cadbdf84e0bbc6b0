package registry_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/jsonlog"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
)

const (
	zeekObject = `{"ts":1700000000.25,"uid":"Ca","id.orig_h":"10.0.0.1","id.orig_p":40000,"id.resp_h":"192.0.2.7","id.resp_p":443,` +
		`"proto":"tcp","service":"ssl","duration":1.5,"orig_bytes":100,"resp_bytes":900,"conn_state":"SF","missed_bytes":0,` +
		`"history":"ShADadFf","orig_pkts":6,"orig_ip_bytes":420,"resp_pkts":5,"resp_ip_bytes":1168,"tunnel_parents":["a\"]}"]}`
	gcpEntry = `{"insertId":"a","logName":"projects/p/logs/compute.googleapis.com%2Fvpc_flows","timestamp":"2026-01-05T09:10:00Z",` +
		`"jsonPayload":{"connection":{"src_ip":"10.0.0.1","src_port":40000,"dest_ip":"192.0.2.7","dest_port":443,"protocol":6},` +
		`"start_time":"2026-01-05T09:00:00.5Z","end_time":"2026-01-05T09:00:02Z","packets_sent":"7","bytes_sent":"1776","reporter":"SRC",` +
		`"src_instance":{"project_id":"p","vm_name":"web"},"src_vpc":{"project_id":"p","vpc_name":"default"}}}`
	eveStart = `{"timestamp":"2026-01-05T09:05:00.000000+0000","flow_id":9007199254740993,"src_ip":"10.0.0.1","src_port":40000,` +
		`"dest_ip":"192.0.2.7","dest_port":443,"proto":"TCP",`
	eveTimes = `"start":"2026-01-05T10:00:00.500000+0100","end":"2026-01-05T10:00:02.000000+0100"}`
	eveFlow  = eveStart + `"event_type":"flow","flow":{"pkts_toserver":6,"pkts_toclient":5,"bytes_toserver":420,"bytes_toclient":1168,` +
		eveTimes + `,"tcp":{"tcp_flags_ts":"1b","tcp_flags_tc":"1a"}}`
	eveNetflow = eveStart + `"event_type":"netflow","netflow":{"pkts":6,"bytes":420,` + eveTimes + `,"tcp":{"tcp_flags":"1b"}}`
	eveAlert   = eveStart + `"event_type":"alert","flow":{"pkts_toserver":1,"bytes_toserver":60,` + eveTimes + `}`
)

func buildVNetRecord(tuples ...string) string {
	return `{"macAddress":"0022AA","category":"FlowLogFlowEvent","targetResourceID":"/subscriptions/s/resourceGroups/g/providers/n/virtualNetworks/v",` +
		`"flowRecords":{"flows":[{"flowGroups":[{"rule":"r","flowTuples":["` + strings.Join(tuples, `","`) + `"]}]}]}}`
}

func buildNSGRecord(version int, tuples ...string) string {
	return fmt.Sprintf(`{"category":"NetworkSecurityGroupFlowEvent","resourceId":"/SUBSCRIPTIONS/S/NETWORKSECURITYGROUPS/N",`+
		`"properties":{"Version":%d,"flows":[{"rule":"r","flows":[{"mac":"0022AA","flowTuples":["%s"]}]}]}}`, version, strings.Join(tuples, `","`))
}

func buildSubscriptionPayload(kind string, messages ...string) string {
	var events []string
	for _, message := range messages {
		events = append(events, fmt.Sprintf(`{"id":"1","timestamp":1790000000000,"message":%q}`, strings.TrimSpace(message)))
	}
	return `{"messageType":"` + kind + `","logGroup":"flows","logEvents":[` + strings.Join(events, ",") + `]}`
}

func encodeGzipBase64(tb testing.TB, text string) string {
	tb.Helper()
	return base64.StdEncoding.EncodeToString(sourcetest.Gzip(tb, text))
}

// summarizeFlows formats the times, endpoints and counters of each flow.
func summarizeFlows(readResult *result) (flows []string) {
	for _, record := range readResult.Flows {
		flows = append(flows, fmt.Sprintf("%d-%d %s:%d %s:%d %s %d/%d %d/%d", record.Start/1e6, record.End/1e6,
			record.Src, record.SrcPort, record.Dst, record.DstPort, record.Proto, record.SrcPackets, record.SrcBytes, record.DstPackets, record.DstBytes))
	}
	return flows
}

// The input is large enough to span several reader blocks.
func TestJSONLayoutsYieldEqualFlows(t *testing.T) {
	const count = 1200
	for format, document := range map[string]string{
		"zeek": zeekObject, "gcp": gcpEntry, "suricata": eveFlow, "aws": buildSubscriptionPayload("DATA_MESSAGE", awsRow),
		"azure": buildVNetRecord("1767603600500,10.0.0.1,192.0.2.7,40000,443,6,O,E,NX,6,420,5,1168"),
	} {
		var indentedBuffer bytes.Buffer
		if err := json.Indent(&indentedBuffer, []byte(document), "", "  "); err != nil {
			t.Fatal(err)
		}
		repeatJoined := func(document, separator string) string {
			return strings.Join(slices.Repeat([]string{document}, count), separator)
		}
		expected := slices.Repeat(summarizeFlows(mustRead(t, format, document, source.Options{})), count)
		for layout, text := range map[string]string{
			"lines": repeatJoined(document, "\n") + "\n", "Windows": "\uFEFF" + repeatJoined(document, "\r\n\r\n"), "joined": repeatJoined(document, ""),
			"array": "[" + repeatJoined(document, ",") + "]", "pretty": repeatJoined(indentedBuffer.String(), "\n"), "pretty array": "[\n" + repeatJoined(indentedBuffer.String(), ",\n") + "\n]\n",
		} {
			t.Run(format+"/"+layout, func(t *testing.T) {
				readResult := mustRead(t, format, text, source.Options{})
				if actual := summarizeFlows(readResult); len(actual) != count || !slices.Equal(actual, expected) {
					t.Fatalf("%d flows, expected %d of %s", len(actual), count, expected[0])
				}
				if last := readResult.Flows[count-1].Line; layout == "lines" && last != count {
					t.Errorf("last flow is at line %d", last)
				}
			})
		}
	}
}

func TestZeekAsJSON(t *testing.T) {
	expected := clearLineNumbers(mustRead(t, "zeek", zeekLog, source.Options{}).Flows[:1])
	for _, replacements := range [][]string{
		nil, {"id.", "id_"}, {"1700000000.25", `"2023-11-14T22:13:20.250000Z"`}, {"1700000000.25", "1700000000250"},
		{`"id.orig_h"`, `"id":{"orig_h"`, `"id.`, `"`, `443,`, `443},`},
	} {
		expectEqual(t, fmt.Sprint(replacements), clearLineNumbers(mustRead(t, "zeek", strings.NewReplacer(replacements...).Replace(zeekObject), source.Options{}).Flows), expected)
	}
	const weird = `{"ts":1700000000.25,"uid":"Ca","id.orig_h":"10.0.0.1","id.orig_p":1,"id.resp_h":"10.0.0.2","id.resp_p":53,"proto":"udp","name":"a"}` + "\n"
	expectEqual(t, "beside another log", mustRead(t, "zeek", weird+zeekObject, source.Options{}).Skipped, map[string]uint64{"line of another log": 1})
	if readResult := readText(t, weird+weird, source.Options{}); !errors.Is(readResult.Err, source.ErrNoFlows) {
		t.Errorf("weird.log: %v", readResult.Err)
	}
}

// Zeek omits unset keys, so the head of a log that starts with a scan has no duration or size
// keys.
func TestZeekOptionalKeysAfterHead(t *testing.T) {
	withoutSizes := strings.Replace(zeekObject, `"service":"ssl","duration":1.5,"orig_bytes":100,"resp_bytes":900,`, "", 1) + "\n"
	readResult := mustRead(t, "zeek", strings.Repeat(withoutSizes, source.HeadSize/len(withoutSizes)+1)+zeekObject, source.Options{})
	expectEqual(t, "duration", readResult.Flows[len(readResult.Flows)-1].Duration().Seconds(), 1.5)
}

func TestGoogleCloud(t *testing.T) {
	readResult := mustRead(t, "gcp", gcpEntry+"\n"+`{"insertId":"b","logName":"projects/p/logs/syslog","jsonPayload":{"message":"x"}}`, source.Options{})
	expected := []string{"1767603600500-1767603602000 10.0.0.1:40000 192.0.2.7:443 tcp 7/1776 0/0"}
	expectEqual(t, "flows", summarizeFlows(readResult), expected)
	expectEqual(t, "skipped", readResult.Skipped, map[string]uint64{"entry of another log": 1})
	record := readResult.Flows[0]
	expectEqual(t, "traits", fmt.Sprint(record.Traits, record.Layer, record.Side, record.Sampling), fmt.Sprint(allFieldTraits|flow.OneWay|flow.Sampled, flow.PayloadBytes, flow.AtSrc, 0))
	expectEqual(t, "observer", readResult.Names.Assets.Get(record.Observer), flow.Asset{Account: "p", VPC: "p/default", Instance: "web"})
	for name, text := range map[string]string{
		"numbers": strings.NewReplacer(`"7"`, "7", `"1776"`, "1776.0").Replace(gcpEntry),
		"the API": `{"entries":[` + gcpEntry + `],"nextPageToken":"x"}`,
		"dropped": strings.NewReplacer("_sent", "_dropped", `"reporter"`, `"disposition":"DROPPED","reporter"`).Replace(gcpEntry),
		"CSV": "jsonPayload.bytes_sent,jsonPayload.connection.dest_ip,jsonPayload.connection.dest_port,jsonPayload.connection.protocol," +
			"jsonPayload.connection.src_ip,jsonPayload.connection.src_port,jsonPayload.end_time,jsonPayload.packets_sent,jsonPayload.reporter," +
			"jsonPayload.start_time,timestamp\n1776,192.0.2.7,443,6,10.0.0.1,40000,2026-01-05T09:00:02Z,7,SRC,2026-01-05T09:00:00.5Z,2026-01-05T09:10:00Z\n",
	} {
		readResult := mustRead(t, "gcp", text, source.Options{})
		expectEqual(t, name, summarizeFlows(readResult), expected)
		expectEqual(t, name+" is rejected", readResult.Flows[0].Outcome == flow.Rejected, name == "dropped")
	}
}

func TestAzureTuples(t *testing.T) {
	const endpoints = ",10.0.0.1,192.0.2.7,40000,443,"
	readResult := readText(t, `{"records":[`+strings.Join([]string{
		buildVNetRecord("1767603600500"+endpoints+"6,O,B,NX,0,0,0,0", "1767603601"+endpoints+"6,O,E,NX_HW_NOT_SUPPORTED,6,420,5,1168", "1767603602000"+endpoints+"17,I,D,NX,0,0,0,0"),
		buildNSGRecord(1, "1767603603"+endpoints+"T,O,A"),
		buildNSGRecord(2, "1767603604"+endpoints+"U,I,D,B,,,,", "1767603605"+endpoints+"T,O,A,C,6,420,5,1168", "1767603606"+endpoints+"T"),
	}, ",")+`]}`, source.Options{})
	var actual []string
	for _, record := range readResult.Flows {
		actual = append(actual, fmt.Sprint(record.Start/1e6%1e4, record.Proto, record.Side, record.HasTraits(flow.HasBytes), record.Bytes(), record.HasTraits(flow.Continued), record.Outcome == flow.Rejected))
	}
	expectEqual(t, "time, protocol, side, counted, bytes, continued, rejected", actual, []string{
		"500 tcp 1 false 0 false false", "1000 tcp 1 true 1588 true false", "2000 udp 2 false 0 false true",
		"3000 tcp 1 false 0 false false", "4000 udp 2 false 0 false true", "5000 tcp 1 true 1588 true false",
	})
	expectEqual(t, "skipped", readResult.SkippedLines, []int64{7})
	expectEqual(t, "observer", readResult.Names.Assets.Get(readResult.Flows[0].Observer), flow.Asset{Account: "s", VPC: "s/g/v", Interface: "0022AA"})
}

func TestSuricata(t *testing.T) {
	const endpoints = "1767603600500-1767603602000 10.0.0.1:40000 192.0.2.7:443 tcp "
	readResult := mustRead(t, "suricata", eveAlert+"\n"+eveNetflow+"\n"+eveFlow+"\n", source.Options{})
	expectEqual(t, "with both outputs", summarizeFlows(readResult), []string{endpoints + "6/420 5/1168"})
	expectEqual(t, "skipped", readResult.Skipped, map[string]uint64{"event of another type": 1, "flow that the other output also logs": 1})
	expectEqual(t, "flags", readResult.Flows[0].DstFlags, flow.SYN|flow.PSH|flow.ACK)
	readResult = mustRead(t, "suricata", `{"firewall_name":"edge","event":`+eveNetflow+"}\n", source.Options{})
	expectEqual(t, "from a firewall", summarizeFlows(readResult), []string{endpoints + "6/420 0/0"})
	expectEqual(t, "observer", readResult.Names.Assets.Get(readResult.Flows[0].Observer).Interface, "edge")
	expectError(t, readText(t, eveAlert, source.Options{}), "add `flow`")
}

func TestCloudWatch(t *testing.T) {
	expected := clearLineNumbers(mustRead(t, "aws", awsRow, source.Options{}).Flows)
	payload := buildSubscriptionPayload("DATA_MESSAGE", awsRow, awsNoDataRow)
	for name, text := range map[string]string{
		"Firehose": buildSubscriptionPayload("CONTROL_MESSAGE", "CWL CONTROL MESSAGE: Checking health of destination Firehose.") + payload,
		"Lambda":   `{"awslogs":{"data":"` + encodeGzipBase64(t, payload) + `"}}`,
		"Kinesis":  `{"Records":[{"kinesis":{"data":"` + encodeGzipBase64(t, payload) + `"}}]}`,
		"the CLI":  fmt.Sprintf(`{"events":[{"message":%q,"ingestionTime":1}],"searchedLogStreams":[]}`, awsRow),
	} {
		expectEqual(t, name, clearLineNumbers(mustRead(t, "aws", text, source.Options{}).Flows), expected)
	}
	custom := buildSubscriptionPayload("DATA_MESSAGE", "eni-1 10.0.0.1 10.0.0.2 500")
	expectError(t, readText(t, custom, source.Options{}), "--aws-format")
	expectEqual(t, "bytes", mustRead(t, "aws", custom, source.Options{AWSFormat: "interface-id srcaddr dstaddr bytes"}).Bytes, 500)
	expectError(t, readText(t, `{"awslogs":{"data":"`+encodeGzipBase64(t, strings.Repeat(" ", 11<<20))+`"}}`, source.Options{}), "limit of 10 MiB")
}

func TestMalformedJSON(t *testing.T) {
	line := gcpEntry + "\n"
	for reason, malformedText := range map[string]string{
		"bad JSON":                  gcpEntry[:200],
		"JSON nested over 300 deep": strings.Repeat(`{"a":`, 5000) + "1" + strings.Repeat("}", 5000),
		"JSON with too many values": `{"a":[` + strings.Repeat("[[[[]]]],", 1<<18) + "0]}",
	} {
		readResult := readText(t, line+line+malformedText+"\n"+line, source.Options{})
		expectEqual(t, reason, fmt.Sprint(readResult.Err, readResult.Records, readResult.Skipped, readResult.SkippedLines), fmt.Sprint(nil, 3, map[string]int{reason: 1}, []int{3}))
	}
	for _, truncatedText := range []string{line + line + gcpEntry[:200], "[" + gcpEntry + "," + gcpEntry} {
		if readResult := readText(t, truncatedText, source.Options{}); !errors.Is(readResult.Err, source.ErrTruncated) || readResult.Records != 2 {
			t.Errorf("%d records and %v", readResult.Records, readResult.Err)
		}
	}
	expectError(t, readText(t, line+line+`{"a":"`+strings.Repeat("x", jsonlog.MaxDocumentBytes), source.Options{}), "line 3", "limit of 64 MiB")
	expectError(t, readText(t, `{"name":"x","scripts":{"test":"y"}}`, source.Options{}), "unknown JSON format", "scripts.test")
}
