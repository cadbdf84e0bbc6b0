package live

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/reload"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/notify"
)

// Settings are the operator's settings. A zero value selects the default.
type Settings struct {
	// CloseAfter is the time without a flow after which an incident's activity ends.
	CloseAfter time.Duration
	// RetrainInterval is the event time between models. FixedModel disables retraining.
	RetrainInterval time.Duration
	FixedModel      bool
	// Retention is how long closed incidents, digests and traffic counts are kept.
	Retention time.Duration
	// HistoryRetention is how long flows are kept in the history.
	HistoryRetention time.Duration
	// MaxDiskBytes bounds the stored records, digests and history.
	MaxDiskBytes int64
}

// The default settings.
const (
	// DefaultCloseAfter exceeds the period of an hourly beacon plus the delivery delay of logs.
	DefaultCloseAfter      = 3 * time.Hour
	DefaultRetrainInterval = 24 * time.Hour
	DefaultRetention       = 90 * 24 * time.Hour
	DefaultMaxDiskBytes    = 10 << 30
)

func (s Settings) withDefaults() Settings {
	s.CloseAfter = cmp.Or(s.CloseAfter, DefaultCloseAfter)
	s.RetrainInterval = cmp.Or(s.RetrainInterval, DefaultRetrainInterval)
	s.Retention = cmp.Or(s.Retention, DefaultRetention)
	s.HistoryRetention = cmp.Or(s.HistoryRetention, history.DefaultRetention)
	s.MaxDiskBytes = cmp.Or(s.MaxDiskBytes, DefaultMaxDiskBytes)
	return s
}

// Validate returns an error for the first setting that is out of range.
func (s Settings) Validate() error {
	s = s.withDefaults()
	switch {
	case s.CloseAfter < 0:
		return errors.New("--close-after cannot be negative")
	case s.RetrainInterval < flow.WindowLength:
		return errors.New("--retrain must be at least 1h, or never")
	case s.Retention < analysis.LookbackDays*24*time.Hour:
		return fmt.Errorf("--retention must be at least %dd, the length of the lookback window", analysis.LookbackDays)
	case s.MaxDiskBytes < 1<<20:
		return errors.New("--max-disk must be at least 1MiB")
	}
	return nil
}

// Options configure a Service. The zero value runs without inputs.
type Options struct {
	Settings
	pipeline.Network
	// Feeds are the inputs. They intern their strings in Names.
	Feeds *stream.Set
	// Once stops the service when the feeds have ended and their records are analyzed.
	Once     bool
	Names    *flow.Names
	Notifier *notify.Notifier
	// Rules holds the current version of the suppression file.
	Rules *atomic.Pointer[suppress.Rules]
	// Signatures holds the threat lists and detection rules. The service sets its shared files.
	Signatures *signature.Library
	// Watchers are polled between detection passes. After a reload, the lookback window is evaluated again.
	Watchers []*reload.Watcher

	// Model or Baseline, if set, provides the first model.
	Model    *model.Model
	Baseline pipeline.Input
	// Training holds the training parameters.
	Training model.Options
	// Limits, if zero, is [analysis.DefaultLimits].
	Limits analysis.Limits

	Log *slog.Logger
	// Now is the calendar clock. The default is time.Now.
	Now func() time.Time
}

func (o *Options) setDefaults() {
	o.Settings = o.withDefaults()
	o.Limits = cmp.Or(o.Limits, analysis.DefaultLimits)
	o.Names = cmp.Or(o.Names, new(flow.Names))
	o.Rules = cmp.Or(o.Rules, new(atomic.Pointer[suppress.Rules]))
	o.Signatures = cmp.Or(o.Signatures, new(signature.Library))
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	if o.Now == nil {
		o.Now = time.Now
	}
}
