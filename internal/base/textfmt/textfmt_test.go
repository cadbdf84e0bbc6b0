package textfmt

import (
	"testing"
	"time"
)

func TestFormatters(t *testing.T) {
	baseTime := time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)
	for _, testCase := range [][2]string{
		{FormatCount(1, "flow"), "1 flow"},
		{FormatCount(1840, "flow"), "1,840 flows"},
		{FormatPercent(0.00012345), "0.0123%"},
		{FormatPercent(0.99999), "over 99.9%"},
		{FormatPercent(1), "100%"},
		{FormatTimeRange(time.Time{}, time.Time{}), ""},
		{FormatTimeRange(baseTime, baseTime), "2026-01-05 12:00:00 UTC"},
		{FormatTimeRange(baseTime, baseTime.Add(9*time.Second)), "2026-01-05 12:00:00 to 12:00:09 UTC"},
		{FormatTimeRange(baseTime, baseTime.Add(13*time.Hour)), "2026-01-05 12:00 to 2026-01-06 01:00 UTC"},
		{Truncate("日本語の名前", 7), "日本語…"},
		{Truncate("short", 5), "short"},
		{EscapeNonPrintable("it's\t\xff"), "it's\\t\ufffd"},
	} {
		if testCase[0] != testCase[1] {
			t.Errorf("result = %q, expected %q", testCase[0], testCase[1])
		}
	}
}

func TestWrap(t *testing.T) {
	const text = "the file is cut short, so copy it again\n"
	for width, expected := range map[int]string{
		0:  `- the file is cut short, so copy it again\n`,
		24: "- the file is cut short,\n  so copy it again\\n",
	} {
		if actual := Wrap("- ", text, width); actual != expected {
			t.Errorf("Wrap at width %d = %q, expected %q", width, actual, expected)
		}
	}
}
