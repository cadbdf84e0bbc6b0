package netflow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/packet"
	"github.com/flowsieve/flowsieve/internal/input/pcap"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Format reads the export datagrams in a packet capture, on any UDP port.
var Format source.Format = format{}

// flushIntervalFrames is the interval at which progress is reported and cancellation is checked
// when no flows are decoded.
const flushIntervalFrames = 1 << 16

type format struct{}

func (format) Name() string { return "netflow" }

// CanRead always returns false. Only the user knows whether to analyse a capture's packets or
// the flows that they export.
func (format) CanRead([]byte, *source.Options) bool { return false }

func (format) Read(ctx context.Context, input *source.Input) error {
	frames, err := pcap.NewReader(input)
	if err != nil {
		return fmt.Errorf("%w; --input netflow reads a capture of the datagrams, and nfdump files must be converted with nfdump -o csv", err)
	}
	captureReader := reader{output: input.Output, decoder: NewDecoder(input.Options.Names, input.Options.SamplingRate)}
	for {
		frame, err := frames.Next()
		if err != nil {
			captureReader.flushAllPartials()
			if errors.Is(err, io.EOF) {
				return captureReader.checkDecoded()
			}
			return err
		}
		captureReader.readFrame(frame)
		if input.Output.IsFull() || frame.Number%flushIntervalFrames == 0 {
			input.Output.Offset = frames.Offset()
			if err := input.Flush(ctx); err != nil {
				return err
			}
		}
	}
}

// reader holds the state of one capture file.
type reader struct {
	output  *source.Output
	decoder *Decoder
	packet  packet.Packet
	// partialDatagrams holds the datagrams awaiting fragments, oldest first.
	partialDatagrams []partialDatagram

	// These fields select the error for a capture that yields no flows.
	sawExport, sawFlow, sawMissingTemplate bool
	unsupportedLinkErr                     error
}

func (r *reader) readFrame(frame *pcap.Frame) {
	decodedPacket := &r.packet
	switch status := decodedPacket.Decode(frame.Link, frame.Data, frame.Length); {
	case status == packet.UnknownLink:
		r.output.CountIgnored(status.String(), 1)
		if r.unsupportedLinkErr == nil {
			r.unsupportedLinkErr = fmt.Errorf("link type %s is not supported", frame.Link)
		}
	case status != packet.OK || decodedPacket.Proto != flow.UDP:
		r.output.CountIgnored(reasonNotExport, 1)
	case decodedPacket.DatagramID != 0:
		r.addFragment(decodedPacket, frame.Time)
	default:
		if len(decodedPacket.Data) < int(decodedPacket.PayloadLength) && IsExport(decodedPacket.Data) {
			r.output.AddNote("The capture's snap length truncated some datagrams, so records are missing; capture whole packets (tcpdump -s 0).")
		}
		r.decodeDatagram(getSender(decodedPacket), frame.Time, decodedPacket.Data)
	}
}

func getSender(decodedPacket *packet.Packet) netip.AddrPort {
	return netip.AddrPortFrom(decodedPacket.Src.IP(), decodedPacket.SrcPort)
}

func (r *reader) decodeDatagram(sender netip.AddrPort, arrivalTime int64, datagram []byte) {
	r.decoder.Decode(r.output, sender, arrivalTime, datagram)
	r.sawExport = r.sawExport || IsExport(datagram)
	r.sawFlow = r.sawFlow || len(r.output.Flows) > 0
	r.sawMissingTemplate = r.sawMissingTemplate || r.output.Skipped[ReasonMissingTemplate] > 0
}

// checkDecoded returns an error if the capture has no export datagrams, or none with a known
// template.
func (r *reader) checkDecoded() error {
	switch {
	case !r.sawExport && r.unsupportedLinkErr != nil:
		return r.unsupportedLinkErr
	case !r.sawExport:
		return fmt.Errorf("%w: no NetFlow, IPFIX or sFlow datagrams found; run without --input netflow to read the packets", source.ErrNoFlows)
	case r.sawMissingTemplate && !r.sawFlow:
		return errors.New("all records are " + ReasonMissingTemplate + "; capture for longer than the exporter's template refresh interval")
	}
	return nil
}
