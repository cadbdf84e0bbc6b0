package ingest

import (
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

func TestNamesOfBlockedInputsOutliveTheTTL(t *testing.T) {
	names := new(flow.Names)
	now := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
	id := names.Files.Add("conn.log")
	var expiry NameExpiry
	expiry.ExpireIfDue(names, now, false)
	now = now.Add(3 * nameTTL)
	expiry.Postpone(now)
	expiry.ExpireIfDue(names, now.Add(time.Minute), false)
	if names.Files.Get(id) == "" {
		t.Error("the name expired a minute after its input was blocked")
	}
	expiry.ExpireIfDue(names, now.Add(minRecoveryTime), false)
	if names.Files.Get(id) != "" {
		t.Errorf("the name has not expired %s after the recovery", minRecoveryTime)
	}
}
