package pcap

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"pgregory.net/rapid"

	"github.com/flowsieve/flowsieve/internal/input/packet"
	"github.com/flowsieve/flowsieve/internal/input/packet/packettest"
)

func readAllFrames(content []byte) ([]Frame, error) {
	r, err := NewReader(iotest.HalfReader(bytes.NewReader(content)))
	var frames []Frame
	for err == nil {
		var frame *Frame
		frame, err = r.Next()
		if err == nil {
			frames = append(frames, *frame)
			frames[len(frames)-1].Data = slices.Clone(frame.Data)
		}
	}
	if errors.Is(err, io.EOF) {
		return frames, nil
	}
	return frames, err
}

func TestReaderParsesGopacketOutput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var pcapFile, pcapngFile bytes.Buffer
		pcapWriter := pcapgo.NewWriterNanos(&pcapFile)
		pcapngWriter, err := pcapgo.NewNgWriter(&pcapngFile, layers.LinkTypeEthernet)
		err = errors.Join(err, pcapWriter.WriteFileHeader(65535, layers.LinkTypeEthernet))
		var expected []Frame
		for i := range rapid.Int64Range(1, 20).Draw(t, "frames") {
			frame := Frame{Number: i + 1, Link: packet.Ethernet, Time: rapid.Int64Range(0, 4e18).Draw(t, "time")}
			frame.Data = rapid.SliceOfN(rapid.Byte(), 1, 40).Draw(t, "data")
			frame.Length = len(frame.Data) + rapid.IntRange(0, 1500).Draw(t, "uncaptured")
			info := gopacket.CaptureInfo{
				Timestamp:     time.Unix(0, frame.Time),
				CaptureLength: len(frame.Data),
				Length:        frame.Length,
			}
			err = errors.Join(err, pcapWriter.WritePacket(info, frame.Data), pcapngWriter.WritePacket(info, frame.Data))
			expected = append(expected, frame)
		}
		if err := errors.Join(err, pcapngWriter.Flush()); err != nil {
			t.Fatal(err)
		}
		for _, content := range [][]byte{pcapFile.Bytes(), pcapngFile.Bytes()} {
			if actual, err := readAllFrames(content); err != nil || !cmp.Equal(expected, actual) {
				t.Fatal(err, cmp.Diff(expected, actual))
			}
			actual, err := readAllFrames(content[:len(content)-rapid.IntRange(1, 16).Draw(t, "cut")])
			if !errors.Is(err, io.ErrUnexpectedEOF) || len(actual) != len(expected)-1 {
				t.Fatalf("truncated file: %d of %d frames, error %v", len(actual), len(expected), err)
			}
		}
	})
}

// blockEncoder encodes pcapng blocks in one byte order.
type blockEncoder struct{ binary.AppendByteOrder }

var littleEndianEncoder, bigEndianEncoder = blockEncoder{binary.LittleEndian}, blockEncoder{binary.BigEndian}

func (o blockEncoder) encodeWords(words ...uint32) (data []byte) {
	for _, word := range words {
		data = o.AppendUint32(data, word)
	}
	return data
}

func (o blockEncoder) encodeBlock(blockType uint32, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	size := uint32(len(body) + blockOverhead)
	return slices.Concat(o.encodeWords(blockType, size), body, o.encodeWords(size))
}

func (o blockEncoder) encodeUint16Pair(first, second uint16) []byte {
	return o.AppendUint16(o.AppendUint16(nil, first), second)
}

func (o blockEncoder) encodeSection() []byte {
	return o.encodeBlock(blockSection, o.encodeWords(byteOrderMark), o.encodeUint16Pair(1, 0), o.encodeWords(0, 0))
}

func (o blockEncoder) encodeInterface(link packet.LinkType, resolution byte, offset uint64) []byte {
	return o.encodeBlock(blockInterface, o.encodeUint16Pair(uint16(link), 0), o.encodeWords(0),
		o.encodeUint16Pair(9, 1), []byte{resolution, 0, 0, 0}, o.encodeUint16Pair(14, 8), o.AppendUint64(nil, offset))
}

func (o blockEncoder) encodePacket(interfaceID, ticks uint32) []byte {
	return o.encodeBlock(blockEnhancedPacket, o.encodeWords(interfaceID, 0, ticks, 3, 9), []byte("abc\x00"))
}

