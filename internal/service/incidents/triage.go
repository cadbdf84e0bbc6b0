package incidents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// The maximum lengths of a note and of a class, in characters.
	maxNoteLength  = 4000
	maxClassLength = 64
	// maxHistoryEntries bounds an incident's history. The oldest entries are discarded, automatic ones first.
	maxHistoryEntries = 200
)

// Triage applies the Action, Class, Assignee and Note of request to an incident, and returns the updated incident.
func (m *Manager) Triage(ctx context.Context, id string, request store.HistoryEntry) (*store.Incident, error) {
	entry := store.HistoryEntry{
		Action:   request.Action,
		Class:    strings.TrimSpace(request.Class),
		Note:     strings.TrimSpace(request.Note),
		Assignee: strings.TrimSpace(request.Assignee),
		User:     store.GetActor(ctx).User,
	}
	if err := validateEntry(&entry); err != nil {
		return nil, fmt.Errorf("%w: %w", store.ErrInvalid, err)
	}
	var storedIncident *store.Incident
	err := m.options.Update(ctx, func(tx *store.Tx) (err error) {
		storedIncident, err = tx.GetIncident(ctx, id)
		if err != nil {
			return err
		}
		if entry.Action == store.ActionConfirm {
			entry.Class = cmp.Or(entry.Class, storedIncident.Class, string(storedIncident.Kind))
		}
		if err := checkVerdictConflict(storedIncident, &entry); err != nil {
			return fmt.Errorf("%w: %w", store.ErrInvalid, err)
		}
		if err := checkAssignee(ctx, tx, entry.Assignee); err != nil {
			return err
		}
		previous := *storedIncident
		m.applyAction(storedIncident, entry)
		storedIncident.Tracking.IsIDPublished = true
		tx.Audit("incident."+string(entry.Action), storedIncident.ID, storedIncident.History[len(storedIncident.History)-1])
		if !entry.Action.IsAnnotation() {
			storedIncident.Withdrawn = false
			m.enqueueTriage(tx, storedIncident, previous.Status)
		}
		tx.PutIncident(storedIncident)
		if storedIncident.Verdict == previous.Verdict && storedIncident.IsAccepted() == previous.IsAccepted() {
			return nil
		}
		return m.options.OnVerdictChange(ctx, tx)
	})
	if err != nil {
		return nil, err
	}
	return storedIncident, nil
}

// checkVerdictConflict returns an error if entry would overwrite the confirmation of stored.
func checkVerdictConflict(storedIncident *store.Incident, entry *store.HistoryEntry) error {
	isOverwrite := entry.Action == store.ActionMarkBenign || entry.Action == store.ActionConfirm && entry.Class != storedIncident.Class
	if storedIncident.Verdict == store.VerdictConfirmed && isOverwrite {
		return fmt.Errorf("incident %.8s is confirmed as %q: clear its verdict first", storedIncident.ID, storedIncident.Class)
	}
	return nil
}

// findManualClose returns the analyst's last action on stored, annotations aside, if that action closed it, or nil.
func findManualClose(storedIncident *store.Incident) *store.HistoryEntry {
	for index, entry := range slices.Backward(storedIncident.History) {
		switch {
		case entry.Automatic || entry.Action.IsAnnotation():
		case entry.Action == store.ActionClose || entry.Action == store.ActionMarkBenign:
			return &storedIncident.History[index]
		default:
			return nil
		}
	}
	return nil
}

func validateEntry(entry *store.HistoryEntry) error {
	switch entry.Action {
	case store.ActionAcknowledge, store.ActionClose, store.ActionReopen, store.ActionMarkBenign, store.ActionConfirm, store.ActionClearVerdict,
		store.ActionAssign, store.ActionComment:
	default:
		return fmt.Errorf("unknown action %.40q: use acknowledge, close, reopen, benign, confirm, clear, assign or comment", entry.Action)
	}
	switch {
	case utf8.RuneCountInString(entry.Note) > maxNoteLength:
		return fmt.Errorf("note must have at most %d characters", maxNoteLength)
	case entry.Action == store.ActionComment && entry.Note == "":
		return errors.New("action comment requires a note")
	case entry.Action != store.ActionAssign && entry.Assignee != "":
		return fmt.Errorf("assignee is valid only with action assign, not %s", entry.Action)
	case entry.Class == "":
		return nil
	case entry.Action != store.ActionConfirm:
		return fmt.Errorf("class is valid only with action confirm, not %s", entry.Action)
	case utf8.RuneCountInString(entry.Class) > maxClassLength || strings.ContainsFunc(entry.Class, unicode.IsControl):
		return fmt.Errorf("class must be one line of at most %d characters", maxClassLength)
	case table.IsBenign(entry.Class) || table.IsUnknown(entry.Class):
		return fmt.Errorf("class %q is not an attack class: mark the incident benign, or use another class", entry.Class)
	}
	return nil
}

func (m *Manager) applyAutomaticAction(storedIncident *store.Incident, action store.Action, note string) {
	m.applyAction(storedIncident, store.HistoryEntry{Action: action, Note: note, Automatic: true})
}

// applyAction updates the status and verdict of stored, and appends entry to its history.
func (m *Manager) applyAction(storedIncident *store.Incident, entry store.HistoryEntry) {
	wasConfirmed := storedIncident.Verdict == store.VerdictConfirmed
	switch entry.Action {
	case store.ActionAcknowledge:
		storedIncident.Status = store.StatusAcknowledged
	case store.ActionClose:
		storedIncident.Status = store.StatusClosed
	case store.ActionReopen:
		storedIncident.Status = store.StatusOpen
	case store.ActionAssign:
		storedIncident.Assignee = entry.Assignee
	case store.ActionClearVerdict:
		storedIncident.Verdict = ""
	case store.ActionMarkBenign:
		storedIncident.Status = store.StatusClosed
		storedIncident.Verdict = store.VerdictBenign
	case store.ActionConfirm:
		isRevoked := storedIncident.Verdict == store.VerdictBenign
		storedIncident.Verdict = store.VerdictConfirmed
		storedIncident.Class = entry.Class
		if storedIncident.Status == store.StatusOpen || isRevoked {
			storedIncident.Status = store.StatusAcknowledged
		}
	}
	if wasConfirmed && storedIncident.Verdict != store.VerdictConfirmed {
		storedIncident.Class = ""
	}
	entry.Time = m.options.Now().UTC()
	storedIncident.Updated = entry.Time
	storedIncident.History = appendHistory(storedIncident.History, entry)
}

func appendHistory(history []store.HistoryEntry, entry store.HistoryEntry) []store.HistoryEntry {
	if len(history) >= maxHistoryEntries {
		index := max(0, slices.IndexFunc(history, func(old store.HistoryEntry) bool { return old.Automatic }))
		history = slices.Concat(history[:index], history[index+1:])
	}
	return append(history, entry)
}
