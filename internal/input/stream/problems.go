package stream

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
)

const (
	// lossRetention is how long after the last dropped or rejected datagram the loss is reported.
	lossRetention = time.Hour
	// maxListedProblems limits the gaps, and the damaged files, that are listed as problems.
	maxListedProblems = 5
)

// recentLoss counts a run of losses that are less than lossRetention apart.
type recentLoss struct {
	count    int64
	lastTime time.Time
	// lastSender is the address of the last rejected datagram.
	lastSender netip.Addr
}

func (l *recentLoss) add(count uint64, now time.Time) {
	if !l.isActive(now) {
		l.count = 0
	}
	l.count += int64(count)
	l.lastTime = now
}

func (l *recentLoss) isActive(now time.Time) bool { return now.Sub(l.lastTime) < lossRetention }

// listCoverageProblems returns Health.CoverageProblems, given the feed's gaps.
func (s *status) listCoverageProblems(gaps []Gap, now time.Time) (problems []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	addProblem := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	if s.drops.isActive(now) {
		unit := "datagram"
		if s.current.Kind == KindInterface {
			unit = "packet"
		}
		addProblem("dropped %s under overload, the last at %s",
			textfmt.FormatCount(s.drops.count, unit), s.drops.lastTime.UTC().Format(time.RFC3339))
	}
	if s.rejections.isActive(now) {
		addProblem("rejected %s from senders outside --exporter, the last from %s",
			textfmt.FormatCount(s.rejections.count, "datagram"), s.rejections.lastSender)
	}
	for _, gap := range gaps[max(0, len(gaps)-maxListedProblems):] {
		addProblem("has no records from %s to %s", gap.Start.Format(time.RFC3339), gap.End.Format(time.RFC3339))
	}
	if names := s.files.damagedNames; len(names) > 0 {
		addProblem("has malformed records in %s", textfmt.JoinTruncated(names[:min(len(names), maxListedProblems)], len(names)))
	}
	if s.indexErr != nil {
		addProblem("cannot update the record fingerprints, so copied records may count twice: %v", s.indexErr)
	}
	return problems
}
