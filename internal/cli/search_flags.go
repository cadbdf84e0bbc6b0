package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
	"github.com/flowsieve/flowsieve/internal/pipeline"
)

// flowSearchFlags holds the flags that select, group and rank flows.
type flowSearchFlags struct {
	hosts, sources, targets, ports, protocols, groupBy []string

	where, order string
	top          int
	network      networkFlags
	signatures   signatureFlags
}

func (f *flowSearchFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.where, "where", "", "keep flows that match this `expression`, such as 'dport == 22 && bytes > 1e6'")
	flags.StringSliceVar(&f.hosts, "host", nil, "keep flows with either endpoint in these `addresses` or ranges")
	flags.StringSliceVar(&f.sources, "src", nil, "keep flows whose client is in these `addresses` or ranges")
	flags.StringSliceVar(&f.targets, "dst", nil, "keep flows whose server is in these `addresses` or ranges")
	flags.StringSliceVar(&f.ports, "port", nil, "keep flows with either endpoint on one of these `ports`")
	flags.StringSliceVar(&f.protocols, "proto", nil, "keep flows of these `protocols`, by name or number")
	flags.StringArrayVar(&f.signatures.indicatorPaths, "indicators", nil,
		"keep flows with an address or a domain in this threat list `file` (repeatable)")
	flags.StringSliceVar(&f.groupBy, "group-by", nil, "write one row of totals for each combination of these `columns`")
	flags.IntVar(&f.top, "top", 0, "write only the first `N` groups or flows, in the order of --sort")
	orders := configfile.FormatChoices(aggregate.ListOrders())
	flags.StringVar(&f.order, "sort", orders[0], "the `total` that orders groups and --top: "+strings.Join(orders, ", "))
	setCompletionValues(flags, "sort", orders...)
	f.network.register(flags)
}

func (f *flowSearchFlags) buildSearch(term *terminal, now time.Time) (search pipeline.Search, err error) {
	if f.top < 0 || f.top > pipeline.MaxTop {
		return search, usageErrorf("--top: %d is not from 1 to %d", f.top, pipeline.MaxTop)
	}
	search.Top = f.top
	search.Order, err = aggregate.ParseOrder(f.order)
	if err != nil {
		return search, usageErrorf("--sort: %w", err)
	}
	search.Where, err = f.buildFilter(now)
	if err != nil {
		return search, err
	}
	search.Indicators, err = f.signatures.loadSet(term)
	if err != nil {
		return search, err
	}
	search.Network, err = f.network.loadNetwork(term)
	return search, err
}

// buildFilter returns the conjunction of --where and the shorthand flags.
func (f *flowSearchFlags) buildFilter(now time.Time) (*filter.Filter, error) {
	var conditions []string
	var firstErr error
	addCondition := func(flag, field string, values []string, validate func(string) error) {
		quoted := make([]string, len(values))
		for i, value := range values {
			if err := validate(value); err != nil {
				firstErr = cmp.Or(firstErr, usageErrorf("%s: %w", flag, err))
			}
			quoted[i] = strconv.Quote(value)
		}
		if len(values) > 0 {
			conditions = append(conditions, fmt.Sprintf("%s in [%s]", field, strings.Join(quoted, ", ")))
		}
	}
	addCondition("--host", "host", f.hosts, validateNetwork)
	addCondition("--src", "src", f.sources, validateNetwork)
	addCondition("--dst", "dst", f.targets, validateNetwork)
	addCondition("--port", "port", f.ports, validatePort)
	addCondition("--proto", "proto", f.protocols, validateProtocol)
	where, err := filter.Parse(f.where, now)
	if err != nil {
		return nil, usageErrorf("--where: %w", err)
	}
	if firstErr != nil || len(conditions) == 0 {
		return where, firstErr
	}
	if where != nil {
		conditions = append(conditions, "("+f.where+"\n)") // the newline ends any comment
	}
	return filter.Parse(strings.Join(conditions, " && "), now)
}

func validateNetwork(text string) error {
	_, err := configfile.ParseNetwork(text)
	return err
}

func validatePort(text string) error {
	if _, err := strconv.ParseUint(text, 10, 16); err != nil {
		return fmt.Errorf("%q is not an integer from 0 to 65535", text)
	}
	return nil
}

func validateProtocol(text string) error {
	if _, ok := flow.ParseProto(text); !ok {
		return fmt.Errorf("unknown protocol %q; expected tcp, udp, icmp or a number", text)
	}
	return nil
}
