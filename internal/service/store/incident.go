package store

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Incident is a detected incident with its triage state.
type Incident struct {
	incident.Incident
	Status  Status  `json:"status"`
	Verdict Verdict `json:"verdict,omitempty"`
	// Assignee is the name of the user who is responsible for it, if any.
	Assignee string `json:"assignee,omitempty"`
	// Activity is independent of Status.
	Activity Activity `json:"activity,omitempty"`
	// PeakSeverity is the highest severity that it has had, if that is above Severity.
	PeakSeverity finding.Severity `json:"peak_severity,omitempty"`
	// Opened and Updated are the wall-clock times of its detection and last change.
	Opened  time.Time `json:"opened"`
	Updated time.Time `json:"updated"`
	// Suppression is the ID of the suppression that matches all its flows, [RuleFileSuppressionID],
	// or 0 for none.
	Suppression int64 `json:"suppression,omitempty"`
	// Withdrawn is set if later records showed it to be a false positive. It is then closed, and
	// accessible only by ID.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// History lists the actions applied to it, earliest first.
	History []HistoryEntry `json:"history,omitempty"`

	Tracking TrackingState `json:"-"`
}

// RuleFileSuppressionID is the suppression ID of all rules from --suppress.
const RuleFileSuppressionID = -1

// Status is the triage status of an incident.
type Status string

// Incident statuses.
const (
	StatusOpen         Status = "open"
	StatusAcknowledged Status = "acknowledged"
	StatusClosed       Status = "closed"
)

// Activity tells whether an incident's traffic continues.
type Activity string

// Incident activities.
const (
	ActivityOngoing Activity = "ongoing"
	ActivityEnded   Activity = "ended"
)

// IsAccepted reports whether an analyst has accepted the incident's traffic as normal. Reopening
// a benign incident keeps its verdict, but suspends the acceptance.
func (i *Incident) IsAccepted() bool {
	return i.Suppression != 0 || i.Verdict == VerdictBenign && i.Status == StatusClosed
}

// FindLastManualEntry returns the latest action of an analyst, or nil.
func (i *Incident) FindLastManualEntry() *HistoryEntry {
	for index, entry := range slices.Backward(i.History) {
		if !entry.Automatic {
			return &i.History[index]
		}
	}
	return nil
}

// Verdict is an analyst's label for an incident. The zero value means unlabeled.
type Verdict string

// Verdicts. The Class of a confirmed incident is the one that the analyst assigned.
const (
	VerdictBenign    Verdict = "benign"
	VerdictConfirmed Verdict = "confirmed"
)

// Action is a manual or automatic state change of an incident.
type Action string

// Actions.
const (
	ActionAcknowledge  Action = "acknowledge"
	ActionClose        Action = "close"
	ActionReopen       Action = "reopen"
	ActionMarkBenign   Action = "benign"
	ActionConfirm      Action = "confirm"
	ActionClearVerdict Action = "clear"
	ActionAssign       Action = "assign"
	ActionComment      Action = "comment"
	// ActionSuppress and ActionUnsuppress record that a suppression hid or revealed the incident.
	ActionSuppress   Action = "suppress"
	ActionUnsuppress Action = "unsuppress"
)

// IsAnnotation reports whether a leaves an incident's status and verdict unchanged.
func (a Action) IsAnnotation() bool { return a == ActionAssign || a == ActionComment }

// HistoryEntry records one action on an incident.
type HistoryEntry struct {
	Time   time.Time `json:"time"`
	Action Action    `json:"action"`
	Class  string    `json:"class,omitempty"`
	Note   string    `json:"note,omitempty"`
	// User is the name of the user who acted. Store format 1 did not record it.
	User string `json:"user,omitempty"`
	// Assignee is the new assignee of [ActionAssign], or empty to unassign.
	Assignee string `json:"assignee,omitempty"`
	// Automatic marks an action that flowsieve performed. Note then gives the reason.
	Automatic bool `json:"automatic,omitempty"`
}

