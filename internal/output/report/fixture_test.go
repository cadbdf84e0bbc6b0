package report

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

var baseTime = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

var namedHosts = []incident.Host{
	{
		Address: "10.0.1.20", Name: "bastion",
		Asset: flow.Asset{Account: "111122223333", VPC: "vpc-0a1b", Instance: "i-04c1", Workload: "admin"},
	},
	{
		Address: "10.0.3.7", Name: "shop/cart-7d9f8c6b5-x2x",
		Asset: flow.Asset{VPC: "vpc-0a1b", Workload: "shop/cart", Tags: "env=prod"},
	},
}

// newTestIncident returns an incident that starts startHour hours after baseTime.
func newTestIncident(kind finding.Kind, severity finding.Severity, technique, summary string, startHour, durationHours float64,
	sources, targets []string, port uint16, evidence ...finding.Evidence,
) incident.Incident {
	rng := rand.New(rand.NewPCG(uint64(startHour*1000), uint64(port)))
	first := baseTime.Add(time.Duration(startHour * float64(time.Hour)).Round(time.Minute))
	duration := time.Duration(durationHours * float64(time.Hour))
	inc := incident.Incident{
		ID: fmt.Sprintf("%016x%016x", rng.Uint64(), rng.Uint64()), Kind: kind, Severity: severity,
		Technique: technique, Summary: summary,
		FirstSeen: first, LastSeen: first.Add(duration), Protocol: "tcp", Ports: []uint16{port}, PortCount: 1,
		Sources: sources, SourceCount: len(sources), Targets: targets, TargetCount: len(targets),
		Evidence: evidence, Command: "flowsieve flows logs/ --host " + sources[0],
	}
	for _, host := range namedHosts {
		if host.Address == sources[0] || host.Address == targets[0] {
			inc.Hosts = append(inc.Hosts, host)
		}
	}
	const periodCount = 30
	for i := range periodCount {
		period := incident.Period{
			Start: first.Add(duration / periodCount * time.Duration(i)), Length: duration / periodCount,
			Flows: 20 + rng.Int64N(80),
		}
		inc.Timeline = append(inc.Timeline, period)
		inc.Flows += period.Flows
	}
	inc.Bytes = new(uint64(inc.Flows) * 3300)
	linkFlowCount := inc.Flows
	for _, source := range sources {
		for _, target := range targets {
			linkFlowCount /= 2
			inc.Links = append(inc.Links, incident.Link{
				Source: source, Target: target, Flows: linkFlowCount + 1, Bytes: uint64(linkFlowCount) * 3300,
			})
		}
	}
	return inc
}

func generateAddresses(format string, count int) []string {
	addresses := make([]string, count)
	for i := range addresses {
		addresses[i] = fmt.Sprintf(format, 11+i)
	}
	return addresses
}

// newMixedResult returns a synthetic result that populates every report section.
func newMixedResult() *incident.Result {
	newSlice := func(address string) []string { return []string{address} }
	result := &incident.Result{
		Inputs: newSlice("logs/"), Files: 288, Records: 2_310_442, Flows: 1_204_331, Skipped: 3,
		First: baseTime, Last: baseTime.Add(24*time.Hour - time.Minute),
		Baseline: "learned from the input itself", Flagged: 9_120, FPR: 0.001,
		Limits:     newSlice("The logs have no TCP flags, so a refused connection looks like an answered one."),
		Suppressed: []incident.Suppressed{{Reason: "Weekly vulnerability scan", Incidents: 2, Flows: 48_211}},
		Incidents: []incident.Incident{
			newTestIncident(finding.Exfiltration, finding.Critical, "T1048",
				"10.0.3.7 uploaded 4.2 GB to 198.51.100.77, which no host here had contacted before.",
				14.5, 1.2, newSlice("10.0.3.7"), newSlice("198.51.100.77"), 443,
				finding.Evidence{Feature: "bytes uploaded per hour", Observed: 3.5e9, Baseline: 2.1e6, Unit: table.Bytes},
				finding.Evidence{Feature: "share of bytes sent", Observed: 99, Baseline: 12, Unit: finding.Percent}),
			newTestIncident(finding.BruteForce, finding.High, "T1110.001",
				"203.0.113.9 tried SSH on 10.0.1.20 for half an hour, then held one long session.",
				9.2, 0.5, newSlice("203.0.113.9"), newSlice("10.0.1.20"), 22,
				finding.Evidence{Feature: "connections per minute", Observed: 63, Baseline: 0.2},
				finding.Evidence{Feature: "duration", Observed: 1.1, Baseline: 840, Unit: table.Seconds}),
			newTestIncident(finding.LateralMovement, finding.High, "T1021",
				"10.0.1.20 reached 9 hosts over SSH that it had never contacted.",
				10.1, 2, newSlice("10.0.1.20"), generateAddresses("10.0.3.%d", 9), 22,
				finding.Evidence{Feature: "new peers", Observed: 9}),
			newTestIncident(finding.Beacon, finding.Medium, "T1071", "10.0.3.7 called 192.0.2.50 every minute for 11 hours.",
				12.4, 11, newSlice("10.0.3.7"), newSlice("192.0.2.50"), 8443,
				finding.Evidence{Feature: "hours in contact", Observed: 11, Baseline: 1}),
			newTestIncident(finding.Anomaly, finding.Low, "", "A burst of unusually long DNS exchanges.",
				3, 0.05, generateAddresses("10.0.5.%d", 3), newSlice("10.0.0.2"), 53,
				finding.Evidence{Feature: "bytes per packet", Observed: 480, Baseline: 74, Unit: table.Bytes}),
		},
	}
	for i, target := range generateAddresses("10.0.0.%d", 2) {
		probing := newTestIncident(finding.Probing, finding.Low, "T1595",
			"1,512 outside addresses probed "+target+"; none got further.",
			0.1*float64(i), 23.5, generateAddresses("2001:db8:85a3::8a2e:370:%d", 10), newSlice(target), 23)
		probing.SourceCount = 1512
		probing.Ports = []uint16{23, 22, 3389, 445, 8080, 5900}
		probing.PortCount = 840
		result.Incidents = append(result.Incidents, probing)
	}
	addCharts(result)
	return result
}

