package stream

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

func watchDirectory(t *testing.T) (*watcherFixture, func(name string) string) {
	directory := t.TempDir()
	fixture := newWatcherFixture(t, directory, source.Options{})
	t.Cleanup(fixture.close)
	return fixture, func(name string) string { return filepath.Join(directory, name) }
}

func TestUnterminatedLineIsDeferredUntilIdleTimeout(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	fixture.appendToFile(pathOf("a"), bytes.TrimSpace(awsLog.formatFile(1, 3)))
	fixture.pollOnce()
	fixture.assertRecords(2)
	fixture.pollUntilFinal()
	fixture.assertRecords(3)
	fixture.appendToFile(pathOf("a"), append([]byte("\n"), awsLog.formatLines(4, 4)...))
	fixture.pollOnce()
	fixture.assertRecords(4)
}

func TestLineTruncatedAtBufferBoundaryIsDeferred(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	text := "srcaddr dstaddr packets start end action bytes\n10.0.0.1 10.0.0.2 1 1767600000 1767600001 ACCEPT 1\n"
	last := "10.0.0.1 10.0.0.2 1 1767600000 1767600001 ACCEPT 2"
	fixture.appendToFile(pathOf("a"), []byte(text+strings.Repeat("\n", writeBufferSize-len(text)-len(last))+last))
	fixture.now = fixture.now.Add(10 * defaultFileIdleTimeout)
	fixture.pollOnce()
	fixture.appendToFile(pathOf("a"), []byte("000\n"))
	fixture.pollUntilFinal()
	if len(fixture.flows) != 2 || fixture.flows[1].SrcBytes != 2000 {
		t.Errorf("the flows are %+v", fixture.flows)
	}
}

func TestCopyTruncatedInFirstRecordCausesNoDuplicates(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	fixture.appendToFile(pathOf("log"), zeekLog.formatFile(1, 3))
	fixture.pollOnce()
	fixture.appendToFile(pathOf("copy"), bytes.TrimSuffix(zeekLog.formatFile(1, 1), []byte("F\n")))
	fixture.pollUntilFinal()
	fixture.assertRecords(3)
	for _, state := range []string{"S0", "REJ"} {
		fixture.appendToFile(pathOf(state), bytes.Replace(zeekLog.formatFile(1, 1), []byte("SF"), []byte(state), 1))
	}
	fixture.pollUntilFinal()
	if len(fixture.flows) != 5 {
		t.Errorf("%d records delivered, expected 5: two differ only in their last field", len(fixture.flows))
	}
}

func TestCommonPrefixOfTwoFilesCountsOnce(t *testing.T) {
	for _, sharedRecordCount := range []int{2, 3000} {
		fixture, pathOf := watchDirectory(t)
		fixture.appendToFile(pathOf("a"), awsLog.formatFile(1, sharedRecordCount+10))
		fixture.appendToFile(pathOf("b.gz"),
			gzipBytes(t, append(awsLog.formatFile(1, sharedRecordCount), awsLog.formatLines(5001, 5020)...)))
		fixture.pollUntilFinal()
		if len(fixture.flows) != sharedRecordCount+30 {
			t.Errorf("%d records delivered from files that share %d", len(fixture.flows), sharedRecordCount)
		}
	}
}

func TestLinesAppendedAfterMoveAreRead(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files are not kept open")
	}
	fixture, pathOf := watchDirectory(t)
	fixture.appendToFile(pathOf("conn.log"), zeekLog.formatFile(1, 2))
	fixture.pollOnce()
	archivedPath := filepath.Join(t.TempDir(), "archived")
	requireNoError(t, os.Rename(pathOf("conn.log"), archivedPath))
	fixture.appendToFile(pathOf("conn.log"), zeekLog.formatFile(6, 7))
	fixture.appendToFile(archivedPath, zeekLog.formatLines(3, 4))
	fixture.pollOnce()
	fixture.appendToFile(archivedPath, zeekLog.formatLines(5, 5))
	fixture.pollUntilFinal()
	fixture.assertRecords(7)
	fixture.pollUntilFinal()
	if len(fixture.watcher.lister.(*directoryLister).detachedFiles) > 0 {
		t.Error("the moved file is still open")
	}
}

func TestWatchedFileIgnoresOlderRotationsAndSiblings(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	fixture.appendToFile(pathOf("eve.json.1"), eveLog.formatFile(90, 99))
	fixture.appendToFile(pathOf("eve.json"), eveLog.formatFile(1, 3))
	fixture.appendToFile(pathOf("other.json"), eveLog.formatFile(80, 89))
	fixture.path = pathOf("eve.json")
	fixture.restart()
	fixture.pollUntilFinal()
	fixture.assertRecords(3)
}

