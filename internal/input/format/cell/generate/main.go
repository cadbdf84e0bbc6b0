// Command generate writes the cell package's AVX2 and NEON assembly. Each function has a portable Go
// equivalent that defines its result.
//
// It is a separate module so that flowsieve does not depend on avo. Run it with "go generate
// ./internal/input/format/cell".
package main

import (
	"flag"
	"log"

	"github.com/mmcloughlin/avo/build"
)

// These must agree with the declarations in the cell package, whose tests detect a mismatch.
const (
	minBatchCells, maxBatchCells     = 4, 128
	noPoint                          = 32
	integerBatchSize, maxBatchDigits = 8, 15
	// digitsSize is the size of a cell's digits, of a shuffle and of a decimalScale.
	digitsSize = 16
	// Field offsets in a decimalBatch.
	scalesOffset, signsOffset = maxBatchCells * digitsSize, 2 * maxBatchCells * digitsSize
	// Field offsets in an addressPattern.
	minOctetsOffset, endMaskOffset = 16, 32
	// The base-2 logarithms of the sizes of a decimalLayout and an addressPattern.
	layoutShift, patternShift = 5, 6
)

// nanBits is float32(math.NaN()).
const nanBits = 0x7fc00000

func main() {
	neonPath := flag.String("neon", "", "output `file` for arm64")
	flag.Parse()
	if err := writeNEONAssembly(*neonPath); err != nil {
		log.Fatal(err)
	}
	emitFindBounds()
	emitAlignDecimals()
	emitConvertDecimals()
	emitParseIntegers()
	emitParseDottedQuad()
	build.Generate()
}
