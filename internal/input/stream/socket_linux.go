package stream

import (
	"net"
	"unsafe"

	"golang.org/x/sys/unix"
)

// enlargeReceiveBuffer requests socketBufferSize, which the kernel caps at net.core.rmem_max. An
// undersized buffer appears as drops.
func enlargeReceiveBuffer(conn *net.UDPConn) { _ = conn.SetReadBuffer(socketBufferSize) }

// readKernelDropCount returns the number of datagrams dropped because the socket's buffer was
// full. The count wraps around.
func readKernelDropCount(conn *net.UDPConn) uint32 {
	var counts [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(counts))
	if rawConn, err := conn.SyscallConn(); err == nil {
		_ = rawConn.Control(func(fd uintptr) { // a kernel without SO_MEMINFO leaves the count at 0
			_, _, _ = unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO,
				uintptr(unsafe.Pointer(&counts)), uintptr(unsafe.Pointer(&size)), 0)
		})
	}
	return counts[unix.SK_MEMINFO_DROPS]
}
