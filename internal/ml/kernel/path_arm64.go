package kernel

const neon codePath = 1

var pathNames = [...]string{"portable", "neon"}

// detectBestPath needs no feature test, because Go requires NEON on arm64.
func detectBestPath() codePath { return neon }

// choosePanelWidth returns how many of the remaining columns of a product to compute next. The
// assembly takes one column, or from one to four whole vectors of them.
func choosePanelWidth(remaining int) int {
	const lanes, maxWidth = 4, 16
	switch {
	case activePath == portable:
		return remaining
	case remaining < lanes:
		return 1
	case maxWidth < remaining && remaining < maxWidth+lanes:
		return maxWidth - lanes
	default:
		return min(remaining, maxWidth)
	}
}
