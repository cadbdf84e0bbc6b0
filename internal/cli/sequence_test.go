package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/sequence"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
)

func mustReadFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// mustWriteFile writes content to a new file called name, and returns its path.
func mustWriteFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func decodeJSONLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			t.Fatal(err)
		}
		values = append(values, value)
	}
	return values
}

// checkSequence compares sequences with the steps of one simulated intrusion.
func checkSequence(t *testing.T, sequences []*sequence.Sequence, steps []simulate.Attack) {
	t.Helper()
	if len(sequences) != 1 {
		t.Fatalf("%d sequences, expected 1", len(sequences))
	}
	actual := sequences[0]
	entry := steps[0].Entry
	if actual.Entry == nil || actual.Entry.Source != entry.Via.String() || actual.Entry.Target != entry.Target.String() ||
		actual.Entry.Start.Sub(entry.Start).Abs() > 2*time.Minute {
		t.Errorf("entry %+v, expected %+v", actual.Entry, entry)
	}
	secondHost := steps[len(steps)-1].Sources[0].String()
	last := actual.Steps[len(actual.Steps)-1]
	if len(actual.ActingHosts) != 2 || last.Kind != finding.Exfiltration || !strings.Contains(last.Source, secondHost) {
		t.Errorf("the sequence does not end with an exfiltration from the second host %s: %s", secondHost, actual.Summary)
	}
}

func TestIntrusionIsOneSequenceInScanAndServe(t *testing.T) {
	directory := t.TempDir()
	logPath := filepath.Join(directory, "conn.log")
	truthPath := filepath.Join(directory, "truth.json")
	inventoryPath := filepath.Join(directory, "hosts.csv")
	mustRunCommand(t, "simulate", "--format", "zeek", "--seed", "3", "--hosts", "30", "--flows", "20000", "--attacks", "intrusion:loud", "--labels=false",
		"-o", logPath, "--truth", truthPath, "--inventory", inventoryPath)
	steps := decodeJSONLines[simulate.Attack](t, mustReadFile(t, truthPath))
	scanned := decodeJSONLines[incident.Incident](t, mustRunCommand(t, "scan", logPath, "--inventory", inventoryPath, "--format", "json"))
	checkSequence(t, sequence.List(scanned), steps)

	// serve is killed between the sweep and the lateral movement.
	log := mustReadFile(t, logPath)
	header := regexp.MustCompile(`^(#.*\n)*`).FindString(log)
	records := slices.DeleteFunc(slices.Collect(strings.Lines(log)), func(line string) bool { return line[0] == '#' })
	splitIndex := slices.IndexFunc(records, func(line string) bool { return line > fmt.Sprint(steps[2].FirstSeen.Unix()-60) })
	chatPath := filepath.Join(directory, "chat.json")
	config := mustWriteFile(t, "serve.yaml", fmt.Sprintf("notify: {destinations: [{file: %q, format: slack}]}\n", chatPath))
	f := &consoleFixture{dataDir: t.TempDir(), logDir: t.TempDir()}
	f.args = []string{"--watch", f.logDir, "--inventory", inventoryPath, "--config", config, "--retrain", "never"}
	for i, bounds := range [][2]int{{0, splitIndex}, {splitIndex, len(records)}} {
		if i > 0 {
			f.process.kill()
		}
		writeLogChunk(t, f.logDir, i, header+strings.Join(records[bounds[0]:bounds[1]], ""))
		f.process = startServe(t, f.dataDir, f.args...)
		f.process.waitForRecords(bounds[1])
		f.process.waitUntil("the notifications are delivered", func() bool { return f.process.fetchHealth().Notifications[0].Pending == 0 })
	}
	var list struct{ Sequences []*sequence.Sequence }
	f.process.callAPI(http.MethodGet, "/api/v1/sequences", "", &list)
	checkSequence(t, list.Sequences, steps)
	chat := mustReadFile(t, chatPath)
	messageCount := strings.Count(chat, "/sequences/"+list.Sequences[0].ID)
	if strings.Count(chat, `{"text":"New sequence`) != 1 || messageCount < 2 || messageCount != strings.Count(chat, "/sequences/") {
		t.Errorf("expected one alert for the sequence, and then its updates:\n%s", chat)
	}

	t.Run("Console", func(t *testing.T) {
		f.browser = openBrowser(t)
		f.signIn()
		checkSequencePages(f, steps)
		checkSentenceAgreesWithEvidence(f)
		checkDraftsPage(f, steps[0])
	})
}

