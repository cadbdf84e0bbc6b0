package meter

import (
	"math"
	"slices"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/cicflow"
	"github.com/flowsieve/flowsieve/internal/input/packet"
)

// timedPacket is the input of the reference implementation.
type timedPacket struct {
	packet.Packet
	microseconds float64
	forward      bool
}

func filterPackets(packets []timedPacket, keep func(timedPacket) bool) []timedPacket {
	return slices.DeleteFunc(slices.Clone(packets), func(pkt timedPacket) bool { return !keep(pkt) })
}

func mapPackets(packets []timedPacket, value func(timedPacket) uint32) (values []float64) {
	for _, pkt := range packets {
		values = append(values, float64(value(pkt)))
	}
	return values
}

func payloadSizes(packets []timedPacket) []float64 {
	return mapPackets(packets, func(pkt timedPacket) uint32 { return pkt.PayloadLength })
}

func interArrivalTimes(packets []timedPacket) (values []float64) {
	for i := 1; i < len(packets); i++ {
		values = append(values, packets[i].microseconds-packets[i-1].microseconds)
	}
	return values
}

// splitPackets splits packets between each adjacent pair that satisfies isBoundary.
func splitPackets(packets []timedPacket, isBoundary func(previous, next timedPacket) bool) (groups [][]timedPacket) {
	for i, pkt := range packets {
		if i == 0 || isBoundary(packets[i-1], pkt) {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], pkt)
	}
	return groups
}

func computeStats(values []float64) (mean, deviation, maximum, minimum float64) {
	if len(values) == 0 {
		return 0, 0, 0, 0
	}
	if len(values) > 1 {
		deviation = stat.StdDev(values, nil)
	}
	return stat.Mean(values, nil), deviation, slices.Max(values), slices.Min(values)
}

func safeDivide(numerator, denominator float64) float64 {
	if denominator == 0 {
		return 0
	}
	return numerator / denominator
}

func countFlag(packets []timedPacket, flag flow.TCPFlags) float64 {
	return float64(len(filterPackets(packets, func(pkt timedPacket) bool { return pkt.Flags&flag != 0 })))
}

func computeReferenceBulk(allPackets []timedPacket, forward bool) (bytes, packets, bytesPerSecond float64) {
	var count, microseconds float64
	withPayload := filterPackets(allPackets, func(pkt timedPacket) bool { return pkt.PayloadLength > 0 })
	for _, run := range splitPackets(withPayload, func(previous, next timedPacket) bool {
		return previous.forward != next.forward || next.microseconds-previous.microseconds > 1e6
	}) {
		if len(run) >= 4 && run[0].forward == forward {
			count++
			microseconds += floats.Sum(interArrivalTimes(run))
			bytes += floats.Sum(payloadSizes(run))
			packets += float64(len(run))
		}
	}
	return math.Floor(safeDivide(bytes, count)), math.Floor(safeDivide(packets, count)),
		math.Floor(safeDivide(bytes*1e6, microseconds))
}

