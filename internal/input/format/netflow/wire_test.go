package netflow

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// exportTime is the export time of every test datagram, in Unix seconds.
const exportTime = 1_767_603_600

var (
	exporterAddr = netip.MustParseAddrPort("192.0.2.1:50000")
	src, dst     = flow.AddrFrom4([4]byte{10, 0, 0, 1}), flow.AddrFrom4([4]byte{10, 0, 0, 2})
)

func encodeUint16s(values ...int) (buffer []byte) {
	for _, value := range values {
		buffer = binary.BigEndian.AppendUint16(buffer, uint16(value))
	}
	return buffer
}

func encodeUint32s(values ...uint32) (buffer []byte) {
	for _, value := range values {
		buffer = binary.BigEndian.AppendUint32(buffer, value)
	}
	return buffer
}

// testField is an encoded field specifier and its value in a record.
type testField struct{ spec, value []byte }

func newRawField(id int, value []byte) testField {
	return testField{encodeUint16s(id, len(value)), value}
}

func newUintField(id, size int, value uint64) testField {
	return newRawField(id, binary.BigEndian.AppendUint64(nil, value)[8-size:])
}

func (c testField) withEnterprise(enterprise uint32) testField {
	return testField{slices.Concat([]byte{c.spec[0] | 0x80}, c.spec[1:], encodeUint32s(enterprise)), c.value}
}

// buildTupleFields returns the five-tuple of a TCP connection, followed by extraFields.
func buildTupleFields(extraFields ...testField) []testField {
	return append([]testField{newRawField(8, src[12:]), newRawField(12, dst[12:]), newUintField(7, 2, 40000), newUintField(11, 2, 80), newUintField(4, 1, 6)}, extraFields...)
}

func encodeSet(id int, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return slices.Concat(encodeUint16s(id, 4+len(body)), body)
}

func encodeFieldSpecs(fields []testField) (buffer []byte) {
	for _, field := range fields {
		buffer = append(buffer, field.spec...)
	}
	return buffer
}

func encodeDataSet(id int, fields []testField) []byte {
	var buffer []byte
	for _, field := range fields {
		buffer = append(buffer, field.value...)
	}
	return encodeSet(id, buffer, []byte{0, 0})
}

func encodeTemplateSet(setID, id int, fields []testField) []byte {
	return encodeSet(setID, encodeUint16s(id, len(fields)), encodeFieldSpecs(fields))
}

// encodeTemplateAndData returns a template set followed by a data set with one record.
func encodeTemplateAndData(setID int, fields []testField) []byte {
	return slices.Concat(encodeTemplateSet(setID, 256, fields), encodeDataSet(256, fields))
}

// encodeIPFIXOptions returns an options template, whose scope is the first field, followed by
// one record.
func encodeIPFIXOptions(fields ...testField) []byte {
	return slices.Concat(encodeSet(3, encodeUint16s(300, len(fields), 1), encodeFieldSpecs(fields)), encodeDataSet(300, fields))
}

func encodeV9(uptime, domain uint32, sets ...[]byte) []byte {
	const wrongCount = 99
	return slices.Concat(encodeUint16s(9, wrongCount), encodeUint32s(uptime, exportTime, 0, domain), slices.Concat(sets...))
}

func encodeIPFIX(sets ...[]byte) []byte {
	body := slices.Concat(sets...)
	return slices.Concat(encodeUint16s(10, 16+len(body)), encodeUint32s(exportTime, 0, 1), body)
}

func encodeV5(sequence uint32, samplingRate, records int) []byte {
	record := slices.Concat(src[12:], dst[12:], encodeUint32s(0, 0, 3, 180, 1<<32-1000, 500), encodeUint16s(40000, 80, 0x12, 6<<8), encodeUint32s(0, 0))
	return slices.Concat(encodeUint16s(5, records), encodeUint32s(1000, exportTime, 0, sequence), encodeUint16s(0, samplingRate), slices.Repeat(record, records))
}

func encodeOpaque(kind uint32, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return slices.Concat(encodeUint32s(kind, uint32(len(body))), body, make([]byte, -len(body)&3))
}

func encodeSFlow(samples ...[]byte) []byte {
	return slices.Concat(encodeUint32s(5, 1), []byte{198, 51, 100, 7}, encodeUint32s(0, 0, 0, uint32(len(samples))), slices.Concat(samples...))
}

// collector is a Decoder and its output.
type collector struct {
	*Decoder
	source.Output
}

func newCollector(samplingRate uint32) *collector {
	return &collector{Decoder: NewDecoder(new(flow.Names), samplingRate)}
}

func (c *collector) receive(sender netip.AddrPort, datagrams ...[]byte) *collector {
	for _, datagram := range datagrams {
		c.Decode(&c.Output, sender, exportTime*int64(time.Second), datagram)
	}
	return c
}

func decodeDatagrams(datagrams ...[]byte) *collector {
	return newCollector(0).receive(exporterAddr, datagrams...)
}
