package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// instructionSet describes an x86-64 target.
type instructionSet struct {
	name        string
	lanes       int // float32 values in a vector
	tileVectors int // width of the widest product tile
	tileSums    int // number of registers for the sums of a product tile
}

var (
	avx2   = instructionSet{"AVX2", 8, 3, 12}
	avx512 = instructionSet{"AVX512", 16, 4, 24}
)

// x86Assembler emits vector expressions for one instruction set.
type x86Assembler struct {
	*build.Context
	instructionSet
	args       reg.Register   // the current routine's argument
	constants  map[uint32]int // offset in the data table, by value
	labelCount int
}

var dataTable = operand.NewDataAddr(operand.NewStaticSymbol("table"), 0)

// declareData starts the data table with a vector of all-ones lanes and one of zero lanes, from
// which loadTailMask loads. Constants follow in order of first use.
func (a *x86Assembler) declareData() {
	a.StaticGlobal(dataTable.Symbol.Name)
	a.DataAttributes(attr.RODATA | attr.NOPTR)
	for _, bits := range []operand.U32{math.MaxUint32, 0} {
		for range a.lanes {
			a.AppendDatum(bits)
		}
	}
}

func (a *x86Assembler) vectorSize() int { return a.lanes * floatSize }

// field returns the address of a field of the argument struct, by its name in go_asm.h.
func (a *x86Assembler) field(name string) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: name}, Base: a.args}
}

// copyToRegister returns a new general register holding src.
func (a *x86Assembler) copyToRegister(src operand.Op) reg.Register {
	register := a.GP64()
	a.MOVQ(src, register)
	return register
}

// loadByteSize returns a new general register holding the size in bytes of count float32 values.
func (a *x86Assembler) loadByteSize(count operand.Op) reg.Register {
	register := a.copyToRegister(count)
	a.SHLQ(operand.U8(2), register)
	return register
}

func (a *x86Assembler) newLabel(name string) operand.LabelRef {
	a.labelCount++
	return operand.LabelRef(fmt.Sprint(name, a.labelCount))
}

func (a *x86Assembler) emitLabel(label operand.LabelRef) { a.Label(string(label)) }

// emitLoop emits a loop that executes body count times, possibly zero. It decrements count to
// zero.
func (a *x86Assembler) emitLoop(count reg.Register, body func()) {
	loop := a.newLabel("loop")
	done := a.newLabel("done")
	a.TESTQ(count, count)
	a.JZ(done)
	a.emitLabel(loop)
	body()
	a.DECQ(count)
	a.JNZ(loop)
	a.emitLabel(done)
}

// emitIfNotEqual emits body, to be executed only if subject differs from value.
func (a *x86Assembler) emitIfNotEqual(subject operand.Op, value int, body func()) {
	skip := a.newLabel("skip")
	a.CMPQ(subject, operand.I32(value))
	a.JEQ(skip)
	body()
	a.emitLabel(skip)
}

func (a *x86Assembler) newVector() vector {
	if a.instructionSet == avx512 {
		return a.ZMM()
	}
	return a.YMM()
}

// loadTailMask selects the lanes in use in the last vector of a row of count values: all lanes
// if count is a multiple of the vector length.
func (a *x86Assembler) loadTailMask(count operand.Op) mask {
	unused := a.copyToRegister(count)
	base := a.GP64()
	a.NEGQ(unused)
	a.ANDQ(operand.I8(a.lanes-1), unused)
	a.LEAQ(dataTable, base)
	lanes := a.load(operand.Mem{Base: base, Index: unused, Scale: floatSize}, nil)
	if a.instructionSet == avx2 {
		return lanes
	}
	opmask := a.K()
	a.VPMOVD2M(lanes, opmask)
	return opmask
}

// load reads the selected lanes and zeroes the others, without accessing their memory.
func (a *x86Assembler) load(src operand.Mem, laneMask mask) vector {
	result := a.newVector()
	switch {
	case laneMask == nil:
		a.VMOVUPS(src, result)
	case a.instructionSet == avx512:
		a.VMOVUPS_Z(src, laneMask, result)
	default:
		a.VMASKMOVPS(src, laneMask, result)
	}
	return result
}

func (a *x86Assembler) store(dst operand.Mem, laneMask mask, value vector) {
	switch {
	case laneMask == nil:
		a.VMOVUPS(value, dst)
	case a.instructionSet == avx512:
		a.VMOVUPS(value, laneMask, dst)
	default:
		a.VMASKMOVPS(value, laneMask, dst)
	}
}

func (a *x86Assembler) broadcast(src operand.Mem) vector {
	result := a.newVector()
	a.VBROADCASTSS(src, result)
	return result
}

func (a *x86Assembler) broadcastBits(value uint32) vector {
	if _, exists := a.constants[value]; !exists {
		a.constants[value] = 2*a.vectorSize() + len(a.constants)*floatSize
		a.AppendDatum(operand.U32(value))
	}
	return a.broadcast(dataTable.Offset(a.constants[value]))
}

