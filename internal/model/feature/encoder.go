package feature

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Scaling selects how an Encoder normalises numeric columns.
type Scaling uint8

// The scalings.
const (
	// LogZScore standardises sign(x)·ln(1+|x|), which suits heavy tails.
	LogZScore Scaling = iota
	// ZScore standardises the untransformed values.
	ZScore
	// MinMax maps the training range to [0, 1].
	MinMax
	// LogMinMax maps the training range of sign(x)·ln(1+|x|) to [0, 1].
	LogMinMax
)

const (
	// minLogDeviation bounds the scale factor of a column that is nearly constant in training.
	minLogDeviation = 0.25
	// MaxCategories is the maximum number of one-hot outputs per column.
	MaxCategories = 72
	// maxOneHotWidth bounds the one-hot outputs over all columns, and so the memory used for a table
	// with many categorical columns.
	maxOneHotWidth = 512
)

// Encoder converts rows to finite, normalised values. It is plain data, and safe for concurrent
// use.
//
// The first outputs correspond to the input columns. A numeric output is (value-Shift)·Scale,
// after the logarithm if Log is set, or Fill if the value is missing. A categorical output is 1
// if the category is not in the column's vocabulary. The one-hot outputs of each vocabulary
// follow.
type Encoder struct {
	Log          bool         `cbor:"Log"`
	Shift        []float32    `cbor:"Shift"`
	Scale        []float32    `cbor:"Scale"`
	Fill         []float32    `cbor:"Fill"`
	Vocabularies []Vocabulary `cbor:"Vocabularies"`
}

// Vocabulary lists the known categories of a column, most frequent first.
type Vocabulary struct {
	Column int       `cbor:"Column"`
	Codes  []float32 `cbor:"Codes"`
	// Names holds the name of each code, or "" if the table had none.
	Names []string `cbor:"Names,omitempty"`
}

// FitEncoder fits an encoder to data, with at most maxCategories categories per column. Missing
// and infinite values are excluded from the statistics, and a missing value is encoded as the
// mean.
func FitEncoder(data *table.Table, scaling Scaling, maxCategories int) Encoder {
	width := data.Schema.Width()
	encoder := Encoder{
		Log:   scaling == LogZScore || scaling == LogMinMax,
		Shift: make([]float32, width), Scale: make([]float32, width), Fill: make([]float32, width),
	}
	for j, columnMoments := range computeMoments(data, encoder.Log) {
		if data.Schema.Columns[j].Kind == table.Categorical {
			knownCodes, _ := FindMostFrequent(data.Column(j), maxCategories)
			names := make([]string, len(knownCodes))
			for codeIndex, code := range knownCodes {
				names[codeIndex], _ = CategoryName(data.Schema, j, code, data.Categories)
			}
			encoder.Vocabularies = append(encoder.Vocabularies, Vocabulary{j, knownCodes, names})
			continue
		}
		shift := columnMoments.mean()
		divisor := columnMoments.standardDeviation()
		switch scaling {
		case LogZScore:
			divisor = max(divisor, minLogDeviation)
		case MinMax, LogMinMax:
			shift = columnMoments.minimum
			divisor = columnMoments.maximum - columnMoments.minimum
		}
		if divisor < 1/kernel.ScaleLimit {
			divisor = 1
		}
		encoder.Shift[j] = float32(shift)
		encoder.Scale[j] = float32(1 / divisor)
		encoder.Fill[j] = float32((columnMoments.mean() - shift) / divisor)
	}
	for ; maxCategories > 1 && encoder.Width()-width > maxOneHotWidth; maxCategories-- {
		for i := range encoder.Vocabularies {
			if vocabulary := &encoder.Vocabularies[i]; len(vocabulary.Codes) == maxCategories {
				vocabulary.Codes = vocabulary.Codes[:maxCategories-1]
				vocabulary.Names = vocabulary.Names[:maxCategories-1]
			}
		}
	}
	return encoder
}

// FindMostFrequent returns up to limit of the codes in cells, most frequent first, and the count
// of every code.
func FindMostFrequent(cells []float32, limit int) (codes []float32, counts map[float32]int) {
	counts = make(map[float32]int)
	for _, cell := range cells {
		if table.IsFinite(cell) {
			counts[cell]++
		}
	}
	codes = slices.SortedFunc(maps.Keys(counts), func(left, right float32) int {
		return cmp.Or(counts[right]-counts[left], cmp.Compare(left, right))
	})
	return codes[:min(limit, len(codes))], counts
}

