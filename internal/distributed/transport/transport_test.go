package transport

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/wait"
)

// fixture is a coordinator client with an embedded broker on loopback.
type fixture struct {
	*testing.T
	registry *SensorRegistry
	broker   *Broker
	client   *CoordinatorClient
	session  *Session
	statuses sync.Map
}

var testStreamOptions = StreamOptions{MaxQueueBytes: 4 << 20, LeaseDuration: 400 * time.Millisecond}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFixture(t *testing.T) *fixture {
	env := &fixture{T: t, registry: must(OpenSensorRegistry(t.TempDir()))}
	env.broker = must(StartBroker("127.0.0.1:0", env.registry, slog.New(slog.DiscardHandler)))
	t.Cleanup(env.broker.Close)
	env.client = must(
		OpenCoordinatorClient(
			env.broker.Endpoint(),
			env.registry.CoordinatorCredentials(),
			func(sensor string, status []byte) { env.statuses.Store(sensor, string(status)) },
		),
	)
	t.Cleanup(env.client.Close)
	env.openSession()
	return env
}

func (f *fixture) openSession() {
	f.session = must(f.client.OpenSession(f.Context(), testStreamOptions))
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) reloadSensors() {
	f.requireNoError(f.broker.SetSensors(must(f.registry.ListSensors())))
}

func (f *fixture) addSensor(name string, inPool bool) *SensorClient {
	credentials := must(f.registry.Add(name, inPool))
	f.reloadSensors()
	sensorClient := openTestClient(f.T, Endpoint{URLs: f.broker.Address()}, credentials)
	waitUntilSuccess(f.T, sensorClient.conn.checkConnected)
	return sensorClient
}

func openTestClient(t *testing.T, endpoint Endpoint, credentials Credentials) *SensorClient {
	sensorClient := must(OpenSensorClient(endpoint, credentials))
	t.Cleanup(sensorClient.Close)
	return sensorClient
}

func waitUntilSuccess(t *testing.T, attempt func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for err := attempt(); err != nil; err = attempt() {
		if !wait.Sleep(ctx, 10*time.Millisecond) {
			t.Fatal(err)
		}
	}
}

// waitForConnectionError waits until the connection error of sensorClient contains substring.
func waitForConnectionError(t *testing.T, sensorClient *SensorClient, substring string) {
	t.Helper()
	waitUntilSuccess(t, func() error {
		if err := sensorClient.conn.checkConnected(); err == nil || !strings.Contains(err.Error(), substring) {
			return errors.Join(errors.New("expected an error containing "+substring), err)
		}
		return nil
	})
}

func randomBytes(size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(body)
	return body
}

func TestLargeMessagesAreReassembled(t *testing.T) {
	env := newFixture(t)
	sensorClient := env.addSensor("edge", false)
	for number, size := range []int{0, 1, maxChunkSize, maxChunkSize + 1, 2<<20 + 7} {
		sentMessage := &Message{Sensor: "forged", Series: 9, Number: uint64(number), Body: randomBytes(size)}
		env.requireNoError(sensorClient.Send(t.Context(), sentMessage))
		actual := must(env.session.Receive(t.Context()))
		if actual == nil || actual.Sensor != "edge" || actual.Series != 9 || actual.Number != sentMessage.Number ||
			!bytes.Equal(actual.Body, sentMessage.Body) {
			t.Fatalf("received message differs from the sent one of %d bytes", size)
		}
	}
	if !env.broker.server.JetStreamConfig().SyncAlways {
		t.Error("the broker acknowledges before it syncs")
	}
}

