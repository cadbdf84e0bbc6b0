package capture

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/cicflow"
	"github.com/flowsieve/flowsieve/internal/input/packet/packettest"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
)

const client, server = "10.0.0.1:40000", "10.0.0.2:80"

func readCapture(tb testing.TB, content []byte) *sourcetest.Result {
	tb.Helper()
	return sourcetest.Read(tb, content, source.Options{Formats: []source.Format{Pcap, Pcapng}})
}

func readFrames(t *testing.T, expectedFlowCount int, frames ...[]byte) *sourcetest.Result {
	t.Helper()
	result := readCapture(t, packettest.BuildCapture(frames...))
	if result.Err != nil || len(result.Flows) != expectedFlowCount || result.Records != uint64(len(frames)) {
		t.Fatalf("%d flows from %d frames, expected %d from %d; error %v", len(result.Flows), result.Records, expectedFlowCount, len(frames), result.Err)
	}
	return result
}

func buildClientFrame(flags flow.TCPFlags, payload int) []byte {
	return packettest.BuildTCPFrame(client, server, flags, payload)
}
func buildServerFrame(flags flow.TCPFlags, payload int) []byte {
	return packettest.BuildTCPFrame(server, client, flags, payload)
}

func buildHandshake(laterFrames ...[]byte) [][]byte {
	return append([][]byte{buildClientFrame(flow.SYN, 0), buildServerFrame(flow.SYN|flow.ACK, 0), buildClientFrame(flow.ACK, 0)}, laterFrames...)
}

func TestFeatureEdgeCases(t *testing.T) {
	tests := map[string]struct {
		frames   [][]byte
		expected map[int]float32
	}{
		"padding is no payload": {
			[][]byte{buildClientFrame(flow.ACK, 0)},
			map[int]float32{cicflow.FwdPackets: 1, cicflow.FwdBytes: 0, cicflow.PacketRate: 0, cicflow.ByteRate: 0},
		},
		"a forward bulk": {
			slices.Repeat([][]byte{buildClientFrame(flow.ACK, 100)}, 5),
			map[int]float32{cicflow.FwdBulkBytes: 500, cicflow.FwdBulkPackets: 5, cicflow.FwdBulkRate: 12500, cicflow.BwdBulkBytes: 0},
		},
		"flags of every packet": {
			buildHandshake(slices.Repeat([][]byte{buildClientFrame(flow.PSH|flow.ACK, 10)}, 3)...),
			map[int]float32{cicflow.FwdPSH: 3, cicflow.BwdPSH: 0, cicflow.PSH: 3, cicflow.SYN: 2, cicflow.ACK: 5},
		},
		"the close belongs to its flow": {
			buildHandshake(buildClientFrame(flow.PSH|flow.ACK, 10), buildClientFrame(flow.FIN|flow.ACK, 0), buildServerFrame(flow.ACK, 20), buildServerFrame(flow.FIN|flow.ACK, 0), buildClientFrame(flow.ACK, 0)),
			map[int]float32{cicflow.FwdPackets: 5, cicflow.BwdPackets: 3, cicflow.FIN: 2, cicflow.Duration: 70000, cicflow.DownUpRatio: 0.6},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			result := readFrames(t, 1, test.frames...)
			for column, expected := range test.expected {
				if actual := result.Rows[0][column]; actual != expected {
					t.Errorf("%s is %v, expected %v", result.Schema.Columns[column].Name, actual, expected)
				}
			}
		})
	}
}

func TestUnansweredSYNsAreFlows(t *testing.T) {
	var frames [][]byte
	for i := range 3 {
		frames = append(frames, packettest.BuildTCPFrame(fmt.Sprintf("10.0.1.%d:40000", i), server, flow.SYN, 0))
	}
	result := readFrames(t, 3, frames...)
	for i, record := range result.Flows {
		if record.Line != int64(i+1) || record.SrcBytes != 40 || record.Outcome != flow.Unanswered || record.Start != packettest.Epoch.Add(time.Duration(i)*10*time.Millisecond).UnixNano() {
			t.Errorf("flow %d is %+v", i, record)
		}
	}
	if result.Bytes != 3*60 || !result.IsCapture || result.Schema.Definitions != cicflow.NativeMeter {
		t.Errorf("unexpected result %+v", result.ReadResult)
	}
}

