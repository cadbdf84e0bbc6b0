package report

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/sequence"
	"github.com/flowsieve/flowsieve/internal/output/page"
)

const (
	maxGraphSteps = 12
	// A step with more sources has one node for all of them.
	maxGraphSources = 3
)

// graphNode is a host, or several, with the step that reached it. The nodes of a sequence form a
// forest, in which movement from host to host adds a level.
type graphNode struct {
	Name, Tactic string
	Color        page.Color
	Children     []graphNode
}

type graphBuilder struct {
	steps       []sequence.Step
	actingHosts []sequence.Host
	isVisited   map[sequence.Host]bool
}

func buildSequenceGraph(s *sequence.Sequence) (roots []graphNode) {
	builder := graphBuilder{takeFirst(s.Steps, maxGraphSteps), s.ActingHosts, make(map[sequence.Host]bool)}
	if s.Entry != nil {
		roots = append(roots, builder.buildEntry(s))
	}
	for _, step := range builder.steps {
		for _, source := range listGraphSources(&step) {
			if !builder.isVisited[source] {
				roots = append(roots, builder.buildNode(source))
			}
		}
	}
	return roots
}

// listGraphSources returns the acting hosts of step, or else one host that stands for its sources.
func listGraphSources(step *sequence.Step) []sequence.Host {
	if len(step.ActingHosts) == 0 || len(step.ActingHosts) > maxGraphSources {
		return []sequence.Host{{Address: step.Source}}
	}
	return step.ActingHosts
}

func (b *graphBuilder) buildEntry(s *sequence.Sequence) graphNode {
	root := b.buildNode(s.FindHost(s.Entry.Source))
	target := b.buildNode(s.FindHost(s.Entry.Target))
	target.Tactic = sequence.EntryTactic + " (likely)"
	target.Color = page.Muted
	root.Children = slices.Insert(root.Children, 0, target)
	return root
}

// buildNode returns host with the targets of its steps, unless an earlier node has them.
func (b *graphBuilder) buildNode(host sequence.Host) graphNode {
	node := graphNode{Name: host.String()}
	if b.isVisited[host] {
		return node
	}
	b.isVisited[host] = true
	for _, step := range b.steps {
		if slices.Contains(listGraphSources(&step), host) {
			node.Children = append(node.Children, b.buildTargets(&step)...)
		}
	}
	return node
}

// buildTargets returns a node for each target of step that attacked in turn, after one for the others.
func (b *graphBuilder) buildTargets(step *sequence.Step) (nodes []graphNode) {
	for _, host := range b.actingHosts {
		if !b.isVisited[host] && slices.Contains(step.AccessedHosts, host.Address) {
			nodes = append(nodes, b.buildNode(host))
		}
	}
	if len(nodes) == 0 {
		nodes = []graphNode{{Name: step.Target}}
	} else if step.TargetCount > len(nodes) {
		nodes = slices.Insert(nodes, 0, graphNode{Name: textfmt.FormatCount(step.TargetCount-len(nodes), "host")})
	}
	for i := range nodes {
		nodes[i].Tactic = step.Tactic
		nodes[i].Color = page.Color(step.Severity.String())
	}
	return nodes
}
