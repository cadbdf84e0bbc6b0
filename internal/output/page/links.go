package page

import (
	"fmt"
	"io"
	"math"
	"slices"
)

// Links is a bipartite diagram with sources on the left and targets on the right. The width of
// each line increases with its weight.
type Links []Link

// Link is an edge between two nodes.
type Link struct {
	Source, Target Node
	Weight         float64
	Tooltip        string
	Color          Color
}

// Node is one end of a link.
type Node struct{ Name, Note string }

// Sizes in CSS pixels.
const (
	// nodeHeight must equal the height of ".links li" in page.css.
	nodeHeight                 = 40
	minLinkWidth, maxLinkWidth = 1.5, 8
)

func (links Links) render(w io.Writer) error {
	type curve struct {
		Link
		Path, Width string
	}
	var view struct {
		Sources, Targets []Node
		Curves           []curve
		Height           int
	}
	maxWeight := 0.0
	for _, link := range links {
		view.Sources = appendUnique(view.Sources, link.Source)
		maxWeight = max(maxWeight, link.Weight)
	}
	// Ordering the targets by their sources reduces line crossings.
	for _, source := range view.Sources {
		for _, link := range links {
			if link.Source == source {
				view.Targets = appendUnique(view.Targets, link.Target)
			}
		}
	}
	view.Height = nodeHeight * max(len(view.Sources), len(view.Targets))
	// The shorter column is centered vertically.
	centerY := func(columnNodes []Node, node Node) int {
		return (view.Height-nodeHeight*len(columnNodes))/2 + nodeHeight*slices.Index(columnNodes, node) + nodeHeight/2
	}
	for _, link := range slices.Backward(links) {
		sourceY := centerY(view.Sources, link.Source)
		targetY := centerY(view.Targets, link.Target)
		width := minLinkWidth + (maxLinkWidth-minLinkWidth)*math.Sqrt(clampToUnit(link.Weight/maxWeight))
		view.Curves = append(view.Curves, curve{
			link, fmt.Sprintf("M0 %[1]dC50 %[1]d 50 %[2]d 100 %[2]d", sourceY, targetY), fmt.Sprintf("%.1f", width),
		})
	}
	return renderTemplate(w, "links", view)
}

func appendUnique(nodes []Node, node Node) []Node {
	if slices.Contains(nodes, node) {
		return nodes
	}
	return append(nodes, node)
}
