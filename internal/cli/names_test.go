package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
)

// namedLogs builds Zeek JSON logs.
type namedLogs struct {
	conn, dns   strings.Builder
	recordCount int
}

var namedLogStart = time.Date(2026, time.January, 5, 0, 30, 0, 0, time.UTC)

func (l *namedLogs) addRecord(log *strings.Builder, offset time.Duration, client, server string, port int, fields string) {
	l.recordCount++
	fmt.Fprintf(log, `{"ts":%d,"uid":"C","id.orig_h":%q,"id.orig_p":%d,"id.resp_h":%q,"id.resp_p":%d,%s}`+"\n",
		namedLogStart.Add(offset).Unix(), client, 32768+l.recordCount, server, port, fields)
}

func (l *namedLogs) addQuery(offset time.Duration, client, name, status, answers string) {
	l.addRecord(&l.dns, offset, client, "10.0.0.2", 53,
		fmt.Sprintf(`"proto":"udp","trans_id":1,"query":%q,"rcode_name":%q,"answers":[%s]`, name, status, answers))
}

// buildNamedLogs returns a port scan of a server that its client resolved in an earlier hour,
// and a DNS tunnel that no flow record shows.
func buildNamedLogs() *namedLogs {
	logs := new(namedLogs)
	logs.addQuery(0, "10.0.0.5", "db.example.com", "NOERROR", `"10.0.1.7"`)
	for port := 1000; port < 1300; port++ {
		logs.addRecord(&logs.conn, 2*time.Hour, "10.0.0.5", "10.0.1.7", port,
			`"proto":"tcp","conn_state":"REJ","history":"Sr","orig_pkts":1,"orig_ip_bytes":60,"resp_pkts":1,"resp_ip_bytes":40`)
	}
	for i := range 200 {
		logs.addQuery(time.Duration(i)*time.Second, "10.0.0.6", fmt.Sprintf("%060x.example.net", i), "NOERROR", "")
	}
	return logs
}

var expectedNamedIncidents = []string{
	"dns-tunnel [10.0.0.6] example.net 1",
	"port-scan [10.0.0.5] db.example.com 1",
}

func writeLog(t *testing.T, directory, name string, log *strings.Builder) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(directory, name), []byte(log.String()), 0o600); err != nil {
		t.Fatal(err)
	}
}

func describeDomains(incidents []incident.Incident) (descriptions []string) {
	for _, in := range incidents {
		firstDomain := strings.Join(in.Domains[:min(1, len(in.Domains))], "")
		descriptions = append(descriptions, fmt.Sprint(in.Kind, " ", in.Sources, " ", firstDomain, " ", in.DomainCount))
	}
	slices.Sort(descriptions)
	return descriptions
}

func expectNamedIncidents(t *testing.T, incidents []incident.Incident) {
	t.Helper()
	if diff := cmp.Diff(expectedNamedIncidents, describeDomains(incidents)); diff != "" {
		t.Errorf("incidents differ (-expected +actual):\n%s", diff)
	}
}

func TestScanAndFlowsJoinNamesInEitherFileOrder(t *testing.T) {
	t.Parallel()
	logs := buildNamedLogs()
	for _, dnsFileName := range []string{"a-dns.log", "z-dns.log"} {
		directory := t.TempDir()
		writeLog(t, directory, "conn.log", &logs.conn)
		writeLog(t, directory, dnsFileName, &logs.dns)
		expectNamedIncidents(t, runScan(t, directory))

		exportPath := filepath.Join(t.TempDir(), "flows.csv")
		mustRunCommand(t, "flows", directory, "-o", exportPath)
		for _, path := range []string{directory, exportPath} {
			if groups := mustRunCommand(t, "flows", path, "--group-by", "domain"); !strings.Contains(groups, "\ndb.example.com,300,") {
				t.Errorf("groups of %s:\n%s", path, groups)
			}
		}
	}
}

func TestServeJoinsNamesThatArriveAfterTheirFlows(t *testing.T) {
	t.Parallel()
	logs := buildNamedLogs()
	directory := t.TempDir()
	dataDirectory := t.TempDir()
	writeLog(t, directory, "conn.log", &logs.conn)
	service := startServe(t, dataDirectory, "--watch", directory)
	service.waitForRecords(strings.Count(logs.conn.String(), "\n"))
	writeLog(t, directory, "dns.log", &logs.dns)
	service.waitForRecords(logs.recordCount)
	service.waitUntil("the incidents have domains", func() bool {
		return slices.Equal(expectedNamedIncidents, describeDomains(toScanIncidents(service.fetchIncidents())))
	})
	service.kill()

	restartedProcess := startServe(t, dataDirectory, "--watch", directory)
	if health := restartedProcess.waitForRecords(logs.recordCount); health.Records != int64(logs.recordCount) {
		t.Errorf("%d records after a restart, expected %d", health.Records, logs.recordCount)
	}
}

func TestSensorSendsNamesToCoordinator(t *testing.T) {
	t.Parallel()
	logs := buildNamedLogs()
	coordinatorDirectory := t.TempDir()
	sensor := registerSensors(t, coordinatorDirectory, 1)[0]
	address := findFreeAddress(t)
	coordinator := startServe(t, coordinatorDirectory, "--nats-listen", address)
	writeLog(t, sensor.logDir, "dns.log", &logs.dns)
	sensor.startSensor(address)
	coordinator.waitForRecords(strings.Count(logs.dns.String(), "\n"))
	writeLog(t, sensor.logDir, "conn.log", &logs.conn)
	coordinator.waitForRecords(logs.recordCount)
	expectNamedIncidents(t, toScanIncidents(coordinator.fetchIncidents()))
}
