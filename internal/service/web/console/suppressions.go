package console

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

type suppressionsPage struct {
	// Rules and Removed are sorted newest first.
	Rules, Removed  []store.Suppression
	SuppressionForm suppressionForm
}

// buildSuppressionsView lists the suppressions. The parameter "edit" opens the form for one of them.
func (c *Console) buildSuppressionsView(r *http.Request, _ *Health) (view, error) {
	rules, err := c.Service.ListSuppressions(r.Context())
	if err != nil {
		return view{}, err
	}
	slices.Reverse(rules)
	content := suppressionsPage{Rules: rules}
	editedID := r.URL.Query().Get("edit")
	if i := slices.IndexFunc(rules, func(rule store.Suppression) bool { return strconv.FormatInt(rule.ID, 10) == editedID }); i >= 0 {
		content.SuppressionForm = suppressionForm{rules[i]}
	}
	content.Removed, err = c.Service.ListRemovedSuppressions(r.Context())
	return view{Template: "suppressions", Section: "suppressions", Title: "Suppressions", Content: content}, err
}

// formatLastDay returns the date of the last instant before expiry, or "" if expiry is zero.
func formatLastDay(expiry time.Time) string {
	if expiry.IsZero() {
		return ""
	}
	return expiry.UTC().Add(-time.Nanosecond).Format(time.DateOnly)
}

// formatExpiry returns an expiry as it was entered: a last day, or else a time.
func formatExpiry(expiry time.Time) string {
	switch {
	case expiry.IsZero():
		return "Never"
	case expiry.Truncate(day).Equal(expiry):
		return "After " + formatLastDay(expiry)
	}
	return formatTime(expiry)
}

// suppressionForm holds the initial values of the form for a rule. ID is 0 for a new rule.
type suppressionForm struct{ store.Suppression }

// Kinds returns the suggestions for the kind field.
func (suppressionForm) Kinds() []finding.Kind { return detect.Kinds() }

// newSuppressionForm returns the narrowest rule that matches all of inc, omitting truncated lists.
// If all are truncated, that rule would hide the whole kind, so it lists the known sources instead.
func newSuppressionForm(inc *store.Incident) suppressionForm {
	conditions := make(map[string][]string)
	addIfComplete := func(key string, values []string, totalCount int) {
		if len(values) > 0 && len(values) >= totalCount {
			conditions[key] = values
		}
	}
	addIfComplete("source", inc.Sources, inc.SourceCount)
	addIfComplete("target", inc.Targets, inc.TargetCount)
	var ports []string
	for _, port := range inc.Ports {
		ports = append(ports, strconv.Itoa(int(port)))
	}
	addIfComplete("port", ports, inc.PortCount)
	if len(conditions) == 0 {
		conditions["source"] = inc.Sources
	}
	conditions["kind"] = []string{string(inc.Kind)}
	for _, host := range inc.Hosts {
		conditions["vpc"] = appendDistinct(conditions["vpc"], host.VPC)
		conditions["account"] = appendDistinct(conditions["account"], host.Account)
	}
	return suppressionForm{store.Suppression{Conditions: conditions}}
}

// OtherConditions returns the conditions that the form has no permanent field for.
func (f suppressionForm) OtherConditions() map[string][]string {
	others := maps.Clone(f.Conditions)
	for _, key := range []string{"source", "target", "kind", "port", "vpc", "account", "workload", "domain"} {
		delete(others, key)
	}
	return others
}

// appendDistinct appends value to values, unless it is empty or already present.
func appendDistinct(values []string, value string) []string {
	if value == "" || slices.Contains(values, value) {
		return values
	}
	return append(values, value)
}
