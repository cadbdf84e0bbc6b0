package page

import (
	"crypto/sha256"
	"encoding/base64"
	"html"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func renderPage(t *testing.T, blocks ...Block) string {
	t.Helper()
	var builder strings.Builder
	if err := (&Page{IntroBlocks: blocks, Style: "a > b {\r\n}"}).Write(&builder); err != nil {
		t.Fatal(err)
	}
	return builder.String()
}

func TestCSPAllowsOnlyInlineStyleSheet(t *testing.T) {
	text := renderPage(t)
	hash := sha256.Sum256([]byte(regexp.MustCompile(`(?s)<style>(.*)</style>`).FindStringSubmatch(text)[1]))
	expected := "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "';"
	if !strings.Contains(html.UnescapeString(text), expected) {
		t.Errorf("page does not contain %s", expected)
	}
}

func TestBuildPath(t *testing.T) {
	plot := Plot{X: Axis{Max: 10}, Y: Axis{Min: 0.01, Max: 1, Logarithmic: true}}
	points := []Point{{X: 0, Y: 0}, {X: 5, Y: 0.1}, {X: 5, Y: 0.1}, {X: math.NaN()}, {X: 99, Y: 1}, {X: 5, Y: 0.1}}
	for shape, expected := range map[Shape]string{
		"":   "M0 1000L500 500L1000 0L500 500",
		Area: "M0 1000V1000L500 500L1000 0L500 500V1000",
		Dots: "M0 1000h0M500 500h0M1000 0h0",
	} {
		if actual := plot.buildPath(Series{Points: points, Shape: shape}); actual != expected {
			t.Errorf("path for shape %q = %s, expected %s", shape, actual, expected)
		}
	}
}

func TestPlotAxesFitPoints(t *testing.T) {
	text := renderPage(t, Plot{Series: []Series{{Points: []Point{{X: 1, Y: -0.2}, {X: 35_000, Y: 0.2}}}}}, Plot{}, nil)
	for _, expected := range []string{`d="M0 1000L875 0"`, ">40k<", ">-0.1<"} {
		if !strings.Contains(text, expected) {
			t.Errorf("page does not contain %s", expected)
		}
	}
}

func TestAxesCoverRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		low := float64(rapid.IntRange(-1e6, 1e6).Draw(t, "low")) / 64
		high := low + float64(rapid.IntRange(0, 1e9).Draw(t, "span"))/64
		const tolerance = 1e-6
		if axis := NewNumberAxis("", low, high); axis.Min > low+tolerance || axis.Max < high-tolerance || len(axis.Ticks) < 2 {
			t.Errorf("%+v", axis)
		}
		first := time.Unix(rapid.Int64Range(-1e9, 4e9).Draw(t, "first"), 0)
		last := first.Add(time.Duration(rapid.Int64Range(0, 4e9).Draw(t, "seconds")) * time.Second)
		if axis := NewTimeAxis(first, last, 8); len(axis.Ticks) < 1 || len(axis.Ticks) > 9 || axis.Ticks[0].Value < axis.Min {
			t.Errorf("%+v", axis)
		}
	})
}
