package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/flowsieve/flowsieve/internal/ml/kernel/generate/neon"
)

// neonAssembler emits the arm64 functions, which use the same tables as the x86-64 ones.
type neonAssembler struct{ neon.Assembler }

func writeNEONAssembly(path string) error {
	var asm neonAssembler
	err := errors.Join(
		asm.AddRoutine("findBoundsVector", 52, asm.emitFindBounds),
		asm.AddRoutine("alignDecimals", 49, asm.emitAlignDecimals),
		asm.AddRoutine("convertDecimals", 25, asm.emitConvertDecimals),
		asm.AddRoutine("parseIntegersVector", 41, asm.emitParseIntegers),
		asm.AddRoutine("dottedQuadVector", 37, asm.emitParseDottedQuad),
	)
	if err != nil {
		return err
	}
	return os.WriteFile(path, asm.Bytes(), 0o644)
}

// countTrailingZeros returns a new register holding the index of the lowest set bit of value, or 64.
func (a *neonAssembler) countTrailingZeros(value neon.Register) neon.Register {
	return a.Compute("CLZ", a.Compute("RBIT", value))
}

// keepLowBits returns a new register holding the low bitCount bits of value. bitCount is taken modulo
// 64.
func (a *neonAssembler) keepLowBits(value, bitCount neon.Register) neon.Register {
	return a.Compute("BIC", a.Compute("LSL", bitCount, a.Compute("MOVD", -1)), value)
}

func (a *neonAssembler) emitFindBounds() {
	text := a.Compute("MOVD", "text+0(FP)")
	separator := a.Broadcast(neon.B16, a.Compute("MOVBU", "separator+8(FP)"))
	bounds := a.Compute("MOVD", "bounds+16(FP)")
	limit := a.Compute("ADD", a.Compute("MOVD", "limit+24(FP)").ShiftLeft(2), bounds)
	positions := a.Compute("MOVD", "positions+32(FP)")
	output := a.Compute("ADD", 4, bounds)
	quoteMask := a.Compute("MOVD", 0)
	base := a.Broadcast(neon.S4, a.Compute("MOVD", 1))
	a.Emit("MOVW", "ZR", bounds.Offset(0))

	more, done := a.NewLabel("more"), a.NewLabel("done")
	a.EmitLabel(more)
	chunks := a.LoadVectors(text, 0, 2)
	var matches []neon.Vector
	for _, char := range []neon.Vector{a.RepeatByte('\n'), separator, a.RepeatByte('"')} {
		matches = append(matches, a.Apply("VCMEQ", neon.B16, chunks[0], char), a.Apply("VCMEQ", neon.B16, chunks[1], char))
	}
	masks := a.ExtractMaskBits(matches...)
	ends, found, quoted := a.Compute("VMOV", masks.As("S[0]")), a.Compute("VMOV", masks.As("S[1]")), a.Compute("VMOV", masks.As("S[2]"))
	line := a.Compute("EOR", ends, a.Compute("SUB", 1, ends)) // the bytes up to the first newline
	a.Emit("ORR", ends, found)
	a.Emit("AND", line, found)
	a.Emit("ORR", a.Compute("AND", line, quoted), quoteMask)
	counts := a.Compute("VMOV", a.Convert("VCNT", a.Broadcast(neon.S4, found), neon.B8, neon.B8).As("S[0]"))
	for group := range 4 {
		bits := a.Compute("UBFX", 8*group, found, 8)
		offsets := a.Convert("VUXTL", a.Load("FMOVD", positions.Index(bits, 3)), neon.B8, neon.H8)
		low, high := a.NewVector(), a.NewVector()
		a.Emit("VUADDW", offsets.As(neon.H4), base.As(neon.S4), low.As(neon.S4))
		a.Emit("VUADDW2", offsets.As(neon.H8), base.As(neon.S4), high.As(neon.S4))
		a.StoreVectors(output, 0, low, high)
		a.Emit("ADD", a.Compute("UBFX", 8*group, counts, 8).ShiftLeft(2), output)
		a.ApplyTo(base, "VADD", neon.S4, base, a.RepeatConstant(8))
	}
	a.Emit("ADD", 2*neon.VectorSize, text)
	a.Emit("CMP", limit, output)
	a.Emit("BHI", done)
	a.Emit("CBZ", ends, more)

	a.EmitLabel(done)
	a.Emit("MOVD", a.Compute("LSR", 2, a.Compute("SUB", bounds, output)), "boundCount+40(FP)")
	a.Emit("MOVW", quoteMask, "quoteMask+48(FP)")
}

