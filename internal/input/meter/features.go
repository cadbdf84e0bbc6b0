package meter

import (
	"math"
	"math/bits"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/cicflow"
)

// Schema describes the rows that a [Meter] emits.
var Schema = cicflow.NewSchema(cicflow.NativeMeter)

// noWindow is the initial window of a side that sent no TCP header. Zero is a valid window size.
const noWindow = -1

type featureRow = [cicflow.ColumnCount]float32

// fillFeatures writes the current flow's features to row.
func (c *connection) fillFeatures(row *featureRow) {
	forward := &c.sides[c.client]
	backward := &c.sides[c.client.opposite()]
	payloads := forward.payloads.merge(&backward.payloads)
	duration := c.end - c.start
	if c.start < 0 {
		duration = 0
	}
	ratePerSecondOf := func(count int64) float32 { return float32(ratePerSecond(count, duration)) }

	row[cicflow.DstPort] = float32(c.key.ports[c.client.opposite()])
	row[cicflow.Protocol] = float32(c.key.proto)
	row[cicflow.Duration] = toMicroseconds(duration)
	row[cicflow.FwdPackets] = float32(forward.payloads.count)
	row[cicflow.BwdPackets] = float32(backward.payloads.count)
	row[cicflow.FwdBytes] = float32(forward.payloads.sum)
	row[cicflow.BwdBytes] = float32(backward.payloads.sum)
	row[cicflow.ByteRate] = ratePerSecondOf(payloads.sum)
	row[cicflow.PacketRate] = ratePerSecondOf(payloads.count)
	row[cicflow.FwdPacketRate] = ratePerSecondOf(forward.payloads.count)
	row[cicflow.BwdPacketRate] = ratePerSecondOf(backward.payloads.count)
	row[cicflow.DownUpRatio] = divideCounts(backward.payloads.count, forward.payloads.count)

	row[cicflow.FwdLengthMean], row[cicflow.FwdLengthStd], row[cicflow.FwdLengthMax], row[cicflow.FwdLengthMin] =
		forward.payloads.scaledStats(1)
	row[cicflow.BwdLengthMean], row[cicflow.BwdLengthStd], row[cicflow.BwdLengthMax], row[cicflow.BwdLengthMin] =
		backward.payloads.scaledStats(1)
	row[cicflow.LengthMean], row[cicflow.LengthStd], row[cicflow.LengthMax], row[cicflow.LengthMin] = payloads.scaledStats(1)
	row[cicflow.LengthVariance] = float32(payloads.variance())
	row[cicflow.AverageSize] = row[cicflow.LengthMean]
	row[cicflow.FwdSegmentMean] = row[cicflow.FwdLengthMean]
	row[cicflow.BwdSegmentMean] = row[cicflow.BwdLengthMean]

	row[cicflow.GapMean], row[cicflow.GapStd], row[cicflow.GapMax], row[cicflow.GapMin] = c.gaps.scaledStats(microsecond)
	row[cicflow.FwdGapMean], row[cicflow.FwdGapStd], row[cicflow.FwdGapMax], row[cicflow.FwdGapMin] =
		forward.gaps.scaledStats(microsecond)
	row[cicflow.BwdGapMean], row[cicflow.BwdGapStd], row[cicflow.BwdGapMax], row[cicflow.BwdGapMin] =
		backward.gaps.scaledStats(microsecond)
	row[cicflow.FwdGapTotal] = toMicroseconds(forward.gaps.sum)
	row[cicflow.BwdGapTotal] = toMicroseconds(backward.gaps.sum)
	row[cicflow.ActiveMean], row[cicflow.ActiveStd], row[cicflow.ActiveMax], row[cicflow.ActiveMin] =
		c.active.scaledStats(microsecond)
	row[cicflow.IdleMean], row[cicflow.IdleStd], row[cicflow.IdleMax], row[cicflow.IdleMin] = c.idle.scaledStats(microsecond)

	row[cicflow.FwdBulkBytes], row[cicflow.FwdBulkPackets], row[cicflow.FwdBulkRate] = forward.bulk.averages()
	row[cicflow.BwdBulkBytes], row[cicflow.BwdBulkPackets], row[cicflow.BwdBulkRate] = backward.bulk.averages()
	subflowCount := int64(c.subflowGapCount)
	row[cicflow.FwdSubflowPackets] = divideCounts(forward.payloads.count, subflowCount)
	row[cicflow.FwdSubflowBytes] = divideCounts(forward.payloads.sum, subflowCount)
	row[cicflow.BwdSubflowPackets] = divideCounts(backward.payloads.count, subflowCount)
	row[cicflow.BwdSubflowBytes] = divideCounts(backward.payloads.sum, subflowCount)

	row[cicflow.FwdHeaderBytes] = float32(forward.headerBytes)
	row[cicflow.BwdHeaderBytes] = float32(backward.headerBytes)
	row[cicflow.FwdHeaderMin] = float32(forward.minHeaderSize)
	row[cicflow.FwdDataPackets] = float32(forward.payloadPacketCount)
	row[cicflow.FwdInitialWindow] = c.initialWindow(forward)
	row[cicflow.BwdInitialWindow] = c.initialWindow(backward)

	row[cicflow.FwdPSH] = float32(forward.pshCount)
	row[cicflow.BwdPSH] = float32(backward.pshCount)
	row[cicflow.FwdURG] = float32(forward.urgCount)
	row[cicflow.BwdURG] = float32(backward.urgCount)
	flagCount := func(flag flow.TCPFlags) float32 { return float32(c.flagCounts[bits.TrailingZeros8(uint8(flag))]) }
	row[cicflow.FIN] = flagCount(flow.FIN)
	row[cicflow.SYN] = flagCount(flow.SYN)
	row[cicflow.RST] = flagCount(flow.RST)
	row[cicflow.PSH] = flagCount(flow.PSH)
	row[cicflow.ACK] = flagCount(flow.ACK)
	row[cicflow.URG] = flagCount(flow.URG)
	row[cicflow.CWR] = flagCount(flow.CWR)
	row[cicflow.ECE] = flagCount(flow.ECE)
}

func (c *connection) initialWindow(stats *directionStats) float32 {
	if c.key.proto != flow.TCP || stats.headerBytes == 0 {
		return noWindow
	}
	return float32(stats.initialWindow)
}

// scaledStats returns the statistics divided by unit.
func (s *runningStats) scaledStats(unit float64) (mean, deviation, maximum, minimum float32) {
	return float32(s.mean() / unit), float32(math.Sqrt(s.variance()) / unit), float32(float64(s.max) / unit),
		float32(float64(s.min) / unit)
}

// averages returns integer-truncated means, as CICFlowMeter defines them.
func (b *bulkStats) averages() (bytes, packets, bytesPerSecond float32) {
	if b.count == 0 {
		return 0, 0, 0
	}
	return float32(b.bytes / uint64(b.count)), float32(b.packets / b.count),
		float32(math.Floor(ratePerSecond(int64(b.bytes), b.duration)))
}

const microsecond = float64(time.Microsecond)

func toMicroseconds(nanos int64) float32 { return float32(float64(nanos) / microsecond) }

// ratePerSecond returns count per second over a duration of nanos, or 0 if nanos is not
// positive.
func ratePerSecond(count, nanos int64) float64 {
	return divideOrZero(float64(count)*float64(time.Second), float64(nanos))
}

func divideCounts(numerator, denominator int64) float32 {
	return float32(divideOrZero(float64(numerator), float64(denominator)))
}
