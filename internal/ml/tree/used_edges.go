package tree

import "slices"

// removeUnusedEdges returns edges without those that bound no split, and trees with their bins
// renumbered to match. Every row reaches the same leaves. Trees typically use a fifth of the edges,
// and binning takes time in proportion to their number.
func removeUnusedEdges(edges [][]float32, trees []Tree) ([][]float32, []Tree) {
	// startsRange[j][bin] is true if a split of column j separates bin from the one before it.
	startsRange := make([][maxEdges + 3]bool, len(edges))
	for _, tree := range trees {
		for _, split := range tree.Splits {
			startsRange[split.Column][split.Low] = true
			startsRange[split.Column][int(split.High)+1] = true
		}
	}
	usedEdges := make([][]float32, len(edges))
	newBins := make([][maxEdges + 2]uint8, len(edges))
	for j := range edges {
		const lowestBin = missingBin + 1
		newBins[j][lowestBin] = lowestBin
		for i, edge := range edges[j] {
			if startsRange[j][lowestBin+1+i] {
				usedEdges[j] = append(usedEdges[j], edge)
			}
			newBins[j][lowestBin+1+i] = uint8(lowestBin + len(usedEdges[j]))
		}
		for emptyBin := lowestBin + 1 + len(edges[j]); emptyBin < len(newBins[j]); emptyBin++ {
			newBins[j][emptyBin] = uint8(lowestBin + 1 + len(usedEdges[j]))
		}
	}
	trees = slices.Clone(trees)
	for i := range trees {
		trees[i].Splits = slices.Clone(trees[i].Splits)
		for splitIndex := range trees[i].Splits {
			split := &trees[i].Splits[splitIndex]
			split.Low = newBins[split.Column][split.Low]
			split.High = newBins[split.Column][split.High]
		}
	}
	return usedEdges, trees
}
