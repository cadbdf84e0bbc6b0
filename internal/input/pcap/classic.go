package pcap

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/input/packet"
)

const (
	magicMicroseconds = 0xa1b2c3d4
	magicNanoseconds  = 0xa1b23c4d
	// magicModified marks the variant with a longer record header, which some routers write.
	magicModified = 0xa1b2cd34

	// fileHeaderSize does not exceed the size of the first block of a pcapng file.
	fileHeaderSize = 24
)

func isClassicMagic(magic uint32) bool {
	return magic == magicMicroseconds || magic == magicNanoseconds || magic == magicModified
}

// classicLayout is the record layout that a pcap file header declares.
type classicLayout struct {
	link       packet.LinkType
	timeUnit   time.Duration
	headerSize int
}

func readFileHeader(data []byte) (classicLayout, byteOrder) {
	order := littleEndian
	if !isClassicMagic(order.uint32(data)) {
		order = bigEndian
	}
	// The upper half of the link field describes the frame check sequence.
	layout := classicLayout{link: packet.LinkType(order.uint32(data[20:])), timeUnit: time.Microsecond, headerSize: 16}
	switch order.uint32(data) {
	case magicNanoseconds:
		layout.timeUnit = time.Nanosecond
	case magicModified:
		layout.headerSize = 24
	}
	return layout, order
}

func (r *Reader) readRecord() error {
	data, err := r.peek(r.layout.headerSize)
	if err != nil {
		return err
	}
	data, err = r.consume(int64(len(data)) + int64(r.order.uint32(data[8:])))
	if err != nil {
		return err
	}
	r.frame.Time = int64(r.order.uint32(data))*int64(time.Second) + int64(r.order.uint32(data[4:]))*int64(r.layout.timeUnit)
	r.frame.Link = r.layout.link
	r.frame.Data = data[r.layout.headerSize:]
	r.frame.Length = max(len(r.frame.Data), int(r.order.uint32(data[12:])))
	return nil
}
