package capture

import (
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/dissect"
	"github.com/flowsieve/flowsieve/internal/input/format/netflow"
	"github.com/flowsieve/flowsieve/internal/input/packet"
	"github.com/flowsieve/flowsieve/internal/input/pcap"
)

// decodedFrame holds the decoded fields of a frame. packet.Data is no longer valid.
type decodedFrame struct {
	// number, time, link and length are copied from [pcap.Frame].
	number, time int64
	link         packet.LinkType
	length       int
	// endOffset is the input offset after the frame.
	endOffset    int64
	packet       packet.Packet
	decodeStatus packet.DecodeStatus
	// isExport marks a NetFlow, IPFIX or sFlow datagram.
	isExport    bool
	nameRecords []flow.NameRecord
}

// framesPerBatch is the batch size, and prefetchBatchCount is the number of batches in flight.
const framesPerBatch, prefetchBatchCount = 1024, 4

// decodeConcurrently reads and decodes frames in a separate goroutine, which takes about half of
// the total CPU time. It calls handleFrame for each frame in order until handleFrame returns
// false, and returns the read error, if any.
func decodeConcurrently(frames *pcap.Reader, handleFrame func(*decodedFrame) bool) (err error) {
	filledBatches := make(chan []decodedFrame, prefetchBatchCount)
	freeBatches := make(chan []decodedFrame, prefetchBatchCount)
	for range prefetchBatchCount {
		freeBatches <- nil
	}
	go func() {
		defer close(filledBatches)
		var dissector dissect.Dissector
		for batch := range freeBatches {
			batch, err = decodeBatch(batch[:0], frames, &dissector)
			filledBatches <- batch
			if err != nil {
				return
			}
		}
	}()
	shouldContinue := true
	for batch := range filledBatches {
		if !shouldContinue {
			continue
		}
		for i := 0; i < len(batch) && shouldContinue; i++ {
			shouldContinue = handleFrame(&batch[i])
		}
		if shouldContinue {
			freeBatches <- batch
		} else {
			close(freeBatches)
		}
	}
	return err
}

func decodeBatch(batch []decodedFrame, frames *pcap.Reader, dissector *dissect.Dissector) ([]decodedFrame, error) {
	for len(batch) < framesPerBatch {
		frame, err := frames.Next()
		if err != nil {
			return batch, err
		}
		batch = append(batch, decodedFrame{})
		decodedFrame := &batch[len(batch)-1]
		decodedFrame.time = frame.Time
		decodedFrame.number = frame.Number
		decodedFrame.link = frame.Link
		decodedFrame.length = frame.Length
		decodedFrame.endOffset = frames.Offset()
		decodedFrame.decodeStatus = decodedFrame.packet.Decode(frame.Link, frame.Data, frame.Length)
		decodedFrame.isExport = decodedFrame.decodeStatus == packet.OK && decodedFrame.packet.Proto == flow.UDP && netflow.IsExport(decodedFrame.packet.Data)
		if decodedFrame.decodeStatus == packet.OK && frame.Time != pcap.NoTime {
			decodedFrame.nameRecords = dissector.AppendNames(nil, &decodedFrame.packet, frame.Time, frame.Number)
		}
	}
	return batch, nil
}
