package kernel

// Add sets dst to left+right.
//
// Like the other element-wise routines it processes rows in order, so with one [RepeatRow] as
// both dst and left it sums the columns of right.
func Add(dst, left, right Matrix) {
	args := newMatrixGrid(dst, left, right)
	add(&args)
}

// Difference sets dst to (left-right)·factor.
func Difference(dst, left, right []float32, factor float32) {
	args := newFlatGrid(dst, left, right)
	args.scalars[0] = factor
	difference(&args)
}

// Hadamard sets dst to the element-wise product left⊙right.
func Hadamard(dst, left, right Matrix) {
	args := newMatrixGrid(dst, left, right)
	hadamard(&args)
}

// HadamardAdd sets dst to left⊙right+addend.
func HadamardAdd(dst, left, right, addend Matrix) {
	args := newMatrixGrid(dst, left, right, addend)
	hadamardAdd(&args)
}

// Maximum sets dst to the element-wise maximum of left and right.
func Maximum(dst, left, right Matrix) {
	args := newMatrixGrid(dst, left, right)
	maximum(&args)
}

// MaximumGradient back-propagates gradient through [Maximum] of left and right. Each element is
// written to the gradient of the larger operand, leftGradient on a tie, and the other gets zero.
func MaximumGradient(leftGradient, rightGradient, gradient, left, right Matrix) {
	args := newMatrixGrid(leftGradient, rightGradient, gradient, left, right)
	maximumGradient(&args)
}

func addPortable(args *grid) {
	args.applyBinary(func(left, right float32) float32 { return left + right })
}
func hadamardPortable(args *grid) {
	args.applyBinary(func(left, right float32) float32 { return left * right })
}
func maximumPortable(args *grid) {
	args.applyBinary(func(left, right float32) float32 { return max(left, right) })
}

func differencePortable(args *grid) {
	args.applyBinary(func(left, right float32) float32 { return (left - right) * args.scalars[0] })
}

func hadamardAddPortable(args *grid) {
	for i := range args.rows {
		dst := args.row(0, i)
		right := args.row(2, i)
		addend := args.row(3, i)
		for j, left := range args.row(1, i) {
			dst[j] = left*right[j] + addend[j]
		}
	}
}

func maximumGradientPortable(args *grid) {
	for i := range args.rows {
		leftGradient := args.row(0, i)
		rightGradient := args.row(1, i)
		left := args.row(3, i)
		right := args.row(4, i)
		for j, gradient := range args.row(2, i) {
			if left[j] < right[j] {
				leftGradient[j] = 0
				rightGradient[j] = gradient
			} else {
				leftGradient[j] = gradient
				rightGradient[j] = 0
			}
		}
	}
}
