package netflow

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/packet/packettest"
)

func (c *collector) requireSingleFlow(t *testing.T) flow.Flow {
	t.Helper()
	if len(c.Flows) != 1 || c.MalformedCount > 0 {
		t.Fatalf("%d flows, skipped %v", len(c.Flows), c.Skipped)
	}
	return c.Flows[0]
}

func TestV5(t *testing.T) {
	receivedCollector := decodeDatagrams(encodeV5(0, 1000, 1))
	expected := flow.Flow{
		Start: (exportTime - 2) * 1e9, End: exportTime*1e9 - 5e8, Src: src, Dst: dst, SrcPort: 40000, DstPort: 80, Proto: flow.TCP,
		SrcPackets: 3, SrcBytes: 180, SrcFlags: flow.SYN | flow.ACK, Sampling: 1000, Line: 1, Observer: 1,
		Traits: packetTraits | flow.HasTime | flow.HasDuration | flow.Sampled,
	}
	if diff := cmp.Diff(expected, receivedCollector.requireSingleFlow(t)); diff != "" || receivedCollector.names.Assets.Get(1).Interface != "192.0.2.1" {
		t.Error(diff, receivedCollector.names.Assets.Get(1))
	}
	receivedCollector.receive(exporterAddr, encodeV5(1, 0, 2), encodeV5(3, 0x4001, 1))
	if len(receivedCollector.Notes) > 0 || receivedCollector.Flows[3].HasTraits(flow.Sampled) {
		t.Errorf("notes %q, flow %+v", receivedCollector.Notes, receivedCollector.Flows[3])
	}
	receivedCollector.receive(exporterAddr, encodeV5(9, 0, 2)[:100])
	if len(receivedCollector.Flows) != 5 || receivedCollector.MalformedCount != 1 || len(receivedCollector.Notes) != 1 {
		t.Errorf("sequence gap and truncation: %d flows, skipped %v, notes %q", len(receivedCollector.Flows), receivedCollector.Skipped, receivedCollector.Notes)
	}
}

func TestTimestampElements(t *testing.T) {
	const second, millisecond = time.Second, time.Millisecond
	buildUptimeFields := func(first, last uint64) []testField {
		return buildTupleFields(newUintField(22, 4, first), newUintField(21, 4, last))
	}
	toNTP := func(seconds uint64) uint64 { return (seconds+2208988800)<<32 | 1<<31 }
	bootField := newUintField(160, 8, (exportTime-100)*1000)
	for name, test := range map[string]struct {
		datagram    []byte
		start, end  time.Duration // relative to the export time
		hasDuration bool
	}{
		"uptime wrapped":     {encodeV9(1000, 0, encodeTemplateAndData(0, buildUptimeFields(4294966296, 1000))), -2 * second, 0, true},
		"just after export":  {encodeV9(1000, 0, encodeTemplateAndData(0, buildUptimeFields(900, 1200))), -100 * millisecond, 200 * millisecond, true},
		"days after export":  {encodeV9(1000, 0, encodeTemplateAndData(0, buildUptimeFields(6e8, 6e8+9000))), -9 * second, 0, true},
		"seconds":            {encodeIPFIX(encodeTemplateAndData(2, buildTupleFields(newUintField(150, 4, exportTime-9), newUintField(151, 4, exportTime-3)))), -9 * second, -3 * second, true},
		"milliseconds":       {encodeIPFIX(encodeTemplateAndData(2, buildTupleFields(newUintField(152, 8, exportTime*1000-9), newUintField(153, 8, exportTime*1000-3)))), -9 * millisecond, -3 * millisecond, true},
		"NTP":                {encodeIPFIX(encodeTemplateAndData(2, buildTupleFields(newUintField(154, 8, toNTP(exportTime-9)), newUintField(157, 8, toNTP(exportTime-3))))), -8500 * millisecond, -2500 * millisecond, true},
		"before export":      {encodeIPFIX(encodeTemplateAndData(2, buildTupleFields(newUintField(158, 4, 9000), newUintField(159, 4, 0)))), -9 * millisecond, 0, true},
		"boot in the record": {encodeIPFIX(encodeTemplateAndData(2, append(buildUptimeFields(70_000, 80_000), bootField))), -30 * second, -20 * second, true},
		"boot in options":    {encodeIPFIX(encodeIPFIXOptions(newUintField(143, 4, 1), bootField), encodeTemplateAndData(2, buildUptimeFields(70_000, 80_000))), -30 * second, -20 * second, true},
		"boot unknown":       {encodeIPFIX(encodeTemplateAndData(2, buildUptimeFields(70_000, 80_000))), -10 * second, 0, true},
		"duration":           {encodeIPFIX(encodeTemplateAndData(2, buildTupleFields(newUintField(150, 4, exportTime-9), newUintField(161, 4, 2000)))), -9 * second, -7 * second, true},
		"event":              {encodeIPFIX(encodeTemplateAndData(2, buildTupleFields(newUintField(323, 8, exportTime*1000-5)))), -5 * millisecond, -5 * millisecond, false},
		"absurd":             {encodeIPFIX(encodeTemplateAndData(2, buildTupleFields(newUintField(152, 8, math.MaxUint64)))), 0, 0, false},
	} {
		flowRecord := decodeDatagrams(test.datagram).requireSingleFlow(t)
		start := time.Duration(flowRecord.Start - exportTime*1e9)
		end := time.Duration(flowRecord.End - exportTime*1e9)
		if start != test.start || end != test.end || flowRecord.HasTraits(flow.HasDuration) != test.hasDuration || !flowRecord.HasTraits(flow.HasTime) {
			t.Errorf("%s: %v to %v, traits %b", name, start, end, flowRecord.Traits)
		}
	}
}

