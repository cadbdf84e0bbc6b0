package cli_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/testutil/sample"
)

// inspection holds the fields of `inspect --json` that these tests check.
type inspection struct {
	File, Format                   string
	Records, Flows, Packets, Bytes uint64
	Skipped                        map[string]uint64
}

func runInspect(t *testing.T, args ...string) (files []inspection) {
	t.Helper()
	for line := range strings.Lines(mustRunCommand(t, append([]string{"inspect", "--json"}, args...)...)) {
		var file inspection
		if err := json.Unmarshal([]byte(line), &file); err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	return files
}

// ecsFormat lists the fields of the only sample that has a custom format and no header.
const ecsFormat = `version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status
	ecs-cluster-name ecs-cluster-arn ecs-container-instance-id ecs-container-instance-arn ecs-service-name
	ecs-task-definition-arn ecs-task-id ecs-task-arn ecs-container-id ecs-second-container-id`

func TestInspectMatchesSampleTotals(t *testing.T) {
	table, err := os.ReadFile(sample.Path(t, "formats/expected.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		expected := strings.Split(line, "\t")
		t.Run(expected[0], func(t *testing.T) {
			args := []string{sample.Path(t, "formats/"+expected[0])}
			if slices.Contains([]string{"netflow", "ipfix", "sflow"}, path.Dir(expected[0])) {
				args = append(args, "--input", "netflow")
			} else if strings.Contains(expected[0], "v7-ecs") {
				args = append(args, "--aws-format", ecsFormat)
			}
			file := runInspect(t, args...)[0]
			for i, actual := range []uint64{file.Records, file.Packets, file.Bytes} {
				if expected[1+i] != "n/a" && expected[1+i] != strconv.FormatUint(actual, 10) {
					t.Fatalf("summary = %+v, expected record, packet and byte counts %v", file, expected[1:4])
				}
			}
		})
	}
}

func TestAllDatasetsParseWithoutFlags(t *testing.T) {
	dataDir := sample.Path(t, "data")
	names, err := fs.Glob(os.DirFS(dataDir), "*/*")
	if err != nil || len(names) == 0 {
		t.Fatal("no datasets found: ", err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return path.Dir(name) == "networks" }) // directories of mixed logs
	for i, name := range names {
		names[i] = path.Join(dataDir, name)
	}
	files := runInspect(t, names...)
	if len(files) != len(names) {
		t.Errorf("%d summaries, expected %d", len(files), len(names))
	}
	for _, file := range files {
		if file.Records == 0 || len(file.Skipped) > 0 {
			t.Errorf("%+v", file)
		}
	}
}

func TestSampleRecordsStitchIntoExpectedFlows(t *testing.T) {
	for name, expected := range map[string]uint64{
		"zeek/wikipedia.conn.log": 34, "zeek/wikipedia-underscore-names.conn.log": 34, "zeek/wikipedia-iso8601.conn.json": 34,
		"azure-nsg/docs-v1.json": 5, "azure-vnet/docs-v4.json": 14, "gcp-vpc/beats-excerpt.ndjson": 3,
	} {
		if actual := runInspect(t, sample.Path(t, "formats/"+name))[0].Flows; actual != expected {
			t.Errorf("%s has %d flows, expected %d", name, actual, expected)
		}
	}
}
