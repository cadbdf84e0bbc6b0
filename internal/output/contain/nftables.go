package contain

import (
	"fmt"
	"strings"
)

// writeNftables matches the original direction of tracked connections, so that it
// also ends established ones, and leaves connections in the opposite direction alone.
func writeNftables(d *Draft, name string, blocks []block) {
	d.Notes = []string{"Run it as root on either end, or on a router between them."}
	var rules strings.Builder
	for _, b := range blocks {
		family := selectValue(b.isIPv6, "ip6", "ip")
		endpoints := fmt.Sprintf("    ct original %s saddr { %s } ct original %s daddr { %s }",
			family, joinValues(b.clients, ", "), family, joinValues(b.servers, ", "))
		for _, s := range b.services {
			port := selectValue(s.port == 0, "", fmt.Sprint(" ct original proto-dst ", s.port))
			fmt.Fprintf(&rules, "%s meta l4proto %d%s counter drop\n", endpoints, s.proto, port)
		}
		if b.services == nil {
			fmt.Fprintln(&rules, endpoints, "counter drop")
		}
		d.addBlocked(b)
	}
	d.addApply(`nft -f - <<'EOF'
table inet %s {
  chain contain {
%s  }
  chain prerouting { type filter hook prerouting priority mangle; jump contain; }
  chain output { type filter hook output priority mangle; jump contain; }
}
EOF`, name, &rules)
	d.addUndo("nft delete table inet %s", name)
}
