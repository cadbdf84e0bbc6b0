package registry_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
)

// readDirectory reads a directory of files, and returns its flow count and the names of the files
// that failed.
func readDirectory(t *testing.T, files map[string]string) string {
	t.Helper()
	directory := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(directory, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var flowCount, recordCount uint64
	results, err := source.Read(t.Context(), []string{directory}, source.Options{Formats: registry.All(), Names: new(flow.Names)}, func(batch *flow.Batch) error {
		flowCount += uint64(len(batch.Flows))
		return nil
	})
	if err != nil || len(results) != len(files) {
		t.Fatalf("%d results for %d files, and error %v", len(results), len(files), err)
	}
	var failedNames []string
	for _, result := range results {
		recordCount += result.Records
		if result.Err != nil {
			failedNames = append(failedNames, filepath.Base(result.File))
		} else if result.Records == 0 && len(result.Notes) == 0 {
			t.Errorf("%s has neither records nor a note", result.File)
		}
	}
	expectEqual(t, "record count", recordCount, flowCount)
	return fmt.Sprint(flowCount, failedNames)
}

func TestOtherFilesInDirectory(t *testing.T) {
	const statistics = "Counter | TM Name | Value\ndecoder.pkts | Total | 12\ndecoder.bytes | Total | 900\n"
	for name, test := range map[string]struct{ content, expected string }{
		"stderr.log":    {"", "1 []"},
		"stdout.log":    {"listening on eth0\n", "1 []"},
		"stats.log":     {statistics, "1 []"},
		"fast.log":      {"01/05/2026-09:00:00.000000  [**] [1:2:3] ET SCAN [**] [Priority: 2] {TCP} 10.0.0.1:40000 -> 10.0.0.2:22\n", "1 []"},
		"flows.2.log":   {"\x00\x00\x00\x00", "1 [flows.2.log]"},
		"headless.csv":  {"10.0.0.1,10.0.0.2,40000,22\n", "1 [headless.csv]"},
		"nfcapd.202601": {"\x0c\xa5\x02\x00", "1 [nfcapd.202601]"},
	} {
		expectEqual(t, name, readDirectory(t, map[string]string{"flows.1.log": awsRow, name: test.content}), test.expected)
	}
	expectEqual(t, "no flow log", readDirectory(t, map[string]string{"a.txt": "listening on eth0\n", "b.txt": ""}), "0 [a.txt b.txt]")
	expectEqual(t, "only tables", readDirectory(t, map[string]string{"a.csv": statistics, "b.csv": "size\tcount\n1\t2\n"}), "3 []")
}

func TestCopiesCountOnce(t *testing.T) {
	for _, count := range []int{3, 6000} {
		log := strings.Repeat(awsRow, count)
		otherRow := strings.Replace(awsRow, "eni-", "eni-f", 1)
		for name, test := range map[string]struct {
			content       string
			expectedCount int
		}{
			"compressed": {string(sourcetest.Gzip(t, log)), count},
			"shorter":    {log[len(awsRow):], count},
			"longer":     {log + otherRow, count + 1},
			"diverging":  {log[len(awsRow):] + otherRow, 2 * count},
		} {
			expectEqual(t, name, readDirectory(t, map[string]string{"a": log, "b": test.content}), fmt.Sprint(test.expectedCount, " []"))
		}
	}
}
