package main

import "math"

// These must equal the constants of the kernel package, whose tests detect a mismatch.
const (
	expFloor, expCeiling = -87, 88
	saturationLimit      = 20
	scaleLimit           = 1e12
	negligibleMagnitude  = 1e-18
	beta1, beta2         = 0.9, 0.999
)

// Operands are indexed in the order of the exported function's parameters.
var elementwiseRoutines = []routine{
	newElementwiseRoutine("add", 3, func(cursor cursor) {
		cursor.storeOperand(0, cursor.add(cursor.loadOperand(1), cursor.loadOperand(2)))
	}),
	newElementwiseRoutine("difference", 3, func(cursor cursor) {
		cursor.storeOperand(0, cursor.mul(cursor.sub(cursor.loadOperand(1), cursor.loadOperand(2)), cursor.broadcastScalar(0)))
	}),
	newElementwiseRoutine("hadamard", 3, func(cursor cursor) {
		cursor.storeOperand(0, cursor.mul(cursor.loadOperand(1), cursor.loadOperand(2)))
	}),
	newElementwiseRoutine("hadamardAdd", 4, func(cursor cursor) {
		cursor.storeOperand(0, cursor.mulAdd(cursor.loadOperand(1), cursor.loadOperand(2), cursor.loadOperand(3)))
	}),
	newElementwiseRoutine("maximum", 3, func(cursor cursor) {
		cursor.storeOperand(0, cursor.clampLow(cursor.loadOperand(1), cursor.loadOperand(2)))
	}),
	newElementwiseRoutine("maximumGradient", 5, func(cursor cursor) {
		gradient := cursor.loadOperand(2)
		zero := cursor.newZeroVector()
		second := cursor.compareLess(cursor.loadOperand(3), cursor.loadOperand(4))
		cursor.storeOperand(0, cursor.blend(second, zero, gradient))
		cursor.storeOperand(1, cursor.blend(second, gradient, zero))
	}),
	newElementwiseRoutine("reluGradient", 3, func(cursor cursor) {
		gradient := cursor.loadOperand(1)
		zero := cursor.newZeroVector()
		cursor.storeOperand(0, cursor.blend(cursor.compareLess(zero, cursor.loadOperand(2)), gradient, zero))
	}),
	newElementwiseRoutine("exp", 2, func(cursor cursor) {
		value := cursor.loadOperand(1)
		exponential := cursor.exp(cursor.clamp(value, expFloor, expCeiling))
		cursor.storeOperand(
			0, cursor.blend(cursor.compareLess(value, cursor.broadcastConstant(expFloor)), cursor.newZeroVector(), exponential),
		)
	}),
	newElementwiseRoutine("sigmoid", 2, func(cursor cursor) {
		exponential := cursor.exp(cursor.clamp(cursor.loadOperand(1), -saturationLimit, saturationLimit))
		cursor.storeOperand(0, cursor.div(exponential, cursor.add(exponential, cursor.broadcastConstant(1))))
	}),
	newElementwiseRoutine("sigmoidGradient", 3, func(cursor cursor) {
		output := cursor.loadOperand(2)
		cursor.storeOperand(
			0,
			cursor.flushToZero(cursor.mul(cursor.loadOperand(1), cursor.mul(output, cursor.sub(cursor.broadcastConstant(1), output))), negligibleMagnitude),
		)
	}),
	newElementwiseRoutine("tanh", 2, func(cursor cursor) {
		// tanh x = (e²ˣ-1)/(e²ˣ+1), with a numerator that stays exact near zero.
		value := cursor.clamp(cursor.loadOperand(1), -saturationLimit, saturationLimit)
		power, remainder := cursor.decomposeExp(cursor.add(value, value))
		numerator := cursor.mulAdd(power, remainder, cursor.sub(power, cursor.broadcastConstant(1)))
		cursor.storeOperand(0, cursor.div(numerator, cursor.add(numerator, cursor.broadcastConstant(2))))
	}),
	newElementwiseRoutine("tanhGradient", 3, func(cursor cursor) {
		output := cursor.loadOperand(2)
		cursor.storeOperand(
			0,
			cursor.flushToZero(cursor.mul(cursor.loadOperand(1), cursor.sub(cursor.broadcastConstant(1), cursor.mul(output, output))), negligibleMagnitude),
		)
	}),
	newElementwiseRoutine("affine", 5, func(cursor cursor) {
		emitStandardise(cursor, func(value vector) vector { return value })
	}),
	newElementwiseRoutine("logAffine", 5, func(cursor cursor) {
		emitStandardise(cursor, func(value vector) vector {
			return cursor.or(cursor.log1p(cursor.abs(value)), cursor.and(value, cursor.broadcastBits(1<<31)))
		})
	}),
	newElementwiseRoutine("adam", 4, func(cursor cursor) {
		const weights, means, variances, gradients = 0, 1, 2, 3
		rate := cursor.broadcastScalar(0)
		epsilon := cursor.broadcastScalar(1)
		movingAverage := func(average vector, decay, sampleWeight float32, sample vector) vector {
			return cursor.mulAdd(average, cursor.broadcastConstant(decay), cursor.mul(sample, cursor.broadcastConstant(sampleWeight)))
		}
		gradient := cursor.flushToZero(cursor.loadOperand(gradients), negligibleMagnitude)
		mean := cursor.flushToZero(movingAverage(cursor.loadOperand(means), beta1, 1-beta1, gradient), negligibleMagnitude)
		variance := cursor.flushToZero(
			movingAverage(cursor.loadOperand(variances), beta2, 1-beta2, cursor.mul(gradient, gradient)),
			negligibleMagnitude*negligibleMagnitude,
		)
		cursor.storeOperand(means, mean)
		cursor.storeOperand(variances, variance)
		deviation := cursor.sqrt(variance)
		cursor.storeOperand(
			weights, cursor.sub(cursor.loadOperand(weights), cursor.div(cursor.mul(rate, mean), cursor.add(deviation, epsilon))),
		)
	}),
}

