package netflow

import (
	"cmp"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	v5HeaderSize = 24
	v5RecordSize = 48
	// v5MaxRecords is the number of records that fit in a UDP datagram. Cisco sends at most 30.
	v5MaxRecords = 1364
	// v5MaxTrailer allows for padding after the records.
	v5MaxTrailer = v5RecordSize - 1
)

func (d *Decoder) decodeV5(buffer []byte) {
	exporterState := d.getOrCreateExporter(d.sender.Addr())
	count := readUint16(buffer[2:])
	clock := exportClock{
		exportTime: int64(readUint32(buffer[8:]))*int64(time.Second) + int64(readUint32(buffer[12:])%uint32(time.Second)),
		uptime:     readUint32(buffer[4:]), hasUptime: true,
	}
	engineStream := stream{domain: uint32(readUint16(buffer[20:])), port: d.sender.Port(), version: version5}
	d.checkSequence(exporterState, engineStream, sequencePosition{readUint32(buffer[16:]), uint32(count)}, 0)
	// The top two bits are the sampling mode, which some exporters leave unset.
	rate := cmp.Or(d.samplingRate, uint32(readUint16(buffer[22:])&0x3fff))

	for buffer = buffer[v5HeaderSize:]; count > 0; buffer, count = buffer[v5RecordSize:], count-1 {
		if len(buffer) < v5RecordSize {
			d.skipMalformed(reasonTruncated)
			return
		}
		flowRecord := flow.Flow{
			Src: flow.AddrFrom4([4]byte(buffer)), Dst: flow.AddrFrom4([4]byte(buffer[4:])),
			SrcPackets: uint64(readUint32(buffer[16:])), SrcBytes: uint64(readUint32(buffer[20:])),
			SrcPort: readUint16(buffer[32:]), DstPort: readUint16(buffer[34:]), SrcFlags: flow.TCPFlags(buffer[37]), Proto: flow.Proto(buffer[38]),
			Traits: packetTraits | flow.HasTime | flow.HasDuration,
		}
		flowRecord.Start, flowRecord.End = clock.convertUptimes(readUint32(buffer[24:]), readUint32(buffer[28:]))
		setSampling(&flowRecord, rate)
		d.addFlow(exporterState, &flowRecord)
	}
}
