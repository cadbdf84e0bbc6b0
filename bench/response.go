package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"os/exec"
	"path/filepath"
	"text/tabwriter"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/sequence"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// reportResponseScaling prints the time of contain and of linking at one and ten times a size.
func reportResponseScaling(ctx context.Context, config settings, binary string, out io.Writer) error {
	const flowCount, incidentCount = 50_000, 10_000
	var scanSeconds, containSeconds, linkSeconds [2]float64
	for i, scale := range []int{1, 10} {
		logPath := filepath.Join(config.tempDirectory, fmt.Sprint("flood-", scale, ".log"))
		err := config.runSetup(ctx, binary, []string{
			"simulate", "--format", "zeek", "--flows", fmt.Sprint(scale * flowCount), "--attacks", "flood:loud", "--labels=false", "-o", logPath,
		})
		if err != nil {
			return err
		}
		scan := exec.CommandContext(ctx, binary, "scan", logPath, "--format", "json")
		output, err := scan.Output()
		if err != nil {
			return err
		}
		var first incident.Incident
		err = json.NewDecoder(bytes.NewReader(output)).Decode(&first)
		if err != nil {
			return err
		}
		usage, err := config.execute(ctx, binary, "contain", first.ID, logPath)
		if err != nil {
			return err
		}
		scanSeconds[i] = (scan.ProcessState.UserTime() + scan.ProcessState.SystemTime()).Seconds()
		containSeconds[i] = usage.cpuSeconds
		linkSeconds[i] = timeLinking(scale * incidentCount).Seconds()
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nseconds\t1×\t10×\tratio")
	printRow := func(name string, seconds [2]float64) {
		fmt.Fprintf(table, "%s\t%.3f\t%.3f\t%.1f\n", name, seconds[0], seconds[1], seconds[1]/seconds[0])
	}
	printRow(fmt.Sprint("scan of ", flowCount, " flows (CPU)"), scanSeconds)
	printRow("contain on them (CPU)", containSeconds)
	printRow(fmt.Sprint("linking and describing ", incidentCount, " incidents"), linkSeconds)
	return table.Flush()
}

// timeLinking links a day of random incidents among a tenth as many hosts, so that most join a sequence.
func timeLinking(incidentCount int) time.Duration {
	random := rand.New(rand.NewPCG(1, 0))
	pickHost := func() flow.Host {
		number := random.IntN(incidentCount / 10)
		return flow.Host{Addr: flow.AddrFrom(netip.AddrFrom4([4]byte{10, byte(number >> 16), byte(number >> 8), byte(number)}))}
	}
	incidents := make([]incident.Incident, incidentCount)
	candidates := make([]sequence.Candidate, incidentCount)
	for i := range incidents {
		source := pickHost()
		target := pickHost()
		start := time.Unix(1e9+random.Int64N(24*60*60), 0)
		incidents[i] = incident.Incident{
			ID: fmt.Sprintf("%032x", i), Kind: []finding.Kind{finding.Sweep, finding.LateralMovement}[i%2],
			Severity: finding.Low + finding.Severity(random.IntN(4)), FirstSeen: start, LastSeen: start.Add(time.Minute),
			Sources: []string{source.Addr.String()}, SourceCount: 1, Targets: []string{target.Addr.String()}, TargetCount: 1,
		}
		candidates[i] = sequence.Candidate{
			Incident: &incidents[i], Finding: &finding.Finding{InternalSources: []flow.Host{source}, AccessedTargets: []flow.Host{target}},
		}
	}
	start := time.Now()
	sequence.Link(candidates, flow.HomeNetworks{})
	sequence.List(incidents)
	return time.Since(start)
}
