package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// consoleFixture is a running serve command with a signed-in browser.
type consoleFixture struct {
	browser
	process         *testProcess
	dataDir, logDir string
	args            []string
}

// startConsole starts serve with the inventory in CSV format and with args, and signs in.
func startConsole(t *testing.T, inventory string, args ...string) *consoleFixture {
	f := &consoleFixture{browser: openBrowser(t), dataDir: t.TempDir(), logDir: t.TempDir()}
	inventoryPath := filepath.Join(t.TempDir(), "hosts.csv")
	if err := os.WriteFile(inventoryPath, []byte(inventory), 0o600); err != nil {
		t.Fatal(err)
	}
	f.args = slices.Concat(args, []string{"--watch", f.logDir, "--inventory", inventoryPath})
	f.process = startServe(t, f.dataDir, f.args...)
	f.signIn()
	return f
}

func (f *consoleFixture) signIn() {
	f.openPage("/")
	f.waitUntil(`document.activeElement.name === "token"`)
	f.typeKeys(serveToken + kb.Enter)
	f.waitForText("h1", "Overview")
}

func (f *consoleFixture) openPage(path string) {
	f.t.Helper()
	f.runActions(chromedp.Navigate(f.process.waitForURL() + path))
}

func (f *consoleFixture) writeLog(name string, log []byte) {
	f.t.Helper()
	if err := os.WriteFile(filepath.Join(f.logDir, name), log, 0o600); err != nil {
		f.t.Fatal(err)
	}
}

// runScript evaluates JavaScript statements in the page.
func (b browser) runScript(script string) {
	b.t.Helper()
	if _, err := chromedp.Run(b.tabCtx, chromedp.Evaluate[bool]("{"+script+"}; true")); err != nil {
		b.t.Fatal(err)
	}
}

// addPortScan writes a log in which 10.0.0.hostNumber scans one server.
func (f *consoleFixture) addPortScan(hostNumber int) {
	f.writeLog(fmt.Sprint(hostNumber, ".log"), generateProbeLog(fmt.Sprint("10.0.0.", hostNumber), func(i int) (string, int) {
		return fmt.Sprint("10.0.9.", hostNumber), 1 + i
	}))
}

// selectedRows is a JavaScript expression for the text of the selected incidents.
const selectedRows = `[...document.querySelectorAll("[name=id]:checked")].map((box) => box.closest("li").innerText)`

func TestConsoleTriageInBrowser(t *testing.T) {
	f := startConsole(t, "address,name\n10.0.0.1,Web-1\n10.0.0.18,web-18\n")
	f.addPortScan(1)
	for _, step := range []func(*consoleFixture){
		checkSelectionFollowsIncident, checkListFilters, checkBulkActionFailure, checkIncidentActions,
		checkSuppressionEditing, checkRestartKeepsState, checkUnreadableFiles,
	} {
		step(f)
	}
}

func checkSelectionFollowsIncident(f *consoleFixture) {
	const isFirstSelected = selectedRows + `.map((row) => row.includes("Web-1")).join() === "true"`
	f.openPage("/incidents?status=open")
	f.waitForText("#total", "1 incident")
	f.clickElement("[name=id]")
	f.addPortScan(18)
	f.addPortScan(19)
	f.waitUntil(`text("#total") === "3 incidents" && ` + isFirstSelected)

	f.clickElement("li:not(:has(:checked)) [data-row]")
	f.waitForText("#triage", "Opened")
	f.clickElement("[value=close]")
	f.waitForText("h1", "Closed")
	f.runScript(`history.back()`)
	f.waitUntil(`text("#total") === "2 incidents" && ` + isFirstSelected)
}

func checkListFilters(f *consoleFixture) {
	f.openPage("/incidents")
	f.runActions(chromedp.SendKeys(chromedp.CSS("[name=severity]"), "C"))
	f.waitUntil(`location.search === "?severity=critical"`)
	f.runScript(`history.back()`)
	f.waitUntil(`location.search === "" && document.querySelector("[name=severity]").value === ""`)
	f.waitUntil(`document.querySelector("[name=severity] [value=high]") && text(".tabs").includes("Untriaged")`)

	for _, query := range []string{"q=10.0.0.1", "host=web-1"} {
		f.openPage("/incidents?" + query)
		f.waitUntil(`text("#total") === "1 incident" && text("#list").includes("Web-1")`)
	}
	f.openPage("/incidents?host=10.0.0.300")
	f.waitForText("[name=host] + [role=alert]", "not an address")
	f.openPage("/incidents?since=2026-02-01&until=2026-01-01")
	f.waitForText("[name=until] + [role=alert]", "before the start")

	// The overview's bars count incidents by start time, and so does the list that they open.
	f.openPage("/")
	f.waitUntil(`JSON.parse(document.querySelector("#onsets .chart").dataset.chart).link === "/incidents?time=started"`)
	midScan := f.process.fetchIncidents()[0].LastSeen.Add(-20 * time.Second).UTC().Format(time.RFC3339)
	f.openPage("/incidents?since=" + midScan)
	f.waitForText("#list", "Port scan")
	f.openPage("/incidents?time=started&host=web-1&since=" + midScan)
	f.waitForText("#list", "No incidents")
}

