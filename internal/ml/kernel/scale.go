package kernel

import "math"

// ScaleLimit bounds the magnitude of a scaled value, so that squaring and
// summing a wide row of them, or passing it through a network, stays finite.
const ScaleLimit = 1e12

// Scale standardises rows of len(shift) columns: a value x in column j becomes
// (x-shift[j])·scale[j], within ±[ScaleLimit]. NaN becomes fill[j], which is
// not scaled, and ±Inf counts as the largest finite value.
func Scale(dst, src, shift, scale, fill []float32) {
	args := newScalingGrid(dst, src, shift, scale, fill)
	affine(&args)
}

// LogScale is [Scale] applied to sign(x)·ln(1+|x|).
func LogScale(dst, src, shift, scale, fill []float32) {
	args := newScalingGrid(dst, src, shift, scale, fill)
	logAffine(&args)
}

func newScalingGrid(dst, src, shift, scale, fill []float32) grid {
	requireLength(len(dst), src)
	requireLength(len(shift), scale, fill)
	rows := countRows(src, len(shift))
	cols := len(shift)
	return grid{rows: rows, cols: cols, operands: [maxOperands]Matrix{
		{Data: dst, Stride: cols}, {Data: src, Stride: cols}, {Data: shift}, {Data: scale}, {Data: fill},
	}}
}

func affinePortable(args *grid) { standardise(args, func(value float32) float32 { return value }) }

func logAffinePortable(args *grid) {
	standardise(args, func(value float32) float32 {
		return float32(math.Copysign(math.Log1p(math.Abs(float64(value))), float64(value)))
	})
}

func standardise(args *grid, transform func(float32) float32) {
	shift := args.row(2, 0)
	scale := args.row(3, 0)
	fill := args.row(4, 0)
	for i := range args.rows {
		dst := args.row(0, i)
		for j, value := range args.row(1, i) {
			if math.IsNaN(float64(value)) {
				dst[j] = fill[j]
			} else {
				dst[j] = clamp((transform(clamp(value, math.MaxFloat32))-shift[j])*scale[j], ScaleLimit)
			}
		}
	}
}
