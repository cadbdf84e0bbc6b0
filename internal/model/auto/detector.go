// Package auto implements the default detector. It combines two unsupervised scores, and a
// classifier if the training data has attack labels.
//
// The novelty score is an autoencoder's reconstruction error. The density score measures how
// many more similar rows a window has than the baseline predicts: attack flows are rarely
// outliers, but usually occur in large numbers. User output calls a density anomaly a "surge".
package auto

import (
	"errors"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/autoencoder"
)

// Detector is a trained model of method auto. Each component score is scaled so that its
// threshold is 1, and a row's score is their maximum.
type Detector struct {
	Novelty autoencoder.Detector `cbor:"Novelty"`
	Grids   Grids                `cbor:"Grids"`
	Density DensityBaseline      `cbor:"Surge"`
	// Supervised is nil if the training data had no attack labels.
	Supervised *SupervisedStage `cbor:"Known"`
}

// Validate implements [model.Predictor].
func (d *Detector) Validate(width, classCount int) error {
	if d.Supervised != nil {
		if err := d.Supervised.validate(width, classCount); err != nil {
			return err
		}
	}
	return errors.Join(d.Novelty.Validate(width, classCount), d.Grids.validate(width), d.Density.validate())
}

// NewCellCounter implements [model.DensityModel].
func (d *Detector) NewCellCounter() model.CellCounter { return d.Grids.newCellLocator() }

// ComputeDensityRatios implements [model.DensityModel].
func (d *Detector) ComputeDensityRatios(histogram *model.CellHistogram) *model.DensityRatios {
	return d.Density.computeDensityRatios(histogram)
}

// NewScorer implements [model.Predictor].
func (d *Detector) NewScorer() model.Scorer { return d.newScorer() }

func (d *Detector) newScorer() *scorer {
	result := &scorer{novelty: d.Novelty.NewScorer(), locator: d.Grids.newCellLocator(), density: &d.Density}
	if d.Supervised != nil {
		result.supervised = &supervisedScorer{Scorer: d.Supervised.Classifier.NewScorer(), threshold: d.Supervised.Threshold}
	}
	return result
}

type scorer struct {
	novelty    model.Scorer
	locator    *cellLocator
	density    *DensityBaseline
	supervised *supervisedScorer
	// anomalyClasses holds the class that each row has if it is a density anomaly.
	anomalyClasses []int32
}

func (s *scorer) Score(dst *model.Scores, rows []float32, rowRatios []*model.DensityRatios) {
	s.scoreWithoutDensity(dst, rows)
	s.addDensityScores(dst.Predictions, rows, rowRatios)
}

// scoreWithoutDensity sets dst to the novelty and classifier scores, and sets anomalyClasses.
func (s *scorer) scoreWithoutDensity(dst *model.Scores, rows []float32) {
	s.novelty.Score(dst, rows, nil)
	s.anomalyClasses = s.anomalyClasses[:0]
	for i := range dst.Predictions {
		dst.Predictions[i].Score = compressNoveltyScore(dst.Predictions[i].Score)
		s.anomalyClasses = append(s.anomalyClasses, model.UnknownClass)
	}
	if s.supervised != nil {
		s.supervised.addClassifierScores(dst.Predictions, s.anomalyClasses, rows)
	}
}

// doublingsPerScoreUnit is the number of doublings of the reconstruction error, above its
// threshold, that add 1 to the score. Benign errors are heavy-tailed, so only an extreme outlier
// should rank above a clear density anomaly.
const doublingsPerScoreUnit = 16

// compressNoveltyScore maps the autoencoder's score to the scale of the density score.
func compressNoveltyScore(score float32) float32 {
	if score <= 1 {
		return float32(math.Sqrt(float64(score)))
	}
	return max(float32(1+math.Log2(float64(score))/doublingsPerScoreUnit), math.Nextafter32(1, 2))
}

func (s *scorer) addDensityScores(predictions []model.Prediction, rows []float32, rowRatios []*model.DensityRatios) {
	width := len(s.locator.Shift)
	for start := 0; start < len(predictions); start += blockRowCount {
		end := min(start+blockRowCount, len(predictions))
		rowRatios := model.SliceForRows(rowRatios, start, end)
		if !slices.ContainsFunc(rowRatios, func(ratios *model.DensityRatios) bool { return ratios != nil }) {
			continue
		}
		cells := s.locator.locateCells(rows[start*width : end*width])
		for i := range cells {
			s.density.addScore(&predictions[start+i], model.SelectForRow(rowRatios, i), &cells[i], s.anomalyClasses[start+i])
		}
	}
}

// addScore merges the density score of a row into its prediction. ratios may be nil.
func (s *DensityBaseline) addScore(prediction *model.Prediction, ratios *model.DensityRatios, cells *rowCells, anomalyClass int32) {
	if ratios == nil {
		return
	}
	densityScore := s.scoreCells(ratios, cells)
	if densityScore == 0 {
		return
	}
	prediction.Score = max(prediction.Score, densityScore)
	prediction.DensityRatio = computeMeanDensityRatio(&ratios.Levels, cells)
	if densityScore > 1 {
		prediction.Alert = true
		prediction.DensityAnomaly = true
		prediction.Class = anomalyClass
	}
}
