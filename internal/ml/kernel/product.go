package kernel

// FusedOps lists the operations that a matrix product applies to its result before storing it.
// The zero value gives the plain product.
type FusedOps struct {
	Accumulate bool      // add the destination's existing values
	Bias       []float32 // add to every row
	ReLU       bool      // applied last
}

// Mul sets result to left·right. result must not overlap either operand.
//
// For left·rightᵀ, [Transpose] right first: it is usually a weight matrix that many products
// share.
func Mul(result, left, right Matrix, fused FusedOps) {
	left.requireShape(result.Rows, right.Rows)
	multiply(result, left.Data, left.Stride, 1, right, fused)
}

// MulTransposed sets result to leftᵀ·right, the form of a weight gradient. result must not
// overlap either operand.
func MulTransposed(result, left, right Matrix, fused FusedOps) {
	left.requireShape(right.Rows, result.Rows)
	multiply(result, left.Data, 1, left.Stride, right, fused)
}

// productArgs holds the arguments of the matrix kernels. Element (i, j) of the left operand is
// left[i*leftRowStride+j*leftColumnStride], which covers both plain and transposed use.
type productArgs struct {
	left, right, result, bias                                  []float32
	rowCount, columnCount, depth                               int
	leftRowStride, leftColumnStride, rightStride, resultStride int
	accumulate, relu                                           bool
}

func multiply(result Matrix, left []float32, leftRowStride, leftColumnStride int, right Matrix, fused FusedOps) {
	right.requireShape(right.Rows, result.Cols)
	result.requireShape(result.Rows, right.Cols)
	if fused.Bias != nil {
		requireLength(result.Cols, fused.Bias)
	}
	if result.Rows == 0 {
		return
	}
	args := productArgs{
		rowCount:         result.Rows,
		leftRowStride:    leftRowStride,
		leftColumnStride: leftColumnStride,
		rightStride:      right.Stride,
		resultStride:     result.Stride,
	}
	for depth := 0; depth == 0 || depth < right.Rows; depth += panelDepth {
		args.depth = min(panelDepth, right.Rows-depth)
		args.accumulate = fused.Accumulate || depth > 0
		args.relu = fused.ReLU && depth+args.depth == right.Rows
		for j := 0; j < result.Cols; j += args.columnCount {
			args.columnCount = choosePanelWidth(result.Cols - j)
			args.result = result.Data[j:]
			args.bias = nil
			if args.depth > 0 {
				args.left = left[depth*leftColumnStride:]
				args.right = right.Data[depth*right.Stride+j:]
			}
			if depth == 0 && fused.Bias != nil {
				args.bias = fused.Bias[j : j+args.columnCount]
			}
			multiplyPanel(&args)
		}
	}
}

// panelDepth is the maximum number of rows of the right operand per pass, so that they stay in
// cache.
const panelDepth = 768

func multiplyPanelPortable(args *productArgs) {
	for i := range args.rowCount {
		result := args.result[i*args.resultStride:][:args.columnCount]
		if !args.accumulate {
			clear(result)
		}
		for j, right := range args.bias {
			result[j] += right
		}
		// Unrolling by four divides the loads and stores of result by four.
		depth := 0
		for ; depth+4 <= args.depth; depth += 4 {
			left := args.left[i*args.leftRowStride+depth*args.leftColumnStride:]
			right := args.right[depth*args.rightStride:]
			left0 := left[0]
			left1 := left[args.leftColumnStride]
			left2 := left[2*args.leftColumnStride]
			left3 := left[3*args.leftColumnStride]
			right0 := right[:len(result)]
			right1 := right[args.rightStride:][:len(result)]
			right2 := right[2*args.rightStride:][:len(result)]
			right3 := right[3*args.rightStride:][:len(result)]
			for j := range result {
				result[j] = result[j] + left0*right0[j] + left1*right1[j] + left2*right2[j] + left3*right3[j]
			}
		}
		for ; depth < args.depth; depth++ {
			left := args.left[i*args.leftRowStride+depth*args.leftColumnStride]
			for j, right := range args.right[depth*args.rightStride:][:len(result)] {
				result[j] += left * right
			}
		}
		if args.relu {
			for j, sum := range result {
				result[j] = max(sum, 0)
			}
		}
	}
}