func TestRecordDecoding(t *testing.T) {
	text := func(prefix ...byte) testField {
		return testField{encodeUint16s(96, variableLength), append(prefix, "abc"...)}
	}
	buildBiflowFields := func(reversePacketCount, flags uint64, extraFields ...testField) []testField {
		return buildTupleFields(append(extraFields, newUintField(2, 1, 1), newUintField(6, 1, 2), newUintField(2, 1, reversePacketCount).withEnterprise(enterpriseReverse), newUintField(6, 2, flags).withEnterprise(enterpriseReverse))...)
	}
	v6 := netip.MustParseAddr("2001:db8::1").AsSlice()
	for expected, fields := range map[string][]testField{
		"one-way 10.0.0.1:40000>80 3/0 70000/0 ip unknown":     buildTupleFields(newUintField(2, 1, 3), text(3), newRawField(0, nil), text(255, 0, 3), newUintField(1, 3, 70000)),
		"one-way 10.0.0.1:40000>80 4/0 9/0 ip unknown":         buildTupleFields(newUintField(1, 4, 5).withEnterprise(9), newUintField(85, 8, 9), newUintField(86, 8, 4)),
		"one-way 10.0.0.1:40000>80 0/0 5/0 ip unknown":         buildTupleFields(newUintField(23, 4, 7), newUintField(85, 8, 9), newUintField(1, 4, 5)),
		"one-way 10.0.0.1:40000>80 0/0 0/0 ip rejected":        buildTupleFields(newUintField(89, 1, 0x81)),
		"one-way 10.0.0.1:0>0 0/0 0/0 ip unknown":              {newRawField(8, src[12:]), newRawField(12, dst[12:]), newUintField(11, 2, 8<<8), newUintField(4, 1, 1)},
		"one-way 2001:db8::1:0>0 0/0 0/0 ip unknown":           {newRawField(8, make([]byte, 4)), newRawField(12, make([]byte, 4)), newRawField(27, v6), newRawField(28, v6)},
		"one-way 10.0.0.1:5>6 1/0 900/0 frame unknown":         {newRawField(315, packettest.BuildUDPFrame("10.0.0.1:5", "10.0.0.2:6", nil)), newUintField(312, 2, 900)},
		"partial 10.0.0.1:40000>80 1/2 0/0 ip answered":        buildBiflowFields(2, 0x12),
		"partial 10.0.0.1:40000>80 1/1 0/0 ip refused":         buildBiflowFields(1, 0x14),
		"partial 10.0.0.1:40000>80 1/0 0/0 ip unanswered":      buildBiflowFields(0, 0),
		"partial 10.0.0.2:80>40000 2/1 0/0 ip answered":        buildBiflowFields(2, 0x12, newUintField(239, 1, 2)),
		"partial 10.0.0.1:40000>80 0/0 20/30 payload answered": buildTupleFields(newUintField(231, 4, 20), newUintField(232, 4, 30), newUintField(233, 1, 2)),
		"partial 10.0.0.1:40000>80 0/0 0/0 ip rejected":        buildTupleFields(newUintField(233, 1, 3)),
	} {
		flowRecord := decodeDatagrams(encodeIPFIX(encodeTemplateAndData(2, fields))).requireSingleFlow(t)
		kind := map[flow.Traits]string{flow.OneWay: "one-way", flow.Partial: "partial"}[flowRecord.Traits&(flow.OneWay|flow.Partial)]
		actual := fmt.Sprintf("%s %s:%d>%d %d/%d %d/%d %s %s",
			kind, flowRecord.Src, flowRecord.SrcPort, flowRecord.DstPort, flowRecord.SrcPackets, flowRecord.DstPackets, flowRecord.SrcBytes, flowRecord.DstBytes, flowRecord.Layer, flowRecord.Outcome)
		if actual != expected {
			t.Errorf("actual %s, expected %s", actual, expected)
		}
	}
	if flowRecord := decodeDatagrams(encodeV9(0, 0, encodeTemplateAndData(0, buildTupleFields(newUintField(85, 4, 0))))).requireSingleFlow(t); !flowRecord.HasTraits(flow.HasBytes) || flowRecord.Traits&(flow.HasPackets|flow.HasFlags) != 0 {
		t.Errorf("traits %b do not distinguish absent counters from zero", flowRecord.Traits)
	}
}

