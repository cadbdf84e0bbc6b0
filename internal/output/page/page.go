// Package page renders a self-contained HTML file from typed blocks: statistics, tables and
// charts.
//
// A page has no scripts or external resources, and its content security policy forbids both. All
// text is escaped. Charts are inline SVG with percentage coordinates, so they scale to any width
// with a constant label size. Pages follow the browser's light or dark color scheme, and print
// in light.
package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

var (
	//go:embed page.html
	templateSource string
	//go:embed page.css
	styleSheet string
)

var loadTemplates = sync.OnceValue(func() *template.Template { return MustParseTemplates(templateSource) })

// Page is an HTML document.
type Page struct {
	// Kind is the type of the report, and Title summarizes its result.
	Kind, Title string
	// Subtitles are displayed below the title. Empty strings are omitted.
	Subtitles []string
	// IntroBlocks are displayed before the first section.
	IntroBlocks []Block
	Sections    []Section
	// Version is the flowsieve version.
	Version string
	// Style is additional CSS for blocks from [NewTemplateBlock]. It is not escaped, so it must not
	// contain user input.
	Style string
}

// Section is a titled part of a page, with an entry in the navigation menu.
type Section struct {
	Title, Note string
	Blocks      []Block
}

// ID returns the HTML element ID of the section.
func (s Section) ID() string { return strings.Join(strings.Fields(strings.ToLower(s.Title)), "-") }

// Block is a renderable element of a page. Nil blocks are omitted.
type Block interface {
	render(io.Writer) error
}

// Color is a CSS class name, for which page.css defines a light and a dark color.
type Color string

// Semantic colors. Each severity name is also a valid Color.
const (
	Accent     Color = "accent"
	Muted      Color = "muted"
	Foreground Color = "ink"
	Success    Color = "good"
	Warning    Color = "medium"
	Danger     Color = "high"
)

// PaletteSize is the number of distinct colors that [PaletteColor] returns.
const PaletteSize = 7

// PaletteColor returns the categorical color for index, modulo PaletteSize.
func PaletteColor(index int) Color { return Color("hue" + strconv.Itoa(index%PaletteSize)) }

// Write renders the page to w.
func (p *Page) Write(w io.Writer) error {
	style, hash := PrepareInlineStyle(styleSheet + p.Style)
	var builder strings.Builder
	err := renderTemplate(&builder, "page", struct {
		*Page
		CSS  template.CSS
		Hash string
	}{p, style, hash})
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, ReplaceControlChars(builder.String()))
	return err
}

// StyleSheet returns the CSS for blocks, for callers that embed them in their own layout.
func StyleSheet() string { return styleSheet }

// PrepareInlineStyle returns trusted css as the content of a style element, and its base64
// SHA-256 hash for a content security policy.
func PrepareInlineStyle(css string) (style template.CSS, hash string) {
	css = strings.ReplaceAll(css, "\r", "") // browsers normalize line endings before hashing
	checksum := sha256.Sum256([]byte(css))
	return template.CSS(css), base64.StdEncoding.EncodeToString(checksum[:])
}

// ReplaceControlChars replaces control and bidirectional formatting characters in text with
// U+FFFD. It preserves newlines and tabs.
func ReplaceControlChars(text string) string {
	return strings.Map(func(char rune) rune {
		if char != '\n' && char != '\t' &&
			(unicode.IsControl(char) || char > unicode.MaxASCII && unicode.Is(unicode.Bidi_Control, char)) {
			return unicode.ReplacementChar
		}
		return char
	}, text)
}

// MustParseTemplates parses trusted templates for [NewTemplateBlock], and panics on an error. A
// template can render a [Block] with {{renderBlock .}}.
func MustParseTemplates(text string) *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{"renderBlock": renderBlock}).Parse(strings.ReplaceAll(text,
		"\r", "")))
}

// NewTemplateBlock returns a block that executes the template called name with data.
func NewTemplateBlock(templates *template.Template, name string, data any) Block {
	return templateBlock{templates, name, data}
}

type templateBlock struct {
	templates *template.Template
	name      string
	data      any
}

func (c templateBlock) render(w io.Writer) error {
	return c.templates.ExecuteTemplate(w, c.name, c.data)
}

func renderTemplate(w io.Writer, name string, data any) error {
	return NewTemplateBlock(loadTemplates(), name, data).render(w)
}

// renderBlock returns the HTML of block. The result is safe because every block is rendered by
// html/template.
func renderBlock(block Block) (template.HTML, error) {
	if block == nil {
		return "", nil
	}
	var builder strings.Builder
	err := block.render(&builder)
	return template.HTML(builder.String()), err
}
