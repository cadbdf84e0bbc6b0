package registry_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

func TestCloudWatchExportFormats(t *testing.T) {
	expected := clearLineNumbers(mustRead(t, "aws", awsRow, source.Options{}).Flows)
	record := strings.TrimSpace(awsRow)
	for name, layout := range map[string]string{
		"the console":         "timestamp,message\n1790000000000,%s\n",
		"Logs Insights":       "\"@timestamp\",\"@message\",\"@log\"\r\n\"2026-09-21 14:13:20.000\",\"%s\",\"0123:flows\"\r\n",
		"get-query-results":   `{"results":[[{"field":"@timestamp","value":"2026-09-21 14:13:20.000"},{"field":"@message","value":"%s"}]],"status":"Complete"}`,
		"--output text":       "EVENTS\t3890\t1790000090000\teni-0a1-all\t%s\t1790000000000\n",
		"tail":                "2026-09-21T14:13:20.000000+00:00 eni-0a1-all %s\n",
		"an old Athena table": "version account interfaceid sourceaddress destinationaddress sourceport destinationport protocol numpackets numbytes starttime endtime action logstatus\n%s\n",
	} {
		expectEqual(t, name, clearLineNumbers(mustRead(t, "aws", fmt.Sprintf(layout, record), source.Options{}).Flows), expected)
	}
	expectError(t, readText(t, "timestamp,message\n1,eni-1 10.0.0.1 10.0.0.2\n", source.Options{}), "--aws-format")
	for _, emptyList := range []string{"[]\n", `{"events": [], "searchedLogStreams": []}`} {
		expectError(t, readText(t, emptyList, source.Options{}), "list is empty")
	}
}

func TestTransitGatewayDefaultFormatWithoutHeader(t *testing.T) {
	readResult := mustRead(t, "aws", "6 TransitGateway 1 tgw-1 tgw-attach-1 1 1 vpc-1 vpc-2 subnet-1 subnet-2 eni-1 eni-2 az1 az1 tgw-attach-2 "+
		"10.0.1.5 10.1.2.6 40000 22 6 10 900 1767603600 1767603659 OK IPv4 0 0 0 0 3 us-east-1 ingress - -\n", source.Options{})
	expectEqual(t, "flows", summarizeFlows(readResult), []string{"1767603600000-1767603659000 10.0.1.5:40000 10.1.2.6:22 tcp 10/900 0/0"})
}

func TestPartialFirstLineIsSkipped(t *testing.T) {
	readResult := readText(t, awsRow[10:]+awsRow+awsRow, source.Options{})
	expectEqual(t, "error, records and skipped lines", fmt.Sprint(readResult.Err, readResult.Records, readResult.SkippedLines), "<nil> 2 [1]")
}

func TestNfdumpAsJSON(t *testing.T) {
	const commonFields = `{"type":"FLOW","first":"2026-01-05T09:00:00.000","last":"2026-01-05T09:00:02.000","in_packets":4,"in_bytes":400,"proto":6,` +
		`"src_port":40000,"dst_port":22,"label":"<none>",`
	readResult := mustRead(t, "nfdump", "["+commonFields+`"src4_addr":"10.0.0.1","dst4_addr":"10.0.0.2"},`+commonFields+`"src6_addr":"fd00::1","dst6_addr":"fd00::2"}]`, source.Options{})
	expectEqual(t, "flows", summarizeFlows(readResult), []string{
		"1767603600000-1767603602000 10.0.0.1:40000 10.0.0.2:22 tcp 4/400 0/0", "1767603600000-1767603602000 fd00::1:40000 fd00::2:22 tcp 4/400 0/0",
	})
	expectEqual(t, "labels", readResult.Labels, []string{"", ""})
}

func TestArgusDefaultColumns(t *testing.T) {
	readResult := mustRead(t, "argus", `StartTime,Flgs,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,TotPkts,TotBytes,State
1767603603.5, e ,tcp,10.0.0.2,80,  <?>,10.0.0.1,50000,2,200,CON
1767603604.5, e ,tcp,10.0.0.1,50001,   ->,10.0.0.2,81,2,120,RST
1767603605.5, e ,tcp,10.0.0.2,80,  <?>,10.0.0.1,8080,2,200,CON
`, source.Options{})
	expectEqual(t, "joined midway", readResult.Flows[0].HasTraits(flow.InferredClient), true)
	expectEqual(t, "a closed port", readResult.Flows[1].Outcome, flow.Refused)
	expectEqual(t, "between two services", readResult.Flows[2].DstPort, 8080)
}

func TestSuricataDrops(t *testing.T) {
	droppedText := strings.NewReplacer(`"pkts_toclient":5`, `"pkts_toclient":0,"action":"drop"`, `"1a"`, `"00"`).Replace(eveFlow)
	expectEqual(t, "outcome", mustRead(t, "suricata", droppedText, source.Options{}).Flows[0].Outcome, flow.Rejected)
}

func TestZeekConnRecordsAfterHead(t *testing.T) {
	const other = `{"_path":"loaded_scripts","ts":1700000000.25,"name":"base/init-bare.zeek"}` + "\n"
	readResult := mustRead(t, "zeek", strings.Repeat(other, source.HeadSize/len(other)+1)+`{"_path":"conn",`+zeekObject[1:], source.Options{})
	expectEqual(t, "flows", summarizeFlows(readResult), summarizeFlows(mustRead(t, "zeek", zeekObject, source.Options{})))
}
