package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/operand"
)

type (
	// A vector is a virtual register of the target.
	vector = operand.Op
	// A mask selects lanes: an opmask on AVX-512, and a vector elsewhere.
	mask = operand.Op
)

// targetCursor is what a target provides to the element-wise routines: the current vector of each
// operand of a grid, and arithmetic on lanes of 32 bits.
type targetCursor interface {
	loadOperand(i int) vector
	storeOperand(i int, value vector)
	broadcastScalar(i int) vector
	broadcastBits(value uint32) vector
	newZeroVector() vector

	add(left, right vector) vector
	sub(left, right vector) vector
	mul(left, right vector) vector
	div(left, right vector) vector
	// mulAdd returns left·right+addend, rounded once. mulAddInPlace may overwrite left.
	mulAdd(left, right, addend vector) vector
	mulAddInPlace(left, right, addend vector) vector
	// sqrt and convertToFloats may overwrite value.
	sqrt(value vector) vector
	convertToFloats(value vector) vector
	// clampLow and clampHigh propagate a NaN in value.
	clampLow(value, floor vector) vector
	clampHigh(value, ceiling vector) vector

	and(left, right vector) vector
	or(left, right vector) vector
	subIntegers(left, right vector) vector
	shiftLeft(value vector, bitCount int) vector
	// shiftRight keeps the sign.
	shiftRight(value vector, bitCount int) vector

	compareLess(left, right vector) mask
	findNaNs(value vector) mask
	// blend returns the selected lanes from ifTrue and the others from ifFalse.
	blend(laneMask mask, ifTrue, ifFalse vector) vector
}

// cursor emits the body of an element-wise routine for any target.
type cursor struct{ targetCursor }

// newElementwiseRoutine returns a routine that applies body to each vector of its operands.
func newElementwiseRoutine(name string, operands int, body func(cursor)) routine {
	return routine{
		Name: name, ArgsType: "grid", HasAVX512: true,
		emitX86: func(asm *x86Assembler) {
			target := asm.newCursor(operands)
			target.forEachRow(func(forEachVector func(func())) { forEachVector(func() { body(cursor{target}) }) })
		},
		emitNEON: func(asm *neonAssembler) {
			target := asm.newCursor(operands)
			target.forEachRow(func(forEachVector func(func())) { forEachVector(func() { body(cursor{target}) }) })
		},
	}
}

// formatOperandOffset returns the offset in a grid of a field of operand i, as a constant expression.
func formatOperandOffset(i int, field string) string {
	return fmt.Sprintf("(grid_operands+%d*Matrix__size+Matrix_%s)", i, field)
}

func (c cursor) broadcastConstant(value float32) vector {
	return c.broadcastBits(math.Float32bits(value))
}

func (c cursor) abs(value vector) vector { return c.and(value, c.broadcastBits(math.MaxInt32)) }

func (c cursor) clamp(value vector, floor, ceiling float32) vector {
	return c.clampHigh(c.clampLow(value, c.broadcastConstant(floor)), c.broadcastConstant(ceiling))
}