// InputWidth is the number of values in a raw row.
func (e *Encoder) InputWidth() int { return len(e.Shift) }

// Width is the number of values in an encoded row.
func (e *Encoder) Width() int {
	width := e.InputWidth()
	for _, vocabulary := range e.Vocabularies {
		width += len(vocabulary.Codes)
	}
	return width
}

// Encode returns the encoded rows. It reuses dst if its capacity is sufficient.
func (e *Encoder) Encode(dst, rows []float32) []float32 {
	inputWidth := e.InputWidth()
	width := e.Width()
	rowCount := len(rows) / inputWidth
	dst = slices.Grow(dst[:0], rowCount*width)[:rowCount*width]
	if e.Log {
		kernel.LogScale(dst[:len(rows)], rows, e.Shift, e.Scale, e.Fill)
	} else {
		kernel.Scale(dst[:len(rows)], rows, e.Shift, e.Scale, e.Fill)
	}
	if len(e.Vocabularies) == 0 {
		return dst
	}
	// Expand in place from the last row to the first, so that no unread row is overwritten.
	for i := rowCount - 1; i >= 0; i-- {
		encodedRow := dst[i*width:][:width]
		copy(encodedRow, dst[i*inputWidth:][:inputWidth])
		oneHot := encodedRow[inputWidth:]
		clear(oneHot)
		for _, vocabulary := range e.Vocabularies {
			if codeIndex := slices.Index(vocabulary.Codes, rows[i*inputWidth+vocabulary.Column]); codeIndex >= 0 {
				oneHot[codeIndex] = 1
			} else {
				encodedRow[vocabulary.Column] = 1
			}
			oneHot = oneHot[len(vocabulary.Codes):]
		}
	}
	return dst
}

// SourceColumns returns the input column index of each output.
func (e *Encoder) SourceColumns() []int {
	sources := make([]int, e.InputWidth(), e.Width())
	for j := range sources {
		sources[j] = j
	}
	for _, vocabulary := range e.Vocabularies {
		sources = append(sources, slices.Repeat([]int{vocabulary.Column}, len(vocabulary.Codes))...)
	}
	return sources
}

// Validate returns an error unless e is consistent with rows of inputWidth values.
func (e *Encoder) Validate(inputWidth int) error {
	if len(e.Shift) != inputWidth || len(e.Scale) != inputWidth || len(e.Fill) != inputWidth {
		return errors.New("the encoder's input width does not match the schema")
	}
	for _, vocabulary := range e.Vocabularies {
		if vocabulary.Column < 0 || vocabulary.Column >= inputWidth {
			return errors.New("the encoder has a vocabulary whose column index is out of range")
		}
	}
	return nil
}

// moments summarises the finite values of a column. The sums are relative to the first value,
// which avoids cancellation in the variance of large, close values.
type moments struct{ count, origin, sum, sumOfSquares, minimum, maximum float64 }

func (m *moments) addValue(value float64) {
	if m.count == 0 {
		m.origin = value
		m.minimum = value
		m.maximum = value
	}
	if value < m.minimum {
		m.minimum = value
	} else if value > m.maximum {
		m.maximum = value
	}
	value -= m.origin
	m.count++
	m.sum += value
	m.sumOfSquares += value * value
}

func (m *moments) mean() float64 { return m.origin + m.sum/max(1, m.count) }

func (m *moments) standardDeviation() float64 {
	count := max(1, m.count)
	return math.Sqrt(max(0, m.sumOfSquares/count-m.sum*m.sum/(count*count)))
}

func computeMoments(data *table.Table, useLog bool) []moments {
	const blockRowCount = 256
	width := data.Schema.Width()
	columns := make([]moments, width)
	zeros := make([]float32, width)
	ones := slices.Repeat([]float32{1}, width)
	logValues := make([]float32, blockRowCount*width)
	for rawValues := range slices.Chunk(data.Values, len(logValues)) {
		values := rawValues
		if useLog {
			values = logValues[:len(rawValues)]
			kernel.LogScale(values, rawValues, zeros, ones, zeros)
		}
		for start := 0; start < len(rawValues); start += width {
			for j := range columns {
				if table.IsFinite(rawValues[start+j]) {
					columns[j].addValue(float64(values[start+j]))
				}
			}
		}
	}
	return columns
}
