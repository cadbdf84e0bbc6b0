package store_test

import (
	"database/sql"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func openStore(t *testing.T, directory string) *store.Store {
	t.Helper()
	database, err := store.Open(t.Context(), directory)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { database.Close() })
	return database
}

func TestFileModeIsPrivateAndNewerSchemaIsRejected(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "odd name #1 100%")
	openStore(t, directory).Close()
	path := filepath.Join(directory, store.FileName)
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("%v, %v", info, err)
	}
	db, err := sql.Open("sqlite", path)
	if err == nil {
		_, err = db.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)`)
	}
	if err := errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := store.Open(t.Context(), directory); !errors.Is(err, store.ErrNewerSchema) {
		t.Error(err)
	}
}

func TestEmptyDatabaseFileIsRejected(t *testing.T) {
	directory := t.TempDir()
	openStore(t, directory).Close()
	if err := os.Truncate(filepath.Join(directory, store.FileName), 0); err != nil {
		t.Fatal(err)
	}
	if _, err := store.Open(t.Context(), directory); !errors.Is(err, store.ErrTruncated) {
		t.Errorf("Open returned %v, expected ErrTruncated", err)
	}
}

func TestFailedUpdateRollsBack(t *testing.T) {
	database := openStore(t, t.TempDir())
	err := database.Update(t.Context(), func(tx *store.Tx) error {
		tx.SetPosition("before", []byte("1"))
		tx.PutSamples("no such incident", nil)
		tx.SetPosition("after", []byte("2"))
		return nil
	})
	if positions, _ := database.ListPositions(t.Context()); err == nil || len(positions) != 0 {
		t.Errorf("%v, %v", positions, err)
	}
}

func TestQueriesMatchReferenceFilter(t *testing.T) {
	database := openStore(t, t.TempDir())
	start := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
	var incidents []store.Incident
	for i := range 200 {
		first := start.Add(time.Duration(i%50) * time.Hour)
		incidents = append(incidents, store.Incident{
			Incident: incident.Incident{
				ID: fmt.Sprintf(
					"%032x",
					i,
				),
				Kind:      detect.Kinds()[i%5],
				Severity:  finding.Severity(1 + i%4),
				Summary:   fmt.Sprintf("Größe %d%% up", i%7),
				FirstSeen: first,
				LastSeen:  first.Add(time.Hour),
				Sources:   []string{fmt.Sprint("10.0.0.", i)},
				Targets:   []string{"2001:db8::1"},
			},
			Status:      []store.Status{store.StatusOpen, store.StatusClosed, store.StatusAcknowledged}[i%3],
			Withdrawn:   i == 7,
			Suppression: int64(i / 190),
		})
	}
	if err := database.Update(t.Context(), func(tx *store.Tx) error {
		for i := range incidents {
			tx.PutIncident(&incidents[i])
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	for name, testCase := range map[string]struct {
		query   store.Query
		matches func(i int) bool
	}{
		"all":        {store.Query{}, func(int) bool { return true }},
		"suppressed": {store.Query{Suppressed: true, NewestFirst: true}, func(int) bool { return true }},
		"lists": {
			store.Query{Statuses: []store.Status{store.StatusOpen}, Severities: []finding.Severity{finding.Low, finding.High}, Kinds: detect.Kinds()[:2]},
			func(i int) bool { return i%3 == 0 && i%2 == 0 && i%5 < 2 },
		},
		"network": {store.Query{Host: netip.MustParsePrefix("10.0.0.70/27")}, func(i int) bool { return i >= 64 && i < 96 }},
		"IPv6":    {store.Query{Host: netip.MustParsePrefix("2001:db8::/32"), NewestFirst: true}, func(int) bool { return true }},
		"words":   {store.Query{Text: "3% GRÖßE"}, func(i int) bool { return i%7 == 3 }},
		"times":   {store.Query{Since: start.Add(10 * time.Hour), Until: start.Add(12 * time.Hour)}, func(i int) bool { return i%50 >= 9 && i%50 < 12 }},
	} {
		var expected, actual []string
		for i, record := range incidents {
			if testCase.matches(i) && !record.Withdrawn && (record.Suppression != 0) == testCase.query.Suppressed {
				expected = append(expected, record.ID)
			}
		}
		var listedIncidents []store.Incident
		for testCase.query.Limit = 17; testCase.query.Offset < len(expected); testCase.query.Offset += testCase.query.Limit {
			page, err := database.QueryIncidents(t.Context(), testCase.query)
			listedIncidents = append(listedIncidents, page.Incidents...)
			if err != nil || page.Total != len(expected) {
				t.Fatalf("%s: a total of %d, expected %d: %v", name, page.Total, len(expected), err)
			}
		}
		for _, record := range listedIncidents {
			actual = append(actual, record.ID)
		}
		isSorted := slices.IsSortedFunc(listedIncidents, func(left, right store.Incident) int {
			if testCase.query.NewestFirst {
				return right.LastSeen.Compare(left.LastSeen)
			}
			return int(right.Severity) - int(left.Severity)
		})
		slices.Sort(actual)
		if !isSorted || len(expected) == 0 || !slices.Equal(actual, expected) {
			t.Errorf("%s: ordered %v, actual %v, expected %v", name, isSorted, actual, expected)
		}
	}
}