func (a *neonAssembler) emitAlignDecimals() {
	digitsOutput := a.Compute("MOVD", "batch+0(FP)")
	signs := a.Compute("ADD", signsOffset, digitsOutput)
	columns := a.Compute("MOVD", "columns+16(FP)")
	text := a.Compute("MOVD", "text+24(FP)")
	bounds := a.Compute("MOVD", "bounds+32(FP)")
	layouts := a.Compute("MOVD", "layouts+40(FP)")
	point := a.Broadcast(neon.B16, a.Compute("MOVBU", "point+48(FP)"))
	layoutsPerLength := a.Compute("MOVD", noPoint+1)
	a.EmitLoop(a.Compute("MOVD", "count+8(FP)"), func() {
		start, end := a.NewRegister(), a.NewRegister()
		cellBounds := a.Compute("ADD", a.Compute("MOVWU.P", columns.Offset(4)).ShiftLeft(2), bounds)
		a.Emit("LDPW", cellBounds.Offset(0), fmt.Sprintf("(%s, %s)", start, end))
		a.Emit("CMP", '-', a.Compute("MOVBU", text.Index(start, 0)))
		minus := a.Compute("CSET", "EQ")
		a.Emit("MOVB.P", minus, signs.Offset(1))
		a.Emit("ADD", minus, start)
		length := a.Compute("SUB", 1, a.Compute("SUB", start, end))

		// classes gets two bits per character: 0 for a digit, 1 for a decimal point and otherwise 3.
		var digits, codes [2]neon.Vector
		for i, chunk := range a.LoadVectors(a.Compute("ADD", start, text), 0, 2) {
			digits[i] = a.Apply("VSUB", neon.B16, chunk, a.RepeatByte('0'))
			codes[i] = a.Apply("VAND", neon.B16, a.Apply("VCMHI", neon.B16, digits[i], a.RepeatByte(9)), a.RepeatConstant(0xc0300c03))
			a.ApplyTo(codes[i], "VBIT", neon.B16, a.RepeatConstant(0x40100401), a.Apply("VCMEQ", neon.B16, chunk, point))
		}
		sums := a.Apply("VADDP", neon.B16, codes[0], codes[1])
		classes := a.keepLowBits(a.Compute("VMOV", a.Apply("VADDP", neon.B16, sums, sums).As("D[0]")), a.Compute("LSL", 1, length))
		pointIndex := a.Compute("LSR", 1, a.countTrailingZeros(classes))
		index := a.Compute("MADD", length, pointIndex, layoutsPerLength)
		// A valid cell has at most one bit set. The others get the layout of an empty cell, which accepts
		// no mantissa.
		a.Emit("TST", a.Compute("SUB", 1, classes), classes)
		a.Emit("CCMP", "EQ", length, noPoint-1, 2) // the flags 2 mean HI
		a.Emit("CSEL", "HI", "ZR", index, index)
		layout := a.LoadVectors(a.Compute("ADD", index.ShiftLeft(layoutShift), layouts), 0, 2)
		a.Emit("VTBL", layout[0].As(neon.B16), digits[0].List(neon.B16), digits[0].As(neon.B16))
		a.StoreVectors(digitsOutput, scalesOffset, layout[1])
		a.Emit("FMOVQ.P", digits[0].Float(), digitsOutput.Offset(digitsSize))
	})
}

