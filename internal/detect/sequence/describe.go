package sequence

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// These limits keep the narrative to a paragraph, and the title to a line.
const maxNarratedSteps, maxTitleHosts = 6, 2

// Sequence is the story of one intrusion. Its JSON form is a stable interface.
type Sequence struct {
	ID string `json:"id"`
	// Severity is the highest of the steps.
	Severity finding.Severity `json:"severity"`
	Title    string           `json:"title"`
	// Summary is the narrative.
	Summary   string    `json:"summary"`
	FirstSeen time.Time `json:"first_seen"`
	LastSeen  time.Time `json:"last_seen"`
	// Entry is the session in which the intrusion likely began, if it is not the first step.
	Entry *finding.Session `json:"entry,omitempty"`
	// Steps is in time order.
	Steps []Step `json:"steps"`
	// ActingHosts are the internal hosts that attacked. AccessedHosts are the others that an attack reached.
	ActingHosts   []Host `json:"acting_hosts,omitempty"`
	AccessedHosts []Host `json:"accessed_hosts,omitempty"`
	// Accounts lists the cloud accounts of the steps' hosts.
	Accounts []string `json:"accounts,omitempty"`
}

// FindHost returns address with the name that the sequence has for it, if any.
func (s *Sequence) FindHost(address string) Host {
	for _, host := range slices.Concat(s.ActingHosts, s.AccessedHosts) {
		if host.Address == address {
			return host
		}
	}
	return Host{Address: address}
}

// Step is one incident of a sequence.
type Step struct {
	Incident  string           `json:"incident"`
	Kind      finding.Kind     `json:"kind"`
	Tactic    string           `json:"tactic"`
	Severity  finding.Severity `json:"severity"`
	FirstSeen time.Time        `json:"first_seen"`
	LastSeen  time.Time        `json:"last_seen"`
	// Source, Action and Target form a clause. Source names the main host, and Target names one or counts several.
	Source string `json:"source"`
	Action string `json:"action"`
	Target string `json:"target"`

	// ActingHosts, AccessedHosts and TargetCount are those of the incident.
	ActingHosts   []Host   `json:"-"`
	AccessedHosts []string `json:"-"`
	TargetCount   int      `json:"-"`
}

// Clause returns the step as a sentence without a time or a full stop.
func (s Step) Clause() string { return s.Source + " " + s.Action + " " + s.Target }

// Host is an address with its name or workload, if known.
type Host struct {
	Address string `json:"address"`
	Name    string `json:"name,omitempty"`
}

func (h Host) String() string {
	if h.Name == "" {
		return h.Address
	}
	return h.Name + " (" + h.Address + ")"
}

// List returns the sequences of incidents, the most severe first.
func List(incidents []incident.Incident) []*Sequence {
	groups := make(map[string][]*incident.Incident)
	for i := range incidents {
		id := incidents[i].Sequence
		if id != "" {
			groups[id] = append(groups[id], &incidents[i])
		}
	}
	var sequences []*Sequence
	for _, members := range groups {
		sequences = append(sequences, describe(members))
	}
	slices.SortFunc(sequences, func(a, b *Sequence) int {
		return cmp.Or(cmp.Compare(b.Severity, a.Severity), a.FirstSeen.Compare(b.FirstSeen), cmp.Compare(a.ID, b.ID))
	})
	return sequences
}

func describe(members []*incident.Incident) *Sequence {
	slices.SortFunc(members, compareStarts)
	first := members[0]
	s := &Sequence{ID: first.Sequence, FirstSeen: first.FirstSeen.UTC(), Entry: first.Entry}
	isListed := make(map[string]bool)
	appendHosts := func(hosts []Host, member *incident.Incident, addresses []string) []Host {
		for _, address := range addresses {
			if !isListed[address] {
				isListed[address] = true
				hosts = append(hosts, describeHost(member, address))
			}
		}
		return hosts
	}
	for _, member := range members {
		s.Steps = append(s.Steps, NewStep(member))
		s.Severity = max(s.Severity, member.Severity)
		if member.LastSeen.After(s.LastSeen) {
			s.LastSeen = member.LastSeen.UTC()
		}
		s.ActingHosts = appendHosts(s.ActingHosts, member, member.ActingHosts)
		for _, host := range member.Hosts {
			if host.Account != "" && !slices.Contains(s.Accounts, host.Account) {
				s.Accounts = append(s.Accounts, host.Account)
			}
		}
	}
	actingHosts := make(map[string]Host)
	for _, host := range s.ActingHosts {
		actingHosts[host.Address] = host
	}
	for _, member := range members {
		s.AccessedHosts = appendHosts(s.AccessedHosts, member, member.AccessedHosts)
	}
	for i, member := range members {
		for _, address := range member.ActingHosts {
			s.Steps[i].ActingHosts = append(s.Steps[i].ActingHosts, actingHosts[address])
		}
	}
	s.Title = "Attack from " + s.Steps[0].Source
	if len(s.ActingHosts) > 0 {
		named := configfile.FormatChoices(s.ActingHosts[:min(len(s.ActingHosts), maxTitleHosts)])
		s.Title = "Intrusion on " + textfmt.JoinTruncated(named, len(s.ActingHosts))
	}
	s.Summary = s.narrate()
	return s
}

