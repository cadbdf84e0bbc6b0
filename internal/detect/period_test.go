package detect

import (
	"maps"
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// fakeSource is a [WindowSource] whose flows all last for duration.
type fakeSource struct {
	flowCounts map[flow.Window]int64
	duration   flow.Window
}

func (s fakeSource) Windows() []flow.Window { return slices.Sorted(maps.Keys(s.flowCounts)) }

func (s fakeSource) CountFlows(window flow.Window) (int64, error) { return s.flowCounts[window], nil }

func (s fakeSource) FindLatestEnd(window flow.Window) (int64, error) {
	return (window + s.duration).Start(), nil
}

// Each case adds windows to a day of 1,000 flows an hour that starts at window 0.
func TestFindPeriod(t *testing.T) {
	type counts = map[flow.Window]int64
	for name, test := range map[string]struct {
		source           fakeSource
		expectedMisdated []flow.Window
	}{
		"wrong year":           {fakeSource{flowCounts: counts{-200_000: 1, flow.UntimedWindow: 1}}, []flow.Window{-200_000}},
		"wrong time zone":      {fakeSource{flowCounts: counts{-5: 3, 30: 3}}, []flow.Window{-5, 30}},
		"months ahead":         {fakeSource{flowCounts: counts{2000: 2, 2001: 2, 3000: 300}}, []flow.Window{2000, 2001, 3000}},
		"adjacent":             {fakeSource{flowCounts: counts{-1: 1, 24: 1}}, nil},
		"resumed after outage": {fakeSource{flowCounts: counts{2000: 600, 2001: 600}}, nil},
		"between two periods":  {fakeSource{flowCounts: counts{100: 1, 200: 5000}}, nil},
		"during a flood":       {fakeSource{flowCounts: counts{3: 1e7, 30: 900}}, nil},
		"long connection":      {fakeSource{flowCounts: counts{-30: 1, -10: 1, -5: 1}, duration: 10}, []flow.Window{-30}},
		"wrong start only":     {fakeSource{flowCounts: counts{-1200: 1}, duration: 1200}, []flow.Window{-1200}},
	} {
		for window := range flow.Window(24) {
			test.source.flowCounts[window] += 1000
		}
		period, err := FindPeriod(test.source)
		_, misdated := period.Split(test.source.Windows())
		if actual := slices.Concat(misdated[:]...); err != nil || !slices.Equal(actual, test.expectedMisdated) {
			t.Errorf("%s: misdated windows %v, error %v, expected %v", name, actual, err, test.expectedMisdated)
		}
	}
}
