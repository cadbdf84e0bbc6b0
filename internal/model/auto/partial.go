package auto

import (
	"slices"
	"unsafe"

	"github.com/flowsieve/flowsieve/internal/model"
)

// partialHeader is the start of a partial row. The latent vector follows it.
type partialHeader struct {
	cells      rowCells
	prediction model.Prediction
	// anomalyClass is the row's class if it is a density anomaly.
	anomalyClass int32
}

// partialHeaderWidth is the size of a partialHeader in float32 values.
const partialHeaderWidth = int(unsafe.Sizeof(partialHeader{}) / unsafe.Sizeof(float32(0)))

func getPartialHeader(partialRow []float32) *partialHeader {
	return (*partialHeader)(unsafe.Pointer((*[partialHeaderWidth]float32)(partialRow)))
}

// NewPartialScorer implements [model.DensityModel].
func (d *Detector) NewPartialScorer() model.PartialScorer {
	return &partialScorer{scorer: d.newScorer(), width: partialHeaderWidth + d.Novelty.LatentWidth()}
}

type partialScorer struct {
	scorer *scorer
	width  int
	scores model.Scores
}

func (p *partialScorer) Width() int { return p.width }

func (p *partialScorer) ScorePartially(dst, rows []float32) {
	p.scorer.scoreWithoutDensity(&p.scores, rows)
	row := 0
	for block := range slices.Chunk(rows, len(p.scorer.locator.steps)) {
		for _, cells := range p.scorer.locator.locateCells(block) {
			partialRow := dst[row*p.width:][:p.width]
			*getPartialHeader(partialRow) = partialHeader{cells, p.scores.Predictions[row], p.scorer.anomalyClasses[row]}
			copy(partialRow[partialHeaderWidth:], p.scores.LatentRow(row))
			row++
		}
	}
}

func (p *partialScorer) CountRows(partialRows []float32, histograms []*model.CellHistogram) {
	for row := range len(partialRows) / p.width {
		if histogram := model.SelectForRow(histograms, row); histogram != nil {
			histogram.AddRow(getPartialHeader(partialRows[row*p.width:]).cells[:])
		}
	}
}

func (p *partialScorer) Score(dst *model.Scores, partialRows []float32, rowRatios []*model.DensityRatios) {
	latentWidth := p.width - partialHeaderWidth
	dst.Resize(len(partialRows)/p.width, latentWidth, 0)
	for row := range dst.Predictions {
		partialRow := partialRows[row*p.width:][:p.width]
		header := getPartialHeader(partialRow)
		dst.Predictions[row] = header.prediction
		copy(dst.Latent[row*latentWidth:], partialRow[partialHeaderWidth:])
		p.scorer.density.addScore(&dst.Predictions[row], model.SelectForRow(rowRatios, row), &header.cells, header.anomalyClass)
	}
}
