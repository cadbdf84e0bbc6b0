package rows

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// listGroupColumns returns the key columns, followed by the totals.
func listGroupColumns(keys []*column.Column) []column.Column {
	var columns []column.Column
	for _, key := range keys {
		columns = append(columns, *key)
	}
	return append(columns, column.Column{Name: "flows"}, column.Column{Name: "packets"}, column.Column{Name: "bytes"},
		column.Column{Name: "first_seen", Kind: column.Timestamp}, column.Column{Name: "last_seen", Kind: column.Timestamp})
}

// listGroupValues returns a value for each of [listGroupColumns], typed as in [aggregate.Group.Keys].
func listGroupValues(group *aggregate.Group) []any {
	values := slices.Concat(group.Keys, []any{group.Flows, group.Packets, group.Bytes})
	if group.FirstSeen == 0 && group.LastSeen == 0 {
		return append(values, nil, nil)
	}
	return append(values, time.Unix(0, group.FirstSeen).UTC(), time.Unix(0, group.LastSeen).UTC())
}

func appendGroupValue(dst []byte, value any, encodeText func(string) []byte) []byte {
	switch value := value.(type) {
	case nil:
		return dst
	case string:
		return append(dst, encodeText(value)...)
	case time.Time:
		return new(timeFormatter).appendTime(dst, value.UnixNano())
	default:
		return fmt.Append(dst, value)
	}
}

func writeGroupsCSV(w io.Writer, keys []*column.Column, groups []aggregate.Group) error {
	lines := newLineBuffer(w, formatHeader(listGroupColumns(keys)))
	for i := range groups {
		row := lines.buf
		for _, value := range listGroupValues(&groups[i]) {
			row = append(appendGroupValue(row, value, encodeCSVCell), ',')
		}
		if err := lines.endRow(row[:len(row)-1]); err != nil {
			return err
		}
	}
	return lines.Close()
}

func writeGroupsJSON(w io.Writer, keys []*column.Column, groups []aggregate.Group) error {
	columns := listGroupColumns(keys)
	lines := lineBuffer{w: w}
	for i := range groups {
		row := lines.buf
		row = append(row, '{')
		for j, value := range listGroupValues(&groups[i]) {
			if value == nil {
				continue
			}
			quote := ""
			if isQuoted(columns[j].Kind) {
				quote = `"`
			}
			row = fmt.Appendf(row, "%q:%s", columns[j].Name, quote)
			row = append(appendGroupValue(row, value, encodeJSONStringContent), quote+","...)
		}
		row[len(row)-1] = '}' // replaces the last comma
		if err := lines.endRow(row); err != nil {
			return err
		}
	}
	return lines.Close()
}

func writeGroupsParquet(w io.Writer, keys []*column.Column, groups []aggregate.Group) error {
	file := newParquetFile(w, listGroupColumns(keys))
	for i := range groups {
		var row parquet.Row
		for index, value := range listGroupValues(&groups[i]) {
			definitionLevel := 1
			switch typed := value.(type) {
			case nil:
				definitionLevel = 0
			case time.Time:
				value = typed.UnixMicro()
			case string, fmt.Stringer:
				value = strings.ToValidUTF8(fmt.Sprint(typed), "\ufffd")
			}
			row = append(row, parquet.ValueOf(value).Level(0, definitionLevel, index))
		}
		if _, err := file.WriteRows([]parquet.Row{row}); err != nil {
			return err
		}
	}
	return file.Close()
}
