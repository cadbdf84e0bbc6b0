package pipeline

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/detect/anomaly"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
)

// profileClusters describes, after finish, the clusters of the flagged flows.
func (a *attribution) profileClusters(ctx context.Context) ([]incident.Cluster, error) {
	if a.anomalies.len() == 0 {
		return nil, nil
	}
	profiler := anomaly.NewClusterProfiler()
	err := a.anomalies.forEach(ctx, func(_ int, f *anomaly.FlaggedFlow) error {
		profiler.Add(f.Cluster, f.Row, f.Weight)
		return nil
	})
	if err != nil {
		return nil, err
	}
	clusters, byPrototypeIndex := profiler.BuildProfiles(a.model, &a.names.Categories)
	return clusters, a.anomalies.forEach(ctx, func(i int, f *anomaly.FlaggedFlow) error {
		if cluster := byPrototypeIndex[i]; cluster != nil {
			cluster.Prototype = incident.Prototype{File: a.names.Files.Get(f.File), Line: f.Line, Flow: new(*f.Flow)}
		}
		return nil
	})
}
