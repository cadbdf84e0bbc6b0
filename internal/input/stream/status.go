package stream

import (
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

const (
	maxFileErrors = 10
	maxNotes      = 20
	// maxClockSkew is how far in the future a record may end and still count toward Health.NewestEventTime.
	maxClockSkew = 5 * time.Minute
	// A feed logs up to warnBurst warnings at once, and then one per warnInterval.
	warnBurst    = 10
	warnInterval = time.Minute
)

// status sends a feed's deliveries to the sink and tracks its health. Only the feed's own
// goroutine may call deliver. The health methods are safe for concurrent use.
type status struct {
	name         string
	staleTimeout time.Duration
	logger       *slog.Logger
	warnLimiter  *rate.Limiter

	sink func(*Delivery) error
	// sinkTime is the total time spent in sink, err is its last error, and caughtUp is the last
	// delivered CaughtUp value.
	sinkTime time.Duration
	err      error
	caughtUp bool

	coverage coverage

	mu                sync.Mutex
	current           Health
	startTime         time.Time
	files             fileReport
	drops, rejections recentLoss
	// indexErr is the result of the last update of the fingerprint index.
	indexErr error
}

func newStatus(name string, kind Kind, settings Settings) *status {
	return &status{
		name: name, staleTimeout: settings.StaleTimeout, logger: settings.Logger.With("input", name),
		warnLimiter: rate.NewLimiter(rate.Every(warnInterval), warnBurst),
		current:     Health{Name: name, Kind: kind}, startTime: time.Now(),
	}
}

// deliver adds the batch's totals to delivery and sends it to the sink.
func (s *status) deliver(delivery *Delivery) error {
	if delivery.Batch == nil {
		delivery.Batch = new(flow.Batch)
	}
	now := time.Now()
	counts := &delivery.Counts
	delivery.Feed = s.name
	counts.Records = uint64(delivery.Batch.CountRecords())
	counts.Packets = 0
	counts.Bytes = 0
	newest := int64(0)
	limit := now.Add(maxClockSkew).UnixNano()
	for i := range delivery.Batch.Flows {
		record := &delivery.Batch.Flows[i]
		counts.Packets += record.Packets()
		counts.Bytes += record.Bytes()
		counts.Traits |= record.Traits
		if record.HasTraits(flow.HasTime) && record.End <= limit {
			newest = max(newest, record.End)
		}
	}
	s.updateCounters(counts, newest, now)
	delivery.CheckpointUpdates = append(delivery.CheckpointUpdates, s.coverage.addRecords(delivery.Batch.Flows, now)...)
	if len(counts.Examples) > 0 && s.warnLimiter.Allow() {
		s.logger.Warn("a record was skipped", "source", delivery.Source, "first", counts.Examples[0].String())
	}
	s.caughtUp = delivery.CaughtUp
	s.err = s.sink(delivery)
	s.sinkTime += time.Since(now)
	return s.err
}

func (s *status) sinkError() error { return s.err }

func (s *status) updateCounters(counts *source.RecordCounts, newest int64, now time.Time) {
	s.addNotes(counts.Notes)
	s.updateHealth(func(health *Health) {
		sum := source.RecordCounts{Skipped: health.SkippedCounts}
		for reason, count := range counts.Skipped {
			sum.CountIgnored(reason, count)
		}
		health.SkippedCounts = sum.Skipped
		health.RecordCount += counts.Records
		if counts.Records > 0 {
			health.LastRecordTime = now
		}
		if end := time.Unix(0, newest).UTC(); newest > 0 {
			health.NewestEventTime, health.Lag = maxTime(health.NewestEventTime, end), max(0, now.Sub(end))
		}
	})
}

func (s *status) addNotes(notes []string) {
	for _, note := range notes {
		if note != source.NoteNoRecords { // true of every newly created log
			s.addNote(note)
		}
	}
}

func (s *status) updateHealth(modify func(*Health)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	modify(&s.current)
}

// addNote adds note to Health.Notes, which keeps the latest maxNotes distinct notes.
func (s *status) addNote(note string) {
	s.updateHealth(func(health *Health) {
		if !slices.Contains(health.Notes, note) {
			health.Notes = append(health.Notes[max(0, len(health.Notes)-maxNotes+1):], note)
		}
	})
}

func (s *status) logWarning(message string, err error) {
	if s.warnLimiter.Allow() {
		s.logger.Warn(message, "error", err)
	}
}

// setError records why the feed is unreadable. A nil err clears the error.
func (s *status) setError(err error) {
	var text, previousText string
	if err != nil {
		text = err.Error()
	}
	s.updateHealth(func(health *Health) {
		previousText = health.Error
		health.Error = text
	})
	if err != nil && text != previousText {
		s.logWarning("cannot read input; retrying", err)
	}
}

func (s *status) setFileErrors(fileErrors []string) {
	slices.Sort(fileErrors)
	s.updateHealth(func(health *Health) {
		health.FileErrors = fileErrors[:min(len(fileErrors), maxFileErrors)]
		health.FileErrorCount = len(fileErrors)
	})
}

func (s *status) setFileReport(report fileReport) {
	s.updateHealth(func(*Health) { s.files = report })
}

func (s *status) setIndexError(err error) {
	s.updateHealth(func(*Health) { s.indexErr = err })
	if err != nil {
		s.logWarning("cannot update the record fingerprints", err)
	}
}

func (s *status) setBacklog(bytes int64) {
	s.updateHealth(func(health *Health) { health.BacklogBytes = bytes })
}
func (s *status) countLate() { s.updateHealth(func(health *Health) { health.LateCount++ }) }
func (s *status) countDropped(count uint64) {
	if count == 0 {
		return
	}
	s.updateHealth(func(health *Health) {
		health.DroppedCount += count
		s.drops.add(count, time.Now())
	})
}

// countRejected counts a datagram from a sender that is not an allowed exporter.
func (s *status) countRejected(sender netip.Addr) {
	s.updateHealth(func(health *Health) {
		counts := source.RecordCounts{Skipped: health.SkippedCounts}
		counts.CountIgnored("datagram from outside --exporter", 1)
		health.SkippedCounts = counts.Skipped
		s.rejections.add(1, time.Now())
		s.rejections.lastSender = sender
	})
}

func (s *status) health() Health {
	s.mu.Lock()
	defer s.mu.Unlock()
	health := s.current
	health.SkippedCounts = maps.Clone(health.SkippedCounts)
	health.Notes = slices.Concat(health.Notes, s.files.notes[:min(len(s.files.notes), maxNotes)])
	health.Files = slices.Clone(s.files.statuses[:min(len(s.files.statuses), maxFileStatuses)])
	health.OmittedFileCount = len(s.files.statuses) - len(health.Files)
	health.Stale = time.Since(maxTime(health.LastRecordTime, s.startTime)) >= s.staleTimeout
	return health
}

// countDispatched updates the health when sensors read the files. Their modification times
// replace record times.
func (s *status) countDispatched(objects []source.Object) {
	s.updateHealth(func(health *Health) {
		for _, object := range objects {
			health.LastRecordTime, health.NewestEventTime = time.Now(), maxTime(health.NewestEventTime, object.Modified)
		}
	})
}
