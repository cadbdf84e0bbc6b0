package coordinator

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
)

// maxSearchSilence is the time without a status after which searches do not wait for a sensor.
const maxSearchSilence = 5 * protocol.HeartbeatInterval

// ListSensorNames returns the names of the registered sensors, sorted.
func (c *Coordinator) ListSensorNames() []string {
	var names []string
	for _, status := range c.statuses.listStatuses() {
		names = append(names, status.Name)
	}
	return names
}

// OpenSearch sends a search to a sensor, and returns its answer. It fails immediately for a sensor that has stopped reporting.
func (c *Coordinator) OpenSearch(ctx context.Context, sensor string, request []byte) (io.ReadCloser, error) {
	if !c.statuses.hasReportedWithin(sensor, maxSearchSilence) {
		return nil, fmt.Errorf("sensor %s has not reported for %s", sensor, maxSearchSilence)
	}
	return c.client.OpenSearch(ctx, sensor, request)
}

// hasReportedWithin reports whether a sensor sent a status, or was added to the table, within duration.
func (t *statusTable) hasReportedWithin(sensor string, duration time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	entry := t.entries[sensor]
	return entry != nil && min(t.now().Sub(entry.lastReportTime), t.now().Sub(entry.registrationTime)) < duration
}
