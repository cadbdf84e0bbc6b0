package cli_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/cli"
)

func TestServeReloadsFilesAndKeepsLastGoodVersion(t *testing.T) {
	t.Parallel()
	logDir := t.TempDir()
	rulesPath := filepath.Join(t.TempDir(), "rules.yaml")
	inventoryPath := filepath.Join(t.TempDir(), "hosts.csv")
	modifiedTime := time.Now().Add(-time.Hour) // a file is reloaded only after a debounce time
	writeFile := func(path, text string) {
		modifiedTime = modifiedTime.Add(time.Second)
		if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, modifiedTime, modifiedTime)); err != nil {
			t.Fatal(err)
		}
	}
	writeFile(rulesPath, "- {reason: audit, source: 10.0.0.6}")
	writeFile(inventoryPath, "address,name\n10.0.0.6,before\n")
	writeFile(filepath.Join(logDir, "conn.log"), string(generateProbeLog("10.0.0.6", func(i int) (string, int) { return "10.0.9.9", 1 + i })))
	dataDir := t.TempDir()
	process := startServe(t, dataDir, "--watch", logDir, "--suppress", rulesPath, "--inventory", inventoryPath)
	process.waitForRecords(400)

	writeFile(rulesPath, "- {reason: audit, sorce: 10.0.0.7}")
	writeFile(inventoryPath, "address,name\n10.0.0.6,after\n")
	process.waitUntil("the invalid file is reported", func() bool {
		return strings.Contains(strings.Join(process.fetchHealth().Problems, ""), `rules.yaml: line 1: unknown key "sorce"`)
	})
	if visible := process.fetchIncidents(); len(visible) != 0 {
		t.Errorf("the previous rules no longer apply: %+v", visible)
	}
	writeFile(rulesPath, "- {reason: audit, source: 10.0.0.7}")
	process.waitUntil("the incident is visible with the new name", func() bool {
		visible := process.fetchIncidents()
		return len(visible) == 1 && visible[0].Hosts[0].Name == "after" && len(process.fetchHealth().Problems) == 0
	})

	restoredDir := t.TempDir()
	backupPath := filepath.Join(restoredDir, "flowsieve.db")
	var stderr strings.Builder
	if status := cli.Main([]string{"backup", "--data", dataDir, "-o", backupPath}, nil, &stderr, &stderr); status != 0 {
		t.Fatalf("backup exited with %d: %s", status, &stderr)
	}
	if info, err := os.Stat(backupPath); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("backup file: %v, %v", info, err)
	}
	if restoredIncidents := startServe(t, restoredDir).fetchIncidents(); len(restoredIncidents) != 1 {
		t.Errorf("incidents in the backup: %+v", restoredIncidents)
	}
}

func TestReportAndEvidenceArePrivate(t *testing.T) {
	t.Parallel()
	reportPath := filepath.Join(t.TempDir(), "report.html")
	evidencePath := filepath.Join(t.TempDir(), "evidence.csv")
	log := bytes.NewReader(generateProbeLog("10.0.0.6", func(i int) (string, int) { return "10.0.9.9", 1 + i }))
	cli.Main([]string{"scan", "-", "--report", reportPath, "--evidence", evidencePath}, log, io.Discard, io.Discard)
	for _, path := range []string{reportPath, evidencePath} {
		if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
}

func TestSystemdUnitsRestartAfterPanicAndAllowNotificationFile(t *testing.T) {
	for name, expected := range map[string]string{"flowsieve": "LogsDirectory=flowsieve", "flowsieve-sensor": "Restart=always"} {
		unit, err := os.ReadFile("../../deploy/" + name + ".service")
		if err != nil || !bytes.Contains(unit, []byte(expected)) || bytes.Contains(unit, []byte("RestartPreventExitStatus")) {
			t.Errorf("%s: %v\n%s", name, err, unit)
		}
	}
}
