package detect_test

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/detect"
)

func BenchmarkRun(b *testing.B) {
	traffic := newTrafficBuilder()
	traffic.addBackground(400, day)
	flows := newSpool(b, traffic.flows)
	for b.Loop() {
		runDetectors(b, flows, detect.Options{WorkerCount: 1})
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(traffic.flows)), "ns/flow")
}
