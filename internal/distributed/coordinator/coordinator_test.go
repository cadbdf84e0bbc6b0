package coordinator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
	"github.com/flowsieve/flowsieve/internal/distributed/transport"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/notify"
)

// fakeService stores digests as strings. Only synced data survives a simulated crash.
type fakeService struct {
	mu                                    sync.Mutex
	applied, synced                       []string
	appliedCheckpoints, syncedCheckpoints stream.Checkpoints
	diskFull                              bool
}

func newFakeService() *fakeService {
	return &fakeService{appliedCheckpoints: stream.Checkpoints{}, syncedCheckpoints: stream.Checkpoints{}}
}

func (s *fakeService) Apply(_ context.Context, digests []byte, updates []stream.CheckpointUpdate) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if string(digests) == "corrupt" {
		return live.ErrInvalid
	} else if digests != nil {
		s.applied = append(s.applied, string(digests))
	}
	s.appliedCheckpoints.Apply(updates)
	return nil
}

func (s *fakeService) Sync(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.diskFull {
		return errors.New("disk full")
	}
	s.synced = slices.Clone(s.applied)
	s.syncedCheckpoints = maps.Clone(s.appliedCheckpoints)
	return nil
}

func (s *fakeService) ListPositions(context.Context) (map[string][]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.syncedCheckpoints), nil
}

func (*fakeService) Model() ([]byte, string)                    { return nil, "" }
func (*fakeService) Notify(context.Context, notify.Event) error { return nil }

func (s *fakeService) withLock(mutate func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	mutate()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + description)
		}
	}
}

// fixture is a running coordinator and the client of its only sensor.
type fixture struct {
	*Coordinator
	sensorClient *transport.SensorClient
	stop         func()
}

func startFixture(
	t *testing.T,
	dataDirectory string,
	credentials transport.Credentials,
	service *fakeService,
	pool *stream.Set,
) *fixture {
	coordinator := must(
		Open(
			t.Context(),
			Settings{ListenAddress: "127.0.0.1:0"},
			Options{DataDirectory: dataDirectory, Service: service, Pool: pool, Log: slog.New(slog.DiscardHandler)},
		),
	)
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	group.Go(func() { _ = coordinator.Run(ctx) })
	testFixture := &fixture{
		Coordinator:  coordinator,
		sensorClient: must(transport.OpenSensorClient(transport.Endpoint{URLs: coordinator.broker.Address()}, credentials)),
	}
	testFixture.stop = sync.OnceFunc(func() {
		cancel()
		group.Wait()
		testFixture.sensorClient.Close()
		coordinator.Close()
	})
	t.Cleanup(testFixture.stop)
	waitUntil(t, "the coordinator has started", func() bool {
		_, _, err := testFixture.sensorClient.FetchConfig(ctx, "")
		return err == nil
	})
	return testFixture
}

func (f *fixture) sendMessage(t *testing.T, series, number uint64, item, content string) {
	t.Helper()
	body := protocol.Encode(&protocol.Payload{ItemID: item, Digests: []byte(content)})
	if err := f.sensorClient.Send(t.Context(), &transport.Message{Series: series, Number: number, Body: body}); err != nil {
		t.Fatal(err)
	}
}

// assertSynced waits until the last expected digest is synced, then compares all of them.
func (s *fakeService) assertSynced(t *testing.T, expected ...string) {
	t.Helper()
	var actual []string
	waitUntil(t, "the last message is synced", func() bool {
		s.withLock(func() { actual = s.synced })
		return slices.Contains(actual, expected[len(expected)-1])
	})
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Fatal(diff)
	}
}

func TestMessagesAreAppliedOnceAcrossCrash(t *testing.T) {
	dataDirectory := t.TempDir()
	service := newFakeService()
	credentials := must(must(transport.OpenSensorRegistry(dataDirectory)).Add("edge", false))
	testFixture := startFixture(t, dataDirectory, credentials, service, nil)
	testFixture.sendMessage(t, 1, 1, "", "a")
	testFixture.sendMessage(t, 1, 1, "", "a")
	testFixture.sendMessage(t, 1, 2, "", "b")
	service.assertSynced(t, "a", "b")

	service.withLock(func() { service.diskFull = true })
	testFixture.sendMessage(t, 1, 3, "", "c")
	waitUntil(t, "the full disk is reported", func() bool { return len(testFixture.Problems()) > 0 })
	testFixture.stop()
	service.applied = service.synced
	service.appliedCheckpoints = maps.Clone(service.syncedCheckpoints)
	service.diskFull = false

	testFixture = startFixture(t, dataDirectory, credentials, service, nil)
	testFixture.sendMessage(t, 1, 2, "", "b")
	testFixture.sendMessage(t, 2, 1, "", "corrupt")
	testFixture.sendMessage(t, 2, 4, "", "d")
	service.assertSynced(t, "a", "b", "c", "d")
	if actual := testFixture.Sensors()[0].Problems; len(actual) != 1 ||
		!strings.Contains(actual[0], "the broker or the sensor's spool lost 2 messages") ||
		!strings.Contains(actual[0], "2 errors") {
		t.Errorf("problems: %q", actual)
	}
}

