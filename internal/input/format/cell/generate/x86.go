package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// emitFindBounds writes a function that compares 32 bytes per iteration, and
// converts each 8 bits of the result to offsets
// with a lookup table. No branch depends on the separator positions.
func emitFindBounds() {
	build.TEXT("findBoundsVector", build.NOSPLIT, "func(text *byte, separator byte, bounds *uint32, limit int, positions *byte) (boundCount int, quoteMask uint32)")
	text := build.Load(build.Param("text"), build.GP64())
	bounds := build.Load(build.Param("bounds"), build.GP64())
	limit := build.Load(build.Param("limit"), build.GP64())
	positions := build.Load(build.Param("positions"), build.GP64())
	separator, newline, quote := broadcastParam("separator"), broadcast(0x0a0a0a0a), broadcast(0x22222222)
	base, eight := broadcast(1), broadcast(8)
	boundCount, quoteMask := build.GP64(), build.GP32()
	build.MOVL(operand.U32(0), operand.Mem{Base: bounds})
	build.MOVQ(operand.U32(1), boundCount)
	build.XORL(quoteMask, quoteMask)

	build.Label("more")
	chunk := build.YMM()
	build.VMOVDQU(operand.Mem{Base: text}, chunk)
	ends, found, quoted := compareBytes(chunk, newline), compareBytes(chunk, separator), compareBytes(chunk, quote)
	line := build.GP32() // the bytes up to the first newline
	build.BLSMSKL(ends, line)
	build.ORL(ends, found)
	build.ANDL(line, found)
	build.ANDL(line, quoted)
	build.ORL(quoted, quoteMask)
	for range 4 {
		bits, offsets := build.GP64(), build.YMM()
		build.MOVBQZX(found.As8(), bits)
		build.VPMOVZXBD(operand.Mem{Base: positions, Index: bits, Scale: 8}, offsets)
		build.VPADDD(base, offsets, offsets)
		build.VMOVDQU(offsets, operand.Mem{Base: bounds, Index: boundCount, Scale: 4})
		build.POPCNTQ(bits, bits)
		build.ADDQ(bits, boundCount)
		build.VPADDD(eight, base, base)
		build.SHRL(operand.Imm(8), found)
	}
	build.ADDQ(operand.Imm(32), text)
	build.CMPQ(boundCount, limit)
	build.JG(operand.LabelRef("done"))
	build.TESTL(ends, ends)
	build.JZ(operand.LabelRef("more"))

	build.Label("done")
	build.Store(boundCount, build.ReturnIndex(0))
	build.Store(quoteMask, build.ReturnIndex(1))
	build.VZEROUPPER()
	build.RET()
}

