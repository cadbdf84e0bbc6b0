package auto

import (
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/autoencoder"
	"github.com/flowsieve/flowsieve/internal/model/forest"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// maxBaselineRows bounds the baseline; more rows do not improve the grid counts.
	maxBaselineRows = 1 << 20
	// maxClassRows bounds the rows per attack class, and so the memory used.
	maxClassRows = 1 << 17
)

// The report warns of drift if the achieved FPR exceeds driftFactor times the target, with more
// than minDriftRows rows flagged.
const (
	driftFactor  = 3
	minDriftRows = 5
)

// Method trains a [Detector]. Options.Epochs applies to the autoencoder.
var Method = model.Method{
	Name:     "auto",
	Balances: forest.Method.Balances,
	Fit:      fitDetector,
	New:      func() model.Predictor { return new(Detector) },
}

func fitDetector(ctx context.Context, data *table.Table, options model.Options) (model.Predictor, model.Report, error) {
	baselineRows, err := autoencoder.SelectBaselineRows(data)
	if err != nil {
		return nil, model.Report{}, err
	}
	rows, _ := table.SampleRows(baselineRows, maxBaselineRows, options.Seed)
	benignTable := data.SelectRows(rows)

	attackRows := slices.DeleteFunc(data.Undersample(maxClassRows, options.Seed), func(row int) bool {
		return data.Label(row) <= table.Benign
	})
	// The novelty score gets half of the target FPR, and the other components share the remainder. In
	// a window with a large density anomaly, the benign rows that resemble it get a further FPR.
	noveltyFPR := options.FPR / 2
	otherFPR := options.FPR / 2
	if len(attackRows) > 0 {
		otherFPR /= 2
	}

	detector := new(Detector)
	isDensityAnomaly, err := detector.fitDensity(ctx, benignTable, otherFPR, options)
	if err != nil {
		return nil, model.Report{}, err
	}
	// Correct for sampling, because scored windows are counted in full.
	inputToTableRatio := max(1, float32(options.InputRowCount)/float32(data.Len()))
	detector.Density.WindowFraction *= float32(len(baselineRows)) / float32(len(rows)) * inputToTableRatio

	eligibleRows := selectTrainingRows(isDensityAnomaly, options.UntrustedBaseline)
	trainingRows, heldOutRows := autoencoder.SplitHeldOut(eligibleRows, options.Seed)
	trainingTable := benignTable.SelectRows(trainingRows)
	heldOutTable := benignTable.SelectRows(heldOutRows)
	novelty, err := autoencoder.Train(ctx, trainingTable, autoencoder.DefaultConfig(trainingTable, options))
	if err != nil {
		return nil, model.Report{}, err
	}
	flagged, err := novelty.Calibrate(ctx, heldOutTable, noveltyFPR)
	if err != nil {
		return nil, model.Report{}, err
	}
	detector.Novelty = *novelty
	for i, row := range heldOutRows {
		flagged[i] = flagged[i] || isDensityAnomaly[row]
	}
	if len(attackRows) > 0 {
		labelledTable := concatBenignAndAttacks(trainingTable, data.SelectRows(attackRows))
		detector.Supervised, err = trainSupervisedStage(ctx, labelledTable, options)
		if err == nil {
			err = detector.Supervised.calibrateThreshold(ctx, heldOutTable, otherFPR, flagged)
		}
		if err != nil {
			return nil, model.Report{}, err
		}
	}
	report := autoencoder.NewReport(len(trainingRows)+len(attackRows), flagged, options.FPR)
	if report.FlaggedCount > minDriftRows && report.AchievedFPR() > driftFactor*options.FPR {
		report.Notes = append(report.Notes, "Traffic drifts within the baseline, which raised the achieved false-positive rate. "+
			"Later traffic may drift as much; train on a longer baseline.")
	}
	return detector, report, nil
}

// fitDensity fits d.Grids and d.Density, and returns which rows of benignTable are density
// anomalies.
func (d *Detector) fitDensity(
	ctx context.Context, benignTable *table.Table, fpr float64, options model.Options,
) (isDensityAnomaly []bool, err error) {
	d.Grids = newGrids(benignTable, options.Seed)
	cellBaseline := newBaseline(benignTable, &d.Grids)
	if options.UntrustedBaseline {
		d.Density, isDensityAnomaly, err = cellBaseline.fitUntrusted(ctx)
	} else {
		d.Density, isDensityAnomaly, err = cellBaseline.fitTrusted(ctx, fpr)
	}
	d.Density.FPR = options.FPR
	eligibleRows := selectTrainingRows(isDensityAnomaly, options.UntrustedBaseline)
	d.Density.CalibrationCells = cellBaseline.sampleCalibrationCells(eligibleRows, options.Seed)
	return isDensityAnomaly, err
}

// selectTrainingRows returns the indices of the rows to train on. If untrusted is set, it
// excludes density anomalies, unless fewer than autoencoder.MinRows rows would remain.
func selectTrainingRows(isDensityAnomaly []bool, isUntrusted bool) []int {
	var rows []int
	for row, isAnomalous := range isDensityAnomaly {
		if !isAnomalous || !isUntrusted {
			rows = append(rows, row)
		}
	}
	if isUntrusted && len(rows) < autoencoder.MinRows {
		return selectTrainingRows(isDensityAnomaly, false)
	}
	return rows
}
