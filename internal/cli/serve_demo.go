package cli

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/server"
)

// serveDemo runs the service on logs, with a temporary data directory that it removes on exit.
func serveDemo(ctx context.Context, term *terminal, scenario *simulate.Scenario, logs io.Reader, settings server.Settings) error {
	dataDir, err := os.MkdirTemp("", "flowsieve-demo-*")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dataDir)
	database, err := store.Open(ctx, dataDir)
	if err != nil {
		return err
	}
	defer database.Close()
	// A long timeout keeps the input from becoming stale during the demo.
	const demoTimeout = 7 * 24 * time.Hour
	options := live.Options{
		Names:    new(flow.Names),
		Training: model.Options{Seed: model.DefaultSeed},
	}
	options.Inventory, err = loadDemoInventory(scenario, dataDir)
	if err != nil {
		return err
	}
	options.Feeds, err = stream.Open(stream.Settings{Watch: []string{"-"}, StaleTimeout: demoTimeout},
		source.Options{Names: options.Names, Stdin: logs})
	if err != nil {
		return err
	}
	defer options.Feeds.Close()
	token, err := server.LoadOrCreateToken(dataDir, os.Getenv)
	if err != nil {
		return err
	}
	service, err := live.New(ctx, database, options)
	if err != nil {
		return err
	}
	webServer, err := server.New(settings, server.Options{
		Service: service, Token: token, Version: getVersion(), Label: "Simulated",
	})
	if err != nil {
		return err
	}
	defer webServer.Close()
	term.printMessage("Open %s", webServer.SignInURL())
	term.printMessage("The link is single-use; afterwards, sign in with the token in %s. Ctrl-C stops the demo and removes its data.",
		dataDir)
	return runComponents(ctx, service.Run, webServer.Run)
}

// loadDemoInventory returns the names and workloads of scenario's hosts, through a file in dataDir.
func loadDemoInventory(scenario *simulate.Scenario, dataDir string) (*inventory.Inventory, error) {
	var table bytes.Buffer
	if err := scenario.WriteInventory(&table); err != nil {
		return nil, err
	}
	path := filepath.Join(dataDir, "inventory.csv")
	if err := os.WriteFile(path, table.Bytes(), 0o600); err != nil {
		return nil, err
	}
	return inventory.Load(path)
}
