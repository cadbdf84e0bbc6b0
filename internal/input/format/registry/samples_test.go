package registry_test

import (
	"bytes"
	"encoding/csv"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/cicflow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/testutil/sample"
)

func readSample(t *testing.T, name string) *result {
	t.Helper()
	content, err := os.ReadFile(sample.Path(t, name))
	if err != nil {
		t.Fatal(err)
	}
	readResult := readText(t, string(content), source.Options{})
	readResult.File = name
	if readResult.Err != nil {
		t.Fatal(readResult.Err)
	}
	return readResult
}

func TestDataSetsAreReadCompletely(t *testing.T) {
	expected := map[string]struct{ format, definitions, label string }{
		"bot-iot":               {"bot-iot", "bot-iot", "category attack"},
		"cic-ddos2019":          {"", cicflow.Build2018, "label"},
		"cic-ids2017":           {"cicflowmeter", cicflow.Build2018, "Label"},
		"cic-ids2017-corrected": {"cicflowmeter", cicflow.BuildCorrected, "Label"},
		"cic-ids2018":           {"cicflowmeter", cicflow.Build2018, "Label"},
		"cic-ids2018-resaved":   {"cicflowmeter", cicflow.Build2018, "Label label"},
		"ctu-50":                {"zeek", "", "label"},
		"ctu-sme-11":            {"zeek", "", "label"},
		"dapt2020":              {"cicflowmeter", cicflow.BuildUpstream, "Stage"},
		"iot-23":                {"zeek", "", "label"},
		"luflow":                {"luflow", "luflow", "label"},
		"nf-bot-iot-v2":         {"nf-table", "nprobe", "Attack"},
		"nsl-kdd":               {"nsl-kdd", "kdd", "label class"},
	}
	names, err := fs.Glob(os.DirFS(sample.Path(t, "data")), "*/*")
	if err != nil || len(names) == 0 {
		t.Fatal("no data sets", err)
	}
	// The networks directory holds multi-file captures with a separate ground truth, not labelled tables.
	names = slices.DeleteFunc(names, func(name string) bool { return path.Dir(name) == "networks" })
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			readResult := readSample(t, "data/"+name)
			if readResult.MalformedCount > 0 || readResult.Records == 0 || slices.Contains(readResult.Labels, "") {
				t.Errorf("%d records, %d malformed: %v; expected all valid and labelled", readResult.Records, readResult.MalformedCount, readResult.Examples)
			}
			if filepath.Ext(name) == ".gz" {
				if rows := countRows(readSampleText(t, "data/"+name)); rows-readResult.Records > 1 { // one line may be a header
					t.Errorf("%d records from %d lines", readResult.Records, rows)
				}
			}
			expectation, isKnown := expected[path.Dir(name)]
			if isKnown && (expectation.format != "" && readResult.Format != expectation.format || !slices.Contains(strings.Fields(expectation.label), readResult.LabelColumn) ||
				(readResult.Schema == nil) != (expectation.definitions == "") || readResult.Schema != nil && readResult.Schema.Definitions != expectation.definitions) {
				t.Errorf("format %q, label %q, schema %v; expected %v", readResult.Format, readResult.LabelColumn, readResult.Schema, expectation)
			}
		})
	}
}

func countRows(text []byte) (rows uint64) {
	for line := range bytes.Lines(text) {
		if line[0] != '#' && line[0] != '@' {
			rows++
		}
	}
	return rows
}

// A value of more than sixteen characters may differ by one float32 ULP.
func TestFeaturesMatchStandardLibrary(t *testing.T) {
	for _, name := range []string{"data/cic-ids2018/14-feb-excerpt.csv.gz", "data/dapt2020/monday-benign.csv.gz"} {
		readResult := readSample(t, name)
		rows, err := csv.NewReader(bytes.NewReader(readSampleText(t, name))).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		for position, columnName := range cicflow.HeaderNames(readResult.Schema.Definitions) {
			column := slices.Index(rows[0], columnName)
			for i, row := range rows[1:] {
				if expected, err := strconv.ParseFloat(row[column], 32); err != nil || !equalOrBothNaN(math.Nextafter32(readResult.Rows[i][position], float32(expected)), float32(expected)) {
					t.Fatalf("%s, line %d: %s is %v, expected %s", name, i+2, columnName, readResult.Rows[i][position], row[column])
				}
			}
		}
	}
}

func TestIoT23HasPlainLabels(t *testing.T) {
	for name, maliciousCount := range map[string]int{"34-1.conn.log.gz": 21222, "20-1.csv.gz": 16} {
		counts := make(map[string]int)
		for _, label := range readSample(t, "data/iot-23/"+name).Labels {
			counts[label]++
		}
		if len(counts) != 2 || counts["Malicious"] != maliciousCount {
			t.Errorf("%s has the labels %v", name, counts)
		}
	}
}

func TestLUFlowTimestampsAreWithinFileDate(t *testing.T) {
	readResult := readSample(t, "data/luflow/2020.12.28.zip")
	day := time.Date(2020, 12, 28, 0, 0, 0, 0, time.UTC)
	for _, record := range readResult.Flows {
		if elapsedDuration := time.Unix(0, record.Start).Sub(day); elapsedDuration < -time.Hour || elapsedDuration > 25*time.Hour || record.HasTraits(flow.HasAddrs) {
			t.Fatalf("line %d: unexpected flow %+v", record.Line, record)
		}
	}
}
