package cli_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// assertHistoryMatchesLogs compares the totals of each connection in the history with those in the logs.
func assertHistoryMatchesLogs(t *testing.T, dataDir, logDir string) {
	t.Helper()
	const grouping = "--group-by=src,sport,dst,dport,proto,outcome"
	expected := strings.Split(mustRunCommand(t, "flows", grouping, logDir), "\n")
	actual := strings.Split(mustRunCommand(t, "flows", grouping, "--data", dataDir), "\n")
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("the history differs from the logs (-expected +actual):\n%.2000s", diff)
	}
}

type flowSearchResponse struct {
	Flows []struct {
		Start string
		Bytes int64
	}
	Groups         []struct{ Flows, Bytes int64 }
	Next           string
	MissingSensors []string `json:"missing_sensors"`
}

// fetchAllPages returns the concatenated pages of a flow search.
func (p *testProcess) fetchAllPages(t *testing.T, parameters url.Values) (all flowSearchResponse) {
	t.Helper()
	for path := "/api/v1/flows?" + parameters.Encode(); path != ""; {
		var page flowSearchResponse
		if status := p.callAPI(http.MethodGet, path, "", &page); status != http.StatusOK {
			t.Fatalf("%s: status %d", path, status)
		}
		all.Flows = append(all.Flows, page.Flows...)
		all.Groups = append(all.Groups, page.Groups...)
		all.MissingSensors = page.MissingSensors
		path = page.Next
	}
	return all
}

// assertIncidentDownloadsAreComplete checks that the CSV of each incident has one row for each of its flows.
func (p *testProcess) assertIncidentDownloadsAreComplete(t *testing.T) {
	t.Helper()
	const maxSampleCount = 500
	var maxFlowCount int64
	for _, storedIncident := range p.fetchIncidents() {
		var table string
		p.callAPI(http.MethodGet, "/api/v1/incidents/"+storedIncident.ID+"/flows", "", &table)
		if rowCount := int64(strings.Count(table, "\n") - 1); rowCount != storedIncident.Flows {
			t.Errorf("the CSV of the %s has %d rows, expected %d", storedIncident.Kind, rowCount, storedIncident.Flows)
		}
		maxFlowCount = max(maxFlowCount, storedIncident.Flows)
	}
	if maxFlowCount <= maxSampleCount {
		t.Errorf("the largest incident has %d flows, which its samples cover", maxFlowCount)
	}
}

func TestSearchesIncludeSensorsAndNameMissingOnes(t *testing.T) {
	t.Parallel()
	log := mustRunCommand(t, "simulate", "--format", "zeek", "--labels=false", "--hosts", "25", "--duration", "4h", "--attacks", "sweep,brute-force,port-scan")
	chunks, recordCount := splitLog(log, 2)
	dataDir := t.TempDir()
	logDir := t.TempDir()
	address := findFreeAddress(t)
	writeLogChunk(t, logDir, 0, chunks[0])
	coordinatorProcess := startServe(t, dataDir, "--nats-listen", address, "--watch", logDir)
	coordinatorProcess.waitForURL()
	fixture := registerSensors(t, dataDir, 1)[0]
	writeLogChunk(t, fixture.logDir, 1, chunks[1])
	sensorProcess := fixture.startSensor(address)
	health := coordinatorProcess.waitForRecords(recordCount)

	var flowCount int64
	groupedResponse := coordinatorProcess.fetchAllPages(t, url.Values{"group_by": {"hour"}, "limit": {"3"}})
	for _, group := range groupedResponse.Groups {
		flowCount += group.Flows
	}
	if flowCount != health.Flows || health.History.Flows >= flowCount || groupedResponse.MissingSensors != nil {
		t.Errorf("the groups have %d flows without sensors %q; health is %+v", flowCount, groupedResponse.MissingSensors, health)
	}
	const where = `dport == 22 && direction != "external"`
	expectedCount := strings.Count(mustRunCommand(t, "flows", "--where", where, logDir, fixture.logDir), "\n") - 1
	listedResponse := coordinatorProcess.fetchAllPages(t, url.Values{"where": {where}, "limit": {"50"}})
	if len(listedResponse.Flows) != expectedCount || expectedCount <= 50 {
		t.Errorf("the pages have %d flows, expected %d and more than one page", len(listedResponse.Flows), expectedCount)
	}
	coordinatorProcess.assertIncidentDownloadsAreComplete(t)
	for _, parameters := range []string{"where=dprot==1", "group_by=bytes", "cursor=x", "group_by=src&cursor=x", "sort=flows", "since=1h&until=2h"} {
		if status := coordinatorProcess.callAPI(http.MethodGet, "/api/v1/flows?"+parameters, "", new(any)); status != http.StatusBadRequest {
			t.Errorf("%s: status %d, expected 400", parameters, status)
		}
	}
	localRows := mustRunCommand(t, "flows", filepath.Join(dataDir, "history"))
	if rowCount := int64(strings.Count(localRows, "\n") - 1); rowCount != health.History.Flows {
		t.Errorf("flows wrote %d rows of the history, expected %d", rowCount, health.History.Flows)
	}

	topServers := mustRunCommand(t, "flows", "--where", `direction == "outbound"`, "--group-by", "dst", logDir)
	listedAddress, _, _ := strings.Cut(strings.Split(topServers, "\n")[1], ",")
	listPath := filepath.Join(t.TempDir(), "indicators.txt")
	if err := os.WriteFile(listPath, []byte(listedAddress+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	expectedRows := mustRunCommand(t, "flows", "--indicators", listPath, "--group-by", "src,dst", logDir)
	actualRows := mustRunCommand(t, "flows", "--indicators", listPath, "--group-by", "src,dst", filepath.Join(dataDir, "history"))
	if actualRows != expectedRows || strings.Count(expectedRows, "\n") < 2 {
		t.Errorf("the indicators match\n%.500s\nexpected at least one group, and\n%.500s", actualRows, expectedRows)
	}

	sensorProcess.kill()
	partialResponse := coordinatorProcess.fetchAllPages(t, url.Values{"group_by": {"day"}})
	expectedSensors := []string{coordinatorProcess.fetchSensors()[0].Name}
	if !slices.Equal(partialResponse.MissingSensors, expectedSensors) || partialResponse.Groups[0].Flows != health.History.Flows {
		t.Errorf("without the sensor, the result is %+v", partialResponse)
	}
}

func TestDirectionUsesInferredNetworks(t *testing.T) {
	t.Parallel()
	logs := new(namedLogs)
	for i := range 20 {
		logs.addConnection(time.Duration(i)*time.Minute, fmt.Sprint("130.60.7.", 1+i%5), fmt.Sprintf("%d.1.2.3", 20+i), 443, "SF")
	}
	directory := t.TempDir()
	dataDirectory := t.TempDir()
	writeLog(t, directory, "conn.log", &logs.conn)
	mustRunCommand(t, "serve", "--once", "--data", dataDirectory, "--listen", "127.0.0.1:0", "--watch", directory)
	for _, source := range []string{filepath.Join(directory, "conn.log"), "--data=" + dataDirectory} {
		if groups := mustRunCommand(t, "flows", source, "--group-by", "direction"); !strings.Contains(groups, "\noutbound,20,") {
			t.Errorf("%s: expected 20 outbound flows:\n%s", source, groups)
		}
	}
}