func TestDataRequiresTemplateFromSameStream(t *testing.T) {
	record := encodeDataSet(256, buildTupleFields())
	receivedCollector := decodeDatagrams(encodeV9(0, 1, record), encodeV9(0, 1, record, encodeTemplateSet(0, 256, buildTupleFields()), record), encodeV9(0, 1, record))
	if len(receivedCollector.Flows) != 2 || receivedCollector.Skipped[ReasonMissingTemplate] != 2 {
		t.Fatalf("%d flows, skipped %v", len(receivedCollector.Flows), receivedCollector.Skipped)
	}
	receivedCollector.receive(exporterAddr, encodeV9(0, 2, record), encodeIPFIX(record))
	receivedCollector.receive(netip.MustParseAddrPort("192.0.2.2:50000"), encodeV9(0, 1, record))
	if len(receivedCollector.Flows) != 2 || receivedCollector.Skipped[ReasonMissingTemplate] != 5 {
		t.Errorf("another stream's template was used: %d flows, skipped %v", len(receivedCollector.Flows), receivedCollector.Skipped)
	}
	receivedCollector.receive(exporterAddr, encodeIPFIX(encodeTemplateSet(2, 256, buildTupleFields())))
	receivedCollector.receive(netip.MustParseAddrPort("192.0.2.1:50001"), encodeV9(0, 1, record), encodeIPFIX(record))
	if len(receivedCollector.Flows) != 3 || receivedCollector.Skipped[ReasonMissingTemplate] != 6 {
		t.Errorf("expected only NetFlow 9 to ignore the source port: %d flows, skipped %v", len(receivedCollector.Flows), receivedCollector.Skipped)
	}
}

func TestOutCounters(t *testing.T) {
	encodeRecord := func(inPackets, inBytes, outPackets, outBytes uint64) []byte {
		return encodeV9(0, 0, encodeTemplateAndData(0, buildTupleFields(
			newUintField(2, 4, inPackets), newUintField(1, 4, inBytes), newUintField(24, 4, outPackets), newUintField(23, 4, outBytes))))
	}
	receivedCollector := decodeDatagrams(
		encodeRecord(10, 1000, 10, 1000), // forwarded unchanged
		encodeRecord(10, 1000, 9, 1260),  // encapsulated, with one packet dropped
		encodeRecord(10, 1000, 70, 90000),
		encodeRecord(1, 60, 1, 60), // the exporter is now known to count replies
		encodeRecord(1, 60, 0, 0))
	var actual []string
	for _, flowRecord := range receivedCollector.Flows {
		actual = append(actual, fmt.Sprint(flowRecord.SrcBytes, flowRecord.DstBytes, flowRecord.Outcome))
	}
	expected := []string{"1000 0 unknown", "1000 0 unknown", "1000 90000 answered", "60 60 answered", "60 0 unanswered"}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Error(diff)
	}
}

