package filter

import (
	"net/netip"
	"slices"

	"github.com/expr-lang/expr/ast"
	"github.com/gaissmai/bart"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

func compileAddressComparison(comparedColumn *column.Column, operator string, right ast.Node) (condition, error) {
	operands := listOperands(operator, right)
	if operands == nil {
		return condition{}, errorAt(right, "%s is an address, which supports ==, !=, in and in_cidr, not %s", comparedColumn.Name, operator)
	}
	var networks []netip.Prefix
	networkSet := new(bart.Lite)
	for _, operand := range operands {
		text, ok := operand.(*ast.StringNode)
		if !ok {
			return condition{}, errorAt(operand, `compare %s with an address or network in quotes, such as "10.0.0.0/8"`, comparedColumn.Name)
		}
		network, err := configfile.ParseNetwork(text.Value)
		if err != nil {
			return condition{}, errorAt(operand, "%v", err)
		}
		networks = append(networks, network)
		networkSet.Insert(network)
	}
	matches := func(r column.Record) bool {
		return comparedColumn.HasValue(r.Flow) && networkSet.Contains(comparedColumn.Address(r.Flow).IP())
	}
	if len(networks) == 1 && networks[0].IsSingleIP() {
		address := flow.AddrFrom(networks[0].Addr())
		matches = func(r column.Record) bool {
			return *comparedColumn.Address(r.Flow) == address && comparedColumn.HasValue(r.Flow)
		}
	}
	result := newStatelessCondition(matches)
	result.mayMatch = func(s Statistics) bool {
		return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return s.MayContainAddress(comparedColumn.Name, network) })
	}
	return result, nil
}
