package pipeline

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/stitch"
)

func pickRandom[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

// randomLog is an AWS flow log of a small network with a NAT gateway and a transit gateway. Its
// few ports and sizes make legs match by chance, and some interfaces and records are missing.
type randomLog struct {
	random *rand.Rand
	lines  []string
	// hasFlags and hasPacketAddresses select the fields.
	hasFlags, hasPacketAddresses bool
	isUnlogged                   map[string]bool
	recordLossRate, replyRate    float64
}

const natAddress, hopAddress = "10.0.9.1", "10.0.9.2"

var (
	privateAddresses = strings.Fields("10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.4 10.0.1.1 10.0.1.2")
	publicAddresses  = strings.Fields("198.51.100.1 198.51.100.2 203.0.113.1")
)

// exchange is a connection as one interface logs it.
type exchange struct {
	// client and server are the logged addresses, and packetClient and packetServer those in the packets.
	client, server, packetClient, packetServer string
	clientPort, serverPort, protocol           int
	start, size                                int
	hasReply                                   bool
}

func (l *randomLog) addExchange(observer string, isAtClient bool, e exchange) {
	for direction := range 2 {
		if l.isUnlogged[observer] || l.random.Float64() < l.recordLossRate || direction == 1 && !e.hasReply {
			continue
		}
		start := e.start + l.random.IntN(20)
		line := fmt.Sprintln("eni-"+observer, e.client, e.server, e.clientPort, e.serverPort, e.protocol, 5, e.size, start, start+10, "OK")
		if l.hasFlags {
			line += fmt.Sprintln([]int{3, 19}[direction] * min(1, e.size%3))
		}
		if l.hasPacketAddresses {
			line += fmt.Sprintln(e.packetClient, e.packetServer, map[bool]string{true: "egress", false: "ingress"}[isAtClient])
		}
		l.lines = append(l.lines, strings.Join(strings.Fields(line), " "))
		isAtClient = !isAtClient
		e.client, e.server = e.server, e.client
		e.packetClient, e.packetServer = e.packetServer, e.packetClient
		e.clientPort, e.serverPort = e.serverPort, e.clientPort
	}
}

func (l *randomLog) addConnection(kinds []string) {
	random := l.random
	e := exchange{
		client: pickRandom(random, privateAddresses...), server: pickRandom(random, privateAddresses...),
		clientPort: pickRandom(random, 40000+random.IntN(3), 50000+random.IntN(1000), 50000+random.IntN(1000), 123, 41234),
		serverPort: pickRandom(random, 443, 443, 5432, 123, 41234), protocol: pickRandom(random, 6, 6, 6, 17, 1),
		start: 1767571200 + 3600*random.IntN(4) + pickRandom(random, random.IntN(3600), 3600-random.IntN(600), random.IntN(60)),
		size:  1000 + random.IntN(6), hasReply: random.Float64() < l.replyRate,
	}
	kind := pickRandom(random, kinds...)
	switch kind {
	case "outbound", "translated":
		e.server = pickRandom(random, publicAddresses...)
	case "inbound":
		e.client = pickRandom(random, publicAddresses...)
	}
	e.packetClient = e.client
	e.packetServer = e.server
	if slices.Contains(privateAddresses, e.client) {
		l.addExchange(e.client, true, e)
	}
	if slices.Contains(privateAddresses, e.server) {
		l.addExchange(e.server, false, e)
	}
	gateway, hasGateway := map[string]string{"translated": natAddress, "forwarded": hopAddress}[kind]
	if !hasGateway {
		return
	}
	entry := e
	entry.server = gateway
	l.addExchange(gateway, false, entry)
	e.client = gateway
	if kind == "translated" {
		e.packetClient = gateway
		e.clientPort = 1024 + random.IntN(60000)
	}
	l.addExchange(gateway, true, e)
}

func generateLog(random *rand.Rand) string {
	log := randomLog{
		random: random, hasFlags: random.IntN(3) == 0, hasPacketAddresses: random.IntN(4) == 0, isUnlogged: make(map[string]bool),
		recordLossRate: pickRandom(random, 0, 0, 0.02, 0.2), replyRate: pickRandom(random, 1, 0.95, 0.2),
	}
	for range random.IntN(3) {
		log.isUnlogged[pickRandom(random, privateAddresses...)] = true
	}
	kinds := []string{"internal"}
	for range 1 + random.IntN(3) {
		kinds = append(kinds, pickRandom(random, "outbound", "translated", "translated", "inbound", "forwarded"))
	}
	for range 5 + random.IntN(pickRandom(random, 20, 200)) {
		log.addConnection(kinds)
	}
	header := "interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end log-status"
	if log.hasFlags {
		header += " tcp-flags"
	}
	if log.hasPacketAddresses {
		header += " pkt-srcaddr pkt-dstaddr flow-direction"
	}
	return header + "\n" + strings.Join(log.lines, "\n") + "\n"
}

// readSelectedFlows returns the flows of text with an address in networks, or all if that is nil.
func readSelectedFlows(t *testing.T, text string, names *flow.Names, networks []netip.Prefix) (flows []flow.Flow, err error) {
	t.Helper()
	in := Input{Paths: []string{"-"}, Options: source.Options{Stdin: strings.NewReader(text), FormatName: "aws"}}
	_, err = readDistinctFlows(t.Context(), in, names, networks, nil, func(batch *flow.Batch) error {
		flows = append(flows, batch.Flows...)
		return nil
	})
	if err != nil && (!errors.Is(err, stitch.ErrNeedsAllRecords) || flows != nil) {
		t.Fatalf("%v after %d flows", err, len(flows))
	}
	return flows, err
}

// dependentLogs each have flows of 10.0.0.1 that another host's records change, in a way that random
// logs rarely isolate.
var dependentLogs = map[string]string{
	"the host is a gateway whose outer leg is missing": `
		eni-2 10.0.0.2 198.51.100.1 40000 443 6 5 1000
		eni-1 10.0.0.2 10.0.0.1 40000 443 6 5 1000
		eni-1 10.0.0.3 10.0.0.1 40001 22 6 5 1000
		eni-3 10.0.0.3 10.0.0.1 40001 22 6 5 1000
		eni-3 10.0.0.3 10.0.0.2 40002 22 6 5 1000
		eni-2 10.0.0.3 10.0.0.2 40002 22 6 5 1000`,
	"the peer's other clients show that it is the server": `
		eni-1 10.0.0.1 10.0.0.2 123 123 17 1 76
		eni-1 10.0.0.2 10.0.0.1 123 123 17 2 152
		eni-3 10.0.0.3 10.0.0.2 123 123 17 1 76
		eni-3 10.0.0.2 10.0.0.3 123 123 17 1 76`,
	"other hosts show that the log has one direction": `
		eni-1 10.0.0.1 10.0.0.2 40000 53 17 1 76
		eni-3 10.0.0.3 10.0.0.2 40001 443 6 5 9000
		eni-3 10.0.0.3 10.0.0.2 40002 443 6 5 9000
		eni-3 10.0.0.3 10.0.0.2 40003 443 6 5 9000`,
}

func TestSelectionDetectsDependentFlows(t *testing.T) {
	networks := []netip.Prefix{netip.MustParsePrefix("10.0.0.1/32")}
	formatOwnFlows := func(text string) (description string) {
		flows, _ := readSelectedFlows(t, text, new(flow.Names), nil)
		for _, f := range flows {
			if networks[0].Contains(f.Src.IP()) || networks[0].Contains(f.Dst.IP()) {
				description += fmt.Sprintln(f.Src, f.Dst, f.DstPort, f.Outcome)
			}
		}
		return description
	}
	for name, records := range dependentLogs {
		text := "interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end log-status\n"
		ownText := text
		for line := range strings.Lines(strings.TrimSpace(records)) {
			line = strings.TrimSpace(line) + " 1767571200 1767571210 OK\n"
			text += line
			if strings.Contains(line, " 10.0.0.1 ") {
				ownText += line
			}
		}
		if formatOwnFlows(text) == formatOwnFlows(ownText) {
			t.Errorf("%s: the other records change nothing", name)
		}
		if flows, err := readSelectedFlows(t, text, new(flow.Names), networks); err == nil {
			t.Errorf("%s: the selection was accepted with the flows %+v", name, flows)
		}
	}
}

func TestSelectedFlowsEqualFilteredFlows(t *testing.T) {
	seedCount := uint64(60)
	if os.Getenv("FLOWSIEVE_LONG") != "" {
		seedCount = 1500
	}
	var selectionCount, verifiedCount int
	for seed := range seedCount {
		random := rand.New(rand.NewPCG(seed, 20))
		text := generateLog(random)
		names := new(flow.Names)
		allFlows, _ := readSelectedFlows(t, text, names, nil)
		for _, address := range slices.Concat(privateAddresses, publicAddresses[:2], []string{natAddress, hopAddress}) {
			networks := []netip.Prefix{netip.PrefixFrom(netip.MustParseAddr(address), pickRandom(random, 32, 32, 32, 31)).Masked()}
			actual, err := readSelectedFlows(t, text, names, networks)
			expected := slices.DeleteFunc(slices.Clone(allFlows), func(f flow.Flow) bool {
				return !networks[0].Contains(f.Src.IP()) && !networks[0].Contains(f.Dst.IP())
			})
			if err == nil && !slices.Equal(actual, expected) {
				t.Fatalf("seed %d, network %s: got %d flows, expected %d:\n%+v\n%+v", seed, networks[0], len(actual), len(expected), actual, expected)
			}
			selectionCount += min(1, len(expected))
			if err == nil {
				verifiedCount += min(1, len(expected))
			}
		}
	}
	t.Logf("%d of %d selections with flows were verified", verifiedCount, selectionCount)
	if verifiedCount < selectionCount/5 || verifiedCount == selectionCount {
		t.Error("the logs do not exercise both outcomes")
	}
}

// A file can be read again, and standard input is always stitched completely.
func TestSearchOfFileEqualsSearchOfStandardInput(t *testing.T) {
	search := func(expression string, path string, stdin io.Reader) (flows []string, summaryCount int) {
		where, err := filter.Parse(expression, time.Time{})
		if err != nil {
			t.Fatal(err)
		}
		in := Input{Paths: []string{path}, OnReadResults: func([]source.ReadResult) { summaryCount++ }}
		in.Stdin = stdin
		err = ReadFlows(t.Context(), in, Search{Where: where}, new(flow.Names), func(batch *flow.Batch) error {
			for _, f := range batch.Flows {
				flows = append(flows, fmt.Sprint(f.Line, f.Start, f.End, f.Src, f.Dst, f.SrcBytes, f.DstBytes, f.Outcome, f.Traits))
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return flows, summaryCount
	}
	path := filepath.Join(t.TempDir(), "aws.log")
	for seed := range uint64(6) {
		text := generateLog(rand.New(rand.NewPCG(seed, 21)))
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, expression := range []string{
			`host == "10.0.0.1"`, `dst == "198.51.100.1"`, `src == "10.0.0.2" || dport == 443`, `host != "10.0.0.1"`,
			`src in ["10.0.0.0/16"] && dst in ["10.0.1.1", "10.0.0.2/31"] && proto == "tcp"`, `src == "10.0.0.3" || dst == "10.0.0.4"`,
		} {
			actual, summaryCount := search(expression, path, nil)
			expected, _ := search(expression, "-", strings.NewReader(text))
			if !slices.Equal(actual, expected) || summaryCount != 1 {
				t.Errorf("seed %d, %s: got %d flows and %d summaries, expected %d flows", seed, expression, len(actual), summaryCount, len(expected))
			}
		}
	}
}
