package main

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/kernel/generate/neon"
)

// emitDistances emits the routine that computes the squared distances from a query to a block of
// points, and the mask of those within the limit.
func (a *neonAssembler) emitDistances() {
	query := a.loadField("distanceArgs_query")
	points := a.loadField("distanceArgs_points")
	stride := a.loadByteSize("distanceArgs_stride")
	sums := make([]neon.Vector, pointsPerBlock/neonLanes)
	for i := range sums {
		sums[i] = a.NewZeroVector()
	}
	a.EmitLoop(a.loadLength("distanceArgs_query"), func() {
		coordinate := a.broadcastNext(query)
		for first := 0; first < len(sums); first += 2 {
			for i, values := range a.LoadVectors(points, first*neon.VectorSize, 2) {
				difference := a.Apply("VFSUB", neon.S4, coordinate, values)
				a.ApplyTo(sums[first+i], "VFMLA", neon.S4, difference, difference)
			}
		}
		a.Emit("ADD", stride, points)
	})
	distances := a.loadField("distanceArgs_distances")
	a.EmitIfNotZero(distances, func() { a.StoreVectors(distances, 0, sums...) })
	limit := a.broadcastField("distanceArgs_limit")
	var byteMasks []neon.Vector
	for group := range slices.Chunk(sums, floatSize) {
		for _, sum := range group {
			a.ApplyTo(sum, "VFCMGE", neon.S4, limit, sum)
		}
		byteMasks = append(byteMasks, a.Narrow(group))
	}
	a.Emit("FMOVD", a.ExtractMaskBits(byteMasks...).Float(), a.args.Offset("distanceArgs_within"))
}

func (a *neonAssembler) emitSquaredErrors() {
	cursor := a.newCursor(3)
	cursor.forEachRow(func(forEachVector func(func())) {
		sum := a.NewZeroVector()
		forEachVector(func() {
			difference := cursor.apply("VFSUB", neon.S4, cursor.loadOperand(1), cursor.loadOperand(2))
			a.ApplyTo(sum, "VFMLA", neon.S4, difference, difference)
		})
		for range 2 {
			a.ApplyTo(sum, "VFADDP", neon.S4, sum, sum)
		}
		a.Emit("FMOVS", sum.Float(), cursor.rows[0].Offset(0))
	})
}
