package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"
)

// sensorCase describes simulated traffic without attacks.
type sensorCase struct {
	format   string
	hosts    int
	duration time.Duration
	// messageCount is the number of chunks in which the sensor receives the log.
	messageCount int
	// flows, if set, overrides the number of flows that the hosts generate.
	flows int
}

var sensorCases = []sensorCase{
	{"aws", 400, 24 * time.Hour, 1, 0},
	{"zeek", 400, 24 * time.Hour, 1, 0},
	{"aws", 3000, 2 * time.Hour, 1, 0},
	{"zeek", 3000, 2 * time.Hour, 1, 0},
	{"zeek", 3000, 10 * time.Minute, 20, 0},
	{"zeek", 3000, time.Minute, 2, 4_800_000},
	// The last two differ only in size, and give the growth.
	{"aws", 1000, 24 * time.Hour, 1, 100_000},
	{"aws", 1000, 24 * time.Hour, 1, 1_000_000},
}

// sensorsSuite has one sensor read a log with a fixed model, and counts CPU time at both ends.
var sensorsSuite = suite{
	name:        "sensors",
	description: "a sensor and its coordinator: bytes sent, and CPU time for a flow and for a summary",
	measure: func(ctx context.Context, config settings, out io.Writer) error {
		binary, err := config.buildBinary(ctx)
		if err != nil {
			return err
		}
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
		fmt.Fprintln(table, "log\thosts\tlength\tsummaries\tflows\tsent\tbytes/flow\tsensor µs/flow\tcentre µs/flow\tcentre ms/summary\t")
		var durations []time.Duration
		for i, c := range sensorCases {
			caseConfig := config
			caseConfig.tempDirectory = filepath.Join(config.tempDirectory, strconv.Itoa(i))
			if err := os.Mkdir(caseConfig.tempDirectory, 0o700); err != nil {
				return err
			}
			duration, err := c.measure(ctx, caseConfig, binary, table)
			if err := errors.Join(err, os.RemoveAll(caseConfig.tempDirectory)); err != nil {
				return err
			}
			durations = append(durations, duration)
		}
		err = table.Flush()
		growth := float64(durations[len(durations)-1]) / float64(durations[len(durations)-2])
		fmt.Fprintf(out, "ten times the input takes the sensor %.1f× as long (%d×: %s)\n", growth, growthLimit, formatOutcome(growth <= growthLimit))
		return err
	},
}

var bytesSentPattern = regexp.MustCompile(`records=(\d+) .*bytes_sent=(\d+)`)

// measure prints one row, and returns how long the sensor ran.
func (c sensorCase) measure(ctx context.Context, config settings, binary string, out io.Writer) (duration time.Duration, err error) {
	var cpu time.Duration // of the last command
	run := func(args ...string) (output []byte) {
		if err != nil {
			return nil
		}
		command := exec.CommandContext(ctx, binary, args...)
		command.Dir, command.Env = config.tempDirectory, append(os.Environ(), fmt.Sprint("GOMAXPROCS=", config.threads))
		output, err = command.CombinedOutput()
		if err != nil {
			err = fmt.Errorf("flowsieve %q: %w\n%s", args, err, output)
			return nil
		}
		cpu = command.ProcessState.UserTime() + command.ProcessState.SystemTime()
		return output
	}
	simulate := []string{"simulate", "--format", c.format, "--labels=false", "--attacks", "none", "--hosts", strconv.Itoa(c.hosts)}
	run(append(simulate, "--start", "2026-01-02T09:00:00Z", "--duration", max(c.duration, time.Hour).String(), "-o", "usual.log")...)
	run("train", "usual.log", "-o", "model", "--epochs", "5")
	log := run(append(simulate, "--start", "2026-01-05T09:00:00Z", "--duration", c.duration.String(), "--flows", strconv.Itoa(c.flows))...)
	run("sensor", "add", "edge", "--data", "data")
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(err, listenErr, os.Mkdir(filepath.Join(config.tempDirectory, "logs"), 0o700)); err != nil {
		return 0, err
	}
	listener.Close()

	serveCtx, stop := context.WithCancel(ctx)
	defer stop()
	coordinator, err := startService(serveCtx, config, binary, "--model", filepath.Join(config.tempDirectory, "model"), "--nats-listen", listener.Addr().String())
	if err != nil {
		return 0, err
	}
	defer func() {
		stop()
		_ = coordinator.command.Wait() // it is killed
	}()
	coordinator.input.Close()
	before, err := coordinator.readStatus()

	var result [][]byte
	var sensorCPU time.Duration
	for i, chunk := range splitLog(log, c.messageCount) {
		err = errors.Join(err, os.WriteFile(filepath.Join(config.tempDirectory, "logs", fmt.Sprintf("%04d.log", i)), chunk, 0o600))
		start := time.Now()
		result = bytesSentPattern.FindSubmatch(run("sensor", "--nats", listener.Addr().String(), "--credentials", "edge.creds", "--watch", "logs", "--once", "--interval", "1h"))
		duration += time.Since(start)
		sensorCPU += cpu
	}
	if err != nil || result == nil {
		return 0, errors.Join(err, errors.New("the sensor printed no totals"))
	}
	records, _ := strconv.ParseInt(string(result[1]), 10, 64)
	sent, _ := strconv.ParseFloat(string(result[2]), 64)
	var after serviceStatus
	for ; err == nil && (after.Records < records || !after.Idle); time.Sleep(time.Second) {
		after, err = coordinator.readStatus()
	}
	flows := float64(after.Flows)
	summaries := max(c.messageCount, int(c.duration/time.Hour))
	coordinatorCPU := after.cpu - before.cpu
	fmt.Fprintf(out, "%s\t%d\t%v\t%d\t%d\t%.2f%%\t%.1f\t%.2f\t%.2f\t%.0f\t\n", c.format, c.hosts, c.duration, summaries, after.Flows,
		100*sent/float64(len(log)), sent/flows, 1e6*sensorCPU.Seconds()/flows, 1e6*coordinatorCPU/flows, 1e3*coordinatorCPU/float64(summaries))
	return duration, err
}

// splitLog returns n consecutive chunks of log, each with the log's comment header.
func splitLog(log []byte, n int) (chunks [][]byte) {
	lines := slices.Collect(bytes.Lines(log))
	headerLength := slices.IndexFunc(lines, func(line []byte) bool { return line[0] != '#' })
	for records := range slices.Chunk(lines[max(0, headerLength):], len(lines)/n+1) {
		chunks = append(chunks, bytes.Join(slices.Concat(lines[:headerLength], records), nil))
	}
	return chunks
}
