package kernel

const maxOperands = 5

// grid holds the arguments of the element-wise routines. Only the Data and Stride of each
// operand are read.
type grid struct {
	rows, cols int
	operands   [maxOperands]Matrix
	scalars    [2]float32
}

// newFlatGrid returns a one-row grid of operands, which must have equal lengths.
func newFlatGrid(operands ...[]float32) (args grid) {
	args.rows = 1
	args.cols = len(operands[0])
	requireLength(args.cols, operands...)
	for i, data := range operands {
		args.operands[i].Data = data
	}
	return args
}

// newMatrixGrid returns a grid of operands, which must have equal shapes.
func newMatrixGrid(operands ...Matrix) (args grid) {
	args.rows = operands[0].Rows
	args.cols = operands[0].Cols
	isContiguous := true
	for i, matrix := range operands {
		matrix.requireShape(args.rows, args.cols)
		isContiguous = isContiguous && matrix.Stride == matrix.Cols
		args.operands[i] = matrix
	}
	if isContiguous {
		args.rows, args.cols = 1, args.rows*args.cols
	}
	return args
}

func (g *grid) row(operand, i int) []float32 {
	matrix := &g.operands[operand]
	return matrix.Data[i*matrix.Stride:][:g.cols]
}

func (g *grid) applyUnary(function func(value float32) float32) {
	for i := range g.rows {
		dst := g.row(0, i)
		for j, value := range g.row(1, i) {
			dst[j] = function(value)
		}
	}
}

func (g *grid) applyBinary(function func(left, right float32) float32) {
	for i := range g.rows {
		dst := g.row(0, i)
		right := g.row(2, i)
		for j, left := range g.row(1, i) {
			dst[j] = function(left, right[j])
		}
	}
}
