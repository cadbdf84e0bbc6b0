package parquet

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// Limits on a decoded page. Most writers use pages of up to 1 MiB, and DuckDB up to 100 MiB.
const (
	maxPageBytes  = 256 << 20
	maxPageValues = 1 << 26
)

// checkPages validates the page headers and returns the approximate decoded size in bytes. The
// library allocates whatever size a header declares, and running out of memory is not
// recoverable.
func checkPages(section *io.SectionReader, metadata *format.FileMetaData) (expandedBytes int64, _ error) {
	walker := newPageWalker(section)
	for _, group := range metadata.RowGroups {
		for i := range group.Columns {
			err := walker.visitPages(&group.Columns[i].MetaData, func(header *format.PageHeader, _ int64) {
				expandedBytes += max(0, int64(header.CompressedPageSize), int64(header.UncompressedPageSize), 4*int64(countValues(header)))
			})
			if err != nil {
				return 0, err
			}
		}
	}
	return expandedBytes, nil
}

func countValues(header *format.PageHeader) int32 {
	return max(header.DataPageHeader.V.NumValues, header.DataPageHeaderV2.V.NumValues, header.DictionaryPageHeader.V.NumValues)
}

// pageWalker reads the page headers of a file without their content.
type pageWalker struct {
	section *io.SectionReader
	buffer  *bufio.Reader
	decoder *thrift.Decoder
}

func newPageWalker(section *io.SectionReader) *pageWalker {
	buffer := bufio.NewReaderSize(nil, 512)
	return &pageWalker{section, buffer, thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(buffer))}
}

// visitPages calls visit with the header and the file offset of each page of chunk. It fails at a
// page that exceeds a limit.
func (w *pageWalker) visitPages(chunk *format.ColumnMetaData, visit func(header *format.PageHeader, offset int64)) (err error) {
	start := cmp.Or(chunk.DictionaryPageOffset, chunk.DataPageOffset)
	if start < 0 || chunk.TotalCompressedSize < 0 || chunk.TotalCompressedSize > w.section.Size()-start {
		return errors.New("a column chunk extends beyond the end of the file")
	}
	pages := io.NewSectionReader(w.section, start, chunk.TotalCompressedSize)
	for offset := int64(0); offset < pages.Size(); {
		var header format.PageHeader
		w.buffer.Reset(pages)
		if err := w.decoder.Decode(&header); err != nil {
			return err
		}
		size := max(header.CompressedPageSize, header.UncompressedPageSize)
		if header.CompressedPageSize < 0 || size > maxPageBytes || countValues(&header) > maxPageValues {
			return fmt.Errorf("a page exceeds the limit of %d MiB or %d values", maxPageBytes>>20, maxPageValues)
		}
		visit(&header, start+offset)
		offset, err = pages.Seek(int64(header.CompressedPageSize)-int64(w.buffer.Buffered()), io.SeekCurrent)
		if err != nil {
			return err
		}
	}
	return nil
}
