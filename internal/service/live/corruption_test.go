package live_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// openDatabase opens the store in directory without the store package.
func openDatabase(t *testing.T, directory string) *sql.DB {
	db := must(sql.Open("sqlite", filepath.Join(directory, store.FileName)))
	t.Cleanup(func() { db.Close() })
	return db
}

// flipBit changes one bit of the data column in the first row of table.
func flipBit(db *sql.DB, table string) {
	var rowID int64
	var data []byte
	must(0, db.QueryRow(`SELECT rowid, data FROM `+table+` ORDER BY rowid LIMIT 1`).Scan(&rowID, &data))
	data[len(data)/2] ^= 1
	must(db.Exec(`UPDATE `+table+` SET data = ? WHERE rowid = ?`, data, rowID))
}

func TestCorruptBlockIsQuarantinedAndAnalysisContinues(t *testing.T) {
	const hour = "hour 2026-01-05 00:00 UTC"
	for name, test := range map[string]struct {
		corrupt           func(*sql.DB)
		expectedProblem   string
		expectedFlowCount int64
	}{
		"records":            {func(db *sql.DB) { flipBit(db, "records") }, "records of " + hour, 900},
		"provisional digest": {func(db *sql.DB) { flipBit(db, "digests") }, "digest of " + hour, 900},
		"records without checksum": {func(db *sql.DB) {
			must(db.Exec(`UPDATE records SET checksum = NULL, data = substr(data, 1, 100)`))
		}, "records of " + hour, 900},
		"final digest": {func(db *sql.DB) {
			must(db.Exec(`DELETE FROM records; UPDATE digests SET draft = 0`))
			flipBit(db, "digests")
		}, "its flows are lost", 500},
		"records and digest": {func(db *sql.DB) {
			flipBit(db, "records")
			flipBit(db, "digests")
		}, "its flows are lost", 500},
		"detector baseline": {func(db *sql.DB) {
			must(db.Exec(`INSERT INTO state VALUES ('history', x'00', 1)`))
		}, `the state "history"`, 900},
		"model": {func(db *sql.DB) {
			must(db.Exec(`INSERT INTO models VALUES (7, 1, ?, x'00')`, string(must(json.Marshal(store.Model{})))))
		}, "model 7", 900},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			directory := t.TempDir()
			h := startService(t, directory, live.Options{})
			h.sendFlows(generateBaselineFlows(0, 1), generatePortScan(0.5, "10.0.0.66", 1, 300))
			h.stop()
			test.corrupt(openDatabase(t, directory))

			h = startService(t, directory, live.Options{})
			h.expectedProblem = "Quarantined "
			h.waitUntilIdle()
			h.sendFlows(generateBaselineFlows(0, 2), generatePortScan(1.5, "10.0.0.67", 1, 300))
			health := h.Health()
			isNamed := slices.ContainsFunc(health.Problems, func(problem string) bool { return strings.Contains(problem, test.expectedProblem) })
			if !isNamed || health.Flows != test.expectedFlowCount {
				t.Errorf("problems %q and %d flows, expected %q and %d", health.Problems, health.Flows, test.expectedProblem, test.expectedFlowCount)
			}
			if scans := h.findIncidents(finding.PortScan); len(scans) != 2 {
				t.Errorf("%d port scans, expected one from before the corruption and one from after it", len(scans))
			}
			h.clockOffset.Store(int64(25 * time.Hour))
			if problems := h.Health().Problems; len(problems) > 0 {
				t.Errorf("problems %q after a day, expected none", problems)
			}
		})
	}
}

func TestOnceEndsWhenTheStoreKeepsFailing(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	st := must(store.Open(t.Context(), directory))
	defer st.Close()
	service := must(live.New(t.Context(), st, live.Options{Once: true}))
	must(openDatabase(t, directory).Exec(`CREATE TRIGGER fail BEFORE INSERT ON state BEGIN SELECT raise(ABORT, 'disk is full'); END`))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := service.Run(ctx)
	if err == nil || !strings.Contains(err.Error(), "disk is full") || ctx.Err() != nil {
		t.Errorf("Run returned %v, expected the store's error before the timeout", err)
	}
}
