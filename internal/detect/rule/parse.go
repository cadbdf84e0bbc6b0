package rule

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
)

const (
	// MaxRules bounds the rules that every flow is matched against.
	MaxRules = 1000
	// MaxFileSize is the size limit of a rule file, in bytes.
	MaxFileSize = 4 << 20

	maxNameLength        = 200
	maxDescriptionLength = 2000
	defaultWindow        = time.Hour
	// maxWindow is well within the days that serve evaluates together.
	maxWindow = 24 * time.Hour
	// defaultLearningPeriod covers the daily cycle.
	defaultLearningPeriod = 24 * time.Hour
)

var techniquePattern = regexp.MustCompile(`^T\d{4}(\.\d{3})?$`)

// Parse returns the rules of a YAML or JSON list, at the top level or under the key "rules".
// Relative times in expressions are resolved against now.
func Parse(text []byte, now time.Time) ([]*Rule, error) {
	var rules []*Rule
	var lines [][]rune
	for line := range bytes.Lines(text) {
		lines = append(lines, bytes.Runes(line))
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return rules, nil
		}
		if err != nil {
			return nil, explainSyntaxError(err, text)
		}
		markTaggedNodes(&document, lines)
		list := document.Content[0]
		if list.Kind == yaml.MappingNode && len(list.Content) == 2 && strings.EqualFold(list.Content[0].Value, "rules") {
			list = list.Content[1]
		}
		if list.Kind != yaml.SequenceNode && list.ShortTag() != "!!null" {
			return nil, fmt.Errorf("line %d: expected a list of rules, each starting with a dash: `- name: ...`", list.Line)
		}
		for _, node := range list.Content {
			if len(rules) == MaxRules {
				return nil, fmt.Errorf("line %d: there are more than %d rules", node.Line, MaxRules)
			}
			parsedRule, err := parseRule(node, now)
			if err != nil {
				return nil, err
			}
			if slices.ContainsFunc(rules, func(earlier *Rule) bool { return earlier.Name == parsedRule.Name }) {
				return nil, fmt.Errorf("line %d: an earlier rule has the name %q", node.Line, parsedRule.Name)
			}
			rules = append(rules, parsedRule)
		}
	}
}

// unquotedPattern matches an expression that YAML does not read as plain text.
var unquotedPattern = regexp.MustCompile(`where:[ \t]*([!"]|[^'\s].*: )`)

func explainSyntaxError(err error, text []byte) error {
	if unquotedPattern.Match(text) {
		return fmt.Errorf(`%w; write an expression that starts with ! or ", or contains ": ", in single quotes`, err)
	}
	return err
}

// markTaggedNodes sets [yaml.TaggedStyle] on each node that starts with a lone !, which the decoder omits.
func markTaggedNodes(node *yaml.Node, lines [][]rune) {
	isInText := node.Line > 0 && node.Line <= len(lines) && node.Column > 0 && node.Column <= len(lines[node.Line-1])
	if isInText && lines[node.Line-1][node.Column-1] == '!' {
		node.Style |= yaml.TaggedStyle
	}
	for _, child := range node.Content {
		markTaggedNodes(child, lines)
	}
}

// setter stores the value of one key.
type setter func(*yaml.Node) error

// positionError is an error that already has its line.
type positionError struct{ error }

func errorAt(node *yaml.Node, format string, args ...any) error {
	return positionError{fmt.Errorf("line %d: %s", node.Line, fmt.Sprintf(format, args...))}
}

// parseMapping calls the setter of each key in node.
func parseMapping(node *yaml.Node, setters map[string]setter) error {
	node = cmp.Or(node.Alias, node)
	names := slices.Sorted(maps.Keys(setters))
	if node.Kind != yaml.MappingNode {
		return errorAt(node, "expected a mapping with the keys %s", strings.Join(names, ", "))
	}
	seenSet := make(map[string]bool)
	for pair := range slices.Chunk(node.Content, 2) {
		name := strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(pair[0].Value))
		if setters[name] == nil {
			return errorAt(pair[0], "unknown key %.40q; the nearest is %s", pair[0].Value, column.FindNearest(name, names))
		}
		if seenSet[name] {
			return errorAt(pair[0], "%s appears twice in one rule: start a new rule with a dash", name)
		}
		seenSet[name] = true
		if name == "description" && pair[1].ShortTag() == "!!null" {
			continue
		}
		err := setters[name](cmp.Or(pair[1].Alias, pair[1]))
		if _, hasPosition := errors.AsType[positionError](err); hasPosition {
			return err
		}
		if err != nil {
			return errorAt(pair[0], "%s: %v", name, err)
		}
	}
	return nil
}

// newScalarSetter returns a setter that passes one non-empty value to parse.
func newScalarSetter(parse func(string) error) setter {
	return func(node *yaml.Node) error {
		// YAML reads a leading ! as a tag, which would silently drop a negation.
		if node.Style&yaml.TaggedStyle != 0 {
			return errors.New("write a value that starts with ! in single quotes")
		}
		if node.Kind != yaml.ScalarNode || node.ShortTag() == "!!null" || strings.TrimSpace(node.Value) == "" {
			return errors.New("expected one value")
		}
		return parse(strings.TrimSpace(node.Value))
	}
}

