package suppress

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
)

const (
	maxFileSize = 16 << 20
	// maxValueCount limits the work for a small file that repeats a long list through YAML aliases.
	maxValueCount = 1_000_000
)

// Load reads a YAML or JSON rule file: a list of rules, at the top level or under the key
// "rules". Rules that have expired at now go into Expired. An empty path yields nil.
func Load(path string, now time.Time) (*Rules, error) {
	if path == "" {
		return nil, nil
	}
	text, err := configfile.ReadFile(path, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("suppression rules: %w", err)
	}
	var ruleParser parser
	if err := ruleParser.parse(text); err != nil {
		return nil, fmt.Errorf("suppression rules %s: %w", path, err)
	}
	rules := new(Rules)
	if len(ruleParser.rules) == 0 {
		rules.emptyFile = path
	}
	for _, rule := range ruleParser.rules {
		rule.File = path
		if rule.Expires.IsZero() || now.Before(rule.Expires) {
			rules.Active = append(rules.Active, rule)
		} else {
			rules.Expired = append(rules.Expired, rule)
		}
	}
	return rules, nil
}

type parser struct {
	rules      []Rule
	valueCount int
}

func (p *parser) parse(text []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		list := document.Content[0]
		if list.Kind == yaml.MappingNode && len(list.Content) == 2 && list.Content[0].Value == "rules" {
			list = list.Content[1]
		}
		if list.Kind != yaml.SequenceNode && !isNull(list) {
			return fmt.Errorf("line %d: expected a list of rules, each starting with a dash: `- reason: ...`", list.Line)
		}
		for _, node := range list.Content {
			if err := p.addRule(resolveAlias(node)); err != nil {
				return err
			}
		}
	}
}

func (p *parser) addRule(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: a rule must be a mapping with keys such as `reason: ...` and `source: ...`", node.Line)
	}
	rule := Rule{Line: node.Line}
	seenSet := make(map[string]bool)
	conditionCount := 0
	for i := 0; i < len(node.Content); i += 2 {
		name := node.Content[i].Value
		line := node.Content[i].Line
		key, err := findKey(name)
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		if seenSet[key.name] {
			return fmt.Errorf("line %d: %s appears twice in one rule: list its values as [a, b], or start a new rule with a dash", line, name)
		}
		seenSet[key.name] = true
		if key.isCondition {
			conditionCount++
		}
		if err := p.setKey(&rule, key, node.Content[i+1]); err != nil {
			return err
		}
	}
	switch {
	case rule.Reason == "":
		return fmt.Errorf("line %d: the rule needs a reason that documents why the traffic is accepted", rule.Line)
	case conditionCount == 0:
		return fmt.Errorf("line %d: the rule has no condition and would suppress every incident: add a source, target, network, workload, port or kind", rule.Line)
	}
	p.rules = append(p.rules, rule)
	return nil
}

// setKey adds the values in node to rule under key. An empty value is an error, because ignoring
// it would broaden the rule.
func (p *parser) setKey(rule *Rule, key ruleKey, node *yaml.Node) error {
	values := []*yaml.Node{node}
	if list := resolveAlias(node); key.isCondition && list.Kind == yaml.SequenceNode && len(list.Content) > 0 {
		values = list.Content
	}
	p.valueCount += len(values)
	if p.valueCount > maxValueCount {
		return fmt.Errorf("line %d: the file has more than %d values", node.Line, maxValueCount)
	}
	for _, value := range values {
		value = resolveAlias(value)
		err := errNoValue
		if value.Kind == yaml.ScalarNode && !isNull(value) {
			err = key.applyValues(rule, value.Value)
		}
		if err != nil {
			return fmt.Errorf("line %d: %s: %w", value.Line, key.name, err)
		}
	}
	return nil
}

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
