package stream

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
	"github.com/flowsieve/flowsieve/internal/testutil/sample"
)

// clearIDs zeroes the IDs of record, which depend on read order.
func clearIDs(record flow.Flow) flow.Flow {
	record.File = 0
	record.Observer = 0
	record.SrcAsset = 0
	record.DstAsset = 0
	record.SrcScope = 0
	record.DstScope = 0
	return record
}

func sumPackets(flows []flow.Flow) (sum uint64) {
	for i := range flows {
		sum += flows[i].Packets()
	}
	return sum
}

// assertMatchesScan writes content in pieceCount pieces, with a crash after every delivery. It
// asserts that the flows, line numbers and skip counts equal those of a scan of the complete
// file.
func assertMatchesScan(t *testing.T, content []byte, pieceCount int) {
	t.Helper()
	directory := t.TempDir()
	path := filepath.Join(directory, "input")
	fixture := newWatcherFixture(t, directory, source.Options{})
	defer fixture.close()
	for i := range pieceCount {
		fixture.appendToFile(path, content[len(content)*i/pieceCount:len(content)*(i+1)/pieceCount])
		for attempt := 0; fixture.crashAfter(1); attempt++ {
			if attempt > 1000 {
				t.Fatal("no progress after 1000 restarts")
			}
		}
	}
	fixture.now = fixture.now.Add(maxBackoff)
	fixture.crashAfter(1)
	fixture.pollUntilFinal()
	expected, readResult := scanFile(t, path)
	if len(fixture.flows) != len(expected) {
		t.Fatalf("%d flows delivered, expected %d; health: %+v", len(fixture.flows), len(expected), fixture.health())
	}
	for i := range expected {
		if clearIDs(fixture.flows[i]) != clearIDs(expected[i]) {
			t.Fatalf("flow %d is\n%+v, expected\n%+v", i, fixture.flows[i], expected[i])
		}
	}
	if !maps.Equal(fixture.skipped.Skipped, readResult.Skipped) && len(expected) > 0 {
		t.Errorf("skipped %v, expected %v", fixture.skipped.Skipped, readResult.Skipped)
	}
	if fileErrors := fixture.health().FileErrors; readResult.Err == nil && len(fileErrors) > 0 {
		t.Errorf("unexpected file errors: %q", fileErrors)
	}
}

func TestIncrementalReadOfPublicSamplesMatchesScan(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(sample.Path(t, "formats"), "*", "*"))
	requireNoError(t, err)
	for _, path := range paths {
		if content, err := os.ReadFile(path); err == nil {
			t.Run(filepath.Base(filepath.Dir(path))+"/"+filepath.Base(path),
				func(t *testing.T) { assertMatchesScan(t, content, 4) })
		}
	}
}

func TestIncrementalReadOfSimulatedTrafficMatchesScan(t *testing.T) {
	for _, format := range []simulate.Format{simulate.AWS, simulate.Zeek, simulate.CICFlowMeter} {
		content := simulateTraffic(t, format, 2000)
		t.Run(string(format), func(t *testing.T) { assertMatchesScan(t, content, 7) })
		t.Run(string(format)+".gz", func(t *testing.T) { assertMatchesScan(t, gzipBytes(t, content), 3) })
	}
}

func TestMalformedLinesAreCountedOnce(t *testing.T) {
	content := append([]byte("Exported on Monday\n"), awsLog.header...)
	for recordNumber := 1; recordNumber < 5000; recordNumber += 500 {
		content = append(append(content, awsLog.formatLines(recordNumber, recordNumber+499)...),
			"2 123456789012 eni-0a1b2c3d nonsense\n"...)
	}
	assertMatchesScan(t, content, 9)
}

func TestMidFileHeaderPersistsAcrossRestart(t *testing.T) {
	swappedBytes := bytes.Replace(awsLog.formatFile(3001, 7000), []byte("srcaddr dstaddr"), []byte("dstaddr srcaddr"), 1)
	assertMatchesScan(t, append(awsLog.formatFile(1, 3000), swappedBytes...), 9)
}

