// Package pcap reads the frames of pcap and pcapng files without per-frame copies or
// allocations.
package pcap

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/flowsieve/flowsieve/internal/input/packet"
)

// MaxFrameSize is the maximum size of a frame in a file, including its record header. It is four
// times tcpdump's largest snap length.
const MaxFrameSize = 1 << 20

// bufferSize fits a CPU cache. The buffer grows for a larger frame.
const bufferSize = 256 << 10

// NoTime is the Time of a frame that precedes the file's first timestamp.
const NoTime = -1

// ErrCorrupt reports a record or block with invalid lengths or fields.
var ErrCorrupt = errors.New("corrupt capture")

// Frame is one captured frame.
type Frame struct {
	// Number is 1-based, as in Wireshark.
	Number int64
	// Time is in Unix nanoseconds. A frame without a timestamp inherits the previous frame's.
	Time int64
	Link packet.LinkType
	// Length is the size on the wire, and Data is the captured part. Data is valid until the next
	// frame is read.
	Length int
	Data   []byte
}

// Format is a capture file format.
type Format uint8

// The formats. Zero means unrecognized.
const (
	FormatPcap Format = iota + 1
	FormatPcapng
)

// DetectFormat returns the format of the file that starts with head.
func DetectFormat(head []byte) Format {
	if len(head) < 4 {
		return 0
	}
	magic := binary.LittleEndian.Uint32(head)
	switch {
	case magic == blockSection && len(head) >= 12 && isByteOrderMark(head[8:]):
		return FormatPcapng
	case isClassicMagic(magic) || isClassicMagic(bits.ReverseBytes32(magic)):
		return FormatPcap
	}
	return 0
}

// Reader returns the frames of one file in order.
type Reader struct {
	input  *bufio.Reader
	offset int64
	format Format
	order  byteOrder
	frame  Frame

	layout     classicLayout
	interfaces []captureInterface
}

// NewReader detects the format of input and reads its file header.
func NewReader(input io.Reader) (*Reader, error) {
	r := &Reader{input: bufio.NewReaderSize(input, bufferSize), frame: Frame{Time: NoTime}}
	head, err := r.peek(fileHeaderSize)
	r.format = DetectFormat(head)
	switch {
	case r.format == 0 && (err == nil || errors.Is(err, io.ErrUnexpectedEOF)):
		return nil, errors.New("not a pcap or pcapng capture")
	case err != nil:
		return nil, err
	case r.format == FormatPcap:
		r.layout, r.order = readFileHeader(head)
		return r, r.discard(fileHeaderSize)
	}
	return r, nil
}

// Next returns the next frame, which the Reader reuses, or io.EOF after the last. A truncated
// file yields io.ErrUnexpectedEOF.
func (r *Reader) Next() (*Frame, error) {
	for isFound := false; !isFound; {
		_, err := r.input.Peek(1)
		if errors.Is(err, io.EOF) {
			return nil, io.EOF
		}
		if err == nil && r.format == FormatPcap {
			isFound = true
			err = r.readRecord()
		} else if err == nil {
			isFound, err = r.readBlock()
		}
		if err != nil {
			return nil, fmt.Errorf("after frame %d: %w", r.frame.Number, err)
		}
	}
	r.frame.Number++
	return &r.frame, nil
}

// Offset returns the number of bytes consumed.
func (r *Reader) Offset() int64 { return r.offset }

func (r *Reader) peek(size int) ([]byte, error) {
	data, err := r.input.Peek(size)
	return data, convertEOF(err)
}

func (r *Reader) discard(size int) error {
	byteCount, err := r.input.Discard(size)
	r.offset += int64(byteCount)
	return convertEOF(err)
}

// consume returns the next size bytes, which are valid until the next read.
func (r *Reader) consume(size int64) ([]byte, error) {
	if size > MaxFrameSize {
		return nil, fmt.Errorf("%w: record length %d exceeds the limit of %d bytes", ErrCorrupt, size, MaxFrameSize)
	}
	if size > bufferSize {
		r.input = bufio.NewReaderSize(r.input, MaxFrameSize) // returns r.input itself if it is already this large
	}
	data, err := r.peek(int(size))
	if err != nil {
		return nil, err
	}
	return data, r.discard(len(data))
}

// convertEOF converts io.EOF within a record to io.ErrUnexpectedEOF.
func convertEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// byteOrder is a byte order whose methods, unlike those of binary.ByteOrder, can be inlined.
type byteOrder bool

const littleEndian, bigEndian byteOrder = false, true

func (o byteOrder) uint16(data []byte) uint16 {
	if o == bigEndian {
		return binary.BigEndian.Uint16(data)
	}
	return binary.LittleEndian.Uint16(data)
}

func (o byteOrder) uint32(data []byte) uint32 {
	if o == bigEndian {
		return binary.BigEndian.Uint32(data)
	}
	return binary.LittleEndian.Uint32(data)
}

func (o byteOrder) uint64(data []byte) uint64 {
	if o == bigEndian {
		return binary.BigEndian.Uint64(data)
	}
	return binary.LittleEndian.Uint64(data)
}
