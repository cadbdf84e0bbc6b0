package modeltest

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Service is a profile for generating synthetic flows.
type Service struct {
	Label   string
	Port    uint16
	Proto   flow.Proto
	Outcome flow.Outcome
	// BytesSent and BytesReceived are median byte counts, and LogDeviation is the standard deviation
	// of their logarithms.
	BytesSent, BytesReceived, LogDeviation float64
}

// The benign services of [Traffic.AddBenign], and two attacks.
var (
	Web         = Service{"normal", 443, flow.TCP, flow.Answered, 2_000, 40_000, 1}
	DNS         = Service{"normal", 53, flow.UDP, flow.Answered, 70, 150, 0.3}
	Database    = Service{"normal", 5432, flow.TCP, flow.Answered, 900, 5_000, 0.8}
	SSH         = Service{"normal", 22, flow.TCP, flow.Answered, 20_000, 90_000, 1.5}
	HealthCheck = Service{"normal", 8080, flow.TCP, flow.Answered, 400, 500, 0.02}

	BruteForce = Service{"brute-force", 22, flow.TCP, flow.Answered, 2_100, 3_300, 0.03}
	PortProbe  = Service{"port-probe", 23, flow.TCP, flow.Unanswered, 60, 0, 0}
)

// Traffic generates labelled synthetic flows.
type Traffic struct {
	random *rand.Rand
	batch  flow.Batch
	names  flow.Names
}

// NewTraffic returns a generator with no flows.
func NewTraffic(seed uint64) *Traffic { return &Traffic{random: rand.New(rand.NewPCG(seed, 1))} }

// AddFlows adds flowCount flows of service to window, which may be [flow.Timeless].
func (t *Traffic) AddFlows(window flow.Window, service Service, flowCount int) *Traffic {
	sampleLogNormal := func(median float64) uint64 {
		return uint64(median * math.Exp(service.LogDeviation*t.random.NormFloat64()))
	}
	for range flowCount {
		record := flow.Flow{
			Traits:  flow.HasDuration | flow.HasDstPort | flow.HasProto | flow.HasPackets | flow.HasBytes,
			DstPort: service.Port, Proto: service.Proto, Outcome: service.Outcome,
			SrcBytes: sampleLogNormal(service.BytesSent), DstBytes: sampleLogNormal(service.BytesReceived),
		}
		if window != flow.UntimedWindow {
			record.Traits, record.Start = record.Traits|flow.HasTime, window.Start()
		}
		record.End = record.Start + int64(sampleLogNormal(service.BytesReceived*1e5))
		record.SrcPackets = (record.SrcBytes + 299) / 300
		record.DstPackets = (record.DstBytes + 999) / 1000
		t.batch.Flows = append(t.batch.Flows, record)
		t.batch.Labels = append(t.batch.Labels, t.names.Labels.Add(service.Label))
	}
	return t
}

// AddBenign adds about flowCount flows of the benign services.
func (t *Traffic) AddBenign(window flow.Window, flowCount int) *Traffic {
	return t.AddFlows(window, Web, flowCount/2).AddFlows(window, DNS, flowCount*3/10).AddFlows(window, Database, flowCount/10).
		AddFlows(window, HealthCheck, flowCount*2/25).AddFlows(window, SSH, flowCount/50)
}

// Table returns the flows' derived features.
func (t *Traffic) Table(tb testing.TB) *table.Table {
	tb.Helper()
	var input feature.Input
	input.ObserveBatch(&t.batch)
	joinedTable, err := joinBatches([]flow.Batch{t.batch}, []feature.Input{input}, &t.names)
	requireNoError(tb, err)
	return joinedTable
}
