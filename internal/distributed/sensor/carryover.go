package sensor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// carryover is the state that one micro-batch passes to the next: the records of deferred flows, and
// the contiguous range of minutes that has been read. It is stored in the same transaction as the
// messages.
type carryover struct {
	records                  []*flow.Batch
	firstMinute, frontMinute epochMinute
}

func (c *carryover) isEmpty() bool { return c.frontMinute == 0 }

func (c *carryover) hasCloudRecords() bool { return slices.ContainsFunc(c.records, isCloudBatch) }

// addTo adds the range and the records to next, which takes ownership of the records.
func (c *carryover) addTo(next *microBatch) error {
	if c.isEmpty() {
		return nil
	}
	next.markCovered(c.firstMinute, c.frontMinute)
	// Late records within the covered range do not move the front back.
	isLate := c.firstMinute <= next.frontMinute && next.frontMinute < c.frontMinute
	if next.frontMinute == 0 || isLate {
		next.frontMinute = c.frontMinute
	}
	next.hasCloudRecords = next.hasCloudRecords || c.hasCloudRecords()
	for _, batch := range c.records {
		if err := next.digester.Add(batch); err != nil {
			return err
		}
	}
	return nil
}

// carryoverHeaderSize is the size of the two big-endian minutes that precede the envelope of a stored
// carryover.
const carryoverHeaderSize = 16

func (c *carryover) encode(names *flow.Names) ([]byte, error) {
	envelope := digest.Envelope{Records: c.records}
	encodedBytes, err := envelope.Encode(names)
	header := binary.BigEndian.AppendUint64(nil, uint64(c.firstMinute))
	header = binary.BigEndian.AppendUint64(header, uint64(c.frontMinute))
	return append(header, encodedBytes...), err
}

func decodeCarryover(data []byte, names *flow.Names) (carryover, error) {
	if data == nil {
		return carryover{}, nil
	}
	if len(data) < carryoverHeaderSize {
		return carryover{}, fmt.Errorf("%w: %d bytes, expected at least %d", errCorruptCarryover, len(data), carryoverHeaderSize)
	}
	first := binary.BigEndian.Uint64(data)
	front := binary.BigEndian.Uint64(data[8:])
	if front > math.MaxInt32 || first > front || epochMinute(front-first) > maxDeferralMinutes {
		return carryover{}, fmt.Errorf("%w: invalid minute range %d to %d", errCorruptCarryover, first, front)
	}
	envelope, err := digest.Decode(data[carryoverHeaderSize:], names)
	if err != nil {
		return carryover{}, fmt.Errorf("%w: %w", errCorruptCarryover, err)
	}
	return carryover{envelope.Records, epochMinute(first), epochMinute(front)}, nil
}

var errCorruptCarryover = errors.New("the deferred records in the spool are corrupt")
