package cli_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/service/notify"
)

const (
	testIndicators = "# test list\n203.0.114[.]9\n45.33.0.0/16\nevil.example.com\n"
	testRules      = `
- {name: telnet, where: dport == 23, severity: critical, technique: T1021}
- {name: burst, where: dport == 25, group_by: src, threshold: {flows: 3, window: 10m}, severity: low}
- {name: new-ssh, where: dport == 22, group_by: [src, dst], first_seen: 2h, severity: medium}
`
)

func (l *namedLogs) addConnection(offset time.Duration, client, server string, port int, state string) {
	replyCount := map[string]int{"SF": 5}[state]
	l.addRecord(&l.conn, offset, client, server, port, fmt.Sprintf(
		`"proto":"tcp","conn_state":%q,"orig_pkts":5,"orig_ip_bytes":500,"resp_pkts":%d,"resp_ip_bytes":%d00`, state, replyCount, replyCount+1))
}

func buildMatchingLogs() *namedLogs {
	logs := new(namedLogs)
	logs.addQuery(0, "10.0.0.6", "www.evil.example.com", "NXDOMAIN", "")
	logs.addQuery(0, "10.0.0.7", "cdn.evil.example.com", "NOERROR", `"93.184.216.34"`)
	logs.addQuery(0, "10.0.0.8", "notevil.example.com", "NXDOMAIN", "")
	logs.addConnection(time.Minute, "10.0.0.7", "93.184.216.34", 443, "SF")
	logs.addConnection(time.Minute, "10.0.0.5", "203.0.114.9", 23, "SF")
	logs.addConnection(time.Minute, "45.33.1.1", "10.0.0.5", 8080, "S0")
	logs.addConnection(time.Minute, "45.33.1.2", "10.0.0.9", 443, "SF")
	logs.addConnection(time.Minute, "10.0.0.5", "10.0.0.9", 22, "SF")
	for i := range time.Duration(3) {
		logs.addConnection(26*time.Minute+i*4*time.Minute, "10.0.0.10", "10.0.0.25", 25, "SF") // spans two windows
		logs.addConnection(26*time.Minute+i*6*time.Minute, "10.0.0.11", "10.0.0.25", 25, "SF")
	}
	logs.addConnection(3*time.Hour, "10.0.0.5", "10.0.0.9", 22, "SF")
	logs.addConnection(3*time.Hour, "10.0.0.6", "10.0.0.9", 22, "SF")
	return logs
}

var expectedMatches = []string{
	"indicator threats.txt high [10.0.0.5] [203.0.114.9] 1",
	"indicator threats.txt high [10.0.0.7] [evil.example.com] 1",
	"indicator threats.txt low [45.33.1.1] [45.33.0.0/16] 1",
	"indicator threats.txt medium [10.0.0.6] [evil.example.com] 1",
	"indicator threats.txt medium [45.33.1.2] [45.33.0.0/16] 1",
	"rule burst low [10.0.0.10] [] 3",
	"rule new-ssh medium [10.0.0.6] [] 1",
	"rule telnet critical [10.0.0.5] [] 1",
}

func describeMatches(incidents []incident.Incident) (descriptions []string) {
	for _, in := range incidents {
		if in.Kind.IsSignature() {
			descriptions = append(descriptions, fmt.Sprintf("%s %s %s %v %v %d", in.Kind, in.Rule+in.List, in.Severity, in.Sources, in.Indicators, in.Flows))
		}
	}
	slices.Sort(descriptions)
	return descriptions
}

