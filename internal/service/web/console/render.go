package console

import (
	"embed"
	"html/template"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/output/page"
)

//go:embed templates
var templateFiles embed.FS

// loadTemplates returns the template of each page, including the shared templates, keyed by page
// name.
var loadTemplates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(page.MustParseTemplates("").Funcs(templateFuncs).ParseFS(templateFiles, "templates/shared/*.html"))
	pages := make(map[string]*template.Template)
	entries, _ := templateFiles.ReadDir("templates") // reading embedded files cannot fail
	for _, entry := range entries {
		if name, isPage := strings.CutSuffix(entry.Name(), ".html"); isPage {
			pages[name] = template.Must(template.Must(shared.Clone()).ParseFS(templateFiles, "templates/"+entry.Name()))
		}
	}
	return pages
})

// renderPage executes the template called name and writes the response. It writes nothing if the
// template fails.
func renderPage(w http.ResponseWriter, status int, name string, data any) error {
	var builder strings.Builder
	if err := loadTemplates()[name].ExecuteTemplate(&builder, "page", data); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	body := page.ReplaceControlChars(strings.ReplaceAll(builder.String(), "\r", ""))
	_, _ = io.WriteString(w, body) // fails only if the client disconnected
	return nil
}

// messagePage is a sign-in or error page. Its CSS is inline, because the assets require
// authentication.
type messagePage struct {
	Title, Message string
	// RedirectPath is the destination after signing in. If it is empty, the page has no sign-in
	// form.
	RedirectPath string
	// OIDCURL, if set, starts a single sign-on.
	OIDCURL string
	Style   template.CSS
}

func (p messagePage) writeResponse(w http.ResponseWriter, status int) {
	var hash string
	p.Style, hash = page.PrepareInlineStyle(loadAssets()["report.css"] + loadAssets()["console.css"])
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'sha256-"+hash+
		"'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
	if err := renderPage(w, status, "notice", p); err != nil {
		http.Error(w, p.Message, status)
	}
}

// WriteSignInForm writes the sign-in form, which redirects to redirectPath on success. The
// oidcURL and the message may be empty.
func WriteSignInForm(w http.ResponseWriter, redirectPath, oidcURL, message string) {
	messagePage{Title: "Sign in", Message: message, RedirectPath: redirectPath, OIDCURL: oidcURL}.writeResponse(w, http.StatusUnauthorized)
}

// WriteErrorPage writes an HTML page with the given status and message.
func WriteErrorPage(w http.ResponseWriter, status int, message string) {
	messagePage{Title: http.StatusText(status), Message: textfmt.Capitalize(message)}.writeResponse(w, status)
}
