package kernel

import (
	"encoding/binary"
	"math"
)

// leavesPerGroup is the number of bytes that one vector shuffle selects from.
const leavesPerGroup = 16

// leafGroup holds the values of leavesPerGroup leaves: element [b][i] is byte b of value i.
type leafGroup [4][leavesPerGroup]uint8

// LeafValues is a table of the value of each leaf of a tree.
type LeafValues struct {
	values *[MaxSplits + 1]float32
	groups []leafGroup
}

// NewLeafValues copies values, which has at most [MaxSplits]+1 elements. The other leaves have the
// value 0.
func NewLeafValues(values []float32) LeafValues {
	table := LeafValues{new([MaxSplits + 1]float32), make([]leafGroup, (len(values)+leavesPerGroup-1)/leavesPerGroup)}
	for leaf, value := range values {
		table.values[leaf] = value
		var valueBytes [4]byte
		binary.LittleEndian.PutUint32(valueBytes[:], math.Float32bits(value))
		for plane, valueByte := range valueBytes {
			table.groups[leaf/leavesPerGroup][plane][leaf%leavesPerGroup] = valueByte
		}
	}
	return table
}

// AddTo adds the value of leaves[i] to sums[i].
func (l *LeafValues) AddTo(sums *[TileRows]float32, leaves *[TileRows]uint8) {
	addLeafValues(&leafArgs{sums: sums, leaves: leaves, values: l.values, groups: l.groups})
}

// leafArgs holds the arguments of addLeafValues.
type leafArgs struct {
	sums   *[TileRows]float32
	leaves *[TileRows]uint8
	values *[MaxSplits + 1]float32
	groups []leafGroup
}

func addLeafValuesPortable(args *leafArgs) {
	sums := args.sums
	values := args.values
	for i, leaf := range args.leaves {
		sums[i] += values[leaf]
	}
}