// emitAlignDecimals writes a function that indexes the decimal layout table by cell length and
// decimal point position. The entry has a shuffle that aligns the digits, and a scale.
func emitAlignDecimals() {
	build.TEXT("alignDecimals", build.NOSPLIT,
		"func(batch *byte, count int, columns *int32, text *byte, bounds *uint32, layouts *byte, point byte)")
	digitsOutput := build.Load(build.Param("batch"), build.GP64())
	remaining := build.Load(build.Param("count"), build.GP64())
	columns := build.Load(build.Param("columns"), build.GP64())
	text := build.Load(build.Param("text"), build.GP64())
	bounds := build.Load(build.Param("bounds"), build.GP64())
	layouts := build.Load(build.Param("layouts"), build.GP64())
	point, zero, aboveNine := broadcastParam("point"), broadcast(0x30303030), broadcast(0x76767676)
	// Index from the ends of the arrays with a negative counter.
	signs := build.GP64()
	build.LEAQ(operand.Mem{Base: digitsOutput, Index: remaining, Scale: 1, Disp: signsOffset}, signs)
	build.LEAQ(operand.Mem{Base: columns, Index: remaining, Scale: 4}, columns)
	build.NEGQ(remaining)

	build.Label("cell")
	start, length, minus := build.GP64(), build.GP64(), build.GP32()
	build.MOVL(operand.Mem{Base: columns, Index: remaining, Scale: 4}, length.As32())
	build.MOVL(operand.Mem{Base: bounds, Index: length, Scale: 4}, start.As32())
	build.MOVL(operand.Mem{Base: bounds, Index: length, Scale: 4, Disp: 4}, length.As32())
	build.XORL(minus, minus)
	build.CMPB(operand.Mem{Base: text, Index: start, Scale: 1}, operand.Imm('-'))
	build.SETEQ(minus.As8())
	build.MOVB(minus.As8(), operand.Mem{Base: signs, Index: remaining, Scale: 1})
	build.ADDL(minus, start.As32())
	build.SUBL(start.As32(), length.As32())
	build.DECL(length.As32())
	build.CMPL(length.As32(), operand.Imm(noPoint))
	build.JHI(operand.LabelRef("invalid"))

	chunk, digits, byteMask := build.YMM(), build.YMM(), build.YMM()
	build.VMOVDQU(operand.Mem{Base: text, Index: start, Scale: 1}, chunk)
	build.VPSUBB(zero, chunk, digits)
	build.VPADDUSB(aboveNine, digits, byteMask) // sets the high bit of every non-digit
	nonDigitMask, pointIndex := build.GP32(), build.GP64()
	build.VPMOVMSKB(byteMask, nonDigitMask)
	points := compareBytes(chunk, point)
	build.BZHIL(length.As32(), nonDigitMask, nonDigitMask)
	build.TZCNTL(nonDigitMask, pointIndex.As32()) // noPoint if every character is a digit
	build.ANDL(nonDigitMask, points)
	build.BLSIL(points, points)
	build.CMPL(points, nonDigitMask) // the first decimal point is the only non-digit allowed
	build.JNE(operand.LabelRef("invalid"))
	build.IMUL3L(operand.U32(noPoint+1), length.As32(), length.As32())
	build.ADDL(pointIndex.As32(), length.As32())
	build.SHLL(operand.Imm(layoutShift), length.As32())
	layout := operand.Mem{Base: layouts, Index: length, Scale: 1}
	build.VPSHUFB(layout, digits.AsX(), digits.AsX())
	build.VMOVDQU(digits.AsX(), operand.Mem{Base: digitsOutput})

	build.Label("next")
	scale := build.XMM()
	build.VMOVDQU(layout.Offset(digitsSize), scale)
	build.VMOVDQU(scale, operand.Mem{Base: digitsOutput, Disp: scalesOffset})
	build.ADDQ(operand.Imm(digitsSize), digitsOutput)
	build.INCQ(remaining)
	build.JNZ(operand.LabelRef("cell"))
	build.VZEROUPPER()
	build.RET()

	build.Label("invalid")
	build.MOVQ(operand.U32(0), length) // the layout of an empty cell accepts no mantissa
	build.JMP(operand.LabelRef("next"))
}

// emitConvertDecimals writes a function that converts four cells per iteration. The last four
// overlap the ones before them.
func emitConvertDecimals() {
	build.TEXT("convertDecimals", build.NOSPLIT, "func(batch *byte, count int, dst *float32) (allParsed bool)")
	batch := build.Load(build.Param("batch"), build.GP64())
	last := build.Load(build.Param("count"), build.GP64())
	dst := build.Load(build.Param("dst"), build.GP64())
	tens, hundreds, tenThousands := broadcast(0x010a010a), broadcast(0x00010064), broadcast(0x00012710)
	nan := broadcast(nanBits).AsX()
	hundredMillion, deinterleave, anyInvalid := build.YMM(), build.YMM(), build.XMM()
	build.VBROADCASTSD(build.ConstData("hundredMillion", operand.F64(1e8)), hundredMillion)
	build.VPMOVZXBD(build.ConstData("deinterleave", operand.U64(0x07030501_06020400)), deinterleave)
	build.VPXOR(anyInvalid, anyInvalid, anyInvalid)
	first := build.GP64()
	build.MOVQ(operand.I32(-minBatchCells), first)
	build.ADDQ(first, last)

	build.Label("cells")
	build.ADDQ(operand.Imm(minBatchCells), first)
	build.CMPQ(first, last)
	build.CMOVQGT(last, first)
	offset := build.GP64()
	build.IMUL3Q(operand.U32(digitsSize), first, offset)
	cells := operand.Mem{Base: batch, Index: offset, Scale: 1}
	pairs := [2]reg.VecVirtual{build.YMM(), build.YMM()}
	for i, pair := range pairs {
		build.VMOVDQU(cells.Offset(i*2*digitsSize), pair)
		build.VPMADDUBSW(tens, pair, pair)
		build.VPMADDWD(hundreds, pair, pair)
	}
	// Packing leaves the cells in the order 0, 2, 1, 3, each as two numbers of eight digits.
	halves, low, mantissas := build.YMM(), build.YMM(), build.YMM()
	build.VPACKUSDW(pairs[1], pairs[0], halves)
	build.VPMADDWD(tenThousands, halves, halves)
	build.VPERMD(halves, deinterleave, halves)
	build.VCVTDQ2PD(halves.AsX(), mantissas)
	build.VEXTRACTI128(operand.Imm(1), halves, low.AsX())
	build.VCVTDQ2PD(low.AsX(), low)
	build.VFMADD213PD(low, hundredMillion, mantissas)

	evenScales, oddScales, divisors, minima := build.YMM(), build.YMM(), build.YMM(), build.YMM()
	for i, scales := range []reg.VecVirtual{evenScales, oddScales} {
		build.VMOVDQU(cells.Offset(scalesOffset+i*digitsSize), scales.AsX())
		build.VINSERTI128(operand.Imm(1), cells.Offset(scalesOffset+(i+2)*digitsSize), scales, scales)
	}
	build.VUNPCKLPD(oddScales, evenScales, divisors)
	build.VUNPCKHPD(oddScales, evenScales, minima)
	const less, unordered = 0x11, 0x03
	build.VCMPPD(operand.Imm(less), minima, mantissas, minima)
	build.VDIVPD(divisors, mantissas, mantissas)
	build.VORPD(minima, mantissas, mantissas) // a true comparison is a NaN
	values, signs, isInvalid := build.XMM(), build.XMM(), build.XMM()
	build.VCVTPD2PSY(mantissas, values)
	build.VPMOVZXBD(operand.Mem{Base: batch, Index: first, Scale: 1, Disp: signsOffset}, signs)
	build.VPSLLD(operand.Imm(31), signs, signs)
	build.VCMPPS(operand.Imm(unordered), values, values, isInvalid)
	build.VPOR(signs, values, values)
	build.VBLENDVPS(isInvalid, nan, values, values)
	build.VPOR(isInvalid, anyInvalid, anyInvalid)
	build.VMOVUPS(values, operand.Mem{Base: dst, Index: first, Scale: 4})
	build.CMPQ(first, last)
	build.JNE(operand.LabelRef("cells"))

	allParsed, _ := build.ReturnIndex(0).Resolve()
	build.VPTEST(anyInvalid, anyInvalid)
	build.SETEQ(allParsed.Addr)
	build.VZEROUPPER()
	build.RET()
}

