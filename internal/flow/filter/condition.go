package filter

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// condition is a compiled boolean expression.
type condition struct {
	bind func(*flow.Names) Predicate
	// mayMatch is nil if statistics cannot exclude a block.
	mayMatch func(Statistics) bool
}

func (c condition) mayMatchBlock(statistics Statistics) bool {
	return c.mayMatch == nil || c.mayMatch(statistics)
}

// newStatelessCondition wraps a predicate that reads no strings.
func newStatelessCondition(predicate Predicate) condition {
	return condition{bind: func(*flow.Names) Predicate { return predicate }}
}

func negate(operand condition) condition {
	return condition{bind: func(names *flow.Names) Predicate {
		matches := operand.bind(names)
		return func(r column.Record) bool { return !matches(r) }
	}}
}

func matchBoth(left, right condition) condition {
	return condition{
		bind: func(names *flow.Names) Predicate {
			matchesLeft := left.bind(names)
			matchesRight := right.bind(names)
			return func(r column.Record) bool { return matchesLeft(r) && matchesRight(r) }
		},
		mayMatch: func(s Statistics) bool { return left.mayMatchBlock(s) && right.mayMatchBlock(s) },
	}
}

func matchAny(alternatives ...condition) condition {
	if len(alternatives) == 1 {
		return alternatives[0]
	}
	return condition{
		bind: func(names *flow.Names) Predicate {
			predicates := make([]Predicate, len(alternatives))
			for i, alternative := range alternatives {
				predicates[i] = alternative.bind(names)
			}
			return func(r column.Record) bool {
				return slices.ContainsFunc(predicates, func(matches Predicate) bool { return matches(r) })
			}
		},
		mayMatch: func(s Statistics) bool {
			return slices.ContainsFunc(alternatives, func(alternative condition) bool { return alternative.mayMatchBlock(s) })
		},
	}
}
