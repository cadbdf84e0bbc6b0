package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

const (
	// The newest maxOpenFiles files are kept open for openFileRetention after their last
	// modification, which covers hourly and daily rotation.
	maxOpenFiles      = 64
	openFileRetention = 25 * time.Hour
)

// directoryLister is the fileLister for a local path. It lists the files under a directory, or a
// single file and its rotations.
type directoryLister struct {
	path        string
	options     *source.Options
	idleTimeout time.Duration
	// openFiles keeps recent files open, so that their last lines can be read after they are moved
	// or deleted. Such files move to detachedFiles.
	openFiles      map[string]*os.File
	detachedFiles  []detachedFile
	lastDetachedID int
	// listingTime is the start time of the last listing.
	listingTime time.Time
}

type detachedFile struct {
	*os.File
	alias      string
	detachedAt time.Time
	// drained reports that the file was listed after its idle timeout.
	drained bool
}

func (f *directoryLister) list(ctx context.Context, state *watchState, now time.Time) ([]fileEntry, bool, error) {
	info, err := os.Stat(f.path)
	paths := []string{f.path}
	switch {
	case err == nil && info.IsDir():
	case err == nil:
		state.LowerBound = cmp.Or(state.LowerBound, slices.MinFunc([]time.Time{now, info.ModTime()}, time.Time.Compare))
		paths = append(paths, f.findRotatedFiles(state.LowerBound)...)
	case errors.Is(err, fs.ErrNotExist) && !state.LowerBound.IsZero(): // the log was rotated and has not been recreated yet
		paths = f.findRotatedFiles(state.LowerBound)
	case len(f.openFiles)+len(f.detachedFiles) > 0:
		paths = nil
	default:
		return nil, false, wrapWithName(f.path, err)
	}
	if f.hasZeekArchive() && (paths != nil || !state.LowerBound.IsZero()) {
		f.listingTime = now
		state.LowerBound = cmp.Or(state.LowerBound, now)
		paths = append(paths, f.findArchivedLogs(state.LowerBound)...)
	}
	files := f.listDetachedFiles(now)
	for _, object := range source.ListObjects(ctx, paths, f.options) {
		// A directory that is empty, or outside the date range, is not an error: files may appear later.
		if object.Modified.IsZero() && object.Name == f.path && isReadable(f.path) {
			continue
		}
		object.Discovered = object.Discovered || f.hasZeekArchive()
		files = append(files, fileEntry{Object: object})
	}
	slices.SortStableFunc(files, func(left, right fileEntry) int { return left.Modified.Compare(right.Modified) })
	f.keepNewestOpen(files, now)
	return files, paths != nil, nil
}

func isReadable(path string) bool {
	file, err := os.Open(path)
	if err == nil {
		file.Close()
	}
	return err == nil
}

// findRotatedFiles returns the siblings of the log that are named like conn.log.1,
// conn.log-20260105.gz or conn.2026-01-05.log and were not modified before since.
func (f *directoryLister) findRotatedFiles(since time.Time) (paths []string) {
	directory, name := filepath.Split(f.path)
	extension := filepath.Ext(name)
	pattern := regexp.MustCompile(fmt.Sprintf(`^(%s[-._](\d|gz$|zst$|bz2$|old$)|%s[-._]\d.*%s)`,
		regexp.QuoteMeta(name), regexp.QuoteMeta(strings.TrimSuffix(name, extension)), regexp.QuoteMeta(extension)))
	entries, _ := os.ReadDir(cmp.Or(directory, ".")) // the log may be readable although its directory is not
	for _, entry := range entries {
		if !pattern.MatchString(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && !info.ModTime().Before(since) {
			paths = append(paths, directory+entry.Name())
		}
	}
	return paths
}

// listDetachedFiles returns the open files that were moved or deleted, until their idle timeout
// has passed.
func (f *directoryLister) listDetachedFiles(now time.Time) (files []fileEntry) {
	for path, file := range f.openFiles {
		openInfo, _ := file.Stat()
		if pathInfo, err := os.Stat(path); err != nil || !os.SameFile(openInfo, pathInfo) {
			f.lastDetachedID++
			f.detachedFiles = append(f.detachedFiles, detachedFile{
				File:       file,
				alias:      fmt.Sprint(" gone ", f.lastDetachedID),
				detachedAt: now,
			})
			delete(f.openFiles, path)
		}
	}
	remainingFiles := f.detachedFiles[:0]
	for _, file := range f.detachedFiles {
		info, err := file.Stat()
		if err != nil || file.drained {
			file.Close()
			continue
		}
		file.drained = now.Sub(file.detachedAt) > f.idleTimeout && now.Sub(info.ModTime()).Abs() > f.idleTimeout
		remainingFiles = append(remainingFiles, file)
		files = append(files, fileEntry{alias: file.alias, Object: source.Object{
			Name: file.Name(), Size: info.Size(), Modified: info.ModTime(), Discovered: true,
			Open: func(context.Context) (io.ReadCloser, error) { return nopCloseFile{file.File}, nil },
		}})
	}
	f.detachedFiles = remainingFiles
	return files
}

type nopCloseFile struct{ *os.File }

func (nopCloseFile) Close() error { return nil }

// keepNewestOpen keeps open the last entries of files, which is sorted by modification time.
func (f *directoryLister) keepNewestOpen(files []fileEntry, now time.Time) {
	if runtime.GOOS == "windows" { // Windows cannot rotate an open file
		return
	}
	openFiles := make(map[string]*os.File)
	for _, entry := range files[max(0, len(files)-maxOpenFiles):] {
		if entry.alias != "" || now.Sub(entry.Modified) > openFileRetention {
			continue
		}
		if file := f.openFiles[entry.Name]; file != nil {
			openFiles[entry.Name] = file
			delete(f.openFiles, entry.Name)
		} else if file, err := os.Open(entry.Name); err == nil {
			openFiles[entry.Name] = file
		}
	}
	for path, file := range f.openFiles {
		if _, err := os.Stat(path); err != nil { // it was moved or deleted during the listing
			openFiles[path] = file
		} else {
			file.Close()
		}
	}
	f.openFiles = openFiles
}

func (f *directoryLister) finish(state *watchState, _ time.Time, allFetched bool) {
	// Truncation limits the checkpoint updates to one per hour.
	if allFetched && f.hasZeekArchive() {
		state.LowerBound = maxTime(state.LowerBound, f.listingTime.Add(-archiveWindow).Truncate(time.Hour))
	}
}

func (f *directoryLister) close() {
	for _, file := range f.openFiles {
		file.Close()
	}
	for _, file := range f.detachedFiles {
		file.Close()
	}
	f.openFiles = nil
	f.detachedFiles = nil
}
