package cli_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// zeekConnection is a TCP connection in a generated log. It is unanswered if responseBytes is 0.
type zeekConnection struct {
	start                       time.Time
	client, server              string
	clientPort, port            int
	requestBytes, responseBytes int
}

func (c zeekConnection) String() string {
	state := "SF"
	if c.responseBytes == 0 {
		state = "S0"
	}
	return fmt.Sprintf(`{"ts":%.3f,"uid":"C%d","id.orig_h":%q,"id.orig_p":%[2]d,"id.resp_h":%[4]q,"id.resp_p":%d,"proto":"tcp","conn_state":%q,`+
		`"orig_pkts":%d,"orig_ip_bytes":%d,"resp_pkts":%d,"resp_ip_bytes":%d}`+"\n",
		float64(c.start.UnixMilli())/1000, c.clientPort, c.client, c.server, c.port, state,
		1+c.requestBytes/200, c.requestBytes, (c.responseBytes+999)/1000, c.responseBytes)
}

var generatedLogStart = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

const floodFlowsPerSecond, floodFlowCount = 100, 17_000

func generateSteadyFlood(start time.Time) string {
	var log strings.Builder
	for i := range floodFlowCount {
		fmt.Fprint(&log, zeekConnection{start.Add(time.Duration(i) * time.Second / floodFlowsPerSecond), "10.0.0.5", "10.0.9.9", 20000 + i, 80, 40, 0})
	}
	return log.String()
}

// generateWebLog returns one connection a second from 21 clients to one server.
func generateWebLog(start time.Time, flowCount int) string {
	var log strings.Builder
	for i := range flowCount {
		client := fmt.Sprint("10.0.1.", 1+i*i%41)
		fmt.Fprint(&log, zeekConnection{start.Add(time.Duration(i) * time.Second), client, "10.0.2.1", 20000 + i, 443, 600 + i*7%300, 4000 + i*13%3000})
	}
	return log.String()
}

func TestConsoleIncidentDataInBrowser(t *testing.T) {
	const scanFlowCount, driftedFlowCount = 2000, 300
	baseline := mustWriteFile(t, "baseline.log", generateWebLog(generatedLogStart, 5000))
	f := startConsole(t, "address,name\n", "--baseline", baseline)
	start := generatedLogStart.Add(2 * time.Hour)
	var scan strings.Builder
	for i := range scanFlowCount {
		probe := zeekConnection{start.Add(time.Duration(i) * time.Second / 10), "10.0.0.6", "10.0.9.8", 20000 + i, 1 + i, 40, 0}
		if probe.port == 1433 {
			probe.responseBytes = 44
		}
		fmt.Fprint(&scan, probe)
	}
	// Five clients have new traffic. Each is a low-severity anomaly, which does not count as an attack.
	var drift strings.Builder
	for i := range driftedFlowCount {
		client := fmt.Sprint("10.0.3.", 1+i%5)
		server := fmt.Sprint("10.0.4.", 1+i%5)
		fmt.Fprint(&drift, zeekConnection{start.Add(time.Duration(i*i%997) * time.Second), client, server, 20000 + i, 8001 + i%5, 20000 + 97*i, 300})
	}
	udpScan := strings.NewReplacer(`"tcp"`, `"udp"`, "10.0.0.6", "10.0.0.7", "10.0.9.8", "10.0.9.7").Replace(scan.String())
	log := generateSteadyFlood(start) + scan.String() + udpScan + drift.String() + generateWebLog(start, 1000)
	f.writeLog("conn.log", []byte(log))
	f.process.waitForRecords(strings.Count(log, "\n"))

	// The bars between the first and the last show the flood's real rate.
	f.openFirstIncident("kind=flood")
	f.waitUntil(`(({ step, series: [{ values }] }) => {
		const rates = values.slice(values.findIndex(Boolean) + 1, values.findLastIndex(Boolean)).map((flows) => flows / step);
		return rates.length >= 8 && rates.every((rate) => Math.abs(rate / %d - 1) <= 0.3);
	})(JSON.parse(document.querySelector(".chart:has(canvas)").dataset.chart))`, floodFlowsPerSecond)
	f.waitUntil(`text(".lead").includes("17,000") && text("#details").includes("17,000 flows")`)
	f.checkDownload(floodFlowCount, 0)

	f.openFirstIncident("host=10.0.0.6")
	f.checkDownload(scanFlowCount, 1)
	f.openFirstIncident("host=10.0.0.7")
	f.waitUntil(`/udp/i.test(text("#details")) && !/tcp/i.test(text("#details") + text(".lead"))`)

	f.openPage("/model")
	f.waitForText("#problems", "against a target of 0.1%")
}

func (f *consoleFixture) openFirstIncident(query string) {
	f.t.Helper()
	f.openPage("/incidents?" + query)
	f.clickElement("[data-row]")
	f.waitForText("#triage", "Opened")
}

func (f *consoleFixture) checkDownload(expectedRowCount, expectedAnsweredCount int) {
	f.t.Helper()
	f.runScript(`fetch(document.querySelector("#flows [download]").href).then((response) => response.text()).then((csv) => {
		const rows = csv.trim().split("\n").slice(1);
		document.body.append("downloaded " + rows.length + ", answered " + rows.filter((row) => /,answered\b/.test(row)).length + ".");
	})`)
	f.waitForText("body", fmt.Sprintf("downloaded %d, answered %d.", expectedRowCount, expectedAnsweredCount))
}
