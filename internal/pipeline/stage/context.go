package stage

import (
	"context"
	"fmt"
	"math"

	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/model/feature"
)

// AddContextFeatures adds the context features to every flow of the input. It fails if a file cannot have them.
func (in *SpooledInput) AddContextFeatures(ctx context.Context) error {
	for i := range in.Features {
		if !in.Features[i].ObserveContext() {
			return fmt.Errorf("%s: context features need a flow log with addresses and times, and without feature columns of its own",
				in.Features[i].Name)
		}
	}
	return AddContextFeatures(ctx, in.Flows)
}

// AddContextFeatures gives the plain flows of a spool the columns of [feature.ContextSchema]. They
// come from the summary of each window, so they do not depend on the order of the flows.
func AddContextFeatures(ctx context.Context, flows *spool.Flows) error {
	hourly := summary.New(0, summary.DefaultCapacity)
	for _, window := range flows.Windows() {
		hourly.Reset(window)
		err := spool.ForEachBatch(ctx, flows.Parts(window), 1, func(_ int, batch *flow.Batch) error {
			hourly.Add(batch.Flows, nil)
			return nil
		})
		if err != nil {
			return err
		}
		err = flows.Rewrite(window, newHourContext(hourly).appendRows)
		if err != nil {
			return err
		}
	}
	return nil
}

// hourContext holds the totals of one window. Above the summary's capacity they are estimates. They
// are integers, so that their sums do not depend on the order of the edges.
type hourContext struct {
	edgeFlowCounts map[summary.Key]uint64
	// usageFlowCounts is keyed by client, and listenerClientCounts by server.
	usageFlowCounts, listenerClientCounts map[hostService]uint64
	serviceClientCounts                   map[summary.Service]uint64
	clients                               map[flow.Host]clientTotals
}

type hostService struct {
	host    flow.Host
	service summary.Service
}

type clientTotals struct{ flowCount, failedCount, destinationCount, serviceCount, sentBytes uint64 }

func newHourContext(hourly *summary.Summary) *hourContext {
	edges := hourly.Edges()
	hour := &hourContext{
		edgeFlowCounts:       make(map[summary.Key]uint64, len(edges)),
		usageFlowCounts:      make(map[hostService]uint64),
		listenerClientCounts: make(map[hostService]uint64),
		serviceClientCounts:  make(map[summary.Service]uint64),
		clients:              make(map[flow.Host]clientTotals),
	}
	for i := range edges {
		hour.addEdge(&edges[i], uint64(math.Round(hourly.EdgeWeight(&edges[i]))))
	}
	return hour
}

func (h *hourContext) addEdge(edge *summary.Edge, weight uint64) {
	flowCount := uint64(max(1, edge.ConnectionCount)) // an edge may only continue an earlier connection
	usage := hostService{edge.Client, edge.Service}
	client := h.clients[edge.Client]
	if h.usageFlowCounts[usage] == 0 {
		client.serviceCount++
		h.serviceClientCounts[edge.Service]++
	}
	client.flowCount += weight * flowCount
	client.failedCount += weight * uint64(edge.FailedCount)
	client.destinationCount += weight
	client.sentBytes += weight * edge.ClientBytes
	h.clients[edge.Client] = client
	h.edgeFlowCounts[edge.Key] = flowCount
	h.usageFlowCounts[usage] += weight * flowCount
	h.listenerClientCounts[hostService{edge.Server, edge.Service}] += weight
}

// appendRows sets the schema and the values of a plain batch.
func (h *hourContext) appendRows(batch *flow.Batch) {
	batch.Schema = feature.ContextSchema
	for i := range batch.Flows {
		row := h.computeRow(&batch.Flows[i])
		batch.Values = append(batch.Values, row[:]...)
	}
}

// computeRow returns NaN for each total that the summary does not have.
func (h *hourContext) computeRow(record *flow.Flow) (row [feature.ContextWidth]float32) {
	key := summary.KeyOf(record)
	client := h.clients[key.Client]
	toKnownValue := func(count uint64) float32 {
		if count == 0 || !record.HasTraits(feature.ContextTraits) {
			return float32(math.NaN())
		}
		return float32(count)
	}
	clientFlowCount := toKnownValue(client.flowCount)
	row[feature.EdgeFlowsColumn] = toKnownValue(h.edgeFlowCounts[key])
	row[feature.ServiceShareColumn] = 100 * toKnownValue(h.usageFlowCounts[hostService{key.Client, key.Service}]) / clientFlowCount
	row[feature.ServerClientsColumn] = toKnownValue(h.listenerClientCounts[hostService{key.Server, key.Service}])
	row[feature.ServiceClientsColumn] = toKnownValue(h.serviceClientCounts[key.Service])
	row[feature.DestinationsColumn] = toKnownValue(client.destinationCount)
	row[feature.ServicesColumn] = toKnownValue(client.serviceCount)
	row[feature.FailureShareColumn] = 100 * float32(client.failedCount) / clientFlowCount
	row[feature.ClientBytesColumn] = toKnownValue(client.sentBytes)
	return row
}
