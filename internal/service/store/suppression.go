package store

import (
	"context"
	"strconv"
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
)

// Suppression hides every past and future incident whose flows all match Conditions.
type Suppression struct {
	ID     int64  `json:"id"`
	Reason string `json:"reason"`
	// Conditions has the keys and values of a rule file, such as "source": ["10.0.0.0/24"].
	Conditions map[string][]string `json:"conditions"`
	// Expires is when it stops applying, and its incidents reappear. Zero means never.
	Expires time.Time `json:"expires,omitzero"`
	Created time.Time `json:"created"`
	Removed time.Time `json:"removed,omitzero"`
	// Incidents is the number of incidents that it hides, or hid when it was removed.
	Incidents int `json:"incidents"`
}

// ListSuppressions returns all suppressions, oldest first.
func (r Reader) ListSuppressions(ctx context.Context) ([]Suppression, error) {
	return queryRows(ctx, r, func(suppression *Suppression) []any {
		return []any{jsonColumn{suppression}, &suppression.ID, &suppression.Incidents}
	},
		`SELECT body, s.id, (SELECT count(*) FROM incidents WHERE suppression = s.id AND suppression != 0 AND +withdrawn = 0)
		FROM suppressions AS s ORDER BY s.id`)
}

// AddSuppression stores a suppression and sets its ID. It changes no incident.
func (tx *Tx) AddSuppression(suppression *Suppression) {
	suppression.ID = tx.exec(`INSERT INTO suppressions VALUES (NULL, ?)`, jsonColumn{suppression})
	tx.Audit("suppression.add", strconv.FormatInt(suppression.ID, 10), suppression)
}

// RemoveSuppression moves a suppression to the list of removed ones. It changes no incident.
func (tx *Tx) RemoveSuppression(suppression *Suppression) {
	tx.exec(`DELETE FROM suppressions WHERE id = ?`, suppression.ID)
	tx.exec(`INSERT INTO removed_suppressions VALUES (?, ?)`, suppression.ID, jsonColumn{suppression})
	tx.Audit("suppression.remove", strconv.FormatInt(suppression.ID, 10), suppression)
}

// ListRemovedSuppressions returns the last [MaxLimit] removed suppressions, most recently removed first.
func (r Reader) ListRemovedSuppressions(ctx context.Context) ([]Suppression, error) {
	return queryRows(ctx, r, func(suppression *Suppression) []any { return []any{jsonColumn{suppression}} },
		`SELECT body FROM removed_suppressions ORDER BY unixepoch(body ->> 'removed') DESC, id DESC LIMIT ?`, MaxLimit)
}

// IncidentExtent is the encoded traffic of one incident.
type IncidentExtent struct {
	ID      string
	Kind    finding.Kind
	Traffic []byte
}

// ForEachExtent calls visit for each incident that has suppressionID (0 for none) and is not withdrawn.
func (r Reader) ForEachExtent(ctx context.Context, suppressionID int64, visit func(*IncidentExtent) error) error {
	columns := func(extent *IncidentExtent) []any { return []any{&extent.ID, &extent.Kind, &extent.Traffic} }
	return forEachRow(ctx, r, columns, visit,
		`SELECT id, kind, extent FROM incidents JOIN extents USING (n) WHERE suppression = ? AND +withdrawn = 0`, suppressionID)
}
