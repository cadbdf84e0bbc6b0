package netflow

import (
	"cmp"
	"fmt"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	v9HeaderSize    = 20
	ipfixHeaderSize = 16
	setHeaderSize   = 4

	// Template set IDs. The options template set ID is one higher.
	v9TemplateSetID    = 0
	ipfixTemplateSetID = 2
	// minTemplateID is the lowest template ID, and therefore the lowest data set ID.
	minTemplateID = 256
)

func isSetHeader(buffer []byte, templateSetID uint16) bool {
	id := readUint16(buffer)
	return (id >= minTemplateID || id == templateSetID || id == templateSetID+1) && readUint16(buffer[2:]) >= setHeaderSize
}

// message holds the header fields and record counts of a NetFlow 9 or IPFIX datagram.
type message struct {
	exporter *exporter
	stream   stream
	clock    exportClock
	// recordCount counts the decoded data records, including the optionsRecordCount options records.
	// countIncomplete is set if some records could not be counted.
	recordCount, optionsRecordCount uint32
	countIncomplete                 bool
}

// decodeV9 relies on set lengths, because exporters interpret the header's count field
// inconsistently.
func (d *Decoder) decodeV9(buffer []byte) {
	datagramState := message{
		exporter: d.getOrCreateExporter(d.sender.Addr()),
		stream:   stream{domain: readUint32(buffer[16:]), port: d.sender.Port(), version: version9},
		clock:    exportClock{exportTime: int64(readUint32(buffer[8:])) * int64(time.Second), uptime: readUint32(buffer[4:]), hasUptime: true},
	}
	if !d.decodeSets(&datagramState, buffer[v9HeaderSize:], v9TemplateSetID) {
		d.skipMalformed(reasonTruncated)
	}
	d.checkSequence(datagramState.exporter, datagramState.stream, sequencePosition{readUint32(buffer[12:]), 1}, 0)
}

func (d *Decoder) decodeIPFIX(buffer []byte) {
	datagramState := message{
		exporter: d.getOrCreateExporter(d.sender.Addr()),
		stream:   stream{domain: readUint32(buffer[12:]), port: d.sender.Port(), version: versionIPFIX},
		clock:    exportClock{exportTime: int64(readUint32(buffer[4:])) * int64(time.Second)},
	}
	length := int(readUint16(buffer[2:]))
	if !d.decodeSets(&datagramState, buffer[ipfixHeaderSize:min(length, len(buffer))], ipfixTemplateSetID) || length > len(buffer) {
		d.skipMalformed(reasonTruncated)
		datagramState.countIncomplete = true
	}
	if datagramState.countIncomplete {
		delete(datagramState.exporter.sequences, datagramState.stream)
		return
	}
	position := sequencePosition{number: readUint32(buffer[8:]), count: datagramState.recordCount}
	d.checkSequence(datagramState.exporter, datagramState.stream, position, datagramState.recordCount-datagramState.optionsRecordCount)
}

// decodeSets decodes the sets in buffer, and reports whether the last set was complete.
func (d *Decoder) decodeSets(datagramState *message, buffer []byte, templateSetID uint16) bool {
	for len(buffer) >= setHeaderSize && readUint32(buffer) != 0 { // zeros are padding
		id := readUint16(buffer)
		length := int(readUint16(buffer[2:]))
		if length < setHeaderSize {
			return false
		}
		body := buffer[setHeaderSize:min(length, len(buffer))]
		switch {
		case id >= minTemplateID:
			d.decodeData(datagramState, id, body)
		case id == templateSetID || id == templateSetID+1:
			d.decodeTemplates(datagramState, body, id != templateSetID)
		}
		if length > len(buffer) {
			return false
		}
		buffer = buffer[length:]
	}
	return true
}

func (d *Decoder) decodeTemplates(datagramState *message, buffer []byte, isOptions bool) {
	for len(buffer) >= 4 && readUint16(buffer) >= minTemplateID {
		id := newTemplateID(datagramState.stream, readUint16(buffer))
		count := int(readUint16(buffer[2:]))
		scopeCount := 0
		buffer = buffer[4:]
		isV9 := datagramState.stream.version == version9
		if count == 0 && (!isV9 || !isOptions) { // a template withdrawal, which RFC 7011 ignores over UDP
			continue
		}
		if isOptions && len(buffer) >= 2 {
			if isV9 { // NetFlow 9 gives lengths in bytes, and has separate scope type numbers
				count, scopeCount = count/4+int(readUint16(buffer))/4, count/4
			}
			buffer = buffer[2:]
		}
		recordTemplate, rest, ok := readTemplate(buffer, datagramState.stream.version, count, scopeCount)
		if !ok {
			datagramState.exporter.templates.Remove(id) // the previous template with this ID is obsolete
			d.skipMalformed(reasonBadTemplate)
			return
		}
		recordTemplate.isOptions = isOptions
		buffer = rest
		d.storeTemplate(datagramState.exporter, id, recordTemplate)
	}
}

func (d *Decoder) decodeData(datagramState *message, id uint16, buffer []byte) {
	recordTemplate, isKnown := datagramState.exporter.templates.Get(newTemplateID(datagramState.stream, id))
	if !isKnown {
		d.output.CountIgnored(ReasonMissingTemplate, 1)
		datagramState.countIncomplete = true
		return
	}
	for ; len(buffer) >= recordTemplate.minSize; datagramState.recordCount++ { // a remainder shorter than a record is padding
		var ok bool
		buffer, ok = recordTemplate.readRecord(&d.record, buffer)
		if !ok {
			d.skipMalformed("record longer than its set")
			datagramState.countIncomplete = true
			return
		}
		if recordTemplate.isOptions {
			datagramState.optionsRecordCount++
			datagramState.exporter.applyOptions(datagramState.stream.domain, &d.record)
		} else {
			d.addRecord(datagramState, &d.record)
		}
	}
}

func (d *Decoder) addRecord(datagramState *message, fields *record) {
	var flowRecord flow.Flow
	exporterState := datagramState.exporter
	exporterState.outCountsReply = exporterState.outCountsReply || fields.hasReplyInOutCounters()
	if !fields.populateFlow(&flowRecord, exporterState.outCountsReply && fields.has(deltaBytes)) {
		d.output.CountIgnored(reasonNoAddresses, 1)
		return
	}
	fields.setTimes(&flowRecord, datagramState.clock, datagramState.exporter.bootTimeMillis)

	rate := cmp.Or(d.samplingRate, fields.computeSamplingRate(), datagramState.exporter.lookupSamplingRate(datagramState.stream.domain, fields.get(samplerID)))
	setSampling(&flowRecord, rate)
	if rate == 0 && fields.get(samplerID) != 0 {
		flowRecord.Traits |= flow.Sampled
		d.output.AddNote(fmt.Sprintf("Exporter %s sent sampled records before their sampling rate, so volumes are underestimated. Set the rate with --sampling.", datagramState.exporter.addr))
	}
	flowRecord.Outcome = fields.inferOutcome(&flowRecord)

	canBeDuplicate := fields.has(direction) && flowRecord.HasTraits(flow.OneWay) && flowRecord.SrcPackets > 0
	if canBeDuplicate && d.duplicates.isDuplicate(datagramState.exporter, &flowRecord, fields.values[direction] != 0) {
		d.output.CountIgnored(reasonDuplicate, 1)
		return
	}
	d.addFlow(datagramState.exporter, &flowRecord)
}
