package notify

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// Options holds the dependencies of a Notifier.
type Options struct {
	// Version is the flowsieve version. GetHome, if set, determines an incident's direction in OCSF.
	Version string
	GetHome func() flow.HomeNetworks
	// GetConsoleURL, if set, returns the base URL of links, without a trailing slash.
	GetConsoleURL func() string
	// Log may be nil.
	Log *slog.Logger
}

// Health is the delivery status of one destination. It contains no secret.
type Health struct {
	Name   string `json:"name"`
	Format string `json:"format"`
	// Pending counts the events in the outbox; Delivered and Failures count
	// events and failed attempts since the process started.
	Pending   int    `json:"pending"`
	Delivered uint64 `json:"delivered"`
	Failures  uint64 `json:"failures"`
	// Refused counts events that were dropped because the receiver rejected them but accepted later
	// ones.
	Refused uint64 `json:"refused"`

	LastDelivery time.Time `json:"last_delivery,omitzero"`
	// Error describes the last failed attempt. It is cleared by a successful one.
	Error        string    `json:"error,omitempty"`
	FailingSince time.Time `json:"failing_since,omitzero"`
}

// Notifier delivers events. Its methods are safe for concurrent use.
type Notifier struct{ workers []*deliveryWorker }

// New validates settings, resolves secrets and creates destination files. It starts no
// goroutine.
func New(settings Settings, options Options) (*Notifier, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	settings = settings.WithDefaults()
	log := cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	notifier := new(Notifier)
	for i, destination := range settings.Destinations {
		sender, address, format, err := newSender(destination, options.Version)
		if err != nil {
			return nil, destination.wrapError(i, err)
		}
		encode, err := newEncoder(destination, format)
		if err != nil {
			return nil, destination.wrapError(i, err)
		}
		name := cmp.Or(destination.Name, notifier.chooseUniqueName(address, settings))
		notifier.workers = append(notifier.workers, &deliveryWorker{
			sender:         sender,
			format:         format,
			name:           name,
			minSeverity:    cmp.Or(destination.MinSeverity, settings.MinSeverity),
			encode:         encode,
			options:        options,
			log:            log.With("destination", name),
			wakeup:         make(chan struct{}, 1),
			initialBackoff: initialBackoff,
			health:         Health{Name: name, Format: format},
		})
	}
	return notifier, nil
}

// chooseUniqueName returns address, with a numeric suffix if that name is in use.
func (n *Notifier) chooseUniqueName(address string, settings Settings) string {
	for name, number := address, 2; ; name, number = fmt.Sprintf("%s (%d)", address, number), number+1 {
		if !slices.ContainsFunc(n.workers, func(worker *deliveryWorker) bool { return worker.name == name }) &&
			!slices.ContainsFunc(settings.Destinations, func(destination Destination) bool { return destination.Name == name }) {
			return name
		}
	}
}

// SelectDestinations returns the destinations whose minimum severity event meets. Silence events
// go to all destinations.
func (n *Notifier) SelectDestinations(event *Event) (names []string) {
	for _, worker := range n.workers {
		if worker.format == pagerDutyFormat && !isPagerEvent(event.Type) {
			continue
		}
		if event.Incident == nil || event.Incident.Severity >= worker.minSeverity {
			names = append(names, worker.name)
		}
	}
	return names
}

// Run delivers events from outbox until ctx is canceled. A failing destination does not block
// the others.
func (n *Notifier) Run(ctx context.Context, outbox Outbox) {
	var group sync.WaitGroup
	for _, worker := range n.workers {
		group.Go(func() { worker.run(ctx, outbox) })
	}
	<-ctx.Done()
	group.Wait()
}

// TestResult is the outcome of a test event for one destination.
type TestResult struct {
	Name, Format string
	Err          error
}

// SendTestEvent makes one attempt to send a [Test] event to each destination, without an outbox.
func (n *Notifier) SendTestEvent(ctx context.Context) []TestResult {
	event := newTestEvent(time.Now())
	results := make([]TestResult, len(n.workers))
	var group sync.WaitGroup
	for i, worker := range n.workers {
		group.Go(func() {
			results[i] = TestResult{worker.name, worker.format, worker.deliverEntries(ctx, []queuedEvent{{Event: event}})}
		})
	}
	group.Wait()
	return results
}

// Wake signals that events were committed to the outbox. It never blocks.
func (n *Notifier) Wake() {
	for _, worker := range n.workers {
		select {
		case worker.wakeup <- struct{}{}:
		default:
		}
	}
}

// Health returns the status of every destination.
func (n *Notifier) Health() []Health {
	statuses := make([]Health, len(n.workers))
	for i, worker := range n.workers {
		worker.updateHealth(func(health *Health) { statuses[i] = *health })
	}
	return statuses
}
