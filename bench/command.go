package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/flowsieve/flowsieve/internal/testutil/peakrss"
)

// buildBinary compiles flowsieve into the temporary directory and returns its path, unless -binary is set.
func (config settings) buildBinary(ctx context.Context) (string, error) {
	if config.binary != "" {
		return filepath.Abs(config.binary)
	}
	binary := filepath.Join(config.tempDirectory, productName)
	command := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/flowsieve/flowsieve/cmd/flowsieve")
	if out, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building flowsieve: %w\n%s", err, out)
	}
	return binary, nil
}

// resourceUsage is the time and memory used by one run of a program.
type resourceUsage struct {
	seconds, cpuSeconds float64
	peakMemory          float64 // bytes
}

// execute runs program in a temporary directory, with standard output redirected to a file
// there.
func (config settings) execute(ctx context.Context, program string, args ...string) (resourceUsage, error) {
	directory, err := os.MkdirTemp(config.tempDirectory, "run")
	if err != nil {
		return resourceUsage{}, err
	}
	defer os.RemoveAll(directory)
	stdout, err := os.Create(filepath.Join(directory, "stdout"))
	if err != nil {
		return resourceUsage{}, err
	}
	defer stdout.Close()
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Dir = directory
	command.Stdout = stdout
	command.Stderr = &stderr
	command.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", config.threads))
	peakrss.Reset()
	start := time.Now()
	if err := command.Run(); err != nil {
		return resourceUsage{}, fmt.Errorf("%v: %w\n%s", command, err, &stderr)
	}
	state := command.ProcessState
	return resourceUsage{time.Since(start).Seconds(), (state.UserTime() + state.SystemTime()).Seconds(), float64(peakrss.OfProcess(state))}, nil
}

// runSetup runs a program once with each list of arguments.
func (config settings) runSetup(ctx context.Context, program string, runs ...[]string) error {
	for _, args := range runs {
		if _, err := config.execute(ctx, program, args...); err != nil {
			return err
		}
	}
	return nil
}

// newCommandTrial times one run of a program that processes unitCount units.
func (config settings) newCommandTrial(task, tool string, unitCount int, program string, args ...string) trial {
	return func(ctx context.Context) ([]timing, error) {
		usage, err := config.execute(ctx, program, args...)
		return []timing{{Task: task, Tool: tool, Rate: float64(unitCount) / usage.seconds, Memory: usage.peakMemory}}, err
	}
}
