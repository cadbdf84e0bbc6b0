package tabular

import (
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/hashtable"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
)

// AssetReader converts some of a row's cells to an asset, caching the result for each distinct
// set of values. It is not safe for concurrent use.
type AssetReader struct {
	columns  []int
	keys     []string
	describe func(lookup func(key string) string) flow.Asset
	assets   *flow.Registry[flow.AssetID, flow.Asset]

	// cache is keyed by the hash of the cells, and holds IDs of one generation of assets.
	cache      hashtable.Table[uint64, ScopedAsset]
	generation uint64
}

// maxCachedAssets bounds the cache of an AssetReader at 8 MB.
const maxCachedAssets = 1 << 18

// cellSeed is random, so that no input can be built to collide.
var cellSeed = maphash.MakeSeed()

// ScopedAsset is an asset and its network scope.
type ScopedAsset struct {
	ID    flow.AssetID
	Scope flow.Scope
}

// NewAssetReader returns an AssetReader that builds assets with describe. describe looks up
// cells by column key. It is called once in advance to discover those keys, so it must request
// the same keys on every call.
func (m *Mapping) NewAssetReader(describe func(lookup func(key string) string) flow.Asset) *AssetReader {
	reader := &AssetReader{describe: describe, assets: &m.Names.Assets}
	describe(func(key string) string {
		if column := m.Header.FindColumn(key); column >= 0 && !slices.Contains(reader.keys, key) {
			reader.keys = append(reader.keys, key)
			reader.columns = append(reader.columns, column)
		}
		return ""
	})
	return reader
}

// Read returns the asset of row, or the zero value if the table has no asset columns.
func (a *AssetReader) Read(row *cell.Row) (asset ScopedAsset) {
	if len(a.columns) > 0 {
		asset = a.readCells(row)
	}
	return asset
}

func (a *AssetReader) readCells(row *cell.Row) ScopedAsset {
	var hash uint64
	for _, column := range a.columns {
		hash = bits.RotateLeft64(hash, 1)*0x9e3779b97f4a7c15 + maphash.Bytes(cellSeed, row.Cell(column))
	}
	if generation := a.assets.Generation(); generation != a.generation || a.cache.Len() >= maxCachedAssets {
		a.generation = generation
		a.cache = hashtable.Table[uint64, ScopedAsset]{}
	}
	if cachedAsset := a.cache.Find(hash); cachedAsset != nil {
		return *cachedAsset
	}
	asset := a.describe(func(key string) string {
		if i := slices.Index(a.keys, key); i >= 0 {
			return normalizeCell(string(row.Cell(a.columns[i])))
		}
		return ""
	})
	scopedAsset := ScopedAsset{a.assets.Add(asset), flow.ScopeOf(asset.Account, asset.VPC)}
	a.cache.Set(hash, scopedAsset)
	return scopedAsset
}
