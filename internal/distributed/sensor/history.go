package sensor

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/wait"
)

// retentionInterval is how often the limits of the history are enforced.
const retentionInterval = 5 * time.Second

// enforceRetention keeps the history within its limits until ctx is canceled.
func (s *Sensor) enforceRetention(ctx context.Context) {
	for isActive := true; isActive; isActive = wait.Sleep(ctx, retentionInterval) {
		_, err := s.history.EnforceRetention(ctx, s.HistoryRetention, s.MaxHistoryBytes)
		for _, problem := range s.history.ListProblems() {
			err = errors.Join(err, errors.New(problem))
		}
		s.recordOutcome("history", err)
	}
}

// serveSearches answers the coordinator's searches until ctx is canceled.
func (s *Sensor) serveSearches(ctx context.Context) {
	err := s.link.ServeSearches(ctx, func(ctx context.Context, request []byte, answer io.Writer) error {
		err := s.history.AnswerSearch(ctx, request, answer)
		if err != nil && !errors.Is(err, context.Canceled) {
			s.Log.Warn("a search failed", "error", err)
		}
		return err
	})
	s.recordOutcome("searching", err)
}
