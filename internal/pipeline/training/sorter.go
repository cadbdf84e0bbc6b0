package training

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

const (
	// sorterMemoryLimit is the size above which a sorter spills to a temporary file.
	sorterMemoryLimit = 24 << 20
	// scoresPerPage is the number of scores sorted in memory at once, at 24 bytes each.
	scoresPerPage = 1 << 19
)

// recordScore is the prediction for the record at recordIndex.
type recordScore struct {
	recordIndex int64
	// alertNumber is the flow's 1-based position among the flagged flows, or 0.
	alertNumber int64
	score       float32
	class       int16
	isSet       bool
}

// recordJoin records that child was stitched into parent, and so has its score. Both are record
// indexes.
type recordJoin struct{ child, parent int64 }

// scoreSorter sorts scores by record index in bounded memory. It partitions them into pages, and
// loads one page at a time.
type scoreSorter struct {
	pageSize int64
	// store is separate from the run's, which is being read while joins are added.
	store  *spool.Store
	scores pagedList[recordScore]

	mu    sync.Mutex
	joins pagedList[recordJoin] // by the parent's page
	err   error
}

// pagedList holds a list per page.
type pagedList[T any] []*spool.List[T]

func (p *pagedList[T]) add(store *spool.Store, page int64, values ...T) error {
	for int64(len(*p)) <= page {
		*p = append(*p, spool.NewList[T](store))
	}
	return (*p)[page].Add(values)
}

func newScoreSorter(pageSize int64, memoryLimit int) *scoreSorter {
	return &scoreSorter{pageSize: pageSize, store: spool.NewStore(memoryLimit)}
}

// close removes the temporary file, if there is one.
func (s *scoreSorter) close() { _ = s.store.Close() }

// add appends each score to its page. It must not run concurrently with addJoin.
func (s *scoreSorter) add(chunk []recordScore) error {
	for len(chunk) > 0 {
		page := chunk[0].recordIndex / s.pageSize
		n := 1
		for n < len(chunk) && uint64(chunk[n].recordIndex-page*s.pageSize) < uint64(s.pageSize) {
			n++
		}
		if err := s.scores.add(s.store, page, chunk[:n]...); err != nil {
			return err
		}
		chunk = chunk[n:]
	}
	return nil
}

// addJoin is safe for concurrent use. resolveJoins reports its errors.
func (s *scoreSorter) addJoin(child, parent int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = s.joins.add(s.store, parent/s.pageSize, recordJoin{child, parent})
	}
}

// loadPage returns a page's scores, indexed by offset within the page. It reuses the memory of
// dst.
func (s *scoreSorter) loadPage(dst []recordScore, page int64) ([]recordScore, error) {
	dst = dst[:0]
	if page >= int64(len(s.scores)) {
		return dst, nil
	}
	dst = slices.Grow(dst, s.scores[page].Len())
	err := s.scores[page].ForEach(func(chunk []recordScore) error {
		for _, item := range chunk {
			dst = insertScore(dst, int(item.recordIndex-page*s.pageSize), item)
		}
		return nil
	})
	return dst, err
}

func insertScore(page []recordScore, position int, item recordScore) []recordScore {
	if position < len(page) {
		page[position] = item
		return page
	}
	if position > len(page) {
		page = append(page, make([]recordScore, position-len(page))...)
	}
	return append(page, item)
}

// resolveJoins copies each parent's score to its children. A parent may itself be a child, so
// joins whose parent has no score yet are retried in another round.
func (s *scoreSorter) resolveJoins(ctx context.Context) error {
	var page []recordScore
	for s.err == nil && len(s.joins) > 0 {
		pendingList := s.joins
		resolved := 0
		s.joins = nil
		for pageIndex, list := range pendingList {
			var joins []recordJoin
			err := list.ForEach(func(chunk []recordJoin) error {
				joins = append(joins, chunk...)
				return ctx.Err()
			})
			if err == nil && joins != nil {
				page, err = s.loadPage(page, int64(pageIndex))
			}
			if err != nil {
				return err
			}
			// A parent is joined after its own children, so reverse order resolves most chains in one round.
			for _, join := range slices.Backward(joins) {
				position := int(join.parent % s.pageSize)
				if position >= len(page) || !page[position].isSet {
					s.addJoin(join.child, join.parent)
					continue
				}
				sharedScore := page[position]
				sharedScore.recordIndex = join.child
				if join.child/s.pageSize == int64(pageIndex) {
					page = insertScore(page, int(join.child%s.pageSize), sharedScore)
				}
				if err := s.scores.add(s.store, join.child/s.pageSize, sharedScore); err != nil {
					return err
				}
				resolved++
			}
		}
		if resolved == 0 {
			return errUnscored
		}
	}
	return s.err
}

var errUnscored = errors.New("a record was read but not scored, which is a bug in flowsieve")
