//go:build !linux

package peakrss

import "os"

// Reset does nothing here.
func Reset() {}

// Self is unknown here.
func Self() uint64 { return 0 }

// OfProcess is unknown here.
func OfProcess(*os.ProcessState) uint64 { return 0 }
