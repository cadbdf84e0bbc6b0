package transport

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/flowsieve/flowsieve/internal/base/wait"
)

// SensorClient is a sensor's connection to the broker. It is safe for concurrent use, and
// remains usable after any error.
type SensorClient struct {
	conn       *connection
	jetStream  jetstream.JetStream
	sensorName string
}

// OpenSensorClient connects in the background.
func OpenSensorClient(endpoint Endpoint, credentials Credentials) (*SensorClient, error) {
	conn, err := connect(endpoint, credentials)
	if err != nil {
		return nil, err
	}
	jetStream, err := jetstream.NewWithAPIPrefix(conn.Conn, apiPrefix, jetstream.WithDefaultTimeout(requestTimeout))
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &SensorClient{conn, jetStream, credentials.Name}, nil
}

// Close flushes buffered data and disconnects.
func (c *SensorClient) Close() { c.conn.Close() }

// Send returns nil once the broker has stored every chunk of message.
func (c *SensorClient) Send(ctx context.Context, message *Message) error {
	if len(message.Body) > MaxMessageSize {
		return fmt.Errorf("message size %d exceeds the limit of %d bytes", len(message.Body), MaxMessageSize)
	}
	if err := c.conn.checkConnected(); err != nil {
		return err
	}
	var chunk []byte
	// Round(0) selects the wall clock, which also advances while the machine is suspended.
	previousStartTime := time.Now().Round(0)
	for offset := 0; offset == 0 || offset < len(message.Body); {
		startTime := time.Now().Round(0)
		end := offset + c.conn.chunkSize()
		chunk = message.appendChunk(chunk[:0], offset, min(end, len(message.Body)))
		if _, err := c.jetStream.Publish(ctx, messagePrefix+c.sensorName, chunk); err != nil {
			return fmt.Errorf("sending to the broker: %w", err)
		}
		if offset > 0 && time.Since(previousStartTime) > maxChunkInterval {
			return fmt.Errorf("sending to the broker stalled for more than %s", maxChunkInterval)
		}
		offset = end
		previousStartTime = startTime
	}
	return nil
}

// PublishStatus sends status without acknowledgement. It is lost if the coordinator is not
// connected.
func (c *SensorClient) PublishStatus(status []byte) error {
	if err := c.conn.checkConnected(); err != nil {
		return err
	}
	return c.conn.Publish(statusPrefix+c.sensorName, status)
}

// Errors from FetchConfig that are not connection failures.
var (
	ErrNoCoordinator       = errors.New("the coordinator has not started on this broker yet")
	ErrOutdatedCoordinator = errors.New("the coordinator is older than this sensor: upgrade it first")
)

// FetchConfig returns the ID of the published sensor configuration. It also returns the body,
// unless the ID equals currentID.
func (c *SensorClient) FetchConfig(ctx context.Context, currentID string) (id string, body []byte, err error) {
	if err := c.conn.checkConnected(); err != nil {
		return "", nil, err
	}
	store, err := c.jetStream.ObjectStore(ctx, modelBucket)
	var info *jetstream.ObjectInfo
	if err == nil {
		info, err = store.GetInfo(ctx, modelObject)
	}
	switch {
	case errors.Is(err, jetstream.ErrBucketNotFound), errors.Is(err, jetstream.ErrObjectNotFound):
		return "", nil, ErrNoCoordinator
	case errors.Is(err, nats.ErrNoResponders):
		return "", nil, errors.New(
			"no response from JetStream; if this sensor is new to the cluster, reload each server's configuration again",
		)
	case err != nil:
		return "", nil, fmt.Errorf("requesting the model's metadata: %w", err)
	}
	if version, _ := strconv.Atoi(info.Metadata[configVersionKey]); version < Version {
		return "", nil, ErrOutdatedCoordinator
	}
	id = info.Metadata[configIDKey]
	if id != currentID {
		body, err = c.downloadObject(ctx, info)
		if err != nil {
			return "", nil, fmt.Errorf("fetching the model: %w", err)
		}
	}
	return id, body, nil
}

// downloadObject fetches an object's chunks individually. The library would create a push
// consumer, and that permission would let a sensor have messages delivered to any subject.
func (c *SensorClient) downloadObject(ctx context.Context, info *jetstream.ObjectInfo) ([]byte, error) {
	stream, err := c.jetStream.Stream(ctx, modelStream)
	if err != nil {
		return nil, err
	}
	var body []byte
	nextSequence := uint64(1)
	for range info.Chunks {
		chunk, err := stream.GetMsg(ctx, nextSequence, jetstream.WithGetMsgSubject("$O."+modelBucket+".C."+info.NUID))
		if err != nil {
			return nil, err
		}
		body = append(body, chunk.Data...)
		nextSequence = chunk.Sequence + 1
	}
	hash := sha256.New()
	hash.Write(body)
	if jetstream.GetObjectDigestValue(hash) != info.Digest {
		return nil, jetstream.ErrDigestMismatch
	}
	return body, nil
}

// ProcessWorkItem waits a few seconds for a work item and calls process on it, renewing the
// lease meanwhile. If process fails, the item is redelivered when the lease expires.
func (c *SensorClient) ProcessWorkItem(ctx context.Context, process func(item []byte, attempt int) error) error {
	if err := c.conn.checkConnected(); err != nil {
		return err
	}
	queue, err := c.jetStream.Consumer(ctx, workStream, poolConsumer)
	if err != nil {
		return fmt.Errorf("opening the pool's queue: %w", err)
	}
	fetchContext, stop := context.WithTimeout(ctx, requestTimeout/2)
	defer stop()
	natsMessage, err := queue.Next(jetstream.FetchContext(fetchContext))
	if errors.Is(err, nats.ErrTimeout) || errors.Is(err, context.DeadlineExceeded) {
		return nil
	} else if err != nil {
		return fmt.Errorf("requesting a work item: %w", err)
	}
	leaseContext, stopRenewal := context.WithCancel(ctx)
	defer stopRenewal()
	go func() {
		for wait.Sleep(leaseContext, queue.CachedInfo().Config.AckWait/4) {
			_ = natsMessage.InProgress() // at worst, the item is processed twice
		}
	}()
	delivery, err := natsMessage.Metadata()
	if err != nil {
		return err
	}
	if err := process(natsMessage.Data(), int(delivery.NumDelivered)); err != nil {
		return err
	}
	return natsMessage.Ack()
}
