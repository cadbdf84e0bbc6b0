package store

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"time"
)

// Actor is the origin of a change that a user requested.
type Actor struct {
	User string
	// Request, if set, is audited for each transaction that does not call [Tx.Audit] itself.
	Request string
}

type actorKey struct{}

// WithActor returns a context whose transactions are attributed to actor in the audit log.
func WithActor(ctx context.Context, actor Actor) context.Context {
	return context.WithValue(ctx, actorKey{}, actor)
}

// GetActor returns the actor of ctx, or the zero value if flowsieve itself makes the change.
func GetActor(ctx context.Context) Actor {
	actor, _ := ctx.Value(actorKey{}).(Actor)
	return actor
}

// AuditEntry records one change by a user.
type AuditEntry struct {
	ID   int64     `json:"id"`
	Time time.Time `json:"time"`
	User string    `json:"user"`
	// Action is NOUN.VERB, and Target identifies the noun.
	Action  string          `json:"action"`
	Target  string          `json:"target"`
	Details json.RawMessage `json:"details"`
}

// Audit appends an entry for the actor of the transaction, if it has one. details must be nil or
// encode as a JSON object.
func (tx *Tx) Audit(action, target string, details any) {
	user := GetActor(tx.ctx).User
	if user == "" {
		return
	}
	if details == nil {
		details = struct{}{}
	}
	tx.isAudited = true
	tx.exec(`INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)`, toUnixNanos(time.Now()), user, action, target, jsonColumn{details})
}

// auditRequest records the actor's request unless the transaction has a more specific entry.
func (tx *Tx) auditRequest() {
	request := GetActor(tx.ctx).Request
	if request != "" && !tx.isAudited {
		tx.Audit("api.request", request, nil)
	}
}

// AuditQuery selects the entries that satisfy every condition that is set.
type AuditQuery struct {
	User, Target string
	// Action is a whole action, or its noun.
	Action       string
	Since, Until time.Time
	// BeforeID is the exclusive upper bound of the entries' IDs.
	BeforeID int
	Limit    int
}

// AuditPage is one page of the audit log, newest first.
type AuditPage struct {
	Entries []AuditEntry
	// NextBeforeID is the BeforeID of the next page, or 0 if there is none.
	NextBeforeID int64
}

// ListAuditEntries returns up to query.Limit entries, which must be positive.
func (r Reader) ListAuditEntries(ctx context.Context, query AuditQuery) (page AuditPage, err error) {
	filter := sqlFilter{sql: " FROM audit WHERE id < ?", args: []any{cmp.Or(query.BeforeID, math.MaxInt)}}
	for column, value := range map[string]string{"user": query.User, "target": query.Target} {
		if value != "" {
			filter.addCondition(column+" = ?", value)
		}
	}
	if query.Action != "" {
		filter.addCondition("instr(action || '.', ?) = 1", query.Action+".")
	}
	if !query.Since.IsZero() {
		filter.addCondition("time >= ?", toUnixNanos(query.Since))
	}
	if !query.Until.IsZero() {
		filter.addCondition("time < ?", toUnixNanos(query.Until))
	}
	columns := func(entry *AuditEntry) []any {
		return []any{&entry.ID, timeColumn{&entry.Time}, &entry.User, &entry.Action, &entry.Target, (*[]byte)(&entry.Details)}
	}
	statement := "SELECT id, time, user, action, target, details" + filter.sql + " ORDER BY id DESC LIMIT ?"
	page.Entries, err = queryRows(ctx, r, columns, statement, append(filter.args, query.Limit+1)...)
	if len(page.Entries) > query.Limit {
		page.Entries = page.Entries[:query.Limit]
		page.NextBeforeID = page.Entries[query.Limit-1].ID
	}
	return page, err
}
