package exfiltration

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Evaluate reports the uploads of one sender as one finding, and separates low from serious ones.
func (d *detector) Evaluate(evaluation *behavior.Evaluation) []behavior.Finding {
	scorer := newScorer(evaluation, d.Uploads.Candidates)
	scores := make(map[*upload]finding.Score)
	var unusualUploads []*upload
	for _, candidate := range d.Uploads.ListReportable() {
		score := scorer.scoreUpload(candidate)
		if score.Severity() != 0 {
			scores[candidate] = score
			unusualUploads = append(unusualUploads, candidate)
		}
	}
	getTotal := func(candidate *upload) float64 { return new(scores[candidate]).Total() }
	groups := behavior.GroupCandidates(unusualUploads, behavior.DefaultIdleHours, func(candidate *upload) []uint64 {
		return []uint64{candidate.Key.SenderID + uint64(behavior.Indicator(getTotal(candidate) >= finding.MediumScore))}
	})
	return behavior.Map(groups, func(group []*upload) behavior.Finding {
		return d.buildFinding(group, scores[behavior.MaxBy(group, getTotal)])
	})
}

func (d *detector) buildFinding(group []*upload, score finding.Score) behavior.Finding {
	largestUpload := behavior.MaxBy(group, (*upload).relativeSize)
	foundFinding := behavior.Finding{
		Reason:          reasonAddress,
		Score:           score,
		PrimaryHost:     largestUpload.Sender.Host,
		Variant:         group[0].Receiver.Host.Addr.String(),
		InternalSources: []flow.Host{largestUpload.Sender.Host},
		Evidence:        []finding.Evidence{behavior.NewEvidence("outbound bytes per hour", largestUpload.SentBytes.Peak, d.BytesPerHour.Value(), table.Bytes)},
	}
	if largestUpload.Receiver.HasWorkload {
		foundFinding.Reason = reasonService
	}
	var totalBytes float64
	var receivers behavior.DistinctCounter
	for _, candidate := range group {
		foundFinding.Span.Extend(&candidate.Span)
		totalBytes += candidate.SentBytes.Total
		for _, key := range candidate.EdgeKeys {
			foundFinding.Rules = append(foundFinding.Rules, candidate.NewRule(key.Client, key.Server).WithService(key.Service))
			receivers.Add(summary.HashHost(key.Client) + summary.HashHost(key.Server))
		}
	}
	foundFinding.Tentative = totalBytes < bulkBytes
	foundFinding.Details = details{
		Sender: largestUpload.Sender, Receiver: largestUpload.Receiver, ReceiverCount: receivers.Count(), Inbound: largestUpload.Inbound,
		Bytes: totalBytes, Service: largestUpload.EdgeKeys[0].Service, Span: foundFinding.Span, ResemblesJob: score.HasDiscount(),
	}
	return foundFinding
}
