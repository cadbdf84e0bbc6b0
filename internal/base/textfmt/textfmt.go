// Package textfmt formats counts, times and untrusted strings for display.
package textfmt

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/mitchellh/go-wordwrap"
	"github.com/rivo/uniseg"
)

// EscapeNonPrintable replaces control and bidirectional formatting characters in text with
// escape sequences, such as \x1b and \u202e.
func EscapeNonPrintable(text string) string {
	var builder strings.Builder
	for _, char := range text {
		if unicode.IsGraphic(char) {
			builder.WriteRune(char)
		} else {
			builder.WriteString(strings.Trim(strconv.QuoteRune(char), "'"))
		}
	}
	return builder.String()
}

// maxLineWidth is the maximum width of wrapped prose, in columns.
const maxLineWidth = 100

// ClampWidth returns the wrapping width for prose. A terminalWidth of 0 means that the output is
// not a terminal.
func ClampWidth(terminalWidth int) int { return min(cmp.Or(terminalWidth, maxLineWidth), maxLineWidth) }

// Wrap returns prefix followed by text, escaped with [EscapeNonPrintable] and word-wrapped to
// width columns. Continuation lines are indented by the length of prefix. A width of 0 disables
// wrapping.
func Wrap(prefix, text string, width int) string {
	const minWidth = 20
	text = EscapeNonPrintable(text)
	if width > 0 {
		text = wordwrap.WrapString(text, uint(max(minWidth, width-len(prefix))))
	}
	return prefix + strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", len(prefix)))
}

// FormatCount formats count followed by noun, pluralized with "s": "1 flow", "1,840 flows".
func FormatCount[N int | int64](count N, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(count)) + " " + noun
}

// JoinTruncated joins items with commas, and appends "and N more" if totalCount exceeds
// len(items).
func JoinTruncated(items []string, totalCount int) string {
	text := strings.Join(items, ", ")
	if omittedCount := totalCount - len(items); omittedCount > 0 {
		text += fmt.Sprintf(" and %s more", humanize.Comma(int64(omittedCount)))
	}
	return text
}

// Capitalize converts the first rune of text to upper case.
func Capitalize(text string) string {
	if text == "" {
		return ""
	}
	firstRune, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(firstRune)) + text[size:]
}

// RoundSignificant rounds value to digitCount significant decimal digits.
func RoundSignificant(value float64, digitCount int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digitCount, 64), 64)
	return rounded
}

// FormatPercent formats fraction as a percentage with three significant digits. A fraction below
// 1 is never rounded up to 100%.
func FormatPercent(fraction float64) string {
	rounded := RoundSignificant(100*fraction, 3)
	if rounded == 100 && fraction < 1 {
		return "over 99.9%"
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64) + "%"
}

// FormatTimeRange formats the range from start to end in UTC, omitting the second date if it
// equals the first. It returns "" if start is zero.
func FormatTimeRange(start, end time.Time) string {
	if start.IsZero() {
		return ""
	}
	timeLayout := "15:04"
	if end.Sub(start) < 2*time.Minute {
		timeLayout = time.TimeOnly
	}
	startText := start.UTC().Format(time.DateOnly + " " + timeLayout)
	endText := end.UTC().Format(time.DateOnly + " " + timeLayout)
	if startText == endText {
		return startText + " UTC"
	}
	return startText + " to " + strings.TrimPrefix(endText, startText[:len(time.DateOnly)+1]) + " UTC"
}

// Truncate shortens text to width columns, including a trailing ellipsis.
func Truncate(text string, width int) string {
	if uniseg.StringWidth(text) <= width {
		return text
	}
	end := 0
	for graphemes := uniseg.NewGraphemes(text); graphemes.Next(); {
		width -= graphemes.Width()
		if width < 1 {
			break
		}
		_, end = graphemes.Positions()
	}
	return strings.TrimRight(text[:end], " ") + "…"
}
