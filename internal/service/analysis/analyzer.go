// Package analysis turns stored records into digests, and digests into incidents.
//
// [Analyzer.BuildDigests] stitches and scores the records of some windows, and
// [Analyzer.ExtendDigest] only the new records of a large one, until it is rebuilt.
// [Analyzer.Detect] runs the detectors over the digests of a range of windows.
// All depend only on what is stored, not on the order in which it arrived, so
// a late record simply amends its window. Package schedule decides when they run.
package analysis

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/incidents"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// Options configure an Analyzer. All fields are required.
type Options struct {
	pipeline.Network
	Store *store.Store
	// History receives the flows of each digest.
	History *history.History
	// Update runs a store transaction whose changes are visible to users.
	Update     func(context.Context, func(*store.Tx) error) error
	Names      *flow.Names
	Incidents  *incidents.Manager
	Signatures *signature.Library
	Log        *slog.Logger
	Now        func() time.Time
	Limits     Limits
	// Once trades temporary disk space for speed, as a scan does.
	Once bool
	// OnChange is called after Snapshot has changed.
	OnChange func()
}

// Analyzer runs the analysis stages on a store. Detect, BuildTrainingSet,
// LookbackState and the methods that change digests must be called from one
// goroutine. The other methods are safe for concurrent use.
type Analyzer struct {
	options     Options
	store       *store.Store
	archive     archive
	activeModel atomic.Pointer[Model]
	snapshot    atomic.Pointer[Snapshot]
	home        atomic.Pointer[flow.HomeNetworks]

	// memory is what first_seen rules know of the windows before the lookback window.
	memory *signature.Memory
	// checkpoint caches the detector state after the last lookback pass, or is nil.
	checkpoint *checkpoint
	// latestPass is the last pass over the current lookback window, or nil.
	latestPass *passResult
	// task is the unfinished task, or nil.
	task *Task
	// unscoredRun retains the flows of the last digests under Once, until there is a model.
	unscoredRun *digestRun
	// rescoredRevisions holds the revisions that differ from the previous one only in their scores.
	rescoredRevisions map[flow.Window]int64
}

// memoryKey is the state key of a [signature.Memory].
const memoryKey = "first-seen"

// New loads the stored progress and returns an Analyzer without a model.
func New(ctx context.Context, options Options) (*Analyzer, error) {
	progress := Progress{FirstWindow: flow.UntimedWindow + 1}
	if err := options.Store.LoadJSON(ctx, progressKey, &progress); err != nil {
		return nil, err
	}
	a := &Analyzer{options: options, store: options.Store, archive: archive{options.Store.Reader, options.Names}}
	a.memory = new(signature.Memory)
	if err := options.Store.LoadJSON(ctx, memoryKey, a.memory); err != nil {
		return nil, err
	}
	a.snapshot.Store(&Snapshot{Progress: progress, Period: detect.UnboundedPeriod})
	a.home.Store(&options.Home)
	return a, nil
}

// Home returns the configured internal networks, or those that the latest detection pass inferred.
func (a *Analyzer) Home() flow.HomeNetworks { return *a.home.Load() }

// The values of [store.Model.Origin].
const (
	OriginFile     = "file"     // given with --model
	OriginBaseline = "baseline" // trained on --baseline
	OriginLearned  = "learned"  // trained on live traffic
)

// Model is a trained model with its store record and its encoded file.
type Model struct {
	*model.Model
	Record store.Model
	File   []byte
}

// ActiveModel returns the model that scores new flows, or nil.
func (a *Analyzer) ActiveModel() *Model { return a.activeModel.Load() }

// SetActiveModel replaces the model that scores new flows.
func (a *Analyzer) SetActiveModel(active *Model) { a.activeModel.Store(active) }
