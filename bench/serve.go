package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

var (
	serveFlows  = flag.Int64("serve-flows", 12_000_000, "flows that the serve suite sends")
	serveHosts  = flag.Int64("serve-hosts", 20_000, "hosts in its network")
	serveHours  = flag.Int64("serve-hours", 0, "hours that its flows span (default: 200 flows an hour for each host)")
	serveFormat = flag.String("serve-format", "zeek", "the format of its flows: zeek or aws")
)

const (
	hostFlowsPerHour = 200
	// maxFileFlows is the most flows that are simulated in advance, into about 4 GB for Zeek.
	// Above it, the simulator runs beside serve and takes some of its CPU time.
	maxFileFlows = 30_000_000

	// The targets of the serve suite.
	minServeRate   = 300_000
	maxServeMemory = 2e9
	maxServeDelay  = 5 * time.Second
)

// serveSuite pipes simulated traffic into a serve that starts with a model, and retrains
// meanwhile. Delay is measured from writing a port scan into a watched directory until its
// incident appears in the API.
var serveSuite = suite{
	name:        "serve",
	description: "`serve`: flows a second, memory as they pass, and delay from record to incident; see -serve-flows",
	measure: func(ctx context.Context, config settings, out io.Writer) error {
		binary, err := config.buildBinary(ctx)
		if err != nil {
			return err
		}
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		begin := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
		duration := time.Duration(cmp.Or(*serveHours, max(1, *serveFlows/max(1, *serveHosts*hostFlowsPerHour)))) * time.Hour
		simulate := func(start time.Time, flowCount int64, args ...string) []string {
			return append([]string{"simulate", "--format", *serveFormat, "--labels=false", "--hosts", fmt.Sprint(*serveHosts),
				"--start", start.Format(time.RFC3339), "--duration", duration.String(), "--flows", fmt.Sprint(flowCount)}, args...)
		}
		baseline := filepath.Join(config.tempDirectory, "baseline.log")
		model := filepath.Join(config.tempDirectory, "model")
		input := filepath.Join(config.tempDirectory, "input.log")
		setup := [][]string{simulate(begin.AddDate(0, 0, -7), *serveFlows/20, "--attacks", "none", "-o", baseline), {"train", baseline, "-o", model}}
		sender := exec.CommandContext(ctx, binary, simulate(begin, *serveFlows)...)
		if *serveFlows <= maxFileFlows {
			setup = append(setup, simulate(begin, *serveFlows, "-o", input))
			sender = exec.CommandContext(ctx, "cat", input)
		}
		if err := config.runSetup(ctx, binary, setup...); err != nil {
			return err
		}
		service, err := startService(ctx, config, binary, "--watch", "-", "--model", model, "--retrain", "24h")
		if err != nil {
			return err
		}
		defer func() {
			stop()
			_ = service.command.Wait() // it is killed
		}()
		if err := service.reportDelay(out, config.rounds, begin, "with no other traffic"); err != nil {
			return err
		}
		sender.Stdout = service.input
		if err := service.reportRate(out, sender); err != nil {
			return err
		}
		return service.reportDelay(out, config.rounds, begin.Add(duration-time.Minute), "in the last hour")
	},
}

// formatOutcome says whether a target was met.
func formatOutcome(isMet bool) string {
	if isMet {
		return "met"
	}
	return "missed"
}

// service is a running serve.
type service struct {
	command             *exec.Cmd
	input               *os.File
	url, watchDirectory string
	scanCount           int
}

const serveToken = "a-token-for-the-benchmark"

func startService(ctx context.Context, config settings, binary string, args ...string) (*service, error) {
	stdin, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	server := &service{input: input, watchDirectory: filepath.Join(config.tempDirectory, "watched")}
	server.command = exec.CommandContext(ctx, binary, "serve", "--data", filepath.Join(config.tempDirectory, "data"), "--listen", "127.0.0.1:0", "--watch", server.watchDirectory)
	server.command.Args = append(server.command.Args, args...)
	server.command.Stdin, server.command.Env = stdin, append(os.Environ(), "FLOWSIEVE_TOKEN="+serveToken, fmt.Sprint("GOMAXPROCS=", config.threads))
	log, err := server.command.StderrPipe()
	if err := errors.Join(err, os.Mkdir(server.watchDirectory, 0o700), server.command.Start()); err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(log)
	for lines.Scan() {
		if found := regexp.MustCompile(`msg=serving url=(\S+)`).FindStringSubmatch(lines.Text()); found != nil {
			server.url = found[1]
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return server, nil
		}
	}
	return nil, fmt.Errorf("serve did not start: %w", server.command.Wait())
}

func (server *service) get(path string) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, server.url+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+serveToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// serviceStatus is a snapshot of the service's health and metrics.
type serviceStatus struct {
	Records    int64
	Flows      int64
	Idle       bool
	StoreBytes uint64 `json:"store_bytes"`
	Problems   []string

	memory, cpu float64
}

