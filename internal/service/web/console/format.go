package console

import (
	"fmt"
	"html/template"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/output/report"
	"github.com/flowsieve/flowsieve/internal/table"
)

// templateFuncs holds the formatting functions that templates can call.
var templateFuncs = template.FuncMap{
	"formatAssetPath": formatAssetPath,
	"formatHostPath":  formatHostPath,
	"escapePath":      url.PathEscape,
	"getInputStatus":  getInputStatus,
	"getSensorStatus": getSensorStatus,

	"capitalize":      func(value any) string { return textfmt.Capitalize(fmt.Sprint(value)) },
	"formatKind":      report.FormatKind,
	"joinList":        func(parts []string) string { return strings.Join(parts, ", ") },
	"formatInputName": formatInputName,
	"getBaseName":     path.Base,
	"truncateHash":    func(hash string) string { return hash[:min(len(hash), 10)] },

	"formatNumber":   func(value any) string { return humanize.Commaf(toFloat(value)) },
	"formatCount":    func(value any, noun string) string { return textfmt.FormatCount(int64(toFloat(value)), noun) },
	"formatBytes":    func(value any) string { return finding.FormatQuantity(toFloat(value), table.Bytes) },
	"formatQuantity": func(value float64) string { return finding.FormatQuantity(value, "") },
	"formatPercent":  textfmt.FormatPercent,

	"formatFlowTime":     formatFlowTime,
	"formatTimeRange":    textfmt.FormatTimeRange,
	"formatTime":         formatTime,
	"formatLastDay":      formatLastDay,
	"formatExpiry":       formatExpiry,
	"formatDuration":     formatDuration,
	"formatRelativeTime": formatRelativeTime,
}

// toFloat converts an int, int64 or uint64 to float64. It takes any because templates cannot
// call generic functions.
func toFloat(value any) float64 {
	switch value := value.(type) {
	case int:
		return float64(value)
	case int64:
		return float64(value)
	case uint64:
		return float64(value)
	}
	panic(fmt.Sprintf("unsupported count type %T", value)) // the template engine returns a panic as an error
}

func formatHostPath(address string) string { return "/hosts/" + url.PathEscape(address) }

// formatFlowTime formats Unix nanoseconds for a table of flows.
func formatFlowTime(unixNanos int64) string {
	return time.Unix(0, unixNanos).UTC().Format("01-02 15:04:05")
}

func formatInputName(name string) string {
	if name == "-" {
		return "standard input"
	}
	return name
}

// formatStep formats the duration of a chart step, for use after "per".
func formatStep(step time.Duration) string {
	name, isFound := map[time.Duration]string{time.Second: "second", time.Minute: "minute", time.Hour: "hour", day: "day"}[step]
	if isFound {
		return name
	}
	return formatDuration(step)
}

func formatTime(timestamp time.Time) string {
	return timestamp.UTC().Format("2006-01-02 15:04") + " UTC"
}

func formatDuration(duration time.Duration) string {
	return finding.FormatQuantity(textfmt.RoundSignificant(duration.Seconds(), 3), table.Seconds)
}

func formatRelativeTime(now, timestamp time.Time) string {
	switch {
	case timestamp.IsZero():
		return "never"
	case now.Sub(timestamp) < 10*time.Second:
		return "just now"
	}
	return humanize.RelTime(timestamp, now, "ago", "")
}
