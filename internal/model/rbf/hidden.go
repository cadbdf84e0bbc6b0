package rbf

import (
	"context"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/cluster"
	"github.com/flowsieve/flowsieve/internal/ml/kernel"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// maxSampleRows bounds the rows used to fit the centres or to tune β.
	maxSampleRows = 1 << 15
	// A tuned network has at least minRowsPerCentre rows per centre, to prevent overfitting.
	minRowsPerCentre = 4
	// Tuning evaluates the paper's β and then up to betaStepCount smaller values, each divided by
	// betaStepDivisor.
	betaStepCount, betaStepDivisor = 3, 4
	heldOutFraction                = 0.25
	// The outlier distance is outlierMargin times the squared distance that the fraction outlierRate
	// of the training rows exceeds. The margin allows for the centres being fitted to those rows.
	outlierRate, outlierMargin = 1e-4, 1.5
	// minOutlierDistance applies if every training row is a centre. It is a tenth of one column's
	// range, squared.
	minOutlierDistance = 0.01
)

// fitHiddenLayer sets the Centres and Betas of network.
func (c Config) fitHiddenLayer(ctx context.Context, network *Network, data *table.Table, costs []float32, seed uint64) error {
	rows, _ := table.SampleRows(data.FilterRows(func(int32) bool { return true }), maxSampleRows, seed)
	sample := data.SelectRows(rows)
	if !c.Tuned {
		return network.fitCentres(ctx, sample, c.MaxCentres, seed)
	}
	centreCount := min(c.MaxCentres, max(data.Len()/minRowsPerCentre, 2*len(data.Classes)))
	balancedSample := data.SelectRows(data.Undersample(maxSampleRows/len(data.Classes), seed))
	if err := network.fitCentres(ctx, balancedSample, centreCount, seed); err != nil {
		return err
	}
	trainingRows, heldOutRows := sample.Split(heldOutFraction, seed)
	return network.tuneBeta(ctx, sample.SelectRows(trainingRows), sample.SelectRows(heldOutRows), costs)
}

// fitCentres sets the hidden layer by k-means, with the paper's β = √(2K)/Dmax, where Dmax is
// the largest distance between the K centres.
func (n *Network) fitCentres(ctx context.Context, data *table.Table, centreCount int, seed uint64) (err error) {
	width := n.Encoder.Width()
	n.Centres, err = cluster.KMeans(ctx, n.Encoder.Encode(nil, data.Values), width, centreCount, seed)
	if err != nil {
		return err
	}
	centres := kernel.NewPoints(n.Centres.Points, width)
	distances := make([]float32, n.Centres.Len())
	var maxSquaredDistance float32
	for centre := range slices.Chunk(n.Centres.Points, width) {
		centres.SquaredDistances(distances, centre)
		maxSquaredDistance = max(maxSquaredDistance, slices.Max(distances))
	}
	beta := 1.0 // used if all centres coincide
	if maxSquaredDistance > 1e-12 {
		beta = math.Sqrt(2 * float64(len(distances)) / float64(maxSquaredDistance))
	}
	n.Betas = slices.Repeat([]float32{float32(beta)}, len(distances))
	return nil
}

// calibrateOutlierDistance sets OutlierDistance from a sample of data.
func (n *Network) calibrateOutlierDistance(data *table.Table, seed uint64) {
	rows, _ := table.SampleRows(data.FilterRows(func(int32) bool { return true }), maxSampleRows, seed)
	hiddenLayer := n.newHiddenLayer()
	var distances []float32
	for block := range slices.Chunk(data.SelectRows(rows).Values, blockRowCount*data.Schema.Width()) {
		hiddenLayer.computeActivations(block)
		distances = append(distances, hiddenLayer.minDistances...)
	}
	n.OutlierDistance = max(outlierMargin*model.ComputeThreshold(distances, outlierRate), minOutlierDistance)
}

// tuneBeta decreases β while that decreases the misclassification cost on heldOutTable.
func (n *Network) tuneBeta(ctx context.Context, trainingTable, heldOutTable *table.Table, costs []float32) error {
	trial := *n
	minCost := math.Inf(1)
	for range 1 + betaStepCount {
		if err := trial.solveOutputLayer(ctx, trainingTable, costs); err != nil {
			return err
		}
		scores, err := model.ScoreAll(ctx, &trial, heldOutTable)
		if err != nil {
			return err
		}
		cost := 0.0
		for i, prediction := range scores.Predictions {
			if prediction.Class != heldOutTable.Labels[i] {
				cost += float64(costs[heldOutTable.Labels[i]])
			}
		}
		if cost >= minCost {
			break
		}
		n.Betas = trial.Betas
		minCost = cost
		trial.Betas = slices.Repeat([]float32{n.Betas[0] / betaStepDivisor}, len(n.Betas))
	}
	return nil
}
