package cli

import (
	"net/netip"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// newHostSearchFormatter returns a function that formats a flows command to search paths for one
// host.
func newHostSearchFormatter(paths, parserArgs []string) func(netip.Addr) string {
	const maxPathCount = 8
	inputs := "PATH..."
	if len(paths) <= maxPathCount {
		paths = slices.Clone(paths)
		for i, path := range paths {
			if path != "-" && strings.HasPrefix(path, "-") {
				paths[i] = "./" + path
			}
		}
		inputs = shellescape.QuoteCommand(paths)
	}
	return func(host netip.Addr) string {
		return "flowsieve flows " + inputs + " " +
			shellescape.QuoteCommand(slices.Concat(parserArgs, []string{"--host", host.String()}))
	}
}
