package cli

import (
	"sync/atomic"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/reload"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/live"
)

// loadWatchedFiles loads the inventory, the threat lists and both kinds of rules into options, with the watchers
// that reload them.
func (f *serveFlags) loadWatchedFiles(term *terminal, options *live.Options) error {
	rules := new(atomic.Pointer[suppress.Rules])
	loadRules := func() error {
		loadedRules, err := suppress.Load(f.suppressPath, time.Now())
		if err != nil {
			return err
		}
		for _, warning := range loadedRules.Warnings() {
			term.printMessage("%s", warning)
		}
		rules.Store(loadedRules)
		return nil
	}
	var network pipeline.Network
	reloadInventory := func() error { return network.Inventory.Reload(f.network.inventories...) }
	options.Watchers = append(options.Watchers,
		reload.NewWatcher(f.network.inventories, reloadInventory),
		reload.NewWatcher([]string{f.suppressPath}, loadRules))

	network, err := f.network.loadNetwork(term)
	if err != nil {
		return err
	}
	library, watcher, err := f.signatures.loadLibrary(term)
	if err != nil {
		return err
	}
	options.Signatures = library
	options.Watchers = append(options.Watchers, watcher)
	options.Network = network
	options.Rules = rules
	return loadRules()
}
