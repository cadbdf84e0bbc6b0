package live

import (
	"context"
	"net/netip"

	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/notify"
	"github.com/flowsieve/flowsieve/internal/service/retrain"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// ErrInvalid marks a request that was rejected for its content. The message
// that wraps it is written for the user.
var ErrInvalid = store.ErrInvalid

type (
	// Baseline is the state of the model.
	Baseline = retrain.Status
	// Drift is the distribution shift of one feature.
	Drift = retrain.Drift
	// Host is the activity of one address in the lookback window.
	Host = analysis.Host
	// Peer is a host's traffic with one other address on one server port.
	Peer = analysis.Peer
)

// Apply accepts a sensor's encoded envelope, which may be nil, with checkpoint
// updates. Both are committed in one transaction, at the latest by the next
// Sync, so a sender that tracks its position in them is applied exactly once.
func (s *Service) Apply(ctx context.Context, envelope []byte, checkpoints []stream.CheckpointUpdate) error {
	return s.writer.AcceptEnvelope(ctx, envelope, checkpoints)
}

// Sync commits all accepted input.
func (s *Service) Sync(ctx context.Context) error { return s.writer.Sync(ctx) }

// Triage applies the Action, Class, Assignee and Note of request to an incident, and returns the updated incident.
func (s *Service) Triage(ctx context.Context, id string, request store.HistoryEntry) (*store.Incident, error) {
	updatedIncident, err := s.incidents.Triage(ctx, id, request)
	if err != nil {
		return nil, err
	}
	s.trainer.Invalidate() // a changed verdict has requested a new model
	return updatedIncident, nil
}

// Suppress stores a suppression with the Reason, Conditions and Expires of request, and returns it.
// It replaces the suppression request.ID, unless that is 0.
func (s *Service) Suppress(ctx context.Context, request store.Suppression) (store.Suppression, error) {
	return s.incidents.Suppress(ctx, request)
}

// CountSuppressible returns the number of incidents that a suppression with conditions would hide,
// in place of the suppression replacedID (0 for none).
func (s *Service) CountSuppressible(ctx context.Context, conditions map[string][]string, replacedID int64) (int, error) {
	return s.incidents.CountSuppressible(ctx, conditions, replacedID)
}

// Unsuppress removes a suppression.
func (s *Service) Unsuppress(ctx context.Context, id int64) error {
	return s.incidents.Unsuppress(ctx, id)
}

// PutOIDCUser is [store.Tx.PutOIDCUser] in its own transaction.
func (s *Service) PutOIDCUser(ctx context.Context, identity, name string, role store.Role) (user store.User, err error) {
	err = s.store.Update(ctx, func(tx *store.Tx) error {
		user, err = tx.PutOIDCUser(identity, name, role)
		return err
	})
	return user, err
}

// Notify enqueues event for each destination that subscribes to it.
func (s *Service) Notify(ctx context.Context, event notify.Event) error {
	return s.incidents.Notify(ctx, event)
}

// Flows returns the sample flows of an incident in time order, and their strings.
func (s *Service) Flows(ctx context.Context, id string) ([]flow.Flow, *flow.Names, error) {
	names := new(flow.Names)
	samples, err := s.incidents.LoadSamples(ctx, id, names)
	flows := make([]flow.Flow, len(samples))
	for i := range samples {
		flows[i] = samples[i].Flow
	}
	return flows, names, err
}

// Host returns the recent activity of address in all scopes.
func (s *Service) Host(ctx context.Context, address netip.Addr) (*Host, error) {
	return s.analyzer.DescribeHost(ctx, address)
}

// DescribeAddress merges the inventory's entry for host with recorded, the attributes in its flows.
func (s *Service) DescribeAddress(host flow.Host, recordedAsset flow.Asset) inventory.Entry {
	return s.options.Inventory.Describe(host, recordedAsset)
}

// Home returns the configured or inferred internal networks.
func (s *Service) Home() flow.HomeNetworks { return s.analyzer.Home() }

// Model returns the file and the hash of the active model. Both are empty if there is none.
func (s *Service) Model() (file []byte, hash string) {
	active := s.analyzer.ActiveModel()
	if active == nil {
		return nil, ""
	}
	return active.File, active.Record.Hash
}

// UsesContextFeatures reports whether the active model has context features.
func (s *Service) UsesContextFeatures() bool {
	active := s.analyzer.ActiveModel()
	return active != nil && active.UsesContext()
}

// Baseline returns the state of the model.
func (s *Service) Baseline(ctx context.Context) (Baseline, error) { return s.trainer.LoadStatus(ctx) }

// Retrain requests a new model.
func (s *Service) Retrain(ctx context.Context) error { return s.trainer.RequestNow(ctx) }

// Rollback activates a stored model version. Unless that is the newest, retraining pauses until Retrain.
func (s *Service) Rollback(ctx context.Context, version int64) error {
	return s.trainer.Rollback(ctx, version)
}
