// Package capture reads pcap and pcapng files through the flow meter.
package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/meter"
	"github.com/flowsieve/flowsieve/internal/input/packet"
	"github.com/flowsieve/flowsieve/internal/input/pcap"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Pcap and Pcapng differ only in format detection. Each reads both file types.
var (
	Pcap   source.Format = format{name: "pcap", kind: pcap.FormatPcap}
	Pcapng source.Format = format{name: "pcapng", kind: pcap.FormatPcapng}
)

// flushIntervalFrames is the interval at which progress is reported and cancellation is checked
// when no flow ends. Flushing also blocks a prefetched file before it fills its flow table.
const flushIntervalFrames = 1 << 14

type format struct {
	name string
	kind pcap.Format
	// capacity is the meter's flow table size; 0 selects the default.
	capacity int
}

func (f format) Name() string { return f.name }

func (f format) CanRead(head []byte, _ *source.Options) bool {
	return pcap.DetectFormat(head) == f.kind
}

func (f format) Read(ctx context.Context, input *source.Input) error {
	input.IsCapture = true
	input.Output.Schema = meter.Schema
	frames, err := pcap.NewReader(input)
	if err != nil {
		return err
	}
	fileReader := reader{input: input}
	fileReader.meter = meter.New(f.capacity, func(f *flow.Flow, row []float32) { fileReader.emitFlow(ctx, f, row) })
	err = decodeConcurrently(frames, func(decodedFrame *decodedFrame) bool {
		fileReader.processFrame(ctx, decodedFrame)
		return fileReader.err == nil
	})
	fileReader.meter.Flush()
	fileReader.addNotes()
	if errors.Is(err, io.EOF) {
		err = fileReader.checkLinkTypes()
	}
	return cmp.Or(fileReader.err, err)
}

// reader holds the state of one capture file.
type reader struct {
	input *source.Input
	meter *meter.Meter
	// offset is the end offset of the last processed frame.
	offset int64
	// err is the first flush error.
	err error

	// meteredCount counts the IP packets. exportCount counts the NetFlow, IPFIX and sFlow datagrams
	// among them.
	meteredCount, exportCount uint64
	// unsupportedCount counts the frames with unsupported link types. unsupportedLink is the last
	// such type.
	unsupportedCount uint64
	unsupportedLink  packet.LinkType
}

func (r *reader) processFrame(ctx context.Context, frame *decodedFrame) {
	output := r.input.Output
	r.offset = frame.endOffset
	output.Records++
	output.Packets++
	output.Bytes += uint64(frame.length)

	switch status := frame.decodeStatus; status {
	case packet.OK:
		r.meteredCount++
		if frame.isExport {
			r.exportCount++
		}
		output.NameRecords = append(output.NameRecords, frame.nameRecords...)
		r.meter.Add(&frame.packet, frame.time, frame.number)
	case packet.NotIP:
		output.CountIgnored(status.String(), 1)
	case packet.UnknownLink:
		r.unsupportedCount++
		r.unsupportedLink = frame.link
		output.CountIgnored(status.String(), 1)
	default:
		output.SkipMalformed(frame.number, status.String(), "", nil)
	}
	if frame.number%flushIntervalFrames == 0 {
		r.flush(ctx)
	}
}

func (r *reader) emitFlow(ctx context.Context, record *flow.Flow, row []float32) {
	if r.err != nil {
		return
	}
	output := r.input.Output
	output.Flows = append(output.Flows, *record)
	output.Values = append(output.Values, row...)
	if output.IsFull() {
		r.flush(ctx)
	}
}

func (r *reader) flush(ctx context.Context) {
	r.input.Output.Offset = r.offset
	r.err = cmp.Or(r.err, r.input.Flush(ctx))
}

func (r *reader) addNotes() {
	output := r.input.Output
	if r.exportCount > r.meteredCount/2 {
		output.AddNote("This capture contains NetFlow, IPFIX or sFlow datagrams. To read the flows that they report, add --input netflow.")
	}
	if evicted := r.meter.EvictedCount(); evicted > 0 {
		output.AddNote(fmt.Sprintf("The flow table was full, so %d flows were ended early. No packet was lost, but a connection may appear as several flows.", evicted))
	}
	if r.unsupportedCount > 0 && r.meteredCount > 0 {
		output.AddNote(fmt.Sprintf("Frames of link type %s were skipped because the link type is not supported.", r.unsupportedLink))
	}
}

// checkLinkTypes returns an error if the capture has unsupported link types and no IP packet was
// metered.
func (r *reader) checkLinkTypes() error {
	if r.unsupportedCount > 0 && r.meteredCount == 0 {
		return fmt.Errorf("link type %s is not supported; capture on an Ethernet, loopback, tunnel or \"any\" interface", r.unsupportedLink)
	}
	return nil
}
