package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/ml/cluster"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
)

// ScanOptions configures [Scan].
type ScanOptions struct {
	Network
	// Model scores the flows. If it is nil, one is trained with the Training options, on Baseline
	// or, if that has no paths, on the input itself.
	Model    *model.Model
	Baseline Input
	Training model.Options
	// Density, if it is not zero, selects DBSCAN instead of adaptive clustering.
	Density cluster.DensityParams
	// Rules may be nil.
	Rules *suppress.Rules
	// Signatures holds the threat lists and detection rules, or is nil.
	Signatures *signature.Set

	// Map enables [incident.Result.Map].
	Map bool
	// Command, if set, formats [incident.Incident.Command].
	Command func(host netip.Addr) string
	// Evidence, if set, receives every flow of every incident. The flows' strings are added to
	// EvidenceNames.
	Evidence      func(*incident.Incident, *flow.Flow) error
	EvidenceNames *flow.Names
}

// Scan finds the incidents in an input. If only some files could not be read, it returns both
// the result for the others and a [ReadError].
func Scan(ctx context.Context, in Input, options ScanOptions) (*incident.Result, error) {
	s := &scan{Run: stage.NewRun(), ScanOptions: options, result: &incident.Result{Inputs: in.Paths}}
	defer s.Close()
	s.Names = cmp.Or(options.EvidenceNames, s.Names)
	var err error
	s.input, err = s.Load(ctx, in)
	if err != nil {
		return nil, err
	}
	failure := s.input.CheckComplete()
	if failure != nil && s.input.Flows.Len() == 0 {
		return nil, failure
	}
	s.addReadResults()
	if err := s.addContextFeatures(ctx, s.input); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{s.detectBehaviors, s.trainOnInput, s.attributeFlows, s.matchSignatures} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return s.result, failure
}

// scan is the state of one Scan.
type scan struct {
	*stage.Run
	ScanOptions
	input     *stage.SpooledInput
	behaviors *detect.Result
	// trustedBaseline is set if the model was not trained on the input.
	trustedBaseline bool
	memory          signature.Memory
	result          *incident.Result
}

func (s *scan) addWarning(format string, args ...any) {
	s.result.Limits = append(s.result.Limits, fmt.Sprintf(format, args...))
}

func (s *scan) addReadResults() {
	s.result.Files, s.result.Flows = len(s.input.ReadResults), s.input.Flows.Len()
	failed := 0
	for i := range s.input.ReadResults {
		readResult := &s.input.ReadResults[i]
		s.result.Records += int64(readResult.Records)
		s.result.Skipped += int64(readResult.MalformedCount)
		if readResult.Err != nil {
			failed++
		}
	}
	if s.input.DuplicateCount > 0 {
		s.addWarning("Several sources logged the same traffic, and it was counted once: %s omitted.",
			textfmt.FormatCount(s.input.DuplicateCount, "duplicate flow"))
	}
	if s.input.DroppedNameCount > 0 || s.Names.Domains.IsFull() {
		s.addWarning("The input has more DNS, TLS and HTTP names than the limit, so some flows have no domain.")
	}
	if s.result.Flows == 0 && s.input.Flows.HasNameRecords() {
		s.addWarning("The input has names but no flows, so only DNS queries were evaluated: add the flow logs.")
	}
	if failed > 0 {
		s.addWarning("%s could not be read completely.", textfmt.FormatCount(failed, "file"))
	}
}

func (s *scan) detectBehaviors(ctx context.Context) (err error) {
	settings := s.BuildDetectOptions(s.Network)
	switch {
	case s.Model != nil:
		settings.Baseline, err = s.useModel()
	case len(s.Baseline.Paths) > 0:
		settings.Baseline, err = s.trainOnBaseline(ctx)
	}
	if err != nil {
		return err
	}
	s.behaviors, err = detect.Run(ctx, s.input.Flows, settings)
	if err != nil {
		return err
	}
	err = s.addClockWarnings()
	s.result.Limits = append(s.result.Limits, s.behaviors.Warnings...)
	s.result.Home = s.behaviors.Home
	return err
}

// isMatched reports whether f matches one of the behavior findings.
func isMatched(behaviors *detect.Result, f *flow.Flow) bool {
	_, isMatched := behaviors.MatchFlow(f)
	return isMatched
}
