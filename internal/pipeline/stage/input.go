package stage

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/stitch"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

// maxAssets bounds the machines and interfaces of a run. Each takes about a kilobyte.
const maxAssets = 1_000_000

// Input specifies the files to read and how to parse them.
type Input struct {
	Paths []string
	// The Formats and Names of Options are ignored.
	source.Options
	// OnReadResults, if set, receives the read results after the last file is read.
	OnReadResults func([]source.ReadResult)
}

// Check validates the options, without reading any file.
func (in Input) Check() error {
	in.Formats = registry.All()
	return in.Validate()
}

// ReadError lists the files that could not be read completely. Their readable records were still
// used.
type ReadError struct{ Failures []error }

func (e *ReadError) Error() string {
	const maxListed = 10
	if more := len(e.Failures) - maxListed; more > 0 {
		return fmt.Sprintf("%v\nand %d more files could not be read", errors.Join(e.Failures[:maxListed]...), more)
	}
	return errors.Join(e.Failures...).Error()
}

// Unwrap returns each file's error.
func (e *ReadError) Unwrap() []error { return e.Failures }

// InputInfo describes the files of an [Input] after reading.
type InputInfo struct {
	ReadResults []source.ReadResult
	// Features describes the available features of each file that had records.
	Features []feature.Input
}

// CheckComplete returns a [ReadError] if any file failed.
func (r *InputInfo) CheckComplete() error {
	var failures []error
	for i := range r.ReadResults {
		if err := r.ReadResults[i].Err; err != nil {
			failures = append(failures, err)
		}
	}
	if failures == nil {
		return nil
	}
	return &ReadError{failures}
}

// CheckFeatures returns an error if any file lacks a feature of schema.
func (r *InputInfo) CheckFeatures(schema *table.Schema) error {
	for i := range r.Features {
		if err := r.Features[i].CheckSchema(schema); err != nil {
			return err
		}
	}
	return nil
}

// Reader reads an input's records, and stitches them into flows.
type Reader struct {
	*Run
	InputInfo
	// OnRecords, if set, receives each batch of records before stitching.
	OnRecords func(*flow.Batch) error
	// OnNameRecords, if set, receives the DNS, TLS and HTTP records. Otherwise they are unused.
	OnNameRecords func([]flow.NameRecord) error
	// OnJoin is passed to [stitch.Stitcher.OnJoin].
	OnJoin func(part, parent int64)
	// Networks, if set, allows Read to omit the flows without an address in them. Read may then
	// return [stitch.ErrNeedsAllRecords], before it has emitted any flow.
	Networks []netip.Prefix
}

// Read calls emit with each batch of oriented flows. Most records that need no stitching are
// emitted as they are read, and the other flows after the last file.
func (r *Reader) Read(ctx context.Context, in Input, emit func(*flow.Batch) error) (err error) {
	if len(in.Paths) == 0 {
		return errors.New("no input: specify paths or a reader")
	}
	options := in.Options
	options.Formats = registry.All()
	options.Names = r.Names
	joiner := r.newFlowJoiner(emit)
	var file flow.FileID
	r.ReadResults, err = source.Read(ctx, in.Paths, options, func(batch *flow.Batch) error {
		if r.Names.Assets.Len() > maxAssets {
			return fmt.Errorf("the input names more than the limit of %s or machines: read one account, or a shorter period, at a time",
				textfmt.FormatCount(maxAssets, "interface"))
		}
		if len(batch.NameRecords) > 0 && r.OnNameRecords != nil {
			if err := r.OnNameRecords(batch.NameRecords); err != nil {
				return err
			}
		}
		if len(batch.NameRecords) > 0 && len(batch.Flows) == 0 {
			return nil
		}
		if batch.File != file || len(r.Features) == 0 {
			file = batch.File
			r.Features = append(r.Features, feature.Input{Name: r.Names.Files.Get(file)})
		}
		r.Features[len(r.Features)-1].ObserveBatch(batch)
		if r.OnRecords != nil {
			if err := r.OnRecords(batch); err != nil {
				return err
			}
		}
		return joiner.add(batch)
	})
	if err != nil {
		return err
	}
	return joiner.finish(ctx, func() {
		if in.OnReadResults != nil {
			in.OnReadResults(r.ReadResults)
		}
	})
}

// SpooledInput is an input that has been read, stitched and spooled.
type SpooledInput struct {
	InputInfo
	Flows *spool.Flows
	// DuplicateCount is the number of flows that were omitted because another source also logged them.
	DuplicateCount int64
	// DroppedNameCount counts the name records that exceeded the limit of a window.
	DroppedNameCount int64
}

// Load reads the whole input into a spool.
func (r *Run) Load(ctx context.Context, in Input) (*SpooledInput, error) {
	flows := spool.NewFlows(r.Store)
	reader := Reader{Run: r, OnNameRecords: flows.AddNameRecords}
	merger := stitch.NewSourceMerger(flows)
	if err := reader.Read(ctx, in, merger.Add); err != nil {
		return nil, err
	}
	if err := CheckWindowCount(flows); err != nil {
		return nil, err
	}
	if err := merger.Finish(ctx); err != nil {
		return nil, err
	}
	droppedCount, err := r.JoinNames(ctx, flows)
	return &SpooledInput{InputInfo: reader.InputInfo, Flows: flows, DuplicateCount: merger.DuplicateCount, DroppedNameCount: droppedCount}, err
}

// LoadComplete is [Run.Load], but fails if any file could not be read completely.
func (r *Run) LoadComplete(ctx context.Context, in Input) (*SpooledInput, error) {
	input, err := r.Load(ctx, in)
	if err != nil {
		return nil, err
	}
	return input, input.CheckComplete()
}

// maxWindowCount is over eleven years of non-empty hours. Each window has a fixed
// cost, and only a misidentified time column produces more.
const maxWindowCount = 100_000

// CheckWindowCount fails if flows has more than maxWindowCount windows.
func CheckWindowCount(flows *spool.Flows) error {
	if hours := len(flows.AllWindows()); hours > maxWindowCount {
		return fmt.Errorf("the flows start in %s, and the limit is %s: "+
			"check the time column with the inspect command, or select a period with --since and --until",
			textfmt.FormatCount(hours, "distinct hour"), textfmt.FormatCount(maxWindowCount, "hour"))
	}
	return nil
}
