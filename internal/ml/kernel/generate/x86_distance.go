package main

import "github.com/mmcloughlin/avo/operand"

// emitDistances emits the routine that computes the squared distances from a query to a block of
// points, and the mask of those within the limit.
func (a *x86Assembler) emitDistances() {
	query := a.copyToRegister(a.field("distanceArgs_query"))
	points := a.copyToRegister(a.field("distanceArgs_points"))
	stride := a.loadByteSize(a.field("distanceArgs_stride"))
	sums := make([]vector, pointsPerBlock/a.lanes)
	for i := range sums {
		sums[i] = a.newZeroVector()
	}
	a.emitLoop(a.copyToRegister(a.field("distanceArgs_query").Offset(lengthOffset)), func() {
		coordinate := a.broadcast(operand.Mem{Base: query})
		for i, sum := range sums {
			difference := a.applyInstruction(a.VSUBPS, coordinate, operand.Mem{Base: points, Disp: i * a.vectorSize()})
			a.VFMADD231PS(difference, difference, sum)
		}
		a.ADDQ(operand.I8(floatSize), query)
		a.ADDQ(stride, points)
	})
	limit := a.broadcast(a.field("distanceArgs_limit"))
	within := a.copyToRegister(operand.U32(0))
	for i, sum := range sums {
		bits := a.extractMaskBits(a.compare(sum, lessOrEqual, limit))
		a.SHLQ(operand.U8(i*a.lanes), bits)
		a.ORQ(bits, within)
	}
	a.MOVQ(within, a.field("distanceArgs_within"))
	distances := a.copyToRegister(a.field("distanceArgs_distances"))
	a.emitIfNotEqual(distances, 0, func() {
		for i, sum := range sums {
			a.store(operand.Mem{Base: distances, Disp: i * a.vectorSize()}, nil, sum)
		}
	})
}

func (a *x86Assembler) emitSquaredErrors() {
	cursor := a.newCursor(3)
	cursor.forEachRow(func(forEachVector func(func())) {
		sum := cursor.newZeroVector()
		forEachVector(func() {
			difference := cursor.sub(cursor.loadOperand(1), cursor.loadOperand(2))
			cursor.VFMADD231PS(difference, difference, sum)
		})
		cursor.storeSum(operand.Mem{Base: cursor.rows[0]}, sum)
	})
}
