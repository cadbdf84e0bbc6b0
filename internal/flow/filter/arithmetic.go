package filter

import (
	"math"
	"time"

	"github.com/expr-lang/expr/ast"

	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// number is a compiled numeric expression. It returns NaN if a column is unknown.
type number func(column.Record) float64

var (
	arithmeticOperators = map[string]func(a, b float64) float64{
		"+": func(a, b float64) float64 { return a + b },
		"-": func(a, b float64) float64 { return a - b },
		"*": func(a, b float64) float64 { return a * b },
		"/": func(a, b float64) float64 { return a / b },
		"%": math.Mod,
	}
	comparisonOperators = map[string]func(a, b float64) bool{
		"==": func(a, b float64) bool { return a == b },
		"<":  func(a, b float64) bool { return a < b },
		"<=": func(a, b float64) bool { return a <= b },
		">":  func(a, b float64) bool { return a > b },
		">=": func(a, b float64) bool { return a >= b },
	}
)

func (c *compiler) compileArithmeticComparison(operator string, left, right ast.Node) (condition, error) {
	compare := comparisonOperators[operator]
	if compare == nil {
		return condition{}, errorAt(left, "expected a field before %s", operator)
	}
	predicate, err := c.combineNumbers(compare, left, right)
	return newStatelessCondition(predicate), err
}

func (c *compiler) combineNumbers[T any](combine func(a, b float64) T, left, right ast.Node) (func(column.Record) T, error) {
	getLeft, err := c.compileNumber(left)
	if err != nil {
		return nil, err
	}
	getRight, err := c.compileNumber(right)
	return func(r column.Record) T { return combine(getLeft(r), getRight(r)) }, err
}

func (c *compiler) compileNumber(node ast.Node) (number, error) {
	switch node := node.(type) {
	case *ast.IdentifierNode:
		return c.compileNumericField(node)
	case *ast.UnaryNode:
		if operator := arithmeticOperators[node.Operator]; operator != nil {
			return c.combineNumbers(operator, &ast.IntegerNode{}, node.Node)
		}
	case *ast.BinaryNode:
		if operator := arithmeticOperators[node.Operator]; operator != nil {
			return c.combineNumbers(operator, node.Left, node.Right)
		}
	}
	value, err := parseNumber(node, column.Integer)
	return func(column.Record) float64 { return value }, err
}

func (c *compiler) compileNumericField(field *ast.IdentifierNode) (number, error) {
	columns, err := c.resolveField(field)
	if err != nil {
		return nil, err
	}
	source := columns[0]
	if len(columns) > 1 || source.Kind != column.Integer && source.Kind != column.Duration {
		return nil, errorAt(field, "%s cannot be used in arithmetic", field.Value)
	}
	unit := 1.0
	if source.Kind == column.Duration {
		unit = float64(time.Second)
	}
	return func(r column.Record) float64 {
		if !source.HasValue(r.Flow) {
			return math.NaN()
		}
		return float64(source.Value(r)) / unit
	}, nil
}