// checkNoOverflow fails if the page is wider than a phone's screen.
func (b browser) checkNoOverflow() {
	b.t.Helper()
	b.runActions(chromedp.EmulateViewport(360, 740))
	b.waitUntil(`document.documentElement.scrollWidth <= 360`)
	b.runActions(chromedp.EmulateViewport(1280, 900))
}

func checkSequencePages(f *consoleFixture, steps []simulate.Attack) {
	f.waitForText("#sequences", "The likely entry was")
	f.pressShortcut("gq")
	f.waitForText("#list", "1 sequence")
	f.checkNoOverflow()
	f.clickElement("[data-row]")
	f.waitUntil(`/Initial access.*Command and control.*Discovery.*Lateral movement.*Exfiltration/s.test(text(".steps"))`)
	// The graph leads from the bastion through both hosts to the destination of the upload.
	f.waitForText(".graph > li > p", steps[0].Entry.Via.String())
	f.waitUntil(`text(".graph ul ul ul").includes(%q)`, steps[len(steps)-1].Targets[0].String())
	f.checkNoOverflow()
	f.clickElement("[data-all]")
	f.clickElement("[value=acknowledge]")
	f.waitForText("h1", "Acknowledged")
}

// checkSentenceAgreesWithEvidence opens each step of the sequence on the page.
func checkSentenceAgreesWithEvidence(f *consoleFixture) {
	paths, err := chromedp.Run(f.tabCtx, chromedp.Evaluate[[]string](`[...document.querySelectorAll(".steps a")].map((link) => link.pathname)`))
	if err != nil || len(paths) < 4 {
		f.t.Fatalf("steps %q, error %v", paths, err)
	}
	// Each of these facts that is evidence has the same value in the sentence.
	const listValues = `[...document.querySelectorAll(".bars p")].filter((label) => /duration of|addresses probed|peers reached/.test(label.innerText))
		.map((label) => label.nextElementSibling.nextElementSibling.nextElementSibling.innerText)`
	comparedCount := 0
	for _, path := range slices.Backward(paths) {
		f.openPage(path)
		f.waitUntil(`text(".bars").includes("observed") && !text(".bars").includes("below baseline")`)
		values, err := chromedp.Run(f.tabCtx, chromedp.Evaluate[[]string](listValues))
		if err != nil {
			f.t.Fatal(err)
		}
		for _, value := range values {
			f.waitForText(".lead", " "+value)
			comparedCount++
		}
	}
	if comparedCount < 2 {
		f.t.Errorf("%d values were compared, expected at least 2", comparedCount)
	}
}

func checkDraftsPage(f *consoleFixture, beacon simulate.Attack) {
	f.waitForText("#response", "Find the process")
	f.clickElement("#response .button")
	f.waitForText("#nftables summary", "would have blocked no other traffic")
	f.clickElement("#nftables summary")
	f.waitUntil(`text("#nftables").includes(%q) && text("#nftables").includes("nft delete table")`, "daddr { "+beacon.Targets[0].String()+"/32 }")
	f.clickElement("#aws-sg summary")
	f.waitUntil(`text("#aws-sg summary").includes("other flows") && text("#aws-sg tbody").includes(%q)`, beacon.Sources[0].String())
	f.checkNoOverflow()
}
