package contain_test

import (
	"fmt"
	"net"
	"os/exec"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/testutil/netns"
)

func TestNftablesBlocksOnlyTheIncident(t *testing.T) {
	const attackPort, otherPort = 4444, 4445
	link := netns.NewLink(t)
	if err := link.Near.Try(exec.Command("nft", "add table inet probe; delete table inet probe").Run); err != nil {
		t.Skipf("nftables is not available: %v", err)
	}
	for _, namespace := range []*netns.Namespace{link.Near, link.Far} {
		for _, port := range []int{attackPort, otherPort} {
			namespace.Do(func() error {
				listener, err := net.Listen("tcp", fmt.Sprint(":", port))
				if err == nil {
					t.Cleanup(func() { listener.Close() })
				}
				return err
			})
		}
	}
	checkConnection := func(from *netns.Namespace, address string, port int, expectSuccess bool) {
		t.Helper()
		timeout := 300 * time.Millisecond
		if expectSuccess {
			timeout = time.Minute
		}
		err := from.Try(func() error {
			conn, err := net.DialTimeout("tcp", net.JoinHostPort(address, fmt.Sprint(port)), timeout)
			if err == nil {
				conn.Close()
			}
			return err
		})
		if (err == nil) != expectSuccess {
			t.Errorf("connection to %s port %d: error %v, expected success %t", address, port, err, expectSuccess)
		}
	}
	runScript := func(namespace *netns.Namespace, script string) {
		namespace.Do(func() error {
			if output, err := exec.Command("sh", "-c", script).CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			return nil
		})
	}

	draft := buildDrafts(t, newFlow(netns.NearIP, netns.FarIP, attackPort, 1), newFlow("fd00::1", "fd00::2", 22, 1))["nftables"]
	for _, enforcer := range []*netns.Namespace{link.Near, link.Far} {
		runScript(enforcer, draft.Apply)
		checkConnection(link.Near, netns.FarIP, attackPort, false)
		checkConnection(link.Near, netns.FarIP, otherPort, true)
		checkConnection(link.Far, netns.NearIP, attackPort, true)
		runScript(enforcer, draft.Undo)
		checkConnection(link.Near, netns.FarIP, attackPort, true)
	}
}
