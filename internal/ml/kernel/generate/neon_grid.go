package main

import (
	"fmt"

	"github.com/flowsieve/flowsieve/internal/ml/kernel/generate/neon"
)

// neonLanes is the number of float32 values in a vector.
const neonLanes = neon.VectorSize / floatSize

// neonAssembler emits the routines for arm64.
type neonAssembler struct {
	neon.Assembler
	args neon.Register // the current routine's argument
}

// loadField returns a new register holding a field of the argument struct, by its name in go_asm.h.
func (a *neonAssembler) loadField(name string) neon.Register {
	return a.Compute("MOVD", a.args.Offset(name))
}

// loadLength returns a new register holding the length of a field that is a slice.
func (a *neonAssembler) loadLength(name string) neon.Register {
	return a.loadField(fmt.Sprintf("(%s+%d)", name, lengthOffset))
}

// loadByteSize returns a new register holding the size in bytes of a field's count of float32 values.
func (a *neonAssembler) loadByteSize(name string) neon.Register {
	return a.Compute("LSL", 2, a.loadField(name))
}

// broadcastField returns a new vector with a 32-bit field in every lane.
func (a *neonAssembler) broadcastField(name string) neon.Vector {
	return a.Broadcast(neon.S4, a.Compute("MOVWU", a.args.Offset(name)))
}

// broadcastNext returns a new vector with the 32 bits at pointer in every lane, and advances pointer.
func (a *neonAssembler) broadcastNext(pointer neon.Register) neon.Vector {
	result := a.NewVector()
	a.Emit("VLD1R.P", pointer.Offset(floatSize), result.List(neon.S4))
	return result
}

// neonCursor iterates over all operands of a grid together. NEON has no masked loads, so the values
// after a row's last whole vector pass through the same instructions one at a time, in lane 0.
type neonCursor struct {
	*neonAssembler
	rows       []neon.Register // the current row of each operand
	offset     neon.Register   // byte offset in the row
	moveOpcode string          // loads and stores a whole vector, or lane 0
}

func (a *neonAssembler) newCursor(operands int) *neonCursor {
	cursor := &neonCursor{neonAssembler: a, offset: a.NewRegister()}
	for i := range operands {
		cursor.rows = append(cursor.rows, a.loadField(formatOperandOffset(i, "Data")))
	}
	return cursor
}

// forEachRow emits a loop over the grid's rows, with row as its body. row receives a function that
// emits a loop over that row's vectors.
func (c *neonCursor) forEachRow(row func(forEachVector func(body func()))) {
	size := c.loadByteSize("grid_cols")
	wholeVectorBytes := c.Compute("AND", -neon.VectorSize, size)
	emitSteps := func(moveOpcode string, step int, end neon.Register, body func()) {
		loop := c.NewLabel("loop")
		test := c.NewLabel("test")
		c.moveOpcode = moveOpcode
		c.Emit("B", test)
		c.EmitLabel(loop)
		body()
		c.Emit("ADD", step, c.offset)
		c.EmitLabel(test)
		c.Emit("CMP", end, c.offset)
		c.Emit("BLT", loop)
	}
	c.EmitLoop(c.loadField("grid_rows"), func() {
		row(func(body func()) {
			c.Emit("MOVD", 0, c.offset)
			emitSteps("FMOVQ", neon.VectorSize, wholeVectorBytes, body)
			emitSteps("FMOVS", floatSize, size, body)
		})
		for i, base := range c.rows {
			c.Emit("ADD", c.loadField(formatOperandOffset(i, "Stride")).ShiftLeft(2), base)
		}
	})
}

func (c *neonCursor) loadOperand(i int) vector {
	return c.LoadIndexed(c.moveOpcode, c.rows[i], c.offset)
}

func (c *neonCursor) storeOperand(i int, value vector) {
	c.StoreIndexed(c.moveOpcode, c.rows[i], c.offset, value.(neon.Vector))
}

func (c *neonCursor) broadcastScalar(i int) vector {
	return c.broadcastField(fmt.Sprintf("(grid_scalars+%d)", i*floatSize))
}

func (c *neonCursor) broadcastBits(value uint32) vector { return c.RepeatConstant(value) }
func (c *neonCursor) newZeroVector() vector             { return c.RepeatConstant(0) }

func (c *neonCursor) apply(opcode string, arrangement neon.Arrangement, left, right vector) neon.Vector {
	return c.Apply(opcode, arrangement, left.(neon.Vector), right.(neon.Vector))
}

