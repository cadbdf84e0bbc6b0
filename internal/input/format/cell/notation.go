package cell

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// Notation is a file's decimal mark, '.' or ','. The other mark may separate thousands. The zero
// value means unknown: it treats '.' as the decimal mark and rejects the ambiguous "1,234".
type Notation byte

// DecimalMark returns the decimal mark, which defaults to '.'.
func (n Notation) DecimalMark() byte {
	if n == 0 {
		return '.'
	}
	return byte(n)
}

// DetectNotation returns the only notation in which text is a number, or zero if text is
// ambiguous.
func DetectNotation(text []byte) Notation {
	text = bytes.TrimLeft(Trim(text), "+-")
	last := bytes.LastIndexAny(text, ".,")
	if last < 0 || len(bytes.Trim(text, "0123456789.,eE+- \u00a0\u202f")) > 0 {
		return 0
	}
	mark := text[last]
	switch {
	case bytes.Count(text, []byte{mark}) == 1 && !isGrouped(text, mark):
		return Notation(mark)
	case bytes.Count(text, []byte{mark}) == 2 && isGrouped(text, mark): // three marks could be an IPv4 address
		return Notation('.' + ',' - mark)
	}
	return 0
}

// isGrouped reports whether text consists of three-digit groups separated by mark, as in
// 12,345,678.
func isGrouped(text []byte, mark byte) bool {
	for i, char := range text {
		if atMark := (len(text)-i)%4 == 0; atMark != (char == mark) || !atMark && char-'0' > 9 {
			return false
		}
	}
	return len(text) > 4 && text[0] != '0' && text[0] != mark
}

// unitScales holds the suffixes with which nfdump abbreviates large counters, as in "1.2 M".
var unitScales = map[byte]float64{'M': 1e6, 'G': 1e9, 'T': 1e12}

// ParseNumber parses a number that may be padded, grouped, scaled, in exponent or hexadecimal form, a
// boolean or an infinity.
func (n Notation) ParseNumber(text []byte) (float64, bool) {
	var buffer [64]byte
	text = Trim(text)
	if len(text) == 0 || len(text) == 1 && text[0]-'0' > 9 {
		return 0, false
	}
	if last := len(text) - 1; last > 1 && text[last-1] == ' ' && text[last-2]-'0' <= 9 && unitScales[text[last]] != 0 {
		value, ok := n.ParseNumber(text[:last-1])
		return math.Round(value * unitScales[text[last]]), ok
	}
	if bytes.ContainsAny(text, ", '\u00a0\u202f") || n == ',' || bytes.Count(text, []byte{'.'}) > 1 {
		text = n.removeGrouping(buffer[:0], text)
	}
	switch word := UnsafeString(text); {
	case word == "":
		return 0, false
	case len(word) > 2 && (word[:2] == "0x" || word[:2] == "0X"):
		value, err := strconv.ParseUint(word[2:], 16, 64)
		return float64(value), err == nil
	case strings.EqualFold(word, "true"):
		return 1, true
	case strings.EqualFold(word, "false"):
		return 0, true
	default:
		value, err := strconv.ParseFloat(word, 64)
		return value, (err == nil || errors.Is(err, strconv.ErrRange)) && !strings.Contains(word, "_")
	}
}

// removeGrouping appends text to dst without thousands separators and with '.' as the decimal
// mark. It returns nil if the separators are invalid or ambiguous.
func (n Notation) removeGrouping(dst, text []byte) []byte {
	point := DetectNotation(text)
	if point == 0 && n == 0 && bytes.Count(text, []byte{','}) == 1 {
		return nil
	} else if point == 0 {
		point = Notation(n.DecimalMark())
	}
	integer, fraction, isFound := bytes.Cut(text, []byte{byte(point)})
	if len(integer) > 0 && (integer[0] == '-' || integer[0] == '+') {
		dst = append(dst, integer[0])
		integer = integer[1:]
	}
	for _, space := range [...]string{"\u00a0", "\u202f"} {
		if bytes.Contains(integer, []byte(space)) {
			integer = bytes.ReplaceAll(integer, []byte(space), []byte{' '})
		}
	}
	if markIndex := bytes.IndexAny(integer, "., '"); markIndex >= 0 && !isGrouped(integer, integer[markIndex]) {
		return nil
	}
	for _, char := range integer {
		if char != '.' && char != ',' && char != ' ' && char != '\'' {
			dst = append(dst, char)
		}
	}
	if isFound {
		dst = append(append(dst, '.'), fraction...)
	}
	return dst
}

// MaxCount is about 9e15, which prevents overflow when counters are summed.
const MaxCount = 1 << 53

// ParseCount parses a non-negative integer, such as 12 or 12.0.
func (n Notation) ParseCount(text []byte) (uint64, bool) {
	if value, ok := ParseDigits(text); ok {
		return value, value <= MaxCount
	}
	if end := len(text) - 2; end > 0 && text[end] == n.DecimalMark() && text[end+1] == '0' {
		if value, ok := ParseDigits(text[:end]); ok {
			return value, value <= MaxCount
		}
	}
	value, ok := n.ParseNumber(text)
	if !ok || !(value >= 0 && value <= MaxCount) || value != math.Trunc(value) {
		return 0, false
	}
	return uint64(value), true
}

// maxDuration exceeds any flow's duration, and cannot overflow when added to a timestamp.
const maxDuration = 10 * 365 * 24 * time.Hour

// ParseDuration parses a multiple of unit, or hours:minutes:seconds. It returns a negative
// duration for a number that is out of range.
func (n Notation) ParseDuration(text []byte, unit time.Duration) (time.Duration, bool) {
	if integer, fraction, ok := parseFixedPoint(text, n.DecimalMark()); ok && n != ',' && integer < uint64(maxDuration/time.Second) {
		return time.Duration(integer)*unit + time.Duration(fraction)*unit/1e9, true
	}
	value, ok := n.ParseNumber(text)
	if !ok {
		scanner := dateScanner{text: Trim(text)}
		duration, ok := scanner.scanClockTime()
		return duration, ok && scanner.atEnd()
	}
	value *= float64(unit)
	if !(value >= 0 && value < float64(maxDuration)) {
		return -1, true
	}
	return time.Duration(math.Round(value)), true
}
