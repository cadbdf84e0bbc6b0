package autoencoder

import (
	"cmp"
	"context"
	"fmt"

	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// MinRows is the minimum baseline size. It leaves enough held-out rows to estimate the error
	// distribution.
	MinRows = 50
	// maxBaselineRows bounds the baseline; more rows do not improve a network of this size.
	maxBaselineRows = 1 << 19
	// The threshold is calibrated on 1/heldOutDivisor of the baseline.
	heldOutDivisor = 4
	// maxCategoryCount is the maximum number of one-hot inputs per column.
	maxCategoryCount = 32
	// Input dropout makes the network learn the dependencies between columns instead of the
	// identity. It helps only in a wide table, where other columns predict a dropped one; on the ten
	// derived flow features it masks the errors of attacks.
	wideTableNoiseRate  = 0.25
	minWideTableColumns = 32
)

// The default schedule trains on about trainingSampleBudget rows in at most maxSteps steps, so
// that training time is independent of the baseline size.
const (
	trainingSampleBudget = 2_000_000
	// untrustedSampleBudget applies when training is part of a scan, where latency matters.
	untrustedSampleBudget = 400_000
	maxEpochs             = 200
	maxSteps              = 8000
	stepsPerEpoch         = 32
	minBatchSize          = 16
	defaultBatchSize      = 128
	learningRate          = 0.004
)

// A detector that has only the reconstruction error needs other settings than one component of
// method auto.
const (
	// With the paper's 29 units the network underfits. The error of rare benign traffic then
	// overlaps that of attacks, by an amount that depends on the seed.
	standaloneHiddenUnits  = 128
	standaloneNoiseRate    = 0.03
	standaloneSampleBudget = 1_000_000
	// Most attack flows have a lower error than the most unusual 1% of benign flows.
	standaloneFPR = 0.05
)

// Method trains a [Detector].
var Method = model.Method{
	Name:       "autoencoder",
	DefaultFPR: standaloneFPR,
	Fit:        fitDetector,
	New:        func() model.Predictor { return new(Detector) },
}

func fitDetector(ctx context.Context, data *table.Table, options model.Options) (model.Predictor, model.Report, error) {
	baseline, err := SelectBaselineRows(data)
	if err != nil {
		return nil, model.Report{}, err
	}
	trainingRows, heldOutRows := SplitHeldOut(baseline, options.Seed)
	trainingTable := data.SelectRows(trainingRows)
	detector, err := Train(ctx, trainingTable, newStandaloneConfig(trainingTable, options))
	if err != nil {
		return nil, model.Report{}, err
	}
	flagged, err := detector.Calibrate(ctx, data.SelectRows(heldOutRows), options.FPR)
	if err != nil {
		return nil, model.Report{}, err
	}
	report := NewReport(len(trainingRows), flagged, options.FPR)
	note, err := detector.describeRecall(ctx, data, options.Seed)
	report.Notes = append(report.Notes, note)
	return detector, report, err
}

// describeRecall returns a note with the detector's recall on the attack rows of data, which it
// was not trained on. A low false-positive rate does not imply a useful recall.
func (d *Detector) describeRecall(ctx context.Context, data *table.Table, seed uint64) (string, error) {
	const (
		maxAttackRows = 20_000
		advice        = "An autoencoder alone needs a high --fpr for a high recall. Method auto does not."
	)
	attacks, _ := table.SampleRows(data.FilterRows(func(label int32) bool { return label > table.Benign }), maxAttackRows, seed)
	if len(attacks) == 0 {
		return advice, nil
	}
	scores, err := model.ScoreAll(ctx, d, data.SelectRows(attacks))
	if err != nil {
		return "", err
	}
	flaggedCount := 0
	for _, prediction := range scores.Predictions {
		if prediction.Alert {
			flaggedCount++
		}
	}
	note := fmt.Sprintf("It flagged %.1f%% of the input's attack rows.", 100*float64(flaggedCount)/float64(len(attacks)))
	if 2*flaggedCount < len(attacks) {
		note += " " + advice
	}
	return note, nil
}

// SelectBaselineRows returns the indices of the baseline rows of data, or a
// [model.TooFewRowsError].
func SelectBaselineRows(data *table.Table) ([]int, error) {
	rows := data.BaselineRows()
	if len(rows) >= MinRows {
		return rows, nil
	}
	if len(rows) == 0 && len(data.Classes) > 1 {
		return nil, fmt.Errorf("%w; if one of the labels, such as %q, means benign, name it with --benign",
			&model.TooFewRowsError{Kind: "benign rows", MinRowCount: MinRows}, data.Classes[1])
	}
	kind := "rows"
	if len(rows) < data.Len() {
		kind = "benign rows"
	}
	return nil, &model.TooFewRowsError{Kind: kind, RowCount: len(rows), MinRowCount: MinRows}
}

