package anomaly

import (
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// maxSampleRows bounds the rows that a group keeps for computing its evidence.
	maxSampleRows = 128
	// minSharedClientCount is the number of clients from which a common change is attributed to
	// their server.
	minSharedClientCount = 3
)

// group aggregates the flagged flows with one key. Its flow counts and sums are weighted.
type group struct {
	groupKey
	flowCount, novelCount, densityAnomalyCount, failedCount int
	// logDensityRatioSum sums over the density anomalies, and scoreSum over all flows.
	logDensityRatioSum, scoreSum float64
	firstWindow, lastWindow      flow.Window
	// lastWindowFlowCount counts the flows in lastWindow, and activeWindowCount the windows with at
	// least minHostFlows flows.
	lastWindowFlowCount, activeWindowCount int

	// primaryHost is the key's host or, for a subnet, its lowest address in the first window.
	primaryHost flow.Host
	asset       flow.AssetID
	// hasMultipleHosts is set if the key's subnet has flows of more than one address.
	hasMultipleHosts bool
	// internalClients holds up to minSharedClientCount internal clients. internalFlowCount counts
	// the flows of all internal clients.
	internalClients   []flow.Host
	internalFlowCount int

	// topFeature describes the feature that most distinguishes a cluster from the baseline.
	topFeature string
	// sampleRows holds every 2^sampleShift-th of the rowCount rows that were added.
	sampleRows  []float32
	sampleShift int
	rowCount    int

	// BuildFindings sets the remaining fields. hasSeriousFinding is set if primaryHost is that of a
	// serious behavior finding.
	score             finding.Score
	severity          finding.Severity
	hasSeriousFinding bool
}

func (g *group) add(f *FlaggedFlow, home flow.HomeNetworks) {
	g.countInWindow(f.Window(), f.Weight)
	if g.rowCount%(1<<g.sampleShift) == 0 {
		g.sampleRow(f.Row)
	}
	g.rowCount++
	if g.role != roleNone {
		g.recordHosts(f, home)
	}
	g.flowCount += f.Weight
	g.scoreSum += float64(f.Weight) * float64(f.Score)
	if f.Novel {
		g.novelCount += f.Weight
	}
	if f.DensityAnomaly {
		g.densityAnomalyCount += f.Weight
		g.logDensityRatioSum += float64(f.Weight) * math.Log(max(1, float64(f.DensityRatio)))
	}
	if summary.ClassifyFlow(f.Flow)&summary.Failed != 0 {
		g.failedCount += f.Weight
	}
}

// countInWindow counts flowCount flows in window w, which must not precede lastWindow.
func (g *group) countInWindow(w flow.Window, flowCount int) {
	if g.flowCount == 0 {
		g.firstWindow = w
	}
	if w != g.lastWindow {
		g.lastWindow = w
		g.lastWindowFlowCount = 0
	}
	wasActive := g.lastWindowFlowCount >= minHostFlows
	g.lastWindowFlowCount += flowCount
	if !wasActive && g.lastWindowFlowCount >= minHostFlows {
		g.activeWindowCount++
	}
}

func (g *group) recordHosts(f *FlaggedFlow, home flow.HomeNetworks) {
	host := f.Client()
	asset := f.SrcAsset
	if g.role == roleServer {
		host = f.Server()
		asset = f.DstAsset
	}
	g.hasMultipleHosts = g.hasMultipleHosts || g.flowCount > 0 && host != g.primaryHost
	isLowerInFirstWindow := g.lastWindow == g.firstWindow && host.Compare(g.primaryHost) < 0
	lacksAsset := host == g.primaryHost && g.asset == 0
	if g.flowCount == 0 || isLowerInFirstWindow || lacksAsset {
		g.primaryHost = host
		g.asset = asset
	}
	if !home.Contains(f.Src) {
		return
	}
	g.internalFlowCount += f.Weight
	if len(g.internalClients) < minSharedClientCount && !slices.Contains(g.internalClients, f.Client()) {
		g.internalClients = append(g.internalClients, f.Client())
	}
}

func (g *group) sampleRow(row []float32) {
	width := len(row)
	if len(g.sampleRows) == maxSampleRows*width {
		for i := range maxSampleRows / 2 {
			copy(g.sampleRows[i*width:], g.sampleRows[2*i*width:][:width])
		}
		g.sampleRows = g.sampleRows[:len(g.sampleRows)/2]
		g.sampleShift++
	}
	g.sampleRows = append(g.sampleRows, row...)
}

// merge adds the counts of other to g. Neither may receive more flows.
func (g *group) merge(other *group) {
	if g.flowCount == 0 || other.firstWindow < g.firstWindow {
		g.firstWindow = other.firstWindow
	}
	g.flowCount += other.flowCount
	g.novelCount += other.novelCount
	g.densityAnomalyCount += other.densityAnomalyCount
	g.failedCount += other.failedCount
	g.logDensityRatioSum += other.logDensityRatioSum
	g.scoreSum += other.scoreSum
	g.activeWindowCount = max(g.activeWindowCount, other.activeWindowCount)
	g.sampleRows = append(g.sampleRows, other.sampleRows...)
}

func (g *group) isMajority(count int) bool { return 2*count > g.flowCount }

// isSharedServer reports whether the group is a server's, and most of its flows come from
// several internal clients.
func (g *group) isSharedServer() bool {
	return g.role == roleServer && len(g.internalClients) >= minSharedClientCount && g.isMajority(g.internalFlowCount)
}

// meanDensityRatio returns the geometric mean of the density ratios of the group's density
// anomalies.
func (g *group) meanDensityRatio() float64 {
	return math.Exp(g.logDensityRatioSum / float64(max(1, g.densityAnomalyCount)))
}
