package report

import (
	"flag"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
)

var pageDirectory = flag.String("pages", "", "directory in which to save the generated HTML pages")

const injectedMarkup = `</style></title><script>alert(1)</script><img src=x onerror="alert('2')">` + "\u202e"

func TestWriteHTML(t *testing.T) {
	noIncidents := newMixedResult()
	zeroDuration := newMixedResult()
	noIncidents.Incidents = nil
	noIncidents.Limits = nil
	noIncidents.Suppressed = nil
	noIncidents.Skipped = 0
	noIncidents.Map = noIncidents.Map[:2000]
	zeroDuration.Incidents = zeroDuration.Incidents[:1]
	zeroDuration.Last = zeroDuration.First
	zeroDuration.Traffic = nil
	zeroDuration.Map = zeroDuration.Map[:1]
	for name, testCase := range map[string]struct {
		result   *incident.Result
		sections string
	}{
		"busy":    {newMixedResult(), "timeline incidents hosts clusters coverage"},
		"crowded": {newLargeResult(500), "timeline incidents hosts clusters coverage"},
		"hostile": {newResultWithUserText(injectedMarkup), "timeline incidents hosts clusters coverage"},
		"instant": {zeroDuration, "timeline incidents clusters coverage"},
		"table":   {newTabularResult(), "incidents coverage"},
		"quiet":   {noIncidents, "timeline clusters coverage"},
		"empty":   {&incident.Result{}, "coverage"},
	} {
		t.Run(name, func(t *testing.T) {
			var output strings.Builder
			if err := WriteHTML(&output, testCase.result, Options{Version: "1.2.3"}); err != nil {
				t.Fatal(err)
			}
			page := output.String()
			if *pageDirectory != "" {
				if err := os.WriteFile(filepath.Join(*pageDirectory, name+".html"), []byte(page), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if actual := strings.Join(findCaptures(`<section id="(.*?)"`, page), " "); actual != testCase.sections {
				t.Errorf("unexpected sections: %s", actual)
			}
			checkPage(t, page, testCase.result)
		})
	}
}

func findCaptures(pattern, text string) []string {
	var captures []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		captures = append(captures, match[1])
	}
	return captures
}

func checkPage(t *testing.T, page string, result *incident.Result) {
	for _, forbidden := range []string{"<script", "<img", ` style="`, "\u202e", "NaN", "Inf%", "ZgotmplZ", "0001-01-01"} {
		if strings.Contains(page, forbidden) {
			t.Errorf("page contains %q", forbidden)
		}
	}
	for _, anchor := range findCaptures(`href="#(.*?)"`, page) {
		if !strings.Contains(page, ` id="`+anchor+`"`) {
			t.Errorf("link target %s does not exist", anchor)
		}
	}
	if cardCount := strings.Count(page, `<details class="incident`); cardCount != len(result.Incidents) {
		t.Errorf("%d cards for %d incidents", cardCount, len(result.Incidents))
	}
	text := html.UnescapeString(page)
	for _, warning := range result.Limits {
		if !strings.Contains(text, strings.TrimSuffix(warning, "\u202e")) {
			t.Errorf("page does not contain the warning %q", warning)
		}
	}
	if hasWarning := strings.Contains(text, "is inconclusive"); hasWarning != (result.Flows == 0) {
		t.Errorf("hasWarning = %v, expected a warning only without flows", hasWarning)
	}
}
