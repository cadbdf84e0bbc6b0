package server

import (
	"io"
	"net/http"
	"time"
)

const (
	// minEventInterval is the minimum time between two events.
	minEventInterval = time.Second
	// heartbeatInterval is the maximum time between two events. It prevents proxy timeouts, and
	// refreshes time-dependent state such as stale sensors.
	heartbeatInterval = 10 * time.Second
)

// streamEvents sends a server-sent event after each state change. Events have no payload, so a
// client that misses some loses no data.
func (s *Server) streamEvents(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // disables response buffering in nginx
	controller := http.NewResponseController(w)
	sendEvent := func() bool {
		_ = controller.SetWriteDeadline(s.now().Add(writeTimeout)) // a connection error also fails the write
		_, err := io.WriteString(w, "event: changed\ndata: {}\n\n")
		return err == nil && controller.Flush() == nil
	}
	waitForChange := func(timeout time.Duration, changed <-chan struct{}) bool {
		select {
		case <-changed:
		case <-time.After(timeout):
		case <-r.Context().Done():
			return false
		case <-s.stopping:
			return false
		}
		return true
	}
	for r.Method == http.MethodGet && s.authenticator.IsAuthenticated(r) {
		changed := s.Service.Changed()
		if !sendEvent() || !waitForChange(minEventInterval, nil) || !waitForChange(heartbeatInterval-minEventInterval, changed) {
			break
		}
	}
	return nil
}
