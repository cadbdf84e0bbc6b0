package cli_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// logShuffler writes a Zeek log in pieces, and rearranges its files while serve reads them.
type logShuffler struct {
	t                        *testing.T
	random                   *rand.Rand
	directory, dataDirectory string
	process                  *testProcess
	header                   string
	// liveLines holds the intact records of conn.log, and rotatedLines those of each rotated file.
	liveLines    []string
	rotatedLines map[string][]string
	fileCount    int
}

func (s *logShuffler) requireNoError(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *logShuffler) livePath() string { return filepath.Join(s.directory, "conn.log") }

func (s *logShuffler) addRotatedPath(lines []string) string {
	s.fileCount++
	path := fmt.Sprint(s.livePath(), ".", s.fileCount)
	s.rotatedLines[path] = lines
	return path
}

func (s *logShuffler) pickRotatedPath() string {
	return fmt.Sprint(s.livePath(), ".", 1+s.random.IntN(s.fileCount))
}

// writeLog writes an intact log, compressed at random.
func (s *logShuffler) writeLog(path string, lines []string) {
	content := []byte(s.header + strings.Join(lines, "") + "#close\t2026-01-06-00-00-00\n")
	if s.random.IntN(2) == 0 {
		var compressedBuffer bytes.Buffer
		writer := gzip.NewWriter(&compressedBuffer)
		_, err := writer.Write(content)
		s.requireNoError(errors.Join(err, writer.Close()))
		content = compressedBuffer.Bytes()
	}
	s.requireNoError(os.WriteFile(path, content, 0o600))
}

