package cli_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/server"
)

// startServerWithClock runs the web server of an empty service in this process. advanceClock moves its clock forward.
func startServerWithClock(t *testing.T) (webServer *server.Server, advanceClock func(time.Duration)) {
	database, err := store.Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = database.Close() })
	service, err := live.New(t.Context(), database, live.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var offset atomic.Int64
	webServer, err = server.New(server.Settings{ListenAddress: "127.0.0.1:0"}, server.Options{
		Service: service, Token: serveToken, Now: func() time.Time { return time.Now().Add(time.Duration(offset.Load())) },
	})
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- webServer.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return webServer, func(duration time.Duration) { offset.Add(int64(duration)) }
}

func TestSignInLinkAndSessionExpireInBrowser(t *testing.T) {
	tab := openBrowser(t)
	webServer, advanceClock := startServerWithClock(t)
	expiredLink := webServer.SignInURL()
	advanceClock(15 * time.Minute)
	tab.runActions(chromedp.Navigate(expiredLink))
	tab.waitForText("[role=alert]", "already used or has expired")

	validLink := webServer.SignInURL()
	advanceClock(10 * time.Minute)
	tab.runActions(chromedp.Navigate(validLink))
	tab.waitForText("h1", "Overview")
	advanceClock(7*24*time.Hour - time.Hour)
	tab.runActions(chromedp.Navigate(webServer.URL() + "/suppressions"))
	tab.waitForText("#connection", "Live")
	tab.clickElement("[data-opens=suppress]")
	tab.typeKeys("typed before the expiry\t10.0.0.1")

	advanceClock(time.Hour)
	tab.waitForText("#session[open]", "Your session has ended")
	tab.clickElement("#session [name=token]")
	tab.typeKeys(serveToken + kb.Enter)
	tab.waitUntil(`!document.querySelector("#session").open`)
	tab.clickElement("#suppress .primary")
	tab.waitForText("#rules", "typed before the expiry")

	tab.clickElement(`[action="/logout"] button`)
	tab.waitForText("h1", "Sign in")
	tab.runActions(chromedp.Navigate(validLink))
	tab.waitForText("[role=alert]", "already used or has expired")
}

func TestTeamPagesInBrowser(t *testing.T) {
	tab := openBrowser(t)
	webServer, _ := startServerWithClock(t)
	tab.runActions(chromedp.Navigate(webServer.SignInURL()))
	tab.waitForText("#connection", "Live")
	tab.pressShortcut("gt")
	tab.waitForText("h1", "Users")
	tab.clickElement("[data-opens=add-user]")
	tab.typeKeys("not valid" + kb.Enter)
	tab.waitForText("#add-user [role=alert]", "invalid user name")
	tab.runScript(`document.querySelector("#add-user [name=name]").select()`)
	tab.typeKeys("Responder" + kb.Enter)
	tab.waitUntil(`text("#new-token[open] code").length >= 26`)
	tab.runScript(`sessionStorage.token = document.querySelector("#new-token code").innerText`)
	tab.clickElement("#new-token .primary")
	tab.waitUntil(`!document.body.innerHTML.includes(sessionStorage.token) && text("#users").includes("responder")`)
	tab.checkNoOverflow()

	checkTokenRole := func(expected string) {
		t.Helper()
		tab.runScript(`window.role = null;
			fetch("/api/v1/me", { credentials: "omit", headers: { Authorization: "Bearer " + sessionStorage.token } })
				.then((response) => response.json()).then((user) => (window.role = user.role ?? "none"))`)
		tab.waitUntil(`window.role === %q`, expected)
	}
	checkTokenRole("viewer")
	tab.runScript(`const menu = document.querySelector("#users select"); menu.value = "analyst"; menu.form.querySelector("button").click()`)
	tab.waitForText("#toast", "Role saved")
	checkTokenRole("analyst")
	tab.runScript(`window.confirm = () => true`)
	tab.clickElement("[data-confirm] button")
	tab.waitForText("#toast", "User revoked")
	checkTokenRole("none")

	tab.clickElement(`.tabs [href="/audit"]`)
	tab.waitUntil(`/user.revoke.*user.update.*role analyst.*user.add/s.test(text("#entries")) && !document.body.innerHTML.includes(sessionStorage.token)`)
	tab.checkNoOverflow()
	tab.runActions(chromedp.Navigate(webServer.URL() + "/audit?action=user&limit=2"))
	tab.waitForText("#entries", "user.revoke")
	tab.pressShortcut("]")
	tab.waitUntil(`text("#entries").includes("user.add") && document.querySelectorAll("#entries tbody tr").length === 1`)
	tab.runActions(chromedp.SendKeys(chromedp.CSS("[name=action]"), "m"))
	tab.waitForText("#entries", "No entries")
}
