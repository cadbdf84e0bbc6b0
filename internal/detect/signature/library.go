package signature

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Library holds the current [Set] of a long-running process: that of its local files, and of the
// shared files that it stores or receives. The zero value is empty. It is safe for concurrent use.
type Library struct {
	mu            sync.Mutex
	local, shared []File
	current       atomic.Pointer[Set]
}

// Current returns the set in use, or nil. l may be nil.
func (l *Library) Current() *Set {
	if l == nil {
		return nil
	}
	return l.current.Load()
}

// SetLocal replaces the local files. After an error, nothing has changed.
func (l *Library) SetLocal(files []File, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.replaceFiles(files, l.shared, now)
}

// SetShared replaces the shared files. After an error, nothing has changed.
func (l *Library) SetShared(files []File, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.replaceFiles(l.local, files, now)
}

func (l *Library) replaceFiles(local, sharedFiles []File, now time.Time) error {
	if slices.EqualFunc(local, l.local, isSameFile) && slices.EqualFunc(sharedFiles, l.shared, isSameFile) {
		return nil
	}
	set, err := Compile(slices.Concat(local, sharedFiles), now)
	if err != nil {
		return err
	}
	l.local = local
	l.shared = sharedFiles
	l.current.Store(set)
	return nil
}

func isSameFile(a, b File) bool { return a.HasSameName(b) && bytes.Equal(a.Text, b.Text) }
