package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/input/meter"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

const (
	// backoffFactor limits repeated work, such as listing a large directory or reparsing a growing
	// document, to about 10% of one CPU.
	backoffFactor = 10
	// maxBackoff limits the delay that backoffFactor adds.
	maxBackoff = time.Minute
	// A file whose size is a multiple of writeBufferSize is probably waiting for its writer's next
	// buffer flush, so it uses bufferedIdleTimeout.
	writeBufferSize     = 4 << 10
	bufferedIdleTimeout = time.Hour
	// orphanExpiryInterval is the time between calls of expireOrphans.
	orphanExpiryInterval = 10 * time.Minute
)

const waitReasonChanging = "it is still being written"

// A fileLister lists the files of a watched path or URL.
type fileLister interface {
	// list returns the files in read order. If complete is true, the state of unlisted files can be
	// deleted.
	list(ctx context.Context, state *watchState, now time.Time) (files []fileEntry, complete bool, err error)
	// finish receives the time of the newest record after the listed files have been read. If
	// allFetched is false, some files have persistent fetch errors and must be listed again.
	finish(state *watchState, newest time.Time, allFetched bool)
	close()
}

// fileEntry is one listed file.
type fileEntry struct {
	source.Object
	// alias distinguishes a moved or deleted file from the file that now has its name.
	alias string
	// atomic marks a bucket object, which is never visible partly written.
	atomic bool
	// late marks an object that appeared after its prefix had left recentListingWindow.
	late bool
}

func (i *fileEntry) versionKey() string {
	return fmt.Sprintf("%d %d %s", i.Size, i.Modified.UnixNano(), i.Version)
}

// A watcher is the feed of one path or URL.
type watcher struct {
	settings    Settings
	options     source.Options
	status      *status
	checkpoints *checkpointSet
	// index is nil without Settings.FingerprintDirectory.
	index        *fingerprintIndex
	lister       fileLister
	pollInterval time.Duration
	now          func() time.Time
	// dispatch, if set, receives the files, and the watcher does not read them.
	dispatch func(context.Context, []source.Object, []CheckpointUpdate) error

	chunkSize int
	chunk     []byte
	// pendingFiles holds the files that are still changing or unreadable.
	pendingFiles     map[string]*fileProgress
	remarks          map[string]fileRemarks
	lastOrphanExpiry time.Time
	// logPatterns holds the name patterns of the files that have been read as logs.
	logPatterns map[string]bool
}

// fileProgress is the in-memory state of a file, in addition to its stored fileState.
type fileProgress struct {
	// version is the latest version key, first observed at changedAt. wasRead and wasReadAsFinal
	// apply to that version.
	version                 string
	changedAt               time.Time
	wasRead, wasReadAsFinal bool
	size                    int64
	// notBefore is the earliest time of the next read, and meteredAt is when a capture was last
	// metered.
	notBefore, meteredAt time.Time
	err                  error
	failingSince         time.Time
	// waitReason is why part of the file is not read until it is final.
	waitReason string
	// unknownName is the name of a discovered file whose format is unknown.
	unknownName string
}

func (w *watcher) run(ctx context.Context) error {
	defer w.lister.close()
	for {
		delay, err := w.pollOnce(ctx)
		if err != nil || w.settings.Once {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(delay):
		}
	}
}

func (w *watcher) watchKey() string { return strconv.Quote(w.status.name) }

func (w *watcher) fileKey(entry *fileEntry) string {
	return w.watchKey() + strconv.Quote(entry.Name) + entry.alias
}

// restoreStartTime reuses the stored start time if Settings.Since is unchanged, and otherwise
// stores the new one.
func (w *watcher) restoreStartTime() {
	state := w.checkpoints.watches[w.watchKey()]
	if state.Since != w.settings.Since {
		state.Since = w.settings.Since
		state.Start = w.options.Since
		w.checkpoints.setWatch(w.watchKey(), state)
	} else if state.Since != "" {
		w.options.Since = state.Start
	}
}

