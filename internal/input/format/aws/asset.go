package aws

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// describeObserver returns the asset of the interface or gateway attachment that logged a
// record.
func describeObserver(lookup func(key string) string) flow.Asset {
	asset := flow.Asset{
		Account: cmp.Or(lookup("accountid"), lookup("account")), Region: lookup("region"), VPC: lookup("vpcid"), Subnet: lookup("subnetid"),
		Interface: cmp.Or(lookup("interfaceid"), lookup("tgwattachmentid"), lookup("resourceid")),
		Instance:  lookup("instanceid"), Role: lookup("interfacetype"),
		Workload: cmp.Or(lookup("ecsservicename"), unescapeTag(lookup("asgtag"))),
	}
	if asset.Account == "unknown" { // the interface belongs to an AWS service
		asset.Account = ""
	}
	var tags []string
	for _, key := range []string{"instancetag", "instancetag2", "interfacetag", "interfacetag2", "asgtag", "asgtag2"} {
		if tag := unescapeTag(lookup(key)); tag != "" && !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	asset.Tags = strings.Join(tags, ",")
	return asset
}

// newEndpointDescriber returns an asset describer for the endpoint whose field names contain
// name, "src" or "dst".
func newEndpointDescriber(name string) func(lookup func(key string) string) flow.Asset {
	return func(lookup func(string) string) flow.Asset {
		return flow.Asset{
			Service: lookup("pkt" + name + "awsservice"),
			Account: lookup("tgw" + name + "vpcaccountid"), VPC: lookup("tgw" + name + "vpcid"), Subnet: lookup("tgw" + name + "subnetid"),
		}
	}
}

// unescapeTag decodes a percent-encoded AWS tag.
func unescapeTag(tag string) string {
	if text, err := url.PathUnescape(tag); err == nil {
		return strings.ToValidUTF8(text, "\uFFFD")
	}
	return tag
}
