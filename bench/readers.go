package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// readerBytes is the size that each sample is extended to.
const readerBytes = 32 << 20

// readerCase is a sample of one format, whose records are repeated. sample is a path among the
// public samples, or a key of syntheticSamples.
type readerCase struct {
	name, sample string
	// headerLines is how many lines are not repeated, or one of the constants below.
	headerLines int
	// polarsFormat says how the peer reads it: a separator, "ndjson" or "parquet". Without one there is no peer.
	polarsFormat string
}

const (
	noRepetition = -1 - iota // nothing is repeated
	pcapHeader               // all but the first 24 bytes are
)

var readerCases = []readerCase{
	{"aws", "formats/aws-vpc/111111111111_vpcflowlogs_eu-west-2_fl-0dcbf7c4c2483c6b6_20220221T1955Z_7fe2e5f7.log.gz", 1, " "},
	{"aws v5", "formats/aws-vpc/docs-v5.log", 1, " "},
	{"cloudwatch", "formats/aws-vpc/cloudwatch-subscription.json", 0, "ndjson"},
	{"gcp", "formats/gcp-vpc/beats-excerpt.ndjson", 0, "ndjson"},
	{"azure vnet", "formats/azure-vnet/docs-v4.json", 0, ""},
	{"azure nsg", "formats/azure-nsg/docs-v2.json", 0, ""},
	{"zeek", "data/ctu-50/011.conn.log.gz", 8, "\t"},
	{"zeek json", "formats/zeek/wikipedia-iso8601.conn.json", 0, "ndjson"},
	{"suricata", "formats/suricata/flow-2024.eve.json", 0, "ndjson"},
	{"ecs", "ecs", 0, "ndjson"},
	{"ocsf", "ocsf", 0, "ndjson"},
	{"hubble", "hubble", 0, "ndjson"},
	{"goflow2", "goflow2", 0, "ndjson"},
	{"pmacct", "pmacct", 1, ","},
	{"splunk-cim", "splunk-cim", 1, ","},
	{"panos", "panos", 0, ""},
	{"key-value", "fortigate", 0, ""},
	{"wrapped", "search export", 0, "ndjson"},
	{"argus", "formats/argus/android.binetflow", 1, ","},
	{"nfdump", "formats/nfdump/android.csv", 1, ","},
	{"cicflowmeter", "data/cic-ids2018/14-feb-excerpt.csv.gz", 1, ","},
	{"nsl-kdd", "data/nsl-kdd/KDDTest+.txt.gz", 0, ","},
	{"arff, gzip", "data/nsl-kdd/KDDTest-21.arff.gz", noRepetition, ""},
	{"bot-iot", "data/bot-iot/46-columns-ddos.csv.gz", 1, ","},
	{"nf-table", "data/nf-bot-iot-v2/reduced.csv.gz", 1, ","},
	{"luflow, zip", "data/luflow/2020.12.28.zip", noRepetition, ""},
	{"parquet", "data/cic-ddos2019/35-minutes.parquet", noRepetition, "parquet"},
	{"pcap", "formats/pcap/skype.pcap", pcapHeader, ""},
	{"pcapng", "formats/pcapng/pcapng-multi-interface.pcapng", 0, ""},
	{"netflow 5", "formats/netflow/akvorado-v5.pcap", pcapHeader, ""},
	{"netflow 9", "formats/netflow/v9-softflowd.pcap", pcapHeader, ""},
	{"ipfix", "formats/ipfix/ipfix-mikrotik.pcap", pcapHeader, ""},
	{"sflow", "formats/sflow/data-1140.pcap", pcapHeader, ""},
}

// readersSuite times files to flow records, in this process. Polars has less to do:
// it leaves addresses, dates and nested records as text.
var readersSuite = suite{
	name:        "readers",
	description: "every input format, beside Polars where it can load the file",
	tasks: func() (tasks []task) {
		for _, r := range readerCases {
			tasks = append(tasks, task{r.name, "records/s", 0})
			if r.polarsFormat != "" {
				tasks[len(tasks)-1].target = 2
			}
		}
		return tasks
	}(),
	prepare: func(ctx context.Context, config settings) (trials []trial, err error) {
		if config.samplesDirectory == "" {
			return nil, errors.New("-samples must name the directory that holds formats/ and data/")
		}
		for _, r := range readerCases {
			path := filepath.Join(config.tempDirectory, r.name)
			if err := r.write(config.samplesDirectory, path); err != nil {
				return nil, err
			}
			records, err := r.read(ctx, path)
			if err != nil {
				return nil, err
			}
			trials = append(trials, func(ctx context.Context) (_ []timing, err error) {
				passes := 0
				start := time.Now()
				for ; err == nil && (passes == 0 || time.Since(start) < config.duration); passes++ {
					_, err = r.read(ctx, path)
				}
				return []timing{{Task: r.name, Tool: productName, Rate: float64(passes) * float64(records) / time.Since(start).Seconds()}}, err
			})
			if r.polarsFormat != "" {
				trials = append(trials, config.newPythonTrial("readers.py", fmt.Sprint(config.duration.Seconds()), r.name, path, r.polarsFormat, fmt.Sprint(r.headerLines), fmt.Sprint(records)))
			}
		}
		return trials, nil
	},
}

func (r readerCase) write(samples, path string) error {
	content, err := loadSample(samples, r.sample)
	if err == nil && r.headerLines != noRepetition && strings.HasSuffix(r.sample, ".gz") {
		var text io.Reader
		text, err = gzip.NewReader(bytes.NewReader(content))
		if err == nil {
			content, err = io.ReadAll(text)
		}
	}
	if err != nil {
		return err
	}
	var records []byte
	switch r.headerLines {
	case noRepetition:
		return os.WriteFile(path, content, 0o600)
	case pcapHeader:
		records = content[24:]
	default:
		content, _, _ = bytes.Cut(content, []byte("Summary\n")) // nfdump's trailer
		if content[0] == '{' && !bytes.HasSuffix(content, []byte{'\n'}) {
			content = append(content, '\n')
		}
		records = bytes.SplitAfterN(content, []byte{'\n'}, r.headerLines+1)[r.headerLines]
	}
	return os.WriteFile(path, append(content, bytes.Repeat(records, readerBytes/len(records))...), 0o600)
}

func (r readerCase) read(ctx context.Context, path string) (records uint64, err error) {
	options := source.Options{Formats: registry.All(), Names: new(flow.Names)}
	if r.headerLines == pcapHeader && r.name != "pcap" {
		options.FormatName = "netflow"
	}
	results, err := source.Read(ctx, []string{path}, options, func(*flow.Batch) error { return nil })
	for _, result := range results {
		records += result.Records
		err = cmp.Or(err, result.Err)
	}
	return records, err
}
