package analysis

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/table"
)

// The sizes of the records that are stitched together, unless one hour is larger. The flows of
// maxRunBytes fit in memory, and those of maxOnceRunBytes need a temporary file, as in a scan.
const (
	maxRunBytes     = 12 << 20
	maxOnceRunBytes = 192 << 20
)

// digestRun digests some windows from one selection of records.
type digestRun struct {
	*Analyzer
	hours   []store.Hour
	indexes []int
	// records selects the records to digest, and replacedRecords the digests to replace.
	records, replacedRecords store.RecordRange
	// replacedParts has one entry per index.
	replacedParts [][]store.DigestPart
	// extendsDigests is set if the result is valid only together with the windows' other digests.
	extendsDigests bool

	digester      *pipeline.Digester
	digestOptions pipeline.DigestOptions
}

// FindLastRecordID returns the highest record ID that hours know.
func FindLastRecordID(hours []store.Hour) (id int64) {
	for i := range hours {
		id = max(id, hours[i].LastRecordID, hours[i].LastDigestedID)
	}
	return id
}

// BuildDigests stitches and scores all stored records of the hours at indexes, which are in
// order, and replaces their provisional digests and history segments.
func (a *Analyzer) BuildDigests(ctx context.Context, hours []store.Hour, indexes []int) error {
	indexes, err := a.scoreRetainedFlows(ctx, hours, indexes)
	limit := int64(maxRunBytes)
	if a.options.Once {
		limit = maxOnceRunBytes
	}
	for len(indexes) > 0 && err == nil {
		count := 1
		for size := hours[indexes[0]].RecordBytes; count < len(indexes) && size+hours[indexes[count]].RecordBytes <= limit; count++ {
			size += hours[indexes[count]].RecordBytes
		}
		err = a.buildRun(ctx, hours, indexes[:count])
		indexes = indexes[count:]
	}
	return err
}

func (a *Analyzer) buildRun(ctx context.Context, hours []store.Hour, indexes []int) error {
	a.Close()
	run, err := a.planRun(ctx, hours, indexes, store.RecordRange{Last: FindLastRecordID(hours)}, store.AllRecords)
	if err != nil {
		return err
	}
	err = run.execute(ctx)
	if err == nil && a.options.Once && run.digestOptions.Model == nil {
		a.unscoredRun = run
		return nil
	}
	run.digester.Close()
	return err
}

// ExtendDigest digests only the new records of hours[index], which must already have a digest. It
// replaces the last increment if that is small.
func (a *Analyzer) ExtendDigest(ctx context.Context, hours []store.Hour, index int) error {
	if active := a.ActiveModel(); active != nil && active.UsesContext() {
		return a.BuildDigests(ctx, hours, []int{index}) // new records change the features of the hour's other flows
	}
	hour := &hours[index]
	parts, err := a.listMutableParts(ctx, hour.Window)
	if err != nil {
		return err
	}
	records := store.RecordRange{After: max(hour.LastDigestedID, a.getRebuildingID(hour.Window)), Last: FindLastRecordID(hours)}
	if last := len(parts) - 1; last >= 0 && parts[last].Records.After > 0 && parts[last].RecordBytes < a.options.Limits.SmallHourBytes/4 {
		records.After = parts[last].Records.After
	}
	run, err := a.planRun(ctx, hours, []int{index}, records, records)
	if err != nil {
		return err
	}
	defer run.digester.Close()
	run.extendsDigests = true
	return run.execute(ctx)
}

// PlanRebuild returns the task that replaces the digests of hours[index] with one. Meanwhile,
// ExtendDigest can add more.
func (a *Analyzer) PlanRebuild(ctx context.Context, hours []store.Hour, index int) (*Task, error) {
	hours = slices.Clone(hours)
	hour := &hours[index]
	records := store.RecordRange{Last: FindLastRecordID(hours)}
	if hour.LastRecordID > hour.LastDigestedID {
		records.Last = hour.LastDigestedID
	}
	run, err := a.planRun(ctx, hours, []int{index}, records, records)
	if err != nil {
		return nil, err
	}
	run.extendsDigests = true
	a.task = &Task{analyzer: a, window: hour.Window, lastRecordID: records.Last, run: func(ctx context.Context) error {
		defer run.digester.Close()
		return run.execute(ctx)
	}}
	return a.task, nil
}