func (server *service) readStatus() (status serviceStatus, err error) {
	health, healthErr := server.get("/api/v1/health")
	metrics, metricsErr := server.get("/metrics")
	if err := errors.Join(healthErr, metricsErr, json.Unmarshal(health, &status)); err != nil {
		return status, err
	}
	for line := range strings.Lines(string(metrics)) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), " "); name {
		case "process_resident_memory_bytes":
			status.memory, _ = strconv.ParseFloat(value, 64)
		case "process_cpu_seconds_total":
			status.cpu, _ = strconv.ParseFloat(value, 64)
		}
	}
	return status, nil
}

// reportRate runs sender, and prints the most memory used in each tenth of its flows. The rate
// covers the time until all but a thousandth of the flows are analyzed, and the CPU time also the
// rebuilds that follow.
func (server *service) reportRate(out io.Writer, sender *exec.Cmd) error {
	start := time.Now()
	sent := make(chan error, 1)
	go func() { sent <- errors.Join(sender.Run(), server.input.Close()) }()
	var status serviceStatus
	var peak, overallPeak, seconds float64
	var timedFlows int64
	for decile, isEnded := int64(1), false; !isEnded || !status.Idle; time.Sleep(200 * time.Millisecond) {
		var err error
		select {
		case err = <-sent:
			isEnded = true
		default:
		}
		if err == nil {
			status, err = server.readStatus()
		}
		if err != nil {
			return err
		}
		peak = max(peak, status.memory)
		overallPeak = max(overallPeak, peak)
		if status.Flows > timedFlows+timedFlows/1000 {
			timedFlows = status.Flows
			seconds = time.Since(start).Seconds()
		}
		if status.Flows*10 >= decile**serveFlows && decile < 10 || isEnded && status.Idle {
			fmt.Fprintf(out, "  %12s flows analysed  %4.0f s  memory at most %4.0f MB  store %s\n",
				humanize.Comma(status.Flows), time.Since(start).Seconds(), peak/1e6, humanize.Bytes(status.StoreBytes))
			decile = status.Flows*10 / *serveFlows + 1
			peak = 0
		}
	}
	rate := float64(timedFlows) / seconds
	fmt.Fprintf(out, "%s: %s flows a second (%s: %s), and %s a CPU-second\n", *serveFormat,
		formatRate(rate), formatRate(minServeRate), formatOutcome(rate >= minServeRate), formatRate(float64(status.Flows)/status.cpu))
	fmt.Fprintf(out, "peak memory: %s (%s: %s)\n", formatMegabytes(overallPeak), formatMegabytes(maxServeMemory), formatOutcome(overallPeak < maxServeMemory))
	if len(status.Problems) > 0 {
		return errors.New(strings.Join(status.Problems, " "))
	}
	return nil
}

func (server *service) reportDelay(out io.Writer, rounds int, timestamp time.Time, condition string) error {
	var delays []time.Duration
	for range rounds {
		delay, err := server.measureDelay(timestamp)
		if err != nil {
			return err
		}
		delays = append(delays, delay.Round(10*time.Millisecond))
	}
	slices.Sort(delays)
	maxDelay := delays[len(delays)-1]
	fmt.Fprintf(out, "delay from record to incident %s: %v, at most %v (%v: %s)\n",
		condition, delays[len(delays)/2], maxDelay, maxServeDelay, formatOutcome(maxDelay <= maxServeDelay))
	return nil
}

// measureDelay times one port scan between new hosts.
func (server *service) measureDelay(timestamp time.Time) (time.Duration, error) {
	server.scanCount++
	source := fmt.Sprintf("192.168.%d.1", server.scanCount)
	var log []byte
	for port := 1; port <= 500; port++ {
		log = fmt.Appendf(log, `{"ts":%d.%03d,"uid":"C%d","id.orig_h":%q,"id.orig_p":40000,"id.resp_h":"192.168.%d.2","id.resp_p":%d,"proto":"tcp",`+
			`"conn_state":"S0","orig_pkts":1,"orig_ip_bytes":60,"resp_pkts":0,"resp_ip_bytes":0}`+"\n", timestamp.Unix(), port, port, source, server.scanCount, port)
	}
	start := time.Now()
	if err := os.WriteFile(filepath.Join(server.watchDirectory, fmt.Sprint(server.scanCount, ".log")), log, 0o600); err != nil {
		return 0, err
	}
	for ; time.Since(start) < 10*time.Minute; time.Sleep(20 * time.Millisecond) {
		if page, err := server.get("/api/v1/incidents?kind=port-scan&host=" + source); err != nil || strings.Contains(string(page), source+`"`) {
			return time.Since(start), err
		}
	}
	return 0, errors.New("the port scan did not become an incident")
}
