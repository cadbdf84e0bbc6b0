package kernel

// Matrix is a view of row-major data: element (i, j) is Data[i*Stride+j].
// The rows of a matrix that is only read may overlap, which turns a
// convolution into a product, and a Stride of 0 repeats one row.
type Matrix struct {
	Data               []float32
	Rows, Cols, Stride int
}

// NewMatrix returns a contiguous rows×cols view of the start of data.
func NewMatrix(data []float32, rows, cols int) Matrix {
	return Matrix{Data: data[:rows*cols], Rows: rows, Cols: cols, Stride: cols}
}

// RepeatRow returns a view in which each of rows rows is row.
func RepeatRow(row []float32, rows int) Matrix { return Matrix{Data: row, Rows: rows, Cols: len(row)} }

// Row returns row i.
func (m Matrix) Row(i int) []float32 { return m.Data[i*m.Stride:][:m.Cols] }

// Columns returns a view of count columns, starting at first.
func (m Matrix) Columns(first, count int) Matrix {
	return Matrix{Data: m.Data[first:], Rows: m.Rows, Cols: count, Stride: m.Stride}
}

// requireShape panics unless m is rows×cols and fits its data. The assembly does not check
// bounds.
func (m Matrix) requireShape(rows, cols int) {
	if m.Rows != rows || m.Cols != cols || min(rows, cols, m.Stride) < 0 {
		panic("kernel: matrix has the wrong shape")
	}
	if rows > 0 && cols > 0 && (rows-1)*m.Stride+cols > len(m.Data) {
		panic("kernel: matrix shape exceeds its data length")
	}
}

// Transpose sets dst to srcᵀ. The two must not overlap.
func Transpose(dst, src Matrix) {
	src.requireShape(dst.Cols, dst.Rows)
	dst.requireShape(src.Cols, src.Rows)
	args := grid{rows: dst.Rows, cols: dst.Cols, operands: [maxOperands]Matrix{dst, src}}
	if min(args.rows, args.cols) < transposeBlockSize {
		transposePortable(&args)
	} else {
		transpose(&args)
	}
}

// transposeBlockSize is the minimum row and column count that the assembly supports.
const transposeBlockSize = 8

func transposePortable(args *grid) {
	src := args.operands[1]
	for i := range args.rows {
		dst := args.row(0, i)
		for j := range dst {
			dst[j] = src.Data[j*src.Stride+i]
		}
	}
}
