package console

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// diagram places the clients of some edges in one column and their servers in another.
type diagram struct {
	Clients, Servers []node
	Curves           []curve
	// Height is in pixels.
	Height int
}

// curve is an edge as an SVG path in a view box that is 100 units wide.
type curve struct {
	*edge
	Path  string
	Width float64
}

// diagramRowHeight is the height of ".map li" in console.css, in pixels.
const diagramRowHeight = 28

func newDiagram(edges []*edge) diagram {
	serversByClient := make(map[node][]node)
	clientsByServer := make(map[node][]node)
	var maxFlowCount uint64
	for _, e := range edges {
		serversByClient[e.Client] = append(serversByClient[e.Client], e.Server)
		clientsByServer[e.Server] = append(clientsByServer[e.Server], e.Client)
		maxFlowCount = max(maxFlowCount, e.Flows)
	}
	// Alternating barycenter passes reduce the crossings.
	const passCount = 4
	var d diagram
	for range passCount {
		d.Clients = sortByBarycenter(serversByClient, d.Servers)
		d.Servers = sortByBarycenter(clientsByServer, d.Clients)
	}
	d.Height = diagramRowHeight * max(len(d.Clients), len(d.Servers))
	// Both columns are spread over the whole height.
	computeY := func(column []node, n node) float64 {
		return (float64(slices.Index(column, n)) + 0.5) * float64(d.Height) / float64(len(column))
	}
	const minWidth, maxExtraWidth = 1, 3
	for _, e := range slices.Backward(edges) { // the first edges are painted on top
		path := fmt.Sprintf("M0 %.1[1]fC50 %.1[1]f 50 %.1[2]f 100 %.1[2]f", computeY(d.Clients, e.Client), computeY(d.Servers, e.Server))
		width := minWidth + maxExtraWidth*math.Sqrt(float64(e.Flows)/float64(maxFlowCount))
		d.Curves = append(d.Curves, curve{e, path, width})
	}
	return d
}

// sortByBarycenter returns the keys of neighbors, by the mean index of their neighbors in otherColumn, then by name.
func sortByBarycenter(neighbors map[node][]node, otherColumn []node) []node {
	barycenters := make(map[node]float64)
	for n, adjacent := range neighbors {
		indexSum := 0
		for _, neighbor := range adjacent {
			indexSum += slices.Index(otherColumn, neighbor)
		}
		barycenters[n] = float64(indexSum) / float64(len(adjacent))
	}
	return slices.SortedFunc(maps.Keys(neighbors), func(a, b node) int {
		return cmp.Or(cmp.Compare(barycenters[a], barycenters[b]), cmp.Compare(a.Name, b.Name))
	})
}
