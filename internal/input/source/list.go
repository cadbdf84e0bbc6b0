package source

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Object is a readable file, local or remote.
type Object struct {
	Name string
	// Size is the stored size in bytes, or negative if unknown.
	Size int64
	// Modified is the modification time, if known. Version is set for bucket objects, and changes
	// whenever the content does.
	Modified time.Time
	Version  string
	Open     func(ctx context.Context) (io.ReadCloser, error)
	// Discovered marks an object found by listing a directory or prefix, rather than named
	// explicitly.
	Discovered bool
}

// ListObjects expands paths to objects, without duplicates and in a stable order. A path that
// cannot be listed yields an object whose Open returns the error.
func ListObjects(ctx context.Context, paths []string, options *Options) []Object {
	collector := lister{options: options, seenPaths: make(map[string]bool)}
	var outsidePeriodPath string
	for _, path := range paths {
		previousVisitedCount := collector.visitedCount
		previousOutsideCount := collector.outsidePeriodCount
		err := collector.listPath(ctx, path)
		switch {
		case errors.Is(err, ErrOutsidePeriod),
			err == nil && collector.visitedCount == previousVisitedCount && collector.outsidePeriodCount > previousOutsideCount:
			outsidePeriodPath = path
		case err != nil:
			collector.addFailure(RedactURLs(path), err)
		case collector.visitedCount == previousVisitedCount:
			collector.addFailure(RedactURLs(path), errors.New("no files found"))
		}
	}
	if len(collector.objects) == 0 && outsidePeriodPath != "" {
		collector.addFailure(RedactURLs(outsidePeriodPath), ErrOutsidePeriod)
	}
	return collector.objects
}

type lister struct {
	options *Options
	objects []Object
	// seenPaths holds the resolved paths of files and directories, so that a symlink such as Zeek's
	// "current" creates no duplicates. visitedCount includes duplicates.
	seenPaths    map[string]bool
	visitedCount int
	// outsidePeriodCount counts the directories dated outside the period.
	outsidePeriodCount int
}

func (l *lister) addObject(resolvedPath string, object Object) {
	l.visitedCount++
	if !l.seenPaths[resolvedPath] {
		l.seenPaths[resolvedPath] = true
		l.objects = append(l.objects, object)
	}
}

func (l *lister) addFailure(name string, err error) {
	l.visitedCount++
	l.objects = append(l.objects, Object{Name: name, Open: func(context.Context) (io.ReadCloser, error) { return nil, err }})
}

func (l *lister) listPath(ctx context.Context, path string) error {
	options := l.options
	switch {
	case path == "-" && options.Stdin == nil:
		return errors.New("standard input is not supported by this command")
	case path == "-":
		open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(options.Stdin), nil }
		l.addObject(path, Object{Name: path, Size: -1, Open: open})
	case strings.Contains(path, "://") && options.ListBucket == nil:
		return errors.New("URLs are not supported by this command")
	case strings.Contains(path, "://"):
		objects, err := options.ListBucket(ctx, path, options)
		for _, object := range objects {
			l.addObject(object.Name, object)
		}
		return err
	default:
		l.walkPath(ctx, path, ResolvePath(path), false)
	}
	return nil
}

// walkPath adds a file, or a directory's files recursively in name order.
func (l *lister) walkPath(ctx context.Context, path, resolvedPath string, isDiscovered bool) {
	open := func(context.Context) (io.ReadCloser, error) { return os.Open(path) }
	info, err := os.Stat(path)
	switch {
	case err != nil:
		l.addFailure(path, err)
	case info.Mode().IsRegular():
		l.addObject(resolvedPath, Object{Name: path, Size: info.Size(), Modified: info.ModTime(), Open: open, Discovered: isDiscovered})
	case !info.IsDir() && !isDiscovered: // a pipe is read only if named explicitly, because it may block
		l.addObject(resolvedPath, Object{Name: path, Size: -1, Open: open})
	case l.seenPaths[resolvedPath]:
		l.visitedCount++
	case isDiscovered && info.IsDir() && l.options.PeriodOverlap(filepath.ToSlash(resolvedPath)+"/") == OverlapNone:
		l.outsidePeriodCount++
	case info.IsDir() && ctx.Err() == nil:
		l.seenPaths[resolvedPath] = true
		entries, err := os.ReadDir(path)
		if err != nil {
			l.addFailure(path, err)
		}
		for _, entry := range entries {
			child := filepath.Join(path, entry.Name())
			resolvedChild := filepath.Join(resolvedPath, entry.Name())
			if entry.Type() == os.ModeSymlink {
				resolvedChild = ResolvePath(child)
			}
			if !IsHidden(entry.Name()) {
				l.walkPath(ctx, child, resolvedChild, true)
			}
		}
	}
}

// ResolvePath returns path as an absolute path with symlinks resolved, skipping any step that
// fails.
func ResolvePath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// ignoredFileNames are metadata files created by operating systems, Spark and CloudWatch
// exports.
var ignoredFileNames = []string{"__MACOSX", "Thumbs.db", "_SUCCESS", "aws-logs-write-test"}

// IsHidden reports whether a slash-separated name within a directory, archive or bucket should
// be ignored.
func IsHidden(name string) bool {
	for element := range strings.SplitSeq(name, "/") {
		if element != "." && element != ".." && strings.HasPrefix(element, ".") || slices.Contains(ignoredFileNames, element) {
			return true
		}
	}
	return false
}
