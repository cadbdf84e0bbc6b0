package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/notify"
)

// namespacedProcess is a serve process that may run in another network namespace.
type namespacedProcess struct {
	*testProcess
	client http.Client
	// stop shuts the process down gracefully.
	stop func()
}

type healthResponse struct {
	Flows         int64
	Idle          bool
	Inputs        []stream.Health
	Notifications []notify.Health
}

// startServeInNamespace starts serve. The process and all connections to it are created inside
// runInNamespace.
func startServeInNamespace(
	t *testing.T, runInNamespace func(func() error) error, dataDir string, args ...string,
) *namespacedProcess {
	t.Helper()
	command := exec.Command(findBinary(), append([]string{"serve", "--data", dataDir, "--listen", "127.0.0.1:0"}, args...)...)
	process := &namespacedProcess{testProcess: &testProcess{t: t, command: command}}
	command.Stderr = &process.log
	command.Env = append(os.Environ(), "FLOWSIEVE_TOKEN="+serveToken)
	if err := runInNamespace(command.Start); err != nil {
		t.Fatal(err)
	}
	process.stop = sync.OnceFunc(func() {
		if err := errors.Join(command.Process.Signal(os.Interrupt), command.Wait()); err != nil {
			t.Errorf("shutdown failed: %v\n%s", err, process.log.String())
		}
	})
	t.Cleanup(process.stop)
	process.client.Transport = &http.Transport{DialContext: func(_ context.Context, network,
		address string) (conn net.Conn, err error) {
		err = runInNamespace(func() error {
			conn, err = net.Dial(network, address)
			return err
		})
		return conn, err
	}}
	process.waitForURL()
	return process
}

func runInCurrentNamespace(action func() error) error { return action() }

// waitForHealth polls the health endpoint and returns the first response that satisfies
// condition.
func (p *namespacedProcess) waitForHealth(description string, condition func(healthResponse) bool) (health healthResponse) {
	p.t.Helper()
	defer func() {
		if p.t.Failed() {
			p.t.Logf("last health response: %+v", health)
		}
	}()
	p.waitUntil(description, func() bool {
		request, _ := http.NewRequest(http.MethodGet, p.waitForURL()+"/api/v1/health", nil)
		request.Header.Set("Authorization", "Bearer "+serveToken)
		response, err := p.client.Do(request)
		if err != nil {
			p.t.Fatal(err)
		}
		defer response.Body.Close()
		health = healthResponse{}
		if err := json.NewDecoder(response.Body).Decode(&health); err != nil || response.StatusCode != http.StatusOK {
			p.t.Fatal(response.Status, err)
		}
		return condition(health)
	})
	return health
}

func TestSoftflowdExportProducesFlows(t *testing.T) {
	if _, err := exec.LookPath("softflowd"); err != nil {
		t.Skip("softflowd is not installed")
	}
	dir := t.TempDir()
	mustRunCommand(t, "simulate", "--format", "pcap", "--hosts", "40", "--duration", "10m", "--flows", "300",
		"--attacks", "none", "-o", filepath.Join(dir, "a.pcap"))
	for _, version := range []string{"5", "9", "10"} {
		t.Run(version, func(t *testing.T) {
			process := startServeInNamespace(t, runInCurrentNamespace, t.TempDir(), "--netflow", "127.0.0.1:0")
			address := process.waitForHealth("the server responds", func(healthResponse) bool { return true }).Inputs[0].Address
			exporter := exec.CommandContext(t.Context(), "softflowd", "-d", "-r", "a.pcap", "-a", "-n", address,
				"-v", version, "-c", "none", "-p", "pid")
			exporter.Dir = dir
			output, err := exporter.CombinedOutput()
			exportSummary := regexp.MustCompile(`Flows exported: \d+ \((\d+) records\)`).FindSubmatch(output)
			if err != nil || exportSummary == nil {
				t.Fatalf("softflowd: %v\n%s", err, output)
			}
			recordCount, _ := strconv.ParseUint(string(exportSummary[1]), 10, 64)
			health := process.waitForHealth(string(exportSummary[0])+" are received", func(health healthResponse) bool {
				return health.Inputs[0].RecordCount >= recordCount
			})
			input := health.Inputs[0]
			if input.RecordCount != recordCount || recordCount == 0 || input.DroppedCount > 0 || len(input.SkippedCounts) > 0 {
				t.Errorf("softflowd sent %d records, but the input health is %+v", recordCount, input)
			}
			process.waitForHealth("the records are stitched into the simulated flows", func(health healthResponse) bool {
				return health.Flows == 300
			})
		})
	}
}

func TestNotificationsPersistAcrossWebhookOutageAndRestart(t *testing.T) {
	const secret = "s3cret-of-the-webhook"
	var available atomic.Bool
	var mu sync.Mutex
	var postedBodies []byte
	receiver := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !available.Load() || r.Header.Get("X-Key") != secret || r.URL.Path != "/"+secret {
			http.Error(w, r.URL.Path, http.StatusServiceUnavailable)
			return
		}
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		postedBodies = append(append(postedBodies, body...), '\n')
	}))
	receiver.Start() // on loopback, because the client is another process
	logDir := t.TempDir()
	dataDir := t.TempDir()
	file := filepath.Join(t.TempDir(), "events")
	mustRunCommand(t, "simulate", "--format", "zeek", "--hosts", "40", "--duration", "1h", "--flows", "2000",
		"--attacks", "brute-force", "-o", filepath.Join(logDir, "conn.log"))
	t.Setenv("HOOK_KEY", secret)
	args := []string{
		"--watch", logDir, "--notify-file", file, "--webhook", receiver.URL + "/" + secret,
		"--webhook-header", "X-Key: ${env:HOOK_KEY}",
		"--public-url", "https://ids.example.com", // each process listens on a different port
	}

	firstProcess := startServeInNamespace(t, runInCurrentNamespace, dataDir, append(args, "--silence", "1s")...)
	firstProcess.waitForHealth("the webhook has failed and the file has all events", func(health healthResponse) bool {
		fileContent, _ := os.ReadFile(file)
		return strings.Contains(health.Notifications[0].Error, "503") && health.Notifications[0].Pending > 1 &&
			bytes.Contains(fileContent, []byte(notify.IncidentOpened)) && bytes.Contains(fileContent, []byte(notify.InputSilent))
	})
	firstProcess.stop()
	available.Store(true)
	secondProcess := startServeInNamespace(t, runInCurrentNamespace, dataDir, args...)
	secondProcess.waitForHealth("the webhook has received the same events as the file", func(health healthResponse) bool {
		fileContent, _ := os.ReadFile(file)
		mu.Lock()
		defer mu.Unlock()
		return health.Notifications[0].Pending == 0 && bytes.Equal(postedBodies, fileContent)
	})
	secondProcess.stop()

	if log := firstProcess.log.String() + secondProcess.log.String(); strings.Contains(log, secret) {
		t.Errorf("the log contains the secret:\n%s", log)
	}
	dataFiles, _ := filepath.Glob(filepath.Join(dataDir, "*"))
	for _, path := range dataFiles {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(secret)) {
			t.Errorf("%s contains the secret", path)
		}
	}
}
