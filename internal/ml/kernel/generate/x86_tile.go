package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The routines in this file operate on bytes, and are emitted only for AVX2.

func newFieldAddress(base reg.Register, name string) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: name}, Base: base}
}

// emitRoute emits the routine that applies each split to a tile, with the leaf indices in
// registers.
func (a *x86Assembler) emitRoute() {
	tile := a.copyToRegister(a.field("routeArgs_tile"))
	split := a.copyToRegister(a.field("routeArgs_splits"))
	leaves := make([]vector, tileRowCount/a.vectorSize())
	for i := range leaves {
		leaves[i] = a.newZeroVector()
	}
	newLeaf := a.newZeroVector()
	one := a.broadcastBits(0x01010101)
	a.emitLoop(a.copyToRegister(a.field("routeArgs_splits").Offset(lengthOffset)), func() {
		column := a.copyToRegister(newFieldAddress(split, "vectorSplit_columnOffset"))
		a.ADDQ(tile, column)
		a.VPADDB(one, newLeaf, newLeaf)
		parent := a.broadcast(newFieldAddress(split, "vectorSplit_leaf"))
		shift := a.broadcast(newFieldAddress(split, "vectorSplit_shift"))
		limit := a.broadcast(newFieldAddress(split, "vectorSplit_limit"))
		for i, leaf := range leaves {
			isOutside := a.applyInstruction(a.VPADDB, shift, operand.Mem{Base: column, Disp: i * a.vectorSize()})
			a.VPCMPGTB(limit, isOutside, isOutside)
			isMoved := a.applyInstruction(a.VPCMPEQB, leaf, parent)
			a.VPANDN(isMoved, isOutside, isMoved)
			a.VPBLENDVB(isMoved, newLeaf, leaf, leaf)
		}
		a.LEAQ(newFieldAddress(split, "vectorSplit__size"), split)
	})
	dst := a.copyToRegister(a.field("routeArgs_leaves"))
	for i, leaf := range leaves {
		a.store(operand.Mem{Base: dst, Disp: i * a.vectorSize()}, nil, leaf)
	}
}

// emitAddLeafValues emits the routine that looks up each byte of the leaf values with a shuffle, and
// interleaves the four results.
func (a *x86Assembler) emitAddLeafValues() {
	leaves := a.copyToRegister(a.field("leafArgs_leaves"))
	sums := a.copyToRegister(a.field("leafArgs_sums"))
	// Interleaving works within each half of a vector, and this permutation compensates for it.
	order := a.loadPermutation(0x07050301_06040200)
	groupSize := a.broadcastBits(0x01010101 * leavesPerGroup)
	// Adding bias sets the high bit of an index outside the group, for which a shuffle gives zero.
	bias := a.broadcastBits(0x01010101 * (0x80 - leavesPerGroup))
	a.emitLoop(a.copyToRegister(operand.U32(tileRowCount/a.vectorSize())), func() {
		indexes := a.applyInstruction(a.VPERMD, order, operand.Mem{Base: leaves})
		var planes [floatSize]vector
		for i := range planes {
			planes[i] = a.newZeroVector()
		}
		group := a.copyToRegister(a.field("leafArgs_groups"))
		a.emitLoop(a.copyToRegister(a.field("leafArgs_groups").Offset(lengthOffset)), func() {
			selectors := a.applyInstruction(a.VPADDUSB, indexes, bias)
			for i, plane := range planes {
				table := a.newVector()
				a.VBROADCASTI128(operand.Mem{Base: group, Disp: i * leavesPerGroup}, table)
				a.VPOR(a.applyInstruction(a.VPSHUFB, table, selectors), plane, plane)
			}
			a.VPSUBB(groupSize, indexes, indexes)
			a.ADDQ(operand.I8(floatSize*leavesPerGroup), group)
		})
		address := operand.Mem{Base: sums}
		for _, interleaveBytes := range []func(...operand.Op){a.VPUNPCKLBW, a.VPUNPCKHBW} {
			low := a.applyInstruction(interleaveBytes, planes[0], planes[1])
			high := a.applyInstruction(interleaveBytes, planes[2], planes[3])
			for _, interleaveWords := range []func(...operand.Op){a.VPUNPCKLWD, a.VPUNPCKHWD} {
				a.store(address, nil, a.add(a.applyInstruction(interleaveWords, low, high), address))
				address.Disp += a.vectorSize()
			}
		}
		a.ADDQ(operand.I8(a.vectorSize()), leaves)
		a.ADDQ(operand.I32(floatSize*a.vectorSize()), sums)
	})
}

// emitFindBins emits the routine that compares every value with every edge, which is faster than a
// search that gathers.
func (a *x86Assembler) emitFindBins() {
	a.emitNarrowingLoop("binArgs", func(values []vector) []vector {
		bins := make([]vector, len(values))
		for i, value := range values {
			bins[i] = a.applyInstruction(a.VPSRLD, a.compare(value, lessOrEqual, value), operand.U8(31))
		}
		edges := a.copyToRegister(a.field("binArgs_edges"))
		a.emitLoop(a.copyToRegister(a.field("binArgs_edges").Offset(lengthOffset)), func() {
			edge := a.broadcast(operand.Mem{Base: edges})
			for i, bin := range bins {
				a.VPSUBD(a.compareLess(edge, values[i]), bin, bin)
			}
			a.ADDQ(operand.I8(floatSize), edges)
		})
		return bins
	})
}

func (a *x86Assembler) emitQuantise() {
	low := a.broadcast(a.field("quantiseArgs_low"))
	high := a.broadcast(a.field("quantiseArgs_high"))
	a.emitNarrowingLoop("quantiseArgs", func(values []vector) []vector {
		for _, value := range values {
			// NaN converts to a negative integer, which narrowing saturates to 0.
			a.VCVTTPS2DQ(a.clampHigh(a.clampLow(value, low), high), value)
		}
		return values
	})
}

// emitNarrowingLoop emits a loop over the blocks of the field src of argsType. It stores in the field
// dst, as bytes, the integers that convert returns for a block's vectors.
func (a *x86Assembler) emitNarrowingLoop(argsType string, convert func([]vector) []vector) {
	dst := a.copyToRegister(a.field(argsType + "_dst"))
	src := a.copyToRegister(a.field(argsType + "_src"))
	// Packing works within each half of a vector, and this permutation compensates for it.
	order := a.loadPermutation(0x07030602_05010400)
	a.emitLoop(a.copyToRegister(a.field(argsType+"_blockCount")), func() {
		values := make([]vector, valuesPerBlock/a.lanes)
		for i := range values {
			values[i] = a.load(operand.Mem{Base: src, Disp: i * a.vectorSize()}, nil)
		}
		integers := convert(values)
		low := a.applyInstruction(a.VPACKUSDW, integers[0], integers[1])
		high := a.applyInstruction(a.VPACKUSDW, integers[2], integers[3])
		a.store(operand.Mem{Base: dst}, nil, a.applyInstruction(a.VPERMD, order, a.applyInstruction(a.VPACKUSWB, low, high)))
		a.ADDQ(operand.I8(valuesPerBlock), dst)
		a.ADDQ(operand.I32(floatSize*valuesPerBlock), src)
	})
}

// loadPermutation returns a vector whose lane i is byte i of indexes.
func (a *x86Assembler) loadPermutation(indexes uint64) vector {
	result := a.YMM()
	a.VMOVQ(a.copyToRegister(operand.U64(indexes)), result.AsX())
	a.VPMOVZXBD(result.AsX(), result)
	return result
}
