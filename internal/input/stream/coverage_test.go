package stream

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

// assertProblem asserts that the only coverage problem contains text or, if text is empty, that
// there is none.
func (r *watcherFixture) assertProblem(text string) {
	r.t.Helper()
	problems := r.health().CoverageProblems
	if len(problems) != min(1, len(text)) || text != "" && !strings.Contains(problems[0], text) {
		r.t.Fatalf("coverage problems are %q, expected %q", problems, text)
	}
}

// assertFileStates asserts the rows of Health.Files, each formatted as "base name:state".
func (r *watcherFixture) assertFileStates(expected string) {
	r.t.Helper()
	var rows []string
	for _, file := range r.health().Files {
		rows = append(rows, fmt.Sprint(filepath.Base(file.Name), ":", file.State))
	}
	if actual := strings.Join(rows, " "); actual != expected {
		r.t.Fatalf("files are %+v, expected %q", r.health().Files, expected)
	}
}

func TestRecordsAfterNULPrefixAreRead(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	writer, err := os.Create(pathOf("eve.json"))
	requireNoError(t, err)
	defer writer.Close()
	for i := range 6 {
		_, err = writer.Write(eveLog.formatLines(500*i+1, 500*i+500))
		requireNoError(t, err)
		fixture.pollUntilFinal()
		fixture.assertRecords(500*i + 500)
		if i%2 == 1 {
			content, err := os.ReadFile(writer.Name())
			requireNoError(t, err)
			fixture.appendToFile(pathOf(fmt.Sprint(i, ".gz")), gzipBytes(t, content))
			fixture.appendToFile(pathOf(fmt.Sprint(i)), content)
			requireNoError(t, writer.Truncate(0))
		}
	}
	fixture.pollUntilFinal()
	fixture.assertRecords(3000)
	fixture.assertFileStates("")
	if flows, result := scanFile(t, pathOf("5.gz")); len(flows) != 1000 || result.MalformedCount > 0 {
		t.Errorf("a scan read %d flows and %d malformed records, expected 1000 and 0", len(flows), result.MalformedCount)
	}
}

func TestZeekLogsArchivedDuringDowntimeAreRead(t *testing.T) {
	for _, watchedText := range []string{"current", "current/conn.log"} {
		fixture, pathOf := watchDirectory(t)
		requireNoError(t, os.Symlink(t.TempDir(), pathOf("current")))
		requireNoError(t, os.Mkdir(pathOf("2026-01-05"), 0o700))
		archive := func(name string, content []byte) {
			fixture.appendToFile(pathOf("2026-01-05/"+name), gzipBytes(t, content))
			requireNoError(t, os.Chtimes(pathOf("2026-01-05"), fixture.now, fixture.now))
		}
		archive("conn.08:00:00-09:00:00.log.gz", zeekLog.formatFile(90, 99))
		fixture.appendToFile(pathOf("current/conn.log"), zeekLog.formatFile(1, 3))
		fixture.path = pathOf(watchedText)
		fixture.restart()
		fixture.pollUntilFinal()

		fixture.close()
		archive("conn.09:00:00-10:00:00.log.gz", zeekLog.formatFile(1, 5))
		archive("conn.10:00:00-11:00:00.log.gz", zeekLog.formatFile(6, 9))
		archive("conn-summary.10:00:00-11:00:00.log.gz", []byte("a report\nin prose\n"))
		fixture.now = fixture.now.Add(10 * archiveWindow)
		fixture.replaceFile(pathOf("current/conn.log"), zeekLog.formatFile(10, 12))
		fixture.restart()
		fixture.pollUntilFinal()
		fixture.assertRecords(12)
		fixture.assertFileStates("")
	}
}

// formatHour returns a log with a record every 20 seconds of the given hour.
func formatHour(hour int) []byte {
	text := []byte(zeekLog.header)
	for second := 0; second < 3600; second += 20 {
		text = append(text, zeekLog.formatLine(3600*hour+second)...)
	}
	return text
}

func TestGapIsReportedUntilFilled(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	fixture.appendToFile(pathOf("0"), formatHour(0))
	fixture.appendToFile(pathOf("stray"), append(zeekLog.formatFile(900_000, 900_000), zeekLog.formatLine(90_000)...))
	fixture.pollOnce()
	fixture.assertProblem("")
	fixture.restart()
	fixture.appendToFile(pathOf("2"), formatHour(2))
	fixture.pollOnce()
	fixture.restart()
	fixture.assertProblem("no records from 2026-01-05T09:00:00Z to 2026-01-05T10:00:00Z")
	if gaps := fixture.watcher.status.coverage.listGaps(time.Now().Add(gapRetention + time.Minute)); len(gaps) > 0 {
		t.Errorf("gaps %v remain after gapRetention", gaps)
	}
	fixture.appendToFile(pathOf("1"), formatHour(1))
	fixture.pollOnce()
	fixture.assertProblem("")
}

