package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/pipeline"
)

func newInspectCommand(term *terminal) *cobra.Command {
	var inputConfig inputFlags
	var asJSON bool
	command := &cobra.Command{
		Use:   "inspect PATH...",
		Short: "Show the format and contents of each file",
		Long: "Inspect prints each file's format, totals, skipped records and supported detectors,\n" +
			"and the log fields that would enable more detectors.",
		Example: "  flowsieve inspect conn.log.gz\n  flowsieve inspect logs/ --json",
		Args:    requirePaths,
		RunE: func(command *cobra.Command, paths []string) error {
			input, err := inputConfig.buildInput(term, paths)
			if err != nil {
				return err
			}
			input.OnReadResults = nil
			inspections, runErr := pipeline.Inspect(command.Context(), input)
			term.endProgress()
			var files []fileSummary
			for i := range inspections {
				if inspections[i].Format != "" {
					files = append(files, summarizeFile(&inspections[i]))
				}
			}
			return cmp.Or(term.writeStdout(command.Context(), func(w io.Writer) error {
				if asJSON {
					return writeJSONLines(w, files)
				}
				for i := range files {
					files[i].writeText(w, getTerminalWidth(term.stdout))
				}
				return nil
			}), runErr)
		},
	}
	command.Flags().SortFlags = false
	command.Flags().BoolVar(&asJSON, "json", false, "write a JSON object for each file")
	inputConfig.register(command.Flags())
	return command
}

// fileSummary is the output of inspect for one file. Its JSON field names are a stable
// interface.
type fileSummary struct {
	File          string            `json:"file"`
	Format        string            `json:"format"`
	RecordCount   uint64            `json:"records"`
	FlowCount     int64             `json:"flows"`
	PacketCount   uint64            `json:"packets"`
	ByteCount     uint64            `json:"bytes"`
	SkippedCounts map[string]uint64 `json:"skipped"`

	FirstSeen      time.Time                `json:"first_seen,omitzero"`
	LastSeen       time.Time                `json:"last_seen,omitzero"`
	Examples       []source.MalformedRecord `json:"examples,omitempty"`
	Features       []string                 `json:"features,omitempty"`
	DroppedColumns []string                 `json:"dropped,omitempty"`
	LabelColumn    string                   `json:"label_column,omitempty"`
	LabelCounts    map[string]int64         `json:"labels,omitempty"`
	// Detectors lists the detectors that support the file. Unsupported maps each other detector to
	// the fields that are missing.
	Detectors   []finding.Kind            `json:"detectors"`
	Unsupported map[finding.Kind][]string `json:"unsupported,omitempty"`
	Advice      []string                  `json:"advice,omitempty"`
	Notes       []string                  `json:"notes,omitempty"`
	Error       string                    `json:"error,omitempty"`

	traits flow.Traits
}

func summarizeFile(inspection *pipeline.Inspection) fileSummary {
	summary := fileSummary{
		File: inspection.File, Format: inspection.Format, RecordCount: inspection.Records,
		FlowCount: inspection.FlowCount, PacketCount: inspection.Packets, ByteCount: inspection.Bytes,
		SkippedCounts: inspection.Skipped, FirstSeen: inspection.First, LastSeen: inspection.Last, Examples: inspection.Examples,
		Features: inspection.Features, DroppedColumns: inspection.DroppedColumns,
		LabelColumn: inspection.LabelColumn, LabelCounts: inspection.Labels, Advice: inspection.Advice, Notes: inspection.Notes,
		Detectors: []finding.Kind{}, Unsupported: make(map[finding.Kind][]string), traits: inspection.Traits,
	}
	if summary.SkippedCounts == nil {
		summary.SkippedCounts = map[string]uint64{}
	}
	for _, support := range inspection.Behaviors {
		if len(support.MissingFields) == 0 {
			summary.Detectors = append(summary.Detectors, support.Kind)
		} else {
			summary.Unsupported[support.Kind] = support.MissingFields
		}
	}
	if len(summary.Features) > 0 {
		summary.Detectors = append(summary.Detectors, finding.Anomaly)
	}
	if inspection.FlowCount == 0 && inspection.Traits&(flow.OneWay|flow.Partial) != 0 {
		summary.Notes = append(summary.Notes, "Its records belong to flows that are counted under another file.")
	}
	if inspection.Err != nil {
		summary.Error = inspection.Err.Error()
	}
	return summary
}

func (s *fileSummary) writeText(w io.Writer, terminalWidth int) {
	writeLine := func(label, text string) {
		if text != "" {
			fmt.Fprintln(w, textfmt.Wrap(fmt.Sprintf("  %-10s ", label), text, terminalWidth))
		}
	}
	fmt.Fprintln(w, textfmt.EscapeNonPrintable(s.File))
	writeLine("format", s.Format)
	totals := textfmt.FormatCount(int64(s.RecordCount), "record") + ", " + textfmt.FormatCount(s.FlowCount, "flow")
	if s.traits&flow.HasPackets != 0 {
		totals += ", " + textfmt.FormatCount(int64(s.PacketCount), "packet")
	}
	if s.traits&flow.HasBytes != 0 {
		totals += ", " + humanize.Bytes(s.ByteCount)
	}
	writeLine("totals", totals)
	writeLine("time", textfmt.FormatTimeRange(s.FirstSeen, s.LastSeen))
	writeLine("skipped", formatCounts(s.SkippedCounts))
	for _, example := range s.Examples {
		writeLine("", example.String())
	}
	const maxListedFeatures = 10
	if len(s.Features) > maxListedFeatures {
		writeLine("features",
			fmt.Sprintf("%s and %d more", strings.Join(s.Features[:maxListedFeatures], ", "), len(s.Features)-maxListedFeatures))
	} else {
		writeLine("features", strings.Join(s.Features, ", "))
	}
	writeLine("dropped", strings.Join(s.DroppedColumns, ", "))
	writeLine("labels", formatCounts(s.LabelCounts))
	writeLine("detectors", cmp.Or(joinKinds(s.Detectors), "none"))
	s.writeUnsupported(writeLine)
	for _, advice := range s.Advice {
		writeLine("advice", advice)
	}
	for _, note := range s.Notes {
		writeLine("note", note)
	}
	fmt.Fprintln(w)
}

// writeUnsupported writes one line for each distinct set of missing fields.
func (s *fileSummary) writeUnsupported(writeLine func(label, text string)) {
	var missingFieldSets []string
	kindsByMissingFields := make(map[string][]finding.Kind)
	for _, kind := range detect.Kinds() {
		if missingFields := strings.Join(s.Unsupported[kind], ", "); missingFields != "" {
			kindsByMissingFields[missingFields] = append(kindsByMissingFields[missingFields], kind)
			if len(kindsByMissingFields[missingFields]) == 1 {
				missingFieldSets = append(missingFieldSets, missingFields)
			}
		}
	}
	for _, missingFields := range missingFieldSets {
		writeLine("disabled", joinKinds(kindsByMissingFields[missingFields])+": requires "+missingFields)
	}
}

func joinKinds(kinds []finding.Kind) string {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = string(kind)
	}
	return strings.Join(names, ", ")
}
