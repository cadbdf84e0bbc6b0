package query

import (
	"errors"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func newTestTime(day, hour, minute int) time.Time {
	return time.Date(2026, 1, day, hour, minute, 0, 0, time.UTC)
}

var now, newest = newTestTime(9, 12, 10), newTestTime(5, 9, 30)

func TestParseIncidents(t *testing.T) {
	for rawQuery, expected := range map[string]store.Query{
		"":                                 {},
		"q=&kind=&sort=severity":           {},
		"severity=High,+low&severity=high": {Severities: []finding.Severity{finding.High, finding.Low}},
		"status=open&kind=flood&q=a+b": {
			Statuses: []store.Status{store.StatusOpen}, Kinds: []finding.Kind{finding.Flood}, Text: "a b",
		},
		"host=+10.0.1.7/24&verdict=benign": {
			Host: netip.MustParsePrefix("10.0.1.0/24"), Verdicts: []store.Verdict{store.VerdictBenign},
		},
		"since=2026-01-05T09:30&until=1d":      {Since: newest, Until: newTestTime(8, 12, 10)},
		"suppressed=true&sort=newest":          {Suppressed: true, NewestFirst: true},
		"limit=1000&offset=3&suppressed=false": {Limit: 1000, Offset: 3},
	} {
		if actual, err := ParseIncidents(rawQuery, now); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%q: %+v, %v", rawQuery, actual, err)
		}
	}
	for rawQuery, expected := range map[string]string{
		"severty=high":    `unknown parameter "severty"`,
		"severity=urgent": "low, medium, high, critical",
		"host=10.0.0.300": "not an address",
		"since=soon":      "since: ",
		"limit=1001":      "from 1 to 1000",
		"offset=-1":       "offset: ",
		"kind=flood;q=a":  "semicolon",
	} {
		if _, err := ParseIncidents(rawQuery, now); !errors.As(err, new(Error)) || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: %v", rawQuery, err)
		}
	}
}

func TestParseTraffic(t *testing.T) {
	for rawQuery, expected := range map[string]TimeRange{
		"":                         {newTestTime(4, 10, 0), newTestTime(5, 10, 0), time.Hour},
		"since=1h&step=15m":        {newTestTime(9, 11, 0), newTestTime(9, 12, 15), 15 * time.Minute},
		"until=2026-01-03&step=1d": {newTestTime(2, 0, 0), newTestTime(3, 0, 0), 24 * time.Hour},
	} {
		if actual, err := ParseTraffic(rawQuery, now, newest); err != nil || actual != expected {
			t.Errorf("%q: %+v, %v", rawQuery, actual, err)
		}
	}
	for _, rawQuery := range []string{"step=90s", "step=0", "since=1h&until=1d", "since=30d&step=1m"} {
		if _, err := ParseTraffic(rawQuery, now, newest); !errors.As(err, new(Error)) {
			t.Errorf("%q: %v", rawQuery, err)
		}
	}
}

func FuzzParseQueries(f *testing.F) {
	for _, seed := range []string{
		"since=0001-01-02&until=9999-12-31&step=100000d", "step=7m", "severity=low,,&limit=9", "until=1969-01-01T00:01",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rawQuery string) {
		if incidentQuery, err := ParseIncidents(rawQuery, now); err == nil &&
			(incidentQuery.Offset < 0 || incidentQuery.Limit > store.MaxLimit || len(incidentQuery.Severities) > 4) {
			t.Errorf("%+v", incidentQuery)
		}
		if timeRange, err := ParseTraffic(rawQuery, now, newest); err == nil &&
			(timeRange.PeriodCount() < 1 || timeRange.PeriodCount() > maxPeriodCount) {
			t.Errorf("%+v", timeRange)
		}
	})
}
