package stream

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

const (
	maxFileStatuses = 100
	// A file degrades health if at least one record in degradingDamageRatio is malformed. A healthy
	// log has the occasional torn line.
	degradingDamageRatio = 100
)

// fileStateOrder lists the most severe state first.
var fileStateOrder = []FileState{FileUnreadable, FileDamaged, FileWaiting, FileIgnored}

// fileRemarks holds the messages about a file that last until it is deleted.
type fileRemarks struct {
	notes []string
	// ignoredReason is set for a file that holds no flows.
	ignoredReason string
}

// fileReport is the part of a feed's health that describes its current files.
type fileReport struct {
	statuses []FileStatus
	notes    []string
	// damagedNames lists the files whose damage degrades health.
	damagedNames []string
}

// reportFiles replaces the health of the files. The caller holds the checkpoints' lock.
func (w *watcher) reportFiles() {
	var report fileReport
	var fileErrors []string
	for key, progress := range w.pendingFiles {
		switch {
		case progress.err != nil && w.isOtherFile(progress):
			report.addStatus(w.parseFileName(key), FileIgnored, progress.err.Error())
			report.notes = append(report.notes, "Not read: "+progress.err.Error()+".")
		case progress.err != nil:
			fileErrors = append(fileErrors, progress.err.Error())
			report.addStatus(w.parseFileName(key), FileUnreadable, progress.err.Error())
		case progress.waitReason != "":
			report.addStatus(w.parseFileName(key), FileWaiting, progress.waitReason)
		}
	}
	for key, remarks := range w.remarks {
		report.notes = append(report.notes, remarks.notes...)
		if remarks.ignoredReason != "" {
			report.addStatus(w.parseFileName(key), FileIgnored, remarks.ignoredReason)
			report.notes = append(report.notes, "Not read: "+remarks.ignoredReason+".")
		}
	}
	w.addDamagedFiles(&report)
	slices.SortFunc(report.statuses, func(left, right FileStatus) int {
		return cmp.Or(cmp.Compare(slices.Index(fileStateOrder, left.State), slices.Index(fileStateOrder, right.State)),
			cmp.Compare(left.Name, right.Name))
	})
	slices.Sort(report.notes)
	slices.Sort(report.damagedNames)
	report.notes = slices.Compact(report.notes)
	w.status.setFileErrors(fileErrors)
	w.status.setFileReport(report)
}

func (w *watcher) addDamagedFiles(report *fileReport) {
	prefix := w.watchKey()
	for key, file := range w.checkpoints.files {
		var total damage
		var recordCount uint64
		for _, id := range file.CursorIDs {
			if storedCursor := w.checkpoints.cursors[id]; storedCursor != nil {
				total.MalformedCount += storedCursor.Damage.MalformedCount
				total.FirstExample = cmp.Or(total.FirstExample, storedCursor.Damage.FirstExample)
				recordCount += storedCursor.RecordCount + storedCursor.Damage.MalformedCount
			}
		}
		// The key of a deleted file that is still open ends in its alias.
		if total.MalformedCount == 0 || !strings.HasPrefix(key, prefix) || !strings.HasSuffix(key, `"`) {
			continue
		}
		detail := fmt.Sprintf("%d of %d records are malformed", total.MalformedCount, recordCount)
		if total.FirstExample != "" {
			detail += ", the first at " + total.FirstExample
		}
		name := w.parseFileName(key)
		report.addStatus(name, FileDamaged, detail)
		if total.MalformedCount*degradingDamageRatio >= recordCount {
			report.damagedNames = append(report.damagedNames, name)
		}
	}
}

func (r *fileReport) addStatus(name string, state FileState, detail string) {
	r.statuses = append(r.statuses, FileStatus{name, state, strings.TrimPrefix(detail, name+": ")})
}

// parseFileName returns the file name in a result of fileKey.
func (w *watcher) parseFileName(key string) string {
	quotedText, _ := strconv.QuotedPrefix(strings.TrimPrefix(key, w.watchKey()))
	name, _ := strconv.Unquote(quotedText)
	return name
}

// updateRemarks stores the notes of one read of a file, in addition to its earlier ones.
func (w *watcher) updateRemarks(key string, notes []string, ignoredReason string) {
	mergedCounts := source.RecordCounts{Notes: w.remarks[key].notes}
	for _, note := range notes {
		if note != source.NoteNoRecords { // true of every newly created log
			mergedCounts.AddNote(note)
		}
	}
	if len(mergedCounts.Notes) == 0 && ignoredReason == "" {
		delete(w.remarks, key)
	} else {
		w.remarks[key] = fileRemarks{mergedCounts.Notes, ignoredReason}
	}
}
