package report

import (
	"strings"

	"github.com/rivo/uniseg"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// labelColumnWidth is the width of the left column, which holds severities and labels.
const labelColumnWidth = 10

// style holds the parameters of an ANSI SGR escape sequence.
type style string

const (
	bold  style = "1"
	faint style = "2"
	cyan  style = "36"
)

var severityStyles = [...]style{finding.Low: "34", finding.Medium: "1;33", finding.High: "1;31", finding.Critical: "1;35"}

// span is a run of text in one style.
type span struct {
	text  string
	style style
}

// screen lays out lines for a terminal. It escapes all text with [textfmt.EscapeNonPrintable],
// so input cannot inject control characters.
type screen struct {
	Options
	strings.Builder
	lineCount int
}

func (s *screen) writeNewline() {
	s.WriteByte('\n')
	s.lineCount++
}

func (s *screen) writeStyled(text string, textStyle style) {
	if s.UseColor && textStyle != "" && strings.TrimSpace(text) != "" {
		text = "\x1b[" + string(textStyle) + "m" + text + "\x1b[0m"
	}
	s.WriteString(text)
}

// writeWrapped writes spans as one word-wrapped line, and indents continuation lines by indent
// columns. It writes nothing if the text is empty.
func (s *screen) writeWrapped(indent int, spans ...span) {
	column := 0
	spaces := ""
	for _, textSpan := range spans {
		var pending strings.Builder
		for token := range strings.SplitAfterSeq(textfmt.EscapeNonPrintable(textSpan.text), " ") {
			word := strings.TrimSuffix(token, " ")
			if word != "" {
				width := uniseg.StringWidth(word)
				if s.Width > 0 && spaces != "" && column > indent && column+len(spaces)+width > s.Width {
					s.writeStyled(pending.String(), textSpan.style)
					pending.Reset()
					s.writeNewline()
					column = 0
					spaces = strings.Repeat(" ", indent)
				}
				pending.WriteString(spaces + word)
				column = column + len(spaces) + width
				spaces = ""
			}
			spaces += token[len(word):]
		}
		s.writeStyled(pending.String(), textSpan.style)
	}
	if column > 0 {
		s.writeNewline()
	}
}

// writeUnwrapped writes spans as one line without wrapping, so that a command can be copied.
func (s *screen) writeUnwrapped(spans ...span) {
	for _, textSpan := range spans {
		s.writeStyled(textfmt.EscapeNonPrintable(textSpan.text), textSpan.style)
	}
	s.writeNewline()
}

// writeTruncated writes spans as one line, truncated with an ellipsis to s.Width.
func (s *screen) writeTruncated(spans ...span) {
	remainingWidth := s.Width
	for _, textSpan := range spans {
		text := textfmt.EscapeNonPrintable(textSpan.text)
		if s.Width > 0 && uniseg.StringWidth(text) > remainingWidth {
			s.writeStyled(textfmt.Truncate(text, remainingWidth), textSpan.style)
			break
		}
		s.writeStyled(text, textSpan.style)
		remainingWidth -= uniseg.StringWidth(text)
	}
	s.writeNewline()
}
