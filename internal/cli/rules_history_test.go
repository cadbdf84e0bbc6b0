package cli_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/service/matching"
)

// writeOldContact writes a contact with 203.0.114.9, and other traffic 20 days later.
func writeOldContact(t *testing.T, directory string) (recordCount int) {
	t.Helper()
	logs := new(namedLogs)
	now := time.Since(namedLogStart)
	logs.addConnection(now-20*24*time.Hour, "10.0.0.5", "203.0.114.9", 443, "SF")
	for age := range time.Duration(3) {
		logs.addConnection(now-(3-age)*time.Hour, "10.0.0.6", "10.0.0.9", 22, "SF")
	}
	writeLog(t, directory, "conn.log", &logs.conn)
	return logs.recordCount
}

var expectedOldContact = []string{"indicator threats.txt high [10.0.0.5] [203.0.114.9] 1"}

func TestChangedListIsMatchedAgainstHistory(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	dataDirectory := t.TempDir()
	listDirectory := t.TempDir()
	arguments := []string{"--watch", directory, "--indicators", writeSignatureFile(t, listDirectory, "threats.txt", "45.33.1.1\n")}
	recordCount := writeOldContact(t, directory)
	service := startServe(t, dataDirectory, arguments...)
	service.waitForRecords(recordCount)
	writeSignatureFile(t, listDirectory, "threats.txt", "45.33.1.1\n203.0.114.9\n")
	service.waitForMatches(expectedOldContact)

	const body = `{"name": "saved", "text": "10.0.0.9"}`
	var preview matching.Preview
	service.callAPI(http.MethodPost, "/api/v1/indicators/preview", body, &preview)
	if matches := describeMatches(toScanIncidents(service.fetchIncidents())); preview.FlowCount != 3 || len(matches) != 1 {
		t.Errorf("preview %+v, with the stored matches %v", preview, matches)
	}
	var listing struct{ Files []matching.File }
	service.callAPI(http.MethodPost, "/api/v1/indicators", body, &listing)
	expected := append([]string{"indicator saved high [10.0.0.6] [10.0.0.9] 3"}, expectedOldContact...)
	service.waitForMatches(expected)

	// Neither the passes after a restart nor an entry's removal withdraws or doubles an incident.
	service.kill()
	writeSignatureFile(t, listDirectory, "threats.txt", "45.33.1.1\n")
	restartedProcess := startServe(t, dataDirectory, arguments...)
	restartedProcess.waitForRecords(recordCount)
	restartedProcess.callAPI(http.MethodGet, "/api/v1/indicators", "", &listing)
	if matches := describeMatches(toScanIncidents(restartedProcess.fetchIncidents())); len(listing.Files) != 2 || !slices.Equal(matches, expected) {
		t.Errorf("files %+v and matches %v after a restart", listing.Files, matches)
	}
}

func TestChangedListIsMatchedAgainstSensorHistory(t *testing.T) {
	t.Parallel()
	coordinatorDirectory := t.TempDir()
	sensor := registerSensors(t, coordinatorDirectory, 1)[0]
	recordCount := writeOldContact(t, sensor.logDir)
	address := findFreeAddress(t)
	coordinator := startServe(t, coordinatorDirectory, "--nats-listen", address)
	sensor.startSensor(address)
	coordinator.waitForRecords(recordCount)
	coordinator.callAPI(http.MethodPost, "/api/v1/indicators", `{"name": "threats.txt", "text": "203.0.114.9"}`, new(any))
	coordinator.waitForMatches(expectedOldContact)
}

func TestBrowserPreviewsAndSavesListsAndRules(t *testing.T) {
	t.Parallel()
	b := startConsole(t, "address,name\n10.0.0.5,web-1\n")
	b.process.waitForRecords(writeOldContact(t, b.logDir))
	for _, page := range []struct{ path, name, invalidText, errorText, text, previewText string }{
		{"/indicators", "threats.txt", "203.0.114.999", "line 1", "203.0.114[.]9", "1 indicator would have raised 1 incident with 1 flow"},
		{
			"/rules", "ours", "- {name: <b>ssh, severity: low, where: dprt == 22}", "the nearest is dport",
			"- {name: <b>ssh, severity: low, where: dport == 22}", "1 rule would have raised 1 incident with 3 flows",
		},
	} {
		b.openPage(page.path)
		b.waitForText("#editor [role=status]", "Preview the content")
		b.clickElement("[name=name]")
		b.typeKeys(page.name)
		b.clickElement("[name=text]")
		b.typeKeys(page.invalidText)
		b.clickElement("#preview-button")
		b.waitForText("#editor [role=alert]", page.errorText)
		b.clickElement("[name=text]")
		b.typeKeys(strings.Repeat("\b", len(page.invalidText)) + page.text)
		b.waitUntil(`document.getElementById("save-button").disabled`)
		b.clickElement("#preview-button")
		b.waitForText("#editor [role=status]", page.previewText)
		b.clickElement("#save-button")
		b.waitForText("#files", page.name)
	}
	b.waitForText("#files", "<b>ssh")
	b.clickElement("#files a.button")
	b.waitUntil(`document.querySelector("[name=text]").value.includes("dport == 22")`)
	b.process.waitForMatches(expectedOldContact)
}
