package rbf

import (
	"context"
	"errors"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/ml/kernel"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// targetOutput is the regression target for a row's class, against 0 for the others. It does not
	// affect predictions; this value scales the outputs like logits.
	targetOutput = 6
	// shardCount is the number of partial sums, which are computed in parallel and added in order.
	shardCount = 16
	// Adding and subtracting roundingOffset rounds much smaller values to zero. Their products would
	// be denormal, which is slow on many CPUs.
	roundingOffset = 0x1p-24
)

// solveOutputLayer sets the output layer by weighted least squares. It solves the normal
// equations, whose size is independent of the row count.
func (n *Network) solveOutputLayer(ctx context.Context, data *table.Table, costs []float32) error {
	unitCount := len(n.Betas)
	classCount := len(costs)
	termCount := unitCount + 1 // the last is the bias
	shardRows := max((data.Len()+shardCount-1)/shardCount, blockRowCount)
	partialSums := make([]*mat.Dense, (data.Len()+shardRows-1)/shardRows)
	if err := parallel.ForChunks(ctx, data.Len(), shardRows, func(_, start, end int) {
		partialSums[start/shardRows] = n.buildNormalEquations(ctx, data, costs, start, end)
	}); err != nil {
		return err
	}
	sum := partialSums[0]
	for _, partialSum := range partialSums[1:] {
		sum.Add(sum, partialSum)
	}
	solution, err := solveRidge(sum)
	if err != nil {
		return err
	}
	parameters := make([]float32, termCount*classCount)
	for i := range parameters {
		parameters[i] = float32(solution.At(i/classCount, i%classCount))
	}
	n.Weights = parameters[:unitCount*classCount]
	n.Bias = parameters[unitCount*classCount:]
	return nil
}

// solveRidge returns X in (G + ridge)·X = B, given equations = [G B]. Overlapping units make G
// nearly singular, and rounding can make it indefinite, so the ridge is ridgeFactor times the
// first value at which Cholesky factorisation succeeds.
func solveRidge(equations *mat.Dense) (*mat.Dense, error) {
	const minRidge, ridgeFactor = 2e-6, 4
	termCount, columns := equations.Dims()
	var cholesky mat.Cholesky
	factorize := func(ridge float64) bool {
		gram := mat.NewSymDense(termCount, nil)
		for i := range termCount {
			for j := i; j < termCount; j++ {
				gram.SetSym(i, j, equations.At(i, j))
			}
			gram.SetSym(i, i, gram.At(i, i)+ridge*(1+gram.At(i, i)))
		}
		return cholesky.Factorize(gram)
	}
	for ridge := minRidge; ridge < 1; ridge *= ridgeFactor {
		var solution mat.Dense
		if factorize(ridge) && factorize(ridge*ridgeFactor) &&
			cholesky.SolveTo(&solution, equations.Slice(0, termCount, termCount, columns)) == nil {
			return &solution, nil
		}
	}
	return nil, errors.New("the network's output weights have no solution")
}

// buildNormalEquations returns Aᵀ·[A Y] for rows start to end-1. A row of A is the hidden
// units followed by 1, a row of Y is the targets, and both are weighted by the square root of
// the row's cost. Each block's product is float32, and their sum is float64.
func (n *Network) buildNormalEquations(ctx context.Context, data *table.Table, costs []float32, start, end int) *mat.Dense {
	hiddenLayer := n.newHiddenLayer()
	width := data.Schema.Width()
	termCount := len(n.Betas) + 1
	columns := termCount + len(costs)
	buffer := make([]float32, blockRowCount*columns)
	product := kernel.NewMatrix(make([]float32, termCount*columns), termCount, columns)
	sum := make([]float64, len(product.Data))
	for ; start < end && ctx.Err() == nil; start += blockRowCount {
		labels := data.Labels[start:min(start+blockRowCount, end)]
		units := hiddenLayer.computeActivations(data.Values[start*width:][:len(labels)*width])
		block := kernel.NewMatrix(buffer, len(labels), columns)
		for i, label := range labels {
			row := block.Row(i)
			weight := float32(math.Sqrt(float64(costs[label])))
			for j, unit := range units.Row(i) {
				row[j] = weight * (unit + roundingOffset - roundingOffset)
			}
			clear(row[termCount:])
			row[termCount-1], row[termCount+int(label)] = weight, weight*targetOutput
		}
		kernel.MulTransposed(product, block.Columns(0, termCount), block, kernel.FusedOps{})
		for i, value := range product.Data {
			sum[i] += float64(value)
		}
	}
	return mat.NewDense(termCount, columns, sum)
}