// TrackingState is the data needed to match an incident across detection passes.
type TrackingState struct {
	// FindingID is the ID that scan would currently assign. Anchor and Variant belong to that
	// finding.
	FindingID string    `json:"finding"`
	Anchor    flow.Host `json:"anchor"`
	Variant   string    `json:"variant,omitempty"`
	// NotifiedSeverity is the highest severity notified since the incident opened.
	NotifiedSeverity finding.Severity `json:"announced,omitempty"`
	// DowngradedSeverity is the severity last notified, if that is below NotifiedSeverity.
	DowngradedSeverity finding.Severity `json:"downgraded,omitempty"`
	// IsEndNotified is set if the activity last notified is [ActivityEnded].
	IsEndNotified bool `json:"end_notified,omitempty"`
	// HasExtent is set once [Tx.PutExtent] has been called. Store format 1 kept only a subset.
	HasExtent bool `json:"has_extent,omitempty"`
	// IsIDPublished is set once the ID has been exposed externally, after which it must not change.
	IsIDPublished bool `json:"pinned,omitempty"`
	// IsNotificationHeld is set if the incident has changed while notifications were held.
	IsNotificationHeld bool `json:"held,omitempty"`
	// HasOwnAlert is set if a chat or pager destination received it before it joined a sequence.
	HasOwnAlert bool `json:"own_alert,omitempty"`
	// NotifiedSequence is the sequence that it was in when that sequence's alert was last updated.
	NotifiedSequence string `json:"notified_sequence,omitempty"`
	// Archived is the part of the incident in hours before the lookback window.
	Archived *IncidentSnapshot `json:"past,omitempty"`
}

// IncidentSnapshot is an incident plus the fields that its own JSON encoding omits.
type IncidentSnapshot struct {
	Incident incident.Incident `json:"incident"`
	Links    []incident.Link   `json:"links,omitempty"`
	Timeline []incident.Period `json:"timeline,omitempty"`
}

// NewIncidentSnapshot returns the stored form of an incident.
func NewIncidentSnapshot(source incident.Incident) *IncidentSnapshot {
	return &IncidentSnapshot{source, source.Links, source.Timeline}
}

// ToIncident is the inverse of [NewIncidentSnapshot].
func (s *IncidentSnapshot) ToIncident() incident.Incident {
	restoredIncident := s.Incident
	restoredIncident.Links = s.Links
	restoredIncident.Timeline = s.Timeline
	return restoredIncident
}

// incidentBody is the stored form of an Incident.
type incidentBody struct {
	*Incident
	Links    *[]incident.Link   `json:"links"`
	Timeline *[]incident.Period `json:"timeline"`
	Tracking *TrackingState     `json:"tracking"`
}

func (i *Incident) bodyColumn() jsonColumn {
	return jsonColumn{&incidentBody{i, &i.Links, &i.Timeline, &i.Tracking}}
}

// incidentColumns returns the scan destinations for "body, suppression". The suppression column
// is updated independently of the body.
func incidentColumns(record *Incident) []any { return []any{record.bodyColumn(), &record.Suppression} }

// incidentRowQuery selects the row number of the incident whose ID or alias is parameter 1.
const incidentRowQuery = `(SELECT n FROM incidents WHERE id = ?1 UNION ALL SELECT n FROM aliases WHERE alias = ?1)`

// GetIncident returns the incident whose ID or alias is id, or [ErrNotFound].
func (r Reader) GetIncident(ctx context.Context, id string) (*Incident, error) {
	record := new(Incident)
	const query = `SELECT body, suppression FROM incidents JOIN bodies USING (n) WHERE n = ` + incidentRowQuery
	err := r.queryRow(ctx, query, []any{id}, incidentColumns(record)...)
	if err != nil {
		return nil, err
	}
	return record, nil
}

// PutIncident inserts an incident, or replaces the one with the same ID.
func (tx *Tx) PutIncident(record *Incident) {
	words := slices.Concat(
		[]string{record.ID, record.Summary, string(record.Kind), record.Class, record.Technique},
		record.Sources,
		record.Targets,
		record.Domains,
	)
	for _, host := range record.Hosts {
		words = append(words, host.Name, host.Workload, host.Instance)
	}
	tx.exec(`DELETE FROM aliases WHERE alias = ?`, record.ID)
	var rowID int64
	if tx.err != nil {
		return
	}
	const upsert = `INSERT INTO incidents VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)
		ON CONFLICT (id) DO UPDATE
		SET (kind, severity, status, verdict, first_seen, last_seen, updated, suppression, withdrawn, words, activity, assignee)
		= (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13) RETURNING n`
	values := []any{
		record.ID, record.Kind, record.Severity, record.Status, record.Verdict,
		toUnixNanos(record.FirstSeen), toUnixNanos(record.LastSeen), toUnixNanos(record.Updated),
		record.Suppression, record.Withdrawn, strings.ToLower(strings.Join(words, " ")), record.Activity, record.Assignee,
	}
	tx.err = tx.queryRow(tx.ctx, upsert, values, &rowID)
	if tx.err != nil {
		return
	}
	tx.exec(`REPLACE INTO bodies VALUES (?, ?)`, rowID, record.bodyColumn())
	var addresses []flow.Addr
	for _, text := range slices.Concat(record.Sources, record.Targets) {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, flow.AddrFrom(address))
		}
	}
	tx.indexAddresses(rowID, addresses)
}