// appendLines appends lines to conn.log. If isDamaged is set, some are overwritten with garbage.
func (s *logShuffler) appendLines(lines []string, isDamaged bool) {
	var text strings.Builder
	if len(s.liveLines) == 0 {
		text.WriteString(s.header)
	}
	for _, line := range lines {
		if isDamaged && s.random.IntN(10) == 0 {
			line = strings.Repeat("?", len(line)-1) + "\n"
		}
		text.WriteString(line)
	}
	file, err := os.OpenFile(s.livePath(), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	s.requireNoError(err)
	_, err = file.WriteString(text.String())
	s.requireNoError(errors.Join(err, file.Close()))
	s.liveLines = append(s.liveLines, lines...)
}

func (s *logShuffler) rotateLog() {
	path := s.addRotatedPath(s.liveLines)
	s.liveLines = nil
	if s.random.IntN(2) == 0 {
		s.requireNoError(os.Rename(s.livePath(), path))
		return
	}
	content, err := os.ReadFile(s.livePath())
	s.requireNoError(err)
	s.requireNoError(os.WriteFile(path, content, 0o600))
	s.requireNoError(os.Truncate(s.livePath(), 0))
}

func (s *logShuffler) repairLog(path string) { s.writeLog(path, s.rotatedLines[path]) }

// joinLogs writes the records of two files to a third. It copies a file that is picked twice.
func (s *logShuffler) joinLogs() {
	lines := slices.Concat(s.rotatedLines[s.pickRotatedPath()], s.rotatedLines[s.pickRotatedPath()])
	slices.Sort(lines)
	lines = slices.Compact(lines) // each line has a unique uid
	s.writeLog(s.addRotatedPath(lines), lines)
}

func (s *logShuffler) restartServe() {
	if s.process != nil {
		s.process.kill()
	}
	s.process = startServe(s.t, s.dataDirectory, "--watch", s.directory, "--settle", "100ms")
	s.process.waitForURL()
}

func (s *logShuffler) applyRandomOperation() {
	switch s.random.IntN(5) {
	case 0:
		s.repairLog(s.pickRotatedPath())
	case 1, 2:
		s.joinLogs()
	case 3:
		s.restartServe()
	default:
		time.Sleep(200 * time.Millisecond) // serve reads the current state of the files
	}
}

// splitZeekLog returns the header and the records of log. It repeats one record in a thousand
// under a new uid, and gives strayCount records a date years away.
func splitZeekLog(log string, random *rand.Rand, strayCount int) (header string, lines []string) {
	for line := range strings.Lines(log) {
		switch {
		case line[0] != '#' && random.IntN(1000) == 0:
			lines = append(lines, line+strings.Replace(line, "\t", "\tT", 1))
		case line[0] != '#':
			lines = append(lines, line)
		case len(lines) == 0:
			header += line
		}
	}
	for range strayCount {
		index := random.IntN(len(lines))
		_, fields, _ := strings.Cut(lines[index], "\t")
		year := []int{2000, 2013, 2041}[random.IntN(3)]
		lines[index] = fmt.Sprintf("%d.0\t%s", time.Date(year, time.March, 1+random.IntN(28), 0, 0, 0, 0, time.UTC).Unix(), fields)
	}
	return header, lines
}

func TestServeMatchesScanUnderRandomFileOperations(t *testing.T) {
	t.Parallel()
	seedCount := uint64(2)
	if os.Getenv("FLOWSIEVE_LONG") != "" {
		seedCount = 12
	}
	for seed := uint64(1); seed <= seedCount; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			shuffler := &logShuffler{
				t: t, random: rand.New(rand.NewPCG(seed, 0)), directory: t.TempDir(), dataDirectory: t.TempDir(),
				rotatedLines: make(map[string][]string),
			}
			log := mustRunCommand(t, "simulate", "--seed", fmt.Sprint(seed), "--format", "zeek", "--hosts", "25",
				"--start", "2026-01-05", "--duration", "6h", "--attacks", "all")
			const strayCount, pieceCount = 3, 12
			header, lines := splitZeekLog(log, shuffler.random, strayCount)
			shuffler.header = header
			shuffler.restartServe()
			for piece := range slices.Chunk(lines, len(lines)/pieceCount+1) {
				shuffler.appendLines(piece, shuffler.random.IntN(3) == 0)
				if shuffler.fileCount == 0 || shuffler.random.IntN(2) == 0 {
					shuffler.rotateLog()
				}
				shuffler.applyRandomOperation()
				shuffler.applyRandomOperation()
			}
			shuffler.writeLog(shuffler.livePath(), shuffler.liveLines)
			for number := 1; number <= shuffler.fileCount; number++ {
				shuffler.repairLog(fmt.Sprint(shuffler.livePath(), ".", number))
			}
			assertServeMatchesScan(t, shuffler.process, header, strings.Join(lines, ""))
		})
	}
}

// assertServeMatchesScan compares the state of process with a scan of one log.
func assertServeMatchesScan(t *testing.T, process *testProcess, header, records string) {
	t.Helper()
	directory := t.TempDir()
	writeLogChunk(t, directory, 0, header+records)
	recordCount := strings.Count(records, "\n")
	process.waitUntil("all damaged files are repaired", func() bool { return len(process.fetchHealth().Feeds[0].Files) == 0 })
	health := process.waitForRecords(recordCount)
	flowCount := strings.Count(mustRunCommand(t, "flows", directory, "--format", "json"), "\n")
	if health.Records != int64(recordCount) || health.Flows != int64(flowCount) || len(health.Problems) > 0 {
		t.Errorf("serve has %d records, %d flows and problems %q, expected %d, %d and none",
			health.Records, health.Flows, health.Problems, recordCount, flowCount)
	}
	// A running serve trains on the start of its input and scan on all of it, so anomalies differ.
	describeIncidents := func(incidents []incident.Incident) []string {
		return describeSeriousIncidents(slices.DeleteFunc(incidents, func(in incident.Incident) bool { return in.Kind == finding.Anomaly }))
	}
	expected := describeIncidents(runScan(t, directory))
	if len(expected) < 3 {
		t.Fatalf("expected several serious incidents from scan, got %q", expected)
	}
	if diff := cmp.Diff(expected, describeIncidents(toScanIncidents(process.fetchIncidents()))); diff != "" {
		t.Errorf("serious incidents differ (-scan +serve):\n%s", diff)
	}
}
