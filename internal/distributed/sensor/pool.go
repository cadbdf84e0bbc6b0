package sensor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
	"github.com/flowsieve/flowsieve/internal/distributed/transport"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// maxMissingFileAttempts is the number of attempts before a file is reported as missing. It may be
// missing at only one sensor, which has lost its mount.
const maxMissingFileAttempts = 5

// runPoolWorker processes the pool's work items one at a time, until ctx is canceled.
func (s *Sensor) runPoolWorker(ctx context.Context) {
	for ctx.Err() == nil {
		if !s.connected.Load() {
			wait.Sleep(ctx, pollInterval)
			continue
		}
		hasReceivedItem := false
		err := s.link.ProcessWorkItem(ctx, func(item []byte, attempt int) error {
			hasReceivedItem = true
			return s.processWorkItem(ctx, item, attempt)
		})
		if hasReceivedItem || err != nil {
			s.recordOutcome("pool", err)
		}
		if err != nil {
			wait.Sleep(ctx, retryInterval)
		}
	}
}

// processWorkItem sends one message for an entire work item, so that the coordinator applies an
// attempt atomically.
func (s *Sensor) processWorkItem(ctx context.Context, encodedBytes []byte, attempt int) error {
	item, err := protocol.Decode[protocol.WorkItem](encodedBytes)
	if err != nil {
		return err
	}
	options := s.ReadOptions
	options.Formats = registry.All()
	options.Names = new(flow.Names)
	options.OnProgress = nil
	objects, err := s.resolveObjects(ctx, item.Files, &options)
	if err != nil {
		return err
	}
	flows := s.history.NewWriter(options.Names, s.Inventory)
	defer flows.Discard()
	digests, problems, err := s.digestObjects(ctx, objects, options, attempt, flows)
	if err != nil {
		return err
	}
	envelopes, err := digests.encode(options.Names, math.MaxInt)
	if err != nil {
		return err
	}
	body := protocol.Encode(&protocol.Payload{ItemID: item.ID, Digests: envelopes[0], Problems: problems, HasClaim: true})
	if len(body) > transport.MaxMessageSize {
		problem := item.Files[0] + ": too large for the pool: read it with --watch"
		body = protocol.Encode(&protocol.Payload{ItemID: item.ID, Problems: []string{problem}})
		flows = nil
	}
	if err := s.link.Send(ctx, &transport.Message{Series: rand.Uint64(), Body: body}); err != nil {
		return err
	}
	if digests.latestEnd > 0 {
		s.lag.Store(max(0, s.Now().UnixNano()-digests.latestEnd))
	}
	claim := &protocol.Claim{ItemID: item.ID, FileHashes: history.HashFileNames(options.Names)}
	return s.storeItem(ctx, claim, flows, func(counters *spoolCounters) {
		counters.Records += uint64(digests.recordCount)
		counters.BytesSent += uint64(len(body))
	})
}

// maxRememberedItems exceeds the work items that a sensor finishes before one is delivered again.
const maxRememberedItems = 1024

// storeItem commits the flows of a work item with a message of their claim, unless flows is nil or the history already has them.
func (s *Sensor) storeItem(ctx context.Context, claim *protocol.Claim, flows *history.Writer, count func(*spoolCounters)) error {
	encodedIDs, err := s.loadState(ctx, storedItemsKey, "the flows of a work item that is delivered again may be stored twice")
	if err != nil {
		return err
	}
	itemIDs := strings.Fields(string(encodedIDs))
	if flows == nil || slices.Contains(itemIDs, claim.ItemID) {
		return s.spool.update(ctx, func(_ *store.Tx, counters *spoolCounters) { count(counters) })
	}
	itemIDs = append(itemIDs[max(0, len(itemIDs)-maxRememberedItems):], claim.ItemID)
	defer s.spool.added.Notify()
	return s.spool.updateWithFlows(ctx, flows, func(tx *store.Tx, counters *spoolCounters) {
		count(counters)
		s.spool.addMessage(tx, counters, protocol.Encode(&protocol.Payload{Claim: claim}))
		tx.SetState(storedItemsKey, []byte(strings.Join(itemIDs, " ")))
	})
}

