package inventory

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
)

// maxTitleRows is the maximum number of rows before the header.
const maxTitleRows = 20

// addressHeaders lists the normalized headers of address columns. A file may have several, such
// as a private and a public address.
var addressHeaders = []string{
	"address", "addresses", "addr", "ip", "ips", "ipaddress", "ipaddresses", "ipv4", "ipv6", "ipv4address", "ipv6address",
	"privateip", "publicip", "privateipaddress", "publicipaddress",
	"cidr", "cidrblock", "addressorcidr", "addresscidr", "ipcidr", "prefix", "range", "iprange",
}

// fieldForHeader returns the entry's field for a normalized header, or nil.
func (e *Entry) fieldForHeader(header string) *string {
	switch header {
	case "name", "hostname", "host":
		return &e.Name
	case "workload", "app", "application":
		return &e.Workload
	case "vpc", "vpcid":
		return &e.VPC
	case "account", "accountid":
		return &e.Account
	case "region":
		return &e.Region
	case "instance", "instanceid":
		return &e.Instance
	case "service":
		return &e.Service
	case "role":
		return &e.Role
	case "tags", "tag":
		return &e.Tags
	}
	return nil
}

// csvTable is a CSV file positioned after its header row.
type csvTable struct {
	reader *csv.Reader
	// headers holds the header row as written.
	headers, normalizedHeaders []string
	addressColumns             []int
}

func openCSVTable(text []byte) (*csvTable, error) {
	for _, separator := range ",;\t|" {
		reader := csv.NewReader(bytes.NewReader(text))
		reader.Comma = separator
		reader.FieldsPerRecord = -1
		reader.TrimLeadingSpace = separator != '\t'
		for range maxTitleRows + 1 {
			// A row that fails to parse is not the header for this separator.
			if row, err := reader.Read(); err == nil {
				if table := parseHeader(row); table != nil {
					table.reader = reader
					return table, nil
				}
			}
		}
	}
	return nil, errors.New("not JSON, and no header row: a CSV inventory needs a column `address` (or `cidr`) and one such as `name` or `workload`")
}

func parseHeader(row []string) *csvTable {
	table := &csvTable{headers: row}
	hasAttributeColumn := false
	for column, header := range row {
		header = tabular.NormalizeName(header)
		table.normalizedHeaders = append(table.normalizedHeaders, header)
		hasAttributeColumn = hasAttributeColumn || new(Entry).fieldForHeader(header) != nil
		if slices.Contains(addressHeaders, header) {
			table.addressColumns = append(table.addressColumns, column)
		}
	}
	// "network" and "subnet" are address columns only if there is no other address column.
	if table.addressColumns == nil {
		if column := max(slices.Index(table.normalizedHeaders, "network"),
			slices.Index(table.normalizedHeaders, "subnet")); column >= 0 {
			table.addressColumns = []int{column}
		}
	}
	if table.addressColumns == nil || !hasAttributeColumn {
		return nil
	}
	return table
}

func (inv *Inventory) readCSV(text []byte) error {
	// Excel for Mac can end lines with a lone carriage return.
	table, err := openCSVTable([]byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))))
	if err != nil {
		return err
	}
	for {
		row, err := table.reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := inv.addRow(table, row); err != nil {
			line, _ := table.reader.FieldPos(0)
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
}

func (inv *Inventory) addRow(table *csvTable, row []string) error {
	if strings.HasPrefix(row[0], "#") || slices.Equal(row, table.headers) {
		return nil
	}
	var entry Entry
	for column, cell := range row {
		cell = strings.TrimSpace(cell)
		if column >= len(table.headers) {
			if cell != "" {
				return fmt.Errorf("row has %d cells but the header has %d: quote any cell that contains %q", len(row),
					len(table.headers), table.reader.Comma)
			}
		} else if field := entry.fieldForHeader(table.normalizedHeaders[column]); field != nil && *field == "" {
			*field = cell
		}
	}
	entry.Account = padAccountID(entry.Account)
	for _, column := range table.addressColumns {
		if column >= len(row) {
			break
		}
		for value := range strings.FieldsFuncSeq(row[column], isAddressSeparator) {
			if err := inv.addAddress(strings.TrimSpace(table.headers[column]), value, entry, sourceCSV); err != nil {
				return err
			}
		}
	}
	return nil
}

func isAddressSeparator(char rune) bool { return char == ',' || char == ';' || unicode.IsSpace(char) }

// padAccountID restores the leading zeros that spreadsheets strip from an AWS account ID.
// Without them the ID would match no record.
func padAccountID(account string) string {
	const accountIDLength, maxMissingZeros = 12, 3
	if missingCount := accountIDLength - len(account); missingCount > 0 && missingCount <= maxMissingZeros &&
		strings.Trim(account, "0123456789") == "" {
		return strings.Repeat("0", missingCount) + account
	}
	return account
}
