package parquet

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"

	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// maxTextBytes limits the text in one vector.
const maxTextBytes = 64 * source.MaxLineLength

var errTextTooLong = errors.New("text values exceed the limit of 64 MiB per 4,096 rows")

// vector is a [tabular.Vector] with its buffers. Its dictionary is that of a column chunk if all of
// its values are in one, and otherwise ownValues.
type vector struct {
	tabular.Vector
	ownValues tabular.Dictionary
	err       error
}

var vectorPool = sync.Pool{New: func() any { return new(vector) }}

// copyToOwnValues makes the codes from firstRow on, which refer to dictionary, refer to ownValues.
func (v *vector) copyToOwnValues(firstRow int, dictionary *tabular.Dictionary) error {
	own := &v.ownValues
	for row := firstRow; row < len(v.Codes); row++ {
		code := v.Codes[row]
		if code == dictionary.NullCode {
			v.Codes[row] = own.NullCode
			continue
		}
		word := dictionary.Words[code]
		if own.Kind == tabular.KindText {
			word = own.AddText(dictionary.FormatValue(code, nil))
		}
		if len(own.Text) > maxTextBytes {
			return errTextTooLong
		}
		v.Codes[row] = int32(len(own.Words))
		own.Words = append(own.Words, word)
	}
	return nil
}

// column reads one column's pages directly from their decoded arrays. It is not safe for concurrent
// use.
type column struct {
	name string
	columnType
	table *table
	// leafIndex is the column's index within a row group.
	leafIndex int
	// maxDefinitionLevel is the definition level of a non-null value.
	maxDefinitionLevel byte

	// nextRow is the index within the table of the next row. pages belongs to the row group that
	// ends before groupEndRow.
	nextRow, groupEndRow int64
	pages                parquet.Pages
	page                 parquet.Page
	// rowIndex and valueIndex are the next positions in the page. They differ because pages do not
	// store nulls.
	rowIndex, valueIndex int
	// dictionary holds the converted values of the column chunk's dictionary, once a page has used
	// it. hasLongText is set if its values could fill a vector beyond maxTextBytes.
	dictionary  *tabular.Dictionary
	hasLongText bool
}

// readVector returns the values of rows, or a vector with an error.
func (c *column) readVector(rows rowRange) *vector {
	dst := vectorPool.Get().(*vector)
	dst.ownValues.Reset(c.kind)
	dst.Vector = tabular.Vector{Codes: dst.Codes[:0], Dictionary: &dst.ownValues}
	dst.err = nil
	if err := c.readRows(dst, rows); err != nil {
		dst.err = fmt.Errorf("column %q: %s", c.name, err.Error()) // not wrapped: an early EOF here means corruption, not truncation
	}
	return dst
}

func (c *column) readRows(dst *vector, rows rowRange) (err error) {
	defer recoverAsError(&err)
	if rows.start != c.nextRow {
		c.nextRow = rows.start
		c.groupEndRow = 0
	}
	for c.nextRow < rows.end {
		if c.nextRow >= c.groupEndRow {
			if err := c.openRowGroup(); err != nil {
				return err
			}
		}
		if c.page == nil || c.rowIndex == int(c.page.NumRows()) {
			if err := c.readNextPage(); err != nil {
				return err
			}
		}
		rowCount := c.page.NumRows() - int64(c.rowIndex)
		if rowCount > c.groupEndRow-c.nextRow {
			return errors.New("a page has more rows than its row group")
		}
		rowCount = min(rowCount, rows.end-c.nextRow)
		if err := c.appendPageRows(dst, int(rowCount)); err != nil {
			return err
		}
		c.nextRow += rowCount
	}
	return nil
}

// openRowGroup positions the column at nextRow.
func (c *column) openRowGroup() error {
	c.close()
	group := c.table.findRowGroup(c.nextRow)
	c.groupEndRow = group.end
	c.dictionary = nil
	if c.nextRow == group.start {
		c.pages = group.getChunk(c).Pages()
		return nil
	}
	if _, err := c.table.readOffsetIndex(group, c); err != nil {
		return err
	}
	c.pages = group.getChunk(c).Pages()
	return c.pages.SeekToRow(c.nextRow - group.start)
}

