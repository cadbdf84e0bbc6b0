// Package stage implements the stages that scanning, digesting and training share: reading,
// spooling, scoring and clustering.
//
// Input is parsed once, stitched and spooled by window of event time. Each later stage is a pass
// over the spool, in which workers process parts independently and one goroutine combines their
// results in order. The result therefore does not depend on the number of cores.
package stage

import (
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

// spoolMemoryLimit is the size of parsed input, about a million flows, above which a run spills
// to a temporary file.
const spoolMemoryLimit = 160 << 20

// Run holds the state that the stages of one command share.
type Run struct {
	Names *flow.Names
	Store *spool.Store
}

// NewRun returns a Run with an empty spool store. The caller must close it.
func NewRun() *Run { return &Run{Names: new(flow.Names), Store: spool.NewStore(spoolMemoryLimit)} }

// Close removes the temporary file. It ignores errors, because the results are complete by then.
func (r *Run) Close() { _ = r.Store.Close() }

// MapOrdered calls work concurrently on each part, and combine on the results in the order of
// parts. Results are reused, so work must reset its result first.
func MapOrdered[T any](ctx context.Context, parts []*spool.Part,
	work func(worker int, batch *flow.Batch, result *T) error, combine func(result *T) error,
) error {
	results := make([]T, 8*parallel.WorkerCount())
	for chunk := range slices.Chunk(parts, len(results)) {
		err := spool.ForEachPart(ctx, chunk, parallel.WorkerCount(), func(worker, part int, batch *flow.Batch) error {
			return work(worker, batch, &results[part])
		})
		if err != nil {
			return err
		}
		for i := range chunk {
			if err := combine(&results[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// MakePerWorker calls build once for each worker of a pass.
func MakePerWorker[T any](build func() T) []T {
	values := make([]T, parallel.WorkerCount())
	for i := range values {
		values[i] = build()
	}
	return values
}

// ListParts returns the parts of every window, in window order.
func ListParts(flows *spool.Flows) []*spool.Part { return flows.Parts(flows.Windows()...) }

// Network describes the monitored network.
type Network struct {
	Home flow.HomeNetworks
	// Inventory may be nil.
	Inventory *inventory.Inventory
}

// BuildDetectOptions returns the detector options for network.
func (r *Run) BuildDetectOptions(network Network) detect.Options {
	return detect.Options{Home: network.Home, Inventory: network.Inventory, Names: r.Names}
}
