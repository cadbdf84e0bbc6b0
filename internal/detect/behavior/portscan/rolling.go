package portscan

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
)

// binCount is the number of bins in a window.
const binCount = 12

// hourBins holds the amounts of one window.
type hourBins [binCount]float32

func (b *hourBins) addEdge(edge *behavior.Edge) {
	b[int(edge.FirstStart)*binCount/summary.WindowSeconds] += float32(edge.Weight())
}

// rollingHour measures the largest amount in any 60 minutes, wherever the windows begin.
type rollingHour struct {
	Peak float64
	// Previous holds the bins of the window that starts at PreviousStart.
	Previous      hourBins
	PreviousStart int64
}

func (r *rollingHour) addWindow(window *behavior.Window, bins *hourBins) {
	if window.Start != r.PreviousStart+int64(summary.WindowSeconds) {
		r.Previous = hourBins{}
	}
	var sum float32
	for _, amount := range r.Previous {
		sum += amount
	}
	for i, amount := range bins {
		sum += amount - r.Previous[i]
		r.Peak = max(r.Peak, float64(sum))
	}
	r.Previous = *bins
	r.PreviousStart = window.Start
}
