package source

import (
	"regexp"
	"strings"
)

var (
	urlQueryPattern    = regexp.MustCompile(`\?[^\s"]*`)
	urlUserInfoPattern = regexp.MustCompile(`://[^\s"/@]*(:[^\s"@]*)?@`)
)

// RedactURLs removes the query and user information from every URL in text. Paths must be
// redacted before they are displayed or stored.
func RedactURLs(text string) string {
	start := strings.Index(text, "://")
	if start < 0 {
		return text
	}
	// A bucket key may contain spaces, so any later query is treated as part of the URL.
	return text[:start] + urlUserInfoPattern.ReplaceAllString(urlQueryPattern.ReplaceAllString(text[start:], ""), "://")
}
