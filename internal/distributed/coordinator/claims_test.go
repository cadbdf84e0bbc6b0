package coordinator

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
	"github.com/flowsieve/flowsieve/internal/distributed/transport"
)

func TestFirstClaimOfAWorkItemStandsAcrossRestarts(t *testing.T) {
	dataDirectory := t.TempDir()
	registry := must(transport.OpenSensorRegistry(dataDirectory))
	must(registry.Add("a", true))
	must(registry.Add("b", true))
	service := newFakeService()
	service.appliedCheckpoints[itemKeyPrefix+"item"] = []byte("pending")
	options := Options{DataDirectory: dataDirectory, Service: service, Log: slog.New(slog.DiscardHandler)}
	result := &protocol.Payload{ItemID: "item", HasClaim: true}
	claim := &protocol.Payload{Claim: &protocol.Claim{ItemID: "item", FileHashes: []uint64{7, 9}}}
	var coordinator *Coordinator
	for _, step := range []struct {
		sensor  string
		payload *protocol.Payload
	}{{"a", result}, {"b", result}, {"b", claim}, {"b", claim}, {"a", claim}, {"a", result}} { // b's claim is delivered twice
		if err := service.Sync(t.Context()); err != nil {
			t.Fatal(err)
		}
		coordinator = must(Open(t.Context(), Settings{ListenAddress: "127.0.0.1:0"}, options))
		err := coordinator.applyMessage(t.Context(), &transport.Message{Sensor: step.sensor, Series: 1, Number: 1, Body: protocol.Encode(step.payload)})
		coordinator.Close()
		if err != nil {
			t.Fatal(err)
		}
	}
	if a, b := coordinator.ListDuplicateFiles("a"), coordinator.ListDuplicateFiles("b"); !slices.Equal(a, []uint64{7, 9}) || len(b) > 0 {
		t.Errorf("the duplicate files are %v for a and %v for b, expected both for a and none for b", a, b)
	}
}
