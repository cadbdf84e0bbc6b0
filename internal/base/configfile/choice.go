package configfile

import (
	"fmt"
	"strings"
)

// FormatChoices returns each choice formatted by [fmt.Sprint].
func FormatChoices[T any](choices []T) []string {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = fmt.Sprint(choice)
	}
	return names
}

// ParseChoice returns the choice whose name equals text, ignoring case. description names the
// kind of choice in the error, as in "a method".
func ParseChoice[T any](text, description string, choices []T) (zero T, err error) {
	names := FormatChoices(choices)
	for i, name := range names {
		if strings.EqualFold(strings.TrimSpace(text), name) {
			return choices[i], nil
		}
	}
	return zero, fmt.Errorf("%.60q is not %s: use %s", text, description, strings.Join(names, ", "))
}
