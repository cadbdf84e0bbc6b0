package columnar

import (
	"encoding/binary"
	"slices"
)

const (
	// tileRowCount is the number of rows transposed at a time, sized to fit the CPU cache.
	tileRowCount  = 128
	cacheLineSize = 64
	// A block is wordSize rows by wordSize bytes.
	wordSize = 8
)

// findVaryingBytes returns a row-sized mask that is nonzero at each offset where the rows differ.
func findVaryingBytes(memory []byte, rowSize int) []byte {
	varying := make([]byte, rowSize)
	for tile := range slices.Chunk(memory, tileRowCount*rowSize) {
		offset := 0
		for ; offset+wordSize <= rowSize; offset += wordSize {
			firstWord := binary.LittleEndian.Uint64(memory[offset:])
			difference := binary.LittleEndian.Uint64(varying[offset:])
			for i := offset; i < len(tile); i += rowSize {
				difference |= binary.LittleEndian.Uint64(tile[i:]) ^ firstWord
			}
			binary.LittleEndian.PutUint64(varying[offset:], difference)
		}
		for ; offset < rowSize; offset++ {
			for i := offset; i < len(tile) && varying[offset] == 0; i += rowSize {
				varying[offset] = tile[i] ^ memory[offset]
			}
		}
	}
	return varying
}

// gatherPlanes fills each plane that is not nil with the byte at its index in every row.
func gatherPlanes(planes [][]byte, rows []byte) {
	rowSize := len(planes)
	forEachTile(planes, len(rows)/rowSize, func(offset, start, end int) {
		for i := start; i < end; i += wordSize {
			var block [wordSize]uint64
			for j := range block {
				block[j] = binary.LittleEndian.Uint64(rows[(i+j)*rowSize+offset:])
			}
			transposeBlock(&block)
			for j, plane := range planes[offset : offset+wordSize] {
				if plane != nil {
					binary.LittleEndian.PutUint64(plane[i:], block[j])
				}
			}
		}
	}, func(offset, start, end int) {
		plane := planes[offset][start:end]
		source := rows[start*rowSize+offset:]
		for i := range plane {
			plane[i] = source[i*rowSize]
		}
	}, func(_, _ int) {})
}

// scatterPlanes is the inverse of gatherPlanes. The bytes without a plane come from constantRow.
func scatterPlanes(rows []byte, planes [][]byte, constantRow []byte) {
	const repeatByte = 0x0101010101010101
	rowSize := len(planes)
	constantTile := slices.Repeat(constantRow, min(tileRowCount, len(rows)/rowSize))
	forEachTile(planes, len(rows)/rowSize, func(offset, start, end int) {
		for i := start; i < end; i += wordSize {
			var block [wordSize]uint64
			for j, plane := range planes[offset : offset+wordSize] {
				if plane != nil {
					block[j] = binary.LittleEndian.Uint64(plane[i:])
				} else {
					block[j] = uint64(constantRow[offset+j]) * repeatByte
				}
			}
			transposeBlock(&block)
			for j := range block {
				binary.LittleEndian.PutUint64(rows[(i+j)*rowSize+offset:], block[j])
			}
		}
	}, func(offset, start, end int) {
		destination := rows[start*rowSize+offset:]
		for i, value := range planes[offset][start:end] {
			destination[i*rowSize] = value
		}
	}, func(start, end int) { copy(rows[start*rowSize:end*rowSize], constantTile) })
}

// forEachTile calls startTile with each range of rows, and then covers the range's planes that
// are not nil: with visitWord for wordSize planes from offset, and visitByte for single ones.
func forEachTile(planes [][]byte, rowCount int, visitWord, visitByte func(offset, start, end int), startTile func(start, end int)) {
	// Transposing a block takes as long as moving this many planes byte by byte.
	const minPlanesPerWord = 4
	var wordOffsets, byteOffsets, allOffsets []int
	for wordOffset := 0; wordOffset < len(planes); wordOffset += wordSize {
		firstIndex := len(allOffsets)
		for offset := wordOffset; offset < min(len(planes), wordOffset+wordSize); offset++ {
			if planes[offset] != nil {
				allOffsets = append(allOffsets, offset)
			}
		}
		if len(allOffsets)-firstIndex >= minPlanesPerWord && wordOffset+wordSize <= len(planes) {
			wordOffsets = append(wordOffsets, wordOffset)
		} else {
			byteOffsets = append(byteOffsets, allOffsets[firstIndex:]...)
		}
	}
	for start := 0; start < rowCount; start += tileRowCount {
		end := min(start+tileRowCount, rowCount)
		if end-start < tileRowCount {
			wordOffsets = nil
			byteOffsets = allOffsets
		}
		startTile(start, end)
		for _, offset := range wordOffsets {
			visitWord(offset, start, end)
		}
		for _, offset := range byteOffsets {
			visitByte(offset, start, end)
		}
	}
}

// transposeBlock exchanges byte i of word j with byte j of word i, in three rounds of block swaps.
func transposeBlock(block *[wordSize]uint64) {
	const lowHalves, lowQuarters, lowEighths = 0x00000000ffffffff, 0x0000ffff0000ffff, 0x00ff00ff00ff00ff
	w0, w4 := swapBits(block[0], block[4], 32, lowHalves)
	w1, w5 := swapBits(block[1], block[5], 32, lowHalves)
	w2, w6 := swapBits(block[2], block[6], 32, lowHalves)
	w3, w7 := swapBits(block[3], block[7], 32, lowHalves)
	w0, w2 = swapBits(w0, w2, 16, lowQuarters)
	w1, w3 = swapBits(w1, w3, 16, lowQuarters)
	w4, w6 = swapBits(w4, w6, 16, lowQuarters)
	w5, w7 = swapBits(w5, w7, 16, lowQuarters)
	block[0], block[1] = swapBits(w0, w1, 8, lowEighths)
	block[2], block[3] = swapBits(w2, w3, 8, lowEighths)
	block[4], block[5] = swapBits(w4, w5, 8, lowEighths)
	block[6], block[7] = swapBits(w6, w7, 8, lowEighths)
}

// swapBits exchanges the bits of first under mask<<shift with those of second under mask.
func swapBits(first, second uint64, shift uint, mask uint64) (uint64, uint64) {
	difference := (first>>shift ^ second) & mask
	return first ^ difference<<shift, second ^ difference
}
