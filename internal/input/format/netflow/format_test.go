package netflow

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/packet/packettest"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
	"github.com/flowsieve/flowsieve/internal/testutil/sample"
)

var options = source.Options{Formats: []source.Format{Format}, FormatName: "netflow"}

func buildUDPFrame(datagram []byte) []byte {
	return packettest.BuildUDPFrame(exporterAddr.String(), "192.0.2.9:9995", datagram)
}

func TestCaptures(t *testing.T) {
	fragments := packettest.BuildFragments(buildUDPFrame(encodeV5(0, 0, 30)), 1, 560)
	otherFrame := packettest.BuildTCPFrame("10.0.0.1:1", "10.0.0.2:2", flow.SYN, 0)
	for name, test := range map[string]struct {
		content      []byte
		flowCount    int
		expectedText string // in the error, the notes or the skip reasons
	}{
		"among other traffic": {packettest.BuildCapture(otherFrame, buildUDPFrame(encodeV5(0, 0, 2)), buildUDPFrame([]byte("hello"))), 2, reasonNotExport + ":2"},
		"fragments":           {packettest.BuildCapture(fragments[0], buildUDPFrame(encodeV5(0, 0, 1)), fragments[1], fragments[2]), 31, "<nil> [] map[]"},
		"a lost fragment":     {packettest.BuildCapture(fragments[0], fragments[2]), 11, reasonTruncated + ":1 fragment out of order:1"},
		"a snap length":       {packettest.BuildCapture(buildUDPFrame(encodeV5(0, 0, 30))[:200]), 2, "snap length"},
		"no template ever":    {packettest.BuildCapture(buildUDPFrame(encodeIPFIX(encodeDataSet(256, buildTupleFields())))), 0, "capture for longer"},
		"no datagrams":        {packettest.BuildCapture(otherFrame), 0, "without --input netflow"},
		"no capture":          {[]byte("ts,te,td\n"), 0, "not a pcap or pcapng capture"},
	} {
		result := sourcetest.Read(t, test.content, options)
		diagnostics := fmt.Sprint(result.Err, " ", result.Notes, " ", result.Skipped)
		if len(result.Flows) != test.flowCount || !strings.Contains(diagnostics, test.expectedText) || (result.Err != nil) != (test.flowCount == 0) {
			t.Errorf("%s: %d flows, %s", name, len(result.Flows), diagnostics)
		}
	}
}

func TestSamplingRatesOfRealExporters(t *testing.T) {
	for name, expected := range map[string][]uint32{ // rates reported by tshark
		"netflow/v5-juniper.pcap":                          {1000},
		"netflow/akvorado-template-and-data-together.pcap": {100},
		"netflow/akvorado-v9-sampled.pcap":                 {30000},
		"netflow/akvorado-v9-multiple-sampling-rates.pcap": {2000, 4000},
		"netflow/v9-fortigate.pcap":                        {0},
		"sflow/data-sflow-expanded-sample.pcap":            {1000},
	} {
		content, err := os.ReadFile(sample.Path(t, "formats/"+name))
		if err != nil {
			t.Fatal(err)
		}
		var rates []uint32
		for _, flowRecord := range sourcetest.Read(t, content, options).Flows {
			rates = append(rates, flowRecord.Sampling)
		}
		slices.Sort(rates)
		if !slices.Equal(slices.Compact(rates), expected) {
			t.Errorf("%s: rates %v, expected %v", name, slices.Compact(rates), expected)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	fields := buildTupleFields(newUintField(1, 8, 900), newUintField(2, 8, 9), newUintField(6, 1, 27), newUintField(10, 4, 1), newUintField(14, 4, 2), newUintField(22, 4, 1), newUintField(21, 4, 2))
	record := encodeDataSet(256, fields)
	records := encodeSet(256, slices.Repeat(record[4:len(record)-2], 30))
	for name, datagram := range map[string][]byte{"v5": encodeV5(0, 0, 30), "v9": encodeV9(9, 0, records), "sflow": mixedSFlow} {
		frames := append([][]byte{buildUDPFrame(encodeV9(0, 0, encodeTemplateSet(0, 256, fields)))}, slices.Repeat([][]byte{buildUDPFrame(datagram)}, 10_000)...)
		b.Run(name, func(b *testing.B) { sourcetest.Benchmark(b, packettest.BuildCapture(frames...), options) })
	}
}
