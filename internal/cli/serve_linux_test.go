package cli_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

// RLIMIT_FSIZE simulates a full disk without requiring privileges.
func TestFullDiskLosesNoRecordsAndIsReportedInHealth(t *testing.T) {
	t.Parallel()
	chunks, recordCount := splitLog(mustRunCommand(t, "simulate", "--format", "zeek", "--hosts", "25",
		"--duration", "4h", "--attacks", "sweep,brute-force"), 2)
	_, firstChunkRecordCount := splitLog(chunks[0], 1)
	dir := t.TempDir()
	process := startServe(t, t.TempDir(), "--watch", dir)
	setFileSizeLimit := func(byteCount uint64) {
		if err := unix.Prlimit(process.command.Process.Pid, unix.RLIMIT_FSIZE,
			&unix.Rlimit{Cur: byteCount, Max: unix.RLIM_INFINITY}, nil); err != nil {
			t.Skip(err)
		}
	}
	writeLogChunk(t, dir, 0, chunks[0])
	process.waitForRecords(firstChunkRecordCount)

	setFileSizeLimit(4096)
	writeLogChunk(t, dir, 1, chunks[1])
	process.waitUntil("health reports the store error", func() bool { return process.fetchHealth().StoreError != "" })
	if status := process.callAPI(http.MethodGet, "/healthz", "", new(json.RawMessage)); status != http.StatusServiceUnavailable {
		t.Errorf("/healthz status = %d, expected 503", status)
	}
	if health := process.fetchHealth(); health.Records != int64(firstChunkRecordCount) || health.Idle {
		t.Errorf("full disk: health reports %d records, expected %d; idle = %v, expected false",
			health.Records, firstChunkRecordCount, health.Idle)
	}

	setFileSizeLimit(unix.RLIM_INFINITY)
	if health := process.waitForRecords(recordCount); health.Records != int64(recordCount) || health.Flows != int64(recordCount) {
		t.Errorf("%d records and %d flows, expected %d of each", health.Records, health.Flows, recordCount)
	}
	process.waitUntil("health reports no problems", func() bool { return len(process.fetchHealth().Problems) == 0 })
	reference := startServe(t, t.TempDir(), "--watch", dir)
	reference.waitForRecords(recordCount)
	diff := cmp.Diff(toScanIncidents(reference.fetchIncidents()), toScanIncidents(process.fetchIncidents()))
	if diff != "" || len(process.fetchIncidents()) == 0 {
		t.Errorf("incidents are empty or differ from the reference: %s", diff)
	}
}