// computeReferenceFeatures computes a TCP flow's features directly from their definitions.
func computeReferenceFeatures(allPackets []timedPacket) (row [cicflow.ColumnCount]float64) {
	forward, backward := filterPackets(allPackets, func(pkt timedPacket) bool { return pkt.forward }),
		filterPackets(allPackets, func(pkt timedPacket) bool { return !pkt.forward })
	forwardCount := float64(len(forward))
	backwardCount := float64(len(backward))
	forwardBytes := floats.Sum(payloadSizes(forward))
	backwardBytes := floats.Sum(payloadSizes(backward))
	row[cicflow.DstPort] = 80
	row[cicflow.Protocol] = 6
	row[cicflow.Duration] = allPackets[len(allPackets)-1].microseconds - allPackets[0].microseconds
	seconds := row[cicflow.Duration] / 1e6
	row[cicflow.FwdPackets] = forwardCount
	row[cicflow.BwdPackets] = backwardCount
	row[cicflow.FwdBytes] = forwardBytes
	row[cicflow.BwdBytes] = backwardBytes
	row[cicflow.ByteRate] = safeDivide(forwardBytes+backwardBytes, seconds)
	row[cicflow.PacketRate] = safeDivide(forwardCount+backwardCount, seconds)
	row[cicflow.FwdPacketRate] = safeDivide(forwardCount, seconds)
	row[cicflow.BwdPacketRate] = safeDivide(backwardCount, seconds)
	row[cicflow.DownUpRatio] = safeDivide(backwardCount, forwardCount)

	row[cicflow.FwdLengthMean], row[cicflow.FwdLengthStd], row[cicflow.FwdLengthMax], row[cicflow.FwdLengthMin] =
		computeStats(payloadSizes(forward))
	row[cicflow.BwdLengthMean], row[cicflow.BwdLengthStd], row[cicflow.BwdLengthMax], row[cicflow.BwdLengthMin] =
		computeStats(payloadSizes(backward))
	row[cicflow.LengthMean], row[cicflow.LengthStd], row[cicflow.LengthMax], row[cicflow.LengthMin] =
		computeStats(payloadSizes(allPackets))
	row[cicflow.LengthVariance] = row[cicflow.LengthStd] * row[cicflow.LengthStd]
	row[cicflow.AverageSize] = (forwardBytes + backwardBytes) / (forwardCount + backwardCount)
	row[cicflow.FwdSegmentMean] = safeDivide(forwardBytes, forwardCount)
	row[cicflow.BwdSegmentMean] = safeDivide(backwardBytes, backwardCount)

	row[cicflow.GapMean], row[cicflow.GapStd], row[cicflow.GapMax], row[cicflow.GapMin] =
		computeStats(interArrivalTimes(allPackets))
	row[cicflow.FwdGapMean], row[cicflow.FwdGapStd], row[cicflow.FwdGapMax], row[cicflow.FwdGapMin] =
		computeStats(interArrivalTimes(forward))
	row[cicflow.BwdGapMean], row[cicflow.BwdGapStd], row[cicflow.BwdGapMax], row[cicflow.BwdGapMin] =
		computeStats(interArrivalTimes(backward))
	row[cicflow.FwdGapTotal] = floats.Sum(interArrivalTimes(forward))
	row[cicflow.BwdGapTotal] = floats.Sum(interArrivalTimes(backward))

	var active []float64
	bursts := splitPackets(allPackets,
		func(previous, next timedPacket) bool { return next.microseconds-previous.microseconds > 5e6 })
	for _, burst := range bursts[:len(bursts)-1] {
		if length := floats.Sum(interArrivalTimes(burst)); length > 0 {
			active = append(active, length)
		}
	}
	idle := slices.DeleteFunc(interArrivalTimes(allPackets), func(gap float64) bool { return gap <= 5e6 })
	row[cicflow.ActiveMean], row[cicflow.ActiveStd], row[cicflow.ActiveMax], row[cicflow.ActiveMin] = computeStats(active)
	row[cicflow.IdleMean], row[cicflow.IdleStd], row[cicflow.IdleMax], row[cicflow.IdleMin] = computeStats(idle)

	row[cicflow.FwdBulkBytes], row[cicflow.FwdBulkPackets], row[cicflow.FwdBulkRate] = computeReferenceBulk(allPackets, true)
	row[cicflow.BwdBulkBytes], row[cicflow.BwdBulkPackets], row[cicflow.BwdBulkRate] = computeReferenceBulk(allPackets, false)
	subflowCount := float64(floats.Count(func(gap float64) bool { return gap > 1e6 }, interArrivalTimes(allPackets)))
	row[cicflow.FwdSubflowPackets] = safeDivide(forwardCount, subflowCount)
	row[cicflow.FwdSubflowBytes] = safeDivide(forwardBytes, subflowCount)
	row[cicflow.BwdSubflowPackets] = safeDivide(backwardCount, subflowCount)
	row[cicflow.BwdSubflowBytes] = safeDivide(backwardBytes, subflowCount)

	header, window := func(pkt timedPacket) uint32 { return pkt.HeaderLength },
		func(pkt timedPacket) uint32 { return uint32(pkt.Window) }
	row[cicflow.FwdHeaderBytes] = floats.Sum(mapPackets(forward, header))
	row[cicflow.BwdHeaderBytes] = floats.Sum(mapPackets(backward, header))
	_, _, _, row[cicflow.FwdHeaderMin] = computeStats(mapPackets(forward, header))
	row[cicflow.FwdInitialWindow] = append(mapPackets(forward, window), -1)[0]
	row[cicflow.BwdInitialWindow] = append(mapPackets(backward, window), -1)[0]
	row[cicflow.FwdDataPackets] = float64(floats.Count(func(size float64) bool { return size > 0 }, payloadSizes(forward)))

	row[cicflow.FwdPSH] = countFlag(forward, flow.PSH)
	row[cicflow.BwdPSH] = countFlag(backward, flow.PSH)
	row[cicflow.FwdURG] = countFlag(forward, flow.URG)
	row[cicflow.BwdURG] = countFlag(backward, flow.URG)
	for column, flag := range map[int]flow.TCPFlags{
		cicflow.FIN: flow.FIN, cicflow.SYN: flow.SYN, cicflow.RST: flow.RST, cicflow.PSH: flow.PSH,
		cicflow.ACK: flow.ACK, cicflow.URG: flow.URG, cicflow.CWR: flow.CWR, cicflow.ECE: flow.ECE,
	} {
		row[column] = countFlag(allPackets, flag)
	}
	return row
}

