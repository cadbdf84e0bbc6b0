package stream

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

// logRotator simulates a program that writes a log, and logrotate.
type logRotator struct {
	*watcherFixture
	format  logFormat
	logPath string
	// unwritten is the writer's buffer.
	unwritten        []byte
	lastRecordNumber int
	// uncompressedPaths lists the rotated logs that await compression, oldest first.
	uncompressedPaths []string
	rotationCount     int
	// pendingGzipBytes is the unwritten part of the gzip file for uncompressedPaths[0].
	pendingGzipBytes []byte
}

func (l *logRotator) writeRecords(t *rapid.T) {
	count := rapid.SampledFrom([]int{0, 1, 1, 2, 5, 30, 150_000 / len(l.format.formatLine(1))}).Draw(t, "records")
	l.unwritten = append(l.unwritten, l.format.formatLines(l.lastRecordNumber+1, l.lastRecordNumber+count)...)
	l.lastRecordNumber += count
	l.flush(len(l.unwritten) - min(len(l.unwritten), rapid.SampledFrom([]int{0, 0, 1, 2, 9, 40, 150}).Draw(t, "held")))
}

func (l *logRotator) flush(byteCount int) {
	l.appendToFile(l.logPath, l.unwritten[:byteCount])
	l.unwritten = l.unwritten[byteCount:]
}

// rotate starts a new log. move transfers the old log to destination.
func (l *logRotator) rotate(move func(destination string)) {
	l.flush(len(l.unwritten))
	l.rotationCount++
	l.uncompressedPaths = append(l.uncompressedPaths, fmt.Sprint(l.logPath, ".", l.rotationCount))
	move(l.uncompressedPaths[len(l.uncompressedPaths)-1])
	l.unwritten = []byte(l.format.header)
}

func (l *logRotator) rename(t *rapid.T) {
	l.rotate(func(destination string) { requireNoError(t, os.Rename(l.logPath, destination)) })
}

func (l *logRotator) copyTruncate(t *rapid.T) {
	l.rotate(func(destination string) {
		content, err := os.ReadFile(l.logPath)
		requireNoError(t, err)
		copiedLength := rapid.IntRange(0, len(content)).Draw(t, "copied")
		l.appendToFile(destination, content[:copiedLength])
		l.pollRandomly(t)
		l.appendToFile(destination, content[copiedLength:])
		l.pollRandomly(t)
		requireNoError(t, os.Truncate(l.logPath, 0))
		l.appendToFile(l.logPath, nil)
	})
}

// compress writes part or all of the next gzip file.
func (l *logRotator) compress(t *rapid.T) {
	if len(l.uncompressedPaths) == 0 {
		t.Skip()
	}
	if l.pendingGzipBytes == nil {
		content, err := os.ReadFile(l.uncompressedPaths[0])
		requireNoError(t, err)
		l.pendingGzipBytes = gzipBytes(t, content)
	}
	byteCount := len(l.pendingGzipBytes)
	if rapid.Bool().Draw(t, "partly") {
		byteCount = rapid.IntRange(0, byteCount).Draw(t, "packed")
	}
	l.appendToFile(l.uncompressedPaths[0]+".gz", l.pendingGzipBytes[:byteCount])
	l.pendingGzipBytes = l.pendingGzipBytes[byteCount:]
	if len(l.pendingGzipBytes) == 0 {
		requireNoError(t, os.Remove(l.uncompressedPaths[0]))
		l.uncompressedPaths = l.uncompressedPaths[1:]
		l.pendingGzipBytes = nil
	}
}

// repackage writes a range of the records that were already written to a new file.
func (l *logRotator) repackage(t *rapid.T) {
	if l.lastRecordNumber == 0 {
		t.Skip()
	}
	first := rapid.IntRange(1, l.lastRecordNumber).Draw(t, "first")
	last := rapid.IntRange(first, min(first+2000, l.lastRecordNumber)).Draw(t, "last")
	l.rotationCount++
	l.appendToFile(fmt.Sprint(l.logPath, ".", l.rotationCount), l.format.formatFile(first, last))
}

func (l *logRotator) pollRandomly(t *rapid.T) {
	switch rapid.IntRange(0, 5).Draw(t, "look") {
	case 0:
	case 1:
		l.crashAfter(rapid.IntRange(0, 3).Draw(t, "deliveries"))
	case 2:
		l.now = l.now.Add(time.Minute)
		fallthrough
	default:
		l.pollOnce()
	}
}

func TestExactlyOnceDeliveryUnderRandomRotation(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		requireNoError(t, flag.Set("rapid.seed", "1"))
	}
	rapid.Check(t, func(rapidT *rapid.T) {
		directory := t.TempDir()
		defer os.RemoveAll(directory)
		rotator := &logRotator{
			format:  rapid.SampledFrom([]logFormat{awsLog, zeekLog, eveLog}).Draw(rapidT, "kind"),
			logPath: filepath.Join(directory, "flows.log"),
		}
		rotator.watcherFixture = newWatcherFixture(rapidT,
			rapid.SampledFrom([]string{directory, rotator.logPath}).Draw(rapidT, "watched"), source.Options{})
		defer rotator.close()
		rotator.unwritten = []byte(rotator.format.header)
		rotator.flush(0)
		rotator.pollOnce()
		rapidT.Repeat(map[string]func(*rapid.T){
			"write": rotator.writeRecords, "write again": rotator.writeRecords, "look": rotator.pollRandomly,
			"look again": rotator.pollRandomly,
			"rename":     rotator.rename, "copytruncate": rotator.copyTruncate, "gzip": rotator.compress,
			"repackage": rotator.repackage,
		})
		rotator.flush(len(rotator.unwritten))
		rotator.pollUntilFinal()
		rotator.assertRecords(rotator.lastRecordNumber)
	})
}