func (a *x86Assembler) newZeroVector() vector {
	result := a.newVector()
	a.VXORPS(result, result, result)
	return result
}

// applyInstruction emits a two-operand instruction, with left and right in mathematical order.
func (a *x86Assembler) applyInstruction(instruction func(...operand.Op), left vector, right operand.Op) vector {
	result := a.newVector()
	instruction(right, left, result)
	return result
}

func (a *x86Assembler) add(left, right vector) vector {
	return a.applyInstruction(a.VADDPS, left, right)
}
func (a *x86Assembler) sub(left, right vector) vector {
	return a.applyInstruction(a.VSUBPS, left, right)
}
func (a *x86Assembler) mul(left, right vector) vector {
	return a.applyInstruction(a.VMULPS, left, right)
}
func (a *x86Assembler) div(left, right vector) vector {
	return a.applyInstruction(a.VDIVPS, left, right)
}
func (a *x86Assembler) and(left, right vector) vector {
	return a.applyInstruction(a.VANDPS, left, right)
}
func (a *x86Assembler) or(left, right vector) vector { return a.applyInstruction(a.VORPS, left, right) }

func (a *x86Assembler) subIntegers(left, right vector) vector {
	return a.applyInstruction(a.VPSUBD, left, right)
}

func (a *x86Assembler) shiftLeft(value vector, bitCount int) vector {
	return a.applyInstruction(a.VPSLLD, value, operand.U8(bitCount))
}

func (a *x86Assembler) shiftRight(value vector, bitCount int) vector {
	return a.applyInstruction(a.VPSRAD, value, operand.U8(bitCount))
}

func (a *x86Assembler) sqrt(value vector) vector {
	a.VSQRTPS(value, value)
	return value
}

func (a *x86Assembler) convertToFloats(value vector) vector {
	a.VCVTDQ2PS(value, value)
	return value
}

func (a *x86Assembler) clampLow(value, floor vector) vector {
	return a.applyInstruction(a.VMAXPS, floor, value)
}
func (a *x86Assembler) clampHigh(value, ceiling vector) vector {
	return a.applyInstruction(a.VMINPS, ceiling, value)
}

func (a *x86Assembler) mulAdd(left, right, addend vector) vector {
	result := a.newVector()
	a.VMOVAPS(addend, result)
	a.VFMADD231PS(left, right, result)
	return result
}

func (a *x86Assembler) mulAddInPlace(left, right, addend vector) vector {
	a.VFMADD213PS(addend, right, left)
	return left
}

// Predicates of VCMPPS. With a NaN operand, only unordered holds.
const (
	less        operand.U8 = 0x11
	lessOrEqual operand.U8 = 0x12
	unordered   operand.U8 = 0x03
)

func (a *x86Assembler) compare(left vector, predicate operand.U8, right vector) mask {
	var laneMask mask = a.YMM()
	if a.instructionSet == avx512 {
		laneMask = a.K()
	}
	a.VCMPPS(predicate, right, left, laneMask)
	return laneMask
}

func (a *x86Assembler) compareLess(left, right vector) mask { return a.compare(left, less, right) }
func (a *x86Assembler) findNaNs(value vector) mask          { return a.compare(value, unordered, value) }

func (a *x86Assembler) blend(laneMask mask, ifTrue, ifFalse vector) vector {
	result := a.newVector()
	if a.instructionSet == avx512 {
		a.VBLENDMPS(ifTrue, ifFalse, laneMask, result)
	} else {
		a.VBLENDVPS(laneMask, ifTrue, ifFalse, result)
	}
	return result
}

// extractMaskBits returns a general register with one bit per lane.
func (a *x86Assembler) extractMaskBits(laneMask mask) reg.Register {
	bits := a.GP64()
	if a.instructionSet == avx512 {
		a.KMOVW(laneMask, bits.As32())
	} else {
		a.VMOVMSKPS(laneMask, bits.As32())
	}
	return bits
}

// storeSum writes the sum of the lanes of sums to dst. It overwrites sums.
func (a *x86Assembler) storeSum(dst operand.Mem, sums vector) {
	value := sums.(reg.VecVirtual)
	half := a.YMM()
	if a.instructionSet == avx512 {
		a.VEXTRACTF32X8(operand.U8(1), value, half)
		a.VADDPS(half, value.AsY(), value.AsY())
	}
	a.VEXTRACTF128(operand.U8(1), value.AsY(), half.AsX())
	a.VADDPS(half.AsX(), value.AsX(), value.AsX())
	a.VMOVHLPS(value.AsX(), value.AsX(), half.AsX())
	a.VADDPS(half.AsX(), value.AsX(), value.AsX())
	a.VMOVSHDUP(value.AsX(), half.AsX())
	a.VADDSS(half.AsX(), value.AsX(), value.AsX())
	a.VMOVSS(value.AsX(), dst)
}
