package holdout

import (
	"net/netip"
	"slices"
	"time"
)

// Incident holds the fields of scan's JSON output that scoring reads.
type Incident struct {
	Kind      string       `json:"kind"`
	Severity  string       `json:"severity"`
	Summary   string       `json:"summary"`
	FirstSeen time.Time    `json:"first_seen"`
	LastSeen  time.Time    `json:"last_seen"`
	Sources   []netip.Addr `json:"sources"`
	Targets   []netip.Addr `json:"targets"`
}

// Score returns the attacks that no serious incident matches, and the serious incidents that match no attack.
func (n *Network) Score(incidents []Incident) (missedAttacks []Attack, falsePositives []Incident) {
	serious := slices.DeleteFunc(slices.Clone(incidents), func(incident Incident) bool { return incident.Severity == "low" })
	for _, attack := range n.Attacks {
		if !slices.ContainsFunc(serious, attack.matches) {
			missedAttacks = append(missedAttacks, attack)
		}
	}
	for _, incident := range serious {
		if !slices.ContainsFunc(n.Attacks, func(attack Attack) bool { return attack.matches(incident) }) {
			falsePositives = append(falsePositives, incident)
		}
	}
	return missedAttacks, falsePositives
}

// matches reports whether an incident overlaps the attack in time, and names one of its clients and one of its servers.
func (a Attack) matches(incident Incident) bool {
	const tolerance = time.Minute // VPC flow logs round their times
	hosts := slices.Concat(incident.Sources, incident.Targets)
	return incident.FirstSeen.Before(a.End.Add(tolerance)) && incident.LastSeen.After(a.Start.Add(-tolerance)) &&
		slices.ContainsFunc(hosts, func(host netip.Addr) bool { return a.Clients[host] }) &&
		slices.ContainsFunc(hosts, func(host netip.Addr) bool { return a.Servers[host] })
}
