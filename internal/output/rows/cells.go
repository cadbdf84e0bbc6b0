package rows

import (
	"encoding/binary"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/flow"
)

var (
	// formulaStartPattern also matches after a semicolon, which is the cell separator in
	// decimal-comma locales.
	formulaStartPattern = regexp.MustCompile(`(^|;)([\pZ"]*[-=+@＝＋－＠])`)
	safeCellPattern     = regexp.MustCompile(`^(-|[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)$`)
)

// encodeCSVCell encodes untrusted text as a single-line CSV cell. It inserts an apostrophe
// before anything that a spreadsheet would evaluate as a formula. Numbers and "-", the name of
// standard input, are unchanged.
func encodeCSVCell(text string) []byte {
	if strings.ContainsFunc(text, unicode.IsControl) {
		text = textfmt.EscapeNonPrintable(text)
	}
	if !safeCellPattern.MatchString(text) {
		text = formulaStartPattern.ReplaceAllString(text, "$1'$2")
	}
	if strings.ContainsAny(text, `",;`) {
		text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return []byte(text)
}

// decimalTable holds the ASCII digits of each number below 1000 in the low three bytes, and the
// digit count in the high byte.
var decimalTable = func() (table [1000]uint32) {
	for number := range table {
		var text [4]byte
		text[3] = byte(copy(text[:], strconv.Itoa(number)))
		table[number] = binary.LittleEndian.Uint32(text[:])
	}
	return table
}()

// appendUint is equivalent to strconv.AppendUint in base 10, optimized for small numbers.
func appendUint(dst []byte, number uint64) []byte {
	if number >= 1000 {
		return appendThreeDigits(appendUint(dst, number/1000), number%1000)
	}
	text := decimalTable[number]
	return binary.LittleEndian.AppendUint32(dst, text)[:len(dst)+int(text>>24)]
}

// appendThreeDigits appends number, which must be below 1000, zero-padded to three digits.
func appendThreeDigits(dst []byte, number uint64) []byte {
	return append(dst, '0'+byte(number/100), '0'+byte(number/10%10), '0'+byte(number%10))
}

// appendFraction appends nanos as a decimal fraction of a second, with 0, 3, 6 or 9 digits.
func appendFraction(dst []byte, nanos uint64) []byte {
	if nanos != 0 {
		dst = append(dst, '.')
	}
	for ; nanos != 0; nanos = nanos % 1e6 * 1000 {
		dst = appendThreeDigits(dst, nanos/1e6)
	}
	return dst
}

// appendSeconds appends nanos as the shortest decimal number of seconds.
func appendSeconds(dst []byte, nanos uint64) []byte {
	dst = appendFraction(appendUint(dst, nanos/1e9), nanos%1e9)
	for nanos%1e9 != 0 && dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst
}

func appendAddress(dst []byte, address *flow.Addr) []byte {
	if [12]byte(address[:]) != [12]byte{10: 0xff, 11: 0xff} {
		return address.IP().AppendTo(dst)
	}
	for _, octet := range address[12:] {
		dst = append(appendUint(dst, uint64(octet)), '.')
	}
	return dst[:len(dst)-1]
}

// appendFloat appends the shortest text that parses back to value. It appends nothing for NaN,
// and clamps an infinity to the largest finite value.
func appendFloat(dst []byte, value float32) []byte {
	const maxExactInteger = 1 << 24
	switch {
	case math.IsNaN(float64(value)):
		return dst
	case value >= 0 && value < maxExactInteger && value == float32(uint32(value)):
		return appendUint(dst, uint64(uint32(value)))
	}
	value = max(-math.MaxFloat32, min(value, math.MaxFloat32))
	format := byte('f')
	if magnitude := math.Abs(float64(value)); magnitude < 1e-5 || magnitude >= 1e15 {
		format = 'e'
	}
	return strconv.AppendFloat(dst, float64(value), format, -1, 32)
}

// timeFormatter formats times as RFC 3339 in UTC. It caches the last date, which is expensive to
// format and rarely changes.
type timeFormatter struct {
	day  int64
	date []byte
}

func (f *timeFormatter) appendTime(dst []byte, unixNanos int64) []byte {
	const nanosPerDay = int64(24 * time.Hour)
	day := unixNanos / nanosPerDay
	nanos := unixNanos % nanosPerDay
	if nanos < 0 {
		day--
		nanos += nanosPerDay
	}
	if day != f.day || f.date == nil {
		f.day = day
		f.date = time.Unix(0, unixNanos).UTC().AppendFormat(f.date[:0], "2006-01-02T")
	}
	seconds := uint32(nanos / 1e9)
	hour := byte(seconds / 3600)
	minute := byte(seconds / 60 % 60)
	second := byte(seconds % 60)
	dst = append(append(dst, f.date...), '0'+hour/10, '0'+hour%10, ':', '0'+minute/10, '0'+minute%10, ':',
		'0'+second/10, '0'+second%10)
	return append(appendFraction(dst, uint64(nanos%1e9)), 'Z')
}