// getRebuildingID returns the last record ID of the current rebuild of window, or 0.
func (a *Analyzer) getRebuildingID(window flow.Window) int64 {
	if a.task == nil || a.task.window != window {
		return 0
	}
	return a.task.lastRecordID
}

// listMutableParts returns the provisional digests of window that no rebuild is replacing.
func (a *Analyzer) listMutableParts(ctx context.Context, window flow.Window) ([]store.DigestPart, error) {
	parts, err := a.store.ListDigestParts(ctx, window)
	return slices.DeleteFunc(parts, func(part store.DigestPart) bool { return part.Records.Last <= a.getRebuildingID(window) }), err
}

// planRun returns a run whose digester the caller must close.
func (a *Analyzer) planRun(ctx context.Context, hours []store.Hour, indexes []int, records, replacedRecords store.RecordRange) (*digestRun, error) {
	run := &digestRun{Analyzer: a, hours: hours, indexes: indexes, records: records, replacedRecords: replacedRecords}
	for _, index := range indexes {
		parts, err := a.store.ListDigestParts(ctx, hours[index].Window)
		if err != nil {
			return nil, err
		}
		run.replacedParts = append(run.replacedParts, slices.DeleteFunc(parts, func(part store.DigestPart) bool {
			return part.Records.After < replacedRecords.After || part.Records.Last > replacedRecords.Last
		}))
	}
	run.digestOptions = pipeline.DigestOptions{Network: a.options.Network, MaxEndTime: a.options.Now().Add(maxClockSkew)}
	run.digestOptions.Signatures = a.options.Signatures.Current()
	if active := a.ActiveModel(); active != nil {
		run.digestOptions.Model = active.Model
		run.digestOptions.ModelHash = active.Record.Hash
	}
	run.digester = pipeline.NewDigester(a.options.Names)
	return run, nil
}

// execute does the work.
func (r *digestRun) execute(ctx context.Context) error {
	loader := recordLoader{archive: r.archive, digester: r.digester, hours: r.hours}
	var err error
	if r.records.After > 0 {
		err = loader.loadContext(ctx, r.indexes[0], r.records)
	}
	if err == nil {
		err = loader.loadWindows(ctx, r.indexes, r.records)
	}
	if err == nil {
		err = r.digester.Assemble(ctx)
	}
	if err == nil && r.digestOptions.Model.UsesContext() {
		err = r.digester.AddContextFeatures(ctx)
	}
	if err == nil {
		err = r.forEachWindow(ctx, r.digestWindow)
	}
	if errors.Is(err, store.ErrNotFound) { // records, digests or segments that the run had listed
		return ErrObsolete
	}
	return err
}

