package peakrss

import (
	"syscall"
	"testing"
)

func TestResetClearsPeak(t *testing.T) {
	const size = 64 << 20
	memory, err := syscall.Mmap(-1, 0, size, syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE|syscall.MAP_POPULATE)
	if err != nil {
		t.Fatal(err)
	}
	if err := syscall.Munmap(memory); err != nil {
		t.Fatal(err)
	}
	high := Self()
	Reset()
	if low := Self(); high < size || low == 0 || low > high-size/2 {
		t.Errorf("the peak was %d bytes, and %d after a reset", high, low)
	}
}
