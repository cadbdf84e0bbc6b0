// Package flowsieve finds intrusions in network flow records.
//
// [Scan] reads flow logs, captures or tables and returns explained incidents.
// [Train] fits a [Model] that later scans can use, and [Load] opens a saved one.
// All of them use every core, and give the same result on any number of cores.
package flowsieve

import (
	"context"
	"io"
	"net/netip"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/bucket"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/pipeline"
)

type (
	// Result is the output of a scan. Incidents is sorted by descending severity, and Limits lists
	// warnings about detection coverage.
	Result = incident.Result
	// Incident is a group of related findings. Its JSON encoding matches the output of the scan
	// command.
	Incident = incident.Incident
	// Evidence compares one observed value of an incident with its baseline value.
	Evidence = finding.Evidence
	// Contribution is the weight of one signal in the score of an incident.
	Contribution = finding.Contribution
	// Kind is the type of an incident, such as "port-scan".
	Kind = finding.Kind
	// Severity is the priority of an incident. A greater value is more severe.
	Severity = finding.Severity
	// DateOrder specifies whether the day or the month comes first in a date.
	DateOrder = source.DateOrder
	// ReadError lists the files that could not be read completely.
	ReadError = pipeline.ReadError
)

// Severity levels, in ascending order.
const (
	Low      = finding.Low
	Medium   = finding.Medium
	High     = finding.High
	Critical = finding.Critical
)

// Values of DateOrder.
const (
	DayFirst   = source.DayFirst
	MonthFirst = source.MonthFirst
)

// Input specifies the records to read. Paths or Reader must be set; the other fields are
// optional.
type Input struct {
	// Paths lists files, directories and s3://, gs:// or azblob:// URLs, plain or compressed.
	// Buckets are accessed with the cloud provider's default credentials.
	Paths []string
	// Reader, if non-nil, is read after Paths, with the file name "-".
	Reader io.Reader

	// Format is the format of all files. If empty, each file's format is detected from its content.
	Format string
	// AWSFormat lists the fields of VPC flow logs that have no header line.
	AWSFormat string
	// Columns maps flow fields, such as "src", to the columns of an unknown table.
	Columns map[string]string
	// Label is the name of the label column.
	Label string
	// Zone is the time zone of timestamps that have no offset. Nil means UTC.
	Zone *time.Location
	// DateOrder is required only if a date such as 01/02/2026 is ambiguous in the input.
	DateOrder DateOrder
	// Sampling, if nonzero, overrides the 1-in-N sampling rate that NetFlow and IPFIX exporters
	// report.
	Sampling uint32
	// Since and Until filter flows by time. A zero value leaves that end unbounded.
	Since, Until time.Time
}

func (input Input) toPipelineInput() pipeline.Input {
	paths, buckets := bucket.RedactPaths(input.Paths)
	if input.Reader != nil {
		paths = append(paths, "-")
	}
	return pipeline.Input{Paths: paths, Options: source.Options{
		Stdin: input.Reader, ListBucket: buckets, FormatName: input.Format, AWSFormat: input.AWSFormat,
		Columns: input.Columns, LabelColumn: input.Label,
		TimeZone: input.Zone, DateOrder: input.DateOrder, SamplingRate: input.Sampling, Since: input.Since, Until: input.Until,
	}}
}

// Network describes the monitored network. The zero value treats the private address ranges as
// internal.
type Network struct {
	// Home lists the public address ranges that are also internal.
	Home []netip.Prefix
	// Inventories lists the paths of files that map addresses to host names and workloads.
	Inventories []string
	// MMDBFiles lists the paths of MMDB files with the ASN or country of public addresses.
	MMDBFiles []string
}

func (n Network) toPipelineNetwork() (pipeline.Network, error) {
	hostInventory, err := inventory.LoadWithMMDB(n.Inventories, n.MMDBFiles)
	return pipeline.Network{Home: flow.NewHomeNetworks(n.Home), Inventory: hostInventory}, err
}

// ScanOptions configures [Scan]. The zero value trains the baseline model on the input itself.
type ScanOptions struct {
	Network
	// Model is the baseline model. If it is nil, a model is trained on Baseline, if set, with FPR as
	// in [TrainOptions].
	Model    *Model
	Baseline Input
	FPR      float64
	// Suppress is the path of a suppression rule file.
	Suppress string
	// Indicators lists the paths of threat lists, and Rules those of detection rule files.
	Indicators, Rules []string
}

// Scan returns the incidents in input. If only some files could not be read, it returns the
// result for the others together with a [*ReadError].
func Scan(ctx context.Context, input Input, options ScanOptions) (*Result, error) {
	scanOptions := pipeline.ScanOptions{
		Baseline: options.Baseline.toPipelineInput(), Training: TrainOptions{FPR: options.FPR}.toModelOptions(),
	}
	if options.Model != nil {
		scanOptions.Model = options.Model.inner
	}
	var err error
	scanOptions.Network, err = options.toPipelineNetwork()
	if err != nil {
		return nil, err
	}
	scanOptions.Rules, err = suppress.Load(options.Suppress, time.Now())
	if err != nil {
		return nil, err
	}
	scanOptions.Signatures, err = options.loadSignatures()
	if err != nil {
		return nil, err
	}
	result, err := pipeline.Scan(ctx, input.toPipelineInput(), scanOptions)
	if result != nil && scanOptions.Signatures != nil {
		result.Limits = append(result.Limits, scanOptions.Signatures.Warnings...)
	}
	return result, err
}

// loadSignatures returns nil if options name no threat list or rule file.
func (options *ScanOptions) loadSignatures() (*signature.Set, error) {
	files, err := signature.ReadFiles(options.Indicators, options.Rules)
	if err != nil {
		return nil, err
	}
	var library signature.Library
	err = library.SetLocal(files, time.Now().UTC())
	return library.Current(), err
}
