package history

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	// MaxPageSize is the limit of the flows in a [Page].
	MaxPageSize = 10_000
	// maxTieCount bounds the identical flows that a cursor can skip, and so the memory of a search.
	maxTieCount = 100_000
)

// Page is the result of [Searcher.SearchFlows].
type Page struct {
	// Flows are sorted by descending start time. Their strings are in Names.
	Flows []flow.Flow
	Names *flow.Names
	// NextCursor selects the next page. It is empty on the last one.
	NextCursor string
	// MissingSensors lists the sensors that did not answer.
	MissingSensors []string
}

// position orders flows by their content, so that it stays valid when segments are rewritten.
type position struct {
	Start int64  `cbor:"start"`
	Hash  uint64 `cbor:"hash"`
}

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.Start, other.Start), cmp.Compare(p.Hash, other.Hash))
}

func findPosition(f *flow.Flow, names *flow.Names) position {
	content := make([]byte, 0, 256)
	content = append(append(content, f.Src[:]...), f.Dst[:]...)
	for _, value := range [...]uint64{
		uint64(f.End), uint64(f.Line), uint64(f.SrcPort), uint64(f.DstPort), uint64(f.Proto), uint64(f.SrcScope), uint64(f.DstScope),
		f.SrcPackets, f.SrcBytes, f.DstPackets, f.DstBytes,
	} {
		content = binary.LittleEndian.AppendUint64(content, value)
	}
	return position{f.Start, xxh3.Hash(append(content, names.Files.Get(f.File)...))}
}

// pageCursor identifies the last flow of a page.
type pageCursor struct {
	Last position
	// TieCount is the number of flows at Last that have been returned.
	TieCount uint32
}

func (c pageCursor) format() string {
	data, _ := binary.Append(nil, binary.BigEndian, c) // its size is fixed
	return base64.RawURLEncoding.EncodeToString(data)
}

func parseCursor(text string) (pageCursor, error) {
	cursor := pageCursor{Last: position{math.MaxInt64, math.MaxUint64}}
	if text == "" {
		return cursor, nil
	}
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err == nil {
		_, err = binary.Decode(data, binary.BigEndian, &cursor)
	}
	if err != nil || cursor.TieCount > maxTieCount {
		return cursor, fmt.Errorf("%w: cursor %.40q is not from a search of flows", store.ErrInvalid, text)
	}
	return cursor, nil
}

// SearchFlows returns the latest limit flows that match query, after those that cursor covers.
// cursor is empty or a [Page.NextCursor] of the same query.
func (s *Searcher) SearchFlows(ctx context.Context, query Query, limit int, cursor string) (*Page, error) {
	previous, err := parseCursor(cursor)
	if err != nil {
		return nil, err
	}
	if limit < 1 || limit > MaxPageSize {
		return nil, fmt.Errorf("%w: limit %d is not from 1 to %d", store.ErrInvalid, limit, MaxPageSize)
	}
	// One more flow shows whether there is another page.
	latestFlows := &latestFlows{names: new(flow.Names), last: previous.Last, limit: int(previous.TieCount) + limit + 1}
	request := s.newRequest(query)
	request.Last = latestFlows.last
	request.Limit = latestFlows.limit
	missingSensors, err := s.searchAll(ctx, request, s.newPageScan(query, latestFlows).run, func(answer *answerReader) error {
		return answer.readFlows(latestFlows.names, func(flows []flow.Flow) error {
			latestFlows.add(flows)
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	start := min(int(previous.TieCount), countTies(latestFlows.entries, previous.Last))
	end := min(start+limit, len(latestFlows.entries))
	page := &Page{Flows: latestFlows.listFlows()[start:end], Names: latestFlows.names, MissingSensors: missingSensors}
	if end < len(latestFlows.entries) {
		last := latestFlows.entries[end-1].position
		page.NextCursor = pageCursor{last, uint32(countTies(latestFlows.entries[:end], last))}.format()
	}
	return page, nil
}

func (s *Searcher) newPageScan(query Query, latestFlows *latestFlows) *scan {
	local := s.newScan(query)
	local.maxStart = min(local.maxStart, latestFlows.last.Start)
	local.isNewestFirst = true
	local.outputNames = latestFlows.names
	local.consume = func(flows []flow.Flow, _ *flow.Names) error {
		local.minStart.Store(max(local.minStart.Load(), latestFlows.add(flows)))
		return nil
	}
	return local
}

// latestFlows keeps the latest limit flows at or before last, in descending order.
type latestFlows struct {
	names *flow.Names
	last  position
	limit int

	mu      sync.Mutex
	entries []positionedFlow
}

type positionedFlow struct {
	position position
	flow     *flow.Flow
}

// add copies the flows that are among the latest, and returns the start time below
// which no later call will keep a flow. It is safe for concurrent use.
func (l *latestFlows) add(flows []flow.Flow) (minStart int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	minStart = l.trim()
	for i := range flows {
		if flows[i].Start < minStart {
			continue
		}
		if foundPosition := findPosition(&flows[i], l.names); foundPosition.compare(l.last) <= 0 {
			l.entries = append(l.entries, positionedFlow{foundPosition, new(flows[i])})
		}
		if len(l.entries) == 2*l.limit {
			minStart = l.trim()
		}
	}
	return l.trim()
}

// trim sorts the entries and drops those beyond the limit. Its result is that of add.
func (l *latestFlows) trim() (minStart int64) {
	slices.SortFunc(l.entries, func(a, b positionedFlow) int { return b.position.compare(a.position) })
	if len(l.entries) < l.limit {
		return math.MinInt64
	}
	l.entries = l.entries[:l.limit]
	return l.entries[l.limit-1].position.Start
}

func (l *latestFlows) listFlows() []flow.Flow {
	flows := make([]flow.Flow, len(l.entries))
	for i, entry := range l.entries {
		flows[i] = *entry.flow
	}
	return flows
}

func countTies(entries []positionedFlow, target position) (tieCount int) {
	for _, entry := range entries {
		if entry.position == target {
			tieCount++
		}
	}
	return tieCount
}
