package main

import "github.com/flowsieve/flowsieve/internal/ml/kernel/generate/neon"

// emitRoute emits the routine that applies each split to a tile, with the leaf indices in
// registers.
func (a *neonAssembler) emitRoute() {
	tile := a.loadField("routeArgs_tile")
	split := a.loadField("routeArgs_splits")
	leaves := make([]neon.Vector, tileRowCount/neon.VectorSize)
	for i := range leaves {
		leaves[i] = a.NewZeroVector()
	}
	newLeaf := a.NewZeroVector()
	broadcastField := func(name string) neon.Vector {
		result := a.NewVector()
		a.Emit("VLD1R", a.Compute("ADD", "$vectorSplit_"+name, split).Offset(""), result.List(neon.S4))
		return result
	}
	a.EmitLoop(a.loadLength("routeArgs_splits"), func() {
		column := a.Compute("ADD", tile, a.Compute("MOVD", split.Offset("vectorSplit_columnOffset")))
		a.ApplyTo(newLeaf, "VADD", neon.B16, newLeaf, a.RepeatByte(1))
		parent := broadcastField("leaf")
		shift := broadcastField("shift")
		limit := broadcastField("limit")
		for i, values := range a.LoadVectors(column, 0, len(leaves)) {
			isOutside := a.Apply("VCMGT", neon.B16, a.Apply("VADD", neon.B16, values, shift), limit)
			isMoved := a.Apply("VBIC", neon.B16, a.Apply("VCMEQ", neon.B16, leaves[i], parent), isOutside)
			a.ApplyTo(leaves[i], "VBIT", neon.B16, newLeaf, isMoved)
		}
		a.Emit("ADD", "$vectorSplit__size", split)
	})
	a.StoreVectors(a.loadField("routeArgs_leaves"), 0, leaves...)
}

// emitAddLeafValues emits the routine that looks up each byte of the leaf values in a table, and
// interleaves the four results.
func (a *neonAssembler) emitAddLeafValues() {
	leaves := a.loadField("leafArgs_leaves")
	sums := a.loadField("leafArgs_sums")
	a.EmitLoop(a.Compute("MOVD", tileRowCount/neon.VectorSize), func() {
		indexes := a.Load("FMOVQ.P", leaves.Offset(neon.VectorSize))
		var planes [floatSize]neon.Vector
		for i := range planes {
			planes[i] = a.NewZeroVector()
		}
		group := a.loadField("leafArgs_groups")
		a.EmitLoop(a.loadLength("leafArgs_groups"), func() {
			for i, table := range a.LoadVectors(group, 0, len(planes)) {
				// An index outside the group leaves its lane unchanged.
				a.Emit("VTBX", indexes.As(neon.B16), table.List(neon.B16), planes[i].As(neon.B16))
			}
			a.ApplyTo(indexes, "VSUB", neon.B16, indexes, a.RepeatByte(leavesPerGroup))
			a.Emit("ADD", floatSize*leavesPerGroup, group)
		})
		totals := a.LoadVectors(sums, 0, floatSize)
		halves := []string{"VZIP1", "VZIP2"}
		for i, interleaveBytes := range halves {
			low := a.Apply(interleaveBytes, neon.B16, planes[0], planes[1])
			high := a.Apply(interleaveBytes, neon.B16, planes[2], planes[3])
			for j, interleaveWords := range halves {
				a.ApplyTo(totals[2*i+j], "VFADD", neon.S4, totals[2*i+j], a.Apply(interleaveWords, neon.H8, low, high))
			}
		}
		a.StoreVectors(sums, 0, totals...)
		a.Emit("ADD", floatSize*neon.VectorSize, sums)
	})
}

// emitFindBins emits the routine that compares every value with every edge.
func (a *neonAssembler) emitFindBins() {
	a.emitNarrowingLoop("binArgs", func(values []neon.Vector) []neon.Vector {
		bins := make([]neon.Vector, len(values))
		for i, value := range values {
			bins[i] = a.Shift("VUSHR", a.Apply("VFCMEQ", neon.S4, value, value), 31)
		}
		edges := a.loadField("binArgs_edges")
		a.EmitLoop(a.loadLength("binArgs_edges"), func() {
			edge := a.broadcastNext(edges)
			for i, bin := range bins {
				a.ApplyTo(bin, "VSUB", neon.S4, bin, a.Apply("VFCMGT", neon.S4, values[i], edge))
			}
		})
		return bins
	})
}

func (a *neonAssembler) emitQuantise() {
	low := a.broadcastField("quantiseArgs_low")
	high := a.broadcastField("quantiseArgs_high")
	a.emitNarrowingLoop("quantiseArgs", func(values []neon.Vector) []neon.Vector {
		for i, value := range values {
			// Clamping keeps a NaN, which converts to 0.
			clamped := a.Apply("VFMIN", neon.S4, a.Apply("VFMAX", neon.S4, value, low), high)
			values[i] = a.Convert("VFCVTZS", clamped, neon.S4, neon.S4)
		}
		return values
	})
}

// emitNarrowingLoop emits a loop over the blocks of the field src of argsType. It stores in the field
// dst, as bytes, the integers that convert returns for a block's vectors.
func (a *neonAssembler) emitNarrowingLoop(argsType string, convert func([]neon.Vector) []neon.Vector) {
	dst := a.loadField(argsType + "_dst")
	src := a.loadField(argsType + "_src")
	a.EmitLoop(a.loadField(argsType+"_blockCount"), func() {
		integers := convert(a.LoadVectors(src, 0, valuesPerBlock/neonLanes))
		a.StoreVectors(dst, 0, a.Narrow(integers), a.Narrow(integers[floatSize:]))
		a.Emit("ADD", valuesPerBlock, dst)
		a.Emit("ADD", floatSize*valuesPerBlock, src)
	})
}