// emitParseIntegers writes a function without a loop, so that the loads of all cells overlap.
func emitParseIntegers() {
	build.TEXT("parseIntegersVector", build.NOSPLIT, "func(dst *uint64, columns *int32, text *byte, bounds *uint32, shuffles *byte) (ok bool)")
	dst := build.Load(build.Param("dst"), build.GP64())
	columns := build.Load(build.Param("columns"), build.GP64())
	text := build.Load(build.Param("text"), build.GP64())
	bounds := build.Load(build.Param("bounds"), build.GP64())
	shuffles := build.Load(build.Param("shuffles"), build.GP64())
	ok, _ := build.ReturnIndex(0).Resolve()
	build.MOVB(operand.Imm(0), ok.Addr)
	zero := broadcast(0x30303030)

	// Each vector holds two cells, in the order that packing restores.
	var pairs [integerBatchSize / 2]reg.VecVirtual
	for i := range integerBatchSize {
		start, lastIndex, digits := build.GP64(), build.GP64(), build.YMM()
		build.MOVL(operand.Mem{Base: columns, Disp: 4 * i}, lastIndex.As32())
		build.MOVL(operand.Mem{Base: bounds, Index: lastIndex, Scale: 4}, start.As32())
		build.MOVL(operand.Mem{Base: bounds, Index: lastIndex, Scale: 4, Disp: 4}, lastIndex.As32())
		build.SUBL(start.As32(), lastIndex.As32())
		build.SUBL(operand.Imm(2), lastIndex.As32())
		build.CMPL(lastIndex.As32(), operand.Imm(maxBatchDigits))
		build.JCC(operand.LabelRef("done"))
		build.VPXOR(operand.Mem{Base: text, Index: start, Scale: 1}, zero.AsX(), digits.AsX())
		build.VPSHUFB(operand.Mem{Base: shuffles, Index: lastIndex, Scale: 1, Disp: 1}, digits.AsX(), digits.AsX())
		if pair := &pairs[i/4*2+i%2]; *pair == nil {
			*pair = digits
		} else {
			build.VINSERTI128(operand.Imm(1), digits.AsX(), *pair, *pair)
		}
	}
	tens, hundreds, tenThousands, hundredMillion := broadcast(0x010a010a), broadcast(0x00010064), broadcast(0x00012710), broadcast(1e8)
	excess := broadcast(0x09090909)
	maxima := build.YMM()
	build.VMOVDQA(excess, maxima)
	for _, pair := range pairs {
		build.VPMAXUB(pair, maxima, maxima)
		build.VPMADDUBSW(tens, pair, pair)
		build.VPMADDWD(hundreds, pair, pair)
	}
	for i := range len(pairs) / 2 {
		halves, values := build.YMM(), build.YMM()
		build.VPACKUSDW(pairs[2*i+1], pairs[2*i], halves)
		build.VPMADDWD(tenThousands, halves, halves)
		build.VPMULUDQ(hundredMillion, halves, values)
		build.VPSRLQ(operand.Imm(32), halves, halves)
		build.VPADDQ(halves, values, values)
		build.VMOVDQU(values, operand.Mem{Base: dst, Disp: 32 * i})
	}
	build.VPXOR(maxima, excess, excess)
	build.VPTEST(excess, excess)
	build.SETEQ(ok.Addr)
	build.Label("done")
	build.VZEROUPPER()
	build.RET()
}

