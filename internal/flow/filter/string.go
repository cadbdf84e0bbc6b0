package filter

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

var substringTests = map[string]func(text, operand string) bool{
	"contains": strings.Contains, "startsWith": strings.HasPrefix, "endsWith": strings.HasSuffix,
}

func (c *compiler) compileStringComparison(comparedColumn *column.Column, operator string, right ast.Node) (condition, error) {
	if field, ok := right.(*ast.IdentifierNode); ok && operator == "==" {
		return c.compileStringEquality(comparedColumn, field)
	}
	if operands := listOperands(operator, right); operands != nil {
		values := make(map[string]bool)
		for _, operand := range operands {
			value, err := parseStringValue(comparedColumn, operand)
			if err != nil {
				return condition{}, err
			}
			values[value] = true
		}
		return matchString(comparedColumn, func(text string) bool { return values[text] }), nil
	}
	operand, isString := right.(*ast.StringNode)
	test := substringTests[operator]
	switch {
	case test == nil && operator != "matches":
		return condition{}, errorAt(right, "%s is text, which does not support %s", comparedColumn.Name, operator)
	case !isString:
		return condition{}, errorAt(right, "%s needs text in quotes", operator)
	case test != nil:
		value := normalizeCase(comparedColumn, operand.Value)
		return matchString(comparedColumn, func(text string) bool { return test(text, value) }), nil
	}
	pattern, err := regexp.Compile(operand.Value)
	if err != nil {
		return condition{}, errorAt(right, "%v", err)
	}
	return matchString(comparedColumn, pattern.MatchString), nil
}

// normalizeCase converts text to the letter case of columns whose values are case-insensitive.
func normalizeCase(comparedColumn *column.Column, text string) string {
	switch comparedColumn.Name {
	case "domain":
		return strings.ToLower(text)
	case "country":
		return strings.ToUpper(text)
	}
	return text
}

// parseStringValue returns operand as the column spells it. It rejects a value that an enumerated column never has.
func parseStringValue(comparedColumn *column.Column, operand ast.Node) (value string, err error) {
	switch operand := operand.(type) {
	case *ast.StringNode:
		value = operand.Value
	case *ast.IntegerNode:
		value = fmt.Sprint(operand.Value)
	default:
		return "", errorAt(operand, "compare %s with text in quotes", comparedColumn.Name)
	}
	switch {
	case value == "":
	case comparedColumn.Name == "direction":
		value, err = configfile.ParseChoice(value, "a direction", column.Directions)
	case comparedColumn.Name == "outcome":
		outcomes := configfile.FormatChoices([]flow.Outcome{flow.Rejected, flow.Unanswered, flow.Refused, flow.Answered})
		value, err = configfile.ParseChoice(value, "an outcome", outcomes)
	case comparedColumn.Name == "asn":
		value = strings.TrimPrefix(strings.ToUpper(value), "AS")
	case comparedColumn.Name == "domain" && strings.Contains(value, "*"):
		err = fmt.Errorf(`%.40q is compared exactly: for subdomains, write domain endsWith ".example.com"`, value)
	case comparedColumn.Name == "domain":
		value = strings.TrimSuffix(value, ".")
	case comparedColumn.Name == "proto":
		protocol, ok := flow.ParseProto(value)
		if !ok {
			err = fmt.Errorf("%.40q is not a protocol: use tcp, udp, icmp or a number", value)
		}
		value = protocol.String()
	}
	if err != nil {
		return "", errorAt(operand, "%v", err)
	}
	return normalizeCase(comparedColumn, value), nil
}

func (c *compiler) compileStringEquality(left *column.Column, field *ast.IdentifierNode) (condition, error) {
	columns, err := c.resolveField(field)
	if err != nil {
		return condition{}, err
	}
	if len(columns) != 1 || columns[0].Kind != column.String {
		return condition{}, errorAt(field, "cannot compare %s with %s", left.Name, field.Value)
	}
	return condition{bind: func(names *flow.Names) Predicate {
		getLeft := left.Memoize(names, strings.Clone)
		getRight := columns[0].Memoize(names, strings.Clone)
		return func(r column.Record) bool { return getLeft(r) == getRight(r) }
	}}, nil
}

func matchString(comparedColumn *column.Column, test func(string) bool) condition {
	return condition{bind: func(names *flow.Names) Predicate { return comparedColumn.Memoize(names, test) }}
}
