package ingest

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// nameTTL far exceeds the time between reading a record and storing it.
	nameTTL = 24 * time.Hour
	// minRecoveryTime far exceeds the time to store what blocked inputs had already read.
	minRecoveryTime = time.Hour
	// minExpiryInsertions is the number of new names that justifies an earlier expiry.
	minExpiryInsertions = 1024
)

// NameExpiry bounds the names that feeds intern. The zero value is ready to use.
type NameExpiry struct {
	lastTime           time.Time
	lastInsertionCount uint64
}

// IsDue reports whether nameTTL has passed since the last expiry or, if isIdle says that no record
// is between its parser and the store, whether there are minExpiryInsertions new names.
func (e *NameExpiry) IsDue(names *flow.Names, now time.Time, isIdle bool) bool {
	hasGrown := countInsertions(names)-e.lastInsertionCount >= minExpiryInsertions
	return now.Sub(e.lastTime) >= nameTTL || isIdle && hasGrown
}

// ExpireIfDue expires names if [NameExpiry.IsDue].
func (e *NameExpiry) ExpireIfDue(names *flow.Names, now time.Time, isIdle bool) {
	if e.IsDue(names, now, isIdle) {
		*e = NameExpiry{now, countInsertions(names)}
		names.Expire()
	}
}

// Postpone must be called while inputs are blocked by a failure, since their records may then outlive nameTTL.
func (e *NameExpiry) Postpone(now time.Time) {
	if earliestTime := now.Add(minRecoveryTime - nameTTL); e.lastTime.Before(earliestTime) {
		e.lastTime = earliestTime
	}
}

func countInsertions(names *flow.Names) uint64 {
	return names.Assets.InsertionCount() + names.Files.InsertionCount()
}
