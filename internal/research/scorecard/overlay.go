package scorecard

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
)

// overlayWindow is the window in which every layer starts: 2026-01-05, 00:00 UTC, as a simulation does.
const overlayWindow = flow.Window(1767571200 / 3600)

// overlayBackground is the simulated day that the real networks are laid over. It has no attacks.
var overlayBackground = []string{"simulate", "--format", "zeek", "--hosts", "400", "--duration", "24h", "--attacks", "none", "--labels=false", "-o"}

// layer is one network of an overlay.
type layer struct {
	networkTruth
	name  string
	flows *spool.Flows
	// scope separates its internal hosts from those of the other layers.
	scope flow.Scope
}

// MeasureOverlay runs the behavior detectors on each real network alone, on all of them as one network,
// and on that with a simulated day. An attack must not depend on having the network to itself.
// failures lists the attacks that an overlay loses, and its false serious findings.
func (r Runner) MeasureOverlay(ctx context.Context) (metrics []Metric, failures []string, err error) {
	run := stage.NewRun()
	defer run.Close()
	layers, err := r.loadLayers(ctx, run)
	if err != nil {
		return nil, nil, err
	}
	realCount := len(layers) - 1
	var foundAlone []string
	for i := range realCount {
		found, _, err := detectInLayers(ctx, run, layers[i:i+1])
		if err != nil {
			return nil, nil, err
		}
		foundAlone = append(foundAlone, found...)
	}
	metrics = append(metrics, newCountMetric("attacks found in the separate networks", len(foundAlone)))
	for i, name := range []string{"one network", "one network with 400 simulated hosts"} {
		found, falseSummaries, err := detectInLayers(ctx, run, layers[:realCount+i])
		if err != nil {
			return nil, nil, err
		}
		lost := slices.DeleteFunc(slices.Clone(foundAlone), func(attack string) bool { return slices.Contains(found, attack) })
		metrics = append(metrics,
			newCountMetric(name+": attacks lost", len(lost)).withMax(1),
			newCountMetric(name+": false serious findings", len(falseSummaries)))
		for _, attack := range lost {
			failures = append(failures, name+": lost "+attack)
		}
		for _, summary := range falseSummaries {
			failures = append(failures, name+": false "+summary)
		}
	}
	return metrics, failures, nil
}

// loadLayers returns the real networks, followed by the simulated one.
func (r Runner) loadLayers(ctx context.Context, run *stage.Run) ([]layer, error) {
	directory := filepath.Join(r.DataDirectory, "networks")
	layers, err := readNetworkTruths(filepath.Join(directory, "truth.json"))
	if err != nil {
		return nil, err
	}
	backgroundPath := r.tempPath("background")
	defer os.Remove(backgroundPath)
	_, err = r.runCommand(ctx, append(slices.Clip(overlayBackground), backgroundPath)...)
	if err != nil {
		return nil, err
	}
	layers = append(layers, layer{name: "simulated"})
	for i := range layers {
		path := filepath.Join(directory, layers[i].name)
		if i == len(layers)-1 {
			path = backgroundPath
		}
		input, err := run.LoadComplete(ctx, stage.Input{Paths: []string{path}})
		if err != nil {
			return nil, fmt.Errorf("network %s: %w", layers[i].name, err)
		}
		layers[i].flows = input.Flows
		layers[i].scope = flow.ScopeOf("", layers[i].name)
	}
	return layers, nil
}

// moveHost returns the layer's address in the overlay. A public home network becomes part of
// 100.64.0.0/16, because another layer may have external hosts in it.
func (l *layer) moveHost(addr flow.Addr) (flow.Addr, flow.Scope) {
	if l.Home.Contains(addr.IP()) {
		octets := addr.IP().As4()
		addr = flow.AddrFrom(netip.AddrFrom4([4]byte{100, 64, octets[2], octets[3]}))
	}
	if addr.IsPublic() {
		return addr, 0
	}
	return addr, l.scope
}

// computeShift returns the nanoseconds that move the layer's first window to overlayWindow.
func (l *layer) computeShift() int64 { return overlayWindow.Start() - l.flows.Windows()[0].Start() }

// forEachMovedBatch visits the layer's flows as they are in the overlay, and as they were.
func (l *layer) forEachMovedBatch(visit func(moved, original []flow.Flow) error) error {
	shift := l.computeShift()
	var batch flow.Batch
	for _, part := range stage.ListParts(l.flows) {
		err := part.Load(&batch)
		if err != nil {
			return err
		}
		moved := slices.Clone(batch.Flows)
		for i := range moved {
			f := &moved[i]
			f.Start += shift
			f.End += shift
			f.Src, f.SrcScope = l.moveHost(f.Src)
			f.Dst, f.DstScope = l.moveHost(f.Dst)
		}
		err = visit(moved, batch.Flows)
		if err != nil {
			return err
		}
	}
	return nil
}

// addTo adds the layer's flows and name records to overlay.
func (l *layer) addTo(overlay *spool.Flows) error {
	var records []flow.NameRecord
	for _, window := range l.flows.AllWindows() {
		err := l.flows.ForEachNameBatch(window, func(batch []flow.NameRecord) { records = append(records, batch...) })
		if err != nil {
			return err
		}
	}
	shift := l.computeShift()
	for i := range records {
		record := &records[i]
		record.Time += shift
		record.Client, record.Scope = l.moveHost(record.Client)
		record.Server, _ = l.moveHost(record.Server)
	}
	err := overlay.AddNameRecords(records)
	if err != nil {
		return err
	}
	return l.forEachMovedBatch(func(moved, _ []flow.Flow) error { return overlay.Add(&flow.Batch{Flows: moved}) })
}

// findingTally counts the flows of one finding.
type findingTally struct {
	flowCount, attackFlowCount int
	attacks                    []string
}

func (t *findingTally) addFlow(owner *layer, original *flow.Flow) {
	t.flowCount++
	attacks := owner.listAttacks(original)
	t.attackFlowCount += min(1, len(attacks))
	for _, attack := range attacks {
		name := owner.name + " " + attack.ID
		if attack.isScored() && !slices.Contains(t.attacks, name) {
			t.attacks = append(t.attacks, name)
		}
	}
}

// detectInLayers returns the attacks in the serious findings of which at least half of the flows are
// attacks', and the summaries of the other serious findings.
func detectInLayers(ctx context.Context, run *stage.Run, layers []layer) (found, falseSummaries []string, err error) {
	overlay := spool.NewFlows(run.Store)
	for i := range layers {
		err = layers[i].addTo(overlay)
		if err != nil {
			return nil, nil, err
		}
	}
	result, err := detect.Run(ctx, overlay, run.BuildDetectOptions(stage.Network{}))
	if err != nil {
		return nil, nil, err
	}
	tallies := make([]findingTally, len(result.Findings))
	for i := range layers {
		err = layers[i].forEachMovedBatch(func(moved, original []flow.Flow) error {
			for j := range moved {
				index, isMatched := result.MatchFlow(&moved[j])
				if isMatched {
					tallies[index].addFlow(&layers[i], &original[j])
				}
			}
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
	}
	for index, tally := range tallies {
		foundFinding := &result.Findings[index]
		switch {
		case foundFinding.Severity < finding.Medium:
		case tally.flowCount > 0 && 2*tally.attackFlowCount >= tally.flowCount:
			found = append(found, tally.attacks...)
		default:
			falseSummaries = append(falseSummaries, fmt.Sprintf("%s: %s %v", foundFinding.Kind, foundFinding.Summary, foundFinding.Score))
		}
	}
	slices.Sort(found)
	return slices.Compact(found), falseSummaries, nil
}
