package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/flowsieve/flowsieve/internal/detect/rule"
)

// The tasks of the signatures suite.
const (
	addressListTask = "a million addresses"
	domainListTask  = "a million domains"
	ruleFileTask    = "the example rules"
)

// signaturesSuite times whole scan commands, loading included. The peer is the same scan with a list of one address.
var signaturesSuite = suite{
	name:        "signatures",
	description: "the scan command with a threat list of a million entries, and with rules, beside a list of one",
	tasks: []task{
		{addressListTask, "flows/s", 1 / 1.2}, {addressListTask + cpuSuffix, "flows/CPU-s", 1 / 1.2},
		{domainListTask, "flows/s", 1 / 1.2}, {domainListTask + cpuSuffix, "flows/CPU-s", 1 / 1.2},
		{ruleFileTask, "flows/s", 1 / 1.2}, {ruleFileTask + cpuSuffix, "flows/CPU-s", 1 / 1.2},
	},
	prepare: prepareSignatures,
}

func prepareSignatures(ctx context.Context, config settings) ([]trial, error) {
	const flowCount, entryCount = 2_000_000, 1_000_000
	binary, err := config.buildBinary(ctx)
	if err != nil {
		return nil, err
	}
	getPath := func(name string) string { return filepath.Join(config.tempDirectory, name) }
	newScanTrial := func(tool, flag, fileName string, tasks ...string) trial {
		return func(ctx context.Context) (timings []timing, err error) {
			usage, err := config.execute(ctx, binary, "scan", getPath("conn.log"), flag, getPath(fileName))
			for _, task := range tasks {
				timings = append(timings,
					timing{Task: task, Tool: tool, Rate: flowCount / usage.seconds, Memory: usage.peakMemory},
					timing{Task: task + cpuSuffix, Tool: tool, Rate: flowCount / usage.cpuSeconds, Memory: usage.peakMemory})
			}
			return timings, err
		}
	}
	trials := []trial{
		newScanTrial("one address", "--indicators", "one.txt", addressListTask, domainListTask, ruleFileTask),
		newScanTrial(productName, "--indicators", "addresses.txt", addressListTask),
		newScanTrial(productName, "--indicators", "domains.txt", domainListTask),
		newScanTrial(productName, "--rules", "rules.yaml", ruleFileTask),
	}
	return trials, errors.Join(
		os.WriteFile(getPath("one.txt"), []byte("203.0.113.7\n"), 0o600),
		os.WriteFile(getPath("rules.yaml"), []byte(rule.Examples), 0o600),
		writeFile(getPath("addresses.txt"), func(w io.Writer, random *rand.Rand) {
			for range entryCount {
				fmt.Fprintln(w, makeAddress(byte(11+random.IntN(88)), random.IntN(1<<24)))
			}
		}),
		writeFile(getPath("domains.txt"), func(w io.Writer, random *rand.Rand) {
			for range entryCount {
				fmt.Fprintf(w, "host%x.site%x.example\n", random.Uint32(), random.IntN(1<<20))
			}
		}),
		config.runSetup(ctx, binary, []string{
			"simulate", "--format", "zeek", "--labels=false", "--hosts", "1000", "--flows", fmt.Sprint(flowCount), "-o", getPath("conn.log"),
		}),
	)
}
