package store

import (
	"context"
	"fmt"
)

// FindIncident returns the only incident whose ID or alias begins with idPrefix.
func (r Reader) FindIncident(ctx context.Context, idPrefix string) (*Incident, error) {
	ids, err := queryRows(ctx, r, func(id *string) []any { return []any{id} }, `SELECT id FROM incidents
		WHERE instr(id, ?1) = 1 OR n IN (SELECT n FROM aliases WHERE instr(alias, ?1) = 1) LIMIT 2`, idPrefix)
	switch {
	case err != nil:
		return nil, err
	case len(ids) == 0:
		return nil, fmt.Errorf("no stored incident's id begins with %q", idPrefix)
	case len(ids) > 1:
		return nil, fmt.Errorf("both %s and %s begin with %q: give more of the id", ids[0], ids[1], idPrefix)
	}
	return r.GetIncident(ctx, ids[0])
}
