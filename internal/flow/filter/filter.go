// Package filter implements the expression language of --where, rules and flow searches.
//
// Expressions use the syntax of expr-lang/expr, restricted to comparisons of
// columns joined by boolean operators. The language has no loops, so evaluation
// takes time linear in the length of the expression.
//
// A comparison with an unknown number, time or address is false, and its
// negation (!=, not in) is true. An unknown string is the empty string.
package filter

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// MaxLength is the length limit of an expression, in bytes. Longer address lists belong in an indicator file.
const MaxLength = 64 << 10

// Filter is a parsed expression. It is immutable. A nil Filter matches every flow.
type Filter struct {
	text    string
	now     time.Time
	root    condition
	columns []*column.Column
}

// Predicate reports whether a flow matches. It caches results by string ID, so it
// is not safe for concurrent use, and must not outlive an expiry of its [flow.Names].
type Predicate func(column.Record) bool

// Statistics describes a stored block of flows, so that a search can skip it.
// Both methods must err on the side of a match.
type Statistics interface {
	// MayContainAddress reports whether the src or dst column may have an address in network.
	MayContainAddress(columnName string, network netip.Prefix) bool
	// MayOverlap reports whether an integer or timestamp column may have a value in [low, high].
	// Timestamps are Unix nanoseconds.
	MayOverlap(columnName string, low, high int64) bool
}

// Error is a fault in an expression, with its one-based position.
type Error struct {
	Line, Column int
	Message      string
}

func (e *Error) Error() string {
	if e.Line > 1 {
		return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Message)
	}
	return fmt.Sprintf("column %d: %s", e.Column, e.Message)
}

// Parse returns the filter for text, or nil if text is blank. Relative times are resolved against now.
// Any error is an [*Error].
func Parse(text string, now time.Time) (*Filter, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	if len(text) > MaxLength {
		return nil, &Error{1, MaxLength, fmt.Sprintf("the expression has %d bytes; the limit is %d", len(text), MaxLength)}
	}
	tree, err := parser.Parse(text)
	if err != nil {
		return nil, convertError(err, text)
	}
	c := compiler{now: now}
	root, err := c.compileCondition(tree.Node)
	if err != nil {
		return nil, convertError(err, text)
	}
	return &Filter{text: text, now: now, root: root, columns: c.columns}, nil
}

// syntaxHint is advice for the messages of the parser that match pattern.
type syntaxHint struct {
	pattern *regexp.Regexp
	advice  string
}

// syntaxHints covers the habits of SQL and of other tools' filters.
var syntaxHints = []syntaxHint{
	{regexp.MustCompile(`^unexpected token Operator\("="\)`), "compare with =="},
	{regexp.MustCompile(`^unexpected token Operator\(">"\)`), "for not equal, write !="},
	{regexp.MustCompile(`^unexpected token Operator\(","\)`), "write a list in square brackets, as in dport in [22, 23]"},
	{regexp.MustCompile(`^unexpected token Identifier\("(AND|OR|NOT|IN)"\)`), "write and, or, not and in in lower case"},
	{regexp.MustCompile(`^unexpected token Identifier\("(?i:i?like)"\)`), "use contains, startsWith, endsWith or matches"},
	{regexp.MustCompile(`^unexpected token (Number\("\.|Operator\(":)|^bad number`), `put an address, a size or a duration in quotes, as in "10.0.0.1"`},
	{regexp.MustCompile(`^unrecognized character: U\+201[89CD]`), "use straight quotes"},
}

func convertError(err error, text string) *Error {
	locatedErr, ok := errors.AsType[*file.Error](err)
	if !ok {
		return &Error{1, 1, err.Error()}
	}
	locatedErr = locatedErr.Bind(file.NewSource(text))
	message := locatedErr.Message
	index := slices.IndexFunc(syntaxHints, func(hint syntaxHint) bool { return hint.pattern.MatchString(message) })
	if index >= 0 {
		message += "; " + syntaxHints[index].advice
	}
	return &Error{locatedErr.Line, locatedErr.Column + 1, message}
}

func errorAt(node ast.Node, format string, args ...any) error {
	return &file.Error{Location: node.Location(), Message: fmt.Sprintf(format, args...)}
}

// String returns the text that f was parsed from.
func (f *Filter) String() string {
	if f == nil {
		return ""
	}
	return f.text
}

// ReferenceTime returns the time that the relative times in f were resolved against.
func (f *Filter) ReferenceTime() time.Time {
	if f == nil {
		return time.Time{}
	}
	return f.now
}

// Columns returns the distinct columns that f reads.
func (f *Filter) Columns() []*column.Column {
	if f == nil {
		return nil
	}
	return slices.Clone(f.columns)
}

// Bind returns a predicate for flows whose strings are in names.
func (f *Filter) Bind(names *flow.Names) Predicate {
	if f == nil {
		return func(column.Record) bool { return true }
	}
	return f.root.bind(names)
}

// MayMatch reports whether a block with the given statistics can contain a match.
func (f *Filter) MayMatch(statistics Statistics) bool {
	return f == nil || f.root.mayMatchBlock(statistics)
}
