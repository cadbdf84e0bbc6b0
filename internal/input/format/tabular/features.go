package tabular

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/table"
)

// leakageKeys are the columns that reveal a row's identity, origin or label. A model trained on
// them would fit the data set instead of the traffic.
var leakageKeys = strings.Fields(`index idx row rownum rownumber no num sno serial seq record pkseqid srcid flowid uid uuid guid
	level0 indexlevel0 nulldaskindex smac dmac soui doui sco dco srcoui dstoui srcas dstas srcasn dstasn stcpb dtcpb
	year month day hour minute weekday dayofweek dataset file filename sourcefile line split fold
	subcategory subcat difficulty difficultylevel level attemptedcategory detailedlabel family tactic technique`)

// leakageWords mark such a column at any position in its name. leakageSuffixes mark it only as
// the last word: "ip" excludes src_ip but not ip_length.
var (
	leakageWords    = strings.Fields(`label labels unnamed timestamp datetime uuid`)
	leakageSuffixes = strings.Fields(`id uid index ip addr address mac date class attack`)
)

// isLeakageColumn reports whether a column's name excludes it from the features.
func isLeakageColumn(name, key string) bool {
	for _, field := range []Field{Start, End, Src, Dst, SrcPort} {
		if slices.Contains(commonNames[field], key) {
			return true
		}
	}
	parts := splitWords(name)
	if key == "" || slices.Contains(leakageKeys, key) || slices.Contains(labelKeys, key) || strings.HasSuffix(key, "seenms") {
		return true
	}
	if len(parts) == 2 && parts[1] == "1" && isLeakageColumn(parts[0], parts[0]) { // pandas appends ".1" to a duplicate column name
		return true
	}
	if parts[0] == "attack" || slices.ContainsFunc(parts, func(word string) bool { return slices.Contains(leakageWords, word) }) {
		return true
	}
	// A long name with such a suffix is a statistic, such as conns_per_src_ip.
	last := parts[len(parts)-1]
	return slices.Contains(leakageSuffixes, last) && (len(parts) <= 2 || last == "id")
}

// normalizeFeatureName converts an undeclared column's name to lower snake case.
func normalizeFeatureName(name string) string {
	isSeparator := func(char rune) bool { return char <= ' ' || char == '_' || char == '\uFEFF' }
	parts := strings.FieldsFunc(strings.ToLower(strings.ToValidUTF8(name, "\uFFFD")), isSeparator)
	return strings.Join(parts, "_")
}

// selectFeatures builds Schema and lists the excluded columns in DroppedColumns.
func (m *Mapping) selectFeatures(features Features) {
	type selectedFeature struct {
		Feature
		column int
	}
	var selectedFeatures []selectedFeature
	usedNames := make(map[string]bool)
	for column, name := range m.Header.Names {
		feature, ok := m.describeFeature(column, features)
		switch {
		case ok && !usedNames[feature.Name]:
			usedNames[feature.Name] = true
			selectedFeatures = append(selectedFeatures, selectedFeature{feature, column})
		case column != m.labelColumn && (name != "" || m.getProfile(column).presentCount() > 0):
			m.DroppedColumns = append(m.DroppedColumns, cmp.Or(name, "(unnamed)"))
		}
	}
	if len(selectedFeatures) == 0 {
		return
	}
	slices.SortFunc(selectedFeatures, func(left, right selectedFeature) int {
		return cmp.Or(cmp.Compare(left.Position, right.Position), cmp.Compare(left.Name, right.Name))
	})
	m.Schema = &table.Schema{Definitions: features.Definitions}
	for i, entry := range selectedFeatures {
		m.Schema.Columns = append(m.Schema.Columns, entry.Column)
		m.featureColumns = append(m.featureColumns, int32(entry.column))
		if entry.Kind == table.Categorical {
			m.categoricalIndexes = append(m.categoricalIndexes, i)
		}
	}
}

// describeFeature returns the feature for column, or false if the column must be excluded.
func (m *Mapping) describeFeature(column int, features Features) (Feature, bool) {
	name := m.Header.Names[column]
	key := m.Header.Keys[column]
	if column == m.labelColumn || m.mapsToField(column, Start, End, Src, Dst, SrcPort) {
		return Feature{}, false
	}
	if knownFeature, ok := features.Known[key]; ok || features.KnownOnly {
		return knownFeature, ok
	}
	profile := m.getProfile(column)
	isSecondaryLabel := m.labelColumn >= 0 && slices.Contains(ambiguousLabelKeys, key)
	if isLeakageColumn(name, key) || isSecondaryLabel || profile.isIdentifier() && !m.mapsToField(column) {
		return Feature{}, false
	}
	isEmpty := profile.presentCount() == 0
	m.emptyInSample[column] = isEmpty
	isEmptyText := isEmpty && m.Header.IsText != nil && m.Header.IsText[column]
	feature := Feature{table.Column{Name: normalizeFeatureName(name)}, math.MaxInt}
	if (profile.isCategorical() || isEmptyText) && !m.mapsToField(column, DstPort) {
		feature.Kind = table.Categorical
	}
	return feature, true
}
