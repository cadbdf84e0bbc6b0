package pipeline_test

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/pipeline/training"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
)

var digesterStart = time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)

func failOnError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// simulateHour returns a function that opens one hour of AWS records with attacks.
func simulateHour(t *testing.T) func() pipeline.Input {
	var log bytes.Buffer
	scenario, err := simulate.New(t.Context(), simulate.Settings{Seed: 1, HostCount: 40, Start: digesterStart, Duration: time.Hour, Attacks: "sweep"})
	failOnError(t, err)
	failOnError(t, scenario.Write(t.Context(), &log, simulate.OutputOptions{Format: simulate.AWS, FullFields: true}))
	return func() pipeline.Input {
		return pipeline.Input{Paths: []string{"-"}, Options: source.Options{Stdin: bytes.NewReader(log.Bytes())}}
	}
}

func TestReplacedScoresEqualADigestWithTheModel(t *testing.T) {
	openInput := simulateHour(t)
	trainedModel, err := training.Train(t.Context(), openInput(), pipeline.Network{}, training.Options{Options: model.Options{Seed: 1, Epochs: 2}})
	failOnError(t, err)
	names := new(flow.Names)
	digester := pipeline.NewDigester(names)
	defer digester.Close()
	failOnError(t, pipeline.ReadFlows(t.Context(), openInput(), pipeline.Search{}, names, digester.Add))
	failOnError(t, digester.Assemble(t.Context()))
	window := flow.WindowAt(digesterStart.UnixNano())
	encodeDigest := func(options pipeline.DigestOptions) digest.Stored {
		d, err := digester.BuildDigest(t.Context(), window, options)
		failOnError(t, err)
		data, encodeErr := (&digest.Envelope{Digests: []*digest.Digest{d}}).Encode(names)
		stored, err := digest.ParseStored(data)
		failOnError(t, errors.Join(encodeErr, err))
		return stored
	}
	options := pipeline.DigestOptions{Model: trainedModel, ModelHash: "hash"}
	unscored := encodeDigest(pipeline.DigestOptions{})
	scores, err := digester.BuildScores(t.Context(), window, options)
	failOnError(t, err)
	data, err := unscored.ReplaceScores(scores, names)
	failOnError(t, err)

	actual, actualErr := digest.Decode(data, names)
	expected, expectedErr := encodeDigest(options).Decode(names)
	failOnError(t, errors.Join(actualErr, expectedErr))
	if expected.ScoredCount == 0 || !reflect.DeepEqual(actual.Digests[0], expected) {
		t.Errorf("the digests differ, with %d and %d scored flows", actual.Digests[0].ScoredCount, expected.ScoredCount)
	}
}

func TestContextOmitsFlowsThatAnEarlierDigestCounted(t *testing.T) {
	const traits = flow.HasTime | flow.HasAddrs | flow.HasPorts | flow.HasProto | flow.HasPackets | flow.HasBytes | flow.OneWay
	newRecords := func(port uint16) (request, reply flow.Flow) {
		start := digesterStart.Add(10 * time.Minute).UnixNano()
		request = flow.Flow{Start: start, End: start, Line: 1, SrcPort: port, DstPort: 443, Proto: flow.TCP, Traits: traits}
		request.Src[15] = 1
		request.Dst[15] = 2
		reply = request
		reply.Reverse()
		request.SrcPackets = 5
		reply.SrcPackets = 7
		return request, reply
	}
	oldRequest, lateReply := newRecords(40000)
	request, reply := newRecords(40001)
	digester := pipeline.NewDigester(new(flow.Names))
	defer digester.Close()
	failOnError(t, digester.AddContext(&flow.Batch{Flows: []flow.Flow{oldRequest}}))
	failOnError(t, digester.Add(&flow.Batch{Flows: []flow.Flow{lateReply, request, reply}}))
	var ports []uint16
	digester.OnFlows = func(flows []flow.Flow) error {
		for i := range flows {
			ports = append(ports, flows[i].SrcPort)
		}
		return nil
	}
	_, err := digester.Finish(t.Context(), pipeline.DigestOptions{}, func(*digest.Digest) error { return nil })
	if err != nil || !slices.Equal(ports, []uint16{40001}) {
		t.Errorf("flows from ports %v, expected only 40001: %v", ports, err)
	}
}
