package notify

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/sequence"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func TestSequenceContinuesThePagerAlertOfItsFirstIncident(t *testing.T) {
	membership := incident.Membership{Sequence: "first"}
	members := []incident.Incident{
		{ID: "first", Kind: finding.Sweep, Severity: finding.Critical, Membership: membership},
		{ID: "second", Kind: finding.Beacon, Severity: finding.Medium, Membership: membership},
	}
	subject := &store.Sequence{Sequence: *sequence.List(members)[0]}
	now := time.Now()
	for i, test := range []struct {
		event          Event
		expectedAction string
	}{
		{NewIncidentEvent(IncidentOpened, &members[0], now), "trigger"},
		{NewSequenceEvent(SequenceOpened, subject, &members[1], now), "trigger"},
		{NewSequenceEvent(SequenceClosed, subject, &members[1], now), "resolve"},
	} {
		body, err := newPagerDutyEncoder("key")(&test.event, Options{})
		if err != nil {
			t.Fatal(err)
		}
		var request pagerDutyEvent
		err = json.Unmarshal(body, &request)
		if err != nil || request.DedupKey != "flowsieve-first" || request.Action != test.expectedAction || test.event.severity() != finding.Critical {
			t.Errorf("event %d: request %s and error %v, expected a critical %s of flowsieve-first", i, body, err, test.expectedAction)
		}
	}
}
