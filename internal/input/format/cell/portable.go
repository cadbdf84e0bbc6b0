//go:build !amd64 && !arm64

package cell

func findBounds(text []byte, separator byte, bounds []uint32) (boundCount int, quoted bool) {
	return findBoundsGo(text, separator, bounds)
}

// decimalBatch is scratch space that only the assembly needs.
type decimalBatch struct{}

func (r *Row) parseFloats(dst []float32, columns []int32, point byte) bool {
	return parseFloatsGo(dst, columns, r.text, r.bounds, point)
}

func parseDottedQuad([]byte) (octets uint32, ok bool) { return 0, false }

func (r *Row) parseIntegers(dst *[IntegerBatchSize]uint64, columns *[IntegerBatchSize]int32) bool {
	return r.parseIntegersGo(dst, columns)
}
