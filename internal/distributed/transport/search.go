package transport

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/flowsieve/flowsieve/internal/base/wait"
)

// The coordinator publishes a search to searchPrefix.SENSOR.ID. The sensor sends its answer to
// answerPrefix.SENSOR.ID, in chunks that each wait for an acknowledgement. A chunk starts with its kind.
const (
	dataChunk byte = iota // also sent empty, as a heartbeat
	endChunk
	errorChunk
)

const (
	answerHeartbeatInterval = time.Second
	// answerTimeout is how long the coordinator waits for the next chunk.
	answerTimeout = requestTimeout
	// acknowledgementTimeout is how long a sensor waits for a slow reader. The broker drops later replies after two minutes.
	acknowledgementTimeout = 90 * time.Second
	// maxConcurrentSearches is the number of running searches above which a sensor refuses more.
	maxConcurrentSearches = 64
)

// OpenSearch sends request to a sensor, and returns its answer. Reading returns io.EOF only
// at the end of a complete answer. Closing the answer cancels the search.
func (c *CoordinatorClient) OpenSearch(ctx context.Context, sensor string, request []byte) (io.ReadCloser, error) {
	if err := c.conn.checkConnected(); err != nil {
		return nil, err
	}
	suffix := sensor + "." + rand.Text()
	subscription, err := c.conn.SubscribeSync(answerPrefix + suffix)
	if err != nil {
		return nil, err
	}
	answer := &answerReader{ctx: ctx, subscription: subscription}
	if err := c.conn.Publish(searchPrefix+suffix, request); err != nil {
		return nil, errors.Join(err, answer.Close())
	}
	return answer, nil
}

type answerReader struct {
	ctx          context.Context
	subscription *nats.Subscription
	unread       []byte
	err          error
}

func (r *answerReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 && r.err == nil {
		r.unread, r.err = r.receiveChunk()
	}
	if r.err != nil {
		return 0, r.err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *answerReader) receiveChunk() ([]byte, error) {
	ctx, cancel := context.WithTimeout(r.ctx, answerTimeout)
	defer cancel()
	chunk, err := r.subscription.NextMsgWithContext(ctx)
	if err != nil {
		return nil, err
	}
	err = chunk.Respond([]byte{dataChunk})
	switch {
	case len(chunk.Data) == 0 || chunk.Data[0] > errorChunk:
		return nil, errors.New("malformed chunk of a search answer")
	case chunk.Data[0] == errorChunk:
		return nil, fmt.Errorf("the sensor's search failed: %.500q", chunk.Data[1:])
	case chunk.Data[0] == endChunk:
		return nil, io.EOF
	}
	return chunk.Data[1:], err
}

// Close rejects the chunk that awaits an acknowledgement, if any. Later chunks find no subscriber.
func (r *answerReader) Close() error {
	if chunk, err := r.subscription.NextMsg(0); err == nil {
		_ = chunk.Respond([]byte{errorChunk}) // otherwise the sensor times out
	}
	return r.subscription.Unsubscribe()
}

// SearchHandler writes the answer to request.
type SearchHandler func(ctx context.Context, request []byte, answer io.Writer) error

// ServeSearches runs handle concurrently for each search, until ctx is canceled.
func (c *SensorClient) ServeSearches(ctx context.Context, handle SearchHandler) error {
	requests := make(chan *nats.Msg, maxConcurrentSearches)
	subscription, err := c.conn.ChanSubscribe(searchPrefix+c.sensorName+".*", requests)
	if err != nil {
		return err
	}
	var searches sync.WaitGroup
	defer searches.Wait()
	slots := make(chan struct{}, maxConcurrentSearches)
	for {
		select {
		case <-ctx.Done():
			return subscription.Unsubscribe()
		case request := <-requests:
			select {
			case slots <- struct{}{}:
				searches.Go(func() {
					c.answerSearch(ctx, request, handle)
					<-slots
				})
			default: // the coordinator times out, and reports this sensor as missing
			}
		}
	}
}

func (c *SensorClient) answerSearch(ctx context.Context, request *nats.Msg, handle SearchHandler) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answer := &answerWriter{ctx: ctx, conn: c.conn, subject: answerPrefix + request.Subject[len(searchPrefix):]}
	go func() {
		defer cancel()
		for wait.Sleep(ctx, answerHeartbeatInterval) {
			if answer.sendChunk(dataChunk, nil) != nil {
				return
			}
		}
	}()
	// If the last chunk is lost, the coordinator times out.
	if err := handle(ctx, request.Data, answer); err != nil {
		_ = answer.sendChunk(errorChunk, []byte(err.Error()))
	} else {
		_ = answer.sendChunk(endChunk, nil)
	}
}

// answerWriter sends one chunk at a time. It is safe for concurrent use.
type answerWriter struct {
	ctx     context.Context
	conn    *connection
	subject string
	mu      sync.Mutex
}

func (w *answerWriter) Write(p []byte) (n int, err error) {
	for content := range slices.Chunk(p, w.conn.chunkSize()) {
		if err := w.sendChunk(dataChunk, content); err != nil {
			return n, err
		}
		n += len(content)
	}
	return n, nil
}

func (w *answerWriter) sendChunk(kind byte, content []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	ctx, cancel := context.WithTimeout(w.ctx, acknowledgementTimeout)
	defer cancel()
	reply, err := w.conn.RequestWithContext(ctx, w.subject, append([]byte{kind}, content...))
	if errors.Is(err, nats.ErrNoResponders) || err == nil && !slices.Equal(reply.Data, []byte{dataChunk}) {
		return context.Canceled
	}
	return err
}
