package tabular

import (
	"math"
	"regexp"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
)

// columnProfile counts the value types in one column of the sample.
type columnProfile struct {
	missingCount, numberCount, addressCount, dateCount, textCount int
	// distinctTextCount counts the distinct text values. incrementCount counts the numbers that
	// exceed their predecessor by one.
	distinctTextCount, incrementCount int
	minValue, maxValue                float64
	// fractionCount counts the numbers that are not integers.
	fractionCount int
}

// minSampleCount is the number of cells required to classify a column as a row number or an ID.
const minSampleCount = 50

func (p *columnProfile) presentCount() int {
	return p.numberCount + p.addressCount + p.dateCount + p.textCount
}

func (p *columnProfile) isMajority(count int) bool { return 2*count > p.presentCount() }

// isCategorical reports whether the column is text. Occasional text in a numeric column
// indicates a malformed row instead.
func (p *columnProfile) isCategorical() bool {
	return p.textCount > 0 && p.numberCount == 0 || p.textCount > 1 && 4*p.textCount > p.numberCount
}

// isIdentifier reports whether the column identifies rows rather than describing them.
func (p *columnProfile) isIdentifier() bool {
	return p.isMajority(p.addressCount+p.dateCount) ||
		p.incrementCount >= minSampleCount && p.incrementCount == p.numberCount-1 ||
		p.distinctTextCount >= minSampleCount && 10*p.distinctTextCount > 9*p.presentCount()
}

func profileColumn(sample [][]string, column int, notation cell.Notation) columnProfile {
	var profile columnProfile
	var previous float64
	texts := make(map[string]bool)
	for _, row := range sample {
		text := []byte(row[column])
		if cell.IsMissing(text) {
			profile.missingCount++
			continue
		}
		value, isNumber := notation.ParseNumber(text)
		if isNumber && value != math.Trunc(value) {
			profile.fractionCount++
		}
		switch {
		case isAddress(text):
			profile.addressCount++
		case isNumber && profile.numberCount == 0:
			profile.numberCount = 1
			profile.minValue = value
			profile.maxValue = value
			previous = value
		case isNumber:
			if value == previous+1 {
				profile.incrementCount++
			}
			profile.numberCount++
			profile.minValue = min(profile.minValue, value)
			profile.maxValue = max(profile.maxValue, value)
			previous = value
		case texts[row[column]]:
			profile.textCount++
		case cell.IsDate(text):
			profile.dateCount++
		default:
			profile.textCount++
			texts[row[column]] = true
		}
	}
	profile.distinctTextCount = len(texts)
	return profile
}

func isAddress(text []byte) bool {
	return len(text) >= len("::1") && (cell.ParseAddr(new(flow.Addr), text) || cell.IsMAC(text))
}

// detectNotation infers the decimal mark from the sample. Unambiguous numbers take precedence,
// but a decimal comma among decimal points makes the notation unknown. Next, a port or counter
// such as 1,234 must be an integer. Otherwise commas are decimal marks if the file is not
// comma-separated.
func detectNotation(header *Header) cell.Notation {
	pointScore := 0
	sawComma := false
	sawDecimalComma := false
	var integerNotation cell.Notation
	for _, row := range header.Sample {
		for column, text := range row {
			switch cell.DetectNotation([]byte(text)) {
			case '.':
				pointScore++
			case ',':
				pointScore--
				sawDecimalComma = true
			default:
				mark := findAmbiguousMark(text)
				sawComma = sawComma || mark == ','
				if mark != 0 && !strings.HasSuffix(text, ".000") && integerColumnPattern.MatchString(header.Keys[column]) {
					integerNotation = '.' + ',' - mark
				}
			}
		}
		if pointScore >= minSampleCount {
			break
		}
	}
	switch {
	case pointScore > 0 && sawDecimalComma:
		return 0
	case pointScore > 0:
		return '.'
	case pointScore < 0, integerNotation == 0 && sawComma && !header.CommaSeparated:
		return ','
	}
	return integerNotation
}

// detectCountNotation returns the notation of ports and counters. A port such as 43.927 can only be
// an integer, so it overrides the notation of the other columns, which may be inconsistent.
func (m *Mapping) detectCountNotation() cell.Notation {
	for _, row := range m.Header.Sample {
		for _, column := range []int{m.fieldColumns[SrcPort], m.fieldColumns[DstPort]} {
			if column < 0 || strings.HasSuffix(row[column], "000") || cell.DetectNotation([]byte(row[column])) != 0 {
				continue
			}
			if mark := findAmbiguousMark(row[column]); mark != 0 {
				return '.' + ',' - mark
			}
		}
	}
	return m.Notation
}

// integerColumnPattern matches the keys of port and counter columns.
var integerColumnPattern = regexp.MustCompile(`^(s|d|src|dst|dest|source|destination|client|server|tot|total|num|in|out|orig|resp)?(ip)?(port|bytes|octets|packets|pkts)(sent|received|in|out)?$`)

// findAmbiguousMark returns the mark in a number such as 1,234 or 1.234, or 0 for other text.
func findAmbiguousMark(text string) cell.Notation {
	if len(text) < 5 || text[len(text)-4] != ',' && text[len(text)-4] != '.' {
		return 0
	}
	mark := cell.Notation(text[len(text)-4])
	if _, ok := mark.ParseNumber([]byte(text)); !ok {
		return 0
	}
	return mark
}

// HasNumbers reports whether any column holds numbers or addresses, which distinguishes a
// traffic table from prose.
func (h *Header) HasNumbers() bool {
	notation := detectNotation(h)
	for column := range h.Names {
		if profile := profileColumn(h.Sample, column, notation); profile.isMajority(profile.numberCount + profile.addressCount) {
			return true
		}
	}
	return false
}
