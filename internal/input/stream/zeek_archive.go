package stream

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// archiveWindow is how long an archived log stays listed. Its checkpoints expire after that.
const archiveWindow = 48 * time.Hour

// findZeekArchive returns the directory to which ZeekControl archives the logs of path, if path
// is Zeek's "current" directory or a log in it. logType is that log's type, such as "conn".
func findZeekArchive(path string) (directory, logType string) {
	path = filepath.Clean(path)
	if filepath.Base(path) == "current" {
		return filepath.Dir(path), ""
	}
	if parent := filepath.Dir(path); filepath.Base(parent) == "current" {
		return filepath.Dir(parent), parseLogType(filepath.Base(path))
	}
	return "", ""
}

func parseLogType(fileName string) string {
	logType, _, _ := strings.Cut(fileName, ".")
	return logType
}

// findArchivedLogs returns the archived logs, such as 2026-01-05/conn.09:00:00-10:00:00.log.gz,
// that were not modified before since.
func (f *directoryLister) findArchivedLogs(since time.Time) (paths []string) {
	root, logType := findZeekArchive(f.path)
	logTypes := []string{logType}
	if logType == "" {
		// The archive also holds reports that are not logs, such as conn-summary.
		logTypes = []string{"conn"}
		currentLogs, _ := os.ReadDir(f.path)
		for _, entry := range currentLogs {
			logTypes = append(logTypes, parseLogType(entry.Name()))
		}
	}
	isRecent := func(entry os.DirEntry) bool {
		info, err := entry.Info()
		return err == nil && !info.ModTime().Before(since)
	}
	days, _ := os.ReadDir(root) // logs that are not found appear as a gap in coverage
	for _, day := range days {
		if _, err := time.Parse(time.DateOnly, day.Name()); err != nil || !isRecent(day) {
			continue
		}
		entries, _ := os.ReadDir(filepath.Join(root, day.Name()))
		for _, entry := range entries {
			if entry.Type().IsRegular() && slices.Contains(logTypes, parseLogType(entry.Name())) && isRecent(entry) {
				paths = append(paths, filepath.Join(root, day.Name(), entry.Name()))
			}
		}
	}
	return paths
}

func (f *directoryLister) hasZeekArchive() bool {
	root, _ := findZeekArchive(f.path)
	return root != ""
}
