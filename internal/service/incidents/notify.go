package incidents

import (
	"cmp"
	"context"

	"github.com/flowsieve/flowsieve/internal/service/notify"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// Notify enqueues event for each destination that subscribes to it.
func (m *Manager) Notify(ctx context.Context, event notify.Event) error {
	return m.options.Update(ctx, func(tx *store.Tx) error {
		if m.options.Notifier != nil {
			tx.EnqueueEvent(&event, m.options.Notifier.SelectDestinations(&event))
		}
		return nil
	})
}

func (m *Manager) saveAndNotify(tx *store.Tx, storedIncident *store.Incident) {
	if !m.isHolding.Load() {
		m.enqueueChange(tx, storedIncident)
	} else if storedIncident.Status != store.StatusClosed || storedIncident.Tracking.NotifiedSeverity != 0 ||
		storedIncident.Tracking.NotifiedSequence != "" {
		storedIncident.Tracking.IsNotificationHeld = true
	}
	tx.PutIncident(storedIncident)
}

// enqueueChange enqueues an event for the most significant way, if any, in which
// stored differs from its last notified state.
func (m *Manager) enqueueChange(tx *store.Tx, storedIncident *store.Incident) {
	tracking := &storedIncident.Tracking
	isNotified := tracking.NotifiedSeverity != 0
	lastSeverity := cmp.Or(tracking.DowngradedSeverity, tracking.NotifiedSeverity)
	switch {
	case storedIncident.Withdrawn && isNotified:
		m.enqueueEvent(tx, storedIncident, notify.IncidentWithdrawn)
	case storedIncident.Status == store.StatusClosed && isNotified:
		m.enqueueEvent(tx, storedIncident, notify.IncidentClosed)
	case storedIncident.Status == store.StatusClosed || storedIncident.Suppression != 0:
	case !isNotified:
		m.enqueueEvent(tx, storedIncident, notify.IncidentOpened)
	case storedIncident.Severity > lastSeverity:
		m.enqueueEvent(tx, storedIncident, notify.IncidentWorsened)
	case storedIncident.Severity < lastSeverity:
		m.enqueueEvent(tx, storedIncident, notify.IncidentDowngraded)
	case storedIncident.Activity == store.ActivityEnded && !tracking.IsEndNotified:
		m.enqueueEvent(tx, storedIncident, notify.IncidentEnded)
	case storedIncident.Activity == store.ActivityOngoing && tracking.IsEndNotified:
		m.enqueueEvent(tx, storedIncident, notify.IncidentResumed)
	}
	m.updateSequenceAlerts(tx, storedIncident)
}

// enqueueTriage notifies an analyst's action if it closed or reopened stored. It never reports the incident as new.
func (m *Manager) enqueueTriage(tx *store.Tx, storedIncident *store.Incident, previousStatus store.Status) {
	switch {
	case storedIncident.Status == store.StatusClosed:
		m.enqueueChange(tx, storedIncident)
	case previousStatus == store.StatusClosed && storedIncident.Suppression == 0:
		m.enqueueEvent(tx, storedIncident, notify.IncidentReopened)
	}
	m.updateSequenceAlerts(tx, storedIncident)
}

// enqueueEvent enqueues one event, which carries the whole state of stored.
func (m *Manager) enqueueEvent(tx *store.Tx, storedIncident *store.Incident, eventType notify.EventType) {
	if m.options.Notifier == nil {
		return
	}
	event := notify.NewIncidentEvent(eventType, &storedIncident.Incident, m.options.Now())
	event.Status = storedIncident.Status
	event.Activity = storedIncident.Activity
	// Every destination that received an earlier event must receive this one.
	event.Incident.Severity = max(storedIncident.Severity, storedIncident.Tracking.NotifiedSeverity)
	destinations := m.options.Notifier.SelectDestinations(&event)
	event.Incident.Severity = storedIncident.Severity
	tx.EnqueueEvent(&event, m.groupBySequence(storedIncident, destinations))
	switch {
	case storedIncident.Status == store.StatusClosed:
		storedIncident.Tracking.NotifiedSeverity = 0
		storedIncident.Tracking.DowngradedSeverity = 0
		storedIncident.Tracking.HasOwnAlert = false
	case len(destinations) > 0:
		markNotified(storedIncident)
		storedIncident.Tracking.IsIDPublished = true
	}
}

// markNotified records the current state of stored as its last notified state.
func markNotified(storedIncident *store.Incident) {
	tracking := &storedIncident.Tracking
	tracking.NotifiedSeverity = max(tracking.NotifiedSeverity, storedIncident.Severity)
	tracking.DowngradedSeverity = 0
	if storedIncident.Severity < tracking.NotifiedSeverity {
		tracking.DowngradedSeverity = storedIncident.Severity
	}
	tracking.IsEndNotified = storedIncident.Activity == store.ActivityEnded
}
