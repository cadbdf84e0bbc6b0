package stream

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

func TestIncrementalReadOfEventLogsMatchesScan(t *testing.T) {
	const ecsEvent = `{"@timestamp":"2026-01-05T09:00:00Z","network":{"transport":"tcp"},"source":{"ip":"10.0.0.1","port":%d},"destination":{"ip":"10.0.0.2"}}`
	for name, log := range map[string]struct{ header, record string }{
		"key=value":     {"", `date=2026-01-05 time=09:00:02 logid="13" type="traffic" subtype="forward" srcip=10.0.0.1 srcport=%d dstip=10.0.0.2 proto=6`},
		"nested JSON":   {"", ecsEvent},
		"search export": {"", `{"_index":"flows","_source":` + ecsEvent + "}"},
		"CSV column":    {"_raw,host\n", "2 123456789012 eni-0a1b2c3d 10.0.0.1 10.0.0.2 %d 443 6 10 1200 1767603600 1767603602 ACCEPT OK,a"},
	} {
		t.Run(name, func(t *testing.T) {
			content := []byte(log.header)
			for port := 1024; len(content) < 2*source.HeadSize; port++ {
				content = fmt.Appendf(content, log.record+"\n", port)
			}
			assertMatchesScan(t, content, 3)
		})
	}
}

func TestUnknownFileBesideLogsIsNoError(t *testing.T) {
	directory := t.TempDir()
	fixture := newWatcherFixture(t, directory, source.Options{})
	defer fixture.close()
	fixture.appendToFile(filepath.Join(directory, "a-stdout.log"), []byte("listening on eth0\n"))
	fixture.appendToFile(filepath.Join(directory, "flows.1.log"), awsLog.formatFile(1, 3))
	fixture.appendToFile(filepath.Join(directory, "flows.2.log"), []byte("overwritten\n"))
	fixture.pollUntilFinal()
	health := fixture.health()
	if len(health.FileErrors) != 1 || !strings.Contains(health.FileErrors[0], "flows.2.log") || !strings.Contains(fmt.Sprint(health.Notes), "a-stdout.log") {
		t.Errorf("file errors %q and notes %q", health.FileErrors, health.Notes)
	}
}
