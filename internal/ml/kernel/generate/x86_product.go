package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// emitPanel emits the routine for a product that is at most one tile wide. A tile's sums stay in
// registers and add their terms in order, so an element's value is independent of the shape of
// its tile.
func (a *x86Assembler) emitPanel() {
	state := &panelState{
		x86Assembler:     a,
		left:             a.copyToRegister(a.field("productArgs_left")),
		result:           a.copyToRegister(a.field("productArgs_result")),
		remainingRows:    a.copyToRegister(a.field("productArgs_rowCount")),
		leftRowStride:    a.loadByteSize(a.field("productArgs_leftRowStride")),
		leftColumnStride: a.loadByteSize(a.field("productArgs_leftColumnStride")),
		rightStride:      a.loadByteSize(a.field("productArgs_rightStride")),
		resultStride:     a.loadByteSize(a.field("productArgs_resultStride")),
	}
	end := a.newLabel("end")
	for vectors := 1; vectors <= a.tileVectors; vectors++ {
		wider := a.newLabel("wider")
		partial := a.newLabel("partial")
		a.CMPQ(a.field("productArgs_columnCount"), operand.I32(vectors*a.lanes))
		a.JGT(wider)
		if a.instructionSet == avx2 && vectors > 1 {
			// A masked store takes tens of cycles on AMD processors without AVX-512.
			overlapOffset := a.loadByteSize(a.field("productArgs_columnCount"))
			a.SUBQ(operand.I8(a.vectorSize()), overlapOffset)
			state.emitTiles(vectors, tail{offset: overlapOffset}, end)
		} else {
			a.JLT(partial)
			state.emitTiles(vectors, tail{}, end)
			a.emitLabel(partial)
			state.emitTiles(vectors, tail{mask: a.loadTailMask(a.field("productArgs_columnCount"))}, end)
		}
		a.emitLabel(wider)
	}
	a.emitLabel(end)
}

type panelState struct {
	*x86Assembler
	left, result, remainingRows                                reg.Register // addresses of the next tile, and the remaining row count
	leftRowStride, leftColumnStride, rightStride, resultStride reg.Register // strides in bytes
}

// tail describes the last vector of a row. At most one field is set.
type tail struct {
	mask mask
	// offset is the position in bytes of a vector that ends with the row, and so may overlap the
	// vector before it.
	offset reg.Register
}

// emitTiles emits the loop over the panel's tiles, top to bottom, followed by a jump to end.
func (p *panelState) emitTiles(vectors int, lastVector tail, end operand.LabelRef) {
	tileRows := min(maxProductTileRows, p.tileSums/vectors)
	tiles := make([]operand.LabelRef, tileRows+1)
	for height := range tiles {
		tiles[height] = p.newLabel("rows")
	}
	tiles[0] = end
	next := p.newLabel("next")

	// A tile of one or two rows has too few sums to hide the latency of FMA,
	// so the last two tiles share their rows more evenly.
	p.emitLabel(next)
	p.CMPQ(p.remainingRows, operand.I8(tileRows+2))
	p.JGT(tiles[tileRows])
	p.CMPQ(p.remainingRows, operand.I8(tileRows))
	p.JGT(tiles[tileRows-2])
	for height := range tileRows {
		p.CMPQ(p.remainingRows, operand.I8(height))
		p.JEQ(tiles[height])
	}
	for height := tileRows; height > 0; height-- {
		p.emitLabel(tiles[height])
		current := tile{p, make([][]vector, height), make([]mask, vectors), lastVector.offset}
		current.masks[vectors-1] = lastVector.mask
		current.initialiseSums()
		current.accumulateProducts()
		current.storeResults()
		p.SUBQ(operand.I8(height), p.remainingRows)
		p.JMP(next)
	}
}

type tile struct {
	*panelState
	sums       [][]vector // by row, then by vector
	masks      []mask     // by vector
	tailOffset reg.Register
}

func (t tile) vectorAddress(row reg.Register, vectorIndex int) operand.Mem {
	if t.tailOffset != nil && vectorIndex == len(t.masks)-1 {
		return operand.Mem{Base: row, Index: t.tailOffset, Scale: 1}
	}
	return operand.Mem{Base: row, Disp: vectorIndex * t.vectorSize()}
}

// initialiseSums sets the sums to the bias, plus the destination if accumulate is set.
func (t tile) initialiseSums() {
	for range t.masks {
		t.sums[0] = append(t.sums[0], t.newZeroVector())
	}
	bias := t.copyToRegister(t.field("productArgs_bias"))
	t.emitIfNotEqual(bias, 0, func() {
		for vectorIndex, sum := range t.sums[0] {
			t.VMOVAPS(t.load(t.vectorAddress(bias, vectorIndex), t.masks[vectorIndex]), sum)
		}
	})
	for rowIndex := 1; rowIndex < len(t.sums); rowIndex++ {
		for _, first := range t.sums[0] {
			sum := t.newVector()
			t.VMOVAPS(first, sum)
			t.sums[rowIndex] = append(t.sums[rowIndex], sum)
		}
	}
	t.emitIfFlag("productArgs_accumulate", func() {
		destination := t.copyToRegister(t.result)
		for _, row := range t.sums {
			for vectorIndex, sum := range row {
				t.VADDPS(t.load(t.vectorAddress(destination, vectorIndex), t.masks[vectorIndex]), sum, sum)
			}
			t.ADDQ(t.resultStride, destination)
		}
	})
}

func (t tile) accumulateProducts() {
	// One base register can address three rows with a scaled index.
	const rowsPerBase = 3
	bases := []reg.Register{t.copyToRegister(t.left)}
	for rowIndex := range t.sums {
		if rowIndex == rowsPerBase {
			bases = append(bases, t.copyToRegister(t.left))
		}
		t.ADDQ(t.leftRowStride, t.left)
	}
	right := t.copyToRegister(t.field("productArgs_right"))
	t.emitLoop(t.copyToRegister(t.field("productArgs_depth")), func() {
		var terms []vector
		for vectorIndex, laneMask := range t.masks {
			terms = append(terms, t.load(t.vectorAddress(right, vectorIndex), laneMask))
		}
		for rowIndex, row := range t.sums {
			element := operand.Mem{Base: bases[rowIndex/rowsPerBase]}
			if rowIndex%rowsPerBase > 0 {
				element = element.Idx(t.leftRowStride, uint8(rowIndex%rowsPerBase))
			}
			factor := t.broadcast(element)
			for vectorIndex, sum := range row {
				t.VFMADD231PS(terms[vectorIndex], factor, sum)
			}
		}
		for _, base := range bases {
			t.ADDQ(t.leftColumnStride, base)
		}
		t.ADDQ(t.rightStride, right)
	})
}

func (t tile) storeResults() {
	t.emitIfFlag("productArgs_relu", func() {
		zero := t.newZeroVector()
		for _, row := range t.sums {
			for _, sum := range row {
				t.VMAXPS(sum, zero, sum)
			}
		}
	})
	for _, row := range t.sums {
		for vectorIndex, sum := range row {
			t.store(t.vectorAddress(t.result, vectorIndex), t.masks[vectorIndex], sum)
		}
		t.ADDQ(t.resultStride, t.result)
	}
}

// emitIfFlag emits body, to be executed only if the bool argument named flag is true.
func (t tile) emitIfFlag(flag string, body func()) {
	skip := t.newLabel("skip")
	t.CMPB(t.field(flag), operand.U8(0))
	t.JEQ(skip)
	body()
	t.emitLabel(skip)
}