func (c *neonCursor) add(left, right vector) vector { return c.apply("VFADD", neon.S4, left, right) }
func (c *neonCursor) sub(left, right vector) vector { return c.apply("VFSUB", neon.S4, left, right) }
func (c *neonCursor) mul(left, right vector) vector { return c.apply("VFMUL", neon.S4, left, right) }
func (c *neonCursor) div(left, right vector) vector { return c.apply("VFDIV", neon.S4, left, right) }
func (c *neonCursor) and(left, right vector) vector { return c.apply("VAND", neon.B16, left, right) }
func (c *neonCursor) or(left, right vector) vector  { return c.apply("VORR", neon.B16, left, right) }
func (c *neonCursor) subIntegers(left, right vector) vector {
	return c.apply("VSUB", neon.S4, left, right)
}
func (c *neonCursor) clampLow(value, floor vector) vector {
	return c.apply("VFMAX", neon.S4, value, floor)
}
func (c *neonCursor) clampHigh(value, ceiling vector) vector {
	return c.apply("VFMIN", neon.S4, value, ceiling)
}
func (c *neonCursor) compareLess(left, right vector) mask {
	return c.apply("VFCMGT", neon.S4, right, left)
}

func (c *neonCursor) findNaNs(value vector) mask {
	return c.Convert("VNOT", c.apply("VFCMEQ", neon.S4, value, value), neon.B16, neon.B16)
}

func (c *neonCursor) sqrt(value vector) vector {
	return c.Convert("VFSQRT", value.(neon.Vector), neon.S4, neon.S4)
}

func (c *neonCursor) convertToFloats(value vector) vector {
	return c.Convert("VSCVTF", value.(neon.Vector), neon.S4, neon.S4)
}

func (c *neonCursor) shiftLeft(value vector, bitCount int) vector {
	return c.Shift("VSHL", value.(neon.Vector), bitCount)
}

func (c *neonCursor) shiftRight(value vector, bitCount int) vector {
	return c.Shift("VSSHR", value.(neon.Vector), bitCount)
}

func (c *neonCursor) mulAdd(left, right, addend vector) vector {
	return c.ApplyTo(c.Copy(addend.(neon.Vector)), "VFMLA", neon.S4, left.(neon.Vector), right.(neon.Vector))
}

func (c *neonCursor) mulAddInPlace(left, right, addend vector) vector {
	return c.mulAdd(left, right, addend)
}

func (c *neonCursor) blend(laneMask mask, ifTrue, ifFalse vector) vector {
	return c.ApplyTo(c.Copy(laneMask.(neon.Vector)), "VBSL", neon.B16, ifTrue.(neon.Vector), ifFalse.(neon.Vector))
}

// emitTranspose emits a transposition in 4×4 blocks.
func (a *neonAssembler) emitTranspose() {
	dstStride := a.loadByteSize(formatOperandOffset(0, "Stride"))
	srcStride := a.loadByteSize(formatOperandOffset(1, "Stride"))
	dstData := a.loadField(formatOperandOffset(0, "Data"))
	srcData := a.loadField(formatOperandOffset(1, "Data"))
	computeAddress := func(data, stride, row, col neon.Register) neon.Register {
		return a.Compute("ADD", col.ShiftLeft(2), a.Compute("MADD", row, data, stride))
	}
	a.EmitBlockLoop(a.loadField("grid_rows"), neonLanes, func(i neon.Register) {
		a.EmitBlockLoop(a.loadField("grid_cols"), neonLanes, func(j neon.Register) {
			src := computeAddress(srcData, srcStride, j, i)
			dst := computeAddress(dstData, dstStride, i, j)
			var rows [neonLanes]neon.Vector
			for row := range rows {
				rows[row] = a.NewVector()
				a.Emit("VLD1.P", src.Index(srcStride, 0), rows[row].List(neon.S4))
			}
			for range 2 {
				rows = [...]neon.Vector{
					a.Apply("VZIP1", neon.S4, rows[0], rows[2]), a.Apply("VZIP2", neon.S4, rows[0], rows[2]),
					a.Apply("VZIP1", neon.S4, rows[1], rows[3]), a.Apply("VZIP2", neon.S4, rows[1], rows[3]),
				}
			}
			for _, row := range rows {
				a.Emit("VST1.P", row.List(neon.S4), dst.Index(dstStride, 0))
			}
		})
	})
}

// emitPrefetch emits the routine that prefetches every cache line of a slice.
func (a *neonAssembler) emitPrefetch() {
	line := a.loadField("prefetchArgs_data")
	end := a.Compute("ADD", a.loadLength("prefetchArgs_data").ShiftLeft(2), line)
	a.Emit("AND", -cacheLineSize, line)
	loop := a.NewLabel("loop")
	a.EmitLabel(loop)
	a.Emit("PRFM", line.Offset(0), "PLDL1KEEP")
	a.Emit("ADD", cacheLineSize, line)
	a.Emit("CMP", end, line)
	a.Emit("BLO", loop)
}
