package summary

import (
	"cmp"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/columnar"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// StoredLookups is the serialized form of a summary's lookups, in key order.
type StoredLookups struct {
	Rows columnar.Table `cbor:"Rows"`
	// Sketches concatenates the subdomain sketches, and Examples the example names.
	Sketches columnar.Table `cbor:"Sketches"`
	Examples columnar.Table `cbor:"Examples"`
}

type storedLookup struct {
	Client   flow.Host `column:"Client"`
	Resolver flow.Host `column:"Resolver"`
	LookupCounts
	SketchLength  uint16 `column:"SketchLength"`
	ExampleLength uint16 `column:"ExampleLength"`
	// DomainLength is the length of the example's suffix that is the registered domain.
	DomainLength uint16 `column:"DomainLength"`
}

// encodeLookups returns nil if the summary has no lookups.
func (s *Summary) encodeLookups() *StoredLookups {
	if len(s.lookups) == 0 {
		return nil
	}
	rows := make([]storedLookup, 0, len(s.lookups))
	var sketches []uint32
	var examples []byte
	for _, lookup := range s.Lookups() {
		rows = append(rows, storedLookup{
			Client:        lookup.Client,
			Resolver:      lookup.Resolver,
			LookupCounts:  lookup.LookupCounts,
			SketchLength:  uint16(len(lookup.Subdomains)),
			ExampleLength: uint16(len(lookup.Example)),
			DomainLength:  uint16(len(lookup.Domain)),
		})
		sketches = append(sketches, lookup.Subdomains...)
		examples = append(examples, lookup.Example...)
	}
	return &StoredLookups{Rows: columnar.Encode(rows), Sketches: columnar.Encode(sketches), Examples: columnar.Encode(examples)}
}

// decodeInto adds the lookups to summary. stored may be nil.
func (stored *StoredLookups) decodeInto(summary *Summary) error {
	if stored == nil {
		return nil
	}
	if stored.Rows.RowCount > LookupCapacity {
		return columnar.ErrCorrupt
	}
	rows, rowsErr := columnar.Decode[storedLookup](stored.Rows)
	sketches, sketchesErr := columnar.Decode[uint32](stored.Sketches)
	examples, examplesErr := columnar.Decode[byte](stored.Examples)
	if err := cmp.Or(rowsErr, sketchesErr, examplesErr); err != nil {
		return err
	}
	summary.lookups = make(map[LookupKey]*Lookup, len(rows))
	for i := range rows {
		row := &rows[i]
		if int(row.SketchLength) > min(len(sketches), sketchSize) || int(row.ExampleLength) > len(examples) || row.DomainLength > row.ExampleLength {
			return columnar.ErrCorrupt
		}
		lookup := &Lookup{
			LookupCounts: row.LookupCounts,
			Subdomains:   slices.Clone(sketches[:row.SketchLength]),
			Example:      string(examples[:row.ExampleLength]),
		}
		lookup.LookupKey = LookupKey{row.Client, row.Resolver, strings.Clone(lookup.Example[row.ExampleLength-row.DomainLength:])}
		summary.lookups[lookup.LookupKey] = lookup
		sketches = sketches[row.SketchLength:]
		examples = examples[row.ExampleLength:]
	}
	return nil
}
