package dnstunnel

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// The host names of a large web site total about minPayloadBytes. fullPayloadBytes is a document
	// or a shell session, and more than any list of host names that one client uses.
	minPayloadBytes, fullPayloadBytes = 1_000, 100_000
	// A channel needs a new name for each message, to get past caches.
	minNameCount = 10
	// Most host names are shorter than typicalLength. An encoder fills a label of 63 characters.
	typicalLength, encodedLength = 20, 60
	// A host name is queried again whenever its TTL expires. A message is queried once or, with both
	// A and AAAA, twice.
	repeatedRatio, uniqueRatio = 0.15, 0.5
	// A client resolves a host name in order to connect to it.
	unconnectedRatio, connectedRatio = 0.02, 0.5
	// An agent runs on much of a fleet.
	minorityShare, majorityShare = 0.2, 0.5

	// Volume alone stays below medium, and so do all other signals together.
	payloadPoints = 7
	lengthPoints  = 3
	uniquePoints  = 2
	rarityPoints  = 2

	connectionDiscount = 8
	agentDiscount      = 8
)

// measureUniqueness returns the number of distinct names per query.
func (t *tunnel) measureUniqueness() float64 {
	return min(1, t.Subdomains.EstimateCount()/max(1, t.QueryCount))
}

// estimatePayloadBytes counts each distinct name and its response once, because a repeated query,
// such as a mail server's for a DKIM key, carries nothing new.
func (t *tunnel) estimatePayloadBytes() float64 {
	return t.Subdomains.EstimateBytes() + t.DataBytes*t.measureUniqueness()
}

func (d *detector) Evaluate(evaluation *behavior.Evaluation) []behavior.Finding {
	computeTotal := func(candidate *tunnel) float64 {
		score := d.computeScore(evaluation, candidate)
		return score.Total()
	}
	tunnels := behavior.Filter(d.Tunnels.ListReportable(), func(candidate *tunnel) bool {
		return candidate.Subdomains.EstimateCount() >= minNameCount && computeTotal(candidate) >= finding.LowScore
	})
	listKeys := func(candidate *tunnel) []uint64 { return []uint64{candidate.domainHash()} }
	var findings []behavior.Finding
	for _, group := range behavior.GroupCandidates(tunnels, behavior.DefaultIdleHours, listKeys) {
		origins := behavior.RemoveForwarders(group)
		findings = append(findings, d.buildFinding(origins, d.computeScore(evaluation, behavior.MaxBy(group, computeTotal))))
	}
	return findings
}

func (d *detector) computeScore(evaluation *behavior.Evaluation, candidate *tunnel) (score finding.Score) {
	score.Add("data in names and responses", payloadPoints*behavior.LogRamp(candidate.estimatePayloadBytes(), minPayloadBytes, fullPayloadBytes))
	score.Add("long names", lengthPoints*behavior.Ramp(candidate.Subdomains.MeanLength(), typicalLength, encodedLength))
	score.Add("names are not repeated", uniquePoints*behavior.Ramp(candidate.measureUniqueness(), repeatedRatio, uniqueRatio))
	score.Add("no ordinary use of the domain", rarityPoints*behavior.Indicator(!candidate.HasOrdinaryClients))
	connectionsPerName := candidate.ConnectionCount / max(1, candidate.Subdomains.EstimateCount())
	score.Add("hosts connect to the domain", -connectionDiscount*behavior.LogRamp(connectionsPerName, unconnectedRatio, connectedRatio))
	if d.predatesInput(evaluation, candidate) {
		score.Discount("most hosts have always done the same", agentDiscount*behavior.Ramp(candidate.ClientShare, minorityShare, majorityShare))
	}
	return score
}

// predatesInput reports whether several clients used the domain in the supplied baseline or, without
// one, from the start of the input.
func (d *detector) predatesInput(evaluation *behavior.Evaluation, candidate *tunnel) bool {
	key := sharedDomains.Key(candidate.domainHash(), 0)
	if evaluation.Supplied.HourCount() > 0 {
		return evaluation.Supplied.Lookup(key).HourCount > 0
	}
	return int64(evaluation.Observed.Lookup(key).FirstWindow) <= int64(d.FirstWindow)+1 // the first window may be partial
}

// buildFinding takes the tunnels of one domain, in time order.
func (d *detector) buildFinding(tunnels []*tunnel, score finding.Score) behavior.Finding {
	total := tunnel{Domain: tunnels[0].Domain}
	foundFinding := behavior.Finding{Reason: reasonEncodedNames, Score: score, Variant: total.Domain}
	for _, member := range tunnels {
		foundFinding.AddQuerier(&member.Querier, member.Domain)
		total.Subdomains.Merge(member.Subdomains)
		total.QueryCount += member.QueryCount
		total.DataBytes += member.DataBytes
	}
	foundFinding.Details = details{
		Client:       tunnels[0].Client,
		ClientCount:  float64(len(tunnels)),
		NameCount:    min(total.Subdomains.EstimateCount(), total.QueryCount),
		PayloadBytes: total.estimatePayloadBytes(),
		Domain:       total.Domain,
		Span:         foundFinding.Span,
	}
	foundFinding.Evidence = []finding.Evidence{
		behavior.NewEvidence("mean subdomain length", total.Subdomains.MeanLength(), d.SubdomainLength.Value(), table.Bytes),
	}
	return foundFinding
}
