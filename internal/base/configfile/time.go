package configfile

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseTime parses an absolute time, or a duration before now. Empty text yields the zero time.
func ParseTime(text string, now time.Time) (time.Time, error) {
	midnight := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
	switch strings.ToLower(text) {
	case "":
		return time.Time{}, nil
	case "now":
		return now, nil
	case "today":
		return midnight, nil
	case "yesterday":
		return midnight.AddDate(0, 0, -1), nil
	}
	if age, err := ParseDuration(text); err == nil && age > 0 {
		return now.Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04",
		time.DateOnly} {
		if parsedTime, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return parsedTime, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.60q is not a time; write 2026-01-05, 2026-01-05T09:00:00Z, yesterday, 6h or 7d", text)
}

// ParseDuration is [time.ParseDuration] with the additional unit "d" (24 hours).
func ParseDuration(text string) (time.Duration, error) {
	if number, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseFloat(number, 64); err == nil {
			return time.ParseDuration(strconv.FormatFloat(24*days, 'f', -1, 64) + "h")
		}
	}
	return time.ParseDuration(text)
}
