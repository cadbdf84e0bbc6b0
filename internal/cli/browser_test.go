package cli_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// browser controls one Chromium tab.
type browser struct {
	t      *testing.T
	tabCtx context.Context
}

// sharedChromium is started by the first test that needs it, and stopped by TestMain.
var sharedChromium struct {
	once sync.Once
	ctx  context.Context // nil if Chromium is not installed
	stop func()
	err  error
}

func startChromium() {
	names := []string{"chromium", "chromium-browser", "google-chrome"}
	nameIndex := slices.IndexFunc(names, func(name string) bool { _, err := exec.LookPath(name); return err == nil })
	if nameIndex < 0 {
		return
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], // the defaults disable background networking
		chromedp.ExecPath(names[nameIndex]), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // the sandbox does not support root
	}
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stopBrowser := chromedp.NewContext(allocator)
	sharedChromium.ctx = ctx
	sharedChromium.stop = func() { stopBrowser(); stopAllocator() }
	sharedChromium.err = chromedp.Do(ctx)
}

// chromiumStopper stops the shared browser after the tests.
type chromiumStopper struct{ *testing.M }

func (s chromiumStopper) Run() int {
	status := s.M.Run()
	if sharedChromium.stop != nil {
		sharedChromium.stop()
	}
	return status
}

// openBrowser opens a tab with its own cookies, or skips the test if Chromium is not installed. An
// uncaught JavaScript exception or a content security policy violation fails the test.
func openBrowser(t *testing.T) browser {
	sharedChromium.once.Do(startChromium)
	if sharedChromium.ctx == nil {
		t.Skip("chromium is not in PATH")
	}
	if sharedChromium.err != nil {
		t.Fatal(sharedChromium.err)
	}
	timeoutCtx, cancelTimeout := context.WithTimeout(sharedChromium.ctx, 5*time.Minute)
	tabCtx, stopTab := chromedp.NewContext(timeoutCtx, chromedp.WithNewBrowserContext())
	messages := chromedp.Console(tabCtx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				t.Errorf("browser console error: %s", message)
			}
		}
	}()
	t.Cleanup(func() { stopTab(); cancelTimeout(); <-done })
	return browser{t, tabCtx}
}

func (b browser) runActions(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.tabCtx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

// typeKeys sends keys to the focused element.
func (b browser) typeKeys(keys string) {
	b.t.Helper()
	b.runActions(chromedp.KeyEvent(keys))
}

// pressShortcut sends key-down events without text input, which chromedp would send even if the
// page cancels the event.
func (b browser) pressShortcut(keys string) {
	b.t.Helper()
	for _, key := range keys {
		if _, err := chromedp.Call(b.tabCtx, input.DispatchKeyEvent, *kb.Encode(key)[0]); err != nil {
			b.t.Fatal(err)
		}
	}
}

func (b browser) clickElement(selector string) {
	b.t.Helper()
	// A refresh can replace the element between the query and the click.
	if chromedp.Do(b.tabCtx, chromedp.Click(chromedp.CSS(selector))) != nil {
		b.runActions(chromedp.Click(chromedp.CSS(selector)))
	}
}

// waitUntil polls until the page has loaded and a JavaScript condition is true. The condition
// can call text(selector) to get an element's text.
func (b browser) waitUntil(format string, args ...any) {
	b.t.Helper()
	condition := fmt.Sprintf(format, args...)
	script := `((text) => document.readyState === "complete" && Boolean(` + condition +
		`))((s) => document.querySelector(s)?.innerText ?? "")`
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		// Evaluation fails during navigation, so errors are retried.
		if isSatisfied, _ := chromedp.Run(b.tabCtx, chromedp.Evaluate[bool](script)); isSatisfied {
			return
		}
	}
	page, err := chromedp.Run(b.tabCtx, chromedp.Evaluate[string](`location.href + "\n" + document.body.innerText`))
	b.t.Fatalf("timeout waiting for condition %s\npage: %s (%v)", condition, strings.TrimSpace(page), err)
}

// waitForText polls until the element that matches selector contains text.
func (b browser) waitForText(selector, text string) {
	b.t.Helper()
	b.waitUntil("text(%q).includes(%q)", selector, text)
}
