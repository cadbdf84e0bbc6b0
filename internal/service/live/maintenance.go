package live

import (
	"context"
	"errors"

	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/notify"
)

// runMaintenance does the periodic work that depends on the clock and not on input.
func (s *Service) runMaintenance(ctx context.Context) error {
	retentionErr := s.enforceRetention(ctx)
	reloadErr := s.reloadFiles(ctx)
	expiryErr := s.incidents.ExpireSuppressions(ctx)
	endErr := s.incidents.EndInactive(ctx, s.analyzer.Snapshot().LatestEventTime)
	notifyErr := s.notifyStaleFeeds(ctx)
	return errors.Join(retentionErr, reloadErr, expiryErr, endErr, notifyErr)
}

// enforceRetention deletes expired data, and divides MaxDiskBytes between the store
// and the history. Each is guaranteed half, and may use what the other does not.
func (s *Service) enforceRetention(ctx context.Context) error {
	hours, err := s.ListHours(ctx)
	if err != nil {
		return err
	}
	var storeBytes int64
	for _, hour := range hours {
		storeBytes += hour.RecordBytes + hour.DigestBytes
	}
	maxBytes := s.options.MaxDiskBytes
	historyBytes, historyErr := s.history.EnforceRetention(ctx, s.options.HistoryRetention, maxBytes-min(storeBytes, maxBytes/2))
	return errors.Join(historyErr, s.analyzer.EnforceRetention(ctx, analysis.RetentionPolicy{
		MaxAge:       s.options.Retention,
		MaxBytes:     maxBytes - historyBytes,
		Destinations: s.listDestinations(),
	}))
}

// reloadFiles polls the watched files. If one has changed or a file rule has
// expired, it applies the rules and has the lookback window evaluated again.
func (s *Service) reloadFiles(ctx context.Context) error {
	for _, watcher := range s.options.Watchers {
		hasChanged, err := watcher.Poll()
		switch {
		case !hasChanged:
		case err != nil:
			s.options.Log.Error("reload failed; the previous version stays in use", "error", err)
			s.publishChange()
		default:
			s.options.Log.Info("reloaded", "files", watcher.Paths())
			s.appliedRuleCount = -1
		}
	}
	ruleCount := s.countFileRules()
	if ruleCount == s.appliedRuleCount {
		return nil
	}
	if err := s.incidents.ApplyRuleFile(ctx); err != nil {
		return err
	}
	s.appliedRuleCount = ruleCount
	s.analyzer.DiscardCache()
	s.trainer.Invalidate()
	return nil
}

func (s *Service) countFileRules() int {
	if rules := s.incidents.ActiveFileRules(); rules != nil {
		return len(rules.Active)
	}
	return 0
}

// notifyStaleFeeds sends one notification each time a feed becomes stale.
func (s *Service) notifyStaleFeeds(ctx context.Context) error {
	for _, feed := range s.writer.FeedHealth() {
		if feed.Stale && !s.staleFeeds[feed.Name] {
			event := notify.NewSilenceEvent(notify.InputSilent, feed.Name, feed.LastRecordTime, s.options.Now())
			if err := s.Notify(ctx, event); err != nil {
				return err
			}
			s.options.Log.Warn("input silent", "input", feed.Name)
		}
		s.staleFeeds[feed.Name] = feed.Stale
	}
	return nil
}
