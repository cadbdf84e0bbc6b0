package query

import (
	"errors"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
	"github.com/flowsieve/flowsieve/internal/service/history"
)

const defaultFlowPageSize = 1000

// FlowSearch is one page of a search of the flow history.
type FlowSearch struct {
	history.Query
	// Keys is nil unless the flows are grouped.
	Keys   []*column.Column
	Order  aggregate.Order
	Limit  int
	Cursor string
}

// ParseFlowSearch parses the parameters of the API's flow search.
func ParseFlowSearch(rawQuery string, now time.Time) (FlowSearch, error) {
	search := FlowSearch{Query: history.Query{IncludesOngoing: true}, Limit: defaultFlowPageSize}
	err := parameterParsers{
		"where": func(text string) (err error) { search.Where, err = filter.Parse(text, now.UTC()); return err },
		"group_by": func(text string) (err error) {
			search.Keys, err = aggregate.ParseKeys(strings.Split(text, ","))
			return err
		},
		"sort":   func(text string) (err error) { search.Order, err = aggregate.ParseOrder(text); return err },
		"since":  newTimeParser(&search.Since, now),
		"until":  newTimeParser(&search.Until, now),
		"limit":  newIntParser(&search.Limit, 1, history.MaxPageSize),
		"cursor": newStringParser(&search.Cursor),
	}.parseQuery(rawQuery)
	switch {
	case err != nil:
		return search, err
	case search.Order != "" && search.Keys == nil:
		return search, Error{Cause: errors.New("sort requires group_by: flows are listed newest first")}
	case !search.Until.IsZero() && !search.Since.Before(search.Until):
		return search, Error{Cause: errors.New("since must be before until")}
	}
	return search, nil
}