func TestTemplatesAreRedefined(t *testing.T) {
	withdrawal := encodeSet(2, encodeUint16s(256, 0))
	fieldsWithCounter := append([]testField{newUintField(2, 4, 7)}, buildTupleFields()...)
	receivedCollector := decodeDatagrams(encodeIPFIX(encodeTemplateSet(2, 256, buildTupleFields())), encodeIPFIX(encodeTemplateSet(2, 256, fieldsWithCounter), withdrawal, encodeDataSet(256, fieldsWithCounter)))
	if flowRecord := receivedCollector.requireSingleFlow(t); flowRecord.SrcPackets != 7 || flowRecord.Src != src {
		t.Errorf("flow %+v", flowRecord)
	}
	receivedCollector.receive(exporterAddr, encodeIPFIX(encodeSet(2, encodeUint16s(256, 9), encodeFieldSpecs(buildTupleFields())), encodeDataSet(256, fieldsWithCounter)))
	if receivedCollector.Skipped[reasonBadTemplate] != 1 || receivedCollector.Skipped[ReasonMissingTemplate] != 1 {
		t.Errorf("after a malformed template, skipped %v", receivedCollector.Skipped)
	}
}

func TestTemplatesAreBounded(t *testing.T) {
	receivedCollector := newCollector(0)
	otherExporter := netip.MustParseAddrPort("192.0.2.2:1")
	receivedCollector.receive(otherExporter, encodeIPFIX(encodeTemplateSet(2, 256, buildTupleFields())))
	for id := range 5000 {
		receivedCollector.receive(exporterAddr, encodeIPFIX(encodeTemplateSet(2, 256+id, buildTupleFields())))
	}
	receivedCollector.receive(exporterAddr, encodeIPFIX(encodeDataSet(256, buildTupleFields()), encodeDataSet(256+4999, buildTupleFields()))).receive(otherExporter, encodeIPFIX(encodeDataSet(256, buildTupleFields())))
	if templateCount := receivedCollector.getOrCreateExporter(exporterAddr.Addr()).templates.Len(); templateCount != templateBudget/(templateCost+5) || len(receivedCollector.Flows) != 2 || len(receivedCollector.Notes) != 1 {
		t.Errorf("%d templates, %d flows, notes %q", templateCount, len(receivedCollector.Flows), receivedCollector.Notes)
	}
	for i := range 2 * maxExporters {
		receivedCollector.receive(netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 9, byte(i >> 8), byte(i)}), 1), encodeIPFIX(encodeTemplateSet(2, 256, buildTupleFields())))
	}
	if receivedCollector.exporters.Len() != maxExporters || len(receivedCollector.Notes) != 2 {
		t.Errorf("%d exporters, notes %q", receivedCollector.exporters.Len(), receivedCollector.Notes)
	}
}

