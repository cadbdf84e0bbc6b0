package incidents

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

// heldKey is the state key that is set while incidents may have a held notification.
// It lets the next start release the notifications of an interrupted run.
const heldKey = "notifications_held"

// HoldNotifications makes changes of incidents notify nothing until
// ReleaseNotifications, so that provisional results are never sent.
func (m *Manager) HoldNotifications(ctx context.Context) error {
	if m.options.Notifier == nil {
		return nil
	}
	m.isHolding.Store(true)
	return m.options.Update(ctx, func(tx *store.Tx) error { return tx.SaveJSON(heldKey, true) })
}

// ReleaseNotifications notifies the current state of each incident that changed while notifications were held.
func (m *Manager) ReleaseNotifications(ctx context.Context) error {
	var wasHolding bool
	err := m.options.Reader.LoadJSON(ctx, heldKey, &wasHolding)
	if err != nil || !wasHolding || m.options.Notifier == nil {
		return err
	}
	return m.options.Update(ctx, func(tx *store.Tx) error {
		m.isHolding.Store(false)
		heldIncidents, err := tx.ListHeldIncidents(ctx)
		for i := range heldIncidents {
			m.releaseIncident(tx, &heldIncidents[i])
		}
		tx.DeleteState(heldKey)
		return err
	})
}

func (m *Manager) releaseIncident(tx *store.Tx, storedIncident *store.Incident) {
	storedIncident.Tracking.IsNotificationHeld = false
	isClosedAutomatically := storedIncident.Status == store.StatusClosed && len(storedIncident.History) > 0 && storedIncident.History[len(storedIncident.History)-1].Automatic
	if isClosedAutomatically && !storedIncident.Withdrawn {
		// An incident that opened and became inactive within the run is part of its result.
		storedIncident.Status = store.StatusOpen
		m.enqueueChange(tx, storedIncident)
		storedIncident.Status = store.StatusClosed
	}
	m.saveAndNotify(tx, storedIncident)
}
