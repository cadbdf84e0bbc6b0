package rows

import (
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/cicflow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
	"github.com/flowsieve/flowsieve/internal/testutil/sample"
)

// addCICFeatures adds random CICFlowMeter features to batch. Half of the features are integers.
func addCICFeatures(batch *flow.Batch, definitions string) *flow.Batch {
	rng := rand.New(rand.NewPCG(3, 4))
	batch.Schema = cicflow.NewSchema(definitions)
	for _, flowRecord := range batch.Flows {
		row := make([]float32, cicflow.ColumnCount)
		for i := range row {
			row[i] = float32(rng.IntN(1<<rng.UintN(20))) / float32(1+i%2*6)
		}
		row[cicflow.DstPort] = float32(flowRecord.DstPort)
		row[cicflow.Protocol] = float32(flowRecord.Proto)
		batch.Values = append(batch.Values, row...)
	}
	return batch
}

func TestCICFlowMeterRoundTrip(t *testing.T) {
	for _, definitions := range []string{cicflow.NativeMeter, cicflow.Build2018, cicflow.BuildUpstream} {
		batch, names := generateFlows(50)
		addCICFeatures(batch, definitions)
		batch.Flows[7].Traits &^= flow.HasAddrs | flow.HasSrcPort | flow.HasTime
		batch.Values[cicflow.ByteRate] = float32(math.NaN())
		actual := sourcetest.Read(t, encodeBatches(t, "cicflowmeter", names, batch), source.Options{Formats: registry.All()})
		if actual.Err != nil || !actual.Schema.Equal(batch.Schema) {
			t.Fatalf("%s: %v, %+v", definitions, actual.Err, actual.Schema)
		}
		if diff := cmp.Diff(batch.Values, slices.Concat(actual.Rows...), cmpopts.EquateNaNs()); diff != "" {
			t.Errorf("%s: %v\n%s", definitions, actual.Examples, diff)
		}
		actualFlow, expected := actual.Flows[0], batch.Flows[0]
		if actualFlow.Start != expected.Start || actualFlow.Src != expected.Src ||
			actualFlow.SrcPort != expected.SrcPort || actualFlow.Dst != expected.Dst {
			t.Errorf("%s: flow = %+v, expected %+v", definitions, actualFlow, expected)
		}
	}
}

func TestPublishedCICFlowMeterFilesRoundTrip(t *testing.T) {
	for _, directory := range []string{"data/cic-ids2018", "data/cic-ids2017-corrected"} {
		files, _ := filepath.Glob(filepath.Join(sample.Path(t, directory), "*.csv*"))
		content, err := os.ReadFile(files[0])
		if err != nil {
			t.Fatal(err)
		}
		options := source.Options{Formats: registry.All()}
		expected := sourcetest.Read(t, content, options)
		batch := &flow.Batch{Flows: expected.Flows, Schema: expected.Schema, Values: slices.Concat(expected.Rows...)}
		for _, label := range expected.Labels {
			batch.Labels = append(batch.Labels, expected.Names.Labels.Add(label))
		}
		actual := sourcetest.Read(t, encodeBatches(t, "cicflowmeter", expected.Names, batch), options)
		isEqualOrNaN := func(left, right float32) bool {
			return left == right || math.IsNaN(float64(left)) && math.IsNaN(float64(right))
		}
		if !actual.Schema.Equal(expected.Schema) || !slices.Equal(actual.Labels, expected.Labels) ||
			!slices.EqualFunc(slices.Concat(actual.Rows...), batch.Values, isEqualOrNaN) {
			t.Errorf("%s changed in the round trip: %v, %v", directory, actual.Err, actual.Examples)
		}
	}
}

func TestCICFlowMeterRejectsIncompatibleSchemas(t *testing.T) {
	batch, names := generateFlows(1)
	writer := newCICWriter(io.Discard, names)
	if err := writer.Write(batch); err == nil ||
		!strings.Contains(err.Error(), ".log: the cicflowmeter format requires per-packet statistics") {
		t.Errorf("batch without features: err = %v, expected a missing-statistics error", err)
	}
	if err := writer.Write(addCICFeatures(batch, cicflow.NativeMeter)); err != nil {
		t.Error(err)
	}
	batch.Schema = cicflow.NewSchema(cicflow.Build2018)
	if err := writer.Write(batch); err == nil || !strings.Contains(err.Error(), "schema mismatch") {
		t.Errorf("batch with a different schema: err = %v, expected a schema mismatch", err)
	}
}
