package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// x86Cursor iterates over all operands of a grid together, one vector at a time.
type x86Cursor struct {
	*x86Assembler
	rows   []reg.Register // the current row of each operand
	offset reg.Register   // byte offset in the row
	mask   mask
}

func (a *x86Assembler) newCursor(operands int) *x86Cursor {
	cursor := &x86Cursor{x86Assembler: a, offset: a.GP64()}
	for i := range operands {
		cursor.rows = append(cursor.rows, a.copyToRegister(a.operandField(i, "Data")))
	}
	return cursor
}

func (a *x86Assembler) operandField(i int, name string) operand.Mem {
	return a.field(formatOperandOffset(i, name))
}

func (c *x86Cursor) loadOperand(i int) vector {
	return c.load(operand.Mem{Base: c.rows[i], Index: c.offset, Scale: 1}, c.mask)
}

func (c *x86Cursor) storeOperand(i int, value vector) {
	c.store(operand.Mem{Base: c.rows[i], Index: c.offset, Scale: 1}, c.mask, value)
}

func (c *x86Cursor) broadcastScalar(i int) vector {
	return c.broadcast(c.field("grid_scalars").Offset(i * floatSize))
}

// forEachRow emits a loop over the grid's rows, with row as its body. row receives a function
// that emits a loop over that row's vectors.
func (c *x86Cursor) forEachRow(row func(forEachVector func(body func()))) {
	tail := c.loadTailMask(c.field("grid_cols"))
	size := c.loadByteSize(c.field("grid_cols"))
	wholeVectorBytes := c.copyToRegister(size)
	c.ANDQ(operand.I8(-c.vectorSize()), wholeVectorBytes)
	c.emitLoop(c.copyToRegister(c.field("grid_rows")), func() {
		row(func(body func()) {
			loop := c.newLabel("loop")
			tailLabel := c.newLabel("rest")
			done := c.newLabel("done")
			c.XORQ(c.offset, c.offset)
			c.TESTQ(wholeVectorBytes, wholeVectorBytes)
			c.JZ(tailLabel)
			c.emitLabel(loop)
			body()
			c.ADDQ(operand.I8(c.vectorSize()), c.offset)
			c.CMPQ(c.offset, wholeVectorBytes)
			c.JLT(loop)
			c.emitLabel(tailLabel)
			c.CMPQ(c.offset, size)
			c.JEQ(done)
			c.mask = tail
			body()
			c.mask = nil
			c.emitLabel(done)
		})
		for i, base := range c.rows {
			stride := c.copyToRegister(c.operandField(i, "Stride"))
			c.LEAQ(operand.Mem{Base: base, Index: stride, Scale: floatSize}, base)
		}
	})
}

// emitTranspose emits a transposition in 8×8 blocks, with the same instructions on both
// targets. The grid must be at least 8×8. Blocks overlap at its edges.
func (a *x86Assembler) emitTranspose() {
	const blockSize = 8
	dstStride := a.loadByteSize(a.operandField(0, "Stride"))
	srcStride := a.loadByteSize(a.operandField(1, "Stride"))
	forEachBlock := func(size string, body func(first reg.Register)) {
		first := a.GP64()
		last := a.copyToRegister(a.field(size))
		loop := a.newLabel("loop")
		done := a.newLabel("done")
		a.SUBQ(operand.I8(blockSize), last)
		a.XORQ(first, first)
		a.emitLabel(loop)
		body(first)
		a.CMPQ(first, last)
		a.JEQ(done)
		a.ADDQ(operand.I8(blockSize), first)
		a.CMPQ(first, last)
		a.CMOVQGT(last, first)
		a.JMP(loop)
		a.emitLabel(done)
	}
	blockAddress := func(i int, stride, row, col reg.Register) operand.Mem {
		base := a.copyToRegister(row)
		a.IMULQ(stride, base)
		a.ADDQ(a.operandField(i, "Data"), base)
		return operand.Mem{Base: base, Index: col, Scale: floatSize}
	}
	forEachBlock("grid_rows", func(i reg.Register) {
		forEachBlock("grid_cols", func(j reg.Register) {
			src := blockAddress(1, srcStride, j, i)
			dst := blockAddress(0, dstStride, i, j)
			var rows [blockSize]vector
			for row := range rows {
				rows[row] = a.YMM()
				a.VMOVUPS(src, rows[row])
				a.ADDQ(srcStride, src.Base)
			}
			// Two rounds of interleaving transpose each 4×4 quarter.
			for range 2 {
				for quarter := 0; quarter < blockSize; quarter += 4 {
					unshuffled := [4]vector(rows[quarter:])
					for row := range 2 {
						low := a.YMM()
						high := a.YMM()
						a.VUNPCKLPS(unshuffled[row+2], unshuffled[row], low)
						a.VUNPCKHPS(unshuffled[row+2], unshuffled[row], high)
						rows[quarter+2*row], rows[quarter+2*row+1] = low, high
					}
				}
			}
			for _, halves := range []operand.U8{0x20, 0x31} {
				for row := range 4 {
					result := a.YMM()
					a.VPERM2F128(halves, rows[row+4], rows[row], result)
					a.VMOVUPS(result, dst)
					a.ADDQ(dstStride, dst.Base)
				}
			}
		})
	})
}
