package kernel

import (
	"math/rand/v2"
	"os"
	"runtime/debug"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// allocateGuardedPage returns a page of values that is followed by an unreadable guard page.
func allocateGuardedPage(t *testing.T) []float32 {
	t.Helper()
	pageSize := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 2*pageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	if err := unix.Mprotect(memory[pageSize:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	return unsafe.Slice((*float32)(unsafe.Pointer(&memory[0])), pageSize/4)
}

// Every operand ends at a guard page, so an out-of-bounds access faults.
func TestTailAccessesStayInBounds(t *testing.T) {
	source := allocateGuardedPage(t)
	destination := allocateGuardedPage(t)
	sourceMatrix := func(rows, cols int) Matrix { return NewMatrix(source[len(source)-rows*cols:], rows, cols) }
	destinationMatrix := func(rows, cols int) Matrix { return NewMatrix(destination[len(destination)-rows*cols:], rows, cols) }
	runOnEveryPath(t, func(t *testing.T, _ *rand.Rand) {
		debug.SetPanicOnFault(true)
		defer func() {
			if fault := recover(); fault != nil {
				t.Error(fault)
			}
		}()
		for rowCount := 1; rowCount <= 10; rowCount++ {
			for columnCount := 1; columnCount <= 90; columnCount++ {
				row := sourceMatrix(1, columnCount).Data
				Mul(
					destinationMatrix(rowCount, columnCount),
					sourceMatrix(rowCount, 3),
					sourceMatrix(3, columnCount),
					FusedOps{Accumulate: true, Bias: row},
				)
				MulTransposed(
					destinationMatrix(rowCount, columnCount), sourceMatrix(3, rowCount), sourceMatrix(3, columnCount), FusedOps{},
				)
				Transpose(destinationMatrix(rowCount, columnCount), sourceMatrix(columnCount, rowCount))
				LogScale(destinationMatrix(rowCount, columnCount).Data, sourceMatrix(rowCount, columnCount).Data, row, row, row)
				SquaredErrors(
					destinationMatrix(1, rowCount).Data,
					sourceMatrix(rowCount, columnCount).Data,
					sourceMatrix(rowCount, columnCount).Data,
				)
				NewPoints(sourceMatrix(columnCount, rowCount).Data, rowCount).SquaredDistances(
					destinationMatrix(1, columnCount).Data, sourceMatrix(1, rowCount).Data,
				)
			}
		}
	})
}
