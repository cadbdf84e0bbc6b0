package pipeline_test

import (
	"bytes"
	"reflect"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
)

func TestClonedDetectorIsIndependent(t *testing.T) {
	var log bytes.Buffer
	scenario, err := simulate.New(t.Context(), simulate.Settings{Seed: 1, HostCount: 25, Duration: 24 * time.Hour, Attacks: "all"})
	if err != nil || scenario.Write(t.Context(), &log, simulate.OutputOptions{Format: simulate.Zeek}) != nil {
		t.Fatal("no simulation", err)
	}
	settings := detect.Options{Names: new(flow.Names)}
	reference := detect.NewEngine(settings)
	forkedEngine := detect.NewEngine(settings)
	in := pipeline.Input{Paths: []string{"-"}, Options: source.Options{Stdin: &log}}
	err = pipeline.DigestInput(t.Context(), in, settings.Names, pipeline.DigestOptions{}, func(d *digest.Digest) error {
		reference.Observe(d.Summary)
		// Whatever the two still shared would count this window twice.
		originalEngine := forkedEngine
		forkedEngine = originalEngine.Clone()
		originalEngine.Observe(d.Summary)
		forkedEngine.Observe(d.Summary)
		return nil
	})
	actual := forkedEngine.Evaluate().Findings
	expected := reference.Evaluate().Findings
	if err != nil || len(expected) < 6 || !reflect.DeepEqual(actual, expected) {
		t.Errorf("%v\ngot  %+v\nwant %+v", err, actual, expected)
	}
}