// forEachWindow calls visit concurrently with each position in r.indexes.
func (r *digestRun) forEachWindow(ctx context.Context, visit func(ctx context.Context, position int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(r.digester.ComputeConcurrency())
	for position := range r.indexes {
		group.Go(func() error { return visit(ctx, position) })
	}
	return group.Wait()
}

// digestWindow builds and stores the digest and the history segments of one window.
func (r *digestRun) digestWindow(ctx context.Context, position int) error {
	window := r.hours[r.indexes[position]].Window
	segments, err := r.options.History.NewProvisionalWriter(ctx, window, r.replacedRecords, r.archive.names, r.digestOptions.Inventory)
	if err != nil {
		return err
	}
	defer segments.Discard()
	var group errgroup.Group
	group.Go(func() error { return r.digester.ForEachFlowBatch(ctx, window, segments.Add) })
	var data []byte
	result, err := r.digester.BuildDigest(ctx, window, r.digestOptions)
	if err == nil {
		data, err = r.archive.encodeDigest(result)
	}
	if err := errors.Join(err, group.Wait()); err != nil {
		return err
	}
	return segments.Commit(ctx, func(tx *store.Tx) error { return r.saveDigest(ctx, tx, position, data) })
}

// ErrObsolete means that a window was invalidated or replaced while its digest was built. It is still stale.
var ErrObsolete = errors.New("the window changed during its digest")

func (r *digestRun) saveDigest(ctx context.Context, tx *store.Tx, position int, data []byte) error {
	window := r.hours[r.indexes[position]].Window
	lastDigestedID, err := tx.GetLastDigestedID(ctx, window)
	if err != nil {
		return err
	}
	// The first model invalidates all provisional digests, and a quarantine those of its window.
	if r.digestOptions.Model == nil && r.ActiveModel() != nil || r.extendsDigests && lastDigestedID == 0 {
		return ErrObsolete
	}
	tx.MarkDigested(window, r.records)
	return tx.ReplaceDigestParts(window, r.replacedParts[position], r.records, data)
}

// scoreRetainedFlows applies the first model to the digests of the last run, if they are among
// indexes and their records are unchanged. It returns the other indexes.
func (a *Analyzer) scoreRetainedFlows(ctx context.Context, hours []store.Hour, indexes []int) ([]int, error) {
	retained := a.unscoredRun
	active := a.ActiveModel()
	if retained == nil || active == nil || retained.records.Last != FindLastRecordID(hours) {
		return indexes, nil
	}
	// Attack classes also change the flow groups, and the retained flows have no context features.
	if len(active.Classes) > table.Benign+1 || active.UsesContext() {
		return indexes, nil
	}
	defer a.Close()
	var retainedIndexes, otherIndexes []int
	for _, index := range indexes {
		parts, err := a.store.ListDigestParts(ctx, hours[index].Window)
		if err != nil {
			return nil, err
		}
		isRetained := slices.ContainsFunc(retained.indexes, func(i int) bool { return retained.hours[i].Window == hours[index].Window })
		if isRetained && len(parts) == 1 && parts[0].Records == retained.records {
			retainedIndexes = append(retainedIndexes, index)
		} else {
			otherIndexes = append(otherIndexes, index)
		}
	}
	run, err := a.planRun(ctx, hours, retainedIndexes, retained.records, store.AllRecords)
	if err != nil {
		return nil, err
	}
	run.digester = retained.digester
	if err := run.forEachWindow(ctx, run.scoreWindow); err != nil {
		return nil, err
	}
	a.rescoredRevisions = make(map[flow.Window]int64)
	for _, index := range retainedIndexes {
		a.rescoredRevisions[hours[index].Window] = hours[index].Revision + 1
		a.checkpoint.markRescored(&hours[index])
	}
	return otherIndexes, nil
}

// scoreWindow replaces the scores in the provisional digest of one window.
func (r *digestRun) scoreWindow(ctx context.Context, position int) error {
	window := r.hours[r.indexes[position]].Window
	scored, err := r.digester.BuildScores(ctx, window, r.digestOptions)
	if err != nil {
		return err
	}
	blobs, err := r.store.ListDigests(ctx, window)
	if err != nil {
		return err
	}
	encoded, err := decodeBlobs(ctx, blobs[len(blobs)-1:], func(stored digest.Stored) ([]byte, error) {
		return stored.ReplaceScores(scored, r.archive.names)
	})
	if err != nil {
		return err
	}
	return r.store.Update(ctx, func(tx *store.Tx) error { return r.saveDigest(ctx, tx, position, encoded[0]) })
}

// Close releases the flows that were retained for the first model. The Analyzer remains usable.
func (a *Analyzer) Close() {
	if a.unscoredRun != nil {
		a.unscoredRun.digester.Close()
		a.unscoredRun = nil
	}
}
