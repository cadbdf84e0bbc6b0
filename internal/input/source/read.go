package source

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// maxOpenObjects is the number of objects open concurrently, enough to hide bucket latency.
const maxOpenObjects = 24

// Read reads every file under paths and returns a ReadResult for each. A file's error is stored
// in its result and does not stop the other files. The returned error comes from options, ctx or
// handleBatch.
//
// handleBatch is called on the caller's goroutine with each batch, in input order. It may modify
// the batch, which is reused after it returns.
func Read(ctx context.Context, paths []string, options Options, handleBatch func(*flow.Batch) error) ([]ReadResult, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	return ReadObjects(ctx, ListObjects(ctx, paths, &options), options, handleBatch)
}

// ReadObjects is like [Read], for objects that are already listed.
func ReadObjects(ctx context.Context, objects []Object, options Options, handleBatch func(*flow.Batch) error) ([]ReadResult, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	consumer := dispatcher{options: &options, handleBatch: handleBatch, totalBytes: sumObjectSizes(objects)}
	err := consumer.readObjects(ctx, objects, len(objects) > 1)
	if err == nil && !consumer.hasAddresses() {
		err = consumer.readUnknownTables(ctx)
	}
	if err != nil {
		return consumer.results, err
	}
	consumer.downgradeOtherFileErrors()
	return consumer.results, context.Cause(ctx)
}

func (d *dispatcher) readObjects(ctx context.Context, objects []Object, defersUnknownTables bool) error {
	queues := make([]*queue, 0, len(objects))
	for i := range objects {
		for len(queues) < min(i+maxOpenObjects, len(objects)) {
			objectQueue := newQueue(objects[len(queues)])
			objectQueue.defersUnknownTables = defersUnknownTables
			queues = append(queues, objectQueue)
			go objectQueue.produceEntries(ctx, d.options)
		}
		if err := d.drainQueue(ctx, queues[i]); err != nil {
			return err
		}
		queues[i] = nil
	}
	return nil
}

func sumObjectSizes(objects []Object) (total int64) {
	for _, object := range objects {
		if object.Size < 0 {
			return 0
		}
		total += object.Size
	}
	return total
}

// queueEntry is one element in the delivery order: an output or, if output is nil, the end of an input.
type queueEntry struct {
	input  *Input
	output *Output
	err    error
	// isCapture is the input's IsCapture when output was produced.
	isCapture bool
	ready     chan struct{} // closed once the other fields are final
}

// queue holds the entries of one object. Its capacity is prefetchEntryCount until the object is
// being drained, so that memory use does not scale with maxOpenObjects times the core count.
type queue struct {
	object     Object
	entries    chan *queueEntry
	semaphore  chan struct{}
	isDraining chan struct{} // closed once the dispatcher has reached the object
	parseTasks sync.WaitGroup
	bytesRead  atomic.Int64 // stored bytes
	// defersUnknownTables is set in the first pass over several objects; see [Input.CheckUnknownTable].
	defersUnknownTables bool
}

const prefetchEntryCount = 2

func newQueue(object Object) *queue {
	depth := prefetchEntryCount + 2*runtime.GOMAXPROCS(0)
	objectQueue := &queue{object: object, entries: make(chan *queueEntry, depth), semaphore: make(chan struct{}, depth)}
	objectQueue.isDraining = make(chan struct{})
	objectQueue.releaseSlots(prefetchEntryCount)
	return objectQueue
}

func (q *queue) releaseSlots(count int) {
	for range count {
		q.semaphore <- struct{}{}
	}
}

func (q *queue) push(ctx context.Context, entry *queueEntry) error {
	select {
	case <-q.semaphore:
		q.entries <- entry
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// dispatcher passes queue entries to handleBatch and accumulates the results.
type dispatcher struct {
	options                    *Options
	handleBatch                func(*flow.Batch) error
	results                    []ReadResult
	currentInput               *Input   // the input of the last result
	unknownTables              []Object // the objects that the first pass deferred
	copies                     copyDetector
	completedBytes, totalBytes int64
}

func (d *dispatcher) drainQueue(ctx context.Context, objectQueue *queue) error {
	close(objectQueue.isDraining)
	objectQueue.releaseSlots(cap(objectQueue.semaphore) - prefetchEntryCount)
	for {
		select {
		case <-ctx.Done(): // the producer may be blocked reading standard input
			return context.Cause(ctx)
		case entry, isOpen := <-objectQueue.entries:
			if !isOpen {
				d.completedBytes += max(objectQueue.object.Size, objectQueue.bytesRead.Load())
				d.reportProgress(0)
				return nil
			}
			<-entry.ready
			if err := d.dispatchEntry(ctx, entry, objectQueue.object); err != nil {
				return err
			}
			objectQueue.releaseSlots(1)
			d.reportProgress(objectQueue.bytesRead.Load())
		}
	}
}

func (d *dispatcher) reportProgress(bytesRead int64) {
	if d.options.OnProgress != nil {
		d.options.OnProgress(d.completedBytes+bytesRead, d.totalBytes)
	}
}

func (d *dispatcher) dispatchEntry(ctx context.Context, entry *queueEntry, object Object) error {
	if entry.input != d.currentInput {
		d.currentInput = entry.input
		d.copies.beginInput()
		d.results = append(d.results, ReadResult{File: entry.input.Name, ID: d.options.Names.Files.Add(entry.input.Name)})
	}
	result := &d.results[len(d.results)-1]
	if entry.output == nil {
		result.Description = entry.input.Description
		result.finalize(entry.err)
		result.isDiscovered = object.Discovered || object.Name != result.File
		if errors.Is(result.Err, errUnknownTable) {
			d.unknownTables = append(d.unknownTables, object)
		}
		return nil
	}
	defer outputPool.Put(entry.output)
	defer entry.output.Reset()
	if result.Err != nil {
		return nil
	}
	if !d.options.KeepCopies {
		d.copies.dropCopiedRecords(ctx, entry, object)
	}
	result.merge(&entry.output.RecordCounts)
	result.Err = entry.err
	if entry.err == nil && result.MalformedCount > maxMalformedRecords && result.isMostlyMalformed() {
		result.Err = errStopped
		entry.input.failed.Store(true)
	}
	for batch := range entry.output.allBatches {
		if result.Schema == nil {
			result.Schema = batch.Schema
		}
		batch.File = result.ID
		for i := range batch.Flows {
			batch.Flows[i].File = result.ID
		}
		if err := d.handleBatch(batch); err != nil {
			return err
		}
	}
	return nil
}
