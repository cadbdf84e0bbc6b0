package parquet

import (
	"math"
	"slices"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/format"

	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
)

// columnType converts a column's values to words.
type columnType struct {
	kind tabular.ValueKind
	// unit is the number of nanoseconds per stored time unit. divisor is a decimal's scale as a
	// power of ten.
	unit    int64
	divisor float64
}

func resolveColumnType(parquetType parquet.Type) columnType {
	resolvedType := columnType{unit: 1, kind: map[parquet.Kind]tabular.ValueKind{
		parquet.Boolean: tabular.KindBoolean, parquet.Int32: tabular.KindSigned, parquet.Int64: tabular.KindSigned,
		parquet.Int96: tabular.KindTimestamp, parquet.Float: tabular.KindFloat32, parquet.Double: tabular.KindFloat64,
	}[parquetType.Kind()]}
	if parquetType.LogicalType() == nil {
		return resolvedType
	}
	switch logical := parquetType.LogicalType().Value.(type) {
	case *format.IntType:
		if !logical.IsSigned && resolvedType.kind == tabular.KindSigned {
			resolvedType.kind = tabular.KindUnsigned
		}
	case *format.DecimalType:
		resolvedType.kind = tabular.KindFloat64
		resolvedType.divisor = math.Pow10(int(logical.Scale))
	case *format.DateType:
		resolvedType.kind = tabular.KindDate
		resolvedType.unit = int64(24 * time.Hour)
	case *format.TimeType:
		resolvedType.kind = tabular.KindTimeOfDay
		resolvedType.unit = getNanosPerUnit(logical.Unit)
	case *format.TimestampType:
		resolvedType.kind = tabular.KindLocalTimestamp
		if logical.IsAdjustedToUTC {
			resolvedType.kind = tabular.KindTimestamp
		}
		resolvedType.unit = getNanosPerUnit(logical.Unit)
	}
	return resolvedType
}

func getNanosPerUnit(unit format.TimeUnit) int64 {
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return int64(time.Millisecond)
	case *format.MicroSeconds:
		return int64(time.Microsecond)
	}
	return 1
}

// decodeValues appends the values data[start:end] to dst as words.
func (c *columnType) decodeValues(dst *tabular.Dictionary, data encoding.Values, start, end int) {
	if start == end {
		return
	}
	wordCount := len(dst.Words)
	dst.Words = slices.Grow(dst.Words, end-start)[:wordCount+end-start]
	words := dst.Words[wordCount:]
	switch data.Kind() {
	case encoding.Int32:
		convertValues(words, data.Int32()[start:], c.convertInt32)
	case encoding.Int64:
		convertValues(words, data.Int64()[start:], c.convertInt64)
	case encoding.Float:
		convertValues(words, data.Float()[start:], func(value float32) uint64 { return math.Float64bits(float64(value)) })
	case encoding.Double:
		convertValues(words, data.Double()[start:], math.Float64bits)
	case encoding.Int96:
		convertValues(words, data.Int96()[start:], convertInt96Timestamp)
	case encoding.Boolean:
		for i, bits := start, data.Boolean(); i < end; i++ {
			words[i-start] = uint64(bits[i/8] >> (i % 8) & 1)
		}
	case encoding.ByteArray:
		storedBytes, offsets := data.ByteArray()
		for i := start; i < end; i++ {
			words[i-start] = c.convertByteArray(dst, storedBytes[offsets[i]:offsets[i+1]])
		}
	default:
		storedBytes, size := data.FixedLenByteArray()
		for i := start; i < end; i++ {
			words[i-start] = c.convertByteArray(dst, slices.Clip(storedBytes)[i*size:(i+1)*size])
		}
	}
}

func convertValues[T any](words []uint64, values []T, toWord func(T) uint64) {
	for i := range words {
		words[i] = toWord(values[i])
	}
}

func (c *columnType) convertInt32(value int32) uint64 {
	if c.kind == tabular.KindUnsigned {
		return uint64(uint32(value))
	}
	return c.convertInt64(int64(value))
}

func (c *columnType) convertInt64(value int64) uint64 {
	if c.divisor != 0 {
		return math.Float64bits(float64(value) / c.divisor)
	}
	return uint64(value * c.unit)
}

// convertInt96Timestamp converts a Julian day and its nanosecond offset to Unix nanoseconds.
func convertInt96Timestamp(parts deprecated.Int96) uint64 {
	const unixEpochJulianDay = 2440588
	return uint64((int64(parts[2])-unixEpochJulianDay)*int64(24*time.Hour)) + uint64(parts[1])<<32 + uint64(parts[0])
}

// convertByteArray converts a string, or a decimal stored as a big-endian integer of any length,
// to a word.
func (c *columnType) convertByteArray(dst *tabular.Dictionary, value []byte) uint64 {
	if c.kind == tabular.KindText {
		return dst.AddText(value)
	}
	var number float64
	for i, digit := range value {
		number = 256*number + float64(digit)
		if i == 0 {
			number = float64(int8(digit))
		}
	}
	return math.Float64bits(number / c.divisor)
}

// convertBound converts a numeric value of the statistics to a word.
func (c *columnType) convertBound(value parquet.Value) (word uint64, ok bool) {
	switch value.Kind() {
	case parquet.Int32:
		return c.convertInt32(value.Int32()), true
	case parquet.Int64:
		return c.convertInt64(value.Int64()), value.Int64() >= 0 && value.Int64() <= math.MaxInt64/c.unit
	case parquet.Double:
		return math.Float64bits(value.Double()), true
	}
	return 0, false
}
