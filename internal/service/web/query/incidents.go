// Package query parses URL query parameters into store queries, identically for the console and
// the API.
package query

import (
	"fmt"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// Error reports an unknown or invalid parameter. Its message is safe to show to the user.
type Error struct {
	// Parameter is the name of the invalid parameter, or "" if the query as a whole is invalid.
	Parameter string
	Cause     error
}

func (e Error) Error() string {
	if e.Parameter == "" {
		return e.Cause.Error()
	}
	return e.Parameter + ": " + e.Cause.Error()
}

// parameterParsers maps each parameter name to the function that parses its value.
type parameterParsers map[string]func(text string) error

// parseQuery calls the parser of each parameter in rawQuery. It rejects unknown parameters, so
// that a misspelled filter does not match everything. It ignores empty values, which HTML forms
// send.
func (p parameterParsers) parseQuery(rawQuery string) error {
	values, err := url.ParseQuery(rawQuery)
	if err != nil {
		return Error{Cause: err}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		parseValue, isFound := p[name]
		if !isFound {
			return Error{Cause: fmt.Errorf("unknown parameter %.60q: use %s", name, strings.Join(slices.Sorted(maps.Keys(p)), ", "))}
		}
		if text := strings.TrimSpace(strings.Join(values[name], ",")); text != "" {
			if err := parseValue(text); err != nil {
				return Error{name, err}
			}
		}
	}
	return nil
}

// ParseIncidents parses the filter, sort and pagination parameters of an incident list.
func ParseIncidents(rawQuery string, now time.Time) (store.Query, error) {
	var incidentQuery store.Query
	err := newIncidentParsers(&incidentQuery, now).parseQuery(rawQuery)
	return incidentQuery, err
}

// ParseIncidentPage is [ParseIncidents] with the API's cursor parameter.
func ParseIncidentPage(rawQuery string, now time.Time) (incidentQuery store.Query, cursor string, err error) {
	parsers := newIncidentParsers(&incidentQuery, now)
	parsers["cursor"] = newStringParser(&cursor)
	err = parsers.parseQuery(rawQuery)
	return incidentQuery, cursor, err
}

func newIncidentParsers(incidentQuery *store.Query, now time.Time) parameterParsers {
	return parameterParsers{
		"status":   newListParser(&incidentQuery.Statuses, store.StatusOpen, store.StatusAcknowledged, store.StatusClosed),
		"severity": newListParser(&incidentQuery.Severities, finding.Low, finding.Medium, finding.High, finding.Critical),
		"kind":     newListParser(&incidentQuery.Kinds, detect.Kinds()...),
		"verdict":  newListParser(&incidentQuery.Verdicts, store.VerdictBenign, store.VerdictConfirmed),
		"activity": newListParser(&incidentQuery.Activities, store.ActivityOngoing, store.ActivityEnded),
		"assignee": newAssigneeParser(&incidentQuery.Assignees),
		"host":     newHostParser(incidentQuery),
		"q":        newStringParser(&incidentQuery.Text),
		"since":    newTimeParser(&incidentQuery.Since, now),
		"until":    newTimeParser(&incidentQuery.Until, now),

		"suppressed": newBoolParser(&incidentQuery.Suppressed, "false", "true"),
		"withdrawn":  newBoolParser(&incidentQuery.Withdrawn, "false", "true"),
		"time":       newBoolParser(&incidentQuery.ByStartTime, "active", "started"),
		"sort":       newBoolParser(&incidentQuery.NewestFirst, "severity", "newest"),
		"limit":      newIntParser(&incidentQuery.Limit, 1, store.MaxLimit),
		"offset":     newIntParser(&incidentQuery.Offset, 0, math.MaxInt32),
	}
}

// addressPattern matches text that is meant as an address or a range, valid or not.
var addressPattern = regexp.MustCompile(`^([0-9./]+|[[:xdigit:].]*:[[:xdigit:].:/]*)$`)

// newHostParser returns a parser of an address, a range or a host name.
func newHostParser(incidentQuery *store.Query) func(string) error {
	return func(text string) (err error) {
		incidentQuery.Host, err = configfile.ParseNetwork(text)
		if err != nil && !addressPattern.MatchString(text) {
			incidentQuery.HostName = text
			return nil
		}
		return err
	}
}

// ParseChoice parses a query whose only parameter is name, and returns the matching element of
// values. The default is values[0].
func ParseChoice(rawQuery, name string, values ...string) (string, error) {
	selectedText := values[0]
	err := parameterParsers{name: func(text string) (err error) {
		selectedText, err = configfile.ParseChoice(text, "known", values)
		return err
	}}.parseQuery(rawQuery)
	return selectedText, err
}

// newListParser returns a parser that appends comma-separated choices to target, without
// duplicates.
func newListParser[T comparable](target *[]T, choices ...T) func(string) error {
	return func(text string) error {
		for item := range strings.SplitSeq(text, ",") {
			choice, err := configfile.ParseChoice(item, "known", choices)
			if err != nil {
				return err
			}
			if !slices.Contains(*target, choice) {
				*target = append(*target, choice)
			}
		}
		return nil
	}
}

// newAssigneeParser returns a parser of comma-separated user names, in which "-" means none.
func newAssigneeParser(target *[]string) func(string) error {
	return func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			*target = append(*target, strings.TrimPrefix(strings.TrimSpace(name), "-"))
		}
		if len(*target) > store.MaxLimit {
			return fmt.Errorf("more than %d names", store.MaxLimit)
		}
		return nil
	}
}

func newStringParser(target *string) func(string) error {
	return func(text string) error {
		*target = text
		return nil
	}
}

func newBoolParser(target *bool, falseText, trueText string) func(string) error {
	return func(text string) error {
		selectedText, err := configfile.ParseChoice(text, "known", []string{falseText, trueText})
		*target = selectedText == trueText
		return err
	}
}

func newIntParser(target *int, minValue, maxValue int) func(string) error {
	return func(text string) (err error) {
		*target, err = strconv.Atoi(text)
		if err != nil || *target < minValue || *target > maxValue {
			return fmt.Errorf("%.60q is not an integer from %d to %d", text, minValue, maxValue)
		}
		return nil
	}
}

func newTimeParser(target *time.Time, now time.Time) func(string) error {
	return func(text string) (err error) {
		*target, err = configfile.ParseTime(text, now.UTC())
		return err
	}
}
