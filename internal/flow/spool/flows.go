package spool

import (
	"maps"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// maxFlowsPerPart is large enough to amortize a read and small enough to fit a CPU cache.
const maxFlowsPerPart = 4096

// Flows stores flows, with their features and labels, by event-time window. Within a window they
// keep their insertion order.
type Flows struct {
	// OmitsFlows saves space for a reader that needs only the features, labels and record indexes. A
	// loaded batch then has its first flow, which gives the window, and zero flows after it. It must
	// be set before the first Add.
	OmitsFlows bool

	store     *Store
	windows   map[flow.Window][]*Part
	flowCount int64
	nameParts map[flow.Window][]*namePart
}

// Part is the unit of reading: flows of one window that share a schema.
type Part struct {
	store                 *Store
	window                flow.Window
	schema                *table.Schema
	hasLabels             bool
	flowCount             int
	flows, values, labels chunk
	hasRecordIndexes      bool
	recordIndexes         chunk
}

// NewFlows returns an empty spool of flows.
func NewFlows(store *Store) *Flows {
	return &Flows{store: store, windows: make(map[flow.Window][]*Part), nameParts: make(map[flow.Window][]*namePart)}
}

// Add copies a batch's flows into their windows.
func (s *Flows) Add(batch *flow.Batch) error {
	for start := 0; start < len(batch.Flows); {
		part := s.openPart(batch.Flows[start].Window(), batch)
		end := start + 1
		limit := min(len(batch.Flows), start+maxFlowsPerPart-part.flowCount)
		for end < limit && batch.Flows[end].Window() == part.window {
			end++
		}
		if err := part.appendRange(batch, start, end, s.OmitsFlows); err != nil {
			return err
		}
		start = end
	}
	s.flowCount += int64(len(batch.Flows))
	return nil
}

// openPart returns a part of window that is compatible with batch and not full.
func (s *Flows) openPart(window flow.Window, batch *flow.Batch) *Part {
	hasRecordIndexes := len(batch.RecordIndexes) > 0
	parts := s.windows[window]
	hasLabels := len(batch.Labels) > 0
	if len(parts) > 0 {
		last := parts[len(parts)-1]
		if last.flowCount < maxFlowsPerPart && last.hasLabels == hasLabels &&
			last.hasRecordIndexes == hasRecordIndexes && last.schema.Equal(batch.Schema) {
			return last
		}
	}
	part := &Part{store: s.store, window: window, schema: batch.Schema, hasLabels: hasLabels, hasRecordIndexes: hasRecordIndexes}
	s.windows[window] = append(parts, part)
	return part
}

// Rewrite calls edit with each part of window that has no Schema, and stores the edited batches
// in their place. edit must not change a flow's window.
func (s *Flows) Rewrite(window flow.Window, edit func(*flow.Batch)) error {
	parts := s.windows[window]
	delete(s.windows, window)
	var batch flow.Batch
	for _, part := range parts {
		s.flowCount -= int64(part.flowCount)
		if err := part.Load(&batch); err != nil {
			return err
		}
		s.store.discardChunks(&part.flows, &part.values, &part.labels, &part.recordIndexes)
		if batch.Schema == nil {
			edit(&batch)
		}
		if err := s.Add(&batch); err != nil {
			return err
		}
	}
	return nil
}

// Len returns the number of flows stored.
func (s *Flows) Len() int64 { return s.flowCount }

// Windows lists the windows that hold flows, earliest first.
func (s *Flows) Windows() []flow.Window { return slices.Sorted(maps.Keys(s.windows)) }

// AllWindows lists the windows that hold flows or name records, earliest first.
func (s *Flows) AllWindows() []flow.Window {
	windows := slices.AppendSeq(s.Windows(), maps.Keys(s.nameParts))
	slices.Sort(windows)
	return slices.Compact(windows)
}

// Parts lists the parts of the given windows, in order.
func (s *Flows) Parts(windows ...flow.Window) []*Part {
	var parts []*Part
	for _, window := range windows {
		parts = append(parts, s.windows[window]...)
	}
	return parts
}

// Select returns a read-only view of the given windows, which must be non-empty and distinct.
func (s *Flows) Select(windows ...flow.Window) *Flows {
	view := NewFlows(s.store)
	for _, window := range windows {
		if parts := s.windows[window]; parts != nil {
			view.windows[window] = parts
		}
		if parts := s.nameParts[window]; parts != nil {
			view.nameParts[window] = parts
		}
		for _, part := range s.windows[window] {
			view.flowCount += int64(part.flowCount)
		}
	}
	return view
}

func (p *Part) appendRange(batch *flow.Batch, start, end int, omitsFlows bool) error {
	flows := batch.Flows[start:end]
	if omitsFlows {
		flows = flows[:1-min(1, p.flowCount)]
	}
	p.flowCount += end - start
	width := p.schema.Width()
	err := p.store.appendToChunk(&p.flows, asBytes(flows))
	if err == nil {
		err = p.store.appendToChunk(&p.values, asBytes(batch.Values[start*width:end*width]))
	}
	if err == nil && p.hasRecordIndexes {
		err = p.store.appendToChunk(&p.recordIndexes, asBytes(batch.RecordIndexes[start:end]))
	}
	if err == nil && p.hasLabels {
		err = p.store.appendToChunk(&p.labels, asBytes(batch.Labels[start:end]))
	}
	return err
}

// Window returns the window of the part's flows.
func (p *Part) Window() flow.Window { return p.window }

// Len returns the number of flows in the part.
func (p *Part) Len() int { return p.flowCount }

// Load replaces the batch's content with the part's.
func (p *Part) Load(batch *flow.Batch) (err error) {
	batch.Reset()
	batch.Schema = p.schema
	batch.Flows, err = loadChunk(p.store, &p.flows, batch.Flows)
	if err != nil {
		return err
	}
	batch.Flows = append(batch.Flows, make([]flow.Flow, p.flowCount-len(batch.Flows))...)
	batch.Values, err = loadChunk(p.store, &p.values, batch.Values)
	if err != nil {
		return err
	}
	batch.RecordIndexes, err = loadChunk(p.store, &p.recordIndexes, batch.RecordIndexes)
	if err != nil {
		return err
	}
	batch.Labels, err = loadChunk(p.store, &p.labels, batch.Labels)
	return err
}

// ReplaceFlows overwrites the part's flows with as many of the same window. Different parts may be
// replaced concurrently.
func (p *Part) ReplaceFlows(flows []flow.Flow) error {
	return p.store.overwriteChunk(&p.flows, asBytes(flows))
}
