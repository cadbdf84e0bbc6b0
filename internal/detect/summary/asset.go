package summary

import (
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// AssetKey is a content hash of an asset, so it is equal across runs and machines. An asset with
// a workload or a service has a higher key than one without. Zero means no asset.
type AssetKey uint32

// AssetKeys maps a run's asset IDs to keys. The nil value maps every ID to 0.
type AssetKeys []AssetKey

// BuildAssetKeys returns the keys of the assets in names, and a map from key to asset.
func BuildAssetKeys(names *flow.Names) (AssetKeys, map[AssetKey]*flow.Asset) {
	if names == nil {
		return nil, nil
	}
	keys := make(AssetKeys, names.Assets.Len()+1)
	assets := make(map[AssetKey]*flow.Asset)
	texts := make(map[AssetKey]string)
	for id := 1; id < len(keys); id++ {
		asset := names.Assets.Get(flow.AssetID(id))
		if asset == (flow.Asset{}) {
			continue // expired
		}
		text := strings.Join([]string{asset.Workload, asset.Service, asset.Role, asset.Instance, asset.Subnet,
			asset.Tags}, "\x00")
		key := AssetKey(xxh3.HashString(text)>>33) | 1
		if asset.Workload != "" || asset.Service != "" {
			key |= 1 << 31
		}
		// On a key collision the greater text wins, so the result is independent of order.
		if text > texts[key] {
			texts[key] = text
			assets[key] = &flow.Asset{
				Workload: asset.Workload,
				Service:  asset.Service,
				Role:     asset.Role,
				Instance: asset.Instance,
				Subnet:   asset.Subnet,
				Tags:     asset.Tags,
			}
		}
		keys[id] = key
	}
	return keys, assets
}

func (k AssetKeys) lookup(id flow.AssetID) AssetKey {
	if int(id) < len(k) {
		return k[id]
	}
	return 0
}