// writeSignatureFile backdates the file, so that a watcher loads it at once.
func writeSignatureFile(t *testing.T, directory, name, text string) string {
	t.Helper()
	path := filepath.Join(directory, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(path, time.Time{}, time.Now().Add(-time.Minute)); err != nil {
		t.Fatal(err)
	}
	return path
}

func writeMatchingLogs(t *testing.T, directory string) (recordCount int, indicatorPath, rulePath string) {
	t.Helper()
	logs := buildMatchingLogs()
	writeLog(t, directory, "a-dns.log", &logs.dns)
	writeLog(t, directory, "conn.log", &logs.conn)
	return logs.recordCount, writeSignatureFile(t, t.TempDir(), "threats.txt", testIndicators), writeSignatureFile(t, t.TempDir(), "rules.yaml", testRules)
}

func (s *testProcess) waitForMatches(expected []string) {
	s.waitUntil(fmt.Sprint("the matches are ", expected), func() bool {
		return slices.Equal(expected, describeMatches(toScanIncidents(s.fetchIncidents())))
	})
}

func TestScanFlowsAndRulesTestMatchSignatures(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	_, indicatorPath, rulePath := writeMatchingLogs(t, directory)
	evidencePath := filepath.Join(t.TempDir(), "evidence.csv")
	incidents := runScan(t, directory, "--indicators", indicatorPath, "--rules", rulePath, "--evidence", evidencePath)
	if diff := cmp.Diff(expectedMatches, describeMatches(incidents)); diff != "" {
		t.Errorf("matches differ (-expected +actual):\n%s", diff)
	}
	evidence, _ := os.ReadFile(evidencePath)
	for _, in := range incidents {
		if rowCount := strings.Count(string(evidence), in.ID); in.Kind.IsSignature() && int64(rowCount) != in.Flows {
			t.Errorf("%d evidence rows for %d flows: %s", rowCount, in.Flows, in.Summary)
		}
	}
	if rows := mustRunCommand(t, "flows", directory, "--indicators", indicatorPath); strings.Count(rows, "\n") != 1+4 {
		t.Errorf("expected 4 listed flows:\n%s", rows)
	}
	output := mustRunCommand(t, "rules", "test", rulePath, directory, "--baseline", directory)
	for _, expected := range []string{"burst (low): 1 incident, 3 flows", "new-ssh (medium): 0 incidents"} {
		if !strings.Contains(output, expected) {
			t.Errorf("rules test lacks %q:\n%s", expected, output)
		}
	}
}

func TestMatchesDoNotChangeOtherIncidents(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	writeLog(t, directory, "conn.log", &buildNamedLogs().conn)
	incidents := runScan(t, directory, "--rules", writeSignatureFile(t, t.TempDir(), "rules.yaml", "- {name: all, where: dport > 0, severity: critical}"))
	if len(incidents) < 2 || incidents[0].Rule != "all" || incidents[0].Flows != int64(strings.Count(buildNamedLogs().conn.String(), "\n")) {
		t.Fatalf("incidents %+v", incidents)
	}
	for i, expected := range runScan(t, directory) {
		if actual := incidents[i+1]; actual.ID != expected.ID || actual.Flows != expected.Flows {
			t.Errorf("incident %+v, expected %+v", actual, expected)
		}
	}
}

func TestServeMatchesSignaturesAsScanDoes(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	recordCount, indicatorPath, rulePath := writeMatchingLogs(t, directory)
	service := startServe(t, t.TempDir(), "--watch", directory, "--indicators", indicatorPath, "--rules", rulePath)
	service.waitForRecords(recordCount)
	service.waitForMatches(expectedMatches)
}

func TestServeKeepsMatchesBeyondLookbackWindow(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	logs := new(namedLogs)
	for offset := time.Duration(0); offset < 8*day; offset += day / 4 {
		logs.addConnection(offset, "10.0.0.5", "203.0.114.9", 443, "SF")
		if offset == 0 || offset == 7*day {
			logs.addConnection(offset, "10.0.0.5", "10.0.0.9", 22, "SF") // known from the learning period
		}
		if offset == day || offset == 7*day {
			logs.addConnection(offset, "10.0.0.6", "10.0.0.9", 22, "SF") // new only once
		}
	}
	directory := t.TempDir()
	writeLog(t, directory, "conn.log", &logs.conn)
	service := startServe(t, t.TempDir(), "--watch", directory,
		"--indicators", writeSignatureFile(t, t.TempDir(), "threats.txt", testIndicators),
		"--rules", writeSignatureFile(t, t.TempDir(), "rules.yaml", testRules))
	service.waitForRecords(logs.recordCount)
	expected := []string{"indicator threats.txt high [10.0.0.5] [203.0.114.9] 32", "rule new-ssh medium [10.0.0.6] [] 1"}
	if diff := cmp.Diff(expected, describeMatches(toScanIncidents(service.fetchIncidents()))); diff != "" {
		t.Errorf("matches differ (-expected +actual):\n%s", diff)
	}
}

func TestSensorMatchesOwnAndCoordinatorSignatures(t *testing.T) {
	t.Parallel()
	coordinatorDirectory := t.TempDir()
	sensor := registerSensors(t, coordinatorDirectory, 1)[0]
	recordCount, indicatorPath, rulePath := writeMatchingLogs(t, sensor.logDir)
	address := findFreeAddress(t)
	coordinator := startServe(t, coordinatorDirectory, "--nats-listen", address, "--rules", rulePath, "--indicators", indicatorPath)
	sensor.startSensor(address, "--indicators", writeSignatureFile(t, t.TempDir(), "local.txt", "93.184.216.34\n"))
	coordinator.waitForRecords(recordCount)
	coordinator.waitForMatches(append([]string{"indicator local.txt high [10.0.0.7] [93.184.216.34] 1"}, expectedMatches...))
}

func TestDownloadsOfMatchesHoldExactlyTheirFlows(t *testing.T) {
	t.Parallel()
	logs := new(namedLogs)
	for i := range time.Duration(600) {
		offset := i * 10 * time.Second
		logs.addConnection(offset, "10.0.0.5", "45.33.1.1", 443, "SF")
		logs.addConnection(offset, "10.0.0.5", "45.33.1.2", 443, "SF") // has an entry of its own within the range
		logs.addConnection(offset, "45.33.1.1", "10.0.0.9", 80, []string{"SF", "S0"}[i%2])
		logs.addConnection(offset, "10.0.0.6", "10.0.0.9", 23, []string{"SF", "S0"}[i%2])
		if i%300 < 100 || i%300 == 200 { // two bursts, and single flows below the threshold
			logs.addConnection(offset, "10.0.0.7", "10.0.0.25", 25, "SF")
		}
	}
	directory := t.TempDir()
	writeLog(t, directory, "conn.log", &logs.conn)
	const rules = `
- {name: failed, where: dport == 23 && outcome != "answered", severity: low}
- {name: burst, where: dport == 25, group_by: src, threshold: {flows: 20, window: 5m}, severity: low}
`
	service := startServe(t, t.TempDir(), "--watch", directory, "--rules", writeSignatureFile(t, t.TempDir(), "rules.yaml", rules),
		"--indicators", writeSignatureFile(t, t.TempDir(), "threats.txt", "45.33.0.0/16\n45.33.1.2\n"))
	service.waitForRecords(logs.recordCount)
	service.waitForMatches([]string{
		"indicator threats.txt high [10.0.0.5] [45.33.0.0/16] 600",
		"indicator threats.txt high [10.0.0.5] [45.33.1.2] 600",
		"indicator threats.txt low [45.33.1.1] [45.33.0.0/16] 300",
		"indicator threats.txt medium [45.33.1.1] [45.33.0.0/16] 300",
		"rule burst low [10.0.0.7] [] 200",
		"rule failed low [10.0.0.6] [] 300",
	})
	service.assertIncidentDownloadsAreComplete(t)
}

func TestSensorReloadsItsListsAndRules(t *testing.T) {
	t.Parallel()
	coordinatorDirectory := t.TempDir()
	fileDirectory := t.TempDir()
	sensor := registerSensors(t, coordinatorDirectory, 1)[0]
	address := findFreeAddress(t)
	coordinator := startServe(t, coordinatorDirectory, "--nats-listen", address)
	sensorProcess := sensor.startSensor(address,
		"--indicators", writeSignatureFile(t, fileDirectory, "threats.txt", "192.0.2.1\n"),
		"--rules", writeSignatureFile(t, fileDirectory, "rules.yaml", "- {name: old, where: dport == 22, severity: low}"))
	coordinator.waitUntil("the sensor has reported", func() bool { return coordinator.fetchSensors()[0].Version != "" })
	writeSignatureFile(t, fileDirectory, "rules.yaml", "- {name: broken")
	coordinator.waitUntil("the sensor reports the error", func() bool {
		return strings.Contains(fmt.Sprint(coordinator.fetchHealth().Problems, coordinator.fetchSensors()), "rules.yaml")
	})
	writeSignatureFile(t, fileDirectory, "threats.txt", testIndicators)
	writeSignatureFile(t, fileDirectory, "rules.yaml", testRules)
	sensorProcess.waitUntil("the sensor has reloaded", func() bool { return strings.Contains(sensorProcess.log.String(), "reloaded") })
	recordCount, _, _ := writeMatchingLogs(t, sensor.logDir)
	coordinator.waitForRecords(recordCount)
	coordinator.waitForMatches(expectedMatches)
}

func TestMatchesAreSuppressedAndNotified(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	notified := make(map[string]incident.Incident) // a look-up worsens if its connection is read later
	webhook := httptest.NewTestServer(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var event notify.Event
		if json.NewDecoder(r.Body).Decode(&event) == nil && event.Incident != nil {
			notified[event.Incident.ID] = *event.Incident
		}
	}))
	webhook.Start() // on loopback, because the client is another process
	directory := t.TempDir()
	recordCount, indicatorPath, rulePath := writeMatchingLogs(t, directory)
	// The first rule must leave the telnet rule's incident on the same flow.
	suppressionPath := writeSignatureFile(t, t.TempDir(), "suppress.yaml",
		"- {reason: research, kind: indicator, target: 203.0.114.9}\n- {reason: mail, kind: rule, port: 25}\n")
	expected := slices.DeleteFunc(slices.Clone(expectedMatches), func(match string) bool {
		return strings.Contains(match, "203.0.114.9") || strings.Contains(match, "burst")
	})
	flags := []string{"--indicators", indicatorPath, "--rules", rulePath, "--suppress", suppressionPath}
	if diff := cmp.Diff(expected, describeMatches(runScan(t, directory, flags...))); diff != "" {
		t.Errorf("the matches of scan differ (-expected +actual):\n%s", diff)
	}
	service := startServe(t, t.TempDir(), append(flags, "--watch", directory, "--webhook", webhook.URL, "--notify-severity", "low")...)
	service.waitForRecords(recordCount)
	service.waitUntil("the webhook has received each match that is not suppressed", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return slices.Equal(expected, describeMatches(slices.Collect(maps.Values(notified))))
	})
}
