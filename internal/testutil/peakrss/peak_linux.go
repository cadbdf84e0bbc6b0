package peakrss

import (
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
)

// Reset releases this process's free memory and clears its peak. A child process inherits the
// peak, so call Reset before starting one.
func Reset() {
	debug.FreeOSMemory()
	const resetPeakCommand = "5"
	_ = os.WriteFile("/proc/self/clear_refs", []byte(resetPeakCommand), 0) // on failure, the reported peak is an upper bound
}

// Self is this process's peak since the last [Reset].
func Self() uint64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	number, _, _ := strings.Cut(rest, "kB")
	kilobytes, _ := strconv.ParseUint(strings.TrimSpace(number), 10, 64)
	return kilobytes << 10
}

// OfProcess returns the peak of a child process that has exited.
func OfProcess(child *os.ProcessState) uint64 {
	return uint64(child.SysUsage().(*syscall.Rusage).Maxrss) << 10
}
