package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/input/stitch"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
)

// Search selects flows. The zero value selects all of them.
type Search struct {
	Network
	Where *filter.Filter
	// Indicators, if set, keeps only the flows with an address or a domain on one of its lists.
	Indicators *signature.Set
	// Top, if positive, keeps only that many flows or groups: the first in Order.
	Top   int
	Order aggregate.Order
}

// ReadFlows calls emit with the stitched flows that match search, and adds their strings to names.
// A search by address is sorted by time. After a [ReadError], all flows that could be read were emitted.
func ReadFlows(ctx context.Context, in Input, search Search, names *flow.Names, emit func(*flow.Batch) error) error {
	add, flush := search.SortFlows(emit)
	return search.read(ctx, in, names, nil, add, flush)
}

// SortFlows returns the functions that pass the matching flows to emit in the order of
// [ReadFlows]: add takes each batch, and flush follows the last.
func (s *Search) SortFlows(emit func(*flow.Batch) error) (add func(*flow.Batch) error, flush func() error) {
	sorter := flowSorter{emit: emit, order: aggregate.ByFirstSeen}
	if s.Top > 0 {
		sorter.order = s.Order
		sorter.limit = s.Top
	}
	isAddress := func(c *column.Column) bool { return c.Kind == column.SrcAddr || c.Kind == column.DstAddr }
	if s.Top > 0 || s.Indicators != nil || slices.ContainsFunc(s.Where.Columns(), isAddress) {
		return sorter.add, sorter.flush
	}
	return emit, sorter.flush
}

// GroupFlows returns the groups of the flows that match search. With a [ReadError], it also
// returns the groups of the flows that could be read.
func GroupFlows(ctx context.Context, in Input, search Search, keys []*column.Column) (groups []aggregate.Group, err error) {
	names := new(flow.Names)
	grouper := aggregate.NewGrouper(keys, names)
	addBatch := func(batch *flow.Batch) error {
		for i := range batch.Flows {
			if err := grouper.Add(search.newRecord(batch, i)); err != nil {
				return err
			}
		}
		return nil
	}
	err = search.read(ctx, in, names, keys, addBatch, func() error {
		groups = grouper.Groups(search.Order, search.Top)
		return nil
	})
	return groups, err
}

// Bind returns the predicate of Where and Indicators, for flows whose strings are in names.
func (s *Search) Bind(names *flow.Names) filter.Predicate {
	matches := s.Where.Bind(names)
	if s.Indicators == nil {
		return matches
	}
	matcher := s.Indicators.NewMatcher(names, s.Home, nil)
	return func(record column.Record) bool { return matcher.IsListed(record.Flow) && matches(record) }
}

func (s *Search) newRecord(batch *flow.Batch, index int) column.Record {
	return column.Record{Flow: &batch.Flows[index], Label: batch.Label(index), Home: &s.Home}
}

// read calls emit with each batch of matching flows, and then finish.
func (s *Search) read(
	ctx context.Context, in Input, names *flow.Names, keys []*column.Column, emit func(*flow.Batch) error, finish func() error,
) error {
	annotator := s.Inventory.NewAnnotator(names)
	matches := s.Bind(names)
	emitMatches := func(batch *flow.Batch) error {
		batch.Filter(func(i int) bool {
			annotator.Annotate(&batch.Flows[i])
			return matches(s.newRecord(batch, i))
		})
		return emit(batch)
	}
	var networks []netip.Prefix
	var inferredHome *flow.HomeNetworks
	isDirection := func(c *column.Column) bool { return c.Name == "direction" }
	if !s.Home.HasPublicNetworks() && slices.ContainsFunc(append(s.Where.Columns(), keys...), isDirection) {
		inferredHome = &s.Home // which depends on all records
	} else if canReadAgain(in.Paths) {
		networks = s.Where.ListRequiredNetworks(maxSelectedHostBits)
	}
	info, err := readDistinctFlows(ctx, in, names, networks, inferredHome, emitMatches)
	if errors.Is(err, stitch.ErrNeedsAllRecords) {
		info, err = readDistinctFlows(ctx, in, names, nil, nil, emitMatches)
	}
	if err != nil {
		return err
	}
	var knownTraits flow.Traits
	hasRecords := false
	for i := range info.ReadResults {
		knownTraits |= info.ReadResults[i].Traits
		hasRecords = hasRecords || info.ReadResults[i].Records > 0
	}
	neededColumns := append(s.Where.Columns(), keys...)
	if s.Indicators != nil {
		neededColumns = append(neededColumns, &column.All[column.FindIndex("src")])
	}
	if missingText := findMissingField(neededColumns, knownTraits); hasRecords && missingText != "" {
		return fmt.Errorf("the input has no %s to search by; if a table has them, name their columns with --columns", missingText)
	}
	return cmp.Or(finish(), info.CheckComplete())
}

