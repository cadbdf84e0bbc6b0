package cli_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const serveToken = "a-token-for-tests-only"

// testProcess is a subprocess that is killed when its test ends.
type testProcess struct {
	t       *testing.T
	command *exec.Cmd
	log     syncBuffer
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// startServe starts serve on a free port, without waiting for it to listen.
func startServe(t *testing.T, dataDir string, args ...string) *testProcess {
	t.Helper()
	process := &testProcess{t: t}
	process.command = exec.Command(findBinary(),
		append([]string{"serve", "--data", dataDir, "--listen", "127.0.0.1:0", "--poll", "50ms"}, args...)...)
	process.command.Env = append(os.Environ(), "FLOWSIEVE_TOKEN="+serveToken)
	process.command.Stderr = &process.log
	if err := process.command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.kill)
	return process
}

func (p *testProcess) kill() {
	_ = p.command.Process.Kill() // fails if the process has already exited
	_ = p.command.Wait()
}

// waitUntil polls condition, and fails the test on a timeout or a fatal error in the process
// log.
func (p *testProcess) waitUntil(description string, condition func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !condition(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) || strings.Contains(p.log.String(), "flowsieve: ") {
			p.t.Fatalf("timeout or process error while waiting until %s\n%s", description, p.log.String())
		}
	}
}

var serverURLPattern = regexp.MustCompile(`msg=serving url=(\S+) `)

func (p *testProcess) waitForURL() string {
	p.t.Helper()
	p.waitUntil("the server is listening", func() bool { return serverURLPattern.MatchString(p.log.String()) })
	return serverURLPattern.FindStringSubmatch(p.log.String())[1]
}

// callAPI sends an authenticated request, decodes the response into responseBody, and returns
// the status code.
func (p *testProcess) callAPI(method, path, body string, responseBody any) int {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.waitForURL()+path, strings.NewReader(body))
	if err != nil {
		p.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+serveToken)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		p.t.Fatalf("%v\n%s", err, p.log.String())
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	if rawBody, isRaw := responseBody.(*string); isRaw {
		*rawBody = string(text)
	} else if err := json.Unmarshal(text, responseBody); err != nil {
		p.t.Fatalf("%s: %v\n%s", path, err, text)
	}
	return response.StatusCode
}

func (p *testProcess) fetchHealth() (health live.Health) {
	p.t.Helper()
	p.callAPI(http.MethodGet, "/api/v1/health", "", &health)
	return health
}

// waitForRecords waits until the service is idle and has processed recordCount records.
func (p *testProcess) waitForRecords(recordCount int) (health live.Health) {
	p.t.Helper()
	p.waitUntil(fmt.Sprint(recordCount, " records are analysed"), func() bool {
		health = p.fetchHealth()
		return health.Records >= int64(recordCount) && health.Idle
	})
	return health
}

func (p *testProcess) fetchIncidents() []store.Incident {
	p.t.Helper()
	var page struct{ Incidents []store.Incident }
	p.callAPI(http.MethodGet, "/api/v1/incidents?limit=1000", "", &page)
	slices.SortFunc(page.Incidents, func(left, right store.Incident) int { return strings.Compare(left.ID, right.ID) })
	return page.Incidents
}
