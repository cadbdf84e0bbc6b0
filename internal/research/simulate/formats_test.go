package simulate

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/cicflow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
)

var smallSettings = Settings{
	Seed:      7,
	HostCount: 30,
	Duration:  3 * time.Hour,
	Attacks:   "port-scan:quiet,sweep:quiet,brute-force:quiet,beacon,exfiltration:quiet,lateral-movement",
}

func writeAndRead(t *testing.T, scenario *Scenario, options OutputOptions) *sourcetest.Result {
	t.Helper()
	result := sourcetest.Read(t, writeScenario(t, scenario, options), source.Options{Formats: registry.All()})
	if result.Err != nil || result.MalformedCount > 0 {
		t.Fatalf("%s: %v, with malformed records %v", options.Format, result.Err, result.Examples)
	}
	return result
}

// fiveTuple identifies one direction of a connection.
type fiveTuple struct {
	src, dst                    netip.Addr
	sourcePort, destinationPort uint16
	proto                       flow.Proto
}

type volume struct{ Packets, Bytes uint64 }

type volumes map[fiveTuple]volume

func (v volumes) add(record *flow.Flow) {
	for range 2 {
		if key := (fiveTuple{record.Src.IP(), record.Dst.IP(), record.SrcPort, record.DstPort, record.Proto}); record.SrcPackets > 0 {
			v[key] = volume{v[key].Packets + record.SrcPackets, v[key].Bytes + record.SrcBytes}
		}
		record.Reverse()
	}
}

// sumPlannedVolumes sums the scenario's connections, counting bytes at layer.
func sumPlannedVolumes(scenario *Scenario, layer flow.Layer) (totals volumes, connections int) {
	totals = volumes{}
	var packets packetSchedule
	forEachConnection(scenario, func(connection *conn) {
		packets.loadConnection(connection)
		var sentCounters [2]volume
		for side, counters := range packets.computeTotals() {
			size := [...]int64{
				flow.IPBytes:      counters.bytes,
				flow.PayloadBytes: counters.payload,
				flow.FrameBytes:   counters.bytes + ethernetHeaderSize*counters.packets,
			}[layer]
			sentCounters[side] = volume{uint64(counters.packets), uint64(size)}
		}
		record := flow.Flow{
			Src:        flow.AddrFrom(connection.client.addr.toAddr()),
			Dst:        flow.AddrFrom(connection.server.addr.toAddr()),
			Proto:      connection.proto,
			SrcPackets: sentCounters[0].Packets,
			SrcBytes:   sentCounters[0].Bytes,
			DstPackets: sentCounters[1].Packets,
			DstBytes:   sentCounters[1].Bytes,
		}
		if connection.proto.HasPorts() {
			record.SrcPort = connection.sourcePort
			record.DstPort = connection.destinationPort
		}
		totals.add(&record)
		connections++
	})
	return totals, connections
}

func (v volumes) assertEqual(t *testing.T, expected volumes) {
	t.Helper()
	for key := range expected {
		if v[key] != expected[key] {
			t.Fatalf("%+v: actual %+v, expected %+v", key, v[key], expected[key])
		}
	}
	if len(v) != len(expected) {
		t.Fatalf("actual %d five-tuples, expected %d", len(v), len(expected))
	}
}

func TestBidirectionalFormatsRoundTrip(t *testing.T) {
	scenario := newTestScenario(t, smallSettings)
	for _, format := range []Format{Zeek, CICFlowMeter, Pcap} {
		t.Run(string(format), func(t *testing.T) {
			result := writeAndRead(t, scenario, OutputOptions{Format: format, IncludeLabels: true})
			actual := volumes{}
			first := result.Flows[0].Start
			for i := range result.Flows {
				actual.add(&result.Flows[i])
				first = min(first, result.Flows[i].Start)
			}
			expected, connections := sumPlannedVolumes(scenario, result.Flows[0].Layer)
			actual.assertEqual(t, expected)
			if format != Pcap && len(result.Flows) != connections {
				t.Errorf("%d rows for %d connections", len(result.Flows), connections)
			}
			if delay := time.Unix(0, first).Sub(scenario.start); delay < 0 || delay > time.Minute {
				t.Errorf("the first flow starts %v after the scenario", delay)
			}
			if format == CICFlowMeter && result.Schema.Definitions != cicflow.Build2018 {
				t.Errorf("read as %q", result.Schema.Definitions)
			}
		})
	}
}

