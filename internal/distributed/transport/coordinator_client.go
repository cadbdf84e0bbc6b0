package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// CoordinatorClient is the coordinator's connection to the broker.
type CoordinatorClient struct {
	conn      *connection
	jetStream jetstream.JetStream
}

// OpenCoordinatorClient connects in the background, and calls onStatus for each status that a
// sensor publishes.
func OpenCoordinatorClient(
	endpoint Endpoint,
	credentials Credentials,
	onStatus func(sensor string, status []byte),
) (*CoordinatorClient, error) {
	conn, err := connect(endpoint, credentials)
	if err != nil {
		return nil, err
	}
	jetStream, err := jetstream.New(conn.Conn, jetstream.WithDefaultTimeout(requestTimeout))
	if err == nil {
		_, err = conn.Subscribe(statusPrefix+"*", func(natsMessage *nats.Msg) {
			onStatus(strings.TrimPrefix(natsMessage.Subject, statusPrefix), natsMessage.Data)
		})
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &CoordinatorClient{conn, jetStream}, nil
}

// Close disconnects.
func (c *CoordinatorClient) Close() { c.conn.Close() }

// StreamOptions configures the coordinator's JetStream streams.
type StreamOptions struct {
	// ReplicaCount is the number of stream replicas. Zero means 3 in a cluster, otherwise 1.
	ReplicaCount int
	// MaxQueueBytes limits the message stream. When it is full, sensors keep their messages.
	MaxQueueBytes int64
	// LeaseDuration is how long a work item stays assigned without a renewal.
	LeaseDuration time.Duration
}

// Session reads and writes the coordinator's streams. It is not safe for concurrent use. After
// any error, open a new session, which reads all unacknowledged messages again.
type Session struct {
	client              *CoordinatorClient
	messages, workQueue jetstream.Stream
	models              jetstream.ObjectStore

	assembler assembler
	// nextSequence is the stream sequence number to read next. The stream has nothing before
	// firstRetainedSequence, which is 0 until the first message.
	nextSequence, firstRetainedSequence uint64
}

// OpenSession creates any missing streams and returns a session on them.
func (c *CoordinatorClient) OpenSession(ctx context.Context, options StreamOptions) (*Session, error) {
	if err := c.conn.checkConnected(); err != nil {
		return nil, err
	}
	replicaCount := 1
	if c.conn.ConnectedClusterName() != "" {
		replicaCount = 3
	}
	replicaCount = cmp.Or(options.ReplicaCount, replicaCount)
	session := &Session{client: c, assembler: assembler{}, nextSequence: 1}
	var err error
	session.messages, err = c.ensureStream(ctx, jetstream.StreamConfig{
		Name: messageStream, Subjects: []string{messagePrefix + "*"}, Replicas: replicaCount,
		MaxBytes: options.MaxQueueBytes, Discard: jetstream.DiscardNew, AllowDirect: true,
	})
	if err != nil {
		return nil, err
	}
	// Each item has its own subject, which makes publishing it idempotent.
	session.workQueue, err = c.ensureStream(ctx, jetstream.StreamConfig{
		Name: workStream, Subjects: []string{workPrefix + "*"}, Replicas: replicaCount, Retention: jetstream.WorkQueuePolicy,
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
	})
	if err != nil {
		return nil, err
	}
	_, err = session.workQueue.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: poolConsumer, AckWait: options.LeaseDuration, MaxAckPending: -1, MaxWaiting: maxWaitingSensors,
	})
	if err != nil {
		return nil, fmt.Errorf("creating the pool's consumer: %w", err)
	}
	session.models, err = c.jetStream.ObjectStore(ctx, modelBucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		session.models, err = c.jetStream.CreateObjectStore(
			ctx,
			jetstream.ObjectStoreConfig{Bucket: modelBucket, Replicas: replicaCount},
		)
	}
	if err != nil {
		return nil, fmt.Errorf("creating the model object store: %w", err)
	}
	return session, nil
}

// maxWaitingSensors limits concurrent pull requests for work. Further sensors retry.
const maxWaitingSensors = 10_000

