//go:build !linux

package stream

import (
	"errors"
	"net"
)

// enlargeReceiveBuffer halves the requested size until it is accepted, because
// the BSDs reject sizes above their limit.
func enlargeReceiveBuffer(conn *net.UDPConn) {
	for size := socketBufferSize; size > maxDatagramSize && conn.SetReadBuffer(size) != nil; {
		size /= 2
	}
}

// readKernelDropCount returns 0, because only Linux counts drops per socket.
func readKernelDropCount(*net.UDPConn) uint32 { return 0 }

func (s *Set) openInterfaces() error {
	if len(s.settings.Interfaces) > 0 {
		return errors.New("--interface captures only on Linux; have tcpdump write rotating files to a directory, and --watch that")
	}
	return nil
}