func TestAzureBlobAppendsAreReadOnce(t *testing.T) {
	formatRecord := func(recordNumber int) string {
		return `{"time":"2026-01-05T09:00:00Z","macAddress":"00224871C205","category":"FlowLogFlowEvent","flowLogVersion":4,"flowRecords":{"flows":[{"aclID":"a",` +
			`"flowGroups":[{"rule":"r","flowTuples":["1767603600000,10.0.0.6,192.0.2.180,23956,443,6,O,E,NX,3,` + string(rune('0'+recordNumber)) + `,2,80"]}]}]}}`
	}
	directory := t.TempDir()
	fixture := newWatcherFixture(t, directory, source.Options{})
	defer fixture.close()
	var records []string
	for recordNumber := 1; recordNumber <= 9; recordNumber++ {
		records = append(records, formatRecord(recordNumber))
		path := filepath.Join(directory, "PT1H.json")
		requireNoError(t, os.WriteFile(path, nil, 0o600))
		fixture.appendToFile(path, []byte(`{"records":[`+strings.Join(records, ",")+"]}"))
		fixture.crashAfter(recordNumber % 3)
		fixture.pollUntilFinal()
		fixture.assertRecords(recordNumber)
	}
}

func TestGrowingCaptureMetersEachPacketOnce(t *testing.T) {
	assertPacketCount := func(t *testing.T, content []byte) {
		directory := t.TempDir()
		fixture := newWatcherFixture(t, directory, source.Options{})
		path := filepath.Join(directory, "capture")
		defer fixture.close()
		for i := range 3 {
			fixture.appendToFile(path, content[len(content)*i/3:len(content)*(i+1)/3])
			fixture.now = fixture.now.Add(maxBackoff)
			fixture.crashAfter(1)
		}
		fixture.pollUntilFinal()
		if expected, _ := scanFile(t, path); sumPackets(fixture.flows) != sumPackets(expected) || len(expected) == 0 {
			t.Errorf("%d packets delivered, expected %d", sumPackets(fixture.flows), sumPackets(expected))
		}
	}
	t.Run("pcap", func(t *testing.T) { assertPacketCount(t, simulateTraffic(t, simulate.Pcap, 200)) })
	t.Run("pcapng", func(t *testing.T) {
		content, err := os.ReadFile(sample.Path(t, "formats/pcapng/test202-le.pcapng"))
		requireNoError(t, err)
		assertPacketCount(t, content)
	})
}

func FuzzIncrementalRead(f *testing.F) {
	f.Add(awsLog.formatFile(1, 3), 150)
	f.Add(eveLog.formatFile(1, 2), 400)
	f.Add(gzipBytes(f, zeekLog.formatFile(1, 3)), 60)
	f.Add([]byte("\n\r\r\n\x1c\x00\x00\x00\x4d\x3c\x2b\x1a\x01\x00\x00\x00\xff\xff\xff\xff\xff\xff\xff\xff\x1c\x00\x00\x00"), 12)
	f.Fuzz(func(t *testing.T, content []byte, splitOffset int) {
		directory := t.TempDir()
		fixture := newWatcherFixture(t, directory, source.Options{})
		path := filepath.Join(directory, "input")
		defer fixture.close()
		splitOffset = min(max(splitOffset, 0), len(content))
		fixture.appendToFile(path, content[:splitOffset])
		fixture.pollOnce()
		fixture.appendToFile(path, content[splitOffset:])
		fixture.pollUntilFinal()
		initialFlowCount := len(fixture.flows)
		fixture.appendToFile(path+".copy", content)
		fixture.restart()
		fixture.pollUntilFinal()
		if len(fixture.flows) != initialFlowCount {
			t.Errorf("a copy produced %d duplicate records", len(fixture.flows)-initialFlowCount)
		}
	})
}
