package tabular

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
)

// The functions in this file parse each value of a dictionary once. A value is irregular if it is
// null or malformed, or if it needs any other special treatment. Its rows are then parsed as text.

// irregularNumber is the parsed form of an irregular value. Regular numbers are not negative.
const irregularNumber = -1

// integerRange is the range of a field's regular integers, and the factor that converts them.
type integerRange struct{ low, high, factor int64 }

// findIntegerRange returns the range in which words of kind convert to field by multiplication.
func (m *Mapping) findIntegerRange(field Field, kind ValueKind) (_ integerRange, ok bool) {
	isInteger := kind == KindSigned || kind == KindUnsigned
	switch field {
	case SrcPort, DstPort:
		return integerRange{0, math.MaxUint16, 1}, isInteger
	case Duration:
		return integerRange{}, false
	case Start, End:
		if kind == KindTimestamp {
			return integerRange{minPlainSeconds * 1e9, maxPlainSeconds*1e9 - 1, 1}, true
		}
		return integerRange{minPlainSeconds, maxPlainSeconds - 1, 1e9}, isInteger && !m.timeParser.SerialDates
	}
	return integerRange{0, cell.MaxCount, 1}, isInteger
}

// parseNumberText returns the value of a port, a counter, a time or a duration, or irregularNumber.
func (p *Parser) parseNumberText(field Field, text []byte) int64 {
	switch field {
	case Start, End:
		if nanos, err := p.timeParser.ParseTime(text); err == nil {
			return max(nanos, irregularNumber)
		}
	case Duration:
		if duration, ok := p.mapping.Notation.ParseDuration(text, p.mapping.durationUnit); ok {
			return max(int64(duration), irregularNumber)
		}
	default:
		count, ok := p.mapping.countNotation.ParseCount(text)
		if ok && (count <= math.MaxUint16 || field != SrcPort && field != DstPort) {
			return int64(count)
		}
	}
	return irregularNumber
}

// parseNumbers returns the value of field for each code of dictionary.
func (p *Parser) parseNumbers(field Field, dictionary *Dictionary) []int64 {
	dictionary.parseOnce.Do(func() {
		var scratch [maxFormattedBytes]byte
		numbers := resizeSlice(dictionary.numbers, len(dictionary.Words))
		bounds, hasBounds := p.mapping.findIntegerRange(field, dictionary.Kind)
		for code, word := range dictionary.Words {
			if value := int64(word); hasBounds && bounds.low <= value && value <= bounds.high {
				numbers[code] = value * bounds.factor
			} else {
				numbers[code] = p.parseNumberText(field, dictionary.FormatValue(int32(code), scratch[:]))
			}
		}
		numbers[dictionary.NullCode] = irregularNumber
		dictionary.numbers = numbers
	})
	return dictionary.numbers
}

// hashSeed is random, so that no input can be made to produce colliding template keys.
var hashSeed = maphash.MakeSeed()

// hashValues returns a hash of column and the value, for each code of dictionary.
func hashValues(column int, dictionary *Dictionary) []int64 {
	dictionary.parseOnce.Do(func() {
		multiplier := maphash.Comparable(hashSeed, column) | 1
		hashes := resizeSlice(dictionary.numbers, len(dictionary.Words))
		for code, word := range dictionary.Words {
			if dictionary.Kind == KindText {
				hashes[code] = int64(maphash.Bytes(hashSeed, dictionary.FormatValue(int32(code), nil)) * multiplier)
			} else {
				hashes[code] = int64(maphash.Comparable(hashSeed, word) * multiplier)
			}
		}
		hashes[dictionary.NullCode] = 0
		dictionary.numbers = hashes
	})
	return dictionary.numbers
}

type parsedAddress struct {
	addr flow.Addr
	// spelling distinguishes the texts of one address.
	spelling uint32
	class    addressClass
}

// addressClass is a bit set of the properties of an address that a template depends on. It is zero
// for an irregular value.
type addressClass uint32

const (
	classRegular addressClass = 1 << iota
	classPublic
	classIPv4
	addressClassBits = iota
)

// parseAddresses returns the address for each code of dictionary.
func parseAddresses(dictionary *Dictionary) []parsedAddress {
	dictionary.parseOnce.Do(func() {
		var scratch [maxFormattedBytes]byte
		dictionary.addresses = resizeSlice(dictionary.addresses, len(dictionary.Words))
		for code := range dictionary.addresses {
			dictionary.addresses[code].parse(dictionary.FormatValue(int32(code), scratch[:]))
		}
	})
	return dictionary.addresses
}

func (a *parsedAddress) parse(text []byte) {
	*a = parsedAddress{}
	if len(text) < 2 || !cell.ParseAddr(&a.addr, text) {
		return
	}
	a.class = classRegular
	if a.addr.IsPublic() {
		a.class |= classPublic
	}
	if a.addr.IP().Is4() {
		a.class |= classIPv4
	}
	const maxDottedQuadBytes = len("255.255.255.255")
	if a.class&classIPv4 == 0 || len(text) > maxDottedQuadBytes || text[0] == ':' || text[0] == '0' { // a dotted quad has one spelling
		a.spelling = uint32(maphash.Bytes(hashSeed, text))
	}
}

// compareWithFallback returns a code of at most 16 bits for the relation of a to the value of its
// fallback column, or 0 if the pair is irregular.
func (a *parsedAddress) compareWithFallback(fallback *parsedAddress) uint64 {
	if fallback.class == 0 || a.addr == fallback.addr && a.spelling != fallback.spelling {
		return 0
	}
	commonBits := bits.LeadingZeros64(binary.BigEndian.Uint64(a.addr[:8]) ^ binary.BigEndian.Uint64(fallback.addr[:8]))
	if commonBits == 64 {
		commonBits += bits.LeadingZeros64(binary.BigEndian.Uint64(a.addr[8:]) ^ binary.BigEndian.Uint64(fallback.addr[8:]))
	}
	return uint64(commonBits/4)<<addressClassBits | uint64(fallback.class)
}

// resizeSlice returns a slice of length count with unspecified content, which reuses values if possible.
func resizeSlice[T any](values []T, count int) []T { return slices.Grow(values[:0], count)[:count] }