func (a *neonAssembler) emitConvertDecimals() {
	batch := a.Compute("MOVD", "batch+0(FP)")
	dst := a.Compute("MOVD", "dst+16(FP)")
	signs := a.Compute("ADD", signsOffset, batch)
	allValid := a.Copy(a.RepeatByte(0xff))
	a.EmitBlockLoop(a.Compute("MOVD", "count+8(FP)"), minBatchCells, func(first neon.Register) {
		cells := a.Compute("ADD", first.ShiftLeft(4), batch)
		mantissas := a.combineDigits(a.LoadVectors(cells, 0, minBatchCells))
		scales := a.LoadVectors(a.Compute("ADD", scalesOffset, cells), 0, minBatchCells)
		var quotients, validMasks [2]neon.Vector
		for i, integers := range mantissas {
			mantissa := a.Convert("VUCVTF", integers, neon.D2, neon.D2)
			quotients[i] = a.Apply("VFDIV", neon.D2, mantissa, a.Apply("VZIP1", neon.D2, scales[2*i], scales[2*i+1]))
			validMasks[i] = a.Apply("VFCMGE", neon.D2, mantissa, a.Apply("VZIP2", neon.D2, scales[2*i], scales[2*i+1]))
		}
		values := a.Convert("VFCVTN", quotients[0], neon.D2, neon.S2)
		a.Emit("VFCVTN2", quotients[1].As(neon.D2), values.As(neon.S4))
		isNegative := a.Convert("VUXTL", a.Convert("VUXTL", a.LoadIndexed("FMOVS", signs, first), neon.B8, neon.H8), neon.H4, neon.S4)
		a.Emit("VSLI", 31, isNegative.As(neon.S4), values.As(neon.S4))
		isValid := a.Apply("VUZP1", neon.S4, validMasks[0], validMasks[1])
		a.ApplyTo(values, "VBIF", neon.B16, a.RepeatConstant(nanBits), isValid)
		a.ApplyTo(allValid, "VAND", neon.B16, allValid, isValid)
		a.StoreVectors(a.Compute("ADD", first.ShiftLeft(2), dst), 0, values)
	})
	a.Emit("VUMINV", allValid.As(neon.S4), allValid.Asm())
	a.Emit("MOVB", a.Compute("AND", 1, a.Compute("VMOV", allValid.As("S[0]"))), "allParsed+24(FP)")
}

// combineDigits returns the values of four cells of 16 digits, in 64-bit lanes. Each round combines
// neighbouring numbers into one of twice as many digits.
func (a *neonAssembler) combineDigits(cells []neon.Vector) (numbers [2]neon.Vector) {
	for i := range numbers {
		tens := a.Apply("VUZP1", neon.B16, cells[2*i], cells[2*i+1])
		numbers[i] = a.ApplyTo(a.Apply("VUZP2", neon.B16, cells[2*i], cells[2*i+1]), "VMLA", neon.B16, tens, a.RepeatByte(10))
	}
	for _, round := range []struct {
		half, whole, wide neon.Arrangement
		factor            neon.Vector
	}{
		{neon.B8, neon.B16, neon.H8, a.RepeatByte(100)},
		{neon.H4, neon.H8, neon.S4, a.RepeatConstant(1e4 * 0x10001)},
		{neon.S2, neon.S4, neon.D2, a.RepeatConstant(1e8)},
	} {
		high := a.Apply("VUZP1", round.whole, numbers[0], numbers[1])
		low := a.Apply("VUZP2", round.whole, numbers[0], numbers[1])
		numbers[0] = a.Convert("VUXTL", low, round.half, round.wide)
		numbers[1] = a.Convert("VUXTL2", low, round.whole, round.wide)
		a.Emit("VUMLAL", round.factor.As(round.half), high.As(round.half), numbers[0].As(round.wide))
		a.Emit("VUMLAL2", round.factor.As(round.whole), high.As(round.whole), numbers[1].As(round.wide))
	}
	return numbers
}

