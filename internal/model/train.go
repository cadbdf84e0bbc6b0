package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/table"
)

// DefaultFPR is the default target false-positive rate.
const DefaultFPR = 0.001

// DefaultSeed is the default random seed.
const DefaultSeed = 1

// MaxClasses bounds the distinct labels of a training set. A column with more values is an
// identifier or a measurement, not a label.
const MaxClasses = 256

const (
	// maxCost keeps weighted sums well within a float32's precision.
	maxCost = 10_000
	// maxCentreCount bounds the least-squares solve, whose time is cubic in the centre count.
	maxCentreCount = 2048
)

// Options configures training. The zero value selects each method's defaults.
type Options struct {
	Method string
	// FPR is the target false-positive rate. If it is zero, a detector uses its default and a
	// classifier predicts the most probable class.
	FPR    float64
	Epochs int
	Seed   uint64
	// Columns, if set, names the only features to use. FeatureCount, if set, is the number of
	// features that the method selects.
	Columns      []string
	FeatureCount int
	// UseContextFeatures adds the features of each flow's edge and of its client's hour. The
	// pipeline computes them, so methods do not read it.
	UseContextFeatures bool
	// TrialBudget is the maximum number of trials in a search.
	TrialBudget int
	Balance     Balance
	// Costs multiplies the loss of the rows of each named class.
	Costs map[string]float64
	// CentreCount is the maximum number of hidden units of a radial basis function network.
	CentreCount int
	Labelling   table.LabelMapping
	// UntrustedBaseline means that the training data is the traffic to be scored, and may contain
	// attacks. Bursts that occur in only a few windows are then excluded from the baseline.
	UntrustedBaseline bool
	// InputRowCount is the size of the input that the table is a uniform sample of, or 0 if the
	// table is complete. It scales the expected row count per window.
	InputRowCount int64
	// Progress, if set, is called from one goroutine at a time.
	Progress func(Progress)
}

// Balance is a strategy for class imbalance.
type Balance string

// The balancing strategies. The empty string selects the method's default.
const (
	Unbalanced  Balance = "none"
	Undersample Balance = "undersample"
	SMOTE       Balance = "smote"
	ClassCosts  Balance = "costs"
	Bagging     Balance = "bagging"
)

// Progress is the state of a training stage. Loss is 0 for a stage that has none.
type Progress struct {
	Stage            string
	Completed, Total int
	Loss             float64
}

// ReportProgress calls o.Progress, if it is set.
func (o *Options) ReportProgress(progress Progress) {
	if o.Progress != nil {
		o.Progress(progress)
	}
}

// NewStepReporter returns a callback for [nn.Trainer] that reports its steps as the progress of
// stage.
func (o *Options) NewStepReporter(stage string) func(nn.Progress) {
	return func(progress nn.Progress) {
		o.ReportProgress(Progress{Stage: stage, Completed: progress.Step, Total: progress.TotalSteps, Loss: progress.Loss})
	}
}

// Method is a training algorithm. Its functions receive a table in the form of
// [table.Table.BenignFirst], which they must not modify. An unsupervised method always receives
// a non-zero Options.FPR.
type Method struct {
	Name string
	// Supervised methods receive only labelled rows, of at least two classes, and fit a
	// [Classifier].
	Supervised bool
	// DefaultFPR, if set, replaces the constant of that name for an unsupervised method.
	DefaultFPR float64
	// Balances lists the values of Options.Balance that the method supports.
	Balances []Balance
	// Select, if set, returns the indices of the columns to keep. It is not called if
	// Options.Columns is set.
	Select func(ctx context.Context, data *table.Table, options Options) ([]int, error)
	// Fit trains on a table that has only the selected columns.
	Fit func(ctx context.Context, data *table.Table, options Options) (Predictor, Report, error)
	// New returns an empty predictor to decode a model file into.
	New func() Predictor
}

func (m Method) String() string { return m.Name }

// TooFewRowsError means that the input has fewer rows than training requires.
type TooFewRowsError struct {
	// Kind describes the rows counted, such as "benign rows".
	Kind                  string
	RowCount, MinRowCount int
}

func (e *TooFewRowsError) Error() string {
	return fmt.Sprintf("too few %s to learn from: the input has %d, and at least %d are needed", e.Kind, e.RowCount, e.MinRowCount)
}

// Train fits a model to data, whose rows are in time order or input order. The same data and
// options give the same model for any core count.
func (m Method) Train(ctx context.Context, data *table.Table, options Options) (*Model, error) {
	fit := m.Fit
	if !m.Supervised {
		options.FPR = cmp.Or(options.FPR, m.DefaultFPR, DefaultFPR)
	} else if options.FPR > 0 {
		fit = m.fitWithTargetFPR
	}
	if err := m.ValidateOptions(options); err != nil {
		return nil, err
	}
	unmatchedLabels := slices.DeleteFunc(slices.Clone(options.Labelling.BenignLabels), func(benign string) bool {
		return slices.ContainsFunc(data.Classes, func(label string) bool { return table.EqualLabels(benign, label) })
	})
	data, notes, err := m.prepareTable(ctx, data.Relabel(options.Labelling.ClassName).NormalizeClasses(), options)
	if err != nil {
		return nil, err
	}
	predictor, report, err := fit(ctx, data, options)
	if err != nil {
		return nil, err
	}
	for _, label := range unmatchedLabels {
		notes = append(notes, fmt.Sprintf("No row has the label %q that --benign names: check its spelling.", label))
	}
	report.Notes = append(notes, report.Notes...)
	return &Model{Predictor: predictor, Header: Header{
		Method:    m.Name,
		Schema:    data.Schema,
		Classes:   data.Classes,
		Labelling: options.Labelling,
		FPR:       options.FPR,
		Seed:      options.Seed,
		Report:    report, Profile: newProfile(data),
	}}, nil
}

// ValidateOptions returns an error if options are invalid for the method, so that a command can
// fail before it reads its input.
func (m Method) ValidateOptions(options Options) error {
	for class, cost := range options.Costs {
		if !(cost >= 1.0/maxCost && cost <= maxCost) {
			return fmt.Errorf("the cost of class %q is %g, and must be from %g to %d", class, cost, 1.0/maxCost, maxCost)
		}
	}
	switch {
	case !(options.FPR >= 0 && options.FPR < 1):
		return fmt.Errorf("the false-positive rate must be between 0 and 1, such as 0.001, not %g", options.FPR)
	case options.Epochs < 0 || options.FeatureCount < 0 || options.TrialBudget < 0:
		return errors.New("epochs, features and budget cannot be negative")
	case options.CentreCount < 0 || options.CentreCount > maxCentreCount:
		return fmt.Errorf("the number of centres must be from 1 to %d", maxCentreCount)
	case len(options.Costs) > 0 && !slices.Contains(m.Balances, ClassCosts):
		return fmt.Errorf("method %s does not support class costs", m.Name)
	case options.FeatureCount > 0 && m.Select == nil:
		return fmt.Errorf("method %s does not choose features by number: name the columns instead", m.Name)
	case options.Balance != "" && options.Balance != Unbalanced && !slices.Contains(m.Balances, options.Balance):
		return fmt.Errorf("method %s cannot balance by %q: supported values are %v",
			m.Name, options.Balance, append([]Balance{Unbalanced}, m.Balances...))
	}
	return options.Labelling.Grouping.Validate()
}
