package main

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/ml/kernel"
	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/ml/tree"
)

// rowWidth is the feature count of a CICFlowMeter table.
const rowWidth = 78

// workloads are small, because QEMU logs a line for each instruction. Only the function that prepare
// returns is counted.
var workloads = []struct {
	name    string
	prepare func() (run func(), err error)
}{
	{"Splitting a line of 78 numbers", func() (func(), error) {
		row, line := splitNumbers()
		return func() { row.Split(line, ',') }, nil
	}},
	{"Parsing those numbers", func() (func(), error) {
		row, _ := splitNumbers()
		values := make([]float32, rowWidth)
		columns := make([]int32, rowWidth)
		for i := range columns {
			columns[i] = int32(i)
		}
		parse := func() { row.ParseFloats(values, columns, '.') }
		parse() // allocates the row's scratch space
		return parse, nil
	}},
	{"Parsing an IPv4 address", func() (func(), error) {
		text := slices.Grow([]byte("10.119.4.248"), cell.Padding)
		var address flow.Addr
		return func() { cell.ParseAddr(&address, text) }, nil
	}},
	{"Logarithmic scaling of 12 rows", func() (func(), error) {
		rows := generateValues(12 * rowWidth)
		factors := generateValues(rowWidth)
		return func() { kernel.LogScale(rows, rows, factors, factors, factors) }, nil
	}},
	{"Autoencoder on 12 rows", func() (func(), error) {
		return prepareNetwork(nn.NewVectorShape(rowWidth), nn.NewAutoencoderSpecs(rowWidth, 29, 21), 12)
	}},
	{"mLSTM on 6 rows", func() (func(), error) {
		return prepareNetwork(nn.Shape{Steps: 4, Channels: 8}, nn.NewRecurrentSpecs(nn.CellMultiplicative, 32, 5), 6)
	}},
	{"Adam update of 1,000 weights", func() (func(), error) {
		weights := generateValues(1000)
		gradient := generateValues(1000)
		mean := make([]float32, 1000)
		variance := make([]float32, 1000)
		return func() { kernel.Adam(weights, mean, variance, gradient, 0.001, 1) }, nil
	}},
	{"Distances to 256 points of 21 coordinates", func() (func(), error) {
		points := kernel.NewPoints(generateValues(256*21), 21)
		query := generateValues(21)
		return func() { points.CountWithin(query, 1) }, nil
	}},
	{"30 trees of 31 leaves on 128 rows", func() (func(), error) {
		ensemble := generateEnsemble()
		predictor := ensemble.NewPredictor()
		rows := generateValues(kernel.TileRows * ensemble.Width())
		scores := make([]float32, kernel.TileRows*ensemble.ClassCount())
		return func() { predictor.ComputeScores(scores, rows) }, nil
	}},
}

func splitNumbers() (row *cell.Row, line []byte) {
	text := strings.Repeat(",1413174,26,0,60.192308,0,1448", rowWidth/6)[1:] + "\n"
	line = slices.Grow([]byte(text), cell.Padding)
	row = new(cell.Row)
	row.Split(line, ',')
	return row, line
}

func prepareNetwork(shape nn.Shape, specs []nn.Spec, rowCount int) (run func(), err error) {
	network, err := nn.New(shape, specs, 1)
	if err != nil {
		return nil, err
	}
	runner := network.NewRunner()
	input := generateValues(rowCount * network.InputWidth())
	output := make([]float32, rowCount*network.OutputWidth())
	return func() { runner.Forward(output, input) }, nil
}

func generateEnsemble() *tree.Ensemble {
	const columnCount, edgeCount, treeCount, splitCount = 16, 40, 30, 30
	random := rand.New(rand.NewPCG(3, 4))
	edges := slices.Sorted(slices.Values(generateValues(edgeCount)))
	ensemble := &tree.Ensemble{Edges: slices.Repeat([][]float32{edges}, columnCount), Base: []float32{0, 0}}
	for range treeCount {
		splits := make([]tree.Split, splitCount)
		for i := range splits {
			splits[i] = tree.Split{Column: random.Uint32N(columnCount), Leaf: uint8(random.IntN(i + 1)), High: uint8(1 + random.IntN(edgeCount))}
		}
		ensemble.Trees = append(ensemble.Trees, tree.Tree{Class: 1, Splits: splits, Values: generateValues(splitCount + 1)})
	}
	return ensemble
}

func generateValues(count int) []float32 {
	random := rand.New(rand.NewPCG(1, 2))
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}
