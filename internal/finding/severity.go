package finding

import (
	"fmt"
	"strings"
)

// Severity is the urgency of a finding. The zero value means no finding.
type Severity uint8

// The severities. Medium and above are serious.
const (
	Low Severity = iota + 1
	Medium
	High
	Critical
)

var severityNames = [...]string{Low: "low", Medium: "medium", High: "high", Critical: "critical"}

func (s Severity) String() string { return severityNames[s] }

// MarshalText returns the severity's name.
func (s Severity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText parses a severity's name in any letter case.
func (s *Severity) UnmarshalText(text []byte) error {
	for severity := Low; severity <= Critical; severity++ {
		if strings.EqualFold(string(text), severity.String()) {
			*s = severity
			return nil
		}
	}
	return fmt.Errorf("%q is not a severity: use low, medium, high or critical", text)
}
