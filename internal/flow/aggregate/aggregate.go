// Package aggregate groups flows by column values and sums their counters.
package aggregate

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/radix"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// MaxGroups bounds the memory of a grouping to about 1 GB.
const MaxGroups = 4_000_000

// ErrTooManyGroups means that a grouping has more than [MaxGroups] distinct keys.
var ErrTooManyGroups = fmt.Errorf("more than %d groups: group by fewer columns, or narrow the search", MaxGroups)

// Totals are the sums of one group. The times are zero if no flow had a time.
type Totals struct {
	Flows, Packets, Bytes uint64
	// FirstSeen is the earliest start and LastSeen the latest end, in Unix nanoseconds.
	FirstSeen, LastSeen int64
}

// NewTotals returns the totals of one flow.
func NewTotals(f *flow.Flow) Totals {
	totals := Totals{Flows: 1, Packets: f.Packets(), Bytes: f.Bytes()}
	if f.HasTraits(flow.HasTime) {
		totals.FirstSeen = f.Start
		totals.LastSeen = f.End
	}
	return totals
}

// Merge adds other to t.
func (t *Totals) Merge(other Totals) {
	t.Flows += other.Flows
	t.Packets += other.Packets
	t.Bytes += other.Bytes
	if t.FirstSeen == 0 || other.FirstSeen != 0 && other.FirstSeen < t.FirstSeen {
		t.FirstSeen = other.FirstSeen
	}
	if t.LastSeen == 0 || other.LastSeen != 0 && other.LastSeen > t.LastSeen {
		t.LastSeen = other.LastSeen
	}
}

// Group is one row of a grouping.
type Group struct {
	// Keys has a value for each key column: nil if unknown, or else a string, a
	// uint64, a float64 number of seconds, a [time.Time] or a [flow.Addr].
	Keys []any
	Totals
}