func (a *neonAssembler) emitParseIntegers() {
	done := a.NewLabel("done")
	a.Emit("MOVB", "ZR", "ok+40(FP)")
	dst := a.Compute("MOVD", "dst+0(FP)")
	columns := a.Compute("MOVD", "columns+8(FP)")
	text := a.Compute("MOVD", "text+16(FP)")
	bounds := a.Compute("MOVD", "bounds+24(FP)")
	shuffles := a.Compute("ADD", 1, a.Compute("MOVD", "shuffles+32(FP)"))
	maxima := a.NewZeroVector()
	for first := 0; first < integerBatchSize; first += minBatchCells {
		var cells []neon.Vector
		for i := first; i < first+minBatchCells; i++ {
			start, end := a.NewRegister(), a.NewRegister()
			cellBounds := a.Compute("ADD", a.Compute("MOVWU", columns.Offset(4*i)).ShiftLeft(2), bounds)
			a.Emit("LDPW", cellBounds.Offset(0), fmt.Sprintf("(%s, %s)", start, end))
			lastIndex := a.Compute("SUB", 2, a.Compute("SUB", start, end))
			a.Emit("CMP", maxBatchDigits, lastIndex)
			a.Emit("BHS", done)
			digits := a.Apply("VSUB", neon.B16, a.LoadIndexed("FMOVQ", text, start), a.RepeatByte('0'))
			a.Emit("VTBL", a.LoadIndexed("FMOVQ", shuffles, lastIndex).As(neon.B16), digits.List(neon.B16), digits.As(neon.B16))
			a.ApplyTo(maxima, "VUMAX", neon.B16, maxima, digits)
			cells = append(cells, digits)
		}
		values := a.combineDigits(cells)
		a.StoreVectors(dst, 8*first, values[:]...)
	}
	a.Emit("VUMAXV", maxima.As(neon.B16), maxima.Asm())
	a.Emit("CMP", 9, a.Compute("VMOV", maxima.As("B[0]")))
	a.Emit("MOVB", a.Compute("CSET", "LS"), "ok+40(FP)")
	a.EmitLabel(done)
}

func (a *neonAssembler) emitParseDottedQuad() {
	done := a.NewLabel("done")
	a.Emit("MOVB", "ZR", "ok+36(FP)")
	length := a.Compute("MOVD", "length+8(FP)")
	chunk := a.Load("FMOVQ", a.Compute("MOVD", "text+0(FP)").Offset(0))
	digits := a.Apply("VSUB", neon.B16, chunk, a.RepeatByte('0'))
	masks := a.ExtractMaskBits(a.Apply("VCMHI", neon.B16, digits, a.RepeatByte(9)), a.Apply("VCMEQ", neon.B16, chunk, a.RepeatByte('.')))
	nonDigitMask := a.Compute("VMOV", masks.As("H[0]"))
	dots := a.Compute("VMOV", masks.As("H[1]"))
	a.Emit("CBNZ", a.keepLowBits(a.Compute("EOR", dots, nonDigitMask), length), done)
	ends := a.Compute("ORR", a.keepLowBits(dots, length), a.Compute("LSL", length, a.Compute("MOVD", 1)))
	index := a.Compute("LSR", 24, a.Compute("MULW", a.Compute("MOVWU", "hash+16(FP)"), ends))
	pattern := a.Compute("ADD", index.ShiftLeft(patternShift), a.Compute("MOVD", "patterns+24(FP)"))
	a.Emit("CMP", ends, a.Compute("MOVWU", pattern.Offset(endMaskOffset)))
	a.Emit("BNE", done)

	shuffle := a.Load("FMOVQ", pattern.Offset(0))
	a.Emit("VTBL", shuffle.As(neon.B16), digits.List(neon.B16), digits.As(neon.B16))
	weights := a.RepeatConstant(0x00640a01)
	low, high := a.NewVector(), a.NewVector()
	a.Emit("VUMULL", weights.As(neon.B8), digits.As(neon.B8), low.As(neon.H8))
	a.Emit("VUMULL2", weights.As(neon.B16), digits.As(neon.B16), high.As(neon.H8))
	sums := a.Apply("VADDP", neon.H8, low, high)
	octets := a.Apply("VADDP", neon.H8, sums, sums)
	minOctets := a.Convert("VXTN", a.Load("FMOVQ", pattern.Offset(minOctetsOffset)), neon.S4, neon.H4)
	// A bit above the low byte means that an octet is too large, or has a leading zero.
	excess := a.Apply("VORR", neon.B16, octets, a.Apply("VSUB", neon.H8, octets, minOctets))
	a.Emit("TST", uint64(0xff00ff00ff00ff00), a.Compute("VMOV", excess.As("D[0]")))
	a.Emit("MOVB", a.Compute("CSET", "EQ"), "ok+36(FP)")
	a.Emit("MOVW", a.Compute("VMOV", a.Convert("VXTN", octets, neon.H8, neon.B8).As("S[0]")), "octets+32(FP)")
	a.EmitLabel(done)
}
