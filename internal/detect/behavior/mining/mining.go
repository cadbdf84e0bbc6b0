// Package mining detects internal hosts that work for a cryptocurrency mining pool.
package mining

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/channel"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Kind is the kind of the detector's incidents.
const Kind finding.Kind = "cryptomining"

const (
	poolPortPoints = 2
	stratumPoints  = 2

	reasonPool = "pool-connection"

	messageTemplate = `{{host .Client}}{{otherSources .ClientCount}} exchanged small messages with {{with .Name}}{{.}} at {{end}}{{host .Server}} on {{service .Service}}{{elapsed "for" .Span}}, ` +
		`as a miner does with its pool.`
)

// Define returns the detector's definition.
func Define() behavior.Definition {
	return behavior.Definition{
		Kind:              Kind,
		Reasons:           []behavior.Reason{{Code: reasonPool, Technique: "T1496", Message: messageTemplate}},
		RequiredFields:    flow.HasAddrs | flow.HasTime | flow.HasDstPort | flow.HasBytes,
		Precedence:        550,
		BaselinePolicy:    behavior.LearnIfMinor,
		NeedsOtherWindows: true,
		Stage:             "resource-abuse",
		IsObjective:       true,
		SignatureID:       1_950_011,
		Classification:    "Crypto Currency Mining Activity Detected",
		Guidance:          guidance,
		New:               func() behavior.Detector { return behavior.Stateless(evaluate) },
	}
}

// evaluate applies no discount for whole workloads, because a poisoned image mines on all of its hosts.
func evaluate(evaluation *behavior.Evaluation) []behavior.Finding {
	scorer := channel.NewScorer(evaluation)
	var miners []*channel.Channel
	for _, r := range scorer.Relationships {
		if r.Server.Internal || r.Service.Proto != flow.TCP || !behavior.HasRole(r.Service, behavior.Mining) || !channel.IsCandidate(r) {
			continue
		}
		resemblance := measureStratumResemblance(r)
		if resemblance < 0.5 {
			continue
		}
		candidate := channel.New(r)
		scorer.AddDestination(candidate)
		candidate.Score.Add("port of mining pools", poolPortPoints)
		candidate.Score.Add("steady exchange of jobs and shares", stratumPoints*resemblance)
		if candidate.Score.Severity() != 0 {
			miners = append(miners, candidate)
		}
	}
	return behavior.Map(channel.Group(miners), func(group []*channel.Channel) behavior.Finding {
		foundFinding, _ := scorer.BuildFinding(evaluation.Network, group)
		foundFinding.Reason = reasonPool
		return foundFinding
	})
}

// measureStratumResemblance returns 1 for the traffic of the Stratum protocol: a
// lasting connection with a job and a share of a few hundred bytes every few seconds or minutes.
func measureStratumResemblance(r *relation.Relationship) float64 {
	if r.OpenSeconds == 0 || r.SentBytes == 0 || r.ReceivedBytes == 0 {
		return 0
	}
	isLasting := behavior.Ramp(r.MeasureOpenRatio(), 0.2, 0.5)
	isSlow := behavior.LogRamp(r.Bytes()/float64(r.OpenSeconds), 10_000, 2000)
	isBalanced := behavior.LogRamp(max(r.SentBytes/r.ReceivedBytes, r.ReceivedBytes/r.SentBytes), 8, 4)
	return isLasting * isSlow * isBalanced
}
