package main

import "github.com/flowsieve/flowsieve/internal/ml/kernel/generate/neon"

// neonTileVectors is the width of the widest tile, whose sums take 24 of the 32 registers.
const neonTileVectors = 4

// emitPanel emits the routine for a product of one column, or of 4 to 16. A tile's sums stay in
// registers and add their terms in order, so an element's value is independent of the shape of its
// tile.
func (a *neonAssembler) emitPanel() {
	columnCount := a.loadField("productArgs_columnCount")
	panel := neonPanel{
		neonAssembler:    a,
		left:             a.loadField("productArgs_left"),
		result:           a.loadField("productArgs_result"),
		remainingRows:    a.loadField("productArgs_rowCount"),
		leftRowStride:    a.loadByteSize("productArgs_leftRowStride"),
		leftColumnStride: a.loadByteSize("productArgs_leftColumnStride"),
		rightStride:      a.loadByteSize("productArgs_rightStride"),
		resultStride:     a.loadByteSize("productArgs_resultStride"),
		tailOffset:       a.Compute("SUB", neon.VectorSize, a.loadByteSize("productArgs_columnCount")),
	}
	end := a.NewLabel("end")
	for panel.vectorCount = range neonTileVectors + 1 {
		wider := a.NewLabel("wider")
		a.Emit("CMP", max(1, panel.vectorCount*neonLanes), columnCount)
		a.Emit("BGT", wider)
		panel.emitTiles()
		a.Emit("B", end)
		a.EmitLabel(wider)
	}
	a.EmitLabel(end)
}

type neonPanel struct {
	*neonAssembler
	left, result, remainingRows                                neon.Register // addresses of the next tile, and the remaining row count
	leftRowStride, leftColumnStride, rightStride, resultStride neon.Register // strides in bytes
	// tailOffset is the position in bytes of a row's last vector, which ends with the row and so may
	// overlap the vector before it.
	tailOffset neon.Register
	// vectorCount is 0 for a single column, which uses lane 0 of one vector.
	vectorCount int
}

// emitTiles emits a loop over the panel's tiles for each height, highest first.
func (p neonPanel) emitTiles() {
	for height := maxProductTileRows; height > 0; height-- {
		loop := p.NewLabel("rows")
		lower := p.NewLabel("lower")
		p.EmitLabel(loop)
		p.Emit("CMP", height, p.remainingRows)
		p.Emit("BLT", lower)
		sums := p.initialiseSums(height)
		p.accumulateProducts(sums)
		p.storeResults(sums)
		p.Emit("SUB", height, p.remainingRows)
		p.Emit("B", loop)
		p.EmitLabel(lower)
	}
}

func (p neonPanel) loadRow(row neon.Register) []neon.Vector {
	if p.vectorCount == 0 {
		return []neon.Vector{p.Load("FMOVS", row.Offset(0))}
	}
	return append(p.LoadVectors(row, 0, p.vectorCount-1), p.LoadIndexed("FMOVQ", row, p.tailOffset))
}

func (p neonPanel) storeRow(row neon.Register, values []neon.Vector) {
	if p.vectorCount == 0 {
		p.Emit("FMOVS", values[0].Float(), row.Offset(0))
		return
	}
	p.StoreVectors(row, 0, values[:p.vectorCount-1]...)
	p.StoreIndexed("FMOVQ", row, p.tailOffset, values[p.vectorCount-1])
}

// initialiseSums returns a tile's sums by row: the bias, plus the destination if accumulate is set.
func (p neonPanel) initialiseSums(height int) [][]neon.Vector {
	sums := make([][]neon.Vector, height)
	for range max(1, p.vectorCount) {
		sums[0] = append(sums[0], p.NewZeroVector())
	}
	bias := p.loadField("productArgs_bias")
	p.EmitIfNotZero(bias, func() {
		for i, value := range p.loadRow(bias) {
			p.Emit("VMOV", value.As(neon.B16), sums[0][i].As(neon.B16))
		}
	})
	for rowIndex := 1; rowIndex < height; rowIndex++ {
		for _, first := range sums[0] {
			sums[rowIndex] = append(sums[rowIndex], p.Copy(first))
		}
	}
	p.emitIfFlag("productArgs_accumulate", func() {
		destination := p.Compute("MOVD", p.result)
		for _, row := range sums {
			for i, value := range p.loadRow(destination) {
				p.ApplyTo(row[i], "VFADD", neon.S4, row[i], value)
			}
			p.Emit("ADD", p.resultStride, destination)
		}
	})
	return sums
}

func (p neonPanel) accumulateProducts(sums [][]neon.Vector) {
	var leftRows []neon.Register
	for range sums {
		leftRows = append(leftRows, p.Compute("MOVD", p.left))
		p.Emit("ADD", p.leftRowStride, p.left)
	}
	leftOffset := p.Compute("MOVD", 0)
	right := p.loadField("productArgs_right")
	p.EmitLoop(p.loadField("productArgs_depth"), func() {
		terms := p.loadRow(right)
		for rowIndex, row := range sums {
			factor := p.LoadIndexed("FMOVS", leftRows[rowIndex], leftOffset)
			for i, sum := range row {
				p.AddScaled(sum, terms[i], factor)
			}
		}
		p.Emit("ADD", p.leftColumnStride, leftOffset)
		p.Emit("ADD", p.rightStride, right)
	})
}

func (p neonPanel) storeResults(sums [][]neon.Vector) {
	p.emitIfFlag("productArgs_relu", func() {
		zero := p.NewZeroVector()
		for _, row := range sums {
			for _, sum := range row {
				p.ApplyTo(sum, "VFMAX", neon.S4, sum, zero)
			}
		}
	})
	for _, row := range sums {
		p.storeRow(p.result, row)
		p.Emit("ADD", p.resultStride, p.result)
	}
}

// emitIfFlag emits body, to be executed only if the bool argument named flag is true.
func (p neonPanel) emitIfFlag(flag string, body func()) {
	p.EmitIfNotZero(p.Compute("MOVBU", p.args.Offset(flag)), body)
}