func TestOnlyAcknowledgedMessagesArePurged(t *testing.T) {
	env := newFixture(t)
	sensorClient := env.addSensor("edge", false)
	send := func(number uint64) {
		env.requireNoError(sensorClient.Send(t.Context(), &Message{Number: number, Body: randomBytes(10)}))
	}
	send(1)
	env.requireNoError(env.session.Acknowledge(t.Context())) // nothing has been received yet
	must(env.session.Receive(t.Context()))
	send(2)
	env.requireNoError(env.session.Acknowledge(t.Context()))

	// A partial message is retained even after a later message is acknowledged.
	chunkedMessage := &Message{Series: 1, Number: 7, Body: randomBytes(20)}
	must(sensorClient.jetStream.Publish(t.Context(), messagePrefix+"edge", chunkedMessage.appendChunk(nil, 0, 10)))
	send(3)
	env.openSession()
	for _, expected := range []uint64{2, 3} {
		if actual := must(env.session.Receive(t.Context())); actual == nil || actual.Number != expected {
			t.Fatalf("received %+v, expected message %d", actual, expected)
		}
	}
	env.requireNoError(env.session.Acknowledge(t.Context()))
	must(sensorClient.jetStream.Publish(t.Context(), messagePrefix+"edge", chunkedMessage.appendChunk(nil, 10, 20)))
	env.openSession()
	for _, expected := range []uint64{3, 7} {
		if actual := must(env.session.Receive(t.Context())); actual == nil || actual.Number != expected {
			t.Fatalf("received %+v, expected message %d", actual, expected)
		}
	}
}

func TestFullQueueRejectsWithoutDataLoss(t *testing.T) {
	env := newFixture(t)
	sensorClient := env.addSensor("edge", false)
	message := &Message{Body: randomBytes(maxChunkSize)}
	for ; sensorClient.Send(t.Context(), message) == nil; message.Number++ {
		if message.Number > 100 {
			t.Fatal("the queue has no bound")
		}
	}
	for expected := range message.Number {
		if actual := must(env.session.Receive(t.Context())); actual == nil || actual.Number != expected {
			t.Fatalf("message %d was lost", expected)
		}
	}
	env.requireNoError(env.session.Acknowledge(t.Context()))
	env.requireNoError(sensorClient.Send(t.Context(), message))
}

func TestConfigAndStatusRoundTrip(t *testing.T) {
	env := newFixture(t)
	sensorClient := env.addSensor("edge", false)
	if _, _, err := sensorClient.FetchConfig(t.Context(), ""); !errors.Is(err, ErrNoCoordinator) {
		t.Fatalf("before any configuration is published: %v", err)
	}
	for id, model := range map[string][]byte{"empty": nil, "small": randomBytes(100), "large": randomBytes(1<<20 + 5)} {
		env.requireNoError(env.session.PublishConfig(t.Context(), id, model))
		if actual, body, err := sensorClient.FetchConfig(t.Context(), ""); err != nil || actual != id || !bytes.Equal(body, model) {
			t.Fatalf("configuration %s was fetched as %q with %d bytes: %v", id, actual, len(body), err)
		}
		if _, body, err := sensorClient.FetchConfig(t.Context(), id); err != nil || body != nil {
			t.Fatalf("configuration %s was fetched twice: %v", id, err)
		}
	}
	env.requireNoError(sensorClient.PublishStatus([]byte("healthy")))
	waitUntilSuccess(t, func() error {
		if status, _ := env.statuses.Load("edge"); status != "healthy" {
			return errors.New("no status")
		}
		return nil
	})
}

func TestUnfinishedWorkItemIsRedelivered(t *testing.T) {
	env := newFixture(t)
	first := env.addSensor("first", true)
	second := env.addSensor("second", true)
	for range 2 {
		env.requireNoError(env.session.PublishWorkItem(t.Context(), "a", []byte("item")))
	}
	errCrashed := errors.New("crashed")
	if err := first.ProcessWorkItem(t.Context(), func([]byte, int) error { return errCrashed }); !errors.Is(err, errCrashed) {
		t.Fatal(err)
	}
	var actual string
	waitUntilSuccess(t, func() error {
		env.requireNoError(
			second.ProcessWorkItem(t.Context(), func(item []byte, _ int) error { actual = string(item); return nil }),
		)
		if actual != "item" {
			return errors.New("the item was not redelivered")
		}
		return nil
	})
	waitUntilSuccess(t, func() error {
		if must(env.session.workQueue.Info(t.Context())).State.Msgs != 0 {
			return errors.New("the item is still queued")
		}
		return nil
	})
}
