package stream

import (
	"errors"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

// classifyFileName records whether attempt read entry as a log, or found its format unknown.
func (w *watcher) classifyFileName(entry *fileEntry, progress *fileProgress, attempt *fileRead) {
	progress.unknownName = ""
	switch {
	case errors.Is(attempt.err, source.ErrUnknownFormat) && entry.Discovered:
		progress.unknownName = entry.Name
	case attempt.err == nil && len(attempt.cursorIDs) > 0:
		if w.logPatterns == nil || len(w.logPatterns) == maxLogPatterns {
			w.logPatterns = make(map[string]bool)
		}
		w.logPatterns[source.GetNamePattern(entry.Name)] = true
	}
}

// maxLogPatterns bounds watcher.logPatterns, which is cleared when it is full.
const maxLogPatterns = 1024

// isOtherFile reports whether a file of unknown format lies beside known logs and is not named like
// them. As in a scan, such a file gets a note instead of an error. The caller holds the lock of
// w.checkpoints.
func (w *watcher) isOtherFile(progress *fileProgress) bool {
	return progress.unknownName != "" && len(w.checkpoints.cursors) > 0 && !w.logPatterns[source.GetNamePattern(progress.unknownName)]
}
