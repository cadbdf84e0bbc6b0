package stream

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// azureIdleTimeout is how long after its hour, and after its last change, an Azure flow log
// blob is final. Azure appends to the blob about once a minute, with a delay of a few minutes.
const azureIdleTimeout = 15 * time.Minute

// dispatchFiles dispatches each file once, when it is final, unless it is a copy of a dispatched
// file.
func (w *watcher) dispatchFiles(ctx context.Context, dueFiles []fileEntry) error {
	w.checkpoints.Lock()
	defer w.checkpoints.Unlock()
	if len(dueFiles) == 0 {
		return nil
	}
	dispatchedContents := make(map[string]bool)
	for _, file := range w.checkpoints.files {
		dispatchedContents[file.ContentKey] = true
	}
	var objects []source.Object
	for _, entry := range dueFiles {
		key := w.fileKey(&entry)
		switch progress := w.pendingFiles[key]; {
		case entry.alias != "", entry.Size == 0 && !entry.Modified.IsZero():
		case !w.isFinal(&entry, progress, w.now()):
			progress.waitReason = waitReasonChanging
		case w.checkpoints.files[key].Version != "":
			progress.wasRead = true
			progress.wasReadAsFinal = true
			progress.err = fmt.Errorf("%s: the file changed after dispatch to a sensor; the change was not read", entry.Name)
		default:
			contentKey := computeContentKey(ctx, &entry)
			if contentKey == "" || !dispatchedContents[contentKey] {
				objects = append(objects, entry.Object)
			}
			dispatchedContents[contentKey] = true
			w.checkpoints.setFile(key, fileState{Version: progress.version, ContentKey: contentKey})
			delete(w.pendingFiles, key)
		}
	}
	if len(objects) == 0 {
		return nil
	}
	slices.SortFunc(objects, func(left, right source.Object) int { return cmp.Compare(left.Name, right.Name) })
	return w.dispatch(ctx, objects, w.checkpoints.takeUpdates())
}

// computeContentKey returns a key that copies of a file share, or "" if that needs a download. A
// read error also returns "", and is reported by the sensor that gets the file.
func computeContentKey(ctx context.Context, entry *fileEntry) string {
	if strings.HasPrefix(entry.Name, "s3://") && entry.Version != "" { // only S3 derives its ETag from the content
		return fmt.Sprint(entry.Size, " ", entry.Version)
	}
	if entry.atomic {
		return ""
	}
	hasher := &contentHasher{hash: xxh3.New()}
	options := source.Options{Formats: []source.Format{hasher}, Names: new(flow.Names)}
	results, err := source.ReadObjects(ctx, []source.Object{entry.Object}, options, nil)
	if err != nil || slices.ContainsFunc(results, func(result source.ReadResult) bool { return result.Err != nil }) {
		return ""
	}
	return fmt.Sprintf("%x", hasher.hash.Sum128().Bytes())
}

// contentHasher is a [source.Format] that hashes the decompressed contents of a file.
type contentHasher struct{ hash *xxh3.Hasher }

func (*contentHasher) Name() string                         { return "content" }
func (*contentHasher) CanRead([]byte, *source.Options) bool { return true }

func (h *contentHasher) Read(_ context.Context, input *source.Input) error {
	_, err := io.Copy(h.hash, input)
	return err
}

func isAzureFlowBlob(name string) bool { return filepath.Base(name) == "PT1H.json" }

// isAzureFlowBlobFinal reports whether a blob, which grows throughout the hour in its path, is
// complete. Each of its versions is valid JSON, and an idle interface may append nothing for most
// of the hour.
func isAzureFlowBlobFinal(entry *fileEntry, progress *fileProgress, now time.Time) bool {
	idleTime := max(now.Sub(entry.Modified), now.Sub(progress.changedAt))
	_, hourEnd, hasDate := source.ParseDirectoryTimeRange("/" + filepath.ToSlash(entry.Name))
	if !hasDate {
		return idleTime >= time.Hour+azureIdleTimeout
	}
	return idleTime >= azureIdleTimeout && now.Sub(hourEnd) >= azureIdleTimeout
}
