package transport

import (
	"encoding/binary"
	"fmt"
	"maps"
	"time"
)

// MaxMessageSize is the maximum length of Message.Body, in bytes.
const MaxMessageSize = 256 << 20

// Message is a payload from a sensor to the coordinator. Delivery is atomic and at least once.
type Message struct {
	// Sensor is the sender, as authenticated by the broker. Send ignores it.
	Sensor string
	// Series identifies a sequence of the sensor's messages, and Number is the index within it. A
	// retransmitted message must have the same Body.
	Series, Number uint64
	Body           []byte
}

// A message is sent in chunks. Each chunk's header holds the version (1 byte), the series and
// number (8 bytes each), and the body size and chunk offset (4 bytes each).
const headerSize = 1 + 8 + 8 + 4 + 4

func (m *Message) appendChunk(chunk []byte, offset, end int) []byte {
	chunk = append(chunk, Version)
	chunk = binary.BigEndian.AppendUint64(chunk, m.Series)
	chunk = binary.BigEndian.AppendUint64(chunk, m.Number)
	chunk = binary.BigEndian.AppendUint32(chunk, uint32(len(m.Body)))
	chunk = binary.BigEndian.AppendUint32(chunk, uint32(offset))
	return append(chunk, m.Body[offset:end]...)
}

const (
	// A sender restarts a message if two chunks may have been stored more than maxChunkInterval
	// apart. A partial message can therefore be discarded after reassemblyTimeout.
	maxChunkInterval  = 2 * requestTimeout
	reassemblyTimeout = 3 * maxChunkInterval
)

// assembler reassembles messages from chunks in stream order. Its memory is bounded by the
// stream's size, because the chunks of a partial message are not purged.
type assembler map[messageID]*partialMessage

type messageID struct {
	sensor         string
	series, number uint64
}

type partialMessage struct {
	body []byte
	// firstSequence is the stream sequence number of the first chunk.
	firstSequence uint64
	lastChunkTime time.Time
}

// addChunk returns the message that chunk completes, or nil.
func (a assembler) addChunk(sensor string, chunk []byte, sequence uint64, storeTime time.Time) (*Message, error) {
	maps.DeleteFunc(a, func(_ messageID, partialMessage *partialMessage) bool {
		return storeTime.Sub(partialMessage.lastChunkTime) > reassemblyTimeout
	})
	if len(chunk) > 0 && chunk[0] > Version {
		return nil, fmt.Errorf(
			"message has protocol version %d, but this coordinator supports up to %d: upgrade it",
			chunk[0],
			Version,
		)
	}
	if len(chunk) < headerSize || chunk[0] == 0 {
		return nil, fmt.Errorf("invalid chunk header in a NATS message of %d bytes", len(chunk))
	}
	id := messageID{sensor, binary.BigEndian.Uint64(chunk[1:]), binary.BigEndian.Uint64(chunk[9:])}
	size := int64(binary.BigEndian.Uint32(chunk[17:]))
	offset := int64(binary.BigEndian.Uint32(chunk[21:]))
	data := chunk[headerSize:]
	if size > MaxMessageSize || offset+int64(len(data)) > size {
		return nil, fmt.Errorf("invalid chunk: %d bytes at offset %d of a %d-byte message", len(data), offset, size)
	}
	partial := a[id]
	if partial == nil {
		partial = &partialMessage{firstSequence: sequence}
	}
	receivedSize := int64(len(partial.body))
	if offset > receivedSize {
		return nil, nil // a late chunk of an aborted attempt
	}
	partial.body = append(partial.body, data[min(receivedSize-offset, int64(len(data))):]...)
	partial.lastChunkTime = storeTime
	if int64(len(partial.body)) < size {
		a[id] = partial
		return nil, nil
	}
	delete(a, id)
	return &Message{Sensor: sensor, Series: id.series, Number: id.number, Body: partial.body}, nil
}

// oldestSequence returns the lowest sequence number of any partial message, or nextSequence if
// that is lower.
func (a assembler) oldestSequence(nextSequence uint64) uint64 {
	for _, partialMessage := range a {
		nextSequence = min(nextSequence, partialMessage.firstSequence)
	}
	return nextSequence
}