// RenameIncident changes an incident's ID to newID, which must be unused. The old ID becomes an
// alias.
func (tx *Tx) RenameIncident(id, newID string) {
	tx.exec(`REPLACE INTO aliases SELECT id, n FROM incidents WHERE id = ?`, id)
	tx.exec(`UPDATE incidents SET id = ? WHERE id = ?`, newID, id)
}

// MergeIncident deletes the incident id, and redirects its ID and aliases to targetID.
func (tx *Tx) MergeIncident(id, targetID string) {
	tx.exec(`UPDATE aliases SET n = `+incidentRowQuery+` WHERE n = (SELECT n FROM incidents WHERE id = ?2)`, targetID, id)
	tx.exec(`DELETE FROM incidents WHERE id = ?`, id)
	tx.exec(`REPLACE INTO aliases VALUES (?2, `+incidentRowQuery+`)`, targetID, id)
}

// PutSamples replaces an incident's encoded sample flows.
func (tx *Tx) PutSamples(id string, flows []byte) {
	tx.exec(`REPLACE INTO samples VALUES (`+incidentRowQuery+`, ?2, ?3)`, id, flows, computeChecksum(flows))
}

// GetSamples returns an incident's encoded sample flows. Their Data is nil if there are none.
func (r Reader) GetSamples(ctx context.Context, id string) (Blob, error) {
	blob := Blob{Block: Block{Kind: SamplesBlock, Key: id}}
	err := r.queryRow(ctx, `SELECT n, data, checksum FROM incidents LEFT JOIN samples USING (n) WHERE n = `+incidentRowQuery,
		[]any{id}, &blob.ID, &blob.Data, &blob.checksum)
	if err != nil {
		return blob, err
	}
	return blob, verifyChecksums(blob)
}

// ListHeldIncidents returns the incidents whose Tracking.IsNotificationHeld is set.
func (r Reader) ListHeldIncidents(ctx context.Context) ([]Incident, error) {
	return queryRows(ctx, r, incidentColumns, `SELECT body, suppression FROM incidents JOIN bodies USING (n)
		WHERE body ->> '$.tracking.held' ORDER BY first_seen, n`)
}

// ListOverlappingIncidents returns the incidents that overlap [from, to] in event time,
// including suppressed and withdrawn ones. Zero times select incidents without timestamps.
func (r Reader) ListOverlappingIncidents(ctx context.Context, from, to time.Time) ([]Incident, error) {
	return queryRows(ctx, r, incidentColumns, `SELECT body, suppression FROM incidents JOIN bodies USING (n)
		WHERE withdrawn IN (0, 1) AND last_seen >= ? AND first_seen <= ? ORDER BY n`, toUnixNanos(from), toUnixNanos(to))
}

// ListInactiveIncidents returns up to limit ongoing incidents whose last flow precedes
// endedBefore (event time), or that last changed before updatedBefore (wall-clock time).
func (r Reader) ListInactiveIncidents(ctx context.Context, endedBefore, updatedBefore time.Time, limit int) ([]Incident, error) {
	return queryRows(ctx, r, incidentColumns, `SELECT body, suppression FROM incidents JOIN bodies USING (n)
		WHERE activity = ? AND (last_seen != 0 AND last_seen < ? OR updated < ?) LIMIT ?`,
		ActivityOngoing, toUnixNanos(endedBefore), toUnixNanos(updatedBefore), limit)
}

// DeleteExpiredIncidents deletes up to limit closed incidents last changed before the given
// time. It retains confirmed incidents, which are training data, and serious ones that were
// withdrawn, which no analyst closed.
func (tx *Tx) DeleteExpiredIncidents(before time.Time, limit int) {
	tx.exec(`DELETE FROM incidents WHERE n IN (SELECT n FROM incidents INDEXED BY incidents_by_update
		WHERE updated < ? AND status = ? AND verdict != ? AND NOT (withdrawn AND severity >= ?) LIMIT ?)`,
		toUnixNanos(before), StatusClosed, VerdictConfirmed, finding.Medium, limit)
}
