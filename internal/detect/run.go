package detect

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

const (
	// Windows are observed in order, so one loader prepares the next window while
	// another's is observed. More loaders would only use more memory.
	maxLoaderCount = 2
	// A worker merges its partial summary at this many edges, which bounds its memory.
	maxPartialEdges = 8192
	// With fewer parts per worker, merging costs more than the parallelism saves.
	minPartsPerWorker = 4
)

// Run observes every window of flows and returns the result. The windows before
// and after the flows' [Period] are observed by separate engines.
func Run(ctx context.Context, flows *spool.Flows, options Options) (*Result, error) {
	period, err := FindPeriod(spoolSource{flows})
	if err != nil {
		return nil, err
	}
	inside, misdated := period.Split(flows.AllWindows())
	var engines []*Engine
	for i, windows := range [][]flow.Window{inside, misdated[0], misdated[1]} {
		if i > 0 && len(windows) == 0 {
			continue
		}
		engine := NewEngine(options)
		err = engine.observeSpool(ctx, flows.Select(windows...), nil)
		if err != nil {
			return nil, err
		}
		engines = append(engines, engine)
	}
	result := engines[0].Evaluate(engines[1:]...)
	result.Period = period
	return result, nil
}

// SummarizeParts adds parts, which belong to the window of hourly, to hourly.
func (e *Engine) SummarizeParts(ctx context.Context, hourly *summary.Summary, parts []*spool.Part) error {
	builder := summaryBuilder{assetKeys: e.assetKeys, workerCount: e.workerCount()}
	return builder.addParts(ctx, hourly, parts)
}

func (e *Engine) workerCount() int { return cmp.Or(e.options.WorkerCount, runtime.GOMAXPROCS(0)) }

// observeSpool observes every window of flows, without the flows that exclude selects. exclude may be nil.
func (e *Engine) observeSpool(ctx context.Context, flows *spool.Flows, exclude func(flow.Flow) bool) error {
	windows := flows.AllWindows()
	loaderCount := min(maxLoaderCount, e.workerCount(), len(windows))
	// One token circulates among the loaders. Only its holder observes a window.
	tokens := make([]chan struct{}, loaderCount)
	for loader := range tokens {
		tokens[loader] = make(chan struct{}, 1)
	}
	group, ctx := errgroup.WithContext(ctx)
	for loader := range loaderCount {
		group.Go(func() error {
			builder := summaryBuilder{assetKeys: e.assetKeys, exclude: exclude, workerCount: e.workerCount() / loaderCount}
			hourly := summary.New(0, summary.DefaultCapacity)
			window := new(behavior.Window)
			for i := loader; i < len(windows); i += loaderCount {
				hourly.Reset(windows[i])
				err := builder.addParts(ctx, hourly, flows.Parts(windows[i]))
				if err != nil {
					return err
				}
				err = flows.ForEachNameBatch(windows[i], hourly.AddNameRecords)
				if err != nil {
					return err
				}
				window.Load(hourly, &e.options.Names.Domains, e.resolveEndpoint)
				if i > 0 {
					select {
					case <-tokens[loader]:
					case <-ctx.Done():
						return ctx.Err()
					}
				}
				e.observeWindow(hourly, window)
				tokens[(loader+1)%loaderCount] <- struct{}{}
			}
			return nil
		})
	}
	return group.Wait()
}

// summaryBuilder summarizes the parts of a spool in parallel.
type summaryBuilder struct {
	assetKeys   summary.AssetKeys
	exclude     func(flow.Flow) bool
	workerCount int
	// partials holds, per worker, the flows that it read while the shared summary was locked.
	partials []*summary.Summary
}

func (b *summaryBuilder) addParts(ctx context.Context, hourly *summary.Summary, parts []*spool.Part) error {
	workerCount := max(1, min(b.workerCount, len(parts)/minPartsPerWorker))
	for len(b.partials) < workerCount {
		b.partials = append(b.partials, summary.New(0, summary.DefaultCapacity))
	}
	for _, partialSummary := range b.partials {
		partialSummary.Reset(hourly.Window)
	}
	var hourlyMutex sync.Mutex
	err := spool.ForEachBatch(ctx, parts, workerCount, func(worker int, batch *flow.Batch) error {
		flows := batch.Flows
		if b.exclude != nil {
			flows = slices.DeleteFunc(flows, b.exclude)
		}
		if hourlyMutex.TryLock() {
			defer hourlyMutex.Unlock()
			hourly.Add(flows, b.assetKeys)
			return nil
		}
		partialSummary := b.partials[worker]
		partialSummary.Add(flows, b.assetKeys)
		if partialSummary.Len() >= maxPartialEdges {
			hourlyMutex.Lock()
			defer hourlyMutex.Unlock()
			hourly.Merge(partialSummary)
			partialSummary.Reset(hourly.Window)
		}
		return nil
	})
	for _, partialSummary := range b.partials {
		hourly.Merge(partialSummary)
	}
	return err
}
