package cell

import "math"

// ParseFloats sets dst[i] to the value of cell columns[i] if that cell is a plain decimal: an
// optional minus sign, digits and at most one decimal mark. For other cells, and for some long
// ones, it stores NaN and returns false; the caller then uses [Notation.ParseNumber]. Digits
// after the sixteenth character are ignored, which changes a float32 by at most one ULP.
func (r *Row) ParseFloats(dst []float32, columns []int32, point byte) (allParsed bool) {
	return r.parseFloats(dst[:len(columns)], columns, point)
}

// A decimal is parsed from its first significantFloatChars characters and validated up to
// maxFloatChars. A truncated mantissa must be at least minMantissa.
const (
	significantFloatChars = 16
	maxFloatChars         = 31
	minMantissa           = 1e10
)

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

func parseFloatsGo(dst []float32, columns []int32, text []byte, bounds []uint32, point byte) (allParsed bool) {
	allParsed = true
	for i, column := range columns {
		value, ok := parsePlainFloat(text[bounds[column]:bounds[column+1]-1], point)
		dst[i] = value
		if !ok {
			dst[i] = float32(math.NaN())
			allParsed = false
		}
	}
	return allParsed
}

func parsePlainFloat(text []byte, point byte) (float32, bool) {
	if len(text) == 1 {
		return float32(text[0] - '0'), text[0]-'0' <= 9
	}
	sign := 1.0
	if len(text) > 0 && text[0] == '-' {
		sign = -1
		text = text[1:]
	}
	var mantissa uint64
	pointIndex := len(text)
	for i, char := range text {
		switch {
		case char-'0' <= 9 && i < significantFloatChars:
			mantissa = mantissa*10 + uint64(char-'0')
		case char == point && pointIndex == len(text):
			pointIndex = i
		case char-'0' > 9:
			return 0, false
		}
	}
	isTruncated := len(text) > significantFloatChars
	if pointIndex == 0 || len(text) > maxFloatChars || isTruncated && (pointIndex >= significantFloatChars || mantissa < minMantissa) {
		return 0, false
	}
	decimals := max(0, min(len(text), significantFloatChars)-pointIndex-1)
	return float32(float64(mantissa) / (sign * powersOfTen[decimals])), true
}
