// Package sequence links the incidents of one intrusion, and describes them as one story.
//
// [Link] needs the findings of a detection pass, and records its result in the
// incidents. [List] needs only those incidents, so it also works on stored ones.
package sequence

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// maxGap is the longest pause between two steps on one host. The chance of a coincidence
	// grows with the number of hosts, so it is divided by their number, down to minGap.
	maxGap = 24 * time.Hour
	minGap = 30 * time.Minute
	// maxFanOutGap replaces maxGap after an attack that accessed several hosts, most of which the intruder never uses.
	maxFanOutGap = 8 * time.Hour
	// Steps on a shared host are linked only if they begin within this time.
	maxSharedHostDelay = 5 * time.Minute
	// A low-severity incident joins a step on its host only if they begin within this time.
	maxMinorDelay = time.Hour
	// maxListedHosts bounds the lists of a membership.
	maxListedHosts = 100
)

// Candidate is an incident with the finding that it was built from.
type Candidate struct {
	Incident *incident.Incident
	Finding  *finding.Finding
}

// node is a candidate in a union-find forest.
type node struct {
	Candidate
	parent *node
}

func (n *node) findRoot() *node {
	for n.parent != nil {
		if n.parent.parent != nil {
			n.parent = n.parent.parent
		}
		n = n.parent
	}
	return n
}

func (n *node) join(other *node) {
	root := n.findRoot()
	otherRoot := other.findRoot()
	if root != otherRoot {
		root.parent = otherRoot
	}
}

// Link sets the Membership of the candidates that form sequences. The ID of a sequence is that
// of its earliest incident. Two attacks on one target are never linked for that reason.
func Link(candidates []Candidate, home flow.HomeNetworks) {
	var nodes []*node
	for _, candidate := range candidates {
		if !candidate.Incident.FirstSeen.IsZero() {
			nodes = append(nodes, &node{Candidate: candidate})
		}
	}
	slices.SortFunc(nodes, func(a, b *node) int { return compareStarts(a.Incident, b.Incident) })
	serious := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !n.isSerious() })
	linkByHosts(serious)
	linkByExternalSource(serious, home)
	attachMinor(nodes, serious)

	groups := make(map[*node][]*node)
	for _, n := range nodes {
		root := n.findRoot()
		groups[root] = append(groups[root], n)
	}
	for _, members := range groups {
		if hasProgression(members) {
			recordMemberships(members)
		}
	}
}

func compareStarts(a, b *incident.Incident) int {
	return cmp.Or(a.FirstSeen.Compare(b.FirstSeen), cmp.Compare(a.ID, b.ID))
}

func (n *node) isSerious() bool { return n.Incident.Severity >= finding.Medium }

// linkByHosts gives each internal source at most one predecessor: its own earlier
// activity or, failing that, the latest attack that accessed it. nodes is in time order.
func linkByHosts(nodes []*node) {
	lastActions := make(map[flow.Host]*node)
	lastAccesses := make(map[flow.Host]*node)
	for _, current := range nodes {
		for _, host := range current.Finding.InternalSources {
			action := lastActions[host]
			access := lastAccesses[host]
			isShared := slices.Contains(current.Finding.SharedHosts, host)
			switch {
			case action != nil && current.canFollow(action, divideGap(maxGap, action.Finding.InternalSources), isShared):
				current.join(action)
			case access != nil && current.canFollow(access, access.computeMovementGap(), isShared):
				current.join(access)
			}
			if action == nil || isShared || current.Incident.LastSeen.After(action.Incident.LastSeen) {
				lastActions[host] = current
			}
		}
		for _, host := range current.Finding.AccessedTargets {
			lastAccesses[host] = current
		}
	}
}

