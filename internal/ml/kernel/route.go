package kernel

import "math/bits"

// TileRows is the number of rows in a tile. A tile holds byte-sized values
// column by column: row i of column j is tile[j*TileRows+i].
const TileRows = 128

// MaxSplits is the maximum number of splits in a tree, so that a leaf index fits in a byte.
const MaxSplits = 255

// Split is one split of a decision tree. All rows start in leaf 0. Split i moves to leaf i+1 the
// rows of Leaf whose value in Column is in [Low, High].
type Split struct {
	Column          uint32
	Leaf, Low, High uint8
}

// Router evaluates a decision tree on a whole tile, one split at a time, without a branch per
// row.
type Router struct {
	splits  []vectorSplit
	columns int
}

// vectorSplit is a [Split] in the form that the assembly loads. A value is in the split's range if
// int8(value+shift) <= int8(limit).
type vectorSplit struct {
	columnOffset int
	// Each of these has one value in all four bytes, because a broadcast of 32 bits is only a load.
	leaf, shift, limit uint32
}

func newVectorSplit(split Split) vectorSplit {
	const everyByte, signBit = 0x01010101, 0x80
	return vectorSplit{
		columnOffset: int(split.Column) * TileRows,
		leaf:         everyByte * uint32(split.Leaf),
		shift:        everyByte * uint32(signBit-split.Low),
		limit:        everyByte * uint32(split.High-split.Low-signBit),
	}
}

// NewRouter copies a tree's splits.
func NewRouter(splits []Split) Router {
	router := Router{splits: make([]vectorSplit, len(splits))}
	for i, split := range splits {
		if i >= MaxSplits || int(split.Leaf) > i || split.Low > split.High {
			panic("kernel: splits do not form a valid tree")
		}
		router.splits[i] = newVectorSplit(split)
		router.columns = max(router.columns, int(split.Column)+1)
	}
	return router
}

// Route sets leaves[i] to the leaf of the tile's row i.
func (r Router) Route(leaves *[TileRows]uint8, tile []uint8) {
	route(&routeArgs{leaves: leaves, tile: tile[: r.columns*TileRows : len(tile)], splits: r.splits})
}

// routeArgs holds the arguments of route.
type routeArgs struct {
	leaves *[TileRows]uint8
	tile   []uint8
	splits []vectorSplit
}

// routePortable keeps a bit set of rows per leaf, so that a split reads only the rows of its
// leaf.
func routePortable(args *routeArgs) {
	leaves := args.leaves
	tile := args.tile
	splits := args.splits
	var leafRows [MaxSplits + 1]uint64
	for start := 0; start < TileRows; start += 64 {
		leafRows[0] = 1<<64 - 1
		for i, split := range splits {
			column := (*[64]uint8)(tile[split.columnOffset+start:])
			var moved uint64
			for rows := leafRows[uint8(split.leaf)]; rows != 0; rows &= rows - 1 {
				outOfRangeMask := (int64(int8(split.limit)) - int64(int8(column[bits.TrailingZeros64(rows)%64]+uint8(split.shift)))) >> 63
				moved |= rows & -rows &^ uint64(outOfRangeMask)
			}
			leafRows[uint8(split.leaf)] &^= moved
			leafRows[i+1] = moved
		}
		for leaf, rows := range leafRows[:len(splits)+1] {
			for ; rows != 0; rows &= rows - 1 {
				leaves[start+bits.TrailingZeros64(rows)] = uint8(leaf)
			}
		}
	}
}
