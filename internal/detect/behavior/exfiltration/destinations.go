package exfiltration

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
)

// destinations finds the traffic to an upload's destination. That is its address block and, if
// it has a name, the other addresses of that domain, in either IP version.
type destinations struct {
	uploadsByBlock        map[uint64][]*upload
	uploadsByDomain       map[string][]*upload
	uploadsByUsage        map[usage][]*upload
	relationshipsByBlock  map[uint64][]*relation.Relationship
	relationshipsByDomain map[string][]*relation.Relationship
}

// usage is a service over one IP version.
type usage struct {
	service summary.Service
	isIPv4  bool
}

func (u *upload) usage() usage { return usage{u.EdgeKeys[0].Service, u.Sender.Host.Addr.IP().Is4()} }

func newDestinations(index *relation.Index, uploads []*upload) destinations {
	d := destinations{
		uploadsByBlock:        behavior.GroupBy(uploads, func(candidate *upload) uint64 { return candidate.Key.DestinationID }),
		uploadsByDomain:       behavior.GroupBy(uploads, func(candidate *upload) string { return candidate.Domain }),
		uploadsByUsage:        behavior.GroupBy(uploads, (*upload).usage),
		relationshipsByBlock:  make(map[uint64][]*relation.Relationship),
		relationshipsByDomain: make(map[string][]*relation.Relationship),
	}
	delete(d.uploadsByDomain, "")
	for _, r := range index.Relationships {
		if r.Server.Internal || len(uploads) == 0 {
			continue
		}
		blockID := identifyDestination(&r.Server)
		if d.uploadsByBlock[blockID] != nil {
			d.relationshipsByBlock[blockID] = append(d.relationshipsByBlock[blockID], r)
		}
		if d.uploadsByDomain[r.Domain] != nil {
			d.relationshipsByDomain[r.Domain] = append(d.relationshipsByDomain[r.Domain], r)
		}
	}
	return d
}

// listUploads returns the uploads to the destination of candidate, including it.
func (d *destinations) listUploads(candidate *upload) []*upload {
	blockID := candidate.Key.DestinationID
	others := behavior.Filter(d.uploadsByDomain[candidate.Domain], func(other *upload) bool { return other.Key.DestinationID != blockID })
	return append(slices.Clip(d.uploadsByBlock[blockID]), others...)
}

// listRelationships returns the relationships with the destination of candidate.
func (d *destinations) listRelationships(candidate *upload) []*relation.Relationship {
	blockID := candidate.Key.DestinationID
	others := behavior.Filter(d.relationshipsByDomain[candidate.Domain], func(r *relation.Relationship) bool {
		return identifyDestination(&r.Server) != blockID
	})
	return append(slices.Clip(d.relationshipsByBlock[blockID]), others...)
}

// listOtherFamily returns the uploads to the same port as candidate, over the other IP version.
func (d *destinations) listOtherFamily(candidate *upload) []*upload {
	other := candidate.usage()
	other.isIPv4 = !other.isIPv4
	return d.uploadsByUsage[other]
}
