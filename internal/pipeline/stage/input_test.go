package stage

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

func TestCheckWindowCountRejectsTooManyWindows(t *testing.T) {
	r := NewRun()
	defer r.Close()
	flows := spool.NewFlows(r.Store)
	for hour := range flow.Window(maxWindowCount + 1) {
		if hour == maxWindowCount && CheckWindowCount(flows) != nil {
			t.Error("the limit itself was refused")
		}
		if err := flows.Add(&flow.Batch{Flows: []flow.Flow{{Traits: flow.HasTime, Start: hour.Start()}}}); err != nil {
			t.Fatal(err)
		}
	}
	if CheckWindowCount(flows) == nil {
		t.Error("an hour over the limit was accepted")
	}
}