func (c *column) readNextPage() (err error) {
	c.releasePage()
	c.page, err = c.pages.ReadPage()
	if err != nil {
		return err
	}
	c.rowIndex = 0
	c.valueIndex = 0
	if stored := c.page.Dictionary(); stored != nil && c.dictionary == nil {
		c.dictionary = &tabular.Dictionary{Kind: c.kind, Words: make([]uint64, 0, stored.Len()+1), NullCode: int32(stored.Len())}
		c.decodeValues(c.dictionary, stored.Page().Data(), 0, stored.Len())
		c.dictionary.Words = append(c.dictionary.Words, 0)
		c.hasLongText = c.kind == tabular.KindText && slices.ContainsFunc(c.dictionary.Words, func(word uint64) bool {
			return uint32(word)-uint32(word>>32) > maxTextBytes/maxChunkRows
		})
	}
	return nil
}

// appendPageRows appends rowCount rows of the current page to dst.
func (c *column) appendPageRows(dst *vector, rowCount int) error {
	firstRow := len(dst.Codes)
	valueCount := rowCount
	var levels []byte
	if c.maxDefinitionLevel > 0 {
		levels = slices.Clip(c.page.DefinitionLevels())[c.rowIndex : c.rowIndex+rowCount]
		valueCount = bytes.Count(levels, []byte{c.maxDefinitionLevel})
	}
	valueStart := c.valueIndex
	c.rowIndex += rowCount
	c.valueIndex += valueCount

	isEncoded := c.page.Dictionary() != nil
	isShared := isEncoded && !c.hasLongText && (firstRow == 0 || dst.Dictionary == c.dictionary)
	if !isShared && dst.Dictionary != &dst.ownValues {
		if err := dst.copyToOwnValues(0, dst.Dictionary); err != nil {
			return err
		}
		dst.Dictionary = &dst.ownValues
	}
	dst.Codes = slices.Grow(dst.Codes, rowCount)[:firstRow+rowCount]
	codes := dst.Codes[firstRow:]
	data := c.page.Data()
	if isEncoded {
		copy(codes, slices.Clip(data.Int32())[valueStart:c.valueIndex])
		c.spreadCodes(codes, valueCount, levels, c.dictionary.NullCode)
		if !isShared {
			return dst.copyToOwnValues(firstRow, c.dictionary)
		}
		dst.Dictionary = c.dictionary
		return nil
	}
	firstCode := len(dst.Words)
	for i := range codes[:valueCount] {
		codes[i] = int32(firstCode + i)
	}
	c.spreadCodes(codes, valueCount, levels, dst.NullCode)
	c.decodeValues(dst.Dictionary, data, valueStart, c.valueIndex)
	if len(dst.Text) > maxTextBytes {
		return errTextTooLong
	}
	return nil
}

// spreadCodes moves the first valueCount codes to the rows that are not null, and sets the others to
// nullCode.
func (c *column) spreadCodes(codes []int32, valueCount int, levels []byte, nullCode int32) {
	const blockSize = 32
	for end := len(codes); end > valueCount; { // from the end, until no null precedes a value
		start := max(0, end-blockSize)
		if bytes.Count(levels[start:end], []byte{c.maxDefinitionLevel}) == end-start {
			valueCount -= copy(codes[start:end], codes[valueCount-(end-start):valueCount])
			end = start
		}
		for ; end > start; end-- {
			code := nullCode
			if levels[end-1] == c.maxDefinitionLevel {
				valueCount--
				code = codes[valueCount]
			}
			codes[end-1] = code
		}
	}
}

func (c *column) releasePage() {
	if c.page != nil {
		parquet.Release(c.page)
		c.page = nil
	}
}

// close releases the buffers of the current row group.
func (c *column) close() {
	defer recoverAsError(new(error)) // any failure was already reported by readRows
	c.releasePage()
	if c.pages != nil {
		c.pages.Close()
		c.pages = nil
	}
}
