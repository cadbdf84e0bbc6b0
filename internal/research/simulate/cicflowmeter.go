package simulate

import (
	"bufio"
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/cicflow"
)

// idleThresholdMicros is the inter-arrival time above which CICFlowMeter counts a flow as idle.
const idleThresholdMicros = 5e6

// cicEncoder writes one row per connection, when it ends. It reproduces the header and
// arithmetic of CICFlowMeter's 2018 build, including its bugs, so that models can treat both
// alike. Unlike that tool, it neither splits connections nor drops single-packet ones.
type cicEncoder struct {
	*Scenario
	pendingRows
	includeLabels bool
	packets       packetIterator
	// timestampCell caches the formatted value of timestampSecond.
	timestampCell   []byte
	timestampSecond int64
}

func newCICEncoder(scenario *Scenario, writer *bufio.Writer, includeLabels bool) *cicEncoder {
	names := cicflow.HeaderNames(cicflow.Build2018)
	if includeLabels {
		names = append(names, "Label")
	}
	fmt.Fprintf(writer, "Flow ID,Src IP,Src Port,Dst IP,Dst Port,Protocol,Timestamp,%s\n", strings.Join(names[cicflow.Duration:], ","))
	return &cicEncoder{
		Scenario:      scenario,
		pendingRows:   pendingRows{writer: writer, row: rowBuilder{separator: ','}},
		includeLabels: includeLabels,
	}
}

func (e *cicEncoder) addConnection(connection *conn) {
	e.packets.loadConnection(connection)
	end := e.packets.lastPacketTime
	features := e.computeFeatures(connection)

	sourcePort := int64(connection.sourcePort)
	row := &e.row
	if connection.proto == flow.ICMP {
		sourcePort = 0
	}
	row.separator = '-'
	row.appendAddress(connection.client.addr)
	row.appendAddress(connection.server.addr)
	row.appendInt(sourcePort)
	row.appendInt(int64(connection.destinationPort))
	row.separator = ','
	row.appendInt(int64(connection.proto))

	row.appendAddress(connection.client.addr)
	row.appendInt(sourcePort)
	row.appendAddress(connection.server.addr)
	row.appendInt(int64(connection.destinationPort))
	row.appendInt(int64(connection.proto))
	if second := e.toUnixMicros(connection.start) / 1e6; second != e.timestampSecond {
		e.timestampSecond = second
		e.timestampCell = time.Unix(second, 0).UTC().AppendFormat(e.timestampCell[:0], "02/01/2006 15:04:05,")
	}
	row.text = append(row.text, e.timestampCell...)
	for _, value := range features[cicflow.Duration:] {
		if integer := int64(value); float64(integer) == value {
			row.appendInt(integer)
		} else {
			row.appendMillionths(int64(value*1e6 + 0.5))
		}
	}
	if e.includeLabels {
		row.appendString(cmp.Or(string(connection.label), benignLabel))
	}
	e.enqueueRow(end)
}