// canFollow reports whether n begins soon enough after previous, whose hosts allow a pause of gap.
func (n *node) canFollow(previous *node, gap time.Duration, isShared bool) bool {
	start := n.Incident.FirstSeen
	if isShared {
		return start.Sub(previous.Incident.FirstSeen) <= maxSharedHostDelay
	}
	return start.Sub(previous.Incident.LastSeen) <= max(minGap, divideGap(gap, n.Finding.InternalSources))
}

func divideGap(gap time.Duration, hosts []flow.Host) time.Duration {
	return gap / time.Duration(max(1, len(hosts)))
}

// computeMovementGap returns the longest pause between n and an attack by a host that it accessed.
func (n *node) computeMovementGap() time.Duration {
	if len(n.Finding.AccessedTargets) == 1 {
		return maxGap
	}
	return divideGap(maxFanOutGap, n.Finding.AccessedTargets)
}

// linkByExternalSource links an attack from one external address to the later incidents whose only
// source or only target is that address. A common destination alone may be a public service.
func linkByExternalSource(nodes []*node, home flow.HomeNetworks) {
	lastAttacks := make(map[string]*node)
	for _, current := range nodes {
		inc := current.Incident
		var address string
		isInbound := inc.SourceCount == 1 && isExternal(inc.Sources[0], home)
		switch {
		case isInbound:
			address = inc.Sources[0]
		case inc.TargetCount == 1 && inc.Kind != finding.Flood:
			address = inc.Targets[0]
		}
		previous := lastAttacks[address]
		if previous != nil && current.canFollow(previous, maxGap, false) {
			current.join(previous)
		}
		if isInbound {
			lastAttacks[address] = current
		}
	}
}

// attachMinor adds each low-severity incident of one source to a serious one that this host
// began at about the same time. A minor incident never connects two serious ones.
func attachMinor(nodes, serious []*node) {
	actions := make(map[flow.Host][]*node)
	for _, n := range serious {
		for _, host := range n.Finding.InternalSources {
			if !slices.Contains(n.Finding.SharedHosts, host) {
				actions[host] = append(actions[host], n)
			}
		}
	}
	for _, minor := range nodes {
		sources := slices.Compact(slices.Clone(minor.Finding.InternalSources))
		// A discount means that the detector found a benign explanation.
		if minor.isSerious() || len(sources) != 1 || minor.Finding.Score.HasDiscount() {
			continue
		}
		hostActions := actions[sources[0]]
		index := slices.IndexFunc(hostActions, func(action *node) bool {
			return minor.Incident.FirstSeen.Sub(action.Incident.FirstSeen).Abs() <= maxMinorDelay
		})
		if index >= 0 {
			minor.join(hostActions[index])
		}
	}
}

// hasProgression reports whether members are more than one host repeating one kind of activity.
func hasProgression(members []*node) bool {
	first := members[0].Incident
	return slices.ContainsFunc(members, func(member *node) bool {
		return member.Incident.Kind != first.Kind || !slices.Equal(member.Incident.Sources, first.Sources)
	})
}

// recordMemberships takes the members of one sequence in time order.
func recordMemberships(members []*node) {
	first := members[0]
	for _, member := range members {
		member.Incident.Membership = incident.Membership{
			Sequence:      first.Incident.ID,
			ActingHosts:   listAddresses(member.Finding.InternalSources),
			AccessedHosts: listAddresses(member.Finding.AccessedTargets),
		}
	}
	// The entry of a later step would be an earlier step.
	index := slices.IndexFunc(members, (*node).isSerious)
	entry := members[index].Finding.Entry
	if entry != nil && !entry.Start.After(first.Incident.FirstSeen) {
		first.Incident.Entry = entry
	}
}

func listAddresses(hosts []flow.Host) (addresses []string) {
	for _, host := range hosts {
		address := host.Addr.String()
		if len(addresses) < maxListedHosts && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func isExternal(address string, home flow.HomeNetworks) bool {
	parsedAddr, err := netip.ParseAddr(address)
	return err == nil && !home.Contains(flow.AddrFrom(parsedAddr))
}
