package notify

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// Secret is a string that is redacted in all output. It may contain ${env:NAME} and
// ${file:PATH}, which expand to an environment variable and a file's content.
type Secret string

const redacted = "(hidden)"

var referencePattern = regexp.MustCompile(`\$\{(env|file):([^}]+)\}`)

// String redacts s, unless it is empty or exactly one reference.
func (s Secret) String() string {
	if referencePattern.FindString(string(s)) == string(s) {
		return string(s)
	}
	return redacted
}

// GoString redacts s for %#v.
func (s Secret) GoString() string { return s.String() }

// MarshalText redacts s in logs and printed settings.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s Secret) expandReferences() (string, error) {
	var errs []error
	text := referencePattern.ReplaceAllStringFunc(string(s), func(match string) string {
		parts := referencePattern.FindStringSubmatch(match)
		value := os.Getenv(parts[2])
		if parts[1] == "file" {
			content, err := os.ReadFile(parts[2])
			value = string(content)
			if err != nil {
				errs = append(errs, err)
				return ""
			}
		}
		value = strings.TrimSpace(value)
		if value == "" {
			errs = append(errs, fmt.Errorf("%s is empty or not set", match))
		}
		return value
	})
	return text, errors.Join(errs...)
}
