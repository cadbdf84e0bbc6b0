package netns

import (
	"io"
	"net"
	"os/exec"
	"runtime"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// The two ends of a [Link].
const (
	Device     = "sieve0"
	NearIP     = "10.77.0.1"
	FarIP      = "10.77.0.2"
	peerDevice = "sieve1"
)

// Namespace is a private network stack, held by one thread until the test ends.
type Namespace struct {
	tb       testing.TB
	tasks    chan func()
	threadID int
}

// NewNamespace makes a namespace whose loopback is up. It skips the test without the rights or the tools.
func NewNamespace(tb testing.TB) *Namespace {
	tb.Helper()
	if _, err := exec.LookPath("ip"); err != nil {
		tb.Skip("ip is not installed")
	}
	n := &Namespace{tb: tb, tasks: make(chan func())}
	created := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so that the thread exits with its namespace
		n.threadID = unix.Gettid()
		created <- unix.Unshare(unix.CLONE_NEWNET)
		for task := range n.tasks {
			task()
		}
	}()
	tb.Cleanup(func() { close(n.tasks) })
	if err := <-created; err != nil {
		tb.Skipf("cannot make a network namespace: %v", err)
	}
	n.RunIP("link", "set", "lo", "up")
	return n
}

// Do runs a function whose sockets and child processes belong to the namespace.
// The test fails on its error.
func (n *Namespace) Do(task func() error) {
	n.tb.Helper()
	if err := n.Try(task); err != nil {
		n.tb.Fatal(err)
	}
}

// Try is Do that returns the error.
func (n *Namespace) Try(task func() error) error {
	done := make(chan error)
	n.tasks <- func() { done <- task() }
	return <-done
}

// RunIP runs the ip command.
func (n *Namespace) RunIP(arguments ...string) {
	n.tb.Helper()
	n.Do(exec.Command("ip", arguments...).Run)
}

// Link is two namespaces joined by a veth pair. Device is in Near.
type Link struct{ Near, Far *Namespace }

// NewLink makes a link that is up.
func NewLink(tb testing.TB) Link {
	tb.Helper()
	l := Link{NewNamespace(tb), NewNamespace(tb)}
	add := exec.Command("ip", "link", "add", Device, "type", "veth", "peer", "name", peerDevice, "netns", strconv.Itoa(l.Far.threadID))
	if err := l.Near.Try(add.Run); err != nil {
		tb.Skipf("cannot make a veth pair: %v", err)
	}
	l.Near.RunIP("address", "add", NearIP+"/24", "dev", Device)
	l.Far.RunIP("address", "add", FarIP+"/24", "dev", peerDevice)
	l.Near.RunIP("link", "set", Device, "up")
	l.Far.RunIP("link", "set", peerDevice, "up")
	return l
}

// Upload makes TCP connections from one namespace to an address in another,
// each of which sends some bytes and closes. It returns the server's port.
func Upload(from, to *Namespace, ip string, connections, size int) uint16 {
	from.tb.Helper()
	var server net.Listener
	to.Do(func() (err error) {
		server, err = net.Listen("tcp", ip+":0")
		return err
	})
	defer server.Close()
	go func() {
		for {
			conn, err := server.Accept()
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, conn) // the client notices a failure
			conn.Close()
		}
	}()
	address := server.Addr().(*net.TCPAddr)
	for range connections {
		from.Do(func() error {
			conn, err := net.DialTCP("tcp", nil, address)
			if err != nil {
				return err
			}
			defer conn.Close()
			if _, err := conn.Write(make([]byte, size)); err != nil {
				return err
			}
			if err := conn.CloseWrite(); err != nil {
				return err
			}
			_, err = io.Copy(io.Discard, conn)
			return err
		})
	}
	return uint16(address.Port)
}
