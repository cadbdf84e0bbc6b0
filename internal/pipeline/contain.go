package pipeline

import (
	"context"
	"fmt"
	"strings"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/output/contain"
)

// DraftContainment scans in, and returns the incident whose ID begins with idPrefix and its drafts.
// It reads in a second time to measure their impact.
func DraftContainment(
	ctx context.Context, in Input, options ScanOptions, idPrefix string, platforms []contain.Platform,
) (*incident.Incident, []*contain.Draft, error) {
	planner := contain.NewPlanner(options.Home)
	var foundIncident *incident.Incident
	options.EvidenceNames = new(flow.Names)
	options.Evidence = func(candidate *incident.Incident, f *flow.Flow) error {
		if !strings.HasPrefix(candidate.ID, idPrefix) {
			return nil
		}
		if foundIncident != nil && foundIncident.ID != candidate.ID {
			return fmt.Errorf("both %s and %s begin with %q: give more of the id", foundIncident.ID, candidate.ID, idPrefix)
		}
		foundIncident = candidate
		planner.Add(f)
		return nil
	}
	if _, err := Scan(ctx, in, options); err != nil {
		return nil, nil, err
	}
	if foundIncident == nil {
		return nil, nil, fmt.Errorf("no incident's id begins with %q: give the paths and flags that scan had", idPrefix)
	}
	drafts, err := planner.BuildDrafts(foundIncident.ID, platforms)
	if err != nil {
		return nil, nil, err
	}
	meter, err := contain.NewImpactMeter(drafts)
	if err != nil {
		return nil, nil, err
	}
	in.OnReadResults = nil // reported by the scan
	err = ReadFlows(ctx, in, Search{Network: options.Network, Where: meter.Where()}, new(flow.Names), meter.AddBatch)
	meter.Finish()
	return foundIncident, drafts, err
}