// parseTable parses delimited text with a header line.
func parseTable(t *testing.T, text []byte, separator rune) (rows []map[string]string) {
	t.Helper()
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma = separator
	reader.Comment = '#'
	records, err := reader.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, record := range records[1:] {
		row := make(map[string]string, len(record))
		for i, name := range records[0] {
			row[name] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func generateZeekTable(t *testing.T, scenario *Scenario) []map[string]string {
	t.Helper()
	_, text, _ := bytes.Cut(writeScenario(t, scenario, OutputOptions{Format: Zeek, IncludeLabels: true}), []byte("#fields\t"))
	return parseTable(t, text, '\t')
}

// parseNumber parses a cell. An unset cell is 0.
func parseNumber(cell string) float64 {
	value, _ := strconv.ParseFloat(cell, 64)
	return value
}

func TestEveryInterfaceReportsAllItsTraffic(t *testing.T) {
	scenario := newTestScenario(t, smallSettings)
	expected, _ := sumPlannedVolumes(scenario, flow.IPBytes)
	for _, fullFields := range []bool{false, true} {
		result := writeAndRead(t, scenario, OutputOptions{Format: AWS, FullFields: fullFields})
		byInterface := map[string]volumes{}
		for i := range result.Flows {
			id := result.Names.Assets.Get(result.Flows[i].Observer).Interface
			if byInterface[id] == nil {
				byInterface[id] = volumes{}
			}
			byInterface[id].add(&result.Flows[i])
		}
		for _, instance := range scenario.hosts {
			hostVolumes := maps.Clone(expected)
			maps.DeleteFunc(hostVolumes, func(key fiveTuple, _ volume) bool {
				return key.src != instance.addr.toAddr() && key.dst != instance.addr.toAddr()
			})
			if instance.workload != scenario.gateways {
				byInterface[formatAWSID("eni", instance.id)].assertEqual(t, hostVolumes)
			}
		}
	}
}

func TestAWSRecords(t *testing.T) {
	scenario := newTestScenario(t, smallSettings)
	rows := parseTable(t, writeScenario(t, scenario, OutputOptions{Format: AWS, FullFields: true, IncludeLabels: true}), ' ')
	counts := map[string]int{}
	bytesByHop := map[string]float64{}
	latest := 0.0
	truth := scenario.GroundTruth()
	beacon := truth[slices.IndexFunc(truth, func(attack Attack) bool { return attack.Kind == finding.Beacon })]
	roleReplacer := strings.NewReplacer(beacon.Sources[0].String()+" ", "host ", beacon.Gateway.String()+" ", "nat ",
		beacon.Targets[0].String()+" ", "peer ")
	ports := map[string][]string{}
	for _, row := range rows {
		counts[row["action"]]++
		counts[row["log-status"]]++
		counts["flags "+row["tcp-flags"]]++
		start := parseNumber(row["start"])
		end := parseNumber(row["end"])
		if end <= start || end > start+60 || end < latest-7*60 {
			t.Fatalf("invalid timestamps after %.0f: %v", latest, row)
		}
		if end < latest-60 {
			counts["late"]++
		}
		latest = max(latest, end)
		if row["action"] == "REJECT" && row["flow-direction"] != "ingress" {
			t.Fatalf("egress record is rejected: %v", row)
		}
		if row["label"] == string(beacon.Kind) && row["interface-type"] == "nat_gateway" {
			hop := roleReplacer.Replace(row["srcaddr"] + " " + row["dstaddr"] + " " + row["pkt-srcaddr"] + " " + row["pkt-dstaddr"] + " ")
			bytesByHop[hop] += parseNumber(row["bytes"])
			ports[hop] = append(ports[hop], row["srcport"])
		}
	}
	for _, expected := range []string{"ACCEPT", "REJECT", "NODATA", "late", "flags 0", "flags 2", "flags 3", "flags 18", "flags 19"} {
		if counts[expected] == 0 {
			t.Errorf("no record with %s", expected)
		}
	}

	// The four rows of the NAT gateway example in the AWS VPC user guide.
	const hostToGateway, gatewayToPeer = "host nat host peer ", "nat peer nat peer "
	const peerToGateway, gatewayToHost = "peer nat peer nat ", "nat host peer host "
	requestBytes := bytesByHop[hostToGateway]
	responseBytes := bytesByHop[gatewayToHost]
	expectedBytes := map[string]float64{
		hostToGateway: requestBytes, gatewayToPeer: requestBytes, peerToGateway: responseBytes, gatewayToHost: responseBytes,
	}
	if diff := cmp.Diff(expectedBytes, bytesByHop); diff != "" || int64(requestBytes+responseBytes) != beacon.ByteCount {
		t.Errorf("the gateway carried %v of %d bytes:\n%s", bytesByHop, beacon.ByteCount, diff)
	}
	if slices.Contains(ports[gatewayToPeer], ports[hostToGateway][0]) {
		t.Error("the source port is not translated")
	}
}

func TestZeekStatesAndOrder(t *testing.T) {
	// The meaning of each state, from the documentation of Zeek's Conn::Info.
	historyPredicates := map[string]func(history string) bool{
		"S0":  func(history string) bool { return history == "S" || history == "D" },
		"REJ": func(history string) bool { return history == "Sr" },
		"S1": func(history string) bool {
			return strings.HasPrefix(history, "Sh") && !strings.ContainsAny(history, "FfRr")
		},
		"SF": func(history string) bool {
			return history == "Dd" || strings.Contains(history, "F") && strings.Contains(history, "f")
		},
		"RSTO": func(history string) bool { return strings.HasSuffix(history, "R") },
		"OTH":  func(history string) bool { return !strings.ContainsAny(history, "ShFfRr") },
	}
	states := map[string]bool{}
	uids := map[string]bool{}
	latest := 0.0
	for _, row := range generateZeekTable(t, newTestScenario(t, smallSettings)) {
		end := parseNumber(row["ts"]) + parseNumber(row["duration"])
		if end < latest-2e-6 || uids[row["uid"]] || !historyPredicates[row["conn_state"]](row["history"]) {
			t.Fatalf("after %f: %v", latest, row)
		}
		states[row["conn_state"]] = true
		uids[row["uid"]] = true
		latest = end
	}
	if len(states) != len(historyPredicates) {
		t.Errorf("missing connection states; found only %v", states)
	}
}

func TestGroundTruthAndInventoryMatchLog(t *testing.T) {
	scenario := newTestScenario(t, smallSettings)
	var inventory bytes.Buffer
	if err := scenario.WriteInventory(&inventory); err != nil {
		t.Fatal(err)
	}
	validNames := map[string]bool{}
	for _, row := range parseTable(t, inventory.Bytes(), ',') {
		validNames[row["address"]] = strings.HasPrefix(row["name"], row["workload"])
	}
	rows := generateZeekTable(t, scenario)
	truth := scenario.GroundTruth()
	if len(truth) != 6 {
		t.Fatalf("%d attacks", len(truth))
	}
	for _, attack := range truth {
		for _, row := range rows {
			if row["local_orig"] == "T" && !validNames[row["id.orig_h"]] {
				t.Fatalf("not in the inventory: %v", row)
			}
			if row["detailed-label"] != string(attack.Kind) {
				continue
			}
			attack.FlowCount--
			attack.ByteCount -= int64(parseNumber(row["orig_ip_bytes"]) + parseNumber(row["resp_ip_bytes"]))
			timestamp := time.UnixMicro(int64(parseNumber(row["ts"])*1e6 + 0.5))
			if !slices.Contains(attack.Sources, netip.MustParseAddr(row["id.orig_h"])) ||
				!slices.Contains(attack.Targets, netip.MustParseAddr(row["id.resp_h"])) ||
				row["proto"] != "icmp" && !slices.Contains(attack.Ports, uint16(parseNumber(row["id.resp_p"]))) ||
				timestamp.Before(attack.FirstSeen) ||
				timestamp.After(attack.LastSeen) {
				t.Fatalf("%v is not part of %+v", row, attack)
			}
		}
		if attack.FlowCount != 0 || attack.ByteCount != 0 {
			t.Errorf("%s: %d flows and %d bytes are not in the log", attack.Kind, attack.FlowCount, attack.ByteCount)
		}
	}
}

// The flow meter computes the same statistics independently, from the capture.
func TestCICStatisticsMatchTheCapture(t *testing.T) {
	scenario := newTestScenario(t, Settings{HostCount: 30, Duration: 20 * time.Minute, Attacks: "none"})
	writtenResult := writeAndRead(t, scenario, OutputOptions{Format: CICFlowMeter})
	measuredResult := writeAndRead(t, scenario, OutputOptions{Format: Pcap})
	key := func(record *flow.Flow) fiveTuple {
		return fiveTuple{record.Src.IP(), record.Dst.IP(), record.SrcPort, record.DstPort, record.Proto}
	}
	rows := map[fiveTuple][]float32{}
	for i := range measuredResult.Flows {
		rows[key(&measuredResult.Flows[i])] = measuredResult.Rows[i]
	}
	comparedCount := 0
	for i, actual := range writtenResult.Rows {
		record := &writtenResult.Flows[i]
		if !record.Proto.HasPorts() || record.Duration() > 4*time.Second { // the meter splits longer flows
			continue
		}
		comparedCount++
		for column, expected := range rows[key(record)][:cicflow.LengthMin] {
			if column >= cicflow.FwdPSH && column <= cicflow.BwdURG { // a bug of the 2018 build
				continue
			}
			if tolerance := 1e-4*expected + 1e-4; actual[column] < expected-tolerance || actual[column] > expected+tolerance {
				t.Fatalf("%+v: %s is %v, and %v in the capture",
					key(record), writtenResult.Schema.Columns[column].Name, actual[column], expected)
			}
		}
	}
	if comparedCount < 400 {
		t.Errorf("only %d rows compared", comparedCount)
	}
}

func TestCapturePacketsAreValid(t *testing.T) {
	scenario := newTestScenario(t, Settings{HostCount: 30, Duration: 20 * time.Minute, Attacks: "sweep:quiet"})
	reader, err := pcapgo.NewReader(bytes.NewReader(writeScenario(t, scenario, OutputOptions{Format: Pcap})))
	if err != nil {
		t.Fatal(err)
	}
	var latestTime time.Time
	next := map[[2]gopacket.Flow]uint32{}
	ackCount := 0
	for {
		data, info, err := reader.ReadPacketData()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil || info.Timestamp.Before(latestTime) {
			t.Fatalf("at %v after %v: %v", info.Timestamp, latestTime, err)
		}
		latestTime = info.Timestamp
		frame := make([]byte, info.Length)
		copy(frame, data)
		decodedPacket := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.NoCopy)
		ip := decodedPacket.NetworkLayer().(*layers.IPv4)
		if transport, ok := decodedPacket.TransportLayer().(interface {
			SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
		}); ok {
			_ = transport.SetNetworkLayerForChecksum(ip)
		}
		if err, mismatches := decodedPacket.VerifyChecksums(); err != nil || len(mismatches) > 0 ||
			int(ip.Length)+ethernetHeaderSize != info.Length {
			t.Fatalf("%v, %v in %v", err, mismatches, decodedPacket)
		}
		tcp, ok := decodedPacket.TransportLayer().(*layers.TCP)
		if !ok {
			continue
		}
		forward := [2]gopacket.Flow{ip.NetworkFlow(), tcp.TransportFlow()}
		reverse := [2]gopacket.Flow{ip.NetworkFlow().Reverse(), tcp.TransportFlow().Reverse()}
		if expected, isTracked := next[forward]; isTracked && !tcp.SYN && tcp.Seq != expected {
			t.Fatalf("expected sequence number %d in %v", expected, decodedPacket)
		}
		if expected, isTracked := next[reverse]; isTracked && tcp.ACK {
			ackCount++
			if tcp.Ack != expected {
				t.Fatalf("expected an acknowledgement of %d in %v", expected, decodedPacket)
			}
		}
		next[forward] = tcp.Seq + uint32(len(tcp.Payload))
		if tcp.SYN || tcp.FIN {
			next[forward]++
		}
	}
	if ackCount < 5000 {
		t.Errorf("only %d acknowledgements", ackCount)
	}
}
