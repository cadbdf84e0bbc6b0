package feature

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

const allFlowTraits = flow.HasDuration | flow.HasPorts | flow.HasProto | flow.HasPackets | flow.HasBytes

var nan = float32(math.NaN())

func assertEqual[T any](t *testing.T, actual, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual, cmpopts.EquateNaNs(), cmpopts.EquateApprox(1e-5, 1e-6)); diff != "" {
		t.Errorf("(-expected +actual)\n%s", diff)
	}
}

func assertErrorContains(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}

func newNumericSchema(definitions string, names ...string) *table.Schema {
	schema := &table.Schema{Definitions: definitions}
	for _, name := range names {
		schema.Columns = append(schema.Columns, table.Column{Name: name})
	}
	return schema
}

func newInput(name string, schema *table.Schema, traits flow.Traits, layer flow.Layer) Input {
	input := Input{Name: name}
	input.ObserveBatch(&flow.Batch{Schema: schema, Flows: []flow.Flow{{Traits: traits, Layer: layer}}})
	return input
}

var (
	zeekInput      = newInput("conn.log", nil, allFlowTraits, flow.IPBytes)
	awsInput       = newInput("vpc.log", nil, allFlowTraits|flow.CoarseTime, flow.IPBytes)
	argusInput     = newInput("argus.csv", nil, allFlowTraits, flow.FrameBytes)
	nsgInput       = newInput("nsg.json", nil, flow.HasPorts|flow.HasProto, flow.IPBytes)
	mondayInput    = newInput("monday.csv", newNumericSchema("2018", "a", "b", "c"), allFlowTraits, flow.PayloadBytes)
	tuesdayInput   = newInput("tuesday.csv", newNumericSchema("2018", "c", "d", "a"), allFlowTraits, flow.PayloadBytes)
	meterInput     = newInput("eth0.pcap", newNumericSchema("meter", "a", "b", "c"), allFlowTraits, flow.PayloadBytes)
	tableOnlyInput = newInput("kdd.txt", newNumericSchema("kdd", "x"), 0, 0)
)

func TestChooseSchema(t *testing.T) {
	const counters = "packets sent,packets received,"
	const sizes = "bytes sent,bytes received,bytes per packet sent,bytes per packet received,"
	const kinds = "protocol,outcome,server port"
	for expected, inputs := range map[string][]Input{
		"flow/ip-bytes: duration," + counters + sizes + kinds:      {zeekInput, {Name: "empty"}},
		"flow/ip-bytes: " + counters + sizes + kinds:               {zeekInput, awsInput},
		"flow: duration," + counters + kinds:                       {zeekInput, argusInput},
		"flow: " + kinds:                                           {zeekInput, nsgInput},
		"2018: a,c":                                                {mondayInput, tuesdayInput},
		"flow/payload-bytes: duration," + counters + sizes + kinds: {mondayInput, meterInput},
	} {
		schema, err := ChooseSchema(inputs)
		if err != nil {
			t.Fatal(err)
		}
		assertEqual(t, schema.Definitions+": "+strings.Join(schema.Names(), ","), expected)
		for _, input := range inputs {
			assertEqual(t, input.CheckSchema(schema), nil)
		}
	}
	_, err := ChooseSchema([]Input{zeekInput, tableOnlyInput})
	assertErrorContains(t, err, "conn.log", "kdd.txt")
	if _, emptyErr := ChooseSchema(nil); !errors.Is(err, ErrNoFeatures) || !errors.Is(emptyErr, ErrNoFeatures) {
		t.Errorf("errors = %v, %v", err, emptyErr)
	}
}

func TestCheckSchemaErrorNamesCause(t *testing.T) {
	derivedSchema, _ := ChooseSchema([]Input{zeekInput})
	assertErrorContains(t, awsInput.CheckSchema(derivedSchema), "vpc.log", "lacks 1 of", "duration")
	assertErrorContains(t, nsgInput.CheckSchema(derivedSchema), "bytes sent")
	assertErrorContains(t, argusInput.CheckSchema(derivedSchema), "ip bytes", "frame bytes")
	assertErrorContains(t, meterInput.CheckSchema(mondayInput.schema), `"2018"`, `"meter"`, "different things")
	assertErrorContains(t, tuesdayInput.CheckSchema(mondayInput.schema), "columns: b")
	assertErrorContains(t, zeekInput.CheckSchema(mondayInput.schema), "plain flow log")
}

func TestViewDerivesFeatures(t *testing.T) {
	completeFlow := flow.Flow{
		Traits: allFlowTraits, Start: 1e18, End: 1e18 + 25e8, SrcPackets: 4, SrcBytes: 200, Sampling: 10,
		Proto: flow.TCP, SrcPort: 50000, DstPort: 22, Outcome: flow.Unanswered,
	}
	partialFlow := completeFlow
	partialFlow.Traits = flow.HasDuration | flow.CoarseTime | flow.HasPackets
	batch := &flow.Batch{Flows: []flow.Flow{completeFlow, partialFlow}}
	schema, _ := ChooseSchema([]Input{zeekInput})
	view := NewView(schema)
	rows, err := view.ProjectRows(batch)
	assertEqual(t, err, nil)
	const unanswered = 2 // as model files store it
	assertEqual(t, rows, []float32{
		2.5, 40, 0, 2000, 0, 50, 0, 6, unanswered, 22,
		nan, 40, 0, nan, nan, nan, nan, nan, unanswered, nan,
	})
	for column, expected := range map[int]string{protocolColumn: "tcp", outcomeColumn: "unanswered", serverPortColumn: "22"} {
		name, _ := CategoryName(schema, column, rows[column], nil)
		assertEqual(t, name, expected)
	}
	assertEqual(t, testing.AllocsPerRun(10, func() { _, _ = view.ProjectRows(batch) }), 0)

	rows, _ = NewView(&table.Schema{
		Definitions: "flow",
		Columns:     []table.Column{schema.Columns[outcomeColumn], schema.Columns[durationColumn]},
	}).ProjectRows(batch)
	assertEqual(t, rows, []float32{unanswered, 2.5, unanswered, nan})

	batch.Flows[0].Layer = flow.FrameBytes
	_, err = view.ProjectRows(batch)
	assertErrorContains(t, err, "frame bytes")
}

func TestViewRemapsColumnsPerBatch(t *testing.T) {
	view := NewView(newNumericSchema("2018", "a", "c"))
	batch := &flow.Batch{Flows: make([]flow.Flow, 2), Values: []float32{1, 2, 3, 4, 5, 6}}
	for _, step := range []struct {
		schema   *table.Schema
		expected []float32
	}{
		{mondayInput.schema, []float32{1, 3, 4, 6}},
		{meterInput.schema, nil},
		{nil, nil},
		{tuesdayInput.schema, []float32{3, 1, 6, 4}},
	} {
		batch.Schema = step.schema
		rows, err := view.ProjectRows(batch)
		assertEqual(t, rows, step.expected)
		assertEqual(t, err != nil, step.expected == nil)
	}
}
