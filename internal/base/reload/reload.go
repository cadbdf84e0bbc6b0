// Package reload detects changes to configuration files, and loads them again.
package reload

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

// debounceTime is how long a file must be unmodified before it is loaded, so
// that a partly written version is not.
const debounceTime = 2 * time.Second

// Watcher polls a set of files. Err may be called concurrently with Poll.
type Watcher struct {
	paths []string
	load  func() error
	// versions has the metadata of each path at the last load, or nil if it was missing.
	versions  []os.FileInfo
	lastError atomic.Pointer[error]
}

// NewWatcher returns a watcher that calls load after any of paths has changed.
// load must replace the value in use only if it succeeds. Create the watcher
// before the first load, so that it misses no change.
func NewWatcher(paths []string, load func() error) *Watcher {
	return &Watcher{paths: paths, load: load, versions: statFiles(paths)}
}

// Poll calls load if a file has changed or could not be read for lack of
// permission. If hasChanged is set, err is the result for a new version.
func (w *Watcher) Poll() (hasChanged bool, err error) {
	versions := statFiles(w.paths)
	isModified := !slices.EqualFunc(versions, w.versions, isSameVersion)
	isUnreadable := errors.Is(w.Err(), fs.ErrPermission)
	if !isModified && !isUnreadable || slices.ContainsFunc(versions, isBeingWritten) {
		return false, nil
	}
	w.versions = versions
	err = w.load()
	w.lastError.Store(&err)
	return isModified || err == nil, err
}

// Paths returns the watched paths.
func (w *Watcher) Paths() []string { return w.paths }

// Err returns the error of the last load, or nil.
func (w *Watcher) Err() error {
	if err := w.lastError.Load(); err != nil {
		return *err
	}
	return nil
}

// statFiles follows symbolic links, which is how Kubernetes replaces a mounted ConfigMap. A
// pipe, such as a shell's process substitution, cannot be read again, and counts as missing.
func statFiles(paths []string) []os.FileInfo {
	versions := make([]os.FileInfo, len(paths))
	for i, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			versions[i] = info
		}
	}
	return versions
}

func isSameVersion(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

func isBeingWritten(info os.FileInfo) bool {
	return info != nil && time.Since(info.ModTime()).Abs() < debounceTime
}