// pollOnce lists the files and reads those that changed. It returns the delay until the next
// poll.
func (w *watcher) pollOnce(ctx context.Context) (delay time.Duration, err error) {
	w.checkpoints.Lock()
	state := w.checkpoints.watches[w.watchKey()]
	w.checkpoints.Unlock()
	startTime := time.Now()
	files, complete, err := w.lister.list(ctx, &state, w.now())
	if ctx.Err() != nil {
		return 0, nil
	}
	w.status.setError(err)
	if err != nil {
		return w.pollInterval, nil
	}
	dueFiles, listedSet := w.selectDueFiles(files, state)
	delay = max(w.pollInterval, min(backoffFactor*time.Since(startTime), maxBackoff))
	if w.dispatch != nil {
		err = w.dispatchFiles(ctx, dueFiles)
	} else {
		err = w.readAll(ctx, dueFiles)
	}
	if err != nil || ctx.Err() != nil {
		return 0, err
	}
	w.checkpoints.Lock()
	defer w.checkpoints.Unlock()
	if complete {
		w.deleteUnlistedFiles(listedSet)
	}
	if hasRetries, hasRecentRetries := w.findPendingRetries(); !hasRecentRetries {
		w.lister.finish(&state, w.status.health().NewestEventTime, !hasRetries)
		w.checkpoints.setWatch(w.watchKey(), state)
	}
	if now := w.now(); now.Sub(w.lastOrphanExpiry) >= orphanExpiryInterval {
		w.lastOrphanExpiry = now
		w.checkpoints.expireOrphans(now)
	}
	w.reportFiles()
	return delay, w.flushUpdates(ctx)
}

// flushUpdates sends the pending checkpoint updates and reports that the feed has caught up.
func (w *watcher) flushUpdates(ctx context.Context) error {
	updates := w.checkpoints.takeUpdates()
	switch {
	case w.dispatch != nil && len(updates) > 0:
		return w.dispatch(ctx, nil, updates)
	case w.dispatch == nil && (len(updates) > 0 || !w.status.caughtUp):
		return w.status.deliver(&Delivery{CheckpointUpdates: updates, CaughtUp: true})
	}
	return nil
}

// selectDueFiles returns the files that must be read, and the keys of all listed files.
func (w *watcher) selectDueFiles(files []fileEntry, state watchState) (dueFiles []fileEntry, listedSet map[string]bool) {
	w.checkpoints.Lock()
	defer w.checkpoints.Unlock()
	w.checkpoints.setWatch(w.watchKey(), state)
	now := w.now()
	listedSet = make(map[string]bool, len(files))
	for _, entry := range files {
		key := w.fileKey(&entry)
		version := entry.versionKey()
		listedSet[key] = true
		if w.checkpoints.files[key].Version == version {
			continue
		}
		progress := w.pendingFiles[key]
		if progress == nil {
			progress = &fileProgress{meteredAt: now}
			w.pendingFiles[key] = progress
		}
		if progress.version != version {
			progress.version = version
			progress.changedAt = now
			progress.wasRead = false
			progress.wasReadAsFinal = false
		}
		if progress.wasReadAsFinal || now.Before(progress.notBefore) {
			continue
		}
		if !progress.wasRead || progress.isOverdue(now) || w.isFinal(&entry, progress, now) {
			dueFiles = append(dueFiles, entry)
		}
	}
	return dueFiles, listedSet
}

// isFinal reports whether a file has stopped changing. It also checks changedAt, because the
// modification time may come from another clock.
func (w *watcher) isFinal(entry *fileEntry, progress *fileProgress, now time.Time) bool {
	idleTimeout := w.settings.FileIdleTimeout
	if w.dispatch != nil && isAzureFlowBlob(entry.Name) {
		return w.settings.Once || isAzureFlowBlobFinal(entry, progress, now)
	}
	if entry.Size > 0 && entry.Size%writeBufferSize == 0 && w.dispatch == nil {
		idleTimeout = max(idleTimeout, bufferedIdleTimeout)
	}
	return entry.atomic || w.settings.Once || now.Sub(entry.Modified) >= idleTimeout || now.Sub(progress.changedAt) >= idleTimeout
}

// isOverdue reports whether a capture that is not final must be metered anyway.
func (h *fileProgress) isOverdue(now time.Time) bool {
	return now.Sub(h.meteredAt) >= time.Duration(meter.ActiveTimeout)
}

func (w *watcher) readAll(ctx context.Context, dueFiles []fileEntry) error {
	var backlog int64
	unreadBytes := func(entry *fileEntry) int64 { return max(0, entry.Size-w.pendingFiles[w.fileKey(entry)].size) }
	for i := range dueFiles {
		backlog += unreadBytes(&dueFiles[i])
	}
	defer prefetchObjects(ctx, dueFiles)()
	for i := 0; i < len(dueFiles) && ctx.Err() == nil; i++ {
		w.status.setBacklog(backlog)
		backlog -= unreadBytes(&dueFiles[i])
		if err := w.readFile(ctx, &dueFiles[i]); err != nil {
			return err
		}
	}
	w.status.setBacklog(0)
	return nil
}

