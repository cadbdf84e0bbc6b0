// Package spam detects internal hosts that deliver mail to many servers and are not mail relays.
package spam

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Kind is the kind of the detector's incidents.
const Kind finding.Kind = "spam"

const (
	// An application submits mail to one provider, which has fewer addresses than this.
	minServerCount = 10

	directPoints  = 4
	fanOutPoints  = 5
	newPoints     = 4
	failurePoints = 1

	relayDiscount        = 6
	longStandingDiscount = 1
	adoptionDiscount     = 4

	reasonDirect = "direct-delivery"

	messageTemplate = `{{host .Client}} made {{flows .Outcomes.Opened "mail connection"}} to {{targetCount .ServerCount "external server"}}{{elapsed "in" .Span}}` +
		`{{if .New}}; it had sent no mail before{{end}}.`
)

// details are the values of messageTemplate.
type details struct {
	Client      behavior.Endpoint
	ServerCount float64
	Outcomes    behavior.Outcomes
	Span        behavior.Span
	New         bool
}

// Define returns the detector's definition.
func Define() behavior.Definition {
	return behavior.Definition{
		Kind:              Kind,
		Reasons:           []behavior.Reason{{Code: reasonDirect, Technique: "T1496", Message: messageTemplate}},
		RequiredFields:    flow.HasAddrs | flow.HasTime | flow.HasDstPort,
		Precedence:        560,
		BaselinePolicy:    behavior.LearnIfMinor,
		NeedsOtherWindows: true,
		Stage:             "resource-abuse",
		IsObjective:       true,
		SignatureID:       1_950_012,
		Classification:    "A Network Trojan was detected",
		Guidance:          guidance,
		New:               func() behavior.Detector { return behavior.Stateless(evaluate) },
	}
}

func isMail(r *relation.Relationship) bool {
	return r.Service.Proto == flow.TCP && behavior.HasRole(r.Service, behavior.Mail)
}

func evaluate(evaluation *behavior.Evaluation) []behavior.Finding {
	index := relation.FindIndex(evaluation)
	deliveries := behavior.Filter(index.Relationships, func(r *relation.Relationship) bool { return isMail(r) && !r.Server.Internal })
	byClient := behavior.GroupBy(deliveries, func(r *relation.Relationship) uint64 { return r.Client.ID })
	var findings []behavior.Finding
	for _, r := range deliveries {
		sentRelationships := byClient[r.Client.ID]
		if sentRelationships[0] != r || len(sentRelationships) < minServerCount {
			continue
		}
		foundFinding := buildFinding(index, sentRelationships, deliveries)
		if foundFinding.Score.Severity() != 0 {
			findings = append(findings, foundFinding)
		}
	}
	return findings
}

// buildFinding scores the deliveries that one client sent.
func buildFinding(index *relation.Index, sentRelationships, deliveries []*relation.Relationship) behavior.Finding {
	first := behavior.MaxBy(sentRelationships, func(r *relation.Relationship) float64 { return -float64(r.FirstStart) })
	client := first.Client
	foundFinding := behavior.Finding{Reason: reasonDirect, PrimaryHost: client.Host, InternalSources: []flow.Host{client.Host}}
	novelty := first.Onset.Novelty() * behavior.Indicator(first.Onset.NewService)
	values := details{Client: client, ServerCount: float64(len(sentRelationships)), New: novelty > 0.5}
	for _, r := range sentRelationships {
		foundFinding.Span.Extend(&r.Span)
		foundFinding.Rules = append(foundFinding.Rules, r.NewRule())
		values.Outcomes.Merge(behavior.Outcomes{Opened: r.Calls.Count, Failed: r.Calls.FailedCount})
	}
	values.Span = foundFinding.Span
	foundFinding.Details = values
	foundFinding.Evidence = []finding.Evidence{behavior.NewTotalEvidence("mail servers contacted", finding.TargetCount, values.ServerCount, 0)}

	poolCount := float64(len(behavior.GroupBy(sentRelationships, (*relation.Relationship).PoolID)))
	score := &foundFinding.Score
	score.Add("delivers mail directly", directPoints*behavior.LogRamp(poolCount, 2, minServerCount))
	score.Add("number of mail servers", fanOutPoints*behavior.LogRamp(poolCount, minServerCount/2, 200))
	score.Add("first mail from this host", newPoints*novelty)
	score.Add("servers refuse it", failurePoints*behavior.Ramp(values.Outcomes.Failed/max(1, values.Outcomes.Opened), 0.1, 0.4))
	isRelay := slices.ContainsFunc(index.ListByServer(&client), func(r *relation.Relationship) bool { return isMail(r) && r.Established })
	isApproved := !first.Onset.NewService && first.Onset.ClientHours > 1 || first.Onset.Approved
	score.Add("host is a mail relay", -relayDiscount*behavior.Indicator(isRelay || isApproved))
	score.Discount("whole workloads do the same", adoptionDiscount*index.MeasureAdoption(deliveries)[client.ID]*(1-novelty))
	score.Discount("present since the start of days of data", longStandingDiscount*index.MeasureLongStanding(first, novelty))
	return foundFinding
}