// ensureStream creates or updates a stream. It avoids needless updates, which fail while a
// cluster node is down.
func (c *CoordinatorClient) ensureStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := c.jetStream.Stream(ctx, config.Name)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		stream, err = c.jetStream.CreateStream(ctx, config)
	case err == nil && config.MaxBytes > 0 && stream.CachedInfo().Config.MaxBytes != config.MaxBytes:
		updatedConfig := stream.CachedInfo().Config
		updatedConfig.MaxBytes = config.MaxBytes
		stream, err = c.jetStream.UpdateStream(ctx, updatedConfig)
	}
	if err != nil {
		return nil, fmt.Errorf("creating or updating stream %s: %w", config.Name, err)
	}
	return stream, nil
}

// InvalidMessageError reports a malformed chunk. The session remains usable.
type InvalidMessageError struct {
	Sensor string
	Cause  error
}

func (e *InvalidMessageError) Error() string { return e.Sensor + ": " + e.Cause.Error() }

// Receive returns the next complete message in arrival order, or nil if there is none.
//
// It reads by sequence number. A JetStream consumer would redeliver out of order after a
// failure, and its position could not be committed atomically with the coordinator's state.
func (s *Session) Receive(ctx context.Context) (*Message, error) {
	for {
		if err := s.client.conn.checkConnected(); err != nil {
			return nil, err
		}
		stored, err := s.messages.GetMsg(ctx, s.nextSequence, jetstream.WithGetMsgSubject(messagePrefix+"*"))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading from the broker: %w", err)
		}
		s.nextSequence = stored.Sequence + 1
		s.firstRetainedSequence = cmp.Or(s.firstRetainedSequence, stored.Sequence)
		sensor := strings.TrimPrefix(stored.Subject, messagePrefix)
		message, err := s.assembler.addChunk(sensor, stored.Data, stored.Sequence, stored.Time)
		if err != nil {
			return nil, &InvalidMessageError{sensor, err}
		} else if message != nil {
			return message, nil
		}
	}
}

// HasUnacknowledged reports whether Acknowledge would purge anything.
func (s *Session) HasUnacknowledged() bool {
	return s.firstRetainedSequence != 0 && s.assembler.oldestSequence(s.nextSequence) > s.firstRetainedSequence
}

// Acknowledge purges from the stream every message received so far.
func (s *Session) Acknowledge(ctx context.Context) error {
	if !s.HasUnacknowledged() {
		return nil
	}
	firstSequence := s.assembler.oldestSequence(s.nextSequence)
	if err := s.messages.Purge(ctx, jetstream.WithPurgeSequence(firstSequence)); err != nil {
		return fmt.Errorf("purging acknowledged messages: %w", err)
	}
	s.firstRetainedSequence = firstSequence
	return nil
}

// Metadata keys of the configuration object.
const (
	configIDKey      = "id"
	configVersionKey = "version"
)

// PublishConfig stores the sensor configuration, including the model. The caller must change id
// whenever body changes.
func (s *Session) PublishConfig(ctx context.Context, id string, body []byte) error {
	version := strconv.Itoa(Version)
	info, err := s.models.GetInfo(ctx, modelObject)
	if err == nil && info.Metadata[configIDKey] == id && info.Metadata[configVersionKey] == version {
		return nil
	}
	_, err = s.models.Put(ctx, jetstream.ObjectMeta{
		Name: modelObject, Metadata: map[string]string{configIDKey: id, configVersionKey: version},
		Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(s.client.conn.chunkSize())},
	}, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("publishing the model: %w", err)
	}
	return nil
}

// chunkSize returns a size that leaves room for headers within the broker's max_payload.
func (c *connection) chunkSize() int {
	if limit := int(c.MaxPayload()); limit > 0 {
		return min(maxChunkSize, limit/2)
	}
	return maxChunkSize
}

// PublishWorkItem queues item, unless an item with the same id is already queued.
func (s *Session) PublishWorkItem(ctx context.Context, id string, item []byte) error {
	_, err := s.client.jetStream.Publish(ctx, workPrefix+id, item)
	apiError, isAPIError := errors.AsType[*jetstream.APIError](err)
	if isAPIError && strings.Contains(apiError.Description, "maximum messages per subject") {
		return nil
	} else if err != nil {
		return fmt.Errorf("publishing a work item: %w", err)
	}
	return nil
}