func emitStandardise(cursor cursor, transform func(vector) vector) {
	const dst, src, shift, scale, fill = 0, 1, 2, 3, 4
	value := cursor.loadOperand(src)
	output := transform(cursor.clamp(value, -math.MaxFloat32, math.MaxFloat32))
	output = cursor.clamp(
		cursor.mul(cursor.sub(output, cursor.loadOperand(shift)), cursor.loadOperand(scale)), -scaleLimit, scaleLimit,
	)
	cursor.storeOperand(dst, cursor.blend(cursor.findNaNs(value), cursor.loadOperand(fill), output))
}

func (c cursor) flushToZero(value vector, minMagnitude float32) vector {
	return c.blend(c.compareLess(c.abs(value), c.broadcastConstant(minMagnitude)), c.newZeroVector(), value)
}

// evaluatePolynomial evaluates coefficients, highest power first, at x by Horner's rule.
func (c cursor) evaluatePolynomial(x vector, coefficients ...float32) vector {
	sum := c.broadcastConstant(coefficients[0])
	for _, coefficient := range coefficients[1:] {
		sum = c.mulAddInPlace(sum, x, c.broadcastConstant(coefficient))
	}
	return sum
}

const mantissaBits = 23

// decomposeExp returns a power of two and a remainder such that eˣ = power·(1+remainder).
func (c cursor) decomposeExp(x vector) (power, remainder vector) {
	// Adding rounder rounds to an integer n, and leaves n as a biased exponent in the low bits.
	rounder := c.broadcastConstant(3<<22 + 127)
	biased := c.mulAdd(x, c.broadcastConstant(math.Log2E), rounder)
	n := c.sub(biased, rounder)
	// ln 2 is split so that n times its first part is exact.
	const ln2High = 355.0 / 512
	r := c.mulAdd(n, c.broadcastConstant(ln2High-math.Ln2), c.mulAdd(n, c.broadcastConstant(-ln2High), x))
	// |r| ≤ ln(2)/2, where the Taylor series' next term is one unit in the last place.
	remainder = c.mul(r, c.evaluatePolynomial(r, 1./720, 1./120, 1./24, 1./6, 1./2, 1))
	return c.shiftLeft(biased, mantissaBits), remainder
}

func (c cursor) exp(value vector) vector {
	power, remainder := c.decomposeExp(value)
	return c.mulAdd(power, remainder, power)
}

// log1p returns ln(1+x) for finite x ≥ 0.
func (c cursor) log1p(x vector) vector {
	// Write 1+x as 2ⁿ·(1+f), with 1+f between √½ and √2.
	one := c.broadcastConstant(1)
	sum := c.add(x, one)
	n := c.shiftRight(c.subIntegers(sum, c.broadcastConstant(math.Sqrt2/2)), mantissaBits)
	f := c.sub(c.subIntegers(sum, c.shiftLeft(n, mantissaBits)), one)
	n = c.convertToFloats(n)
	// Where n is 0, use x for f, which avoids the rounding error of adding 1.
	f = c.blend(c.compareLess(n, one), x, f)
	// ln(1+f) = 2·artanh(s), whose series converges fast.
	s := c.div(f, c.add(f, c.broadcastConstant(2)))
	series := c.mul(s, c.evaluatePolynomial(c.mul(s, s), 2./9, 2./7, 2./5, 2./3, 2))
	return c.mulAdd(n, c.broadcastConstant(math.Ln2), series)
}
