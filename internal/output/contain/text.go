package contain

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
)

// WriteScript writes a draft as a shell script, with everything but its Apply in comments.
func (d *Draft) WriteScript(w io.Writer, incidentSummary string) error {
	var script strings.Builder
	addComment := func(format string, args ...any) {
		fmt.Fprintln(&script, "#", textfmt.EscapeNonPrintable(fmt.Sprintf(format, args...)))
	}
	addComment("%s (--platform %s)", d.Title, d.Platform)
	addComment("Incident: %s", incidentSummary)
	for _, note := range d.Notes {
		addComment("%s", note)
	}
	switch {
	case d.Impact == nil:
		addComment("The other traffic that it would block was not measured.")
	case d.Impact.Flows == 0:
		addComment("It would have blocked no other traffic.")
	default:
		addComment("It would also have blocked %s (%s), most of them:", textfmt.FormatCount(int64(d.Impact.Flows), "flow"), humanize.Bytes(d.Impact.Bytes))
		for _, e := range d.Impact.Edges {
			addComment("  %s to %s, %s: %s", e.Source, e.Target, e.FormatService(), textfmt.FormatCount(int64(e.Flows), "flow"))
		}
	}
	script.WriteString(d.Apply)
	addComment("To undo:")
	for line := range strings.Lines(d.Undo) {
		addComment("  %s", strings.TrimSuffix(line, "\n"))
	}
	_, err := io.WriteString(w, script.String())
	return err
}
