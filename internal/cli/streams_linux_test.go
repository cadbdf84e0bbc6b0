package cli_test

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/testutil/netns"
)

func TestVethCaptureProducesFlows(t *testing.T) {
	link := netns.NewLink(t)
	dataDir := t.TempDir()
	process := startServeInNamespace(t, link.Near.Try, dataDir, "--interface", netns.Device)
	const connectionCount = 20
	netns.Upload(link.Far, link.Near, netns.NearIP, connectionCount, 10_000)
	link.Near.RunIP("link", "set", netns.Device, "down")
	process.waitForHealth("health reports the interface error", func(health healthResponse) bool {
		return health.Inputs[0].Error != ""
	})
	link.Near.RunIP("link", "set", netns.Device, "up")
	process.waitForHealth("the capture has resumed", func(health healthResponse) bool { return health.Inputs[0].Error == "" })
	netns.Upload(link.Far, link.Near, netns.NearIP, connectionCount, 10_000)

	// A graceful shutdown flushes the open flows. The kernel's IPv6 autoconfiguration adds a few
	// more.
	process.stop()
	startServeInNamespace(t, link.Near.Try, dataDir).waitForHealth("the flows are stored", func(health healthResponse) bool {
		return health.Flows >= 2*connectionCount
	})
}