func TestDuplicateWorkResultsAreIgnored(t *testing.T) {
	dataDirectory := t.TempDir()
	directory := t.TempDir()
	service := newFakeService()
	if err := os.WriteFile(filepath.Join(directory, "a.log"), []byte("flows"), 0o600); err != nil {
		t.Fatal(err)
	}
	credentials := must(must(transport.OpenSensorRegistry(dataDirectory)).Add("edge", true))
	openPool := func() *stream.Set {
		return must(
			stream.Open(
				stream.Settings{Watch: []string{directory}, FileIdleTimeout: time.Nanosecond},
				source.Options{Names: new(flow.Names)},
			),
		)
	}
	testFixture := startFixture(t, dataDirectory, credentials, service, openPool())
	var item *protocol.WorkItem
	waitUntil(t, "a work item is available", func() bool {
		return testFixture.sensorClient.ProcessWorkItem(t.Context(), func(encodedBytes []byte, _ int) (err error) {
			item, err = protocol.Decode[protocol.WorkItem](encodedBytes)
			return err
		}) == nil && item != nil
	})
	testFixture.stop()

	testFixture = startFixture(t, dataDirectory, credentials, service, openPool())
	testFixture.sendMessage(t, 7, 0, "unknown-id", "never")
	testFixture.sendMessage(t, 8, 0, item.ID, "first")
	testFixture.sendMessage(t, 9, 0, item.ID, "second")
	testFixture.sendMessage(t, 1, 1, "", "end")
	service.assertSynced(t, "first", "end")
	if pendingCount := testFixture.pool.pendingCount(); pendingCount != 0 {
		t.Errorf("%d work items pending, expected 0", pendingCount)
	}
}

func TestPartitionObjectsGroupsByDirectory(t *testing.T) {
	var objects []source.Object
	for _, directory := range []string{"s3://b/east/", "s3://b/west/"} {
		for i := range 3 {
			objects = append(
				objects,
				source.Object{Name: fmt.Sprint(directory, i), Size: maxItemBytes / 2, Modified: time.Unix(int64(i), 0)},
			)
		}
	}
	expected := [][]string{
		{"s3://b/east/0", "s3://b/east/1"},
		{"s3://b/west/0", "s3://b/west/1"},
		{"s3://b/east/2"},
		{"s3://b/west/2"},
	}
	if diff := cmp.Diff(expected, partitionObjects(objects)); diff != "" {
		t.Error(diff)
	}
}

func TestStatusTableDetectsIdleAndDuplicateSensors(t *testing.T) {
	now := time.Unix(1e9, 0)
	table := newStatusTable(time.Minute, func() time.Time { return now })
	table.setSensors([]transport.RegisteredSensor{{Name: "a"}, {Name: "b"}})
	sendStatus := func(series uint64) {
		table.recordStatus("a", protocol.Encode(&protocol.Status{InstanceID: series, Rate: math.NaN()}))
	}
	collectSilentNames := func() (names []string) {
		for _, event := range table.collectSilenceEvents() {
			names = append(names, event.Name)
		}
		return names
	}
	for _, step := range []struct {
		elapsed     time.Duration
		sendsStatus bool
		expected    []string
	}{{50 * time.Second, true, nil}, {20 * time.Second, false, []string{"b"}}, {time.Minute, false, []string{"a"}}, {time.Hour, true, nil}, {time.Hour, false, []string{"a"}}} {
		now = now.Add(step.elapsed)
		if step.sendsStatus {
			sendStatus(1)
		}
		if actual := collectSilentNames(); !slices.Equal(actual, step.expected) {
			t.Fatalf("at %v: silence events for %q, expected %q", now, actual, step.expected)
		}
	}
	table.recordStatus("a", protocol.Encode(&protocol.Status{InstanceID: 1, Feeds: []stream.Health{{Name: "logs", Stale: true}}}))
	if actual := append(collectSilentNames(), collectSilentNames()...); !slices.Equal(actual, []string{"logs of sensor a"}) {
		t.Errorf("with a silent input: %q", actual)
	}
	sendStatus(2)
	if status := table.listStatuses()[0]; status.Silent || status.Problems != nil || status.Rate != 0 {
		t.Errorf("after a restart: %+v", status)
	}
	sendStatus(1)
	if status := table.listStatuses()[0]; len(status.Problems) != 1 {
		t.Errorf("with two processes: %+v", status)
	}
}
