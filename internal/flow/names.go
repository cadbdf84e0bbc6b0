package flow

import (
	"github.com/flowsieve/flowsieve/internal/table"
)

// The IDs of interned values. Zero means none. IDs depend on read order, so no result may depend
// on them, with one exception: FileIDs increase in input order until some expire.
type (
	// FileID identifies an input's name.
	FileID uint32
	// AssetID identifies an [Asset].
	AssetID uint32
	// LabelID identifies a label as spelled in the input.
	LabelID uint32
)

// Asset holds a record's attributes for a machine or network interface.
type Asset struct {
	Account   string `json:"account,omitempty"`
	Region    string `json:"region,omitempty"`
	VPC       string `json:"vpc,omitempty"`
	Subnet    string `json:"subnet,omitempty"`
	Interface string `json:"interface,omitempty"`
	Instance  string `json:"instance,omitempty"`
	// Workload is the service, deployment or scaling group that the asset belongs to.
	Workload string `json:"workload,omitempty"`
	// Service is the provider's service that owns the address, such as "S3".
	Service string `json:"service,omitempty"`
	// Role is the provider's interface type, such as "nat_gateway".
	Role string `json:"role,omitempty"`
	// Tags are comma-separated values or key=value pairs.
	Tags string `json:"tags,omitempty"`
	// ASN and ASName identify the autonomous system of a public address, and Country is its ISO
	// 3166-1 code.
	ASN     uint32 `json:"asn,omitempty"`
	ASName  string `json:"as_name,omitempty"`
	Country string `json:"country,omitempty"`
}

// Names holds the interned values of one run. The zero value is ready to use, and it is safe for
// concurrent use.
type Names struct {
	Files      Registry[FileID, string]
	Assets     Registry[AssetID, Asset]
	Labels     Registry[LabelID, string]
	Categories table.Categories
	Domains    Domains
}

// Expire calls [Registry.Expire] on the registries that grow without bound in a long-running process.
func (n *Names) Expire() {
	n.Files.Expire()
	n.Assets.Expire()
}
