package store

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/sequence"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// Sequence is an attack sequence, derived from its stored incidents. It leaves out those that
// are withdrawn, suppressed or benign.
type Sequence struct {
	sequence.Sequence
	// Status is the least advanced status of its serious incidents.
	Status Status `json:"status"`
	// Incidents holds the incident of each step.
	Incidents []Incident `json:"-"`
}

// sequenceMembers selects the incidents that count toward a sequence. Its expression is that of
// the index bodies_by_sequence.
const sequenceMembers = ` FROM bodies INDEXED BY bodies_by_sequence CROSS JOIN incidents USING (n)
	WHERE body ->> '$.sequence' IS NOT NULL AND NOT withdrawn AND suppression = 0 AND verdict != 'benign'`

// GetSequence returns the sequence whose ID is id, or [ErrNotFound].
func (r Reader) GetSequence(ctx context.Context, id string) (*Sequence, error) {
	members, err := queryRows(ctx, r, incidentColumns, `SELECT body, suppression`+sequenceMembers+` AND body ->> '$.sequence' = ?`, id)
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, ErrNotFound
	}
	slices.SortFunc(members, func(a, b Incident) int { return cmp.Or(a.FirstSeen.Compare(b.FirstSeen), cmp.Compare(a.ID, b.ID)) })
	descriptions := make([]incident.Incident, len(members))
	for i := range members {
		descriptions[i] = members[i].Incident
	}
	result := &Sequence{Sequence: *sequence.List(descriptions)[0], Status: StatusClosed, Incidents: members}
	for _, status := range []Status{StatusAcknowledged, StatusOpen} {
		if slices.ContainsFunc(members, func(member Incident) bool {
			return member.Status == status && member.Severity >= min(finding.Medium, result.Severity)
		}) {
			result.Status = status
		}
	}
	return result, nil
}

// listSequenceIDs returns the IDs of the sequences of [Reader.ListSequences].
func (r Reader) listSequenceIDs(ctx context.Context, limit int) ([]string, error) {
	const (
		isActive = `status != ?1 AND severity >= ?2`
		// priority orders by severity, and then by time in seconds.
		priority = `severity * 1e10 + last_seen / 1e9`
		// candidatesPerSequence bounds the incidents that the first query reads.
		candidatesPerSequence = 20
	)
	columns := func(id *string) []any { return []any{id} }
	// A large store usually has enough sequences among its most severe active incidents, which saves reading all.
	ids, err := queryRows(ctx, r, columns, `SELECT body ->> '$.sequence' AS sequence_id FROM (
			SELECT n, severity, last_seen FROM incidents INDEXED BY incidents_by_severity
			WHERE withdrawn = 0 AND suppression = 0 AND verdict != 'benign' AND `+isActive+` ORDER BY severity DESC, last_seen DESC LIMIT ?4
		) CROSS JOIN bodies USING (n) WHERE sequence_id IS NOT NULL GROUP BY 1 ORDER BY max(`+priority+`) DESC, 1 LIMIT ?3`,
		StatusClosed, finding.Medium, limit, candidatesPerSequence*limit)
	if err != nil || len(ids) == limit {
		return ids, err
	}
	return queryRows(ctx, r, columns, `SELECT body ->> '$.sequence'`+sequenceMembers+`
		GROUP BY 1 ORDER BY max(iif(`+isActive+`, `+priority+`, 0)) DESC, max(`+priority+`) DESC, 1 LIMIT ?3`,
		StatusClosed, finding.Medium, limit)
}

// ListSequences returns up to limit sequences, by the descending severity and time of their most
// severe serious incident that is not closed. Those without one come last.
func (r Reader) ListSequences(ctx context.Context, limit int) ([]Sequence, error) {
	ids, err := r.listSequenceIDs(ctx, limit)
	if err != nil {
		return nil, err
	}
	sequences := []Sequence{}
	for _, id := range ids {
		found, err := r.GetSequence(ctx, id)
		if errors.Is(err, ErrNotFound) {
			continue // changed since the first query
		}
		if err != nil {
			return nil, err
		}
		sequences = append(sequences, *found)
	}
	return sequences, nil
}
