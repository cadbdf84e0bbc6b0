package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
)

// serveSearches adds a sensor, and returns once it has subscribed to its searches.
func (f *fixture) serveSearches(name string, handle SearchHandler) {
	sensorClient := f.addSensor(name, false)
	go func() { _ = sensorClient.ServeSearches(f.Context(), handle) }() // a failure shows as an unanswered search
	waitUntilSuccess(f.T, func() error {
		if sensorClient.conn.NumSubscriptions() == 0 {
			return errors.New("no subscription")
		}
		return sensorClient.conn.Flush()
	})
}

func TestSearchReachesOnlyItsSensor(t *testing.T) {
	env := newFixture(t)
	expected := randomBytes(3 * maxChunkSize)
	env.serveSearches("first", func(_ context.Context, request []byte, answer io.Writer) error {
		if _, err := answer.Write(expected); err != nil || string(request) == "valid" {
			return err
		}
		return errors.New("disk failure")
	})
	other := env.addSensor("other", false)
	subscription := must(other.conn.SubscribeSync(">"))
	env.requireNoError(other.conn.Flush())

	actual, err := io.ReadAll(must(env.client.OpenSearch(t.Context(), "first", []byte("valid"))))
	if err != nil || !bytes.Equal(actual, expected) {
		t.Errorf("read %d bytes, expected %d: %v", len(actual), len(expected), err)
	}
	_, err = io.ReadAll(must(env.client.OpenSearch(t.Context(), "first", nil)))
	if err == nil || !strings.Contains(err.Error(), "disk failure") {
		t.Errorf("a failed search returned %v", err)
	}
	env.requireNoError(other.conn.Flush())
	if messageCount, _, _ := subscription.Pending(); messageCount > 0 {
		t.Errorf("another sensor received %d messages", messageCount)
	}
}

func TestClosingAnAnswerCancelsTheSearch(t *testing.T) {
	env := newFixture(t)
	canceled := make(chan struct{})
	env.serveSearches("first", func(ctx context.Context, _ []byte, answer io.Writer) error {
		_, err := answer.Write([]byte{1})
		<-ctx.Done()
		close(canceled)
		return err
	})
	answer := must(env.client.OpenSearch(t.Context(), "first", nil))
	must(answer.Read(make([]byte, 1)))
	env.requireNoError(answer.Close())
	<-canceled
}
