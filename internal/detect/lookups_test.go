package detect_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// dnsSimulator builds six hours of the DNS traffic of 30 clients. Hosts are numbered within 10.0.0.0/24.
type dnsSimulator struct {
	*rand.Rand
	names     flow.Names
	summaries []*summary.Summary
}

const dnsResolverIndex = 200

func newDNSSimulator() *dnsSimulator {
	s := &dnsSimulator{Rand: rand.New(rand.NewPCG(1, 2))}
	for hour := range 6 {
		s.summaries = append(s.summaries, summary.New(flow.Window(490_000+hour), summary.DefaultCapacity))
		for client := range 30 {
			s.addQueries(hour, client, 20, flow.DNSNoError, func() string { return "www." + s.generateWords() + ".com" })
		}
	}
	return s
}

func (s *dnsSimulator) generateLabel(length int) string {
	label := make([]byte, length)
	for i := range label {
		label[i] = byte('a' + s.IntN(26))
	}
	return string(label)
}

func (s *dnsSimulator) generateWords() string {
	words := strings.Fields("north river stone market green house light travel garden silver winter paper music forest bridge")
	return words[s.IntN(len(words))] + words[s.IntN(len(words))] + words[s.IntN(len(words))]
}

func getDNSHost(index int) flow.Addr { return flow.AddrFrom4([4]byte{10, 0, 0, byte(1 + index)}) }

// addQueries adds queries from client to the resolver, which forwards each of them.
func (s *dnsSimulator) addQueries(hour, client, count int, status flow.DNSStatus, generateName func() string) {
	hourly := s.summaries[hour]
	for range count {
		query := flow.NameRecord{Name: generateName(), NameEvent: flow.NameEvent{
			Time: hourly.Window.Start() + s.Int64N(int64(time.Hour)), Client: getDNSHost(client), Server: getDNSHost(dnsResolverIndex), Status: status,
		}}
		forwardedRecord := query
		forwardedRecord.Client = query.Server
		forwardedRecord.Server = flow.AddrFrom4([4]byte{192, 0, 2, 53})
		hourly.AddNameRecords([]flow.NameRecord{query, forwardedRecord})
	}
}

func (s *dnsSimulator) addTunnel(hour, client, count int) {
	s.addQueries(hour, client, count, flow.DNSNoError, func() string { return s.generateLabel(60) + ".t.example.net" })
}

// listSeriousFindings returns the kind and first source of each finding of at least medium severity.
func (s *dnsSimulator) listSeriousFindings(t *testing.T) string {
	t.Helper()
	engine := detect.NewEngine(detect.Options{Names: &s.names})
	for _, hourly := range s.summaries {
		stored := hourly.Encode()
		decodedSummary, err := stored.Decode(hourly.Window)
		if err != nil {
			t.Fatal(err)
		}
		engine.Observe(decodedSummary)
	}
	var descriptions []string
	for _, foundFinding := range engine.Evaluate().Findings {
		if strings.HasPrefix(foundFinding.Summary, "No summary") {
			t.Error(foundFinding.Summary)
		}
		if foundFinding.Severity >= finding.Medium {
			descriptions = append(descriptions, fmt.Sprint(foundFinding.Kind, " ", foundFinding.PrimaryHost.Addr))
		}
	}
	return strings.Join(descriptions, ", ")
}

func TestDNSAttacksAndBenignTraffic(t *testing.T) {
	for description, scenario := range map[string]struct {
		expected string
		add      func(*dnsSimulator)
	}{
		"tunnel of 6 kB": {"dns-tunnel 10.0.0.1", func(s *dnsSimulator) { s.addTunnel(3, 0, 100) }},
		"slow tunnel": {"dns-tunnel 10.0.0.1", func(s *dnsSimulator) {
			for hour := range 6 {
				s.addTunnel(hour, 0, 10)
			}
		}},
		"tunnel that spreads to 20 hosts": {"dns-tunnel 10.0.0.1", func(s *dnsSimulator) {
			for client := range 20 {
				s.addTunnel(3+min(client, 1), client, 100)
			}
		}},
		"random domains": {"dga 10.0.0.1", func(s *dnsSimulator) {
			s.addQueries(3, 0, 30, flow.DNSNotFound, func() string { return s.generateLabel(12) + ".org" })
		}},
		"dictionary domains": {"dga 10.0.0.1", func(s *dnsSimulator) {
			s.addQueries(3, 0, 150, flow.DNSNotFound, func() string { return s.generateWords() + ".org" })
		}},
		"antivirus on every host": {"", func(s *dnsSimulator) {
			for i := range 6 * 30 {
				s.addTunnel(i/30, i%30, 50)
			}
		}},
		"generated host names that a client connects to": {"", func(s *dnsSimulator) {
			s.addQueries(3, 0, 1000, flow.DNSNoError, func() string {
				name := s.generateLabel(32) + ".region-1.example.net"
				start := s.summaries[3].Window.Start()
				s.summaries[3].Add([]flow.Flow{{
					Start: start, End: start, Src: getDNSHost(0), Dst: getDNSHost(100), DstPort: 443, Proto: flow.TCP, Outcome: flow.Answered,
					Traits: flow.HasTime | flow.HasAddrs | flow.HasPorts, Domain: s.names.Domains.Add(name),
				}}, nil)
				return name
			})
		}},
		"deleted cloud resources": {"", func(s *dnsSimulator) {
			s.addQueries(3, 0, 200, flow.DNSNotFound, func() string { return s.generateLabel(14) + ".cloudfront.net" })
		}},
		"search domain": {"", func(s *dnsSimulator) {
			s.addQueries(3, 0, 2000, flow.DNSNotFound, func() string { return s.generateWords() + ".com.corp.example.net" })
		}},
		"crawler with dead links": {"", func(s *dnsSimulator) {
			s.addQueries(3, 0, 3000, flow.DNSNoError, func() string { return s.generateWords() + ".com" })
			s.addQueries(3, 0, 300, flow.DNSNotFound, func() string { return s.generateWords() + ".org" })
		}},
		"typing errors that add up at the resolver": {"", func(s *dnsSimulator) {
			for i := range 6 * 30 {
				s.addQueries(i/30, i%30, 1, flow.DNSNotFound, func() string { return s.generateWords() + s.generateLabel(1) + ".com" })
			}
		}},
	} {
		simulator := newDNSSimulator()
		scenario.add(simulator)
		if actual := simulator.listSeriousFindings(t); actual != scenario.expected {
			t.Errorf("%s: findings %q, expected %q", description, actual, scenario.expected)
		}
	}
}
