package message_test

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/message"
	"github.com/flowsieve/flowsieve/internal/finding"
)

func TestRestateReplacesEstimatesWithTotals(t *testing.T) {
	const text = `web-13{{otherSources 1.0}} made {{flows 100.0 "attempt"}} on {{ports 3.0}} of {{targetCount 1.0 "address"}}{{elapsed "in" .}}.`
	span := behavior.Span{FirstWindow: 1, FirstStart: 3600, End: 3600 + 33_360}
	summary, quotes, err := message.NewRenderer(nil).Render(text, span)
	if err != nil {
		t.Fatal(err)
	}
	for expected, totals := range map[string]message.Totals{
		"web-13 made 100 attempts on 3 ports of 1 address in 9.27 h.":               nil,
		"web-13 made 100 attempts (1,200 flows) on 3 ports of 1 address in 9.27 h.": {finding.FlowCount: 1200},
		"web-13 and 2 other hosts made 102 attempts on 1 port of 2 addresses in 30 s.": {
			finding.SourceCount: 3, finding.FlowCount: 102, finding.PortCount: 1, finding.TargetCount: 2, finding.Duration: 30,
		},
	} {
		actual := message.Restate(summary, quotes, totals)
		if actual != expected {
			t.Errorf("actual %q, expected %q", actual, expected)
		}
	}
}
