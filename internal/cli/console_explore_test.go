package cli_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const exploreInventory = `address,name,workload
10.0.1.1,web-1,web
10.0.2.1,db-1,db <img src=x>
10.0.3.1,cache-1,cache
`

// generateExploreLog returns a Zeek log of 2026-01-03 and of 2026-01-05, on which web-1 has new
// peers and db-1 becomes exposed.
func generateExploreLog() (log []byte, recordCount int) {
	appendFlow := func(day, minute int, client, server string, port int, state string) {
		recordCount++
		responseBytes := map[string]int{"SF": 2000}[state]
		log = fmt.Appendf(log,
			`{"ts":%d.0,"uid":"C%d","id.orig_h":%q,"id.orig_p":%d,"id.resp_h":%q,"id.resp_p":%d,"proto":"tcp","duration":1.0,`+
				`"conn_state":%q,"orig_pkts":5,"orig_ip_bytes":1000,"resp_pkts":%d,"resp_ip_bytes":%d}`+"\n",
			time.Date(2026, 1, day, 9, minute, 0, 0, time.UTC).Unix(), recordCount, client, 40000+recordCount, server, port,
			state, responseBytes/400, responseBytes)
	}
	for _, day := range []int{3, 5} {
		appendFlow(day, 0, "10.0.1.1", "10.0.2.1", 5432, "SF")
		appendFlow(day, 1, "8.8.4.1", "10.0.1.1", 443, "SF")
	}
	appendFlow(5, 2, "10.0.1.1", "10.0.3.1", 6379, "SF")
	appendFlow(5, 3, "8.8.4.2", "10.0.2.1", 5432, "SF")
	appendFlow(5, 4, "8.8.4.3", "10.0.3.1", 23, "S0")
	for i := range 120 {
		appendFlow(5, 5+i, fmt.Sprint("8.8.5.", 1+i), "10.0.1.1", 443, "SF")
	}
	return log, recordCount
}

func TestConsoleHistoryPagesInBrowser(t *testing.T) {
	f := startConsole(t, exploreInventory)
	log, recordCount := generateExploreLog()
	f.writeLog("conn.log", log)
	f.process.waitForRecords(recordCount)
	for _, step := range []func(*consoleFixture){
		checkExploreFilter, checkExploreGroups, checkHostPeers, checkWorkloadMap, checkExposure, checkSearchCancellation,
	} {
		step(f)
	}
	f.runActions(chromedp.EmulateViewport(360, 740))
	for _, path := range []string{"/explore", "/explore?group_by=src,dst", "/hosts/10.0.1.1", "/map", "/exposure"} {
		f.openPage(path)
		f.waitUntil(`document.querySelector("td") && document.documentElement.scrollWidth <= 360 && document.images.length === 0`)
	}
}

// waitForRow polls until one row of the table in the element with the given id contains all of texts.
func (b browser) waitForRow(id string, texts ...string) {
	b.t.Helper()
	b.waitUntil(`[...document.querySelectorAll("#%s tr")].some((row) => %q.split("|").every((part) => row.textContent.includes(part)))`,
		id, strings.Join(texts, "|"))
}

// waitForDownload polls until the CSV download has lineCount lines and contains text.
func (b browser) waitForDownload(lineCount int, text string) {
	b.t.Helper()
	b.runScript(`fetch(document.querySelector("[download]").href).then((response) => response.text()).then((csv) => (window.csv = csv))`)
	b.waitUntil(`window.csv?.trim().split("\n").length === %d && window.csv.includes(%q)`, lineCount, text)
}

func checkExploreFilter(f *consoleFixture) {
	f.pressShortcut("ge")
	f.waitForText("#results h2", "125 flows")
	f.waitForText("#coverage", "reaches back to 2026-01-03 09:00 UTC")
	f.waitUntil(`document.querySelector(".chart canvas")`)
	f.waitForDownload(126, "8.8.5.120")
	f.pressShortcut("]")
	f.waitUntil(`document.querySelectorAll("#results tbody tr").length === 25`)

	f.pressShortcut("/")
	f.typeKeys("dst_w")
	f.waitForText("#where-suggestions", "dst_workload")
	f.pressShortcut(kb.ArrowDown + kb.Enter)
	f.typeKeys(` == "ca`)
	f.waitForText("#where-suggestions", `"cache"`)
	f.pressShortcut(kb.ArrowDown + kb.Enter)
	f.typeKeys(kb.Enter)
	f.waitUntil(`new URLSearchParams(location.search).get("where") === 'dst_workload == "cache"' && text("#results h2") === "2 flows"`)
	f.waitForRow("results", "web-1", "cache-1", "tcp/6379")

	f.openPage("/explore?where=dprot==22")
	f.waitForText("[name=where] + [role=alert]", "the nearest is dport")
	f.openPage("/explore?group_by=bytes")
	f.waitForText("[name=group_by] + [role=alert]", "Cannot group by bytes")
}