// maxSelectedHostBits is the size of the largest network whose flows are stitched separately. A
// larger one usually includes a gateway, whose flows depend on all records.
const maxSelectedHostBits = 8

// canReadAgain reports whether paths are local files or directories.
func canReadAgain(paths []string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return path == "-" || err != nil || !info.IsDir() && !info.Mode().IsRegular()
	})
}

// readDistinctFlows calls emit with each flow once, even if several sources logged it, and with its
// domain. networks is [stage.Reader.Networks]. inferredHome, if set, first receives the networks that a scan would infer.
func readDistinctFlows(
	ctx context.Context, in Input, names *flow.Names, networks []netip.Prefix, inferredHome *flow.HomeNetworks,
	emit func(*flow.Batch) error,
) (*stage.InputInfo, error) {
	run := stage.NewRun()
	defer run.Close()
	run.Names = names
	reader := stage.Reader{Run: run, Networks: networks}
	return &reader.InputInfo, mergeSources(ctx, &reader, in, inferredHome, emit)
}

func mergeSources(ctx context.Context, reader *stage.Reader, in Input, inferredHome *flow.HomeNetworks, emit func(*flow.Batch) error) error {
	spooledFlows := spool.NewFlows(reader.Store)
	merger := stitch.NewSourceMerger(spooledFlows)
	reader.OnNameRecords = spooledFlows.AddNameRecords
	// One file cannot hold duplicates, and logs a name before the flow that it applies to.
	isStreamed := isSingleFile(in.Paths) && inferredHome == nil
	hasHomeEvidence := false
	err := reader.Read(ctx, in, func(batch *flow.Batch) error {
		if (isStreamed || batch.Schema != nil) && !spooledFlows.HasNameRecords() {
			return emit(batch)
		}
		hasHomeEvidence = hasHomeEvidence || inferredHome != nil && slices.ContainsFunc(batch.Flows, isHomeEvidence)
		return merger.Add(batch)
	})
	if err != nil {
		return err
	}
	if err := merger.Finish(ctx); err != nil {
		return err
	}
	if _, err := reader.JoinNames(ctx, spooledFlows); err != nil {
		return err
	}
	if hasHomeEvidence {
		behaviors, err := detect.Run(ctx, spooledFlows, reader.BuildDetectOptions(Network{}))
		if err != nil {
			return err
		}
		*inferredHome = behaviors.Home
	}
	return spool.ForEachBatch(ctx, stage.ListParts(spooledFlows), 1, func(_ int, batch *flow.Batch) error { return emit(batch) })
}

// isHomeEvidence reports whether f can show that a public network is internal.
func isHomeEvidence(f flow.Flow) bool {
	return f.Src.IsPublic() && (f.Dst.IsPublic() || f.HasTraits(flow.SrcInternal)) || f.Dst.IsPublic() && f.HasTraits(flow.DstInternal)
}

// isSingleFile reports whether paths is standard input or one local file.
func isSingleFile(paths []string) bool {
	if len(paths) != 1 {
		return false
	}
	info, err := os.Stat(paths[0])
	return paths[0] == "-" || err == nil && !info.IsDir()
}

// findMissingField names a field that columns need and that no flow had, or returns "".
// An empty result would be misleading for such an input.
func findMissingField(columns []*column.Column, knownTraits flow.Traits) string {
	for _, neededColumn := range columns {
		for traits, description := range map[flow.Traits]string{
			flow.HasAddrs: "addresses", flow.HasPorts: "ports", flow.HasProto: "protocols", flow.HasTime: "times",
			flow.HasDuration: "durations", flow.HasPackets: "packet counts", flow.HasBytes: "byte counts", flow.HasFlags: "TCP flags",
		} {
			if neededColumn.RequiredTraits&traits != 0 && knownTraits&traits == 0 {
				return description
			}
		}
	}
	return ""
}
