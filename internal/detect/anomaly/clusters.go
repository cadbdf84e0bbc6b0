package anomaly

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

// ClusterProfiler describes the clusters of flagged flows from a sample of each one's rows.
type ClusterProfiler struct {
	samples  []clusterSample // by cluster number minus 1
	rowCount int
	random   *rand.Rand
}

// clusterSample is a reservoir of at most maxSampleRows rows, each with its index among all rows.
type clusterSample struct {
	rows      []float32
	indexes   []int
	rowCount  int
	flowCount int64
}

// NewClusterProfiler returns an empty profiler.
func NewClusterProfiler() *ClusterProfiler {
	return &ClusterProfiler{random: rand.New(rand.NewPCG(0, 0))}
}

// Add adds the next flagged flow, which represents weight flows. cluster is 1-based, or 0 for
// noise, and row holds the model's features.
func (p *ClusterProfiler) Add(cluster int32, row []float32, weight int) {
	index := p.rowCount
	p.rowCount++
	if cluster == 0 {
		return
	}
	for len(p.samples) < int(cluster) {
		p.samples = append(p.samples, clusterSample{})
	}
	sample := &p.samples[cluster-1]
	sample.rowCount++
	sample.flowCount += int64(weight)
	if len(sample.indexes) < maxSampleRows {
		sample.rows = append(sample.rows, row...)
		sample.indexes = append(sample.indexes, index)
		return
	}
	slot := p.random.IntN(sample.rowCount)
	if slot < maxSampleRows {
		copy(sample.rows[slot*len(row):], row)
		sample.indexes[slot] = index
	}
}

// BuildProfiles returns the clusters in the order of their numbers, without their Prototype. The
// map's keys are the indexes of the prototypes among the calls of Add, and its values point into
// clusters.
func (p *ClusterProfiler) BuildProfiles(
	m *model.Model, categories *table.Categories,
) (clusters []incident.Cluster, byPrototypeIndex map[int]*incident.Cluster) {
	clusters = make([]incident.Cluster, 0, len(p.samples))
	byPrototypeIndex = make(map[int]*incident.Cluster)
	for i, sample := range p.samples {
		if sample.rowCount == 0 {
			continue
		}
		clusters = append(clusters, incident.Cluster{
			Number: i + 1, FlowCount: sample.flowCount, Evidence: m.Explain(sample.rows, categories),
		})
		centralRow := findCentralRow(&table.Table{Schema: m.Schema, Values: sample.rows})
		byPrototypeIndex[sample.indexes[centralRow]] = &clusters[len(clusters)-1]
	}
	return clusters, byPrototypeIndex
}

// findCentralRow returns the row nearest to the column medians, on a logarithmic scale. A column
// adds at most 1 to the distance, and a missing value counts as 0.
func findCentralRow(data *table.Table) int {
	distances := make([]float64, data.Len())
	values := make([]float64, data.Len())
	for column := range data.Schema.Width() {
		for row, value := range data.Column(column) {
			values[row] = 0
			if table.IsFinite(value) {
				values[row] = math.Asinh(float64(value))
			}
		}
		median := slices.Sorted(slices.Values(values))[len(values)/2]
		for row, value := range values {
			distances[row] += min(math.Abs(value-median), 1)
		}
	}
	return slices.Index(distances, slices.Min(distances))
}