// NewStep describes inc, which need not belong to a sequence.
func NewStep(inc *incident.Incident) Step {
	step := Step{
		Incident:  inc.ID,
		Kind:      inc.Kind,
		Tactic:    lookUpTactic(inc),
		Severity:  inc.Severity,
		FirstSeen: inc.FirstSeen.UTC(),
		LastSeen:  inc.LastSeen.UTC(),
		Source:    formatHosts(inc, inc.Sources, inc.SourceCount),
		Action:    detect.DescribeKind(inc.Kind).Guidance.Action,
		Target:    formatHosts(inc, inc.Targets, inc.TargetCount),

		AccessedHosts: inc.AccessedHosts,
		TargetCount:   inc.TargetCount,
	}
	if inc.SourceCount > 1 && len(inc.ActingHosts) > 0 && len(inc.Sources) > 0 {
		firstSource := inc.Sources[0]
		if inc.Entry != nil && slices.Contains(inc.Sources, inc.Entry.Target) {
			firstSource = inc.Entry.Target
		}
		step.Source = fmt.Sprint(describeHost(inc, firstSource), " and ", textfmt.FormatCount(inc.SourceCount-1, "other host"))
	}
	if inc.DomainCount == 1 && len(inc.Domains) == 1 && inc.TargetCount <= 1 {
		step.Target = inc.Domains[0]
	}
	return step
}

func describeHost(inc *incident.Incident, address string) Host {
	for _, host := range inc.Hosts {
		if host.Address == address {
			return Host{Address: address, Name: cmp.Or(host.Name, host.Workload, host.Service, host.Tags, host.Role, host.Instance)}
		}
	}
	return Host{Address: address}
}

func formatHosts(inc *incident.Incident, addresses []string, count int) string {
	switch {
	case len(addresses) == 0:
		return "unknown hosts"
	case count <= 1:
		return describeHost(inc, addresses[0]).String()
	}
	return textfmt.FormatCount(count, "host")
}

// narrate writes one sentence for each run of steps that have the same source.
func (s *Sequence) narrate() string {
	var sentences, clauses []string
	var previous time.Time
	formatTime := func(moment time.Time) string {
		isSameDay := moment.Format(time.DateOnly) == previous.Format(time.DateOnly)
		previous = moment
		if isSameDay {
			return moment.Format("at 15:04")
		}
		return moment.Format("on 2 Jan at 15:04 UTC")
	}
	if s.Entry != nil {
		sentences = append(sentences, fmt.Sprintf("The likely entry was %s, when %s.", formatTime(s.Entry.Start), s.Entry.Summary))
	}
	steps := s.Steps[:min(len(s.Steps), maxNarratedSteps)]
	for i, step := range steps {
		clauses = append(clauses, step.Action+" "+step.Target+" "+formatTime(step.FirstSeen))
		if i+1 < len(steps) && steps[i+1].Source == step.Source {
			continue
		}
		sentence := step.Source + " " + english.WordSeries(clauses, "and") + "."
		if len(sentences) > 0 {
			sentence = "Then " + sentence
		}
		sentences = append(sentences, sentence)
		clauses = nil
	}
	if len(s.Steps) > len(steps) {
		sentences = append(sentences, textfmt.FormatCount(len(s.Steps)-len(steps), "more step")+" followed.")
	}
	return strings.Join(sentences, " ")
}
