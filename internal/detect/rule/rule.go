// Package rule parses the user's detection rules. Package signature applies them.
package rule

import (
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
)

// Examples is a rule file with comments.
//
//go:embed examples.yaml
var Examples string

// Definition is the plain data of a rule. Digests store it, so that a match outlives its rule file.
type Definition struct {
	Name        string           `cbor:"name"`
	Description string           `cbor:"description,omitempty"`
	Where       string           `cbor:"where"`
	Severity    finding.Severity `cbor:"severity"`
	Technique   string           `cbor:"technique,omitempty"`
	GroupBy     []string         `cbor:"group_by,omitempty"`
	Threshold   Threshold        `cbor:"threshold,omitzero"`
	// LearningPeriod is positive if only new groups are reported. Groups that appear within it are not new.
	LearningPeriod time.Duration `cbor:"learning_period,omitempty"`
}

// Threshold holds the totals that a group must all reach within Window. The zero value is no threshold.
type Threshold struct {
	Window time.Duration `cbor:"window,omitempty"`
	Totals
}

// Totals measures a set of flows. Sources, Targets and Ports count distinct values.
type Totals struct {
	Flows   uint64 `cbor:"flows,omitempty"`
	Bytes   uint64 `cbor:"bytes,omitempty"`
	Sources uint64 `cbor:"sources,omitempty"`
	Targets uint64 `cbor:"targets,omitempty"`
	Ports   uint64 `cbor:"ports,omitempty"`
}

// Reaches reports whether no total of t is below that of minimum.
func (t Totals) Reaches(minimum Totals) bool {
	return t.Flows >= minimum.Flows && t.Bytes >= minimum.Bytes &&
		t.Sources >= minimum.Sources && t.Targets >= minimum.Targets && t.Ports >= minimum.Ports
}

// Rule is a compiled rule. It is immutable.
type Rule struct {
	Definition
	// ID changes with the name, the expression, the grouping and the window. It is part of incident IDs.
	ID string
	// File is the name of its file, if the caller of [Parse] has set it.
	File   string
	Filter *filter.Filter
	Keys   []*column.Column
}

func (d *Definition) computeID() string {
	return fmt.Sprintf("%016x", xxh3.HashString(fmt.Sprintf("%q %q %q %d", d.Name, d.Where, d.GroupBy, d.Threshold.Window)))
}

// Compile returns the rule of a stored definition. Relative times are resolved against now.
func (d *Definition) Compile(now time.Time) (*Rule, error) {
	where, whereErr := filter.Parse(d.Where, now)
	keys, keyErr := aggregate.ParseKeys(d.GroupBy)
	return &Rule{Definition: *d, ID: d.computeID(), Filter: where, Keys: keys}, errors.Join(whereErr, keyErr)
}

// Columns returns the columns that r reads.
func (r *Rule) Columns() []*column.Column { return append(r.Filter.Columns(), r.Keys...) }