// emitParseDottedQuad writes a function that hashes the octet end positions to one of the 81 address patterns.
func emitParseDottedQuad() {
	build.TEXT("dottedQuadVector", build.NOSPLIT, "func(text *byte, length int, hash uint32, patterns *byte) (octets uint32, ok bool)")
	text := build.Load(build.Param("text"), build.GP64())
	length := build.Load(build.Param("length"), build.GP64()).(reg.GPVirtual).As32()
	patterns := build.Load(build.Param("patterns"), build.GP64())
	index := build.GP64()
	build.Load(build.Param("hash"), index.As32())
	declareConstant := func(name string, pattern uint32) operand.Mem {
		address := build.GLOBL(name, build.RODATA|build.NOPTR)
		for i := range 4 {
			build.DATA(4*i, operand.U32(pattern))
		}
		return address
	}
	ok, _ := build.ReturnIndex(1).Resolve()
	build.MOVB(operand.Imm(0), ok.Addr)

	chunk, accumulator, byteMask, nonDigitMask, ends := build.XMM(), build.XMM(), build.XMM(), build.GP32(), build.GP32()
	build.VMOVDQU(operand.Mem{Base: text}, chunk)
	build.VPSUBB(declareConstant("zeros", 0x30303030), chunk, accumulator)
	build.VPADDUSB(declareConstant("aboveNine", 0x76767676), accumulator, byteMask)
	build.VPMOVMSKB(byteMask, nonDigitMask)
	build.VPCMPEQB(declareConstant("dots", 0x2e2e2e2e), chunk, byteMask)
	build.VPMOVMSKB(byteMask, ends)
	build.BZHIL(length, nonDigitMask, nonDigitMask)
	build.BZHIL(length, ends, ends)
	build.CMPL(ends, nonDigitMask)
	build.JNE(operand.LabelRef("done"))
	build.BTSL(length, ends)
	build.IMULL(ends, index.As32())
	build.SHRL(operand.Imm(24), index.As32())
	build.SHLL(operand.Imm(patternShift), index.As32())
	pattern := operand.Mem{Base: patterns, Index: index, Scale: 1}
	build.CMPL(ends, pattern.Offset(endMaskOffset))
	build.JNE(operand.LabelRef("done"))

	build.VPSHUFB(pattern, accumulator, accumulator)
	build.VPMADDUBSW(declareConstant("weights", 0x00640a01), accumulator, accumulator)
	build.VPMADDWD(declareConstant("ones", 0x00010001), accumulator, accumulator)
	build.VPSUBD(pattern.Offset(minOctetsOffset), accumulator, byteMask)
	build.VPOR(accumulator, byteMask, chunk)
	build.VPTEST(declareConstant("pastByte", 0xffffff00), chunk) // an octet is too large, or has a leading zero
	build.SETEQ(ok.Addr)
	build.VPSHUFB(declareConstant("lowBytes", 0x0c080400), accumulator, accumulator)
	build.VMOVD(accumulator, ends)
	build.Store(ends, build.ReturnIndex(0))
	build.Label("done")
	build.RET()
}

// broadcast returns a vector with pattern in every 32-bit lane.
func broadcast(pattern uint32) reg.VecVirtual {
	scalar, vector := build.GP32(), build.YMM()
	build.MOVL(operand.U32(pattern), scalar)
	build.VMOVD(scalar, vector.AsX())
	build.VPBROADCASTD(vector.AsX(), vector)
	return vector
}

// broadcastParam returns a vector with the byte parameter name in every lane.
func broadcastParam(name string) reg.VecVirtual {
	vector := build.YMM()
	build.VMOVD(build.Load(build.Param(name), build.GP32()), vector.AsX())
	build.VPBROADCASTB(vector.AsX(), vector)
	return vector
}

// compareBytes returns a mask with a bit set for each byte that is equal in both vectors.
func compareBytes(left, right reg.VecVirtual) reg.GPVirtual {
	equalBytes, bits := build.YMM(), build.GP32()
	build.VPCMPEQB(left, right, equalBytes)
	build.VPMOVMSKB(equalBytes, bits)
	return bits
}
