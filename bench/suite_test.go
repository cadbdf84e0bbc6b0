package main

import (
	"strings"
	"testing"
)

func TestReportComparesMediansWithEachPeer(t *testing.T) {
	var timings []timing
	for tool, rates := range map[string][]float64{productName: {9000, 1, 3000}, "slow": {500}, "fast": {1000, 3000}} {
		for _, rate := range rates {
			timings = append(timings, timing{Task: "sorting", Tool: tool, Rate: rate, Memory: rate * 1e5})
		}
	}
	var out strings.Builder
	if err := printReport(&out, []task{{"sorting", "rows/s", 2}}, timings); err != nil {
		t.Fatal(err)
	}
	const expected = "sorting rows/s 3 k 300 MB fast 2 k 200 MB 1.50× 2× missed slow 500 50 MB 6.00× 2× met"
	if actual := strings.Join(strings.Fields(out.String()), " "); !strings.HasSuffix(actual, expected) {
		t.Errorf("got %q", actual)
	}
	if printReport(&out, []task{{"searching", "rows/s", 2}}, timings) == nil {
		t.Error("a task without timings was reported")
	}
}