func TestGapIsFilledOnlyByComplementaryInput(t *testing.T) {
	for expectedCount, otherHours := range [][]int{{1}, {0, 1, 2}} {
		first, firstPath := watchDirectory(t)
		second, secondPath := watchDirectory(t)
		first.appendToFile(firstPath("log"), append(formatHour(0), formatHour(2)...))
		for _, hour := range otherHours {
			second.appendToFile(secondPath("log"), bytes.ReplaceAll(formatHour(hour), []byte("10.0.0.2"), []byte("10.0.0.3")))
		}
		set := openSet(t, Settings{Watch: []string{first.path, second.path}, Once: true})
		requireNoError(t, set.Run(t.Context(), nil, func(context.Context, *Delivery) error { return nil }))
		if gaps := set.Health()[0].Gaps; len(gaps) != expectedCount {
			t.Errorf("gaps are %v beside an input with hours %v, expected %d", gaps, otherHours, expectedCount)
		}
	}
}

func TestFileRowsAndNotesLastUntilFixed(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	fixture.appendToFile(pathOf("people.csv"), []byte("name,age\nann,31\nbob,42\n"))
	fixture.appendToFile(pathOf("dns.log"), []byte("#separator \\x09\n#path\tdns\n#fields\tts\tuid\tquery\n1.5\tC1\texample.com\n"))
	fixture.appendToFile(pathOf("damaged"), append(awsLog.formatFile(1, 3), "2 nonsense\n"...))
	fixture.pollUntilFinal()
	compressedBytes := gzipBytes(t, awsLog.formatFile(4, 5))
	fixture.appendToFile(pathOf("partial.gz"), compressedBytes[:20])
	fixture.appendToFile(pathOf("partial.log"), bytes.TrimSpace(awsLog.formatFile(6, 7)))
	fixture.pollOnce()
	fixture.assertFileStates("people.csv:unreadable damaged:damaged partial.gz:waiting partial.log:waiting dns.log:ignored")
	fixture.assertProblem("malformed records in " + pathOf("damaged"))

	fixture.appendToFile(pathOf("partial.gz"), compressedBytes[20:])
	for _, name := range []string{"people.csv", "dns.log", "damaged"} {
		requireNoError(t, os.Remove(pathOf(name)))
	}
	fixture.pollUntilFinal()
	fixture.pollUntilFinal()
	fixture.assertRecords(7)
	fixture.assertFileStates("")
	fixture.assertProblem("")
	if notes := fixture.health().Notes; strings.Contains(strings.Join(notes, ""), "dns.log") {
		t.Errorf("notes %q mention a deleted file", notes)
	}
}

func TestDropsAreReportedUntilTheyStop(t *testing.T) {
	set := openSet(t, Settings{Netflow: []string{"127.0.0.1:0"}})
	set.feeds[0].listener.(*collector).capacity = 0
	startSet(t, set)
	newExporter(t, set)(buildNetflow5Datagram(0))
	waitUntil(t, "the drop is reported", func() bool {
		return strings.Contains(strings.Join(set.Health()[0].CoverageProblems, ""), "dropped 1 datagram")
	})
	if problems := set.feeds[0].listCoverageProblems(nil, time.Now().Add(lossRetention)); len(problems) > 0 {
		t.Errorf("problems %q remain after lossRetention", problems)
	}
}

func TestOnlyAllowedExportersAreAccepted(t *testing.T) {
	for network, expectedCount := range map[string]uint64{"127.0.0.0/8": recordsPerDatagram, "192.0.2.0/24": 0} {
		set := openSet(t, Settings{Netflow: []string{"127.0.0.1:0"}, Exporters: []netip.Prefix{netip.MustParsePrefix(network)}})
		startSet(t, set)
		newExporter(t, set)(buildNetflow5Datagram(0))
		waitUntil(t, "the datagram is handled", func() bool {
			return set.Health()[0].RecordCount > 0 || len(set.Health()[0].CoverageProblems) > 0
		})
		health := set.Health()[0]
		isNamed := strings.Contains(strings.Join(health.CoverageProblems, ""), "the last from 127.0.0.1")
		if health.RecordCount != expectedCount || isNamed != (expectedCount == 0) {
			t.Errorf("--exporter %s gives %+v", network, health)
		}
	}
	for _, address := range []string{"2055", ":2055"} {
		settings := Settings{Netflow: []string{address}}
		if err := settings.Validate(); err == nil || !strings.Contains(err.Error(), "--exporter") {
			t.Errorf("--netflow %s gives the error %v", address, err)
		}
		settings.Exporters = []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}
		requireNoError(t, settings.Validate())
	}
}

func TestAzureBlobIsDispatchedAfterItsHour(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	var dispatchedSizes []int64
	fixture.watcher.dispatch = func(_ context.Context, objects []source.Object, _ []CheckpointUpdate) error {
		for _, object := range objects {
			dispatchedSizes = append(dispatchedSizes, object.Size)
		}
		return nil
	}
	fixture.now = time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)
	path := pathOf("y=2026/m=01/d=05/h=09/m=00/macAddress=00224871C205/PT1H.json")
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	for range 3 {
		fixture.appendToFile(path, []byte("x"))
		fixture.pollOnce()
		fixture.now = fixture.now.Add(21 * time.Minute)
		fixture.pollOnce()
		fixture.assertFileStates("PT1H.json:waiting")
	}
	fixture.pollUntilFinal()
	fixture.assertFileStates("")
	if len(dispatchedSizes) != 1 || dispatchedSizes[0] != 3 {
		t.Errorf("dispatched sizes are %v, expected [3]", dispatchedSizes)
	}
}
