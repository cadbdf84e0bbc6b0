package capture

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/netflow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
	"github.com/flowsieve/flowsieve/internal/testutil/sample"
)

func readSample(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(sample.Path(t, "formats/"+name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestSamplesMatchPublishedTotals(t *testing.T) {
	inputs := map[string]string{"pcap": "", "pcapng": "", "netflow": "netflow", "ipfix": "netflow", "sflow": "netflow"}
	checkedCount := 0
	for row := range strings.Lines(string(readSample(t, "expected.tsv"))) {
		cells := strings.Split(strings.ReplaceAll(row, "n/a", "0"), "\t")
		input, isCapture := inputs[filepath.Dir(cells[0])]
		if !isCapture {
			continue
		}
		checkedCount++
		content := readSample(t, cells[0])
		result := sourcetest.Read(t, content, source.Options{Formats: []source.Format{Pcap, Pcapng, netflow.Format}, FormatName: input})
		actual := fmt.Sprint(result.Records, result.Packets, result.Bytes)
		expected := strings.Join(cells[1:4], " ")
		if actual != expected || result.Err != nil || result.MalformedCount > 0 {
			t.Errorf("%s: records, packets and bytes are %s, expected %s; skipped %v, error %v", cells[0], actual, expected, result.Skipped, result.Err)
		}
		if hasHint := strings.Contains(fmt.Sprint(readCapture(t, content).Notes), "--input netflow"); hasHint != (input != "") {
			t.Errorf("%s: suggests --input netflow: %t", cells[0], hasHint)
		}
	}
	if checkedCount == 0 {
		t.Fatal("no captures are listed")
	}
}

func TestFlowsAreIndependentOfSnapLengthAndTimeResolution(t *testing.T) {
	fullCapture := readCapture(t, readSample(t, "pcap/wikipedia.pcap"))
	var packets, bytes uint64
	for _, record := range fullCapture.Flows {
		packets += record.Packets()
		bytes += record.Bytes()
	}
	if len(fullCapture.Flows) != 34 || packets != 126 || bytes != 22896 { // totals reported by Zeek
		t.Errorf("%d flows, %d packets, %d bytes", len(fullCapture.Flows), packets, bytes)
	}
	for _, name := range []string{"pcap/wikipedia-snap96.pcap", "pcap/wikipedia-nanosecond.pcap"} {
		if result := readCapture(t, readSample(t, name)); !cmp.Equal(result.Flows, fullCapture.Flows) || !cmp.Equal(result.Rows, fullCapture.Rows) {
			t.Errorf("%s differs from the full capture", name)
		}
	}
}

func TestClientsMatchZeek(t *testing.T) {
	var actual, expected []string
	for _, record := range readCapture(t, readSample(t, "pcap/wikipedia.pcap")).Flows {
		actual = append(actual, fmt.Sprintf("%s %d %s %d", record.Src, record.SrcPort, record.Dst, record.DstPort))
	}
	for row := range strings.Lines(string(readSample(t, "zeek/wikipedia.conn.log"))) {
		if !strings.HasPrefix(row, "#") {
			expected = append(expected, strings.Join(strings.Split(row, "\t")[2:6], " "))
		}
	}
	slices.Sort(actual)
	slices.Sort(expected)
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Error(diff)
	}
}

// tupleTotals maps each directed five-tuple to its packet and IP byte counts.
type tupleTotals map[string][2]uint64

func (s tupleTotals) add(proto flow.Proto, src, dst netip.AddrPort, packets, bytes uint64) {
	if key := fmt.Sprint(proto, " ", src, " > ", dst); packets > 0 {
		s[key] = [2]uint64{s[key][0] + packets, s[key][1] + bytes}
	}
}

func TestTupleTotalsMatchTshark(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(sample.Path(t, "formats"), "pcap*", "*"))
	frames := runTshark(t, paths)
	for _, path := range paths {
		name := filepath.Base(filepath.Dir(path)) + "/" + filepath.Base(path)
		result := readCapture(t, readSample(t, name))
		actual := tupleTotals{}
		for _, record := range result.Flows {
			src := netip.AddrPortFrom(record.Src.IP(), record.SrcPort)
			dst := netip.AddrPortFrom(record.Dst.IP(), record.DstPort)
			actual.add(record.Proto, src, dst, record.SrcPackets, record.SrcBytes)
			actual.add(record.Proto, dst, src, record.DstPackets, record.DstBytes)
		}
		if result.Records > uint64(len(frames)) {
			t.Fatalf("%s has %d frames, but tshark has only %d more", name, result.Records, len(frames))
		}
		if diff := cmp.Diff(sumTsharkFrames(frames[:result.Records]), actual); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		frames = frames[result.Records:]
	}
	if len(frames) > 0 {
		t.Errorf("tshark found %d more frames", len(frames))
	}
}

var tsharkFields = strings.Fields(`frame.protocols ip.src ip.dst ip.len ip.proto ip.id ip.frag_offset
	ipv6.src ipv6.dst ipv6.plen ipv6.nxt ipv6.hopopts.nxt ipv6.fraghdr.nxt ipv6.fraghdr.ident ipv6.fraghdr.offset
	tcp.srcport tcp.dstport udp.srcport udp.dstport`)

// runTshark returns one row of tsharkFields per frame in paths. It merges the files first,
// because tshark's startup time dominates.
func runTshark(t *testing.T, paths []string) []string {
	t.Helper()
	if _, err := exec.LookPath("tshark"); err != nil {
		t.Skip("tshark is not installed")
	}
	path := filepath.Join(t.TempDir(), "all.pcapng")
	if output, err := exec.CommandContext(t.Context(), "mergecap", append([]string{"-a", "-I", "none", "-w", path}, paths...)...).CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	// Custom blocks have no encapsulation type. Disabling the ICMP dissectors excludes the packets
	// embedded in ICMP errors.
	args := strings.Fields("-n -Y frame.encap_type -T fields -o ip.defragment:false -o ipv6.defragment:false --disable-protocol icmp --disable-protocol icmpv6")
	for _, field := range tsharkFields {
		args = append(args, "-e", field)
	}
	output, err := exec.CommandContext(t.Context(), "tshark", append(args, "-E", "occurrence=l", "-r", path)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return slices.Collect(strings.Lines(string(output)))
}

// sumTsharkFrames sums the innermost IP packet of each frame.
func sumTsharkFrames(frames []string) tupleTotals {
	total := tupleTotals{}
	firstFragments := map[string][2]uint64{}
	for _, row := range frames {
		cells := strings.Split(strings.TrimSuffix(row, "\n"), "\t")
		fieldText := func(field string) string { return cells[slices.Index(tsharkFields, field)] }
		parseField := func(fields ...string) uint64 { // uses the first field that is present
			for _, field := range fields {
				if value, err := strconv.ParseUint(fieldText(field), 0, 64); err == nil {
					return value
				}
			}
			return 0
		}
		network := ""
		for layer := range strings.SplitSeq(fieldText("frame.protocols"), ":") {
			if layer == "ip" || layer == "ipv6" || layer == "arp" {
				network = layer
			}
		}
		proto := flow.Proto(parseField("ip.proto"))
		length := parseField("ip.len")
		id := parseField("ip.id")
		offset := parseField("ip.frag_offset")
		if network == "ipv6" {
			proto = flow.Proto(parseField("ipv6.fraghdr.nxt", "ipv6.hopopts.nxt", "ipv6.nxt"))
			length = 40 + parseField("ipv6.plen")
			id = parseField("ipv6.fraghdr.ident")
			offset = parseField("ipv6.fraghdr.offset")
		} else if network != "ip" {
			continue
		}
		src := netip.MustParseAddr(fieldText(network + ".src"))
		dst := netip.MustParseAddr(fieldText(network + ".dst"))
		datagram := fmt.Sprint(src, dst, id)
		if offset == 0 && (proto == flow.TCP || proto == flow.UDP) {
			firstFragments[datagram] = [2]uint64{parseField(proto.String() + ".srcport"), parseField(proto.String() + ".dstport")}
		} else if offset == 0 {
			delete(firstFragments, datagram)
		}
		ports := firstFragments[datagram]
		total.add(proto, netip.AddrPortFrom(src, uint16(ports[0])), netip.AddrPortFrom(dst, uint16(ports[1])), 1, length)
	}
	return total
}