func checkExploreGroups(f *consoleFixture) {
	f.openPage("/explore?group_by=dst_workload,dport,hour,vpc&where=dport!=443&since=2026-01-01")
	f.waitForText("#results h2", "4 groups")
	f.waitForDownload(5, "dst_workload,dport,hour,vpc,flows,packets,bytes,first_seen,last_seen")
	f.clickElement("#results td.number a")
	f.waitUntil(`text("#results h2") === "2 flows"`)
	f.runScript(`history.back()`)
	f.waitUntil(`document.querySelector("[name=where]").value === "dport!=443"`)
}

func checkHostPeers(f *consoleFixture) {
	f.openPage("/hosts/10.0.1.1?sort=first_seen")
	f.waitForText("#peers .toolbar", "1 to 100 of 123")
	f.waitForRow("peers", "cache-1", "First contact", "Server", "tcp/6379", "1 kB2 kB", "01-05 09:02:00", "01-05 09:02:01")
	f.waitForRow("peers", "8.8.4.1", "Client", "2 kB1 kB")
	f.openPage("/hosts/10.0.1.1?show=new")
	f.waitForText("#peers .toolbar", "1 to 100 of 121")
	f.pressShortcut("]")
	f.waitForText("#peers .toolbar", "101 to 121 of 121")
	f.openPage("/hosts/10.0.1.1?since=2026-01-03&until=2026-01-04")
	f.waitUntil(`document.querySelectorAll("#peers tbody tr").length === 2 && !document.querySelector("#peers .badge")`)
}

func checkWorkloadMap(f *consoleFixture) {
	f.pressShortcut("gw")
	f.waitForText("#edges h2", "4 edges")
	f.waitForRow("edges", "web → cache New", "tcp/6379")
	f.waitUntil(`document.querySelectorAll(".map path.high").length === 2`)
	f.clickElement(".map [title=cache]")
	f.waitUntil(`text("#edges h2") === "1 edge"`)
	f.clickElement("#edges td a")
	f.waitUntil(`text("#results h2") === "1 flow"`)
}

func checkExposure(f *consoleFixture) {
	f.pressShortcut("gx")
	f.waitForText("#services h2", "2 exposed services")
	f.waitForRow("services", "db-1 New", "tcp/5432", "8.8.4.2")
	f.clickElement("#services tr:last-child [data-label=Clients] a")
	f.waitForText("#results h2", "121 groups")
}

// checkSearchCancellation uses a proxy that holds searches until the browser disconnects.
func checkSearchCancellation(f *consoleFixture) {
	serverURL, err := url.Parse(f.process.waitForURL())
	if err != nil {
		f.t.Fatal(err)
	}
	disconnected := make(chan struct{}, 1)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "" {
			httputil.NewSingleHostReverseProxy(serverURL).ServeHTTP(w, r)
			return
		}
		<-r.Context().Done()
		disconnected <- struct{}{}
	}))
	defer proxy.Close()
	defer proxy.CloseClientConnections()
	f.runActions(chromedp.Navigate(proxy.URL + "/explore"))
	f.waitForText("#results h2", "125 flows")
	// Chromium defers DevTools commands during a navigation, so the page clicks the button itself.
	f.runScript(`setTimeout(() => document.querySelector(".search").requestSubmit());
		setTimeout(() => document.querySelector("[data-cancel]:not([hidden])").click(), 2000)`)
	f.waitForText("#toast", "Search cancelled")
	select {
	case <-disconnected:
	case <-time.After(time.Minute):
		f.t.Fatal("the cancelled search did not close its connection")
	}
}
