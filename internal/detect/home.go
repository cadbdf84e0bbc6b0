package detect

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/message"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// maxInferredNetworks holds every address of two /16 networks.
	maxInferredNetworks = 1 << 17
	// ipv6AllocationBits is the prefix length of a VPC or a small site, and ipv6SiteBits that of a
	// large one (RFC 6177).
	ipv6AllocationBits, ipv6SiteBits = 56, 48
	// minHomeShare is the fraction of the exchanges between public addresses that a network must
	// take part in. A monitor inside a network sees no others.
	minHomeShare = 0.9
	// minIPv4PeerCount is the number of peers that distinguishes an IPv4 network from its peer.
	// IPv6 needs none, because its internal hosts normally have public addresses.
	minIPv4PeerCount = 3
	// seedEdgeCount is the number of edges whose endpoints are candidates for the dominant network.
	seedEdgeCount = 8
)

// inferredHome holds the public networks that the observed windows showed to be internal.
type inferredHome struct {
	Networks []netip.Prefix
	// home contains Networks. It is rebuilt when they change, and never modified.
	home flow.HomeNetworks
}

// home returns the configured networks if there are any, and otherwise the inferred ones.
func (e *Engine) home() flow.HomeNetworks {
	if e.options.Home.HasPublicNetworks() {
		return e.options.Home
	}
	return e.inferredHome.home
}

// addWindow infers networks from window, and marks their endpoints in it as internal.
func (h *inferredHome) addWindow(window *behavior.Window) {
	window.MarkInternal(h.home)
	h.addNetworks(window, listDeclaredNetworks(window))
	var exchanges [2][]*behavior.Edge // IPv6, IPv4
	for _, edge := range window.ByClient {
		if edge.Source.Internal || edge.Target.Internal || edge.ClientPackets == 0 || edge.ServerPackets == 0 {
			continue // without a reply, the source may be forged
		}
		family := 0
		if edge.Client.Addr.IP().Is4() {
			family = 1
		}
		exchanges[family] = append(exchanges[family], edge)
	}
	h.addNetworks(window, findDominantNetwork(exchanges[0], 0, ipv6SiteBits))
	h.addNetworks(window, findDominantNetwork(exchanges[1], minIPv4PeerCount, 32, 24, 16))
}

func (h *inferredHome) addNetworks(window *behavior.Window, networks []netip.Prefix) {
	networks = networks[:min(len(networks), maxInferredNetworks-len(h.Networks))]
	if len(networks) > 0 {
		h.Networks = slices.Concat(h.Networks, networks) // a clone of the engine shares the old array
		h.home = flow.NewHomeNetworks(h.Networks)
		window.MarkInternal(h.home)
	}
}

// listDeclaredNetworks returns the networks of the external endpoints that the log marks as internal.
func listDeclaredNetworks(window *behavior.Window) []netip.Prefix {
	var networks []netip.Prefix
	addEndpoint := func(endpoint *behavior.Endpoint) {
		addr := endpoint.Host.Addr.IP()
		network, _ := addr.Prefix(min(addr.BitLen(), ipv6AllocationBits)) // the length is valid for the family
		networks = append(networks, network)
	}
	for edge := range window.Edges() {
		if edge.Traits&flow.SrcInternal != 0 && !edge.Source.Internal {
			addEndpoint(edge.Source)
		}
		// An internal server with a public IPv4 address also initiates connections or serves the internet.
		// Requiring that keeps one wrongly marked record from hiding an upload.
		isWeakEvidence := edge.Source.Internal && edge.Server.Addr.IP().Is4()
		if edge.Traits&flow.DstInternal != 0 && !edge.Target.Internal && !isWeakEvidence {
			addEndpoint(edge.Target)
		}
	}
	slices.SortFunc(networks, netip.Prefix.Compare)
	return slices.Compact(networks)
}

// homeCandidate is a network that takes part in nearly all of some edges.
type homeCandidate struct {
	network netip.Prefix
	// peerCount counts the networks at the other end, and clientCount the edges that it initiated.
	peerCount, clientCount int
}

// findDominantNetwork returns at most one network that takes part in nearly all edges, has at least
// minPeerCount peers, and has one of prefixLengths, which are in descending order. If there are
// several, it prefers the one with more peers, then the client, then the smaller one. It returns
// no single address whose peers are all in one network, which is as likely to be the internal one.
func findDominantNetwork(edges []*behavior.Edge, minPeerCount int, prefixLengths ...int) []netip.Prefix {
	var networks []netip.Prefix
	for _, length := range prefixLengths {
		for i := 0; i < len(edges); i += 1 + len(edges)/seedEdgeCount {
			for _, addr := range []flow.Addr{edges[i].Client.Addr, edges[i].Server.Addr} {
				network, err := addr.IP().Prefix(length)
				if err == nil && !slices.Contains(networks, network) {
					networks = append(networks, network)
				}
			}
		}
	}
	var candidates []homeCandidate
	var dominantNetworks []netip.Prefix
	for _, network := range networks {
		candidate, isDominant := measureNetwork(network, edges, prefixLengths[0])
		if !isDominant {
			continue
		}
		dominantNetworks = append(dominantNetworks, network)
		if candidate.peerCount >= minPeerCount {
			candidates = append(candidates, candidate)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	bestCandidate := slices.MaxFunc(candidates, func(left, right homeCandidate) int {
		return cmp.Or(cmp.Compare(left.peerCount, right.peerCount), cmp.Compare(left.clientCount, right.clientCount))
	})
	isDisjoint := func(network netip.Prefix) bool { return !network.Overlaps(bestCandidate.network) }
	if bestCandidate.network.IsSingleIP() && slices.ContainsFunc(dominantNetworks, isDisjoint) {
		return nil
	}
	return []netip.Prefix{bestCandidate.network}
}

// measureNetwork reports whether network takes part in minHomeShare of edges. It counts peers by
// their first peerBits bits.
func measureNetwork(network netip.Prefix, edges []*behavior.Edge, peerBits int) (candidate homeCandidate, isDominant bool) {
	candidate.network = network
	peers := make(map[netip.Prefix]bool)
	missCount := 0
	for _, edge := range edges {
		peer := edge.Client.Addr.IP()
		switch {
		case network.Contains(peer):
			candidate.clientCount++
			peer = edge.Server.Addr.IP()
		case !network.Contains(edge.Server.Addr.IP()):
			missCount++
			if float64(missCount) > (1-minHomeShare)*float64(len(edges)) {
				return candidate, false
			}
			continue
		}
		peerNetwork, err := peer.Prefix(peerBits)
		if err == nil && !network.Contains(peer) {
			peers[peerNetwork] = true
		}
	}
	candidate.peerCount = len(peers)
	return candidate, true
}

// describe returns a sentence that lists the networks, of which there must be at least one.
func (h *inferredHome) describe() string {
	const maxListed = 5
	var names []string
	for _, network := range h.Networks[:min(len(h.Networks), maxListed)] {
		names = append(names, network.String())
	}
	if otherCount := len(h.Networks) - maxListed; otherCount > 0 {
		names = append(names, message.FormatCount(float64(otherCount), "other network"))
	}
	return fmt.Sprintf("Inferred from the logs that %s %s internal. To override this, name your networks with --home.",
		english.WordSeries(names, "and"), english.PluralWord(len(h.Networks), "is", "are"))
}
