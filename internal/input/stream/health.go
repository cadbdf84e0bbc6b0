package stream

import "time"

// Kind is the type of a feed.
type Kind string

// The kinds of feed.
const (
	KindFiles     Kind = "files"
	KindBucket    Kind = "bucket"
	KindNetflow   Kind = "netflow"
	KindInterface Kind = "interface"
)

// Health is the state of one feed. Its counters start at zero with the process.
type Health struct {
	// Name is the path, URL, address or interface as configured, without secrets.
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Address is the bound address of a KindNetflow feed.
	Address string `json:"address,omitempty"`

	// RecordCount counts delivered records, and SkippedCounts unused records by reason.
	RecordCount   uint64            `json:"records"`
	SkippedCounts map[string]uint64 `json:"skipped,omitempty"`
	// DroppedCount counts the datagrams or packets lost to overload, in the kernel or in this process.
	DroppedCount uint64 `json:"dropped"`
	// LateCount counts the objects that were found and read hours after the date of their prefix.
	LateCount uint64 `json:"late,omitempty"`

	// LastRecordTime is the time of the last delivery with records. NewestEventTime is the latest end time of any
	// record, excluding times in the future.
	LastRecordTime  time.Time `json:"last_record,omitzero"`
	NewestEventTime time.Time `json:"newest,omitzero"`
	// Lag is the age of the newest record of the last delivery, at delivery time.
	Lag time.Duration `json:"lag_ns"`
	// BacklogBytes is the number of listed bytes not yet read.
	BacklogBytes int64 `json:"backlog_bytes"`
	// Stale reports that no record has arrived within Settings.StaleTimeout.
	Stale bool `json:"silent"`

	// Error is the reason that the entire feed is currently unreadable. The feed keeps retrying.
	Error string `json:"error,omitempty"`
	// FileErrors holds the errors of the first few unreadable files, and FileErrorCount is their total
	// number.
	FileErrors     []string `json:"problems,omitempty"`
	FileErrorCount int      `json:"problem_count,omitempty"`
	// Notes holds messages for the user, such as coverage warnings.
	Notes []string `json:"notes,omitempty"`
	// Files has one entry for each of the first files that are not completely used, most severe
	// first. OmittedFileCount counts the others.
	Files            []FileStatus `json:"files,omitempty"`
	OmittedFileCount int          `json:"omitted_files,omitempty"`
	// Gaps lists the recently found periods without records.
	Gaps []Gap `json:"gaps,omitempty"`
	// CoverageProblems has one phrase, whose subject is the feed, for each current loss of records:
	// drops, gaps and damaged files.
	CoverageProblems []string `json:"coverage_problems,omitempty"`
}

// FileStatus explains why a file is not completely used.
type FileStatus struct {
	Name   string    `json:"name"`
	State  FileState `json:"state"`
	Detail string    `json:"detail"`
}

// FileState classifies a FileStatus.
type FileState string

// The states of a file.
const (
	// FileUnreadable is a file with an I/O error, or in an unknown format.
	FileUnreadable FileState = "unreadable"
	// FileDamaged is a file with malformed records. Its other records are used.
	FileDamaged FileState = "damaged"
	// FileWaiting is a file whose remainder is read when it is complete.
	FileWaiting FileState = "waiting"
	// FileIgnored is a valid log that holds no flows.
	FileIgnored FileState = "ignored"
)

// Gap is a period of event time in which a busy feed has no records.
type Gap struct {
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	FoundAt time.Time `json:"found"`
}