func addCharts(result *incident.Result) {
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range 96 {
		flowCount := 12_000 - 7_000*math.Cos(float64(i-10)/96*2*math.Pi) + 900*rng.NormFloat64()
		result.Traffic = append(result.Traffic, incident.Period{
			Start: baseTime.Add(time.Duration(i) * 15 * time.Minute), Length: 15 * time.Minute, Flows: int64(flowCount),
		})
	}
	addCluster := func(count int, centerX, centerY, stdDev float64, point incident.Point) {
		for range count {
			point.X, point.Y = float32(centerX+2*stdDev*rng.NormFloat64()), float32(centerY+stdDev*rng.NormFloat64())
			result.Map = append(result.Map, point)
		}
	}
	for range 9 {
		addCluster(250, 3*rng.NormFloat64(), rng.NormFloat64(), 0.1+rng.Float64()/3, incident.Point{})
	}
	addCluster(25, 0, 0, 2, incident.Point{Flagged: true})
	for i, inc := range result.Incidents[:5] {
		addCluster(70, 8*math.Cos(float64(i)*1.2), 4*math.Sin(float64(i)*1.2), 0.15, incident.Point{
			Flagged: true, Cluster: i + 1, Incident: inc.ID,
		})
	}
}

// newLargeResult returns a result with count incidents, in descending order of severity.
func newLargeResult(count int) *incident.Result {
	result := newMixedResult()
	result.Incidents = nil
	for i := range count {
		result.Incidents = append(result.Incidents,
			newTestIncident(detect.Kinds()[i%7],
				finding.Critical-finding.Severity(4*math.Sqrt(float64(i)/float64(count))), "T1046",
				fmt.Sprintf("10.1.%d.%d has a summary that is long enough to be truncated on a narrow terminal.", i/250, i%250),
				float64(i*7%230)/10, 0.6, []string{fmt.Sprintf("10.1.%d.%d", i/250, i%250)},
				generateAddresses("10.0.3.%d", 4), uint16(1000+i),
				finding.Evidence{Feature: "ports", Observed: 900, Baseline: 2}))
	}
	return result
}

// newTabularResult returns the result for a table without addresses, timestamps or byte
// counters.
func newTabularResult() *incident.Result {
	return &incident.Result{
		Inputs: []string{"table.csv"}, Files: 1, Records: 22_544, Flows: 22_544, Baseline: "the model kdd.model",
		Flagged: 4_657, FPR: 0.001,
		Limits: []string{"The input has no addresses or times, so no behaviour detector could run."},
		Incidents: []incident.Incident{{
			ID: "0123456789abcdef0123456789abcdef", Kind: finding.Anomaly, Severity: finding.Medium,
			Class: "neptune", Flows: 4_657,
			Summary:  "4,657 rows form a group that the baseline does not have.",
			Evidence: []finding.Evidence{{Feature: "serror_rate", Observed: 1}, {Feature: "offset", Observed: -3, Baseline: 4}},
		}},
	}
}

// newResultWithUserText returns a result with text in every field that can contain user input.
func newResultWithUserText(text string) *incident.Result {
	result := newMixedResult()
	result.Inputs = []string{text}
	result.Baseline = text
	result.Limits = []string{text}
	result.Suppressed[0].Reason = text
	for i := range result.Incidents {
		inc := &result.Incidents[i]
		inc.Summary = text
		inc.Class = text
		inc.Command = text
		inc.Evidence = []finding.Evidence{{Feature: text, Observed: 2, Baseline: 1}}
		inc.Hosts = []incident.Host{
			{Address: inc.Sources[0], Name: text, Asset: flow.Asset{Workload: text, VPC: text, Tags: text}},
		}
	}
	return result
}