func TestArchiveMembersAreIdentifiedByContent(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	fixture.appendToFile(pathOf("a"), awsLog.formatFile(1, 3))
	fixture.pollOnce()
	var compressedBuffer bytes.Buffer
	archive := zip.NewWriter(&compressedBuffer)
	for name, content := range map[string][]byte{"a": awsLog.formatFile(1, 5), "b.gz": gzipBytes(t, zeekLog.formatFile(6, 9))} {
		member, err := archive.Create(name)
		requireNoError(t, err)
		_, err = member.Write(content)
		requireNoError(t, err)
	}
	requireNoError(t, archive.Close())
	fixture.appendToFile(pathOf("all.zip"), compressedBuffer.Bytes())
	fixture.crashAfter(1)
	fixture.pollUntilFinal()
	fixture.assertRecords(9)
}

func TestCheckpointsExpireAfterFileDeletion(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	for recordNumber := 1; recordNumber <= 200; recordNumber++ {
		fixture.appendToFile(pathOf(fmt.Sprint(recordNumber)), awsLog.formatFile(recordNumber, recordNumber))
		fixture.pollOnce()
		requireNoError(t, os.RemoveAll(pathOf(fmt.Sprint(recordNumber-1))))
		fixture.now = fixture.now.Add(time.Hour)
	}
	fixture.assertRecords(200)
	if checkpointCount := len(fixture.checkpoints); checkpointCount > int(orphanTTL/time.Hour)+10 {
		t.Errorf("%d checkpoints remain for one file and 24 hours of orphans", checkpointCount)
	}
}

func TestIdleDirectoryProducesNoDeliveries(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	fixture.appendToFile(pathOf("a"), awsLog.formatFile(1, 3))
	fixture.pollUntilFinal()
	if fixture.crashAfter(0) {
		t.Error("a poll without changes produced a delivery")
	}
}

func TestUnreadableFilesAreReportedAndDoNotBlock(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	fixture.appendToFile(pathOf("headless.log"), []byte("1 10.0.0.1 10.0.0.2 3\n"))
	fixture.appendToFile(pathOf("dns.log"),
		[]byte("#separator \\x09\n#path\tdns\n#fields\tts\tuid\tquery\n1.5\tC1\texample.com\n"))
	fixture.appendToFile(pathOf("empty.gz"), gzipBytes(t, nil))
	fixture.appendToFile(pathOf("flows"), awsLog.formatFile(1, 3))
	fixture.pollOnce()
	if fixture.health().FileErrorCount > 0 {
		t.Errorf("files that are not final have errors: %q", fixture.health().FileErrors)
	}
	fixture.pollUntilFinal()
	fixture.assertRecords(3)
	health := fixture.health()
	if health.FileErrorCount != 1 || !strings.Contains(health.FileErrors[0], "headless.log") ||
		!strings.Contains(strings.Join(health.Notes, ""), "dns.log") {
		t.Errorf("problems %q, notes %q", health.FileErrors, health.Notes)
	}
	requireNoError(t, os.Remove(pathOf("headless.log")))
	fixture.pollUntilFinal()
	fixture.pollUntilFinal()
	if fixture.health().FileErrorCount > 0 {
		t.Errorf("a deleted file still has an error: %q", fixture.health().FileErrors)
	}
}

func TestUnrecognizedFileIsRetriedWithNewSettings(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	fixture.appendToFile(pathOf("a"), []byte("1 10.0.0.1 10.0.0.2 3\n2 10.0.0.1 10.0.0.2 3\n"))
	fixture.pollUntilFinal()
	fixture.assertRecords(0)
	if fixture.health().FileErrorCount != 1 {
		t.Fatalf("health: %+v", fixture.health())
	}
	fixture.options.AWSFormat = "${bytes} ${srcaddr} ${dstaddr} ${packets}"
	fixture.restart()
	fixture.pollUntilFinal()
	fixture.assertRecords(2)
}

func TestNewestEventTimeIgnoresFutureTimestamps(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	fixture.appendToFile(pathOf("a"), append(awsLog.formatFile(1, 1), awsLog.formatLine(2_000_000_000)...))
	fixture.pollOnce()
	if actual := fixture.health().NewestEventTime.Unix(); actual != firstSecond+2 || len(fixture.flows) != 2 {
		t.Errorf("the newest time of %d records is %d", len(fixture.flows), actual)
	}
}

func TestOnceReadsAllInputsAndReportsFailures(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	fixture.appendToFile(pathOf("a"), bytes.TrimSpace(awsLog.formatFile(1, 3)))
	fixture.appendToFile(pathOf("b"), gzipBytes(t, awsLog.formatFile(6, 9))[:20])
	options := source.Options{Names: new(flow.Names), Stdin: bytes.NewReader(zeekLog.formatFile(4, 5))}
	set, err := Open(Settings{Watch: []string{fixture.path, pathOf("a"), "-", pathOf("missing")}, Once: true}, options)
	requireNoError(t, err)
	err = set.Run(t.Context(), nil, func(_ context.Context, delivery *Delivery) error {
		fixture.flows = append(fixture.flows, delivery.Batch.Flows...)
		return nil
	})
	fixture.assertRecords(5)
	if err == nil || !strings.Contains(err.Error(), pathOf("b")) || !strings.Contains(err.Error(), pathOf("missing")) {
		t.Errorf("the error is %v", err)
	}
}

