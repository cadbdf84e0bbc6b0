package incidents

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// maxSuppressions bounds the rules that each changed incident is matched against.
const maxSuppressions = 10_000

// maxExpiryYear is the last year that RFC 3339 can represent.
const maxExpiryYear = 9999

// filter holds the compiled rules of one suppression.
type filter struct {
	suppressionID int64
	// description names the suppression in an incident's history.
	description string
	rules       *suppress.Rules
}

func compileFilter(suppression *store.Suppression) (filter, error) {
	rule, err := suppress.NewRule(suppression.Reason, suppression.Expires, suppression.Conditions)
	description := fmt.Sprintf("Suppression %d: %s", suppression.ID, suppression.Reason)
	return filter{suppression.ID, description, &suppress.Rules{Active: []suppress.Rule{rule}}}, err
}

// matchesAll reports whether traffic is not empty and the rules match every entry.
func (f filter) matchesAll(kind finding.Kind, traffic []suppress.Traffic) bool {
	for i := range traffic {
		if _, isMatched := f.rules.Match(kind, &traffic[i]); !isMatched {
			return false
		}
	}
	return len(traffic) > 0
}

type filterList []filter

// findMatch returns the first filter that matches all of traffic, or the zero filter.
func (filters filterList) findMatch(kind finding.Kind, traffic []suppress.Traffic) filter {
	for _, f := range filters {
		if f.matchesAll(kind, traffic) {
			return f
		}
	}
	return filter{}
}

// setSuppression assigns stored to match, and records a change in its history.
// revealNote is the reason to record if match is the zero filter.
func (m *Manager) setSuppression(storedIncident *store.Incident, match filter, revealNote string) {
	switch match.suppressionID {
	case storedIncident.Suppression:
	case 0:
		m.applyAutomaticAction(storedIncident, store.ActionUnsuppress, revealNote)
	default:
		m.applyAutomaticAction(storedIncident, store.ActionSuppress, match.description)
	}
	storedIncident.Suppression = match.suppressionID
}

// reassignIncidents matches the incidents that have suppressionID (0 for none)
// against the current suppressions.
func (m *Manager) reassignIncidents(ctx context.Context, tx *store.Tx, suppressionID int64, revealNote string) error {
	filters, err := m.loadFilters(ctx, tx.Reader)
	if err != nil {
		return err
	}
	changes := make(map[string]filter)
	err = tx.ForEachExtent(ctx, suppressionID, func(extent *store.IncidentExtent) error {
		traffic, err := decodeTraffic(extent.Traffic)
		if match := filters.findMatch(extent.Kind, traffic); match.suppressionID != suppressionID {
			changes[extent.ID] = match
		}
		return err
	})
	if err != nil {
		return err
	}
	for id, match := range changes {
		storedIncident, err := tx.GetIncident(ctx, id)
		if err != nil {
			return err
		}
		m.setSuppression(storedIncident, match, revealNote)
		// A rule that ends can reveal months of incidents, so only ongoing ones are notified.
		if storedIncident.Suppression == 0 && storedIncident.Activity == store.ActivityEnded && storedIncident.Status != store.StatusClosed {
			markNotified(storedIncident)
			tx.PutIncident(storedIncident)
			continue
		}
		m.saveAndNotify(tx, storedIncident)
	}
	return nil
}

func (m *Manager) hasExpired(expiry time.Time) bool {
	return !expiry.IsZero() && !m.options.Now().Before(expiry)
}

// loadFilters returns the filters of the rule file and of the unexpired stored suppressions.
func (m *Manager) loadFilters(ctx context.Context, reader store.Reader) (filterList, error) {
	suppressions, err := reader.ListSuppressions(ctx)
	if err != nil {
		return nil, err
	}
	filters := filterList{{store.RuleFileSuppressionID, "The --suppress file.", m.ActiveFileRules()}}
	for i := range suppressions {
		compiledFilter, err := compileFilter(&suppressions[i])
		if err != nil {
			return nil, err
		}
		if !m.hasExpired(suppressions[i].Expires) {
			filters = append(filters, compiledFilter)
		}
	}
	return filters, nil
}

// ActiveFileRules returns the unexpired rules of the rule file, or nil if there is no file.
func (m *Manager) ActiveFileRules() *suppress.Rules {
	loadedRules := m.options.Rules.Load()
	if loadedRules == nil {
		return nil
	}
	rules := slices.Clone(loadedRules.Active)
	rules = slices.DeleteFunc(rules, func(rule suppress.Rule) bool { return m.hasExpired(rule.Expires) })
	return &suppress.Rules{Active: rules}
}

// ApplyRuleFile hides the stored incidents that the rule file matches, and
// reveals those that only an earlier version of the file matched.
func (m *Manager) ApplyRuleFile(ctx context.Context) error {
	return m.options.Update(ctx, func(tx *store.Tx) error {
		err := m.reassignIncidents(ctx, tx, store.RuleFileSuppressionID, "The --suppress file no longer matches.")
		if err != nil || m.ActiveFileRules() == nil {
			return err
		}
		return m.reassignIncidents(ctx, tx, 0, "")
	})
}