// computeFeatures consumes the loaded packets and returns the connection's features.
func (e *cicEncoder) computeFeatures(connection *conn) (features [cicflow.ColumnCount]float64) {
	var (
		lengths, interarrivals         [2]runningStats
		allInterarrivals, active, idle runningStats
		headers                        [2]int64
		latest                         [2]packet
		first, current                 packet
	)
	e.packets.next(&first)
	lengths[fromClient].add(first.payloadSize)
	headers[fromClient] = first.headerSize - ipHeaderSize
	latest[fromClient] = first
	startTime := first.timestamp.Microseconds()
	minHeader := first.headerSize
	previous := startTime
	activeSince := startTime
	for e.packets.next(&current) {
		now := current.timestamp.Microseconds()
		allInterarrivals.add(now - previous)
		if now-previous > idleThresholdMicros {
			idle.add(now - previous)
			if previous > activeSince {
				active.add(previous - activeSince)
			}
			activeSince = now
		}
		if lengths[current.side].count > 0 {
			interarrivals[current.side].add(now - latest[current.side].timestamp.Microseconds())
		}
		lengths[current.side].add(current.payloadSize)
		headers[current.side] += current.headerSize - ipHeaderSize
		if current.side == fromClient {
			minHeader = min(minHeader, current.headerSize)
			if current.payloadSize > 0 {
				features[cicflow.FwdDataPackets]++
			}
		}
		latest[current.side] = current
		previous = now
	}

	// Forward and backward columns have the same layout, at a fixed offset.
	perSecond := 0.0
	if previous > startTime {
		perSecond = 1e6 / float64(previous-startTime)
	}
	for side, stats := range lengths {
		features[cicflow.FwdPackets+side] = float64(stats.count)
		features[cicflow.FwdBytes+side] = float64(stats.sum)
		features[cicflow.FwdSubflowPackets+2*side] = float64(stats.count)
		features[cicflow.FwdSubflowBytes+2*side] = float64(stats.sum)
		features[cicflow.FwdLengthMax+4*side] = float64(stats.max)
		features[cicflow.FwdLengthMin+4*side] = float64(stats.min)
		features[cicflow.FwdLengthMean+4*side] = stats.mean()
		features[cicflow.FwdLengthStd+4*side] = math.Sqrt(stats.variance())
		features[cicflow.FwdSegmentMean+side] = stats.mean()
		features[cicflow.FwdHeaderBytes+side] = float64(headers[side])
		features[cicflow.FwdPacketRate+side] = float64(stats.count) * perSecond
		features[cicflow.FwdGapTotal+5*side] = float64(interarrivals[side].sum)
		interarrivals[side].writeColumns(features[cicflow.FwdGapMean+5*side:])
	}
	allInterarrivals.writeColumns(features[cicflow.GapMean:])
	active.writeColumns(features[cicflow.ActiveMean:])
	idle.writeColumns(features[cicflow.IdleMean:])

	combinedLengths := lengths[fromClient]
	combinedLengths.merge(lengths[fromServer])
	packets := float64(combinedLengths.count)
	features[cicflow.Duration] = float64(previous - startTime)
	features[cicflow.ByteRate] = float64(combinedLengths.sum) * perSecond
	features[cicflow.PacketRate] = packets * perSecond
	features[cicflow.DownUpRatio] = float64(lengths[fromServer].count / lengths[fromClient].count)
	features[cicflow.FwdHeaderMin] = float64(minHeader - ipHeaderSize)

	combinedLengths.add(first.payloadSize) // CICFlowMeter counts the first packet twice
	features[cicflow.LengthMin] = float64(combinedLengths.min)
	features[cicflow.LengthMax] = float64(combinedLengths.max)
	features[cicflow.LengthMean] = combinedLengths.mean()
	features[cicflow.LengthStd] = math.Sqrt(combinedLengths.variance())
	features[cicflow.LengthVariance] = combinedLengths.variance()
	features[cicflow.AverageSize] = float64(combinedLengths.sum) / packets

	// CICFlowMeter reads only the first packet's flags, and writes some to the wrong column.
	if first.flags&flow.PSH != 0 {
		features[cicflow.FwdPSH] = 1
		features[cicflow.SYN] = 1
	}
	if first.flags&flow.SYN != 0 {
		features[cicflow.PSH] = 1
	}
	if first.flags&flow.ACK != 0 {
		features[cicflow.ACK] = 1
	}
	features[cicflow.FwdInitialWindow] = -1
	features[cicflow.BwdInitialWindow] = -1
	if connection.proto == flow.TCP {
		features[cicflow.FwdInitialWindow] = float64(connection.receiveWindow(&first))
		if lengths[fromServer].count > 0 { // CICFlowMeter uses the last packet's window
			features[cicflow.BwdInitialWindow] = float64(connection.receiveWindow(&latest[fromServer]))
		}
	}
	return features
}

// runningStats accumulates statistics of non-negative values.
type runningStats struct {
	count, sum, min, max int64
	sumOfSquares         float64
}

func (s *runningStats) add(value int64) {
	s.merge(runningStats{1, value, value, value, float64(value) * float64(value)})
}

func (s *runningStats) merge(other runningStats) {
	if s.count == 0 || other.count > 0 && other.min < s.min {
		s.min = other.min
	}
	s.count += other.count
	s.sum += other.sum
	s.max = max(s.max, other.max)
	s.sumOfSquares += other.sumOfSquares
}

func (s *runningStats) mean() float64 { return float64(s.sum) / float64(max(1, s.count)) }

// variance is the sample variance.
func (s *runningStats) variance() float64 {
	if s.min == s.max {
		return 0
	}
	return max(0, s.sumOfSquares-float64(s.sum)*s.mean()) / float64(s.count-1)
}

// writeColumns writes the mean, standard deviation, maximum and minimum to columns[0:4].
func (s *runningStats) writeColumns(columns []float64) {
	columns[0] = s.mean()
	columns[1] = math.Sqrt(s.variance())
	columns[2] = float64(s.max)
	columns[3] = float64(s.min)
}
