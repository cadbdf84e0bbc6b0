package detect

import (
	"sync"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
)

// PreparedWindow is a summary in the form that the detectors read.
type PreparedWindow struct {
	hourly *summary.Summary
	window behavior.Window
}

// Preparer does the part of [Engine.Observe] that does not depend on earlier windows. It is safe
// for concurrent use, also with the engines that observe its results.
type Preparer struct {
	mu sync.Mutex
	// resolver has only options and assets.
	resolver Engine
}

// NewPreparer returns a preparer for the engines with the options of e.
func (e *Engine) NewPreparer() *Preparer { return &Preparer{resolver: Engine{options: e.options}} }

// Prepare sorts the edges of hourly and resolves its hosts. hourly must not change afterwards.
func (p *Preparer) Prepare(hourly *summary.Summary) *PreparedWindow {
	p.mu.Lock()
	p.resolver.RefreshAssets()
	resolver := p.resolver // its assets are replaced, and never modified
	p.mu.Unlock()
	preparedWindow := &PreparedWindow{hourly: hourly}
	preparedWindow.window.Load(hourly, &resolver.options.Names.Domains, resolver.resolveEndpoint)
	return preparedWindow
}

// ObservePrepared is [Engine.Observe] for a prepared summary.
func (e *Engine) ObservePrepared(preparedWindow *PreparedWindow) {
	e.RefreshAssets()
	e.observeWindow(preparedWindow.hourly, &preparedWindow.window)
}
