package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
	"github.com/flowsieve/flowsieve/internal/distributed/transport"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/stream"
)

const (
	// A work item takes a few seconds: about two million records of gzipped text. Its file names
	// must also fit in one NATS message.
	maxItemBytes     = 32 << 20
	maxItemNameBytes = 32 << 10
	// maxPendingItems is the number of unfinished items at which listing pauses.
	maxPendingItems = 4096
	// republishInterval is how often pending items are published again, in case the broker lost one.
	republishInterval = 5 * time.Minute
	// stallTimeout is the time without a completed item after which the pool is reported as stalled.
	stallTimeout = 5 * time.Minute
)

// workPool holds the pending work items. They are also in the store, so the broker's queue only
// assigns them to sensors.
type workPool struct {
	mu           sync.Mutex
	items        map[string][]byte // encoded, by ID
	publishTimes map[string]time.Time
	// lastProgressTime is when an item was last completed, or added to an empty pool.
	lastProgressTime time.Time
}

func loadWorkPool(positions stream.Checkpoints) *workPool {
	pool := &workPool{items: make(map[string][]byte), publishTimes: make(map[string]time.Time), lastProgressTime: time.Now()}
	for key, value := range positions {
		if id, hasPrefix := strings.CutPrefix(key, itemKeyPrefix); hasPrefix {
			pool.items[id] = value
			pool.publishTimes[id] = time.Time{}
		}
	}
	return pool
}

func (p *workPool) pendingCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.items)
}

func (p *workPool) isPending(id string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.items[id] != nil
}

func (p *workPool) completeItem(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.items, id)
	delete(p.publishTimes, id)
	p.lastProgressTime = time.Now()
}

func (p *workPool) addItems(items map[string][]byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.items) == 0 {
		p.lastProgressTime = time.Now()
	}
	maps.Copy(p.items, items)
}

// stalledCount returns the number of pending items if the pool has stalled, otherwise 0.
func (p *workPool) stalledCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.lastProgressTime) < stallTimeout {
		return 0
	}
	return len(p.items)
}

func (p *workPool) resetPublishTimes() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id := range p.publishTimes {
		p.publishTimes[id] = time.Time{}
	}
}

// publishItems publishes new items. It republishes older ones only if isDrained, because an
// unread message could hold their results.
func (p *workPool) publishItems(ctx context.Context, session *transport.Session, isDrained bool) error {
	p.mu.Lock()
	unpublished := maps.Clone(p.items)
	maps.DeleteFunc(unpublished, func(id string, _ []byte) bool {
		publishTime, isPublished := p.publishTimes[id]
		return isPublished && (!isDrained || time.Since(publishTime) < republishInterval)
	})
	p.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(unpublished)) {
		if err := session.PublishWorkItem(ctx, id, unpublished[id]); err != nil {
			return err
		}
		p.mu.Lock()
		p.publishTimes[id] = time.Now()
		p.mu.Unlock()
	}
	return nil
}

// discoverFiles groups new files into work items, and stores the items atomically with the
// listing's checkpoint updates.
func (c *Coordinator) discoverFiles(ctx context.Context) error {
	positions, err := c.Service.ListPositions(ctx)
	if err != nil {
		return err
	}
	// The listing's checkpoints are separate from those of serve's own inputs.
	listingPositions := make(stream.Checkpoints)
	for key, value := range positions {
		if key, hasPrefix := strings.CutPrefix(key, listingKeyPrefix); hasPrefix {
			listingPositions[key] = value
		}
	}
	return c.Pool.Discover(
		ctx,
		listingPositions,
		func(ctx context.Context, _ string, objects []source.Object, listingUpdates []stream.CheckpointUpdate) error {
			for c.pool.pendingCount() >= maxPendingItems {
				if !wait.Sleep(ctx, maintenanceInterval) {
					return ctx.Err()
				}
			}
			var updates []stream.CheckpointUpdate
			for _, update := range listingUpdates {
				updates = append(updates, stream.CheckpointUpdate{Key: listingKeyPrefix + update.Key, Value: update.Value})
			}
			items := make(map[string][]byte)
			now := time.Now().UnixNano()
			for i, files := range partitionObjects(objects) {
				// IDs sort by creation time. The random suffix prevents a sensor from guessing one.
				id := fmt.Sprintf("%016x%016x", now+int64(i), rand.Uint64())
				items[id] = protocol.Encode(&protocol.WorkItem{ID: id, Files: files})
				updates = append(updates, stream.CheckpointUpdate{Key: itemKeyPrefix + id, Value: items[id]})
			}
			if err := c.Service.Apply(ctx, nil, updates); err != nil {
				return err
			}
			if err := c.Service.Sync(ctx); err != nil {
				return err
			}
			c.pool.addItems(items)
			return nil
		},
	)
}

// partitionObjects groups files into work items, each holding consecutive files of one
// directory. Items are sorted oldest first, so that all sources progress together.
func partitionObjects(objects []source.Object) [][]string {
	type batch struct {
		files                []string
		modificationTime     time.Time
		byteCount, nameBytes int64
	}
	var batches []*batch
	currentBatches := make(map[string]*batch)
	for _, object := range objects {
		directory := path.Dir(filepath.ToSlash(object.Name))
		current := currentBatches[directory]
		if current == nil || current.byteCount+object.Size > maxItemBytes || current.nameBytes > maxItemNameBytes {
			current = &batch{modificationTime: object.Modified}
			currentBatches[directory] = current
			batches = append(batches, current)
		}
		current.files = append(current.files, object.Name)
		current.byteCount += object.Size
		current.nameBytes += int64(len(object.Name))
	}
	slices.SortStableFunc(batches, func(left, right *batch) int {
		return cmp.Compare(left.modificationTime.Unix(), right.modificationTime.Unix())
	})
	items := make([][]string, len(batches))
	for i, current := range batches {
		items[i] = current.files
	}
	return items
}
