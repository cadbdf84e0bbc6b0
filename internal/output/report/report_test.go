package report

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/rivo/uniseg"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
)

var updateGolden = flag.Bool("update", false, "update the golden files in testdata")

func renderResult(t *testing.T, name string, result *incident.Result, options Options) string {
	t.Helper()
	format, err := LookupFormat(name)
	if err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	if err := format.Write(&output, result, options); err != nil {
		t.Fatal(err)
	}
	return output.String()
}

func TestGoldenFiles(t *testing.T) {
	options := Options{Width: 100, Version: "1.2.3", Now: baseTime.AddDate(1, 0, 0)}
	twoIncidents := newMixedResult()
	twoIncidents.Incidents = []incident.Incident{twoIncidents.Incidents[1], newTabularResult().Incidents[0]}
	for file, actual := range map[string]string{
		"busy.txt":    renderResult(t, "text", newMixedResult(), options),
		"crowded.txt": renderResult(t, "text", newLargeResult(500), options),
		"table.txt":   renderResult(t, "text", newTabularResult(), options),
		"pair.json":   renderResult(t, "json", twoIncidents, options),
		"pair.ocsf":   renderResult(t, "OCSF", twoIncidents, options),
		"pair.eve":    renderResult(t, "eve", twoIncidents, options),
	} {
		path := filepath.Join("testdata", file)
		if *updateGolden {
			if err := os.WriteFile(path, []byte(actual), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		expected, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(expected), actual); diff != "" {
			t.Errorf("%s differs; run with -update if the change is intended:\n%s", path, diff)
		}
	}
}

func TestTextFitsTerminalSize(t *testing.T) {
	for _, result := range []*incident.Result{newMixedResult(), newLargeResult(9), newLargeResult(500)} {
		lines := strings.Split(strings.TrimSpace(renderResult(t, "text", result, Options{Width: 80})), "\n")
		if len(lines) > maxScreenLines {
			t.Errorf("%d incidents use %d lines, expected at most maxScreenLines", len(result.Incidents), len(lines))
		}
		for _, line := range lines {
			if uniseg.StringWidth(line) > 80 || strings.HasSuffix(line, " ") {
				t.Errorf("line is too wide or has a trailing space: %q", line)
			}
		}
		fullText := renderResult(t, "text", result, Options{ShowAll: true})
		for _, inc := range result.Incidents {
			if !strings.Contains(fullText, inc.ID[:8]) || !strings.Contains(fullText, inc.Summary) {
				t.Fatalf("output with ShowAll omits incident %s", inc.ID)
			}
		}
	}
}

func TestColorOnlyAddsEscapeSequences(t *testing.T) {
	plain := renderResult(t, "text", newLargeResult(30), Options{Width: 60})
	coloredText := renderResult(t, "text", newLargeResult(30), Options{Width: 60, UseColor: true})
	if strippedText := regexp.MustCompile("\x1b\\[[0-9;]+m").ReplaceAllString(coloredText, ""); strippedText != plain || coloredText == plain {
		t.Error(cmp.Diff(plain, strippedText))
	}
}

func TestTextEscapesControlCharacters(t *testing.T) {
	for _, showAll := range []bool{false, true} {
		text := renderResult(t, "text", newResultWithUserText("a\x1b[2J\r\nLOW\u202e\u009b\x00é"), Options{ShowAll: showAll})
		if i := strings.IndexFunc(text, func(char rune) bool { return char != '\n' && !unicode.IsGraphic(char) }); i >= 0 {
			t.Errorf("control character in %q", text[i:])
		}
		if !strings.Contains(text, `a\x1b[2J\r\nLOW\u202e\u009b\x00é`) {
			t.Errorf("control characters are not escaped:\n%s", text)
		}
	}
}

func TestEmptyResultWarnsOfIncompleteCoverage(t *testing.T) {
	for expected, result := range map[string]*incident.Result{
		"too few flows":             {Flows: 12},
		"No flows to analyse":       {},
		"3 records could not be":    {Flows: 1e6, Skipped: 3},
		"no addresses":              {Flows: 1e6, Limits: []string{"There are no addresses."}},
		"scanner: 5 flows, 1 incid": {Flows: 1e6, Suppressed: []incident.Suppressed{{Reason: "scanner", Incidents: 1, Flows: 5}}},
	} {
		text := renderResult(t, "text", result, Options{})
		if !strings.Contains(text, expected) || !strings.Contains(text, "is inconclusive") {
			t.Errorf("expected %q and a coverage warning in:\n%s", expected, text)
		}
	}
	text := renderResult(t, "text", &incident.Result{Flows: 1e6}, Options{})
	if text != "No incidents found in 1,000,000 flows\n" {
		t.Errorf("unexpected output %q", text)
	}
}

func TestOCSFSeverityAndDirection(t *testing.T) {
	// OCSF enumerations: severity is 5 (critical) to 2 (low); direction is 1 (inbound), 2 (outbound)
	// or 3 (lateral).
	expected := [][2]int{{5, 2}, {4, 1}, {4, 3}, {3, 2}, {2, 3}, {2, 1}, {2, 1}}
	var actual [][2]int
	for line := range strings.Lines(renderResult(t, "ocsf", newMixedResult(), Options{})) {
		var event struct {
			Severity  int `json:"severity_id"`
			Evidences []struct {
				Connection struct {
					Direction int `json:"direction_id"`
				} `json:"connection_info"`
			}
		}
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatal(err)
		}
		actual = append(actual, [2]int{event.Severity, event.Evidences[0].Connection.Direction})
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Error(diff)
	}
}

func TestEVESignatureIDsAreUnique(t *testing.T) {
	seenSet := map[int]bool{0: true}
	for _, kind := range detect.Kinds() {
		if id := detect.DescribeKind(kind).SignatureID; seenSet[id] {
			t.Errorf("%s has a missing or duplicate signature ID %d", kind, id)
		} else {
			seenSet[id] = true
		}
	}
}

func TestTimesAreWrittenInUTC(t *testing.T) {
	localTimeResult := newMixedResult()
	zone := time.FixedZone("", 5*3600)
	for i := range localTimeResult.Incidents {
		inc := &localTimeResult.Incidents[i]
		inc.FirstSeen = inc.FirstSeen.In(zone)
		inc.LastSeen = inc.LastSeen.In(zone)
	}
	for _, name := range ListFormatNames() {
		if renderResult(t, name, localTimeResult, Options{}) != renderResult(t, name, newMixedResult(), Options{}) {
			t.Errorf("%s depends on the time zone", name)
		}
	}
}
