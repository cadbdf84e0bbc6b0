// Package incidents manages the lifecycle of stored incidents. It reconciles
// them with each detection pass, applies triage actions and suppressions, and
// enqueues notifications in the same transaction as the change that they report.
package incidents

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/notify"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Options configure a Manager. Notifier may be nil.
type Options struct {
	pipeline.Network
	Reader store.Reader
	// Update runs a store transaction whose changes are visible to users.
	Update   func(context.Context, func(*store.Tx) error) error
	Names    *flow.Names
	Notifier *notify.Notifier
	// Rules holds the current version of the rule file.
	Rules *atomic.Pointer[suppress.Rules]
	// Signatures holds the threat lists and detection rules, or is nil.
	Signatures *signature.Library
	// CloseAfter is the inactivity timeout of an incident.
	CloseAfter time.Duration
	Now        func() time.Time
	// Once marks a run that reports only its final result.
	Once bool
	// OnVerdictChange is called in the transaction that changes a verdict or a class.
	OnVerdictChange func(context.Context, *store.Tx) error
}

// Manager changes stored incidents. It is safe for concurrent use.
type Manager struct {
	options   Options
	startTime time.Time
	// isHolding is set between HoldNotifications and ReleaseNotifications.
	isHolding atomic.Bool
}

// NewManager returns a Manager.
func NewManager(options Options) *Manager {
	return &Manager{options: options, startTime: options.Now()}
}

// MaxBatchSize bounds the incidents that one transaction ends or deletes.
const MaxBatchSize = 1000

// EndInactive ends the activity of the incidents that have had no flow for CloseAfter,
// measured against latestEventTime or, if event time stalls, against the clock. It
// closes only low-severity ones.
func (m *Manager) EndInactive(ctx context.Context, latestEventTime time.Time) error {
	timeout := m.options.CloseAfter
	updatedBefore := m.options.Now().Add(-timeout)
	var endedBefore time.Time
	if !latestEventTime.IsZero() {
		endedBefore = latestEventTime.Add(-timeout)
	}
	note := fmt.Sprintf("No flows for %s.", finding.FormatQuantity(timeout.Seconds(), table.Seconds))
	for {
		// Check outside a transaction first, since there is usually nothing to end.
		candidates, err := m.options.Reader.ListInactiveIncidents(ctx, endedBefore, updatedBefore, 1)
		if err != nil || len(candidates) == 0 {
			return err
		}
		err = m.options.Update(ctx, func(tx *store.Tx) error {
			inactive, err := tx.ListInactiveIncidents(ctx, endedBefore, updatedBefore, MaxBatchSize)
			for i := range inactive {
				inactive[i].Activity = store.ActivityEnded
				inactive[i].Updated = m.options.Now().UTC()
				if canCloseAutomatically(&inactive[i]) {
					m.applyAutomaticAction(&inactive[i], store.ActionClose, note)
				}
				m.saveAndNotify(tx, &inactive[i])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}

// canCloseAutomatically reports whether stored is open, has never been serious, and is not
// being kept open by an analyst.
func canCloseAutomatically(storedIncident *store.Incident) bool {
	isSerious := max(storedIncident.Severity, storedIncident.PeakSeverity) >= finding.Medium
	isUnclaimed := storedIncident.FindLastManualEntry() == nil || findManualClose(storedIncident) != nil
	return storedIncident.Status == store.StatusOpen && !isSerious && isUnclaimed
}

// LoadSamples returns the sample flows of an incident in time order, and interns their strings in names.
func (m *Manager) LoadSamples(ctx context.Context, id string, names *flow.Names) ([]digest.SampledFlow, error) {
	blob, err := m.options.Reader.GetSamples(ctx, id)
	if err != nil || blob.Data == nil {
		return nil, err
	}
	envelope, err := digest.Decode(blob.Data, names)
	if err != nil {
		return nil, &store.CorruptError{Block: blob.Block, Err: err}
	}
	return envelope.SampledFlows, nil
}