func TestSinkErrorStopsRun(t *testing.T) {
	fixture, _ := watchDirectory(t)
	set := openSet(t, Settings{Watch: []string{fixture.path}, Netflow: []string{"127.0.0.1:0"}})
	defer set.Close()
	if err := set.Run(t.Context(), nil, func(context.Context, *Delivery) error { return errCrash }); !errors.Is(err, errCrash) {
		t.Errorf("the error is %v", err)
	}
}

func TestMissingDirectoryIsStaleUntilCreated(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "later")
	fixture := startSet(t, openSet(t, Settings{
		Watch:        []string{directory},
		PollInterval: time.Millisecond,
		StaleTimeout: time.Millisecond,
	}))
	waitUntil(t, "the missing directory is reported", func() bool {
		return fixture.Health()[0].Error != "" && fixture.Health()[0].Stale
	})
	requireNoError(t, os.Mkdir(directory, 0o700))
	requireNoError(t, os.WriteFile(filepath.Join(directory, "a"), awsLog.formatFile(1, 3), 0o600))
	waitUntil(t, "the records are delivered", func() bool {
		return fixture.Health()[0].RecordCount == 3 && fixture.Health()[0].Error == ""
	})
}

func TestDiscoverDispatchesEachFileOnce(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	var names []string
	for _, changeFiles := range []func(){
		func() { fixture.appendToFile(pathOf("b"), awsLog.formatFile(1, 3)) },
		func() { fixture.appendToFile(pathOf("a"), awsLog.formatFile(4, 6)) },
		func() { requireNoError(t, os.Rename(pathOf("a"), pathOf("renamed"))) },
		func() { fixture.appendToFile(pathOf("copy"), awsLog.formatFile(4, 6)) },
		func() { requireNoError(t, os.Remove(pathOf("b"))) },
		func() { fixture.appendToFile(pathOf("b.gz"), gzipBytes(t, awsLog.formatFile(1, 3))) },
		func() {},
	} {
		changeFiles()
		requireNoError(t, openSet(t, Settings{Watch: []string{fixture.path}, Once: true}).Discover(t.Context(),
			fixture.checkpoints,
			func(_ context.Context, _ string, objects []source.Object, updates []CheckpointUpdate) error {
				for _, object := range objects {
					names = append(names, filepath.Base(object.Name))
				}
				fixture.checkpoints.Apply(updates)
				return nil
			}))
	}
	if !slices.Equal(names, []string{"b", "a"}) {
		t.Errorf("dispatched files: %q", names)
	}
}

func TestStoredCheckpointCompatibility(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	fixture.appendToFile(pathOf("a"), awsLog.formatFile(1, 5))
	// This version 1 checkpoint, stored after three records, must keep its meaning.
	fixture.checkpoints = Checkpoints{`feed/1/""/cursor/1`: []byte(`{"opening":208,"sums":[2907734633836408100],"seen":397,"tail_size":397,"tail":8576631282178060844,"done":{"line":4,"count":1},"fruitful":true}`), "another/owner": nil}
	fixture.restart()
	fixture.pollOnce()
	if len(fixture.flows) != 2 || fixture.flows[0].SrcBytes != 4 {
		t.Errorf("%d records delivered after the stored position", len(fixture.flows))
	}
	for key, expected := range map[string]string{"feed/2/x": "later version", `feed/1/""/cursor/1`: "corrupt checkpoint"} {
		if err := fixture.set.Run(t.Context(), Checkpoints{key: []byte("{}")}, nil); err == nil ||
			!strings.Contains(err.Error(), expected) {
			t.Errorf("%s gives the error %v", key, err)
		}
	}
}

func TestOpenRejectsInvalidSettings(t *testing.T) {
	for expected, settings := range map[string]Settings{
		"--watch":           {Watch: []string{filepath.Join(t.TempDir(), "no", "such")}},
		"--netflow":         {Netflow: []string{"127.0.0.1:99999"}},
		"--interface":       {Interfaces: []string{"nosuch0"}},
		"negative":          {PollInterval: -1},
		"continuous inputs": {Netflow: []string{"127.0.0.1:0"}, Once: true},
		"cannot be empty":   {Netflow: []string{""}},
	} {
		if _, err := Open(settings, source.Options{Names: new(flow.Names)}); err == nil ||
			!strings.Contains(err.Error(), expected) {
			t.Errorf("%+v gives the error %v", settings, err)
		}
	}
}
