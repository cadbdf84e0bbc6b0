package segment

import (
	"bytes"
	"encoding/base64"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
)

func generateFlows(flowCount int, names *flow.Names) []flow.Flow {
	random := rand.New(rand.NewPCG(1, 1))
	flows := make([]flow.Flow, flowCount)
	for i := range flows {
		flows[i] = flow.Flow{
			Traits: flow.HasTime | flow.HasAddrs | flow.HasBytes, Start: int64(i) * 1e9, End: int64(i) * 2e9, SrcBytes: random.Uint64N(1e6),
			Src: flow.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), Dst: flow.AddrFrom4([4]byte{10, 1, 0, byte(random.IntN(9))}),
			File: names.Files.Add("a.log"),
		}
	}
	return flows
}

func encodeSegment(t testing.TB, flows []flow.Flow, names *flow.Names) []byte {
	t.Helper()
	var content bytes.Buffer
	if err := Write(&content, flows, names, Replacement{}); err != nil {
		t.Fatal(err)
	}
	return content.Bytes()
}

func decodeSegment(t testing.TB, path string, content []byte, names *flow.Names) ([]flow.Flow, error) {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	openedSegment, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer openedSegment.Close()
	return openedSegment.AppendAll(nil, names)
}

func TestColumnsThatAreConstantInSomeBlocksSurvive(t *testing.T) {
	names := new(flow.Names)
	expected := generateFlows(3*RowsPerBlock, names)
	for i := range expected {
		f := &expected[i]
		f.Line = int64(max(i, 2*RowsPerBlock))
		f.SrcScope = flow.Scope(i / RowsPerBlock)
		if i >= RowsPerBlock {
			f.Domain = names.Domains.Add("example.com")
		}
		if i > 2*RowsPerBlock {
			f.Traits |= flow.HasDstPort
			f.DstPort = 22
		}
	}
	expected[5].Sampling = 2
	actual, err := decodeSegment(t, filepath.Join(t.TempDir(), "segment"), encodeSegment(t, expected, names), names)
	if err != nil || !slices.Equal(actual, expected) {
		t.Errorf("decoded %d flows that differ from the %d written; the error is %v", len(actual), len(expected), err)
	}
}

func TestCorruptByteGivesAnErrorOrTheSameFlows(t *testing.T) {
	names := new(flow.Names)
	expected := generateFlows(100, names)
	content := encodeSegment(t, expected, names)
	path := filepath.Join(t.TempDir(), "segment")
	random := rand.New(rand.NewPCG(2, 2))
	trialCount := 500
	if os.Getenv("FLOWSIEVE_LONG") != "" {
		trialCount = 10_000
	}
	for range trialCount {
		offset := random.IntN(len(content))
		corruptContent := slices.Clone(content)
		corruptContent[offset] ^= 1 << random.IntN(8)
		actual, err := decodeSegment(t, path, corruptContent, names)
		if err == nil && !slices.Equal(actual, expected) || err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("with byte %d of %d changed, decoded %d flows and the error is %v", offset, len(content), len(actual), err)
		}
	}
}

// FuzzIndex checks that an index that decodes can be searched.
func FuzzIndex(f *testing.F) {
	flows := generateFlows(3, new(flow.Names))
	order := sortFlows(flows)
	index := Index{Blocks: []Block{newIndexer(order).indexBlock(order.rows, flows)}}
	encodedText, _ := index.encode()
	seed, _ := base64.StdEncoding.DecodeString(encodedText)
	f.Add(seed)
	f.Fuzz(func(_ *testing.T, data []byte) {
		var index Index
		if index.decode(base64.StdEncoding.EncodeToString(data)) != nil {
			return
		}
		for _, block := range index.Blocks {
			block.MayContainAddress("src", netip.MustParsePrefix("10.0.0.1/32"))
			block.MayOverlap("dport", 20, 25)
			block.ListRowIndexes()
		}
	})
}
