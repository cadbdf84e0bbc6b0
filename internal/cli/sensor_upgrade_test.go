package cli_test

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

// TestReleasedSpoolIsDelivered uses a spool of store format 1, written by a
// disconnected sensor that had read all of logs/flows.log. Never replace the fixture; add another.
func TestReleasedSpoolIsDelivered(t *testing.T) {
	const recordCount, flowCount = 12436, 3874
	coordinatorDir, address := t.TempDir(), findFreeAddress(t)
	coordinator := startServe(t, coordinatorDir, "--nats-listen", address)
	coordinator.waitForURL()
	fixture := registerSensors(t, coordinatorDir, 1)[0]
	decompressFile(t, "testdata/spool-1.db.gz", filepath.Join(fixture.dataDir, "sensor-edge-0", store.FileName))
	decompressFile(t, "testdata/spool-1-input.log.gz", filepath.Join(fixture.dataDir, "logs", "flows.log"))

	t.Chdir(fixture.dataDir) // the stored checkpoint names the relative path
	mustRunCommand(t, "sensor", "--nats", address, "--credentials", fixture.credentialsPath, "--data", ".",
		"--watch", "logs", "--once")

	health := coordinator.waitForRecords(recordCount)
	if health.Records != recordCount || health.Flows != flowCount {
		t.Errorf("%d records and %d flows, expected %d and %d", health.Records, health.Flows, recordCount, flowCount)
	}
	const expected = "port-scan medium [79.43.206.34] > [10.119.0.251]"
	if actual := coordinator.describeIncidents(); !slices.Contains(actual, expected) {
		t.Errorf("incidents %q, expected %q among them", actual, expected)
	}
}

func decompressFile(t *testing.T, sourcePath, targetPath string) {
	t.Helper()
	file, err := os.Open(sourcePath)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	reader, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	content, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(filepath.Dir(targetPath), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(targetPath, content, 0o600); err != nil {
		t.Fatal(err)
	}
}
