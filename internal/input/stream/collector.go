package stream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/netflow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

const (
	maxDatagramSize = 1<<16 - 1
	// socketBufferSize is the requested receive buffer size. The kernel may grant less.
	socketBufferSize = 16 << 20
	// maxQueueBytes holds about a million flows while the sink is blocked.
	maxQueueBytes = 48 << 20
	// datagramOverhead is the memory used per queued datagram in addition to its payload.
	datagramOverhead = 64
	// batchInterval combines datagrams that arrive at a low rate into one delivery.
	batchInterval = 100 * time.Millisecond
)

// collector is the feed of one UDP address. One goroutine reads the socket into a bounded queue,
// and another decodes and delivers.
type collector struct {
	*net.UDPConn
	options   source.Options
	capacity  int
	exporters []netip.Prefix

	mu    sync.Mutex
	queue datagramQueue
}

type datagramQueue struct {
	bytes   []byte
	entries []datagram
}

type datagram struct {
	sender      netip.AddrPort
	arrivalTime int64
	size        int
}

func (s *Set) openCollectors() error {
	for _, name := range s.settings.Netflow {
		address := name
		if !strings.Contains(address, ":") { // a port without an address
			address = ":" + address
		}
		conn, err := net.ListenPacket("udp", address)
		if err != nil {
			return fmt.Errorf("--netflow %s: %w; specify an address and a port, such as 10.0.0.5:2055", name, err)
		}
		listener := &collector{UDPConn: conn.(*net.UDPConn), options: s.options, capacity: maxQueueBytes, exporters: s.settings.Exporters}
		enlargeReceiveBuffer(listener.UDPConn)
		input := s.addFeed(name, KindNetflow)
		input.listener = listener
		input.current.Address = listener.LocalAddr().String()
	}
	return nil
}

func (c *collector) run(ctx context.Context, feedStatus *status) error {
	if err := c.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	receiverDone := make(chan struct{})
	go func() {
		defer close(receiverDone)
		c.receive(feedStatus)
	}()
	// The short deadline lets receive drain the socket's buffer.
	stop := sync.OnceFunc(func() {
		_ = c.SetReadDeadline(time.Now().Add(batchInterval)) // fails only if the socket is closed, which also ends receive
		<-receiverDone
	})
	defer stop()

	decoder := netflow.NewDecoder(c.options.Names, c.options.SamplingRate)
	var dequeued datagramQueue
	var output source.Output
	var kernelDropped uint32
	for ticks, done := time.Tick(batchInterval), false; !done; {
		select {
		case <-ticks:
		case <-ctx.Done():
			stop()
			done = true
		}
		dropped := readKernelDropCount(c.UDPConn)
		feedStatus.countDropped(uint64(dropped - kernelDropped))
		kernelDropped = dropped

		c.mu.Lock()
		dequeued, c.queue = c.queue, datagramQueue{dequeued.bytes[:0], dequeued.entries[:0]}
		c.mu.Unlock()
		for i, remainingBytes := 0, dequeued.bytes; i < len(dequeued.entries); i++ {
			entry := dequeued.entries[i]
			isLast := i == len(dequeued.entries)-1
			decoder.Decode(&output, entry.sender, entry.arrivalTime, remainingBytes[:entry.size])
			remainingBytes = remainingBytes[entry.size:]
			if output.IsFull() || isLast {
				if err := deliverOutput(feedStatus, &output, c.options.Names, isLast); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// receive queues datagrams until the socket's read deadline passes or it is closed.
func (c *collector) receive(feedStatus *status) {
	buffer := make([]byte, maxDatagramSize)
	for isFailing := false; ; {
		byteCount, sender, err := c.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
			return
		}
		if isFailing || err != nil {
			feedStatus.setError(err)
		}
		isFailing = err != nil
		address := sender.Addr().Unmap().WithZone("")
		switch {
		case isFailing:
			time.Sleep(batchInterval)
		case !c.isAllowed(address):
			feedStatus.countRejected(address)
		default:
			isQueued := c.enqueue(buffer[:byteCount], sender)
			if !isQueued {
				feedStatus.countDropped(1)
			}
		}
	}
}

func (c *collector) isAllowed(sender netip.Addr) bool {
	return len(c.exporters) == 0 ||
		slices.ContainsFunc(c.exporters, func(exporter netip.Prefix) bool { return exporter.Contains(sender) })
}

func (c *collector) enqueue(payload []byte, sender netip.AddrPort) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	queue := &c.queue
	if len(queue.bytes)+len(payload)+datagramOverhead*len(queue.entries) > c.capacity {
		return false
	}
	queue.bytes = append(queue.bytes, payload...)
	queue.entries = append(queue.entries, datagram{sender, time.Now().UnixNano(), len(payload)})
	return true
}

// deliverOutput delivers a listener's output and resets it.
func deliverOutput(feedStatus *status, output *source.Output, names *flow.Names, caughtUp bool) error {
	defer output.Reset()
	output.SkippedLines = output.SkippedLines[:0]
	setFile(&output.Batch, names, feedStatus.name)
	return feedStatus.deliver(&Delivery{
		Source:   feedStatus.name,
		Batch:    &output.Batch,
		Counts:   output.RecordCounts,
		CaughtUp: caughtUp,
	})
}

// setFile sets the file ID of batch and its flows. Long-running inputs call it for every batch,
// because IDs expire.
func setFile(batch *flow.Batch, names *flow.Names, name string) {
	batch.File = names.Files.Add(name)
	for i := range batch.Flows {
		batch.Flows[i].File = batch.File
	}
}
