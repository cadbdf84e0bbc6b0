package inventory

import "github.com/flowsieve/flowsieve/internal/flow"

// maxCachedHosts bounds the cache of an Annotator, which is cleared when full.
const maxCachedHosts = 1 << 18

// Annotator adds an inventory's attributes to flows. It is not safe for concurrent use.
type Annotator struct {
	inventory *Inventory
	names     *flow.Names
	cache     map[recordedHost]flow.AssetID
}

type recordedHost struct {
	host  flow.Host
	asset flow.AssetID
}

// NewAnnotator returns an Annotator for flows whose assets are in names. inv may be nil.
func (inv *Inventory) NewAnnotator(names *flow.Names) *Annotator {
	return &Annotator{inventory: inv, names: names, cache: make(map[recordedHost]flow.AssetID)}
}

// Annotate replaces the assets of both ends of f with the result of [Inventory.Describe].
func (a *Annotator) Annotate(f *flow.Flow) {
	if a.inventory != nil && f.HasTraits(flow.HasAddrs) {
		f.SrcAsset = a.describe(recordedHost{f.Client(), f.SrcAsset})
		f.DstAsset = a.describe(recordedHost{f.Server(), f.DstAsset})
	}
}

func (a *Annotator) describe(key recordedHost) flow.AssetID {
	id, isCached := a.cache[key]
	if !isCached {
		if len(a.cache) == maxCachedHosts {
			clear(a.cache)
		}
		id = a.names.Assets.Add(a.inventory.Describe(key.host, a.names.Assets.Get(key.asset)).Asset)
		a.cache[key] = id
	}
	return id
}
