package history

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/service/history/segment"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// recoverDirectory makes the directory and the store's list agree.
func (h *History) recoverDirectory(ctx context.Context) error {
	if err := os.MkdirAll(h.directory, 0o700); err != nil {
		return err
	}
	if !IsHistory(h.directory) {
		if err := os.WriteFile(filepath.Join(h.directory, markerName), nil, 0o600); err != nil {
			return err
		}
	}
	listedSegments, err := h.store.ListSegments(ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(listedSegments, func(a, b store.Segment) int { return cmp.Compare(a.ID, b.ID) })
	isListed := make(map[string]bool)
	for _, committedSegment := range listedSegments {
		path := h.formatPath(committedSegment)
		isListed[path] = true
		h.lastID.Store(committedSegment.ID)
		if err := os.Rename(formatStagingPath(path), path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	days, err := listDays(h.directory)
	if err != nil {
		return err
	}
	for _, day := range days {
		if err := errors.Join(removeStagedFiles(day), h.removeUnlistedSegments(day, isListed)); err != nil {
			return err
		}
	}
	return h.unlistMissingSegments(ctx)
}

func removeStagedFiles(day dayDirectory) error {
	entries, err := os.ReadDir(day.path)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") && strings.HasSuffix(entry.Name(), ".parquet.tmp") {
			err = errors.Join(err, os.Remove(filepath.Join(day.path, entry.Name())))
		}
	}
	return err
}

// removeUnlistedSegments deletes the segments that a listed one has replaced. Any other unlisted
// segment is newer than the store, which was restored or deleted. Its flows may be read
// again, so it is moved out of the history, but kept.
func (h *History) removeUnlistedSegments(day dayDirectory, isListed map[string]bool) error {
	ids, err := day.listSegmentIDs()
	if err != nil {
		return err
	}
	var listedPaths, unlistedPaths []string
	for path := range ids {
		if isListed[path] {
			listedPaths = append(listedPaths, path)
		} else {
			unlistedPaths = append(unlistedPaths, path)
		}
	}
	if len(unlistedPaths) == 0 {
		return nil
	}
	replacedIDs := listReplacedIDs(listedPaths)
	for _, path := range unlistedPaths {
		if slices.Contains(replacedIDs, ids[path]) {
			err = errors.Join(err, os.Remove(path))
		} else {
			err = errors.Join(err, h.moveOutOfHistory(path))
		}
	}
	return err
}

// listReplacedIDs returns the IDs that the readable segments among paths supersede.
func listReplacedIDs(paths []string) (ids []int64) {
	for _, path := range paths {
		if openedSegment, err := segment.Open(path); err == nil {
			ids = append(ids, openedSegment.ReplacedIDs...)
			openedSegment.Close()
		}
	}
	return ids
}

func (h *History) moveOutOfHistory(path string) error {
	recoveryTime := h.options.Now().UTC().Format("20060102T1504")
	directory := filepath.Join(h.directory+"-unlisted", recoveryTime, filepath.Base(filepath.Dir(path)))
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return err
	}
	h.options.Log.Warn("moving a history segment that the store does not list", "file", path, "to", directory)
	return os.Rename(path, filepath.Join(directory, filepath.Base(path)))
}

// unlistMissingSegments removes the segments whose files were deleted from the list.
func (h *History) unlistMissingSegments(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.applyPendingChanges(); err != nil {
		return err
	}
	listedSegments, err := h.store.ListSegments(ctx)
	if err != nil {
		return err
	}
	missingSegments := slices.DeleteFunc(listedSegments, func(candidate store.Segment) bool {
		_, err := os.Stat(h.formatPath(candidate))
		return !errors.Is(err, fs.ErrNotExist)
	})
	if len(missingSegments) > 0 {
		h.options.Log.Warn("history segments are missing, so searches lack their flows", "count", len(missingSegments), "first", h.formatPath(missingSegments[0]))
	}
	return h.unlistSegments(ctx, missingSegments)
}
