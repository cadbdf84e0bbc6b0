package cell

import (
	"bytes"
	"encoding/binary"
)

const (
	asciiZeros = 0x3030303030303030
	highBits   = 0x8080808080808080
)

// ParseDigits parses text that consists of 1 to 19 decimal digits.
func ParseDigits(text []byte) (uint64, bool) {
	if uint(len(text)-1) < 8 && cap(text) >= 8 {
		return parseEightDigits(binary.LittleEndian.Uint64(text[:8]), len(text))
	}
	return parseLongDigits(text)
}

// IntegerBatchSize is the number of cells that [Row.ParseIntegers] parses at a time.
const IntegerBatchSize = 8

const maxBatchDigits = 15

// ParseIntegers parses the cell in each of columns into dst. It returns false unless they all
// consist of 1 to 15 decimal digits.
func (r *Row) ParseIntegers(dst *[IntegerBatchSize]uint64, columns *[IntegerBatchSize]int32) bool {
	return r.parseIntegers(dst, columns)
}

func (r *Row) parseIntegersGo(dst *[IntegerBatchSize]uint64, columns *[IntegerBatchSize]int32) bool {
	for i, column := range columns {
		text := r.Cell(int(column))
		value, ok := ParseDigits(text)
		if !ok || len(text) > maxBatchDigits {
			return false
		}
		dst[i] = value
	}
	return true
}

// parseEightDigits parses the first digitCount bytes of word as decimal digits, without
// branching.
func parseEightDigits(word uint64, digitCount int) (uint64, bool) {
	word = (word ^ asciiZeros) << ((64 - 8*uint(digitCount)) & 63)
	ok := (word|(word+0x7676767676767676))&highBits == 0
	word = (word * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
	word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
	return word * (10000<<32 + 1) >> 32, ok
}

func parseLongDigits(text []byte) (value uint64, ok bool) {
	if len(text) == 0 || len(text) > 19 {
		return 0, false
	}
	ok = true
	if len(text) >= 8 {
		value, ok = parseEightDigits(binary.LittleEndian.Uint64(text), 8)
		text = text[8:]
	}
	for _, char := range text {
		if char-'0' > 9 {
			return 0, false
		}
		value = value*10 + uint64(char-'0')
	}
	return value, ok
}

var fractionScales = [...]uint64{1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1}

// parseFraction parses the digits after a decimal mark in units of 1e-9, discarding any beyond
// the ninth.
func parseFraction(text []byte) (uint64, bool) {
	if len(text) > 9 {
		if _, ok := ParseDigits(text[9:]); !ok {
			return 0, false
		}
		text = text[:9]
	}
	value, ok := ParseDigits(text)
	return value * fractionScales[len(text)], ok
}

// parseFixedPoint parses an integer with an optional fraction. fraction is in units of 1e-9.
func parseFixedPoint(text []byte, point byte) (integer, fraction uint64, ok bool) {
	pointIndex := bytes.IndexByte(text, point)
	if pointIndex < 0 {
		integer, ok = ParseDigits(text)
		return integer, 0, ok
	}
	integer, ok = ParseDigits(text[:pointIndex])
	fraction, fractionOK := parseFraction(text[pointIndex+1:])
	return integer, fraction, ok && fractionOK
}
