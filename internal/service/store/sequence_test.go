package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
)

func TestSequenceOrderIsIndependentOfLimit(t *testing.T) {
	const sequenceCount = 20
	ctx := t.Context()
	database, err := Open(ctx, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer database.Close()
	random := rand.New(rand.NewPCG(1, 0))
	err = database.Update(ctx, func(tx *Tx) error {
		for i := range 10 * sequenceCount {
			record := Incident{Status: []Status{StatusOpen, StatusClosed}[random.IntN(2)]}
			record.ID = fmt.Sprint(i)
			record.Kind = finding.Sweep
			record.Severity = finding.Low + finding.Severity(random.IntN(4))
			record.LastSeen = time.Unix(1e9+random.Int64N(1e6), 0)
			if i < 2*sequenceCount {
				record.Sequence = fmt.Sprint(i / 2)
			}
			tx.PutIncident(&record)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	expected, err := database.listSequenceIDs(ctx, MaxLimit)
	if err != nil || len(expected) != sequenceCount {
		t.Fatalf("sequences %q and error %v, expected %d sequences", expected, err, sequenceCount)
	}
	for limit := 1; limit <= sequenceCount; limit++ {
		actual, err := database.listSequenceIDs(ctx, limit)
		if err != nil || !slices.Equal(actual, expected[:limit]) {
			t.Errorf("limit %d: sequences %q and error %v, expected %q", limit, actual, err, expected[:limit])
		}
	}
}