// digestObjects reads and digests objects. It returns an error if the attempt
// should be repeated, and lists the permanent failures of single files in problems.
func (s *Sensor) digestObjects(
	ctx context.Context, objects []source.Object, options source.Options, attempt int, flows *history.Writer,
) (digests *pendingDigests, problems []string, err error) {
	var firstReadError atomic.Pointer[error]
	for i := range objects {
		reportReadErrors(&objects[i], func(err error) {
			if !errors.Is(err, fs.ErrNotExist) || attempt < maxMissingFileAttempts {
				firstReadError.CompareAndSwap(nil, new(fmt.Errorf("%s: %w", objects[i].Name, err)))
			}
		})
	}
	batch := newMicroBatch(options.Names, s.Now)
	defer batch.close()
	digests = new(pendingDigests)
	results, err := source.ReadObjects(ctx, objects, options, func(records *flow.Batch) error {
		s.recordCount.Add(uint64(records.CountRecords()))
		digests.recordCount += int64(records.CountRecords())
		return batch.AddRecords(records)
	})
	if err != nil {
		return nil, nil, err
	}
	if readError := firstReadError.Load(); readError != nil {
		return nil, nil, *readError
	}
	for i := range results {
		digests.skippedCount += int64(results[i].MalformedCount)
		if results[i].Err != nil {
			problems = append(problems, results[i].Err.Error())
		}
	}
	return digests, problems, batch.digestInto(ctx, s.getDigestOptions(), digests, flows)
}

// resolveObjects returns the objects for files, which must be within one of the sensor's pools.
func (s *Sensor) resolveObjects(ctx context.Context, files []string, options *source.Options) ([]source.Object, error) {
	var objects []source.Object
	listed := make(map[string]source.Object)
	for _, file := range files {
		query, ok := s.matchPool(file)
		if !ok {
			return nil, fmt.Errorf("%s is outside this sensor's --pool: give every sensor the coordinator's --pool paths", file)
		}
		// Listing the common prefix usually finds all files, and saves a request for each.
		for _, prefix := range []string{findCommonPrefix(files), file} {
			if _, isKnown := listed[file]; isKnown || !isURL(file) {
				break
			}
			prefix, _, _ = strings.Cut(prefix, "?")
			foundObjects, err := options.ListBucket(ctx, prefix+query, options)
			if err != nil && !errors.Is(err, source.ErrOutsidePeriod) {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			for _, object := range foundObjects {
				listed[object.Name] = object
			}
		}
		object, isKnown := listed[file]
		if !isKnown {
			object = source.Object{Name: file, Size: -1, Open: func(context.Context) (io.ReadCloser, error) {
				if isURL(file) {
					return nil, fs.ErrNotExist
				}
				return os.Open(file)
			}}
		}
		object.Discovered = true
		objects = append(objects, object)
	}
	return objects, nil
}

func isURL(path string) bool { return strings.Contains(path, "://") }

// matchPool reports whether file is within one of the pools, and returns the query of that pool's URL.
func (s *Sensor) matchPool(file string) (query string, ok bool) {
	for _, pool := range s.Pools {
		if isURL(pool) {
			root, _, _ := strings.Cut(pool, "?")
			query := pool[len(root):]
			if strings.Count(root, "/") == 2 {
				root += "/" // a bucket name must not match as the prefix of another
			}
			if strings.HasPrefix(file, root) {
				return query, true
			}
			continue
		}
		relative, err := filepath.Rel(pool, file)
		if err == nil && filepath.IsLocal(relative) {
			return "", true
		}
	}
	return "", false
}

func findCommonPrefix(names []string) string {
	prefix := names[0]
	for _, name := range names {
		for !strings.HasPrefix(name, prefix) {
			prefix = prefix[:len(prefix)-1]
		}
	}
	return strings.ToValidUTF8(prefix, "")
}

// reportReadErrors calls onError for each error in opening or reading object. Unlike malformed
// content, such an error may be transient, so the attempt must be repeated.
func reportReadErrors(object *source.Object, onError func(error)) {
	open := object.Open
	object.Open = func(ctx context.Context) (io.ReadCloser, error) {
		content, err := open(ctx)
		if err != nil {
			onError(err)
			return nil, err
		}
		return errorReportingReader{content, onError}, nil
	}
}

type errorReportingReader struct {
	io.ReadCloser
	onError func(error)
}

func (r errorReportingReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		r.onError(err)
	}
	return n, err
}
