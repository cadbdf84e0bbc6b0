// Package columnar encodes a slice of pointer-free structs for storage and transmission.
//
// Each field is split into byte planes: plane k holds byte k of that field for every row. Planes
// compress well, and most are constant. Fields, exported or not, are stored under their `column`
// tags. A later version may add and widen columns, but must not change a tag.
package columnar

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/klauspost/compress/zstd"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
)

// Table is the encoded form of a slice of rows.
type Table struct {
	RowCount int `cbor:"n,omitempty"`
	// Columns maps each column name to its byte planes, least significant first. A plane is empty if
	// all zero, one byte if constant, RowCount bytes if uncompressed, and otherwise a Zstandard
	// frame.
	Columns map[string][][]byte `cbor:"f,omitempty"`
}

// maxDecodedBytes limits the memory of a decoded table.
const maxDecodedBytes = 256 << 20

// minParallelRows is the row count from which a table's planes are compressed on all CPUs.
// Smaller tables are typically encoded many at a time.
const minParallelRows = 1 << 16

// ErrCorrupt reports a table that [Encode] cannot have produced.
var ErrCorrupt = errors.New("corrupt columnar table")

// Neither constructor can fail with these options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithAllLitEntropyCompression(true), zstd.WithWindowSize(1<<17))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(0))
		return decoder
	})
)

// planeBuffers holds memory for uncompressed planes.
var planeBuffers = sync.Pool{New: func() any { return new([]byte) }}

// allocatePlanes replaces each element of planes that isSelected accepts with rowCount bytes of buffer.
func allocatePlanes(buffer *[]byte, planes [][]byte, rowCount int, isSelected func(offset int) bool) (offsets []int) {
	for offset := range planes {
		if isSelected(offset) {
			offsets = append(offsets, offset)
		}
	}
	// Planes at a power-of-two distance would compete for the same cache sets.
	stride := rowCount + cacheLineSize
	*buffer = slices.Grow((*buffer)[:0], len(offsets)*stride)
	for i, offset := range offsets {
		planes[offset] = (*buffer)[i*stride : i*stride+rowCount : i*stride+rowCount]
	}
	return offsets
}

// forEachPlane calls visit with each of offsets, concurrently for a large table.
func forEachPlane(offsets []int, rowCount int, visit func(offset int)) {
	if rowCount >= minParallelRows {
		_ = parallel.For(context.Background(), len(offsets), func(_, i int) { visit(offsets[i]) }) // fails only if canceled
		return
	}
	for _, offset := range offsets {
		visit(offset)
	}
}

// Encode returns the columnar encoding of rows.
func Encode[T any](rows []T) Table {
	table := Table{RowCount: len(rows), Columns: make(map[string][][]byte)}
	if len(rows) == 0 {
		return table
	}
	memory, rowSize := viewAsBytes(rows)
	varying := findVaryingBytes(memory, rowSize)
	buffer := planeBuffers.Get().(*[]byte)
	defer planeBuffers.Put(buffer)
	transposed := make([][]byte, rowSize)
	offsets := allocatePlanes(buffer, transposed, len(rows), func(offset int) bool { return varying[offset] != 0 })
	gatherPlanes(transposed, memory)
	forEachPlane(offsets, len(rows), func(offset int) { transposed[offset] = compressPlane(transposed[offset]) })
	for _, column := range loadLayout(reflect.TypeFor[T]()) {
		var planes [][]byte
		for i, offset := range column.offsets {
			var plane []byte
			switch {
			case varying[offset] != 0:
				plane = transposed[offset]
			case memory[offset] != 0:
				plane = []byte{memory[offset]}
			default:
				continue
			}
			planes = append(planes, make([][]byte, i-len(planes))...)
			planes = append(planes, plane)
		}
		if planes != nil {
			table.Columns[column.name] = planes
		}
	}
	return table
}

// compressPlane returns the stored form of plane, in new memory.
func compressPlane(plane []byte) []byte {
	const minCompressibleSize = 32
	if len(plane) >= minCompressibleSize {
		buffer := planeBuffers.Get().(*[]byte)
		defer planeBuffers.Put(buffer)
		*buffer = compressor().EncodeAll(plane, (*buffer)[:0])
		if len(*buffer) < len(plane) {
			return slices.Clone(*buffer)
		}
	}
	return slices.Clone(plane)
}

// Decode returns the rows of table. A field of T without a column is zero, because Encode omits
// columns of zeros. A column without a field is an error, since its data would be lost.
func Decode[T any](table Table) ([]T, error) { return DecodeInto[T](nil, table) }