var mixedFile = slices.Concat(
	littleEndianEncoder.encodeSection(), littleEndianEncoder.encodeInterface(packet.Ethernet, 3, 0),
	littleEndianEncoder.encodeInterface(packet.Raw, 0x80|20, 100),
	littleEndianEncoder.encodeBlock(blockSimplePacket, littleEndianEncoder.encodeWords(3), []byte("abc\x00")),
	littleEndianEncoder.encodePacket(0, 1500), littleEndianEncoder.encodeBlock(0xbad, littleEndianEncoder.encodeWords(1, 2)),
	littleEndianEncoder.encodePacket(1, 3<<19),
	bigEndianEncoder.encodeSection(), bigEndianEncoder.encodeInterface(packet.Null, 0, 0), bigEndianEncoder.encodePacket(0, 7),
	bigEndianEncoder.encodeBlock(blockSimplePacket, bigEndianEncoder.encodeWords(3), []byte("abc\x00")),
	bigEndianEncoder.encodeBlock(blockObsoletePacket, bigEndianEncoder.encodeUint16Pair(0, 5),
		bigEndianEncoder.encodeWords(0, 8, 3, 9), []byte("abc\x00")),
)

func TestSectionsAndInterfaces(t *testing.T) {
	data := []byte("abc")
	expected := []Frame{
		{1, NoTime, packet.Ethernet, 3, data}, {2, 1.5e9, packet.Ethernet, 9, data}, {3, 101.5e9, packet.Raw, 9, data},
		{4, 7e9, packet.Null, 9, data}, {5, 7e9, packet.Null, 3, data}, {6, 8e9, packet.Null, 9, data},
	}
	if actual, err := readAllFrames(mixedFile); err != nil || !cmp.Equal(expected, actual) {
		t.Error(err, cmp.Diff(expected, actual))
	}
}

func TestBigEndianClassic(t *testing.T) {
	const ethernetWithChecksum = 0x24000001
	content := slices.Concat(bigEndianEncoder.encodeWords(magicMicroseconds, 2<<16|4, 0, 0, 96, ethernetWithChecksum),
		bigEndianEncoder.encodeWords(2, 5, 1, 60), []byte{7})
	expected := []Frame{{1, 2_000_005_000, packet.Ethernet, 60, []byte{7}}}
	if actual, err := readAllFrames(content); err != nil || !cmp.Equal(expected, actual) {
		t.Error(err, cmp.Diff(expected, actual))
	}
}

func TestCorruptCapturesAreRejected(t *testing.T) {
	prefix := slices.Concat(littleEndianEncoder.encodeSection(), littleEndianEncoder.encodeInterface(packet.Ethernet, 6, 0))
	for name, content := range map[string][]byte{
		"huge frame":      slices.Concat(packettest.BuildCapture(), littleEndianEncoder.encodeWords(0, 0, 1<<31, 1<<31)),
		"huge block":      slices.Concat(prefix, littleEndianEncoder.encodeWords(0xbad, 1<<31, 0)),
		"empty block":     slices.Concat(prefix, littleEndianEncoder.encodeWords(0xbad, 0, 0)),
		"unequal lengths": slices.Concat(prefix, littleEndianEncoder.encodeWords(blockEnhancedPacket, 32, 0, 0, 0, 0, 0, 36)),
		"frame past block": slices.Concat(prefix,
			littleEndianEncoder.encodeBlock(blockEnhancedPacket, littleEndianEncoder.encodeWords(0, 0, 0, 8, 8, 0))),
		"unknown interface": slices.Concat(prefix, littleEndianEncoder.encodeSection(), littleEndianEncoder.encodePacket(0, 0)),
		"resolution":        slices.Concat(prefix, littleEndianEncoder.encodeInterface(packet.Ethernet, 40, 0)),
	} {
		if _, err := readAllFrames(content); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(mixedFile)
	f.Add(packettest.BuildCapture([]byte("one"), []byte("two")))
	f.Fuzz(func(t *testing.T, content []byte) {
		frames, _ := readAllFrames(content)
		for _, frame := range frames {
			if frame.Time < NoTime || frame.Length < len(frame.Data) || !bytes.Contains(content, frame.Data) {
				t.Errorf("invalid frame %+v", frame)
			}
		}
	})
}

func TestFramesLargerThanTheBuffer(t *testing.T) {
	largeFrame := bytes.Repeat([]byte{7}, MaxFrameSize-16)
	frames, err := readAllFrames(packettest.BuildCapture([]byte{1}, largeFrame, []byte{2}, largeFrame))
	if err != nil || len(frames) != 4 || !bytes.Equal(frames[3].Data, largeFrame) || frames[2].Data[0] != 2 {
		t.Errorf("%d frames, error %v", len(frames), err)
	}
}
