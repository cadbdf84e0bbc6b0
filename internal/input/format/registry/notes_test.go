package registry_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

func TestUninterpretedValuesProduceNotes(t *testing.T) {
	const endpoints = "10.0.0.1,10.0.0.2,"
	for text, expected := range map[string]string{
		"src,dst,proto,size\n" + endpoints + "TCP (6),1\n" + endpoints + "IPv6-Frag,1\n":        "",
		"src,dst,proto,size\n" + endpoints + "tcp,1\n" + endpoints + "quic,1\n":                 "not IP protocol names",
		"src,dst,src_bytes,dst_bytes\n" + endpoints + "5,\n":                                    "one side only",
		"src,dst,src_bytes,dst_bytes,bytes\n" + endpoints + "5,,9\n":                            "",
		"src,dst,src_bytes,dst_bytes\n" + endpoints + "5,-1\n":                                  "negative or fractional",
		"src,dst,bytes\n" + endpoints + "5\n":                                                   "no direction",
		"src,dst,dport,size\n" + endpoints + "0.25,1\n":                                         `["dport"] do not contain`,
		"von,nach,size\n" + endpoints + "5\n":                                                   `["von" "nach"] contain addresses`,
		"start,end,size\n1767603600,1767600000,1\n":                                             "end before they start",
		"src,dst,duration\n" + endpoints + "2000000\n":                                          `["duration"] do not contain`,
		"time,size\n1767603600,1\n,2\n":                                                         "have no time",
		"duration,size\n-5,1\n":                                                                 "durations are negative",
		"src,dst,sampling\n" + endpoints + "5000000000\n":                                       "sampling rates are invalid",
		"src,dst,size\n" + endpoints + "1\n10.0.0.1,,2\n":                                       "only one address",
		"time,size\n46027.375,1\n":                                                              "serial dates",
		"time,size\n12.5,1\n46027.375,1\n":                                                      "does not contain dates",
		"time,size\n1.7676E+12,1\n":                                                             "rounded the times",
		"time,size\nJan 5 09:00:01,1\n":                                                         "does not contain dates",
		"StartTime,Proto,SrcAddr,DstAddr,Sport,Dport,TotPkts\n1,tcp," + endpoints + "1,ssh,1\n": "Add `-n`",
	} {
		if notes := strings.Join(readText(t, text, source.Options{}).Notes, " "); !strings.Contains(notes, expected) || expected == "" && notes != "" {
			t.Errorf("the notes on %q are %q, expected %q", text, notes, expected)
		}
	}
}

func TestMissingCounterLeavesOutcomeUnknown(t *testing.T) {
	readResult := mustRead(t, "table", "src_packets,dst_packets,packets\n3,,\n3,0,\n3,,5\n", source.Options{})
	var actual []string
	for _, record := range readResult.Flows {
		actual = append(actual, fmt.Sprint(record.DstPackets, record.Outcome))
	}
	expectEqual(t, "replies", actual, []string{"0 unknown", "0 unanswered", "2 answered"})
}

func TestThousandsSeparatorInCounters(t *testing.T) {
	for _, text := range []string{"dport,bytes\n\"40,000\",\"1,200\"\n", "dport;bytes\n40.000;1.200\n", "dport;bytes\n40,000;1,200\n"} {
		record := mustRead(t, "table", text, source.Options{}).Flows[0]
		expectEqual(t, text, fmt.Sprint(record.DstPort, record.Bytes()), "40000 1200")
	}
}

func TestCompactTimestampIsNotUnixTime(t *testing.T) {
	for _, timestamp := range []string{"202601050900", "20260105090000", "46027.375"} {
		expectEqual(t, timestamp, mustRead(t, "table", "time,size\n"+timestamp+",1\n", source.Options{}).Flows[0].Start, 1767603600e9)
	}
}

func TestZoneAbbreviationRequiresTimeZoneFlag(t *testing.T) {
	const text = "time,size\n2025-10-26 02:30:00 CEST,1\n2025-10-26 02:30:00 CET,2\n"
	expectError(t, readText(t, text, source.Options{}), "line 2", "CEST", "--time-zone")
	parisZone, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	var actual []string
	for _, record := range mustRead(t, "table", text, source.Options{TimeZone: parisZone}).Flows {
		actual = append(actual, time.Unix(0, record.Start).UTC().Format(time.TimeOnly))
	}
	expectEqual(t, "times", actual, []string{"00:30:00", "01:30:00"})
}

func TestGenericUnidirectionalTableIsFlowLog(t *testing.T) {
	const (
		header  = "src_ip,src_port,dst_ip,dst_port,bytes,action\n"
		request = "10.0.0.1,40000,10.0.0.2,9999,100,allow\n"
		reply   = "10.0.0.2,9999,10.0.0.1,40000,900,allow\n"
	)
	for rows, oneWay := range map[string]bool{request + reply: true, request + request: false} {
		readResult := mustRead(t, "table", header+strings.Repeat(rows, 3), source.Options{})
		expectEqual(t, "one-way, and without features", []bool{readResult.Flows[0].HasTraits(flow.OneWay), readResult.Schema == nil}, []bool{oneWay, oneWay})
	}
}