// DecodeInto is [Decode] that reuses the memory of buffer.
func DecodeInto[T any](buffer []T, table Table) ([]T, error) {
	rowSize := int(reflect.TypeFor[T]().Size())
	maxRowCount := maxDecodedBytes / rowSize
	if table.RowCount < 0 || table.RowCount > maxRowCount {
		return nil, fmt.Errorf("%w: row count %d is outside [0, %d]", ErrCorrupt, table.RowCount, maxRowCount)
	}
	if table.RowCount == 0 {
		return buffer[:0], nil
	}
	storedPlanes, masks, err := locatePlanes(table, loadLayout(reflect.TypeFor[T]()), rowSize)
	if err != nil {
		return nil, err
	}
	planeBuffer := planeBuffers.Get().(*[]byte)
	defer planeBuffers.Put(planeBuffer)
	planes := make([][]byte, rowSize)
	offsets := allocatePlanes(planeBuffer, planes, table.RowCount, func(offset int) bool { return len(storedPlanes[offset]) > 1 })
	planeErrors := make([]error, rowSize)
	forEachPlane(offsets, table.RowCount, func(offset int) {
		planeErrors[offset] = decompressPlane(planes[offset], storedPlanes[offset], masks[offset])
	})
	constantRow := make([]byte, rowSize)
	for offset, plane := range storedPlanes {
		if planeErrors[offset] != nil {
			return nil, fmt.Errorf("%w: byte %d of the rows: %w", ErrCorrupt, offset, planeErrors[offset])
		}
		if len(plane) == 1 {
			constantRow[offset] = plane[0] & masks[offset]
		}
	}
	if cap(buffer) < table.RowCount {
		buffer = make([]T, table.RowCount)
	}
	rows := buffer[:table.RowCount]
	memory, _ := viewAsBytes(rows)
	scatterPlanes(memory, planes, constantRow)
	return rows, nil
}

// locatePlanes returns the stored plane and the mask of each byte of a row.
func locatePlanes(table Table, layout []columnLayout, rowSize int) (planes [][]byte, masks []byte, err error) {
	planes = make([][]byte, rowSize)
	masks = make([]byte, rowSize)
	for name, columnPlanes := range table.Columns {
		index := slices.IndexFunc(layout, func(column columnLayout) bool { return column.name == name })
		if index < 0 {
			return nil, nil, fmt.Errorf("%w: unknown column %q", ErrCorrupt, name)
		}
		column := &layout[index]
		if len(columnPlanes) > len(column.offsets) {
			return nil, nil, fmt.Errorf("%w: column %q is wider than %d bytes", ErrCorrupt, name, len(column.offsets))
		}
		for i, plane := range columnPlanes {
			planes[column.offsets[i]] = plane
			masks[column.offsets[i]] = column.mask
		}
	}
	return planes, masks, nil
}

// decompressPlane fills plane, whose capacity equals its length, with the bits of storedPlane that mask selects.
func decompressPlane(plane, storedPlane []byte, mask byte) error {
	decodedPlane := storedPlane
	if len(storedPlane) != len(plane) {
		var err error
		decodedPlane, err = decompressor().DecodeAll(storedPlane, plane[:0])
		if err != nil {
			return err
		}
	}
	if len(decodedPlane) != len(plane) {
		return fmt.Errorf("decoded %d bytes, expected %d", len(decodedPlane), len(plane))
	}
	copy(plane, decodedPlane)
	if mask != math.MaxUint8 {
		for i := range plane {
			plane[i] &= mask
		}
	}
	return nil
}

func viewAsBytes[T any](rows []T) (memory []byte, rowSize int) {
	rowSize = int(unsafe.Sizeof(rows[0]))
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(rows))), len(rows)*rowSize), rowSize
}

// columnLayout locates one numeric field, or an array of them, within a row.
type columnLayout struct {
	name string
	// offsets lists the field's byte offsets, least significant first.
	offsets []int
	// mask selects the bits that a valid value can set.
	mask byte
}

var layoutCache sync.Map // reflect.Type to []columnLayout

func loadLayout(rowType reflect.Type) []columnLayout {
	cached, ok := layoutCache.Load(rowType)
	if !ok {
		cached, _ = layoutCache.LoadOrStore(rowType, computeLayout(rowType, "", 0))
	}
	return cached.([]columnLayout)
}

func computeLayout(fieldType reflect.Type, name string, offset int) (columns []columnLayout) {
	switch kind := fieldType.Kind(); {
	case kind == reflect.Struct:
		for column := range fieldType.Fields() {
			path := name
			if !column.Anonymous {
				key, hasTag := column.Tag.Lookup("column")
				if !hasTag {
					panic(fmt.Sprintf("columnar: field %s.%s has no column tag", fieldType, column.Name))
				}
				path += "." + key
			}
			columns = append(columns, computeLayout(column.Type, path, offset+int(column.Offset))...)
		}
		return columns
	case kind == reflect.Array:
		for i := range fieldType.Len() {
			for j, column := range computeLayout(fieldType.Elem(), name, offset+i*int(fieldType.Elem().Size())) {
				if i == 0 {
					columns = append(columns, column)
				} else {
					columns[j].offsets = append(columns[j].offsets, column.offsets...)
				}
			}
		}
		return columns
	case kind > reflect.Float64:
		panic(fmt.Sprintf("columnar: field %s has unsupported kind %s", name, kind))
	}
	column := columnLayout{name: name, mask: 0xff}
	if fieldType.Kind() == reflect.Bool {
		column.mask = 1
	}
	bigEndian := binary.NativeEndian.Uint16([]byte{0, 1}) == 1
	for i := range int(fieldType.Size()) {
		if bigEndian {
			i = int(fieldType.Size()) - 1 - i
		}
		column.offsets = append(column.offsets, offset+i)
	}
	return []columnLayout{column}
}

// EncodeZigZag maps signed values of small magnitude to small unsigned values.
func EncodeZigZag(value int64) uint64 { return uint64(value<<1 ^ value>>63) }

// DecodeZigZag is the inverse of [EncodeZigZag].
func DecodeZigZag(value uint64) int64 { return int64(value>>1) ^ -int64(value&1) }
