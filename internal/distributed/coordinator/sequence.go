package coordinator

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/distributed/transport"
	"github.com/flowsieve/flowsieve/internal/input/stream"
)

// Prefixes of the coordinator's checkpoint keys.
const (
	sensorKeyPrefix  = "bus/sensor/"
	itemKeyPrefix    = "bus/item/"
	listingKeyPrefix = "bus/listing/"
)

// maxSeriesCount limits the series (process runs) tracked per sensor. A sensor sends in order,
// so more than two are needed only if processes share a name.
const maxSeriesCount = 64

// sequenceTracker records the last applied message number of each sensor's series.
type sequenceTracker struct {
	mu     sync.Mutex
	states map[string]sequenceState
}

type sequenceState struct {
	// Series is ordered most recent first.
	Series []seriesPosition `json:"series,omitempty"`
	// ErrorCount counts lost or rejected data. LastError describes the latest case.
	ErrorCount    uint64    `json:"complaints,omitempty"`
	LastError     string    `json:"complaint,omitempty"`
	LastErrorTime time.Time `json:"complained,omitzero"`
}

type seriesPosition struct {
	ID         uint64 `json:"id"`
	LastNumber uint64 `json:"last"`
}

func loadSequenceTracker(positions stream.Checkpoints) (*sequenceTracker, error) {
	tracker := &sequenceTracker{states: make(map[string]sequenceState)}
	for key, value := range positions {
		if name, hasPrefix := strings.CutPrefix(key, sensorKeyPrefix); hasPrefix {
			var state sequenceState
			if err := schema.DecodeJSON(value, &state); err != nil {
				return nil, fmt.Errorf("corrupt checkpoint %q: %w", key, err)
			}
			tracker.states[name] = state
		}
	}
	return tracker, nil
}

// getState returns a copy of the sensor's state. Call setState after its checkpoint is stored.
func (t *sequenceTracker) getState(sensor string) sequenceState {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := t.states[sensor]
	state.Series = slices.Clone(state.Series)
	return state
}

func (t *sequenceTracker) setState(sensor string, state sequenceState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.states[sensor] = state
}

// advanceSequence records message and reports whether it is new. A gap in the numbers is
// recorded as an error.
func (s *sequenceState) advanceSequence(message *transport.Message, now time.Time) bool {
	if i := slices.IndexFunc(s.Series, func(position seriesPosition) bool { return position.ID == message.Series }); i >= 0 {
		if message.Number <= s.Series[i].LastNumber {
			return false
		}
		if missingCount := message.Number - s.Series[i].LastNumber - 1; missingCount > 0 {
			lostText := textfmt.FormatCount(int64(missingCount), "message")
			s.recordError("the broker or the sensor's spool lost "+lostText, now)
		}
		s.Series = slices.Delete(s.Series, i, i+1)
	}
	s.Series = slices.Insert(s.Series[:min(len(s.Series), maxSeriesCount-1)], 0, seriesPosition{message.Series, message.Number})
	return true
}

func (s *sequenceState) recordError(text string, now time.Time) {
	const maxLength = 500
	s.ErrorCount++
	s.LastError = text[:min(len(text), maxLength)]
	s.LastErrorTime = now
}

func (s *sequenceState) encodeCheckpoint(sensor string) stream.CheckpointUpdate {
	value, _ := json.Marshal(s) // cannot fail for these field types
	return stream.CheckpointUpdate{Key: sensorKeyPrefix + sensor, Value: value}
}