func newTextSetter(field *string, maxLength int) setter {
	return newScalarSetter(func(text string) error {
		if len(text) > maxLength {
			return fmt.Errorf("the limit is %d bytes", maxLength)
		}
		*field = strings.Join(strings.Fields(text), " ")
		return nil
	})
}

func newCountSetter(field *uint64) setter {
	return newScalarSetter(func(text string) (err error) {
		*field, err = humanize.ParseBytes(text)
		if err != nil || *field == 0 {
			return fmt.Errorf("%.40q is not a positive amount such as 100 or 2GB", text)
		}
		return nil
	})
}

func parseRule(node *yaml.Node, now time.Time) (*Rule, error) {
	r := new(Rule)
	err := parseMapping(node, map[string]setter{
		"name":        newTextSetter(&r.Name, maxNameLength),
		"description": newTextSetter(&r.Description, maxDescriptionLength),
		"where":       newScalarSetter(func(text string) error { return r.setWhere(text, now) }),
		"severity":    newScalarSetter(func(text string) error { return r.Severity.UnmarshalText([]byte(text)) }),
		"technique":   newScalarSetter(r.setTechnique),
		"group_by":    r.setGroupBy,
		"threshold":   r.setThreshold,
		"window":      newScalarSetter(r.setWindow),
		"first_seen":  newScalarSetter(r.setFirstSeen),
	})
	hasThreshold := r.Threshold.Totals != Totals{}
	switch {
	case err != nil:
		return nil, err
	case r.Name == "":
		return nil, errorAt(node, "the rule needs a name")
	case r.Filter == nil:
		return nil, errorAt(node, "rule %q needs a where expression", r.Name)
	case r.Severity == 0:
		return nil, errorAt(node, "rule %q needs a severity: low, medium, high or critical", r.Name)
	case r.Threshold.Window > 0 && !hasThreshold:
		return nil, errorAt(node, "rule %q has a window but no threshold", r.Name)
	case r.LearningPeriod > 0 && r.Keys == nil:
		return nil, errorAt(node, "rule %q has first_seen but no group_by, which names the columns whose values must be new", r.Name)
	case slices.ContainsFunc(r.Columns(), func(c *column.Column) bool { return c.Name == "label" }):
		return nil, errorAt(node, "rule %q reads the label column, which detection never does", r.Name)
	case hasThreshold:
		r.Threshold.Window = cmp.Or(r.Threshold.Window, defaultWindow)
	}
	r.ID = r.computeID()
	return r, nil
}

func (r *Rule) setWhere(text string, now time.Time) (err error) {
	r.Where = text
	r.Filter, err = filter.Parse(text, now)
	return err
}

func (r *Rule) setTechnique(text string) error {
	r.Technique = strings.ToUpper(text)
	if !techniquePattern.MatchString(r.Technique) {
		return fmt.Errorf("%.40q is not a MITRE ATT&CK id such as T1048 or T1021.004", text)
	}
	return nil
}

func (r *Rule) setGroupBy(node *yaml.Node) (err error) {
	var names []string
	if node.Kind == yaml.ScalarNode {
		names = strings.Split(node.Value, ",")
	} else if node.Decode(&names) != nil {
		return errors.New("expected a list of columns, such as [src, dport]")
	}
	r.Keys, err = aggregate.ParseKeys(names)
	for _, key := range r.Keys {
		r.GroupBy = append(r.GroupBy, key.Name)
	}
	return err
}

// setThreshold accepts a number of flows, or a mapping of totals.
func (r *Rule) setThreshold(node *yaml.Node) error {
	threshold := &r.Threshold
	if node.Kind == yaml.ScalarNode {
		return newCountSetter(&threshold.Flows)(node)
	}
	err := parseMapping(node, map[string]setter{
		"flows":   newCountSetter(&threshold.Flows),
		"count":   newCountSetter(&threshold.Flows),
		"bytes":   newCountSetter(&threshold.Bytes),
		"sources": newCountSetter(&threshold.Sources),
		"targets": newCountSetter(&threshold.Targets),
		"ports":   newCountSetter(&threshold.Ports),
		"window":  newScalarSetter(r.setWindow),
	})
	if err == nil && threshold.Totals == (Totals{}) {
		return errors.New("expected at least one of flows, bytes, sources, targets and ports")
	}
	return err
}

func (r *Rule) setWindow(text string) error {
	window, err := configfile.ParseDuration(text)
	if err != nil || window < time.Second || window > maxWindow {
		return fmt.Errorf("%.40q is not a duration from 1s to 24h", text)
	}
	r.Threshold.Window = window
	return nil
}

func (r *Rule) setFirstSeen(text string) (err error) {
	switch strings.ToLower(text) {
	case "true", "yes":
		r.LearningPeriod = defaultLearningPeriod
	case "false", "no":
	default:
		r.LearningPeriod, err = configfile.ParseDuration(text)
		if err != nil || r.LearningPeriod <= 0 {
			return fmt.Errorf("%.40q is not true, false or a learning period such as 7d", text)
		}
	}
	return nil
}