// readFile reads one file. It returns only errors that end the run.
func (w *watcher) readFile(ctx context.Context, entry *fileEntry) error {
	w.checkpoints.Lock()
	defer w.checkpoints.Unlock()
	key := w.fileKey(entry)
	now := w.now()
	progress := w.pendingFiles[key]
	attempt := &fileRead{watcher: w, ctx: ctx, isFinal: w.isFinal(entry, progress, now), isOverdue: progress.isOverdue(now)}
	if entry.Size > 0 || entry.Modified.IsZero() { // an entry that failed to list has no time, and opening it returns the error
		attempt.readObject(entry.Object)
	}
	if attempt.stopErr != nil || ctx.Err() != nil {
		return w.status.sinkError()
	}
	if attempt.isFinal || attempt.isOverdue {
		progress.meteredAt = now
	}
	if entry.late && !attempt.fetchFailed {
		w.status.countLate()
	}
	progress.wasRead = !attempt.fetchFailed
	progress.wasReadAsFinal = attempt.isFinal && !attempt.fetchFailed
	progress.size = entry.Size
	progress.notBefore = now.Add(min(backoffFactor*attempt.repeatedWork, maxBackoff) - w.pollInterval)
	progress.waitReason = attempt.waitReason
	state := fileState{CursorIDs: attempt.cursorIDs}
	ignoredReason := w.classifyReadError(entry, progress, attempt, now)
	w.updateRemarks(key, attempt.notes, ignoredReason)
	w.classifyFileName(entry, progress, attempt)
	switch {
	case attempt.fetchFailed:
		state.CursorIDs = w.checkpoints.files[key].CursorIDs
	case attempt.isFinal && progress.err == nil:
		state.Version = progress.version
		delete(w.pendingFiles, key)
	}
	w.checkpoints.setFile(key, state)
	return nil
}

// classifyReadError records the error of attempt as a file error, unless a write in progress
// explains it. It returns the reason for ignoring a file that holds no flows.
func (w *watcher) classifyReadError(
	entry *fileEntry, progress *fileProgress, attempt *fileRead, now time.Time,
) (ignoredReason string) {
	progress.err = nil
	wasDeleted := errors.Is(attempt.err, fs.ErrNotExist) && !entry.Modified.IsZero()
	isBeingWritten := !attempt.isFinal && errors.Is(attempt.err, source.ErrTruncated)
	switch {
	case isBeingWritten:
		progress.waitReason = waitReasonChanging
		fallthrough
	case attempt.err == nil, wasDeleted:
		progress.failingSince = time.Time{}
		return ""
	case errors.Is(attempt.err, source.ErrNoFlows) && entry.Discovered:
		return attempt.err.Error()
	case attempt.fetchFailed:
		progress.notBefore = now.Add(w.settings.FileIdleTimeout)
	}
	progress.failingSince = cmp.Or(progress.failingSince, now)
	if attempt.isFinal || now.Sub(progress.failingSince) >= w.settings.FileIdleTimeout {
		progress.err = attempt.err
		w.status.logWarning("a file cannot be read", attempt.err)
	} else {
		progress.waitReason = attempt.err.Error()
	}
	return ""
}

func (w *watcher) deleteUnlistedFiles(listedSet map[string]bool) {
	maps.DeleteFunc(w.pendingFiles, func(key string, _ *fileProgress) bool { return !listedSet[key] })
	maps.DeleteFunc(w.remarks, func(key string, _ fileRemarks) bool { return !listedSet[key] })
	prefix := w.watchKey()
	now := w.now()
	for key, file := range w.checkpoints.files {
		if listedSet[key] || !strings.HasPrefix(key, prefix) || now.Sub(file.DeletedAt) <= orphanTTL {
			continue
		}
		w.checkpoints.deleteFile(key)
		// A compressed copy becomes final only after its original is deleted.
		if file.ContentKey != "" && file.DeletedAt.IsZero() {
			w.checkpoints.setFile(prefix+file.ContentKey, fileState{ContentKey: file.ContentKey, DeletedAt: now.UTC()})
		}
	}
}

// findPendingRetries reports whether any file remains to be fetched, and whether any such file
// has been failing for less than fullListingInterval.
func (w *watcher) findPendingRetries() (hasRetries, hasRecentRetries bool) {
	for _, progress := range w.pendingFiles {
		if !progress.wasRead {
			hasRetries = true
			hasRecentRetries = hasRecentRetries || progress.failingSince.IsZero() ||
				w.now().Sub(progress.failingSince) < fullListingInterval
		}
	}
	return hasRetries, hasRecentRetries
}
