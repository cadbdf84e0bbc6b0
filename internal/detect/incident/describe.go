package incident

import (
	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/message"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// evidenceDigits is the number of significant digits of a measurement that is not a total.
const evidenceDigits = 4

// describe sets the summary and the evidence of in, so that they agree with its counts and times.
func (acc *accumulator) describe(in *Incident) {
	totals := listTotals(in)
	in.Summary = message.Restate(acc.Summary, acc.Quotes, totals)
	in.Evidence = []finding.Evidence{}
	for _, evidence := range acc.Evidence {
		evidence.Observed = textfmt.RoundSignificant(evidence.Observed, evidenceDigits)
		evidence.Baseline = textfmt.RoundSignificant(evidence.Baseline, evidenceDigits)
		total, isKnown := totals[evidence.Total]
		if isKnown {
			evidence.Observed = total
		}
		evidence.Total = 0
		in.Evidence = append(in.Evidence, evidence)
	}
}

func listTotals(in *Incident) message.Totals {
	totals := message.Totals{
		finding.FlowCount:   float64(in.Flows),
		finding.SourceCount: float64(in.SourceCount),
		finding.TargetCount: float64(in.TargetCount),
		finding.PortCount:   float64(in.PortCount),
	}
	if !in.FirstSeen.IsZero() {
		totals[finding.Duration] = float64(max(1, in.LastSeen.Unix()-in.FirstSeen.Unix()))
	}
	if in.Bytes != nil {
		totals[finding.ByteCount] = float64(*in.Bytes)
	}
	return totals
}
