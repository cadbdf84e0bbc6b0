package pcap

import (
	"fmt"
	"math"
	"math/bits"
	"time"

	"github.com/flowsieve/flowsieve/internal/input/packet"
)

// The block types that are decoded. All others are skipped.
const (
	blockInterface      = 1
	blockObsoletePacket = 2
	blockSimplePacket   = 3
	blockEnhancedPacket = 6
	blockSection        = 0x0a0d0d0a
)

const (
	byteOrderMark = 0x1a2b3c4d
	// blockOverhead is the size of a block's type field and two length fields.
	blockOverhead = 12
	// maxBlockSize limits skipped blocks, such as name resolution tables and TLS keys.
	maxBlockSize = 256 << 20
	// maxInterfaceCount limits the interfaces of one section.
	maxInterfaceCount = 1 << 16
	// maxUnixSeconds is the latest time that pcap can represent, in 2106. Later times are clamped to
	// it.
	maxUnixSeconds = math.MaxUint32
)

func isByteOrderMark(data []byte) bool {
	return littleEndian.uint32(data) == byteOrderMark || bigEndian.uint32(data) == byteOrderMark
}

// readBlock reads one block and reports whether it was a frame.
func (r *Reader) readBlock() (bool, error) {
	data, err := r.peek(blockOverhead)
	if err != nil {
		return false, err
	}
	blockType := r.order.uint32(data)
	if blockType == blockSection {
		if !isByteOrderMark(data[8:]) {
			return false, fmt.Errorf("%w: a section has no byte-order mark", ErrCorrupt)
		}
		r.order = bigEndian.uint32(data[8:]) == byteOrderMark
		r.interfaces = r.interfaces[:0]
	}
	size := r.order.uint32(data[4:])
	if size < blockOverhead || size%4 != 0 || size > maxBlockSize {
		return false, fmt.Errorf("%w: invalid block length %d", ErrCorrupt, size)
	}
	switch blockType {
	case blockEnhancedPacket, blockSimplePacket, blockObsoletePacket, blockInterface:
	default:
		return false, r.discard(int(size))
	}
	data, err = r.consume(int64(size))
	if err != nil {
		return false, err
	}
	if r.order.uint32(data[size-4:]) != size {
		return false, fmt.Errorf("%w: a block's leading and trailing lengths differ", ErrCorrupt)
	}
	body := data[8 : size-4]
	switch blockType {
	case blockInterface:
		return false, r.readInterface(body)
	case blockSimplePacket:
		return true, r.readSimplePacket(body)
	}
	return true, r.readPacket(blockType, body)
}

func (r *Reader) readPacket(blockType uint32, data []byte) error {
	const headerSize = 20
	if len(data) < headerSize || r.order.uint32(data[12:]) > uint32(len(data)-headerSize) {
		return fmt.Errorf("%w: a frame is longer than its block", ErrCorrupt)
	}
	interfaceID := r.order.uint32(data)
	if blockType == blockObsoletePacket {
		interfaceID = uint32(r.order.uint16(data))
	}
	if interfaceID >= uint32(len(r.interfaces)) {
		return fmt.Errorf("%w: interface %d has no description block", ErrCorrupt, interfaceID)
	}
	source := &r.interfaces[interfaceID]
	r.frame.Time = source.toUnixNanos(uint64(r.order.uint32(data[4:]))<<32 | uint64(r.order.uint32(data[8:])))
	r.frame.Link = source.link
	r.frame.Data = data[headerSize:][:r.order.uint32(data[12:])]
	r.frame.Length = max(len(r.frame.Data), int(r.order.uint32(data[16:])))
	return nil
}

func (r *Reader) readSimplePacket(data []byte) error {
	if len(data) < 4 || len(r.interfaces) == 0 {
		return fmt.Errorf("%w: a frame has no length or no interface", ErrCorrupt)
	}
	length := r.order.uint32(data)
	captured := min(length, uint32(len(data)-4))
	if snapLength := r.interfaces[0].snapLength; snapLength != 0 {
		captured = min(captured, snapLength)
	}
	r.frame.Link = r.interfaces[0].link
	r.frame.Length = int(length)
	r.frame.Data = data[4:][:captured]
	return nil
}

// captureInterface holds the fields of an interface description block.
type captureInterface struct {
	link           packet.LinkType
	snapLength     uint32
	ticksPerSecond uint64
	offsetSeconds  int64
}

func (r *Reader) readInterface(data []byte) error {
	if len(data) < 8 {
		return fmt.Errorf("%w: an interface's block is too short", ErrCorrupt)
	}
	if len(r.interfaces) == maxInterfaceCount {
		return fmt.Errorf("%w: a section has more than %d interfaces", ErrCorrupt, maxInterfaceCount)
	}
	const optionEnd, optionResolution, optionOffset = 0, 9, 14
	description := captureInterface{
		link:           packet.LinkType(r.order.uint16(data)),
		snapLength:     r.order.uint32(data[4:]),
		ticksPerSecond: 1e6,
	}
	for data = data[8:]; len(data) >= 4 && r.order.uint16(data) != optionEnd; {
		code := r.order.uint16(data)
		size := int(r.order.uint16(data[2:]))
		if size > len(data)-4 {
			return fmt.Errorf("%w: an interface's option is longer than its block", ErrCorrupt)
		}
		switch {
		case code == optionResolution && size == 1:
			description.ticksPerSecond = decodeResolution(data[4])
			if description.ticksPerSecond == 0 {
				return fmt.Errorf("%w: unsupported time resolution %#x", ErrCorrupt, data[4])
			}
		case code == optionOffset && size == 8:
			description.offsetSeconds = min(max(int64(r.order.uint64(data[4:])), -maxUnixSeconds), maxUnixSeconds)
		}
		data = data[4+(size+3)&^3:]
	}
	r.interfaces = append(r.interfaces, description)
	return nil
}

// decodeResolution converts an if_tsresol option to ticks per second. It returns 0 if the result
// exceeds 64 bits.
func decodeResolution(resolution byte) uint64 {
	const powerOfTwo, maxPowerOfTen = 0x80, 19
	switch {
	case resolution&powerOfTwo != 0:
		return 1 << (resolution &^ powerOfTwo)
	case resolution <= maxPowerOfTen:
		return uint64(math.Pow10(int(resolution)))
	}
	return 0
}

// toUnixNanos converts a timestamp in ticks to Unix nanoseconds.
func (d *captureInterface) toUnixNanos(ticks uint64) int64 {
	seconds := int64(min(ticks/d.ticksPerSecond, maxUnixSeconds)) + d.offsetSeconds
	high, low := bits.Mul64(ticks%d.ticksPerSecond, uint64(time.Second))
	nanos, _ := bits.Div64(high, low, d.ticksPerSecond)
	return min(max(seconds, 0), maxUnixSeconds)*int64(time.Second) + int64(nanos)
}
