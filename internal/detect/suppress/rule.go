package suppress

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// NewRule builds a rule from conditions, which uses the keys and values of a rule file.
func NewRule(reason string, expires time.Time, conditions map[string][]string) (Rule, error) {
	rule := Rule{Reason: strings.TrimSpace(reason), Expires: expires}
	if rule.Reason == "" {
		return rule, errors.New("the rule needs a reason that documents why the traffic is accepted")
	}
	if len(conditions) == 0 {
		return rule, errors.New("the rule has no condition and would suppress every incident: add a source, target, network, workload, port or kind")
	}
	for _, name := range slices.Sorted(maps.Keys(conditions)) {
		key, err := findKey(name)
		if err != nil {
			return rule, err
		}
		if !key.isCondition {
			return rule, fmt.Errorf("%s is not a condition", key.name)
		}
		if err := key.applyValues(&rule, strings.Join(conditions[name], ",")); err != nil {
			return rule, fmt.Errorf("%s: %w", key.name, err)
		}
	}
	return rule, nil
}