func TestSamplingRates(t *testing.T) {
	scope := newUintField(143, 4, 1)
	// NetFlow 9 scope types have separate numbering, so scope 34 is not a sampling interval.
	encodeV9Options := func(fields ...testField) []byte {
		allFields := append([]testField{newUintField(34, 4, 77)}, fields...)
		return slices.Concat(encodeSet(1, encodeUint16s(300, 4, 4*len(fields)), encodeFieldSpecs(allFields), encodeUint16s(0)), encodeDataSet(300, allFields))
	}
	samplers := encodeV9(0, 7, encodeV9Options(newUintField(48, 1, 1), newUintField(50, 4, 100)), encodeV9Options(newUintField(48, 1, 2), newUintField(50, 4, 200)))
	for name, test := range map[string]struct {
		datagrams          [][]byte
		override, expected uint32
	}{
		"none":          {[][]byte{encodeIPFIX(encodeTemplateAndData(2, buildTupleFields()))}, 0, 0},
		"one in one":    {[][]byte{encodeIPFIX(encodeTemplateAndData(2, buildTupleFields(newUintField(34, 4, 1))))}, 0, 0},
		"in the record": {[][]byte{encodeIPFIX(encodeTemplateAndData(2, buildTupleFields(newUintField(34, 4, 64))))}, 0, 64},
		"interval":      {[][]byte{encodeV9(0, 0, encodeV9Options(newUintField(34, 4, 512)), encodeTemplateAndData(0, buildTupleFields()))}, 0, 512},
		"by sampler":    {[][]byte{samplers, encodeV9(0, 8, encodeTemplateAndData(0, buildTupleFields(newUintField(48, 2, 1))))}, 0, 100},
		"space":         {[][]byte{encodeIPFIX(encodeIPFIXOptions(scope, newUintField(305, 4, 1), newUintField(306, 4, 99)), encodeTemplateAndData(2, buildTupleFields()))}, 0, 100},
		"n of N":        {[][]byte{encodeIPFIX(encodeIPFIXOptions(newUintField(302, 4, 5), newUintField(309, 4, 2), newUintField(310, 4, 100)), encodeTemplateAndData(2, buildTupleFields(newUintField(302, 4, 5))))}, 0, 50},
		"probability":   {[][]byte{encodeIPFIX(encodeIPFIXOptions(scope, newUintField(311, 8, math.Float64bits(0.001))), encodeTemplateAndData(2, buildTupleFields()))}, 0, 1000},
		"override":      {[][]byte{samplers, encodeV9(0, 8, encodeTemplateAndData(0, buildTupleFields(newUintField(48, 2, 1))))}, 9, 9},
		"override v5":   {[][]byte{encodeV5(0, 1000, 1)}, 1, 0},
	} {
		flowRecord := newCollector(test.override).receive(exporterAddr, test.datagrams...).requireSingleFlow(t)
		if flowRecord.Sampling != test.expected || flowRecord.HasTraits(flow.Sampled) != (test.expected > 0) {
			t.Errorf("%s: rate %d, traits %b", name, flowRecord.Sampling, flowRecord.Traits)
		}
	}
	receivedCollector := decodeDatagrams(encodeV9(0, 0, encodeTemplateAndData(0, buildTupleFields(newUintField(48, 1, 3)))))
	if flowRecord := receivedCollector.requireSingleFlow(t); flowRecord.Sampling != 0 || !flowRecord.HasTraits(flow.Sampled) || len(receivedCollector.Notes) != 1 {
		t.Errorf("unknown sampling rate: flow %+v, notes %q", flowRecord, receivedCollector.Notes)
	}
}

func TestIngressAndEgressCountOnce(t *testing.T) {
	encodeMetered := func(direction, second uint64) []byte {
		return encodeIPFIX(encodeTemplateAndData(2, buildTupleFields(newUintField(2, 4, 5), newUintField(61, 1, direction), newUintField(150, 4, exportTime+second))))
	}
	receivedCollector := decodeDatagrams(encodeMetered(1, 0), encodeMetered(0, 0), encodeMetered(0, 1), encodeMetered(0, 2), encodeMetered(1, 60))
	if len(receivedCollector.Flows) != 4 || receivedCollector.Skipped[reasonDuplicate] != 1 {
		t.Errorf("%d flows, skipped %v", len(receivedCollector.Flows), receivedCollector.Skipped)
	}
}

var (
	sampledHeader  = encodeOpaque(sflowHeader, encodeUint32s(1, 1518, 4, 55), packettest.BuildTCPFrame("10.0.0.1:40000", "10.0.0.2:80", flow.ACK, 1460)[:55])
	sampledSummary = encodeOpaque(sflowIPv4, encodeUint32s(1500, 6), src[12:], dst[12:], encodeUint32s(40000, 80, 16, 0))
	mixedSFlow     = encodeSFlow(
		encodeOpaque(2, encodeUint32s(0, 0, 0)), encodeOpaque(4413<<12|1, encodeUint32s(1)),
		encodeOpaque(sflowSample, encodeUint32s(0, 0, 100, 0, 0, 1, 2, 3), sampledSummary, encodeOpaque(1001, encodeUint32s(1, 0, 1, 0)), sampledHeader),
		encodeOpaque(sflowExpandedSample, encodeUint32s(0, 0, 0, 200, 0, 0, 0, 1, 0, 2, 1), sampledSummary),
	)
)

