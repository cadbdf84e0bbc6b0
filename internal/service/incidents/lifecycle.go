package incidents

import (
	"cmp"
	"fmt"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

// updateLifecycle updates the activity of a revised incident, and reopens it if it was withdrawn,
// or is closed and has escalated or resumed.
func (r *reconciler) updateLifecycle(storedIncident, previous *store.Incident) {
	timeout := r.options.CloseAfter
	hasLaterFlows := storedIncident.LastSeen.After(previous.LastSeen)
	isRecent := !storedIncident.LastSeen.Before(r.detection.LatestEventTime.Add(-timeout))
	hasNewUntimedFlows := storedIncident.LastSeen.IsZero() && storedIncident.Flows > previous.Flows
	// A backlog can contain a whole episode, which is no longer recent when it is analyzed.
	hasNewEpisode := storedIncident.LastSeen.Sub(previous.LastSeen) > timeout
	hasResumed := previous.Activity == store.ActivityEnded && hasLaterFlows && isRecent || hasNewEpisode || hasNewUntimedFlows
	if hasResumed || previous.Withdrawn {
		storedIncident.Activity = store.ActivityOngoing
	}
	// Flows that precede an analyst's close, and were only delivered after it, do not undo it.
	manualClose := findManualClose(storedIncident)
	hasOutlastedClose := hasLaterFlows && manualClose != nil && storedIncident.LastSeen.After(manualClose.Time)
	switch {
	case previous.Withdrawn:
		storedIncident.Withdrawn = false
		r.applyAutomaticAction(storedIncident, store.ActionReopen, "Detected again after later records arrived.")
	case storedIncident.Status != store.StatusClosed:
	case storedIncident.Severity > previous.Severity:
		note := fmt.Sprintf("Severity increased from %s to %s.", previous.Severity, storedIncident.Severity)
		r.applyAutomaticAction(storedIncident, store.ActionReopen, note)
	case (hasResumed || hasOutlastedClose) && storedIncident.Verdict != store.VerdictBenign:
		r.applyAutomaticAction(storedIncident, store.ActionReopen, "New flows arrived.")
	}
}

// canMerge reports whether target can take over the verdict of merged. A benign
// verdict cannot transfer, since target contains traffic that nobody has reviewed.
func canMerge(mergedIncident, target *store.Incident) bool {
	switch mergedIncident.Verdict {
	case store.VerdictBenign:
		return false
	case store.VerdictConfirmed:
		return target.Verdict == "" || target.Verdict == mergedIncident.Verdict && target.Class == mergedIncident.Class
	}
	return true
}

// mergeIncident makes merged an alias of target, which now contains its traffic
// and takes over its manual history, verdict, status and assignee.
func (r *reconciler) mergeIncident(mergedIncident, target *store.Incident) {
	if !canMerge(mergedIncident, target) {
		return
	}
	needsTriage := mergedIncident.Status != store.StatusClosed && mergedIncident.Suppression == 0 && !canCloseAutomatically(mergedIncident)
	if needsTriage && target.Status == store.StatusClosed {
		r.applyAutomaticAction(target, store.ActionReopen, fmt.Sprintf("Incident %s was merged into this one.", mergedIncident.ID))
	}
	if mergedIncident.Status == store.StatusAcknowledged && target.Severity <= mergedIncident.Severity {
		target.Status = store.StatusAcknowledged
	}
	if mergedIncident.Verdict == store.VerdictConfirmed {
		target.Verdict = mergedIncident.Verdict
		target.Class = mergedIncident.Class
	}
	target.Assignee = cmp.Or(target.Assignee, mergedIncident.Assignee)
	for _, entry := range mergedIncident.History {
		if !entry.Automatic {
			target.History = appendHistory(target.History, entry)
			target.Tracking.IsIDPublished = true
		}
	}
	if mergedIncident.FindLastManualEntry() != nil {
		target.Severity = max(target.Severity, mergedIncident.Severity)
	}
	r.recordPeak(target, max(mergedIncident.Severity, mergedIncident.PeakSeverity))

	mergedIncident.Status = store.StatusClosed
	mergedIncident.Summary = fmt.Sprintf("Now part of incident %s. %s", target.ID, mergedIncident.Summary)
	r.enqueueChange(r.tx, mergedIncident)
	r.tx.MergeIncident(mergedIncident.ID, target.ID)
	r.saveAndNotify(r.tx, target)
}

// withdrawIncident closes an incident that is no longer detected. One that an analyst has acted
// on or suppressed is kept, also because that is often why detection stopped.
func (r *reconciler) withdrawIncident(storedIncident *store.Incident) {
	if storedIncident.Verdict != "" || storedIncident.FindLastManualEntry() != nil || storedIncident.Suppression != 0 {
		return
	}
	storedIncident.Withdrawn = true
	storedIncident.Activity = store.ActivityEnded
	r.applyAutomaticAction(storedIncident, store.ActionClose, "Withdrawn: no longer detected after later records arrived.")
	r.saveAndNotify(r.tx, storedIncident)
}
