package filter

import (
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"

	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// eitherEnd maps the fields that match at either end of a flow to their columns.
var eitherEnd = map[string][]string{
	"host":     {"src", "dst"},
	"port":     {"sport", "dport"},
	"workload": {"src_workload", "dst_workload"},
}

// ListFields returns the name of every field that an expression can use.
func ListFields() []string {
	var names []string
	for _, field := range column.Searchable() {
		names = append(names, field.Name)
	}
	for name := range eitherEnd {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// compiler turns a syntax tree into a condition, and checks its types.
type compiler struct {
	now     time.Time
	columns []*column.Column
}

func (c *compiler) compileCondition(node ast.Node) (condition, error) {
	switch node := node.(type) {
	case *ast.BoolNode:
		return newStatelessCondition(func(column.Record) bool { return node.Value }), nil
	case *ast.UnaryNode:
		if node.Operator == "!" || node.Operator == "not" {
			operand, err := c.compileCondition(node.Node)
			return negate(operand), err
		}
	case *ast.BinaryNode:
		return c.compileBinary(node)
	case *ast.CallNode:
		if callee, ok := node.Callee.(*ast.IdentifierNode); !ok || callee.Value != "in_cidr" || len(node.Arguments) < 2 {
			return condition{}, errorAt(node, `the only function is in_cidr(FIELD, "NETWORK", ...)`)
		}
		if len(node.Arguments) == 2 { // a network, or a list of them
			return c.compileComparison("in", node.Arguments[0], node.Arguments[1])
		}
		return c.compileComparison("in", node.Arguments[0], &ast.ArrayNode{Nodes: node.Arguments[1:]})
	case *ast.IdentifierNode:
		if _, err := c.resolveField(node); err != nil {
			return condition{}, err
		}
	}
	return condition{}, errorAt(node, "expected a condition, such as dport == 443")
}

func (c *compiler) compileBinary(node *ast.BinaryNode) (condition, error) {
	switch node.Operator {
	case "&&", "and", "||", "or":
		left, err := c.compileCondition(node.Left)
		if err != nil {
			return condition{}, err
		}
		right, err := c.compileCondition(node.Right)
		if node.Operator == "&&" || node.Operator == "and" {
			return matchBoth(left, right), err
		}
		return matchAny(left, right), err
	case "!=":
		equal, err := c.compileComparison("==", node.Left, node.Right)
		return negate(equal), err
	case "==", "<", "<=", ">", ">=", "in", "contains", "startsWith", "endsWith", "matches":
		return c.compileComparison(node.Operator, node.Left, node.Right)
	}
	return condition{}, errorAt(node, "expected a comparison, not the operator %s", node.Operator)
}

// mirroredOperators maps a comparison to its equivalent with the operands exchanged.
var mirroredOperators = map[string]string{"==": "==", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

func (c *compiler) compileComparison(operator string, left, right ast.Node) (condition, error) {
	field, isField := left.(*ast.IdentifierNode)
	if !isField {
		if _, isField := right.(*ast.IdentifierNode); isField && mirroredOperators[operator] != "" {
			return c.compileComparison(mirroredOperators[operator], right, left)
		}
		return c.compileArithmeticComparison(operator, left, right)
	}
	columns, err := c.resolveField(field)
	if err != nil {
		return condition{}, err
	}
	alternatives := make([]condition, len(columns))
	for i, comparedColumn := range columns {
		alternatives[i], err = c.compileColumnComparison(comparedColumn, operator, right)
		if err != nil {
			return condition{}, err
		}
	}
	return matchAny(alternatives...), nil
}

func (c *compiler) compileColumnComparison(comparedColumn *column.Column, operator string, right ast.Node) (condition, error) {
	if _, isNil := right.(*ast.NilNode); isNil && operator == "==" {
		if comparedColumn.Kind == column.String {
			return matchString(comparedColumn, func(text string) bool { return text == "" }), nil
		}
		return newStatelessCondition(func(r column.Record) bool { return !comparedColumn.HasValue(r.Flow) }), nil
	}
	switch comparedColumn.Kind {
	case column.SrcAddr, column.DstAddr:
		return compileAddressComparison(comparedColumn, operator, right)
	case column.String:
		return c.compileStringComparison(comparedColumn, operator, right)
	default:
		return c.compileNumberComparison(comparedColumn, operator, right)
	}
}

// resolveField returns the columns that a field name stands for, and records that they are read.
func (c *compiler) resolveField(field *ast.IdentifierNode) ([]*column.Column, error) {
	names, ok := eitherEnd[strings.ToLower(field.Value)]
	if !ok {
		names = []string{field.Value}
	}
	var columns []*column.Column
	for _, name := range names {
		resolvedColumn, err := column.Lookup(name)
		if err != nil {
			return nil, errorAt(field, "unknown field %.40q; the nearest is %s (put text in quotes)",
				name, column.FindNearest(name, ListFields()))
		}
		columns = append(columns, resolvedColumn)
		if !slices.ContainsFunc(c.columns, func(knownColumn *column.Column) bool { return knownColumn.Name == resolvedColumn.Name }) {
			c.columns = append(c.columns, resolvedColumn)
		}
	}
	return columns, nil
}

// listOperands returns the values that "==" or "in" compares with, or nil for another operator.
func listOperands(operator string, right ast.Node) []ast.Node {
	if list, ok := right.(*ast.ArrayNode); ok && operator == "in" {
		return append([]ast.Node{}, list.Nodes...)
	}
	if operator == "==" || operator == "in" {
		return []ast.Node{right}
	}
	return nil
}
