package cli

import (
	"net/netip"
	"slices"

	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
)

// networkFlags holds the flags that describe the monitored network.
type networkFlags struct{ home, inventories, mmdbPaths []string }

func (f *networkFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.home, "home", nil,
		"public `networks` to treat as internal, as CIDR,...; private ranges always are (default: inferred from the logs)")
	f.registerFiles(flags)
}

func (f *networkFlags) registerFiles(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.inventories, "inventory", nil,
		"`file` of host names and workloads: CSV, or JSON from aws or kubectl (repeatable)")
	flags.StringArrayVar(&f.mmdbPaths, "mmdb", nil,
		"MMDB `file` with the ASN or country of public addresses (repeatable)")
}

// listFiles returns the files that the flags name.
func (f *networkFlags) listFiles() []string { return slices.Concat(f.inventories, f.mmdbPaths) }

func (f *networkFlags) loadNetwork(term *terminal) (pipeline.Network, error) {
	home, err := parseNetworks("--home", f.home)
	if err != nil {
		return pipeline.Network{}, err
	}
	hostInventory, err := inventory.LoadWithMMDB(f.inventories, f.mmdbPaths)
	for _, warning := range hostInventory.Warnings() {
		term.printMessage("%s", warning)
	}
	return pipeline.Network{Home: flow.NewHomeNetworks(home), Inventory: hostInventory}, err
}

func parseNetworks(flag string, texts []string) ([]netip.Prefix, error) {
	var networks []netip.Prefix
	for _, text := range texts {
		network, err := configfile.ParseNetwork(text)
		if err != nil {
			return nil, usageErrorf("%s: %w", flag, err)
		}
		networks = append(networks, network)
	}
	return networks, nil
}
