package history

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/flowsieve/flowsieve/internal/service/history/segment"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	// DirectoryName is the name of the history in a data directory.
	DirectoryName = "history"
	// markerName is the name of the file that identifies a history.
	markerName = ".flowsieve-history"
	// dayLayout is the name of a day's directory, as a Hive partition.
	dayLayout = "date=" + time.DateOnly
	dayLength = 24 * time.Hour
)

// segmentName matches the name of a published segment: the hour of its first flow, and its ID.
var segmentName = regexp.MustCompile(`^\d\d-(\d{8,18})\.parquet$`)

// IsHistory reports whether path is the directory of a history.
func IsHistory(path string) bool {
	_, err := os.Stat(filepath.Join(path, markerName))
	return err == nil
}

// findDay returns the start of the day in UTC that contains a time in Unix nanoseconds.
func findDay(nanoseconds int64) time.Time { return time.Unix(0, nanoseconds).UTC().Truncate(dayLength) }

func (h *History) formatPath(s store.Segment) string {
	start := time.Unix(0, s.FirstStart).UTC()
	return filepath.Join(h.directory, start.Format(dayLayout), fmt.Sprintf("%02d-%08d.parquet", start.Hour(), s.ID))
}

// formatStagingPath returns the path of a segment before it is published. Query engines ignore it.
func formatStagingPath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".tmp")
}

// dayDirectory holds the segments of one day.
type dayDirectory struct {
	path  string
	start time.Time
}

// listDays returns the days of the given histories, earliest first.
func listDays(directories ...string) ([]dayDirectory, error) {
	var days []dayDirectory
	for _, directory := range directories {
		entries, err := os.ReadDir(directory)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if start, err := time.Parse(dayLayout, entry.Name()); err == nil {
				days = append(days, dayDirectory{filepath.Join(directory, entry.Name()), start})
			}
		}
	}
	slices.SortStableFunc(days, func(a, b dayDirectory) int { return a.start.Compare(b.start) })
	return days, nil
}

// listSegmentIDs returns the IDs of the published segments, by path.
func (d dayDirectory) listSegmentIDs() (map[string]int64, error) {
	entries, err := os.ReadDir(d.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	ids := make(map[string]int64)
	for _, entry := range entries {
		if match := segmentName.FindStringSubmatch(entry.Name()); match != nil {
			ids[filepath.Join(d.path, entry.Name())], _ = strconv.ParseInt(match[1], 10, 64) // the pattern bounds it
		}
	}
	return ids, nil
}

// openSnapshot opens the segments that hold each flow of the day exactly once, earliest
// first. They stay readable if a writer deletes them. The caller must close them.
func (d dayDirectory) openSnapshot() (snapshot []*segment.Segment, err error) {
	opened := make(map[string]*segment.Segment)
	defer func() {
		for _, candidate := range opened {
			if !slices.Contains(snapshot, candidate) {
				candidate.Close()
			}
		}
	}()
	// A listing is not atomic, so it counts only once the next one equals it.
	var previousIDs map[string]int64
	var openErr error
	for {
		ids, err := d.listSegmentIDs()
		if err != nil {
			return nil, err
		}
		if previousIDs != nil && maps.Equal(ids, previousIDs) {
			if openErr != nil {
				return nil, openErr
			}
			return selectCurrentSegments(ids, opened), nil
		}
		previousIDs = ids
		openErr = nil
		for path := range ids {
			if opened[path] != nil {
				continue
			}
			if candidate, err := segment.Open(path); err != nil {
				openErr = err
			} else {
				opened[path] = candidate
			}
		}
	}
}

// selectCurrentSegments omits the segments that have been superseded, and the parts of an incomplete replacement.
func selectCurrentSegments(ids map[string]int64, opened map[string]*segment.Segment) []*segment.Segment {
	isCurrent := make(map[int64]bool)
	for _, id := range ids {
		isCurrent[id] = true
	}
	for path := range ids {
		if !opened[path].HasMoreParts {
			for _, id := range opened[path].ReplacedIDs {
				delete(isCurrent, id)
			}
		}
	}
	var current []*segment.Segment
	for _, path := range slices.Sorted(maps.Keys(ids)) {
		isPremature := slices.ContainsFunc(opened[path].ReplacedIDs, func(id int64) bool { return isCurrent[id] })
		if isCurrent[ids[path]] && !isPremature {
			current = append(current, opened[path])
		}
	}
	return current
}
