package stream

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// replaceFile overwrites path with content.
func (r *watcherFixture) replaceFile(path string, content []byte) {
	r.t.Helper()
	requireNoError(r.t, os.WriteFile(path, nil, 0o600))
	r.appendToFile(path, content)
}

// damageLine makes line malformed, and changes its length by extraLength.
func damageLine(line string, extraLength int) string {
	return strings.Repeat("?", len(line)-1+extraLength) + "\n"
}

func TestRepairedLogDeliversOnlyRestoredRecords(t *testing.T) {
	for _, format := range []logFormat{awsLog, zeekLog, eveLog} {
		for _, extraLength := range []int{-9, 0, 9} {
			for _, isCompressed := range []bool{false, true} {
				fixture, pathOf := watchDirectory(t)
				repairedBytes := format.formatFile(1, 3000)
				damagedLine := format.formatLine(2500) // beyond the head and before the tail
				fixture.appendToFile(pathOf("log"), bytes.Replace(repairedBytes, []byte(damagedLine), []byte(damageLine(damagedLine, extraLength)), 1))
				fixture.pollUntilFinal()
				fixture.restart()
				fixture.pollOnce()
				health := fixture.health()
				if len(health.Files) != 1 || health.Files[0].State != FileDamaged || !strings.Contains(health.Files[0].Detail, "1 of 3000") {
					t.Fatalf("%s: files are %+v, expected one damaged file", format.name, health.Files)
				}
				if isCompressed {
					repairedBytes = gzipBytes(t, repairedBytes)
				}
				fixture.replaceFile(pathOf("log"), repairedBytes)
				fixture.pollUntilFinal()
				fixture.assertRecords(3000)
				if files := fixture.health().Files; len(files) > 0 {
					t.Errorf("%s: files are %+v after the repair", format.name, files)
				}
			}
		}
	}
}

func TestRepackagedRecordsCountOnce(t *testing.T) {
	reversed := slices.Collect(bytes.Lines(zeekLog.formatLines(1, 20)))
	slices.Reverse(reversed)
	for name, content := range map[string][]byte{
		"joined":     append(zeekLog.formatFile(11, 20), zeekLog.formatFile(1, 10)...),
		"overlap":    zeekLog.formatFile(6, 20),
		"reversed":   append([]byte(zeekLog.header), bytes.Join(reversed, nil)...),
		"CRLF":       bytes.ReplaceAll(zeekLog.formatFile(1, 20), newline, []byte("\r\n")),
		"new header": bytes.Replace(zeekLog.formatFile(1, 20), []byte("#path"), []byte("#open\t2026-01-05-09-00-00\n#path"), 1),
	} {
		t.Run(name, func(t *testing.T) {
			fixture, pathOf := watchDirectory(t)
			fixture.appendToFile(pathOf("a"), append(zeekLog.formatFile(1, 10), "#close\t2026-01-05-10-00-00\n"...))
			fixture.pollUntilFinal()
			fixture.restart()
			fixture.appendToFile(pathOf("b"), content)
			fixture.crashAfter(0)
			fixture.pollUntilFinal()
			fixture.assertRecords(20)
			if fixture.skipped.Skipped[skipReasonDuplicate] == 0 {
				t.Errorf("skipped %v, expected duplicates", fixture.skipped.Skipped)
			}
		})
	}
}

func TestIdenticalRecordsInOneFileAllCount(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	twin := awsLog.formatLines(2, 2)
	assertCount := func(expected int) {
		t.Helper()
		fixture.restart()
		fixture.pollUntilFinal()
		if len(fixture.flows) != expected {
			t.Fatalf("%d records delivered, expected %d", len(fixture.flows), expected)
		}
	}
	fixture.appendToFile(pathOf("a"), slices.Concat(awsLog.formatFile(1, 1), twin, twin))
	assertCount(3)
	fixture.appendToFile(pathOf("b"), slices.Concat([]byte(awsLog.header), twin, twin))
	assertCount(3)
	fixture.appendToFile(pathOf("b"), twin)
	assertCount(4)
	fixture.appendToFile(pathOf("a"), twin)
	assertCount(4)
	fixture.appendToFile(pathOf("other interface"), bytes.ReplaceAll(awsLog.formatFile(2, 2), []byte("eni-0"), []byte("eni-1")))
	assertCount(5)
}

func TestFingerprintIndexStaysWithinItsLimits(t *testing.T) {
	directory := t.TempDir()
	index, err := openFingerprintIndex(directory, new(flow.Names), nil)
	requireNoError(t, err)
	const retainedCount = 2 * maxCachedTables
	index.maxBytes = 2 * retainedCount * segmentEntrySize
	checkpoints := Checkpoints{}
	for i := range 2 * retainedCount {
		for contentID := range uint32(2) {
			batch := &flow.Batch{Flows: []flow.Flow{{End: int64(i) * int64(intervalLength), Traits: flow.HasTime | flow.HasAddrs}}}
			updates, err := index.removeDuplicates(batch, contentID+1)
			requireNoError(t, err)
			checkpoints.Apply(updates)
			if len(batch.Flows) != int(1-contentID) {
				t.Fatalf("content %d delivered %d records in interval %d", contentID+1, len(batch.Flows), i)
			}
		}
	}
	files, err := os.ReadDir(directory)
	requireNoError(t, err)
	if len(files) != retainedCount || len(checkpoints) != retainedCount || len(index.cachedSegments) > maxCachedTables {
		t.Errorf("%d files, %d checkpoints and %d tables remain", len(files), len(checkpoints), len(index.cachedSegments))
	}
}

func TestUnwritableFingerprintIndexIsReportedAndLosesNoRecord(t *testing.T) {
	fixture, pathOf := watchDirectory(t)
	fixture.indexDirectory = filepath.Join(t.TempDir(), "index")
	fixture.restart()
	requireNoError(t, os.WriteFile(fixture.indexDirectory, nil, 0o600))
	fixture.appendToFile(pathOf("a"), awsLog.formatFile(1, 3))
	fixture.pollOnce()
	fixture.assertProblem("fingerprints")
	requireNoError(t, os.Remove(fixture.indexDirectory))
	fixture.appendToFile(pathOf("a"), awsLog.formatLines(4, 5))
	fixture.pollOnce()
	fixture.assertProblem("")
	fixture.assertRecords(5)
}

func TestFingerprintIsStable(t *testing.T) {
	names := new(flow.Names)
	record := flow.Flow{
		Start: 1, End: 2, Src: flow.AddrFrom4([4]byte{10, 0, 0, 1}), SrcPackets: 3, DstBytes: 4, DstPort: 443, Proto: 6,
		Observer: names.Assets.Add(flow.Asset{Interface: "eni-1"}),
	}
	hasher := fingerprinter{names, make(map[flow.AssetID]uint64)}
	const stored = 0x1027ef6dd616554c
	if actual := hasher.hashRecord(&record); actual != stored {
		t.Errorf("the fingerprint is %#x, but stored indexes hold %#x", actual, uint64(stored))
	}
}
