package coordinator

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
	"github.com/flowsieve/flowsieve/internal/distributed/transport"
	"github.com/flowsieve/flowsieve/internal/service/notify"
)

// SensorStatus is the last reported state of a sensor. Lag, Dropped and Problems include the
// values of its inputs.
type SensorStatus struct {
	Name string
	protocol.Status
	// ModelCurrent reports whether the sensor uses the active model.
	ModelCurrent bool
	// LastContact is zero if the sensor has not reported since the coordinator started.
	LastContact time.Time
	Silent      bool
}

// statusTable holds the last status of each registered sensor.
type statusTable struct {
	idleTimeout time.Duration
	now         func() time.Time

	mu      sync.Mutex
	entries map[string]*statusEntry
}

type statusEntry struct {
	status protocol.Status

	registrationTime, lastReportTime time.Time
	// previousSeries precedes the current series. If it reports again, two processes share the
	// credentials, and lastDuplicateTime is set.
	previousSeries    uint64
	lastDuplicateTime time.Time
	// silenceNotified and notifiedInputs prevent repeated events for the same silence.
	silenceNotified bool
	notifiedInputs  []string
}

func newStatusTable(idleTimeout time.Duration, now func() time.Time) *statusTable {
	return &statusTable{idleTimeout: idleTimeout, now: now, entries: make(map[string]*statusEntry)}
}

func (t *statusTable) setSensors(sensors []transport.RegisteredSensor) {
	t.mu.Lock()
	defer t.mu.Unlock()
	previous := t.entries
	t.entries = make(map[string]*statusEntry, len(sensors))
	for _, sensor := range sensors {
		t.entries[sensor.Name] = previous[sensor.Name]
		if previous[sensor.Name] == nil {
			t.entries[sensor.Name] = &statusEntry{registrationTime: t.now()}
		}
	}
}

func (t *statusTable) contains(sensor string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entries[sensor] != nil
}

// recordStatus stores an encoded status. It uses the coordinator's clock, because the sensor's
// may be wrong.
func (t *statusTable) recordStatus(sensor string, encodedBytes []byte) {
	status, err := protocol.Decode[protocol.Status](encodedBytes)
	t.mu.Lock()
	defer t.mu.Unlock()
	entry := t.entries[sensor]
	if err != nil || entry == nil {
		return
	}
	if status.InstanceID != entry.status.InstanceID {
		if status.InstanceID == entry.previousSeries {
			entry.lastDuplicateTime = t.now()
		}
		entry.previousSeries = entry.status.InstanceID
	}
	if !(status.Rate >= 0 && status.Rate < 1e15) {
		status.Rate = 0 // JSON cannot encode NaN
	}
	entry.status = *status
	entry.lastReportTime = t.now()
	entry.silenceNotified = false
}

func (t *statusTable) buildStatus(name string, entry *statusEntry) SensorStatus {
	now := t.now()
	status := SensorStatus{
		Name:        name,
		Status:      entry.status,
		LastContact: entry.lastReportTime,
		Silent:      now.Sub(entry.lastReportTime) > t.idleTimeout && now.Sub(entry.registrationTime) > t.idleTimeout,
	}
	status.Problems = slices.Clone(status.Problems)
	if t.now().Sub(entry.lastDuplicateTime) < t.idleTimeout {
		status.Problems = append(status.Problems, "several processes use its credentials; this status is from only one of them")
	}
	for _, health := range status.Feeds {
		status.Lag = max(status.Lag, health.Lag)
		status.Dropped += health.DroppedCount
		switch {
		case health.Error != "":
			status.Problems = append(status.Problems, health.Error)
		case len(health.FileErrors) > 0:
			status.Problems = append(status.Problems, health.FileErrors[0])
		case health.Stale:
			status.Problems = append(status.Problems, "its input "+health.Name+" is silent")
		}
		for _, problem := range health.CoverageProblems {
			status.Problems = append(status.Problems, "its input "+health.Name+" "+problem)
		}
	}
	return status
}

func (t *statusTable) listStatuses() []SensorStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	var sensors []SensorStatus
	for _, name := range slices.Sorted(maps.Keys(t.entries)) {
		sensors = append(sensors, t.buildStatus(name, t.entries[name]))
	}
	return sensors
}

// collectSilenceEvents returns an event for each sensor and sensor input that has become silent
// since the last call.
func (t *statusTable) collectSilenceEvents() (events []notify.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, entry := range t.entries {
		if t.buildStatus(name, entry).Silent && !entry.silenceNotified {
			entry.silenceNotified = true
			events = append(events, notify.NewSilenceEvent(notify.SensorSilent, name, entry.lastReportTime, t.now()))
		}
		var silentInputs []string
		for _, health := range entry.status.Feeds {
			if health.Stale {
				silentInputs = append(silentInputs, health.Name)
				if !slices.Contains(entry.notifiedInputs, health.Name) {
					inputName := health.Name + " of sensor " + name
					events = append(events, notify.NewSilenceEvent(notify.InputSilent, inputName, health.LastRecordTime, t.now()))
				}
			}
		}
		entry.notifiedInputs = silentInputs
	}
	return events
}

// errorRetention is how long a sensor's last error stays in its Problems.
const errorRetention = 24 * time.Hour

// Sensors returns the status of every sensor, sorted by name. It is safe for concurrent use.
func (c *Coordinator) Sensors() []SensorStatus {
	_, hash := c.Service.Model()
	sensors := c.statuses.listStatuses()
	for i := range sensors {
		status := &sensors[i]
		status.ModelCurrent = status.ModelHash == hash && !status.LastContact.IsZero()
		if state := c.sequences.getState(status.Name); c.statuses.now().Sub(state.LastErrorTime) < errorRetention {
			total := textfmt.FormatCount(int64(state.ErrorCount), "error")
			status.Problems = append(status.Problems, fmt.Sprintf("%s (%s in total)", state.LastError, total))
		}
	}
	return sensors
}

// Problems returns one sentence for each failure of the broker or the pool.
func (c *Coordinator) Problems() (problems []string) {
	if brokerError := c.brokerError.Load(); brokerError != nil {
		problems = append(problems, "The broker is unavailable: "+*brokerError+".")
	}
	if c.Pool == nil {
		return problems
	}
	for _, health := range c.Pool.Health() {
		if reasons := strings.Join(append(health.FileErrors, health.Error), "; "); reasons != "" {
			problems = append(problems, fmt.Sprintf("The pool %s has errors: %s.", health.Name, strings.TrimSuffix(reasons, "; ")))
		} else if health.Stale {
			problems = append(problems, fmt.Sprintf("The pool %s has had no new file within the --silence timeout.", health.Name))
		}
	}
	if stalledCount := c.pool.stalledCount(); stalledCount > 0 {
		pendingText := textfmt.FormatCount(int64(stalledCount), "work item")
		problems = append(
			problems,
			fmt.Sprintf("The pool has stalled with %s pending. Check that a sensor runs with --pool.", pendingText),
		)
	}
	return problems
}