// ExpireSuppressions reveals the incidents that only an expired stored suppression hides.
func (m *Manager) ExpireSuppressions(ctx context.Context) error {
	suppressions, err := m.options.Reader.ListSuppressions(ctx)
	if err != nil {
		return err
	}
	for _, suppression := range suppressions {
		if suppression.Incidents == 0 || !m.hasExpired(suppression.Expires) {
			continue
		}
		err := m.options.Update(ctx, func(tx *store.Tx) error {
			return m.reassignIncidents(ctx, tx, suppression.ID, fmt.Sprintf("Suppression %d expired.", suppression.ID))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Suppress stores a suppression with the Reason, Conditions and Expires of
// request, applies it to the stored incidents, and returns it. Unless request.ID
// is 0, it removes that suppression in the same transaction.
func (m *Manager) Suppress(ctx context.Context, request store.Suppression) (store.Suppression, error) {
	addedSuppression := store.Suppression{
		Reason:     request.Reason,
		Conditions: request.Conditions,
		Expires:    request.Expires,
		Created:    m.options.Now().UTC(),
	}
	_, err := compileFilter(&addedSuppression)
	switch {
	case err != nil:
		return addedSuppression, fmt.Errorf("%w: %w", store.ErrInvalid, err)
	case m.hasExpired(addedSuppression.Expires):
		return addedSuppression, fmt.Errorf("%w: expiry %s is in the past", store.ErrInvalid, addedSuppression.Expires.Format(time.RFC3339))
	case addedSuppression.Expires.UTC().Year() > maxExpiryYear:
		return addedSuppression, fmt.Errorf("%w: expiry must be before the end of %d: omit it for a permanent rule", store.ErrInvalid, maxExpiryYear)
	case len(addedSuppression.Reason) > maxNoteLength:
		return addedSuppression, fmt.Errorf("%w: reason must have at most %d characters", store.ErrInvalid, maxNoteLength)
	}
	err = m.options.Update(ctx, func(tx *store.Tx) error {
		existingSuppressions, err := tx.ListSuppressions(ctx)
		if err != nil {
			return err
		}
		if len(existingSuppressions) >= maxSuppressions {
			return fmt.Errorf("%w: the limit of %d suppressions is reached: remove some", store.ErrInvalid, maxSuppressions)
		}
		tx.AddSuppression(&addedSuppression)
		if request.ID != 0 {
			if err := m.removeSuppression(ctx, tx, request.ID); err != nil {
				return err
			}
		}
		if err := m.reassignIncidents(ctx, tx, 0, ""); err != nil {
			return err
		}
		addedSuppression, err = findSuppression(ctx, tx, addedSuppression.ID)
		return err
	})
	return addedSuppression, err
}

// findSuppression returns a stored suppression with its incident count, or [store.ErrNotFound].
func findSuppression(ctx context.Context, tx *store.Tx, id int64) (store.Suppression, error) {
	suppressions, err := tx.ListSuppressions(ctx)
	index := slices.IndexFunc(suppressions, func(s store.Suppression) bool { return s.ID == id })
	if index < 0 {
		return store.Suppression{}, cmp.Or(err, store.ErrNotFound)
	}
	return suppressions[index], err
}

// Unsuppress removes a suppression, and reveals the incidents that no other suppression matches.
func (m *Manager) Unsuppress(ctx context.Context, id int64) error {
	return m.options.Update(ctx, func(tx *store.Tx) error {
		return m.removeSuppression(ctx, tx, id)
	})
}

func (m *Manager) removeSuppression(ctx context.Context, tx *store.Tx, id int64) error {
	removedSuppression, err := findSuppression(ctx, tx, id)
	if err != nil {
		return err
	}
	removedSuppression.Removed = m.options.Now().UTC()
	tx.RemoveSuppression(&removedSuppression)
	return m.reassignIncidents(ctx, tx, id, fmt.Sprintf("Suppression %d was removed.", id))
}

// CountSuppressible returns the number of incidents that conditions match, among
// the visible ones and those that the suppression replacedID hides (0 for none).
func (m *Manager) CountSuppressible(ctx context.Context, conditions map[string][]string, replacedID int64) (int, error) {
	draft, err := compileFilter(&store.Suppression{Reason: "preview", Conditions: conditions})
	if err != nil {
		return 0, fmt.Errorf("%w: %w", store.ErrInvalid, err)
	}
	matchCount := 0
	for _, suppressionID := range slices.Compact([]int64{0, replacedID}) {
		err := m.options.Reader.ForEachExtent(ctx, suppressionID, func(extent *store.IncidentExtent) error {
			traffic, err := decodeTraffic(extent.Traffic)
			if draft.matchesAll(extent.Kind, traffic) {
				matchCount++
			}
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	return matchCount, nil
}
