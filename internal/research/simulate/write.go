package simulate

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"time"
)

// Format is an output format.
type Format string

// Output formats.
const (
	AWS          Format = "aws"
	Zeek         Format = "zeek"
	CICFlowMeter Format = "cicflowmeter"
	Pcap         Format = "pcap"
)

// OutputOptions configures [Scenario.Write].
type OutputOptions struct {
	Format Format
	// IncludeLabels adds label columns. It has no effect on Pcap.
	IncludeLabels bool
	// FullFields adds AWS's optional fields to the default 14.
	FullFields bool
}

// benignLabel marks traffic that is neither an attack nor background probing.
const benignLabel = "Benign"

// encoder writes connections in one format, in that format's order. It ignores write errors,
// because the bufio.Writer retains the first one.
type encoder interface {
	// addConnection accepts a connection. It must not retain the pointer.
	addConnection(*conn)
	// advanceTo writes all output that is final, given that no further connection starts before now.
	// The last call passes infiniteTime.
	advanceTo(now time.Duration)
}

// Write simulates the scenario and writes it to w. Equal settings produce identical bytes.
func (s *Scenario) Write(ctx context.Context, w io.Writer, options OutputOptions) error {
	writer := bufio.NewWriterSize(w, 256<<10)
	if s.topology.DualStack && options.Format != AWS && options.Format != Zeek {
		return fmt.Errorf("cannot write a dual-stack network as %s: use aws or zeek", options.Format)
	}
	var enc encoder
	switch options.Format {
	case AWS:
		enc = newAWSEncoder(s, writer, options)
	case Zeek:
		enc = newZeekEncoder(s, writer, options.IncludeLabels)
	case CICFlowMeter:
		enc = newCICEncoder(s, writer, options.IncludeLabels)
	case Pcap:
		enc = newPcapEncoder(s, writer)
	default:
		return fmt.Errorf("%q is not an output format: use aws, zeek, cicflowmeter or pcap", options.Format)
	}
	sim := newSimulation(s)
	sim.scheduleAll(enc.addConnection)
	err := sim.run(ctx, func(now time.Duration) error {
		enc.advanceTo(now)
		_, err := writer.Write(nil)
		return err
	})
	if err != nil {
		return err
	}
	enc.advanceTo(infiniteTime)
	return writer.Flush()
}
