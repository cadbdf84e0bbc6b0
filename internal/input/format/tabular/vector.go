package tabular

import (
	"math"
	"strconv"
	"sync"
	"time"
)

// ValueKind specifies how the words of a [Dictionary] are interpreted.
type ValueKind uint8

// The kinds of value.
const (
	KindText ValueKind = iota // the 32-bit start and end offsets of a string in Dictionary.Text
	KindSigned
	KindUnsigned
	KindFloat32 // a float32 widened to float64
	KindFloat64
	KindBoolean
	KindTimestamp      // Unix nanoseconds
	KindLocalTimestamp // Unix nanoseconds in an unspecified time zone
	KindDate           // midnight in an unspecified time zone, in Unix nanoseconds
	KindTimeOfDay      // nanoseconds since midnight
)

func (k ValueKind) isNumber() bool { return k >= KindSigned && k <= KindBoolean }

// Vector holds consecutive values of one column of a binary format, as indexes into a dictionary.
type Vector struct {
	Codes []int32
	*Dictionary
}

// Dictionary holds the values of one or more vectors. It must not change while a parser uses it.
type Dictionary struct {
	Kind  ValueKind
	Words []uint64
	Text  []byte
	// NullCode is the index of the word that stands for null.
	NullCode int32

	// parseOnce guards numbers and addresses, which hold the parsed form of each word.
	parseOnce sync.Once
	numbers   []int64
	addresses []parsedAddress
}

// Reset empties the dictionary except for null, and keeps its allocated memory.
func (d *Dictionary) Reset(kind ValueKind) {
	*d = Dictionary{Kind: kind, Words: append(d.Words[:0], 0), Text: d.Text[:0], numbers: d.numbers, addresses: d.addresses}
}

// AddText stores text and returns the word that references it.
func (d *Dictionary) AddText(text []byte) uint64 {
	start := len(d.Text)
	d.Text = append(d.Text, text...)
	return uint64(start)<<32 | uint64(len(d.Text))
}

// FormatValue returns the value with code as a text cell. The result may use scratch.
func (d *Dictionary) FormatValue(code int32, scratch []byte) []byte {
	switch word := d.Words[code]; {
	case code == d.NullCode:
		return nil
	case d.Kind == KindText:
		return d.Text[word>>32 : uint32(word)]
	default:
		return d.Kind.appendFormatted(scratch[:0], word)
	}
}

// maxFormattedBytes is the size of a scratch buffer that holds any time and most numbers.
const maxFormattedBytes = 64

// appendFormatted appends the text representation of word, which is not a string, to dst.
func (k ValueKind) appendFormatted(dst []byte, word uint64) []byte {
	// Counters are often stored as floats, and integers are much faster to format.
	if value := math.Float64frombits(word); k == KindFloat64 && math.Abs(value) < 1<<53 && value == math.Trunc(value) {
		return strconv.AppendInt(dst, int64(value), 10)
	}
	switch k {
	case KindSigned:
		return strconv.AppendInt(dst, int64(word), 10)
	case KindFloat32:
		return strconv.AppendFloat(dst, math.Float64frombits(word), 'f', -1, 32)
	case KindFloat64:
		return strconv.AppendFloat(dst, math.Float64frombits(word), 'f', -1, 64)
	case KindBoolean:
		return strconv.AppendBool(dst, word != 0)
	case KindTimestamp:
		return time.Unix(0, int64(word)).UTC().AppendFormat(dst, time.RFC3339Nano)
	case KindLocalTimestamp: // the time package has a fast path only for RFC 3339
		dst = time.Unix(0, int64(word)).UTC().AppendFormat(dst, time.RFC3339Nano)
		return dst[:len(dst)-len("Z")]
	case KindDate:
		return time.Unix(0, int64(word)).UTC().AppendFormat(dst, time.DateOnly)
	case KindTimeOfDay:
		return time.Unix(0, int64(word)).UTC().AppendFormat(dst, "15:04:05.999999999")
	default:
		return strconv.AppendUint(dst, word, 10)
	}
}

// scatterFloats writes value i of v, which holds numbers, to dst[i*stride].
func (v *Vector) scatterFloats(dst []float32, stride int) {
	kind := v.Kind
	words := v.Words
	nullCode := v.NullCode
	for i, code := range v.Codes {
		switch word := words[code]; {
		case code == nullCode:
			dst[i*stride] = float32(math.NaN())
		case kind == KindFloat64 || kind == KindFloat32:
			dst[i*stride] = float32(math.Float64frombits(word))
		case kind == KindSigned:
			dst[i*stride] = float32(int64(word))
		default:
			dst[i*stride] = float32(word)
		}
	}
}
