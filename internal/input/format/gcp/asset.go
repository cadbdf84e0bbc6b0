package gcp

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
)

// endpointFields are the endpoint metadata fields, without their "src_" or "dest_" prefix.
var endpointFields = strings.Fields(`instance.project_id instance.region instance.vm_name instance.managed_instance_group.name
	vpc.project_id vpc.vpc_name vpc.subnetwork_name google_service.service_name google_service.type
	gke_details.pod.pod_namespace gke_details.pod.workload.workload_name gateway.name`)

// newEndpointDescriber returns an asset describer for the endpoint whose fields start with name,
// "src" or "dest".
func newEndpointDescriber(name string) func(lookup func(key string) string) flow.Asset {
	return func(lookupCell func(string) string) flow.Asset {
		lookup := func(field string) string { return lookupCell(tabular.NormalizeName("jsonPayload" + name + field)) }
		return flow.Asset{
			Account: cmp.Or(lookup("instance.project_id"), lookup("vpc.project_id")),
			Region:  lookup("instance.region"), Instance: lookup("instance.vm_name"), Interface: lookup("gateway.name"),
			// Network names are unique only within a project.
			VPC: qualifyName(lookup("vpc.project_id"), lookup("vpc.vpc_name")), Subnet: lookup("vpc.subnetwork_name"),
			Workload: cmp.Or(qualifyName(lookup("gke_details.pod.pod_namespace"), lookup("gke_details.pod.workload.workload_name")),
				lookup("instance.managed_instance_group.name")),
			Service: cmp.Or(lookup("google_service.service_name"), lookup("google_service.type")),
		}
	}
}

func qualifyName(parent, name string) string {
	if parent == "" || name == "" {
		return name
	}
	return parent + "/" + name
}

// describeLogSource returns the source of an entry: its project and, unless the subnet's own
// setting produced it, its flow log configuration.
func describeLogSource(lookup func(key string) string) flow.Asset {
	name, inProject := strings.CutPrefix(lookup("logname"), "projects/")
	asset := flow.Asset{Account: lookup("resourcelabelsprojectid")}
	if inProject && asset.Account == "" {
		asset.Account, _, _ = strings.Cut(name, "/")
	}
	if configuration := lookup("resourcelabelsname"); configuration != "" {
		asset.Tags = "flow-log=" + configuration
	}
	return asset
}

// assetResolver resolves the assets and scopes of flows. It is not safe for concurrent use.
type assetResolver struct {
	names                        *flow.Names
	sources, targets, logSources *tabular.AssetReader
	// observers caches the asset for each pair of reporting endpoint and log source.
	observers map[[2]flow.AssetID]flow.AssetID
	// generation is the generation of the assets to which observers refers.
	generation uint64
}

func newAssetResolver(mapping *tabular.Mapping) *assetResolver {
	return &assetResolver{
		names:      mapping.Names,
		sources:    mapping.NewAssetReader(newEndpointDescriber("src")),
		targets:    mapping.NewAssetReader(newEndpointDescriber("dest")),
		logSources: mapping.NewAssetReader(describeLogSource),
		observers:  make(map[[2]flow.AssetID]flow.AssetID),
	}
}

// resolveAssets sets the assets, scopes and side of record. A private address with no known
// network, such as one behind a VPN, gets the scope of the other endpoint.
func (r *assetResolver) resolveAssets(record *flow.Flow, row *cell.Row, reporter []byte) {
	src := r.sources.Read(row)
	dst := r.targets.Read(row)
	logSource := r.logSources.Read(row)
	record.SrcAsset = src.ID
	record.DstAsset = dst.ID
	if !record.Src.IsPublic() {
		record.SrcScope = cmp.Or(src.Scope, dst.Scope, logSource.Scope)
	}
	if !record.Dst.IsPublic() {
		record.DstScope = cmp.Or(dst.Scope, src.Scope, logSource.Scope)
	}
	switch {
	case bytes.HasPrefix(reporter, []byte("SRC")):
		record.Side = flow.AtSrc
		record.Observer = r.resolveObserver(src.ID, logSource.ID)
	case bytes.HasPrefix(reporter, []byte("DEST")):
		record.Side = flow.AtDst
		record.Observer = r.resolveObserver(dst.ID, logSource.ID)
	}
}

// resolveObserver returns a distinct observer for each configuration that logs endpoint, so that
// duplicate records can be detected.
func (r *assetResolver) resolveObserver(endpoint, logSource flow.AssetID) flow.AssetID {
	if generation := r.names.Assets.Generation(); generation != r.generation {
		r.generation = generation
		clear(r.observers)
	}
	key := [2]flow.AssetID{endpoint, logSource}
	id, isKnown := r.observers[key]
	if !isKnown {
		asset := r.names.Assets.Get(endpoint)
		logAsset := r.names.Assets.Get(logSource)
		asset.Account = cmp.Or(asset.Account, logAsset.Account)
		asset.Tags = logAsset.Tags
		id = r.names.Assets.Add(asset)
		r.observers[key] = id
	}
	return id
}
