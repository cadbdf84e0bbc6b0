package history

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// Query selects the flows that match Where and start in [Since, Until). The zero value selects all flows.
type Query struct {
	Where        *filter.Filter
	Since, Until time.Time
	// IncludesOngoing also selects the flows that started before Since and had not ended by then.
	IncludesOngoing bool
}

// Searcher searches histories. Its methods are safe for concurrent use, and return soon after ctx is canceled.
type Searcher struct {
	// Directories are the local histories.
	Directories []string
	// Sensors, if set, have histories that are searched too.
	Sensors Sensors
	// Home decides the direction column.
	Home flow.HomeNetworks
	// Inventory, if set, annotates the local flows before they are filtered.
	Inventory *inventory.Inventory
	// Indicators, if set, keeps only the local flows with an address or a domain on one of its lists.
	Indicators *signature.Set

	// duplicateFiles holds the sorted hashes of the files whose flows are omitted.
	duplicateFiles []uint64
	// decodeSlots, if set, is a semaphore that limits the tasks that run at once.
	decodeSlots chan struct{}
}

// VisitFlows calls visit with every flow that matches query, in no particular order and on one goroutine
// at a time, and adds their strings to names. It returns the sensors whose answer is missing or incomplete.
func (s *Searcher) VisitFlows(
	ctx context.Context, query Query, names *flow.Names, visit func(*flow.Batch) error,
) (missingSensors []string, err error) {
	var mu sync.Mutex
	var visitErr error
	visitFlows := func(flows []flow.Flow, _ *flow.Names) error {
		mu.Lock()
		defer mu.Unlock()
		if visitErr == nil {
			visitErr = visit(&flow.Batch{Flows: flows})
		}
		return visitErr
	}
	local := s.newScan(query)
	local.outputNames = names
	local.consume = visitFlows
	return s.searchAll(ctx, s.newRequest(query), local.run, func(answer *answerReader) error {
		return answer.readFlows(names, func(flows []flow.Flow) error { return visitFlows(flows, names) })
	})
}

// Grouping is the result of [Searcher.GroupFlows].
type Grouping struct {
	Groups []aggregate.Group
	// GroupCount is the number of groups before the limit was applied.
	GroupCount int
	// MissingSensors lists the sensors that did not answer.
	MissingSensors []string
}

// GroupFlows groups the flows that match query by keys. It returns the first limit groups in order, or all if limit is 0.
func (s *Searcher) GroupFlows(ctx context.Context, query Query, keys []*column.Column, order aggregate.Order, limit int) (*Grouping, error) {
	mergedGrouper := newSharedGrouper(keys)
	request := s.newRequest(query)
	request.IsGrouped = true
	for _, key := range keys {
		request.Keys = append(request.Keys, key.Name)
	}
	missingSensors, err := s.searchAll(ctx, request, s.newGroupScan(query, mergedGrouper).run, func(answer *answerReader) error {
		grouper := aggregate.NewGrouper(keys, nil)
		if !answer.readGroups(grouper) {
			return nil
		}
		return mergedGrouper.merge(grouper)
	})
	if errors.Is(err, aggregate.ErrTooManyGroups) {
		return nil, fmt.Errorf("%w: %w", store.ErrInvalid, err)
	}
	if err != nil {
		return nil, err
	}
	return &Grouping{mergedGrouper.grouper.Groups(order, limit), mergedGrouper.grouper.Len(), missingSensors}, nil
}

// sharedGrouper merges groupers. It is safe for concurrent use.
type sharedGrouper struct {
	keys    []*column.Column
	mu      sync.Mutex
	grouper *aggregate.Grouper
}

func newSharedGrouper(keys []*column.Column) *sharedGrouper {
	return &sharedGrouper{keys: keys, grouper: aggregate.NewGrouper(keys, nil)}
}

func (g *sharedGrouper) merge(other *aggregate.Grouper) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.grouper.Merge(other)
}

func (s *Searcher) newGroupScan(query Query, groups *sharedGrouper) *scan {
	local := s.newScan(query)
	local.outputFields = s.selectFields(groups.keys, "start", "end", "packets", "bytes")
	local.groups = groups
	return local
}
