package model

import (
	"context"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Prediction is a model's result for one row.
type Prediction struct {
	// Score is finite, higher for a more suspicious row, and does not saturate.
	Score float32 `column:"Score"`
	// DensityRatio is a lower bound on the ratio of observed to expected rows in the row's cells, or
	// 0 if it was not computed or not elevated.
	DensityRatio float32 `column:"Crowding"`
	// Class is an index into the model's Classes, or UnknownClass.
	Class int32 `column:"Class"`
	Alert bool  `column:"Alert"`
	// Novel and DensityAnomaly are an unsupervised detector's reasons for an alert: a high
	// reconstruction error, or far more similar rows than the baseline predicts.
	Novel          bool `column:"Novel"`
	DensityAnomaly bool `column:"Surge"`
}

// Scores holds the results for a batch of rows. The zero value is ready to use, and its buffers
// are reused.
type Scores struct {
	Predictions []Prediction
	// Latent holds a vector per row, or is empty if the method has none.
	Latent []float32
	// Logits holds a classifier's unnormalised log-probability per row and class, or is empty.
	Logits []float32
}

// Resize sets the lengths for rowCount rows, each with latentWidth latent values and logitCount
// logits. The contents are undefined.
func (s *Scores) Resize(rowCount, latentWidth, logitCount int) {
	s.Predictions = slices.Grow(s.Predictions[:0], rowCount)[:rowCount]
	s.Latent = slices.Grow(s.Latent[:0], rowCount*latentWidth)[:rowCount*latentWidth]
	s.Logits = slices.Grow(s.Logits[:0], rowCount*logitCount)[:rowCount*logitCount]
}

// Values returns a copy of each row's score.
func (s *Scores) Values() []float32 {
	values := make([]float32, len(s.Predictions))
	for i, prediction := range s.Predictions {
		values[i] = prediction.Score
	}
	return values
}

// LatentWidth is the length of a row's latent vector.
func (s *Scores) LatentWidth() int { return len(s.Latent) / max(1, len(s.Predictions)) }

// LatentRow returns the latent vector of row.
func (s *Scores) LatentRow(row int) []float32 {
	width := s.LatentWidth()
	return s.Latent[row*width:][:width]
}

// Classify sets every prediction from the Logits of two or more classes. Class is the most
// probable class, and Score is the log-odds of an attack.
func (s *Scores) Classify() {
	classCount := len(s.Logits) / max(1, len(s.Predictions))
	for i := range s.Predictions {
		logits := s.Logits[i*classCount:][:classCount]
		attackClass := 1
		for class := 2; class < classCount; class++ {
			if logits[class] > logits[attackClass] {
				attackClass = class
			}
		}
		prediction := Prediction{Score: logits[attackClass] - logits[table.Benign]}
		if prediction.Score > 0 {
			prediction.Class = int32(attackClass)
			prediction.Alert = true
		}
		if classCount > 2 {
			var sum float64
			for _, logit := range logits[1:] {
				sum += math.Exp(float64(logit - logits[attackClass]))
			}
			prediction.Score += float32(math.Log(sum))
		}
		s.Predictions[i] = prediction
	}
}

// scoringChunkRows is the number of rows per parallel scoring task.
const scoringChunkRows = 4096

// ScoreTable scores data on all cores. Density ratios are computed per window, or over the whole
// table if it has no windows.
func (m *Model) ScoreTable(ctx context.Context, data *table.Table) (*Scores, error) {
	columns, err := feature.LocateColumns(m.Schema, data.Schema)
	if err != nil {
		return nil, err
	}
	return ScoreAll(ctx, m.Predictor, data.SelectColumns(columns))
}

// ScoreAll is [Model.ScoreTable] for a table that has exactly the predictor's columns.
func ScoreAll(ctx context.Context, predictor Predictor, data *table.Table) (*Scores, error) {
	var rowRatios []*DensityRatios
	if densityModel, ok := predictor.(DensityModel); ok {
		rowRatios = computeRowDensityRatios(densityModel, data)
	}
	width := data.Schema.Width()
	scorers := make([]Scorer, parallel.WorkerCount())
	parts := make([]Scores, (data.Len()+scoringChunkRows-1)/scoringChunkRows)
	err := parallel.ForChunks(ctx, data.Len(), scoringChunkRows, func(worker, start, end int) {
		if scorers[worker] == nil {
			scorers[worker] = predictor.NewScorer()
		}
		scorers[worker].Score(&parts[start/scoringChunkRows], data.Values[start*width:end*width], SliceForRows(rowRatios, start, end))
	})
	if err != nil {
		return nil, err
	}
	mergedScores := new(Scores)
	for _, part := range parts {
		mergedScores.Predictions = append(mergedScores.Predictions, part.Predictions...)
		mergedScores.Latent = append(mergedScores.Latent, part.Latent...)
		mergedScores.Logits = append(mergedScores.Logits, part.Logits...)
	}
	return mergedScores, nil
}

// computeRowDensityRatios returns the density ratios of each row's window.
func computeRowDensityRatios(densityModel DensityModel, data *table.Table) []*DensityRatios {
	histogramsByWindow := make(map[int64]*CellHistogram)
	rowHistograms := make([]*CellHistogram, data.Len())
	for row := range rowHistograms {
		window := data.Window(row)
		if histogramsByWindow[window] == nil {
			histogramsByWindow[window] = new(CellHistogram)
		}
		rowHistograms[row] = histogramsByWindow[window]
	}
	densityModel.NewCellCounter().CountRows(data.Values, rowHistograms)
	ratiosByHistogram := make(map[*CellHistogram]*DensityRatios)
	for _, histogram := range histogramsByWindow {
		ratiosByHistogram[histogram] = densityModel.ComputeDensityRatios(histogram)
	}
	rowRatios := make([]*DensityRatios, len(rowHistograms))
	for row, histogram := range rowHistograms {
		rowRatios[row] = ratiosByHistogram[histogram]
	}
	return rowRatios
}
