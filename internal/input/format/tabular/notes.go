package tabular

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// The functions in this file add notes about columns that may have been misinterpreted.

func (m *Mapping) addNote(format string, arguments ...any) {
	m.notes = append(m.notes, fmt.Sprintf(format, arguments...))
}

// noteMismatchedColumns reports columns whose names match a flow field but whose values do not.
// In a table without addresses, only time and address columns are reported, because the others
// are just features.
func (m *Mapping) noteMismatchedColumns(mismatchedNames [fieldCount]string) {
	var otherNames []string
	for field, name := range mismatchedNames {
		switch field := Field(field); {
		case name == "", field >= Action, field == Dst && mismatchedNames[Src] != "":
		case field == Start:
			m.addNote("Column %q does not contain dates or Unix times, so the flows have no timestamps.", name)
		case field == Src, field == Dst:
			m.addNote("Column %q does not contain IP addresses, so the flows have no addresses.", name)
		case m.hasAddresses():
			otherNames = append(otherNames, name)
		}
	}
	if otherNames != nil {
		m.addNote("The columns %q do not contain valid values for the flow fields of the same names, so those fields are unset.", otherNames)
	}
}

func (m *Mapping) hasAddresses() bool { return m.fieldColumns[Src] >= 0 && m.fieldColumns[Dst] >= 0 }

// noteUnusedAddresses reports address columns whose names are not recognized.
func (m *Mapping) noteUnusedAddresses() {
	var names []string
	for column := 0; !m.hasAddresses() && column < len(m.Header.Names); column++ {
		if isAddress([]byte(m.Header.findFirstValue(column))) {
			names = append(names, m.Header.Names[column])
		}
	}
	if len(names) >= 2 {
		m.addNote("The columns %q contain addresses but were not used. Map them with --columns src=NAME,dst=NAME.", names)
	}
}

// maxExtraLogColumns is the maximum number of non-flow columns, such as flags or an action, in a
// flow log. A table with more is treated as a feature table.
const maxExtraLogColumns = 8

// detectUnidirectionalRows detects a generic table with one row per direction, and marks it as a
// flow log to be stitched. Otherwise every server would appear to scan high ports.
func (m *Mapping) detectUnidirectionalRows() {
	if !m.hasAddresses() || m.isSampled(DstPackets) || m.isSampled(DstBytes) {
		return
	}
	extraColumns := slices.DeleteFunc(slices.Clone(m.featureColumns), func(column int32) bool { return m.mapsToField(int(column)) })
	switch oneWay := m.hasReplies(); {
	case oneWay && len(extraColumns) <= maxExtraLogColumns:
		for _, column := range extraColumns {
			m.DroppedColumns = append(m.DroppedColumns, m.Header.Names[column])
		}
		m.Schema = nil
		m.featureColumns = nil
		m.categoricalIndexes = nil
		m.traits |= flow.OneWay
		m.addNote("The rows appear to be unidirectional, so they were stitched into flows as in a flow log.")
	case oneWay:
		m.addNote("The rows appear to be unidirectional, but rows with features are not stitched, so servers may appear as clients.")
	case m.isSampled(Bytes) && !m.isSampled(SrcBytes):
		m.addNote("Column %q has no direction, so its bytes are attributed to the client.", m.Header.Names[m.fieldColumns[Bytes]])
	}
}

// hasReplies reports whether many sample rows go from server to client: they reverse an earlier
// row, or go from a well-known port to an ephemeral one.
func (m *Mapping) hasReplies() bool {
	if m.fieldColumns[SrcPort] < 0 || m.fieldColumns[DstPort] < 0 {
		return false
	}
	srcColumn := m.findSampledColumn(Src)
	dstColumn := m.findSampledColumn(Dst)
	seenSet := make(map[string]bool)
	replyCount := 0
	for _, row := range m.Header.Sample {
		src := row[srcColumn]
		sport := row[m.fieldColumns[SrcPort]]
		dst := row[dstColumn]
		dport := row[m.fieldColumns[DstPort]]
		srcPort, _ := strconv.Atoi(sport)
		dstPort, _ := strconv.Atoi(dport)
		isReverse := sport != dport && seenSet[strings.Join([]string{dst, dport, src, sport}, " ")]
		if isReverse || srcPort > 0 && srcPort < flow.FirstRegisteredPort && dstPort >= flow.FirstEphemeralPort {
			replyCount++
		}
		seenSet[strings.Join([]string{src, sport, dst, dport}, " ")] = true
	}
	return replyCount > 1 && 5*replyCount >= len(m.Header.Sample)
}
