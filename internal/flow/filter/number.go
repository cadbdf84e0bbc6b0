package filter

import (
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/expr-lang/expr/ast"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// interval is a closed range of raw column values. It is empty if low > high.
type interval struct{ low, high int64 }

// compileNumberComparison compiles a comparison of an integer, duration or timestamp column.
// A comparison with literals becomes exact intervals, which block statistics can test.
func (c *compiler) compileNumberComparison(comparedColumn *column.Column, operator string, right ast.Node) (condition, error) {
	operands := listOperands(operator, right)
	if operands == nil {
		operands = []ast.Node{right}
	}
	var alternatives []condition
	for _, operand := range operands {
		if !isLiteral(operand) && operator != "in" && comparedColumn.Kind != column.Timestamp {
			return c.compileArithmeticComparison(operator, &ast.IdentifierNode{Value: comparedColumn.Name}, operand)
		}
		bounds, err := c.parseInterval(comparedColumn, operand, operator == "in")
		if err != nil {
			return condition{}, err
		}
		switch operator {
		case "==", "in":
		case "<":
			bounds = interval{math.MinInt64, bounds.low - 1}
		case "<=":
			bounds = interval{math.MinInt64, bounds.high}
		case ">":
			bounds = interval{bounds.high + 1, math.MaxInt64}
		case ">=":
			bounds = interval{bounds.low, math.MaxInt64}
		default:
			return condition{}, errorAt(right, "%s is not text, so it does not support %s", comparedColumn.Name, operator)
		}
		alternatives = append(alternatives, matchInterval(comparedColumn, bounds))
	}
	return matchAny(alternatives...), nil
}

func matchInterval(comparedColumn *column.Column, bounds interval) condition {
	result := newStatelessCondition(func(r column.Record) bool {
		value := int64(comparedColumn.Value(r))
		return bounds.low <= value && value <= bounds.high && comparedColumn.HasValue(r.Flow)
	})
	if comparedColumn.Kind != column.Duration {
		result.mayMatch = func(s Statistics) bool { return s.MayOverlap(comparedColumn.Name, bounds.low, bounds.high) }
	}
	return result
}

func isLiteral(node ast.Node) bool {
	switch node.(type) {
	case *ast.IntegerNode, *ast.FloatNode, *ast.StringNode:
		return true
	}
	return false
}

// parseInterval returns the raw values that equal a literal, or that lie in a range of literals.
// For a fraction such as 2.5 it returns the empty interval [3, 2].
func (c *compiler) parseInterval(comparedColumn *column.Column, node ast.Node, allowRange bool) (interval, error) {
	if span, ok := node.(*ast.BinaryNode); ok && span.Operator == ".." && allowRange {
		first, err := c.parseInterval(comparedColumn, span.Left, false)
		if err != nil {
			return interval{}, err
		}
		last, err := c.parseInterval(comparedColumn, span.Right, false)
		if err == nil && first.high > last.low {
			return interval{}, errorAt(node, "the range ends before it starts")
		}
		return interval{first.low, last.high}, err
	}
	if comparedColumn.Kind == column.Timestamp {
		return c.parseTimestamp(comparedColumn, node)
	}
	value, err := parseNumber(node, comparedColumn.Kind)
	if comparedColumn.Kind == column.Duration {
		value = math.Round(value * float64(time.Second))
	}
	const maxValue = 1 << 62 // leaves room to add one
	value = min(value, maxValue)
	return interval{int64(math.Ceil(value)), int64(math.Floor(value))}, err
}

func (c *compiler) parseTimestamp(comparedColumn *column.Column, node ast.Node) (interval, error) {
	text, ok := node.(*ast.StringNode)
	if !ok || text.Value == "" {
		return interval{}, errorAt(node, `compare %s with a time in quotes, such as "2026-01-05T09:00"`, comparedColumn.Name)
	}
	parsedTime, err := configfile.ParseTime(text.Value, c.now)
	if err != nil {
		return interval{}, errorAt(node, "%v", err)
	}
	nanoseconds := parsedTime.UnixNano()
	if !time.Unix(0, nanoseconds).Equal(parsedTime) {
		return interval{}, errorAt(node, "the year %d is out of range", parsedTime.Year())
	}
	return interval{nanoseconds, nanoseconds}, nil
}

// parseNumber returns the value of a literal. Text may have a unit: "5m" for a duration, and "2 GB" otherwise.
func parseNumber(node ast.Node, kind column.Kind) (float64, error) {
	switch node := node.(type) {
	case *ast.IntegerNode:
		return float64(node.Value), nil
	case *ast.FloatNode:
		return node.Value, nil
	case *ast.StringNode:
		if kind == column.Duration {
			duration, err := configfile.ParseDuration(node.Value)
			if err != nil || duration < 0 {
				return 0, errorAt(node, `%.40q is not a duration, such as "90s" or "2h"`, node.Value)
			}
			return duration.Seconds(), nil
		}
		size, err := humanize.ParseBytes(node.Value)
		if err != nil {
			return 0, errorAt(node, `%.40q is not a number or a size, such as "100 MB"`, node.Value)
		}
		return float64(size), nil
	}
	return 0, errorAt(node, "expected a number")
}
