// Package detect runs the behavior detectors, which report what hosts do over time.
//
// An [Engine] observes each hourly summary once, in time order, and returns a
// [Result] on request. [Run] does both for a spool. The detectors are listed in
// registry.go, and package behavior defines their contract.
package detect

import (
	"cmp"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Options configure an engine. The zero value is usable.
type Options struct {
	// Home, if it has no networks beyond the private ranges, is inferred from the flows.
	Home flow.HomeNetworks
	// Names resolves the flows' assets and domains, and Inventory adds to the assets. Both may be nil.
	Names     *flow.Names
	Inventory *inventory.Inventory
	// Baseline describes normal traffic in addition to the input's other windows. It may be nil.
	Baseline *baseline.Baseline
	// Detectors are the detectors to run, in any order; nil means [DefaultDetectors].
	Detectors []behavior.Definition
	// OmitRelationships leaves the relationship graph empty, which more than halves the work. The
	// detectors that read it need other windows, and then report less or with less context.
	OmitRelationships bool
	// WorkerCount is the maximum number of goroutines that read flows; 0 means one per core.
	WorkerCount int
}

// Engine runs detectors over a sequence of windows. It is not safe for concurrent use.
type Engine struct {
	options   Options
	assetKeys summary.AssetKeys
	assets    map[summary.AssetKey]*flow.Asset
	// assetInsertionCount is the registry's count when assetKeys was built.
	assetInsertionCount uint64
	// definitions and detectors are parallel, in order of precedence.
	definitions   []behavior.Definition
	detectors     []behavior.Detector
	network       behavior.Network
	relationships *relation.Graph
	coverage      coverage
	inferredHome  inferredHome
	// window is the reusable buffer of Observe.
	window behavior.Window
}

// NewEngine returns an engine that knows the assets in options.Names at the time of the call.
func NewEngine(options Options) *Engine {
	if options.Detectors == nil {
		options.Detectors = registry
	}
	if options.Names == nil {
		options.Names = new(flow.Names)
	}
	engine := &Engine{
		options:       options,
		relationships: relation.NewGraph(),
		definitions:   sortByPrecedence(options.Detectors),
		network:       behavior.Network{Observed: new(baseline.Baseline), Supplied: cmp.Or(options.Baseline, new(baseline.Baseline))},
	}
	if options.Names != nil {
		engine.RefreshAssets()
	}
	for _, definition := range engine.definitions {
		engine.detectors = append(engine.detectors, definition.New())
	}
	return engine
}

// RefreshAssets loads the assets that were added to Options.Names since the last call.
func (e *Engine) RefreshAssets() {
	if count := e.options.Names.Assets.InsertionCount(); count != e.assetInsertionCount {
		e.assetInsertionCount = count
		e.assetKeys, e.assets = summary.BuildAssetKeys(e.options.Names)
	}
}

// Observe passes the summary of the next window to the detectors.
func (e *Engine) Observe(hourly *summary.Summary) {
	e.window.Load(hourly, &e.options.Names.Domains, e.resolveEndpoint)
	e.observeWindow(hourly, &e.window)
}

// observeWindow runs the detectors in order of precedence. Each is told which
// edges the earlier ones account for, so that a port scan is not also a flood.
func (e *Engine) observeWindow(hourly *summary.Summary, window *behavior.Window) {
	if !e.options.Home.HasPublicNetworks() {
		e.inferredHome.addWindow(window)
	}
	e.coverage.addWindow(hourly, window)
	e.network.AddWindow(window)
	if len(window.ByClient)+len(window.Lookups) == 0 {
		return
	}
	var attributedEdgeSet behavior.EdgeSet
	for _, detector := range e.detectors {
		edges := detector.Observe(&behavior.Observation{Window: window, Network: &e.network, Attributed: attributedEdgeSet})
		attributedEdgeSet = attributedEdgeSet.Union(edges)
	}
	if !e.options.OmitRelationships {
		e.relationships.Observe(&behavior.Observation{Window: window, Network: &e.network, Attributed: attributedEdgeSet})
	}
}

// sortByPrecedence returns a sorted copy of definitions. The kind breaks ties.
func sortByPrecedence(definitions []behavior.Definition) []behavior.Definition {
	return slices.SortedFunc(slices.Values(definitions), func(a, b behavior.Definition) int {
		return cmp.Or(cmp.Compare(a.Precedence, b.Precedence), cmp.Compare(a.Kind, b.Kind))
	})
}

func (e *Engine) resolveEndpoint(endpoint *behavior.Endpoint) {
	endpoint.Internal = e.options.Home.Contains(endpoint.Host.Addr)
	workload := ""
	if endpoint.Asset != 0 || e.options.Inventory != nil {
		entry := e.describeEndpoint(endpoint)
		workload = cmp.Or(entry.Workload, entry.Service)
		endpoint.ASN = entry.ASN
		endpoint.HasInstance = endpoint.Asset != 0 && entry.Instance != ""
	}
	endpoint.SetWorkload(workload)
}

func (e *Engine) describeEndpoint(endpoint *behavior.Endpoint) inventory.Entry {
	var recordedAsset flow.Asset
	if asset := e.assets[endpoint.Asset]; asset != nil {
		recordedAsset = *asset
	}
	return e.options.Inventory.Describe(endpoint.Host, recordedAsset)
}

func (e *Engine) formatEndpoint(endpoint behavior.Endpoint) string {
	return e.describeEndpoint(&endpoint).FormatLabel(endpoint.Host.Addr)
}

// Clone returns an independent engine that has observed the same windows. It
// releases the window buffer of e, which is typically kept as a checkpoint.
func (e *Engine) Clone() *Engine {
	e.window = behavior.Window{}
	clone := *e
	clone.network.Observed = e.network.Observed.Clone()
	clone.relationships = e.relationships.Clone()
	clone.detectors = behavior.Map(e.detectors, behavior.Detector.Clone)
	return &clone
}
