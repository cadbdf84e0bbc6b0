// Package cic defines the dialect of CICFlowMeter tables, with the column names of all its
// builds.
package cic

import (
	"math"
	"strings"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/cicflow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Dialect matches a table in which most columns are CICFlowMeter's.
var Dialect = &tabular.Dialect{
	Name:    "cicflowmeter",
	Matches: matchesHeader,
	Fields: map[tabular.Field][]string{
		tabular.Duration:   {"flowduration"},
		tabular.SrcPackets: {"totfwdpkts", "totalfwdpacket", "totalfwdpackets"},
		tabular.DstPackets: {"totbwdpkts", "totalbwdpackets", "totalbackwardpackets"},
		tabular.SrcBytes:   {"totlenfwdpkts", "totallengthoffwdpacket", "totallengthoffwdpackets", "fwdpacketslengthtotal"},
		tabular.DstBytes:   {"totlenbwdpkts", "totallengthofbwdpacket", "totallengthofbwdpackets", "bwdpacketslengthtotal"},
	},
	Layer:        flow.PayloadBytes,
	DurationUnit: time.Microsecond,
	WritesDates:  true,
	DateOrder:    cell.DayFirst,
	Features:     describeFeatures,
	NewRefiner:   newRefiner,
	Notes:        buildNotes,
}

// loadColumnIndex returns two maps keyed by normalized column name: the feature, and the build
// that uses that name.
var loadColumnIndex = sync.OnceValues(func() (map[string]tabular.Feature, map[string]string) {
	knownFeatures := make(map[string]tabular.Feature)
	builds := make(map[string]string)
	for _, spelling := range cicflow.ListColumnAliases() {
		key := tabular.NormalizeName(spelling.Text)
		knownFeatures[key] = tabular.Feature{Column: spelling.Column, Position: spelling.Index}
		builds[key] = spelling.Build
	}
	return knownFeatures, builds
})

// minColumns exceeds the three columns (port, protocol and duration) that unrelated tables may
// share.
const minColumns = 4

func matchesHeader(header *tabular.Header) bool {
	knownFeatures, _ := loadColumnIndex()
	matchCount := 0
	for _, key := range header.Keys {
		if _, ok := knownFeatures[key]; ok {
			matchCount++
		}
	}
	return matchCount >= minColumns && 2*matchCount >= len(header.Keys)-len(identifierColumns)
}

// identifierColumns are the non-feature columns that CICFlowMeter writes.
var identifierColumns = []string{"Flow ID", "Src IP", "Src Port", "Dst IP", "Timestamp", "Label"}

func describeFeatures(header *tabular.Header) tabular.Features {
	knownFeatures, builds := loadColumnIndex()
	columnsPerBuild := make(map[string]int)
	for _, key := range header.Keys {
		columnsPerBuild[builds[key]]++
	}
	build := cicflow.Build2018
	switch {
	case header.FindColumn(tabular.NormalizeName(cicflow.MeterColumn)) >= 0:
		build = cicflow.NativeMeter
	case columnsPerBuild[cicflow.BuildCorrected] > 0:
		build = cicflow.BuildCorrected
	case columnsPerBuild[cicflow.BuildUpstream] > columnsPerBuild[cicflow.Build2018]:
		build = cicflow.BuildUpstream
	}
	return tabular.Features{Definitions: build, Known: knownFeatures, KnownOnly: true}
}

func newRefiner(mapping *tabular.Mapping) tabular.Refiner {
	if mapping.Schema == nil {
		return nil
	}
	columns := cicflow.NewSchema("").Columns
	synIndex := mapping.Schema.Index(columns[cicflow.SYN].Name)
	pshIndex := mapping.Schema.Index(columns[cicflow.PSH].Name)
	windowIndex := mapping.Schema.Index(columns[cicflow.BwdInitialWindow].Name)
	if mapping.Schema.Definitions != cicflow.Build2018 { // only the 2018 build stores the SYN count in the PSH column
		pshIndex = synIndex
	}
	return func(record *flow.Flow, _ *cell.Row, values []float32, _ *source.Output) bool {
		valueAt := func(index int) float32 {
			if index < 0 {
				return float32(math.NaN())
			}
			return values[index]
		}
		switch {
		case record.Proto == 0 && record.HasTraits(flow.HasProto):
			// CICFlowMeter derives bogus addresses from frames that it cannot decode.
			record.Src = flow.Addr{}
			record.Dst = flow.Addr{}
			record.Traits &^= flow.HasAddrs | flow.HasProto | flow.HasPorts
		case record.Proto != flow.TCP:
		case valueAt(synIndex) == 0 && valueAt(pshIndex) == 0:
			// The remainder of a connection that CICFlowMeter split at its timeout or at the first FIN.
			record.Traits |= flow.Continued
			if record.Outcome == flow.Unanswered {
				record.Outcome = flow.Unknown
			}
		case record.Outcome == flow.Answered && record.HasTraits(flow.HasBytes) && record.Bytes() == 0 && valueAt(windowIndex) == 0:
			record.Outcome = flow.Refused // only a reset advertises a zero window
		}
		return true
	}
}

func buildNotes(mapping *tabular.Mapping) []string {
	column := mapping.Column(tabular.Start)
	if column < 0 || len(mapping.Header.Sample) == 0 || mapping.Schema == nil || mapping.Schema.Definitions != cicflow.Build2018 {
		return nil
	}
	for _, row := range mapping.Header.Sample {
		date, timeOfDay, _ := strings.Cut(row[column], " ")
		hour, _, _ := strings.Cut(timeOfDay, ":")
		if !strings.Contains(date, "/") || strings.HasSuffix(timeOfDay, "M") || len(hour) == 2 && (hour > "12" || hour == "00") {
			return nil
		}
	}
	return []string{"This build of CICFlowMeter writes a 12-hour clock without AM or PM, so afternoon flows may appear 12 hours early."}
}