// ParseKeys returns the columns called names.
func ParseKeys(names []string) ([]*column.Column, error) {
	var keys []*column.Column
	for _, name := range names {
		key, err := column.Lookup(strings.TrimSpace(name))
		if err != nil {
			return nil, err
		}
		if key.Name == "packets" || key.Name == "bytes" {
			return nil, fmt.Errorf("cannot group by %s, which each group sums", key.Name)
		}
		if slices.ContainsFunc(keys, func(earlier *column.Column) bool { return earlier.Name == key.Name }) {
			return nil, fmt.Errorf("column %s is listed twice", key.Name)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// Grouper accumulates groups. It is not safe for concurrent use.
type Grouper struct {
	keys []*column.Column
	// getTexts has a function for each String key, and nil for the others.
	getTexts []func(column.Record) string
	// indexes maps an encoded key, which is independent of string IDs, to its group's index.
	indexes map[string]int32
	// encodedKeys and totals have an element for each group.
	encodedKeys []string
	totals      []Totals
	// latestIndex is the group that was last added to. In sorted input, the next flow usually has it too.
	latestIndex int32
	buffer      []byte
}

// NewGrouper returns an empty Grouper for flows whose strings are in names.
func NewGrouper(keys []*column.Column, names *flow.Names) *Grouper {
	g := &Grouper{keys: keys, getTexts: make([]func(column.Record) string, len(keys)), indexes: make(map[string]int32)}
	for i, key := range keys {
		if key.Kind == column.String {
			g.getTexts[i] = key.Memoize(names, strings.Clone)
		}
	}
	return g
}

// Add counts one flow in its group.
func (g *Grouper) Add(r column.Record) error {
	g.buffer = g.appendKey(g.buffer[:0], r)
	return g.addTotals(g.buffer, NewTotals(r.Flow))
}

// Merge adds the groups of other, which must have the same keys.
func (g *Grouper) Merge(other *Grouper) error {
	for key, totals := range other.EncodedGroups() {
		g.buffer = append(g.buffer[:0], key...)
		if err := g.addTotals(g.buffer, totals); err != nil {
			return err
		}
	}
	return nil
}

// Len returns the number of groups.
func (g *Grouper) Len() int { return len(g.totals) }

// EncodedGroups yields each group's key, in a form that is equal across processes, and its totals.
func (g *Grouper) EncodedGroups() iter.Seq2[string, Totals] {
	return func(yield func(string, Totals) bool) {
		for index, key := range g.encodedKeys {
			if !yield(key, g.totals[index]) {
				return
			}
		}
	}
}

var errMalformedKey = errors.New("a group's key does not match the key columns")

// AddEncodedGroup adds a group from the [Grouper.EncodedGroups] of a grouper with the same keys.
func (g *Grouper) AddEncodedGroup(encodedKey []byte, totals Totals) error {
	remainingBytes := encodedKey
	for _, key := range g.keys {
		length, prefixSize := binary.Uvarint(remainingBytes)
		if prefixSize <= 0 || length > uint64(len(remainingBytes)-prefixSize) {
			return errMalformedKey
		}
		expectedLength := uint64(numberSize)
		if key.Value == nil {
			expectedLength = addressSize
		}
		if key.Kind != column.String && length != 0 && length != expectedLength {
			return errMalformedKey
		}
		remainingBytes = remainingBytes[prefixSize+int(length):]
	}
	if len(remainingBytes) > 0 {
		return errMalformedKey
	}
	return g.addTotals(encodedKey, totals)
}

func (g *Grouper) addTotals(key []byte, totals Totals) error {
	if len(g.totals) == 0 || g.encodedKeys[g.latestIndex] != string(key) {
		index, isKnown := g.indexes[string(key)]
		if !isKnown {
			if len(g.totals) == MaxGroups {
				return ErrTooManyGroups
			}
			index = int32(len(g.totals))
			g.encodedKeys = append(g.encodedKeys, string(key))
			g.totals = append(g.totals, Totals{})
			g.indexes[g.encodedKeys[index]] = index
		}
		g.latestIndex = index
	}
	g.totals[g.latestIndex].Merge(totals)
	return nil
}

// The sizes of the encoded values of a key, in bytes.
const addressSize, numberSize = 16, 8

// appendKey encodes each key column as its length, which is 0 if it is unknown, and its bytes.
func (g *Grouper) appendKey(dst []byte, r column.Record) []byte {
	for i, key := range g.keys {
		switch {
		case !key.HasValue(r.Flow):
			dst = append(dst, 0)
		case key.Kind == column.String:
			text := g.getTexts[i](r)
			dst = append(binary.AppendUvarint(dst, uint64(len(text))), text...)
		case key.Value == nil:
			dst = append(append(dst, addressSize), key.Address(r.Flow)[:]...)
		default:
			dst = binary.BigEndian.AppendUint64(append(dst, numberSize), key.Value(r))
		}
	}
	return dst
}

func (g *Grouper) decodeKey(encodedBytes []byte) []any {
	values := make([]any, len(g.keys))
	for i, key := range g.keys {
		length, prefixSize := binary.Uvarint(encodedBytes)
		content := encodedBytes[prefixSize:][:length]
		encodedBytes = encodedBytes[prefixSize+int(length):]
		switch {
		case length == 0:
		case key.Kind == column.String:
			values[i] = string(content)
		case key.Kind == column.Integer:
			values[i] = binary.BigEndian.Uint64(content)
		case key.Kind == column.Duration:
			values[i] = time.Duration(binary.BigEndian.Uint64(content)).Seconds()
		case key.Kind == column.Timestamp:
			values[i] = time.Unix(0, int64(binary.BigEndian.Uint64(content))).UTC()
		default:
			values[i] = flow.Addr(content)
		}
	}
	return values
}

// Groups returns the first limit groups in the given order, or all if limit is 0. Keys break ties.
func (g *Grouper) Groups(order Order, limit int) []Group {
	entries := make([]radix.Entry, len(g.totals))
	for i := range entries {
		entries[i] = radix.Entry{Key: order.Key(&g.totals[i]), Index: int32(i)}
	}
	radix.Sort(entries)
	groups := make([]Group, min(len(entries), cmp.Or(limit, len(entries))))
	// Only the ties that reach into the result need to be broken.
	end := len(groups)
	for end < len(entries) && entries[end].Key == entries[end-1].Key {
		end++
	}
	slices.SortFunc(entries[:end], func(a, b radix.Entry) int {
		if a.Key != b.Key {
			return cmp.Compare(a.Key, b.Key)
		}
		return cmp.Or(order.Compare(&g.totals[a.Index], &g.totals[b.Index]), strings.Compare(g.encodedKeys[a.Index], g.encodedKeys[b.Index]))
	})
	for i := range groups {
		index := entries[i].Index
		groups[i] = Group{g.decodeKey([]byte(g.encodedKeys[index])), g.totals[index]}
	}
	return groups
}
