package cli

import (
	"os"
	"runtime/debug"
)

// spoolGCPercent suits a heap that is mostly spooled records. They hold no pointers, so a collection
// is cheap, and the default of 100 would let garbage grow as large as the spool.
const spoolGCPercent = 30

// limitHeapGrowth sets the garbage collector's target, unless the user has set GOGC. It returns a
// function that restores the previous target.
func limitHeapGrowth() (restore func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	previousPercent := debug.SetGCPercent(spoolGCPercent)
	return func() { debug.SetGCPercent(previousPercent) }
}
