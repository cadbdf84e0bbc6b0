package console

import (
	"fmt"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/notify"
)

// Health is the status of the service and its sensors. Its input, notification and sensor slices
// are never nil.
type Health struct {
	live.Health
	Sensors []Sensor `json:"sensors"`
}

// Sensor is the last reported status of one sensor.
type Sensor struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	// Model is the hash of the sensor's model, if any. ModelCurrent reports whether that is the
	// active model.
	Model        string `json:"model,omitempty"`
	ModelCurrent bool   `json:"model_current"`

	LastContact time.Time `json:"last_contact,omitzero"`
	Stale       bool      `json:"silent"`
	// RecordsPerSecond is the input rate. Lag is the wall-clock time minus the time of the latest
	// records.
	RecordsPerSecond float64       `json:"rate"`
	Lag              time.Duration `json:"lag_ns"`

	RecordCount uint64 `json:"records"`
	// DroppedCount is the number of records lost to overload or a full spool.
	DroppedCount uint64 `json:"dropped"`
	BytesSent    uint64 `json:"bytes_sent"`
	// SpooledBytes is the size of the data that is not yet sent.
	SpooledBytes int64 `json:"spooled_bytes"`

	Error  string          `json:"error,omitempty"`
	Inputs []stream.Health `json:"inputs,omitempty"`
}

// NewHealth combines the health of the service with sensors and their problems.
func NewHealth(service live.Health, sensors []Sensor) Health {
	health := Health{service, append([]Sensor{}, sensors...)}
	health.Feeds = append([]stream.Health{}, health.Feeds...)
	health.Notifications = append([]notify.Health{}, health.Notifications...)
	health.Problems = slices.Clone(health.Problems)
	for _, sensor := range sensors {
		if sensor.Stale {
			health.Problems = append(health.Problems,
				fmt.Sprintf("Sensor %s is stale: no contact within --sensor-silence.", sensor.Name))
		} else if sensor.Error != "" {
			health.Problems = append(health.Problems, fmt.Sprintf("Sensor %s: %s", sensor.Name, sensor.Error))
		}
	}
	return health
}

// statusBadge is a status label and its CSS color class.
type statusBadge struct{ Label, Color string }

func getInputStatus(input stream.Health) statusBadge {
	switch {
	case input.Error != "":
		return statusBadge{"Failing", "critical"}
	case input.Stale:
		return statusBadge{"Stale", "high"}
	case input.FileErrorCount > 0:
		return statusBadge{"Unreadable files", "medium"}
	case len(input.CoverageProblems) > 0:
		return statusBadge{"Missing data", "medium"}
	case input.BacklogBytes > 0:
		return statusBadge{"Backlogged", "accent"}
	case input.LastRecordTime.IsZero():
		return statusBadge{"Waiting", "muted"}
	}
	return statusBadge{"Reading", "good"}
}

func getSensorStatus(sensor Sensor) statusBadge {
	switch {
	case sensor.Stale:
		return statusBadge{"Stale", "high"}
	case sensor.Error != "":
		return statusBadge{"Failing", "critical"}
	case sensor.LastContact.IsZero():
		return statusBadge{"Waiting", "muted"}
	case sensor.DroppedCount > 0:
		return statusBadge{"Dropped data", "medium"}
	}
	return statusBadge{"Connected", "good"}
}
