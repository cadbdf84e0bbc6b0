package cli_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/flowsieve/flowsieve/internal/service/web/server"
)

// runLongTests enables the tests that take minutes.
var runLongTests = os.Getenv("FLOWSIEVE_LONG") != ""

// runNATSServer implements the nats-server command for cluster tests. Its last argument is the
// configuration file.
func runNATSServer() {
	options, err := natsserver.ProcessConfigFile(os.Args[len(os.Args)-1])
	var broker *natsserver.Server
	if err == nil {
		broker, err = natsserver.NewServer(options)
	}
	if err != nil {
		natsserver.PrintAndDie(err.Error())
	}
	broker.ConfigureLogger()
	broker.Start()
	broker.WaitForShutdown()
}

// startProcess starts program, and kills it when the test ends.
func startProcess(t *testing.T, program string, args ...string) *testProcess {
	t.Helper()
	process := &testProcess{t: t, command: exec.Command(program, args...)}
	process.command.Stderr = &process.log
	if err := process.command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		process.kill()
		if t.Failed() {
			t.Logf("%q:\n%s", args, process.log.String())
		}
	})
	return process
}

func listenOnLoopback(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func findFreeAddress(t *testing.T) string {
	t.Helper()
	listener := listenOnLoopback(t)
	defer listener.Close()
	return listener.Addr().String()
}

// sensorFixture holds the credentials and directories of a registered sensor.
type sensorFixture struct {
	t                                *testing.T
	credentialsPath, dataDir, logDir string
}

func registerSensors(t *testing.T, coordinatorDir string, sensorCount int, args ...string) (fixtures []sensorFixture) {
	t.Helper()
	for i := range sensorCount {
		fixture := sensorFixture{t, filepath.Join(t.TempDir(), "creds"), t.TempDir(), t.TempDir()}
		mustRunCommand(t, append([]string{"sensor", "add", fmt.Sprint("edge-", i), "--data", coordinatorDir,
			"-o", fixture.credentialsPath}, args...)...)
		fixtures = append(fixtures, fixture)
	}
	return fixtures
}

func (f sensorFixture) startSensor(url string, args ...string) *testProcess {
	f.t.Helper()
	if !slices.Contains(args, "--pool") {
		args = append(args, "--watch", f.logDir, "--poll", "50ms")
	}
	return startProcess(f.t, findBinary(),
		append([]string{"sensor", "--nats", url, "--credentials", f.credentialsPath, "--data", f.dataDir, "--interval", "200ms"},
			args...)...)
}

func (p *testProcess) fetchSensors() []server.Sensor {
	p.t.Helper()
	var responseBody struct{ Sensors []server.Sensor }
	p.callAPI(http.MethodGet, "/api/v1/sensors", "", &responseBody)
	return responseBody.Sensors
}

// describeIncidents returns the kind, severity and hosts of each incident, sorted.
func (p *testProcess) describeIncidents() (descriptions []string) {
	p.t.Helper()
	for _, inc := range p.fetchIncidents() {
		// A truncated list depends on how ties are broken, so only its count is compared.
		describeHosts := func(addresses []string, count int) any {
			if len(addresses) < count {
				return count
			}
			return slices.Sorted(slices.Values(addresses))
		}
		descriptions = append(descriptions,
			fmt.Sprint(inc.Kind, " ", inc.Severity, " ", describeHosts(inc.Sources, inc.SourceCount), " > ",
				describeHosts(inc.Targets, inc.TargetCount)))
	}
	slices.Sort(descriptions)
	return descriptions
}

// partitionProxy is a TCP proxy that simulates a network partition. It discards all data while
// partitioned is true.
type partitionProxy struct {
	urls        string
	partitioned atomic.Bool
}

func newPartitionProxy(t *testing.T, addresses ...string) *partitionProxy {
	proxy := new(partitionProxy)
	var urls []string
	for _, address := range addresses {
		listener := listenOnLoopback(t)
		urls = append(urls, listener.Addr().String())
		go func() {
			for clientConn, err := listener.Accept(); err == nil; clientConn, err = listener.Accept() {
				if serverConn, err := net.Dial("tcp", address); err != nil {
					clientConn.Close()
				} else {
					go proxy.forwardBytes(clientConn, serverConn)
					go proxy.forwardBytes(serverConn, clientConn)
				}
			}
		}()
	}
	proxy.urls = strings.Join(urls, ",")
	return proxy
}

// forwardBytes copies src to dst. After a partition ends, it closes dst if any data was
// discarded.
func (p *partitionProxy) forwardBytes(dst io.WriteCloser, src io.Reader) {
	defer dst.Close()
	buffer := make([]byte, 32<<10)
	droppedBytes := false
	for {
		byteCount, err := src.Read(buffer)
		switch {
		case err != nil:
			return
		case p.partitioned.Load():
			droppedBytes = true
		case droppedBytes:
			return
		default:
			if _, err := dst.Write(buffer[:byteCount]); err != nil {
				return
			}
		}
	}
}
