package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// generateProbeLog returns a Zeek log of 400 unanswered connections from source. getTarget
// returns the destination of connection i.
func generateProbeLog(source string, getTarget func(i int) (address string, port int)) []byte {
	var log []byte
	start := time.Now().Add(-10 * time.Minute).Unix()
	for i := range 400 {
		address, port := getTarget(i)
		log = fmt.Appendf(log,
			`{"ts":%d.5,"uid":"C%d","id.orig_h":%q,"id.orig_p":%d,"id.resp_h":%q,"id.resp_p":%d,"proto":"tcp",`+
				`"conn_state":"S0","history":"S","orig_pkts":1,"orig_ip_bytes":40,"resp_pkts":0,"resp_ip_bytes":0}`+"\n",
			start+int64(i/4), i, source, 40000+i, address, port)
	}
	return log
}

func TestConsoleInBrowser(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows file names cannot contain angle brackets")
	}
	const markup = `<img src=x onerror=alert(1)>`
	tab := openBrowser(t)
	logDir := t.TempDir()
	inventory := filepath.Join(t.TempDir(), "hosts.csv")
	writeFile := func(path string, text []byte) {
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	assertEscapedText := func(selector, text string) {
		t.Helper()
		tab.waitForText(selector, text)
		tab.waitUntil(`document.images.length === 0`)
	}
	writeFile(inventory, []byte("address,name\n10.0.0.5,host "+markup+"\n"))
	writeFile(filepath.Join(logDir, markup+".log"), generateProbeLog("10.0.0.5", func(i int) (string, int) {
		return fmt.Sprintf("10.0.%d.%d", 1+i/200, 1+i%200), 445
	}))
	process := startServe(t, t.TempDir(), "--watch", logDir, "--inventory", inventory)
	process.waitForRecords(400)

	// Signing in redirects to the requested page.
	tab.runActions(chromedp.Navigate(process.waitForURL() + "/incidents"))
	tab.waitUntil(`document.activeElement.name === "token"`)
	tab.typeKeys("a wrong token" + kb.Enter)
	tab.waitForText("[role=alert]", "token is invalid")
	tab.waitUntil(`document.activeElement.name === "token"`)
	tab.typeKeys(serveToken + kb.Enter)
	tab.waitForText("#total", "1 incident")
	assertEscapedText("#list", "host "+markup)

	// A new incident appears without a reload.
	tab.waitForText("#connection", "Live")
	writeFile(filepath.Join(logDir, "later.log"), generateProbeLog("10.0.0.6", func(i int) (string, int) {
		return "10.0.9.9", 1 + i
	}))
	tab.waitForText("#total", "2 incidents")

	// Filters update the URL, and keyboard shortcuts open the matching incident.
	tab.pressShortcut("/")
	tab.typeKeys("10.0.0" + kb.Enter)
	tab.waitUntil(`location.search === "?q=10.0.0"`)
	tab.runActions(chromedp.SendKeys(chromedp.CSS("[name=kind]"), "S"))
	tab.waitUntil(`location.search === "?q=10.0.0&kind=sweep" && text("#total") === "1 incident"`)
	tab.clickElement("h1")
	tab.pressShortcut("j")
	tab.typeKeys(kb.Enter)
	tab.waitForText("h1", "Sweep")
	assertEscapedText("#flows", markup+".log:1")
	tab.waitUntil(`document.querySelector(".chart canvas")`)

	tab.clickElement("[data-opens=confirm]")
	tab.runActions(chromedp.Clear(chromedp.CSS("[name=class]")))
	tab.typeKeys("class " + markup + kb.Enter)
	assertEscapedText("h1", "class "+markup)

	// An invalid suppression rule shows an error and can be corrected.
	tab.pressShortcut("s")
	tab.typeKeys("reason " + markup)
	tab.runActions(chromedp.SetValue(chromedp.CSS(`[name="conditions.port"]`), "smb"))
	tab.typeKeys(kb.Enter)
	tab.waitForText("#suppress [role=alert]", "not a port")
	tab.runActions(chromedp.SetValue(chromedp.CSS(`[name="conditions.port"]`), "139, 445"))
	tab.typeKeys(kb.Enter)
	assertEscapedText("#head", "Hidden by a suppression: reason "+markup)
	var suppressions json.RawMessage
	process.callAPI(http.MethodGet, "/api/v1/suppressions", "", &suppressions)
	if !strings.Contains(string(suppressions), `{"kind":["sweep"],"port":["139","445"],"source":["10.0.0.5"]}`) {
		t.Errorf("unexpected suppressions: %s", suppressions)
	}

	tab.clickElement(".participants a")
	assertEscapedText("h1", "host "+markup)
	tab.waitUntil(`location.search.includes("since=") && text("#peers .toolbar").includes("1 to 100 of 400")`)
	tab.pressShortcut("gi")
	tab.waitUntil(`text("#total") === "1 incident" && text("#list").includes("Port scan")`)
	tab.clickElement("[data-all]")
	tab.clickElement("[value=close]")
	tab.waitForText("#list", "No incidents")

	// No page overflows a 360-pixel viewport.
	tab.runActions(chromedp.EmulateViewport(360, 740))
	for _, page := range []struct{ keys, title string }{
		{"gs", "Suppressions"}, {"gm", "Model"}, {"gn", "Inputs"}, {"go", "Overview"},
	} {
		tab.pressShortcut(page.keys)
		assertEscapedText("h1", page.title)
		tab.waitUntil(`document.documentElement.scrollWidth <= 360`)
	}

	tab.clickElement(`[action="/logout"] button`)
	tab.waitForText("h1", "Sign in")
	tab.runActions(chromedp.Navigate(process.waitForURL()))
	tab.waitForText("h1", "Sign in")
}