// SplitHeldOut splits baseline into training rows and held-out rows for threshold calibration.
func SplitHeldOut(baseline []int, seed uint64) (trainingRows, heldOutRows []int) {
	baseline, _ = table.SampleRows(baseline, maxBaselineRows, seed)
	heldOutRows, trainingRows = table.SampleRows(baseline, len(baseline)/heldOutDivisor, seed+1)
	return trainingRows, heldOutRows
}

// NewReport returns a training report. flagged has one element per held-out row.
func NewReport(trainingRowCount int, flagged []bool, fpr float64) model.Report {
	report := model.Report{RowCount: trainingRowCount}
	report.AddHeldOut(flagged)
	if float64(len(flagged))*fpr < 1 {
		report.Notes = append(report.Notes, fmt.Sprintf(
			"The threshold is an estimate: measuring a false-positive rate of %g requires %.0f baseline rows.",
			fpr, heldOutDivisor/fpr))
	}
	return report
}

// Config holds an autoencoder's architecture and training schedule.
type Config struct {
	HiddenUnits, LatentUnits int
	Scaling                  feature.Scaling
	// MaxCategories is the maximum number of one-hot inputs per column.
	MaxCategories int
	// NoiseRate is the dropout rate applied to the inputs in training.
	NoiseRate float32
	Trainer   nn.Trainer
	// EncoderTable, if set, is used instead of the training rows to fit the encoder.
	EncoderTable *table.Table
}

// DefaultConfig returns the paper's layers with log scaling. The noise rate, batch size and
// epoch count depend on the size of data.
func DefaultConfig(data *table.Table, options model.Options) Config {
	return newConfig(data, options, trainingSampleBudget)
}

// newStandaloneConfig returns the configuration of [Method].
func newStandaloneConfig(data *table.Table, options model.Options) Config {
	config := newConfig(data, options, standaloneSampleBudget)
	config.HiddenUnits = standaloneHiddenUnits
	config.NoiseRate = min(config.NoiseRate, standaloneNoiseRate)
	return config
}

func newConfig(data *table.Table, options model.Options, sampleBudget int) Config {
	rowCount := max(1, data.Len())
	if options.UntrustedBaseline {
		sampleBudget = untrustedSampleBudget
	}
	epochs := cmp.Or(options.Epochs, min(max(sampleBudget/rowCount, 2), maxEpochs))
	batchSize := max(min(rowCount/stepsPerEpoch, defaultBatchSize), minBatchSize, min(rowCount*epochs, sampleBudget)/maxSteps)
	var noiseRate float32
	if data.Schema.Width() >= minWideTableColumns {
		noiseRate = wideTableNoiseRate
	}
	return Config{
		HiddenUnits: 29, LatentUnits: 21, Scaling: feature.LogZScore, MaxCategories: maxCategoryCount, NoiseRate: noiseRate,
		Trainer: nn.Trainer{
			Epochs: epochs, BatchSize: batchSize, LearningRate: learningRate, Anneal: true, Seed: options.Seed,
			Progress: options.NewStepReporter("training the autoencoder"),
		},
	}
}

// Train fits the encoder and the network to every row of data. The threshold is 1, so that a
// score is a sum of squared errors.
func Train(ctx context.Context, data *table.Table, config Config) (*Detector, error) {
	encoder := feature.FitEncoder(cmp.Or(config.EncoderTable, data), config.Scaling, config.MaxCategories)
	width := encoder.Width()
	layers := nn.NewAutoencoderSpecs(width, config.HiddenUnits, config.LatentUnits)
	var trainingOnly []nn.Spec
	if config.NoiseRate > 0 {
		trainingOnly = append(trainingOnly, nn.Dropout(config.NoiseRate))
	}
	network, err := nn.New(nn.NewVectorShape(width), append(trainingOnly, layers...), config.Trainer.Seed)
	if err != nil {
		return nil, err
	}
	if _, err := config.Trainer.Fit(ctx, network, encoder.Encode(nil, data.Values), nn.SquaredError{}); err != nil {
		return nil, err
	}
	description := network.Describe()
	description.Layers = description.Layers[len(trainingOnly):]
	return &Detector{Encoder: encoder, Network: description, Threshold: 1}, nil
}

// Calibrate sets Threshold for the false-positive rate fpr from heldOutTable, and returns the
// result of [model.CrossValidateThreshold].
func (d *Detector) Calibrate(ctx context.Context, heldOutTable *table.Table, fpr float64) ([]bool, error) {
	d.Threshold = 1
	scores, err := model.ScoreAll(ctx, d, heldOutTable)
	if err != nil {
		return nil, err
	}
	sums := scores.Values()
	d.Threshold = max(model.ComputeThreshold(sums, fpr), minThreshold)
	return model.CrossValidateThreshold(sums, fpr), nil
}
