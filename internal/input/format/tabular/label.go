package tabular

import (
	"fmt"
	"slices"
	"strings"
)

// labelKeys are the names of label columns, in order of preference.
var labelKeys = strings.Fields(`label labels class classlabel attackcat attackcategory attacktype attackname attacklabel attackclass
	category attack stage activity xattack isattack ismalicious malicious isanomaly anomaly groundtruth target y`)

// ambiguousLabelKeys are label columns in some data sets, and ordinary fields in flow logs.
var ambiguousLabelKeys = []string{"type", "outcome"}

// selectLabelColumn sets labelColumn. It prefers a column of class names to a 0/1 column.
func (m *Mapping) selectLabelColumn(selectedText string) error {
	header := m.Header
	if selectedText != "" {
		m.labelColumn = header.findColumnByName(selectedText)
		if m.labelColumn < 0 {
			return fmt.Errorf("no column %q for --label; %s", selectedText, header.formatColumnList())
		}
		return nil
	}
	keys := labelKeys
	if m.dialect.Features != nil && header.FindColumn(labelKeys...) >= 0 {
		keys = slices.Concat(labelKeys, ambiguousLabelKeys)
	}
	if m.dialect.IsEventLog { // a category or an activity describes the event, and is not ground truth
		keys = labelKeys[:1]
	}
	m.labelColumn = -1
	for _, key := range keys {
		column := header.FindColumn(key)
		if column < 0 {
			continue
		}
		profile := m.getProfile(column)
		if profile.isMajority(profile.addressCount+profile.dateCount) || m.mapsToField(column) {
			continue
		}
		if m.labelColumn < 0 || profile.textCount > 0 && profile.missingCount == 0 {
			m.labelColumn = column
		}
		if m.labelColumn == column && !profile.isMajority(profile.numberCount) {
			break
		}
	}
	return nil
}

// findColumnByName returns the index of the column called name, trying an exact match and then a
// normalized one. It returns -1 if there is none.
func (h *Header) findColumnByName(name string) int {
	if column := slices.Index(h.Names, name); column >= 0 {
		return column
	}
	return h.FindColumn(normalizeColumnName(name))
}

// formatColumnList formats the column names for an error message, eliding the middle of a long
// list.
func (h *Header) formatColumnList() string {
	const namesPerEnd = 8
	names := h.Names
	if len(names) > 2*namesPerEnd {
		names = slices.Concat(names[:namesPerEnd], []string{"…"}, names[len(names)-namesPerEnd:])
	}
	return fmt.Sprintf("the columns are %q", names)
}
