package column

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// Directions holds the values of the direction column, indexed by its ID.
var Directions = []string{"external", "inbound", "outbound", "internal"}

// Derived holds the columns that filters and groupings can use, but that outputs do not store.
var Derived = []Column{
	{
		Name: "direction", Kind: String, RequiredTraits: flow.HasAddrs,
		Value:    getDirectionID,
		FormatID: func(_ *flow.Names, id uint64) string { return Directions[id] },
	},
	newPeriodColumn("minute", time.Minute),
	newPeriodColumn("hour", time.Hour),
	newPeriodColumn("day", 24*time.Hour),
}

func getDirectionID(r Record) (id uint64) {
	if r.HasTraits(flow.DstInternal) || r.Home.Contains(r.Dst) {
		id |= 1
	}
	if r.HasTraits(flow.SrcInternal) || r.Home.Contains(r.Src) {
		id |= 2
	}
	return id
}

// newPeriodColumn returns the start time, rounded down to a multiple of length in UTC.
func newPeriodColumn(name string, length time.Duration) Column {
	return Column{
		Name: name, Kind: Timestamp, RequiredTraits: flow.HasTime,
		Value: func(r Record) uint64 {
			excess := r.Start % int64(length)
			if excess < 0 {
				excess += int64(length)
			}
			return uint64(r.Start - excess)
		},
	}
}

// Searchable returns the columns that filters and groupings can use.
func Searchable() []Column { return slices.Concat(All, Derived) }

// Lookup returns the searchable column called name, ignoring case. Its error suggests the nearest name.
func Lookup(name string) (*Column, error) {
	var names []string
	for _, candidate := range Searchable() {
		if strings.EqualFold(candidate.Name, name) {
			return &candidate, nil
		}
		names = append(names, candidate.Name)
	}
	return nil, fmt.Errorf("unknown field %.40q; the nearest is %s", name, FindNearest(name, names))
}

// aliases maps the field names of other tools to ours, where spelling alone would suggest the wrong one.
var aliases = map[string]string{
	"srcaddr": "src", "src_ip": "src", "source": "src", "client": "src",
	"dstaddr": "dst", "dst_ip": "dst", "dest": "dst", "destination": "dst", "server": "dst",
	"srcport": "sport", "src_port": "sport", "dstport": "dport", "dst_port": "dport", "dest_port": "dport",
	"ip": "host", "addr": "host", "address": "host", "hostname": "domain", "query": "domain",
	"id_orig_h": "src", "id_resp_h": "dst", "id_orig_p": "sport", "id_resp_p": "dport", "vpc_id": "vpc", "instance_id": "instance",
	"protocol": "proto", "action": "outcome", "time": "start", "ts": "start",
}

// FindNearest returns the candidate with the smallest edit distance from text.
func FindNearest(text string, candidates []string) string {
	const maxComparedLength = 64
	text = strings.ToLower(text[:min(len(text), maxComparedLength)])
	if slices.Contains(candidates, aliases[text]) {
		return aliases[text]
	}
	return slices.MinFunc(candidates, func(a, b string) int {
		return levenshtein.ComputeDistance(text, a) - levenshtein.ComputeDistance(text, b)
	})
}
