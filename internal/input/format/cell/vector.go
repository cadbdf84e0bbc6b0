//go:build amd64 || arm64

package cell

import (
	"math"
	"math/bits"
	"runtime"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

//go:generate go run -C generate . -out ../scan_amd64.s -neon ../scan_arm64.s -pkg cell

// useVectors selects the assembly, which is AVX2 or NEON.
var useVectors = kernel.Path() != "portable" && (runtime.GOARCH == "arm64" || cpu.X86.HasBMI1 && cpu.X86.HasBMI2)

//go:noescape
func findBoundsVector(text *byte, separator byte, bounds *uint32, limit int, positions *byte) (boundCount int, quoteMask uint32)

func findBounds(text []byte, separator byte, bounds []uint32) (boundCount int, isQuoted bool) {
	if !useVectors {
		return findBoundsGo(text, separator, bounds)
	}
	boundCount, quoteMask := findBoundsVector(&text[0], separator, &bounds[0], MaxCells, &setBitPositions[0][0])
	return boundCount, quoteMask != 0
}

// setBitPositions lists the positions of the set bits of each byte value.
var setBitPositions = func() (all [256][8]byte) {
	for mask := range all {
		for i, rest := 0, uint(mask); rest != 0; i, rest = i+1, rest&(rest-1) {
			all[mask][i] = byte(bits.TrailingZeros(rest))
		}
	}
	return all
}()

// decimalBatch holds cells between the two passes that parse them. The first takes one cell at a
// time, and the second does the arithmetic of several in each vector.
type decimalBatch struct {
	// digits holds each cell's digit values, right-aligned and without the decimal point.
	digits     [maxBatchCells][significantFloatChars]byte
	scales     [maxBatchCells]decimalScale
	isNegative [maxBatchCells]bool
}

// convertDecimals converts minBatchCells cells at a time.
const minBatchCells, maxBatchCells = 4, 128

// alignDecimals fills the first count cells of batch.
//
//go:noescape
func alignDecimals(batch *byte, count int, columns *int32, text *byte, bounds *uint32, layouts *byte, point byte)

// convertDecimals writes the first count cells of batch to dst, with NaN for an invalid one.
//
//go:noescape
func convertDecimals(batch *byte, count int, dst *float32) (allParsed bool)

func (r *Row) parseFloats(dst []float32, columns []int32, point byte) bool {
	text := r.text[:len(r.text)+Padding]
	allParsed := true
	for useVectors && len(dst) >= minBatchCells {
		if r.decimals == nil {
			r.decimals = new(decimalBatch)
		}
		batch := (*byte)(unsafe.Pointer(r.decimals))
		count := min(len(dst), maxBatchCells)
		alignDecimals(batch, count, &columns[0], &text[0], &r.bounds[0], (*byte)(unsafe.Pointer(&decimalLayouts)), point)
		allParsed = convertDecimals(batch, count, &dst[0]) && allParsed
		dst = dst[count:]
		columns = columns[count:]
	}
	return parseFloatsGo(dst, columns, text, r.bounds, point) && allParsed
}

// decimalLayout holds the parsing constants for one combination of length and decimal point
// position.
type decimalLayout struct {
	// shuffle right-aligns the digits, omitting the decimal point, and zeroes the other bytes.
	shuffle [significantFloatChars]byte
	decimalScale
}

type decimalScale struct {
	// minMantissa is the lowest accepted mantissa.
	divisor, minMantissa float64
}

// noPoint is the table index for an absent decimal point, and for a length above maxFloatChars.
const noPoint = maxFloatChars + 1

var decimalLayouts = func() (all [noPoint + 1][noPoint + 1]decimalLayout) {
	for length := range all {
		for pointIndex := range all[length] {
			layout := &all[length][pointIndex]
			keptLength := min(length, significantFloatChars)
			if length > significantFloatChars {
				layout.minMantissa = minMantissa
			}
			if length == 0 || length == noPoint || pointIndex == 0 || length > significantFloatChars && pointIndex >= significantFloatChars {
				layout.minMantissa = math.Inf(1)
			}
			layout.divisor = powersOfTen[max(0, keptLength-pointIndex-1)]
			for dstIndex, srcIndex := significantFloatChars-1, keptLength-1; dstIndex >= 0; dstIndex, srcIndex = dstIndex-1, srcIndex-1 {
				if srcIndex == pointIndex {
					srcIndex--
				}
				layout.shuffle[dstIndex] = byte(srcIndex) // a negative index zeroes the byte
			}
		}
	}
	return all
}()

//go:noescape
func parseIntegersVector(dst *uint64, columns *int32, text *byte, bounds *uint32, shuffles *byte) (ok bool)

func (r *Row) parseIntegers(dst *[IntegerBatchSize]uint64, columns *[IntegerBatchSize]int32) bool {
	if !useVectors {
		return r.parseIntegersGo(dst, columns)
	}
	return parseIntegersVector(&dst[0], &columns[0], unsafe.SliceData(r.text), &r.bounds[0], &integerShuffles[0])
}

// The 16 bytes of integerShuffles from offset n right-align n digits, and zero the other bytes.
var integerShuffles = func() (shuffles [2 * (maxBatchDigits + 1)]byte) {
	for i := range shuffles {
		shuffles[i] = byte(i - maxBatchDigits - 1) // a negative index zeroes the byte
	}
	return shuffles
}()

//go:noescape
func dottedQuadVector(text *byte, length int, hash uint32, patterns *byte) (octets uint32, ok bool)

// parseDottedQuad is the fast path for IPv4 addresses. The first octet is in the lowest byte of
// octets.
func parseDottedQuad(text []byte) (octets uint32, ok bool) {
	if !useVectors || len(text) >= 16 || cap(text) < 16 {
		return 0, false
	}
	return dottedQuadVector(unsafe.SliceData(text), len(text), patternHash, (*byte)(unsafe.Pointer(&addressPatterns)))
}

// addressPattern holds the parsing constants for one combination of octet lengths.
type addressPattern struct {
	// shuffle expands each octet to four bytes: units, tens, hundreds and zero.
	shuffle   [4][4]byte
	minOctets [4]uint32
	// endMask has a bit set at the position after each octet.
	endMask uint32
	_       [28]byte
}

// patternHash is a multiplier, found by search, that hashes all end masks without collisions.
const patternHash = 0x56af0e45

var addressPatterns = func() (all [256]addressPattern) {
	for lengths := range 3 * 3 * 3 * 3 {
		var pattern addressPattern
		for octet, end := 0, -1; octet < 4; octet, lengths = octet+1, lengths/3 {
			length := 1 + lengths%3
			end += 1 + length
			pattern.shuffle[octet] = [4]byte{0x80, 0x80, 0x80, 0x80}
			for digit := range length {
				pattern.shuffle[octet][digit] = byte(end - 1 - digit)
			}
			pattern.minOctets[octet] = [...]uint32{1: 0, 2: 10, 3: 100}[length]
			pattern.endMask |= 1 << end
		}
		all[pattern.endMask*patternHash>>24] = pattern
	}
	return all
}()