func TestFramesWithoutIPAreSkipped(t *testing.T) {
	arp := packettest.BuildFrame(packettest.NewEthernetLayer(layers.EthernetTypeARP), packettest.NewRawLayer(make([]byte, 28)...))
	result := readFrames(t, 1, arp, buildClientFrame(flow.SYN, 0), arp, buildClientFrame(flow.SYN, 0)[:30])
	if result.Skipped["not IP"] != 2 || result.MalformedCount != 1 || result.Examples[0].Line != 4 || result.Flows[0].Line != 2 {
		t.Errorf("unexpected result %+v", result.ReadResult)
	}
}

func TestLinkTypes(t *testing.T) {
	const linkField, ethernetHeader = 20, 14
	content := packettest.BuildCapture(buildClientFrame(flow.SYN, 10)[ethernetHeader:])
	content[linkField] = 101
	if result := readCapture(t, content); result.Err != nil || len(result.Flows) != 1 {
		t.Errorf("raw IP: %d flows, error %v", len(result.Flows), result.Err)
	}
	content[linkField] = 127
	if result := readCapture(t, content); !strings.Contains(fmt.Sprint(result.Err), "link type 127 (802.11 with radiotap)") {
		t.Errorf("unsupported link type: error %v", result.Err)
	}
}

func TestTruncatedFileKeepsItsFlows(t *testing.T) {
	content := packettest.BuildCapture(buildHandshake()...)
	result := readCapture(t, content[:len(content)-7])
	if !errors.Is(result.Err, source.ErrTruncated) || len(result.Flows) != 1 || result.Flows[0].Packets() != 2 {
		t.Errorf("flows %+v, error %v", result.Flows, result.Err)
	}
}

func TestEvictionsAreReported(t *testing.T) {
	var frames [][]byte
	for i := range 10 {
		frames = append(frames, packettest.BuildUDPFrame(fmt.Sprint("10.0.0.1:", 40000+i), server, nil))
	}
	smallTableFormat := format{name: "pcap", capacity: 4}
	result := sourcetest.Read(t, packettest.BuildCapture(frames...), source.Options{Formats: []source.Format{smallTableFormat}, FormatName: "pcap"})
	if len(result.Flows) != 10 || !strings.Contains(fmt.Sprint(result.Notes), "6 flows were ended early") {
		t.Errorf("%d flows, notes %q", len(result.Flows), result.Notes)
	}
}

// FuzzRead checks that no frame is counted twice, for any file content.
func FuzzRead(f *testing.F) {
	f.Add(packettest.BuildCapture(buildHandshake(buildClientFrame(flow.FIN|flow.ACK, 5), buildServerFrame(flow.RST, 0))...))
	f.Add(packettest.BuildCapture(packettest.BuildFragments(packettest.BuildUDPFrame(client, server, make([]byte, 50)), 7, 24)...))
	f.Fuzz(func(t *testing.T, content []byte) {
		if !bytes.HasPrefix(content, packettest.BuildCapture()[:4]) {
			return
		}
		result := readCapture(t, content)
		var packetCount uint64
		for _, f := range result.Flows {
			packetCount += f.Packets()
		}
		for _, count := range result.Skipped {
			packetCount += count
		}
		if packetCount > result.Records { // non-initial fragments of a tunnelled datagram are neither metered nor skipped
			t.Errorf("%d frames gave %d packets and skips", result.Records, packetCount)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const connections, rounds = 20_000, 10
	var frames [][]byte
	for i := range connections {
		frames = append(frames, packettest.BuildTCPFrame(fmt.Sprintf("10.1.%d.%d:40000", i/250, i%250), server, flow.ACK, i%200))
	}
	content := packettest.BuildCapture(slices.Repeat(frames, rounds)...)
	sourcetest.Benchmark(b, content, source.Options{Formats: []source.Format{Pcap}})
}
