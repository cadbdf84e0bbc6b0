package stream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

const (
	// Each poll lists the dated prefixes within recentListingWindow of the newest record. Every
	// fullListingInterval, the listing covers fullListingWindow.
	recentListingWindow = 3 * time.Hour
	fullListingInterval = time.Hour
	fullListingWindow   = 72 * time.Hour
	// At startup and every auditInterval, an audit also lists the auditWindow before that, and reads
	// the objects that were modified since the previous audit.
	auditInterval = 24 * time.Hour
	auditWindow   = 90 * 24 * time.Hour
	// maxUploadTime is how long after its modification time an object may become visible. S3 dates a
	// multipart upload by its start.
	maxUploadTime = 24 * time.Hour

	// Up to prefetchConcurrency objects of at most maxPrefetchSize bytes are downloaded in advance.
	prefetchConcurrency = 16
	maxPrefetchSize     = 4 << 20
)

// bucketLister is the fileLister for a bucket URL.
type bucketLister struct {
	url     string
	options *source.Options
	// lastFullListing and lastAudit are the start times of the last completed listings of each kind.
	lastFullListing, lastAudit time.Time
	// current describes the listing whose files are being read.
	current bucketListing
}

// bucketListing describes one listing. An audit is also a full listing.
type bucketListing struct {
	startTime       time.Time
	isFull, isAudit bool
	// newestModified is the latest modification time of any object, by the provider's clock.
	newestModified time.Time
}

func (b *bucketLister) list(ctx context.Context, state *watchState, now time.Time) ([]fileEntry, bool, error) {
	auditOptions := *b.options
	fullOptions := *b.options
	fullOptions.Since = maxTime(fullOptions.Since, state.LowerBound)
	recentOptions := fullOptions
	if !state.LowerBound.IsZero() {
		auditOptions.Since = maxTime(auditOptions.Since, state.LowerBound.Add(-auditWindow))
	}
	if !state.NewestEventTime.IsZero() {
		recentOptions.Since = maxTime(fullOptions.Since, state.NewestEventTime.Add(-recentListingWindow))
	}
	isAuditDue := now.Sub(b.lastAudit) >= auditInterval
	isFull := isAuditDue || now.Sub(b.lastFullListing) >= fullListingInterval || recentOptions.Since.Equal(fullOptions.Since)
	isAudit := isAuditDue || isFull && fullOptions.Since.Equal(auditOptions.Since)
	b.current = bucketListing{startTime: now, isFull: isFull, isAudit: isAudit}
	options := &recentOptions
	if isAudit {
		options = &auditOptions
	} else if isFull {
		options = &fullOptions
	}
	objects, err := b.options.ListBucket(ctx, b.url, options)
	if err != nil && !errors.Is(err, source.ErrOutsidePeriod) {
		return nil, false, wrapWithName(source.RedactURLs(b.url), err)
	}
	for _, object := range objects {
		b.current.newestModified = maxTime(b.current.newestModified, object.Modified)
	}
	// Checkpoints without AuditedUntil do not say which objects before LowerBound were read.
	if isAudit && state.AuditedUntil.IsZero() && !state.LowerBound.IsZero() {
		state.AuditedUntil = b.current.newestModified
	}
	files := make([]fileEntry, 0, len(objects))
	for _, object := range objects {
		directory := path.Dir(object.Name) + "/"
		isLate := isFull && recentOptions.PeriodOverlap(directory) == source.OverlapNone
		if !isLate || object.Modified.After(state.AuditedUntil) || fullOptions.PeriodOverlap(directory) != source.OverlapNone {
			files = append(files, fileEntry{Object: object, atomic: true, late: isLate})
		}
	}
	// Sort by time, because name order would put one account's entire history before the next
	// account's.
	slices.SortStableFunc(files, func(left, right fileEntry) int { return left.Modified.Compare(right.Modified) })
	// Only an audit may delete file states, since the next audit needs those of recent objects.
	return files, isAudit, nil
}

func (b *bucketLister) finish(state *watchState, newestTime time.Time, allFetched bool) {
	listing := b.current
	if listing.isAudit {
		b.lastAudit = listing.startTime
	}
	if listing.isFull {
		b.lastFullListing = listing.startTime
	}
	if allFetched && listing.isAudit && !listing.newestModified.IsZero() {
		state.AuditedUntil = maxTime(state.AuditedUntil, listing.newestModified.Add(-maxUploadTime))
	}
	// LowerBound advances only on times known before a full listing, so every object after it is
	// listed.
	if allFetched && listing.isFull && !state.NewestEventTime.IsZero() {
		state.LowerBound = maxTime(state.LowerBound, state.NewestEventTime.Add(-fullListingWindow))
	}
	state.NewestEventTime = maxTime(state.NewestEventTime, newestTime)
}

func (b *bucketLister) close() {}

func maxTime(first, second time.Time) time.Time {
	if second.After(first) {
		return second
	}
	return first
}

// prefetchObjects hides download latency. It wraps the Open function of each small object so
// that opening one starts the downloads of the next few. The objects must be opened in order.
// stop cancels the downloads in progress.
func prefetchObjects(ctx context.Context, files []fileEntry) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var downloads sync.WaitGroup
	var fetches []func() ([]byte, error)
	startedCount := 0
	for i := range files {
		if !files[i].atomic || files[i].Size <= 0 || files[i].Size > maxPrefetchSize {
			continue
		}
		open := files[i].Open
		fetchIndex := len(fetches)
		fetches = append(fetches, sync.OnceValues(func() ([]byte, error) { return downloadObject(ctx, open) }))
		files[i].Open = func(context.Context) (io.ReadCloser, error) {
			for ; startedCount < min(fetchIndex+prefetchConcurrency, len(fetches)); startedCount++ {
				fetch := fetches[startedCount]
				downloads.Go(func() { _, _ = fetch() }) // the object's own Open call returns the result
			}
			content, err := fetches[fetchIndex]()
			fetches[fetchIndex] = nil
			return io.NopCloser(bytes.NewReader(content)), err
		}
	}
	return func() {
		cancel()
		downloads.Wait()
	}
}

func downloadObject(ctx context.Context, open func(context.Context) (io.ReadCloser, error)) ([]byte, error) {
	body, err := open(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}