// drawConnection generates a connection that may exceed ActiveTimeout several times, with gaps
// on both sides of each threshold.
func drawConnection(t *rapid.T) []timedPacket {
	gap := rapid.SampledFrom([]float64{0, 1, 7, 250, 10_000, 10_000, 400_000, 1e6, 1e6 + 1, 5e6, 5e6 + 1, 20e6, 120e6})
	allPackets := []timedPacket{{Packet: makeTCPPacket(true, flow.SYN, 0), forward: true}}
	for range rapid.IntRange(0, 40).Draw(t, "turns") {
		forward := rapid.Bool().Draw(t, "forward")
		for range rapid.IntRange(1, 6).Draw(t, "packets") {
			flags := flow.TCPFlags(rapid.Byte().Draw(t, "flags")) &^ (flow.SYN | flow.RST)
			if forward { // only one side sends FIN, so the connection stays open
				flags &^= flow.FIN
			}
			pkt := timedPacket{makeTCPPacket(forward, flags, rapid.Uint32Range(0, 1460).Draw(t, "payload")),
				allPackets[len(allPackets)-1].microseconds + gap.Draw(t, "gap"), forward}
			pkt.HeaderLength, pkt.Window = 4*rapid.Uint32Range(5, 15).Draw(t, "header"), rapid.Uint16().Draw(t, "window")
			allPackets = append(allPackets, pkt)
		}
	}
	if rapid.Bool().Draw(t, "reset") {
		allPackets[len(allPackets)-1].Flags |= flow.RST
	}
	return allPackets
}

func TestFeaturesMatchTheReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fixture := newMeterFixture(0)
		var expectedFlows [][]timedPacket
		for _, pkt := range drawConnection(t) {
			if len(expectedFlows) == 0 || pkt.microseconds-expectedFlows[len(expectedFlows)-1][0].microseconds > 120e6 {
				expectedFlows = append(expectedFlows, nil)
			}
			expectedFlows[len(expectedFlows)-1] = append(expectedFlows[len(expectedFlows)-1], pkt)
			timestamp := time.Duration(pkt.microseconds) * time.Microsecond
			if rapid.Bool().Draw(t, "tick") {
				fixture.Tick(epoch + int64(timestamp))
			}
			fixture.addPacket(timestamp, pkt.Packet)
		}
		fixture.Flush()
		if len(fixture.flows) != len(expectedFlows) {
			t.Fatalf("%d flows, expected %d", len(fixture.flows), len(expectedFlows))
		}
		for i, flowPackets := range expectedFlows {
			if record := fixture.flows[i]; record.HasTraits(flow.Continued) != (i > 0) || record.Src != clientAddr {
				t.Fatalf("flow %d is %+v", i, record)
			}
			for column, expected := range computeReferenceFeatures(flowPackets) {
				if actual := float64(fixture.rows[i][column]); !(math.Abs(actual-expected) <= 1e-6*math.Abs(expected)) {
					t.Fatalf("flow %d: %s is %v, expected %v", i, Schema.Columns[column].Name, actual, expected)
				}
			}
		}
	})
}
