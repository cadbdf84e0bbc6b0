package parquet

import (
	"errors"
	"fmt"
	"io"
	"sort"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// table is an open file.
type table struct {
	section *io.SectionReader
	columns []*column
	// repeatedColumns lists the columns that are omitted because they have several values per row.
	repeatedColumns []string
	rowGroups       []rowGroup
	rowCount        int64
	// expandedBytes is the approximate decoded size of all pages.
	expandedBytes int64
}

// rowRange is the rows of a table from index start up to, but not including, end.
type rowRange struct{ start, end int64 }

type rowGroup struct {
	rowRange
	chunks   []parquet.ColumnChunk
	metadata *format.RowGroup
}

func (g *rowGroup) getChunk(c *column) *parquet.FileColumnChunk {
	return g.chunks[c.leafIndex].(*parquet.FileColumnChunk)
}

// recoverAsError converts a panic to an error. The library panics on some corrupt metadata.
func recoverAsError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("inconsistent file structure (%v)", cause)
	}
}

func openTable(section *io.SectionReader) (*table, error) {
	fileTable := &table{section: section}
	if err := fileTable.open(); err != nil {
		return nil, fmt.Errorf("the Parquet file is corrupt, encrypted or truncated: %s", err.Error()) // not wrapped: ErrUnexpectedEOF would imply that some records were read
	}
	if len(fileTable.columns) > cell.MaxCells {
		return nil, fmt.Errorf("the table exceeds the limit of %d columns", cell.MaxCells)
	}
	return fileTable, source.CheckExpansion(fileTable.expandedBytes, section.Size())
}

func (t *table) open() (err error) {
	defer recoverAsError(&err)
	file, err := parquet.OpenFile(t.section, t.section.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return err
	}
	for i, group := range file.RowGroups() {
		rows := rowRange{t.rowCount, t.rowCount + group.NumRows()}
		if rows.end < rows.start {
			return errors.New("a row group has a negative row count")
		}
		t.rowGroups = append(t.rowGroups, rowGroup{rows, group.ColumnChunks(), &file.Metadata().RowGroups[i]})
		t.rowCount = rows.end
	}
	t.addColumns(file.Root())
	t.expandedBytes, err = checkPages(t.section, file.Metadata())
	return err
}

func (t *table) addColumns(group *parquet.Column) {
	for _, fileColumn := range group.Columns() {
		switch name := strings.Join(fileColumn.Path(), "."); {
		case fileColumn.Repeated():
			t.repeatedColumns = append(t.repeatedColumns, name)
		case fileColumn.Leaf():
			t.columns = append(t.columns, &column{
				name:               name,
				columnType:         resolveColumnType(fileColumn.Type()),
				table:              t,
				leafIndex:          fileColumn.Index(),
				maxDefinitionLevel: byte(fileColumn.MaxDefinitionLevel()),
			})
		default:
			t.addColumns(fileColumn)
		}
	}
}

// findRowGroup returns the row group that has the row at index.
func (t *table) findRowGroup(index int64) *rowGroup {
	return &t.rowGroups[sort.Search(len(t.rowGroups), func(i int) bool { return t.rowGroups[i].end > index })]
}

func (t *table) listColumnNames() []string {
	names := make([]string, len(t.columns))
	for i, fileColumn := range t.columns {
		names[i] = fileColumn.name
	}
	return names
}

func (t *table) close() {
	for _, fileColumn := range t.columns {
		fileColumn.close()
	}
}