func checkBulkActionFailure(f *consoleFixture) {
	f.runActions(chromedp.EmulateViewport(360, 400))
	f.openPage("/incidents?status=open")
	f.clickElement("[data-all]")
	f.runScript(`scrollTo(0, document.body.scrollHeight)`)
	f.waitUntil(`document.querySelector("[value=close]").getBoundingClientRect().top >= 0`)
	f.waitUntil(`document.querySelector("[name=id]").offsetWidth >= 24`)
	// The network fails after the first request.
	f.runScript(`const original = fetch; let postCount = 0;
		window.fetch = (path, request) => request.method === "POST" && postCount++ ? Promise.reject(new TypeError()) : original(path, request)`)
	f.clickElement("[value=acknowledge]")
	f.waitForText("#toast", "Acknowledged 1 of 2. The rest remain selected: the server cannot be reached")
	f.waitUntil(selectedRows + `.length === 1`)
	f.runActions(chromedp.EmulateViewport(1280, 900))
}

func checkIncidentActions(f *consoleFixture) {
	f.clickElement("[data-row]")
	f.waitUntil(`document.querySelector("#triage + #evidence")`) // triage comes first in the tab order
	f.clickElement("[value=acknowledge]")
	f.waitUntil(`text(".history").includes("Acknowledged") && document.activeElement.closest("#triage")`)
	// The second click of a double-click has no effect, whichever button it lands on.
	f.runScript(`document.querySelector("[value=reopen]").dispatchEvent(new MouseEvent("click", {detail: 2, bubbles: true, cancelable: true}))`)

	f.clickElement("#triage [name=note]")
	f.typeKeys("first note")
	f.clickElement("[data-opens=confirm]")
	f.clickElement("[value=confirm]")
	f.waitForText(".history", "first note")
	f.waitUntil(`document.querySelectorAll(".history li").length === 3 && document.querySelector("[name=note]").value === ""`)
}

func checkSuppressionEditing(f *consoleFixture) {
	f.openPage("/suppressions")
	f.clickElement("[data-opens=suppress]")
	f.typeKeys("scanners\t10.0.0.0/24")
	f.waitForText("#suppress output", "hides 3 stored incidents")
	f.runScript(`document.querySelector("[name=expires]").value = "9999-12-31"`)
	f.typeKeys(kb.Enter)
	f.waitForText("#suppress [role=alert]", "omit it for a permanent rule")
	f.runScript(`document.querySelector("[name=expires]").value = "2999-06-30"`)
	f.typeKeys(kb.Enter)
	f.waitForText("#rules", "After 2999-06-30")

	f.clickElement("#rules a")
	f.waitForText("#suppress output", "hides 3 stored incidents")
	f.runScript(`const field = document.querySelector("[name='conditions.source']"); field.focus(); field.select()`)
	f.typeKeys("10.0.0.18")
	f.waitForText("#suppress output", "hides 1 stored incident.")
	f.typeKeys(kb.Enter)
	f.waitUntil(`location.search === "" && text("#removed").includes("10.0.0.0/24") && text("#rules").includes("After 2999-06-30")`)
	f.openPage("/hosts/10.0.0.18")
	f.waitForText("#incidents .rows", "Suppressed")
}

func checkRestartKeepsState(f *consoleFixture) {
	f.openPage("/incidents?host=web-1")
	f.clickElement("[data-row]")
	f.clickElement("#triage [name=note]")
	f.typeKeys("second note")
	listenAddress := strings.TrimPrefix(f.process.waitForURL(), "http://")
	f.process.kill()
	f.process = startServe(f.t, f.dataDir, append(f.args, "--listen", listenAddress)...)
	f.waitUntil(`document.querySelector("#session").open`)
	f.clickElement("#session [name=token]")
	f.typeKeys(serveToken + kb.Enter)
	f.waitUntil(`!document.querySelector("#session").open`)
	f.clickElement("[value=close]")
	f.waitForText(".history", "second note")

	f.openPage("/inputs")
	f.waitUntil(`/ago|just now/.test(text("[data-label='Last record']"))`)
}

func checkUnreadableFiles(f *consoleFixture) {
	for _, name := range []string{"first.log.gz", "second.log.gz"} {
		f.writeLog(name, []byte("\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\xff\xff\xff\xff"))
	}
	f.waitUntil(`[...document.querySelectorAll("#feeds small")].filter((row) => /(first|second).log.gz/.test(row.innerText)).length === 2`)
}