func TestSFlow(t *testing.T) {
	header := flow.Flow{
		Start: exportTime * 1e9, End: exportTime * 1e9, Src: src, Dst: dst, SrcPort: 40000, DstPort: 80, Proto: flow.TCP, SrcFlags: flow.ACK,
		SrcPackets: 1, SrcBytes: 1518, Layer: flow.FrameBytes, Sampling: 100, Line: 1, Observer: 1, Traits: packetTraits | flow.HasTime | flow.Sampled,
	}
	summary := header
	summary.SrcBytes = 1500
	summary.Layer = flow.IPBytes
	summary.Sampling = 200
	summary.Line = 2
	receivedCollector := decodeDatagrams(mixedSFlow)
	if diff := cmp.Diff([]flow.Flow{header, summary}, receivedCollector.Flows); diff != "" {
		t.Error(diff)
	}
	if agent := receivedCollector.names.Assets.Get(1).Interface; agent != "198.51.100.7" || receivedCollector.Skipped[reasonNotTraffic] != 2 {
		t.Errorf("agent %s, skipped %v", agent, receivedCollector.Skipped)
	}
	if receivedCollector := decodeDatagrams(encodeSFlow(encodeOpaque(sflowExpandedSample, encodeUint32s(0, 0, 0, 1, 0, 0, 0, 1, 0, 2, math.MaxUint32)))); receivedCollector.MalformedCount != 1 {
		t.Errorf("invalid record count: skipped %v", receivedCollector.Skipped)
	}
}

func TestKnownTemplatesDoNotAllocate(t *testing.T) {
	fields := buildTupleFields(newUintField(2, 4, 5), newUintField(61, 1, 0))
	receivedCollector := decodeDatagrams(encodeIPFIX(encodeTemplateAndData(2, fields)))
	record := encodeIPFIX(encodeDataSet(256, fields))
	if allocationCount := testing.AllocsPerRun(100, func() { receivedCollector.receive(exporterAddr, record).Batch.Reset() }); allocationCount > 0 {
		t.Errorf("%v allocations", allocationCount)
	}
}

func FuzzDecode(f *testing.F) {
	fields := buildTupleFields(newUintField(22, 4, 1), newUintField(21, 4, 2), testField{encodeUint16s(315, variableLength), []byte{1, 0}}, newUintField(2, 4, 1).withEnterprise(enterpriseReverse), newUintField(154, 8, 1<<63))
	f.Add(encodeIPFIX(encodeIPFIXOptions(newUintField(302, 4, 5), newUintField(305, 4, 2)), encodeTemplateSet(2, 256, fields)), encodeIPFIX(encodeDataSet(256, fields)))
	f.Add(encodeV9(0, 0, encodeSet(1, encodeUint16s(300, 4, 4, 1, 4, 34, 4)), encodeTemplateSet(0, 256, buildTupleFields())), encodeV9(0, 0, encodeDataSet(256, buildTupleFields()), encodeSet(300, encodeUint32s(1, 2))))
	f.Add(encodeV5(0, 0, 2), mixedSFlow)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		receivedCollector := decodeDatagrams(first, second)
		if len(receivedCollector.Flows) > (len(first)+len(second))/8 {
			t.Errorf("%d flows", len(receivedCollector.Flows))
		}
		for _, f := range receivedCollector.Flows {
			if f.Start > f.End || f.Line < 1 || f.Observer == 0 || f.HasTraits(flow.OneWay) && f.DstPackets+f.DstBytes > 0 {
				t.Errorf("invalid flow %+v", f)
			}
		}
	})
}

func TestIPFIXSequenceGaps(t *testing.T) {
	type datagram struct{ number, records int }
	for name, test := range map[string]struct {
		datagrams []datagram
		hasGap    bool
	}{
		"as RFC 7011 counts":  {[]datagram{{0, 2}, {2, 5}, {7, 1}}, false},
		"as softflowd counts": {[]datagram{{2, 2}, {7, 5}, {8, 1}}, false},
		"one is lost":         {[]datagram{{0, 2}, {3, 5}}, true},
		"softflowd loses one": {[]datagram{{2, 2}, {8, 1}}, true},
	} {
		receivedCollector := decodeDatagrams()
		for _, spec := range test.datagrams {
			buffer := encodeIPFIX(encodeTemplateSet(ipfixTemplateSetID, 256, buildTupleFields()), slices.Repeat(encodeDataSet(256, buildTupleFields()), spec.records))
			copy(buffer[8:], encodeUint32s(uint32(spec.number)))
			receivedCollector.receive(exporterAddr, buffer)
		}
		if hasGap := len(receivedCollector.Notes) > 0; hasGap != test.hasGap || len(receivedCollector.Flows) == 0 {
			t.Errorf("%s: %d flows, notes %q", name, len(receivedCollector.Flows), receivedCollector.Notes)
		}
	}
}
