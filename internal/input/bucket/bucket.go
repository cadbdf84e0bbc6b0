// Package bucket lists and reads the objects under s3://, gs:// and azblob:// URLs.
//
// Each provider's own library resolves credentials and signs requests. S3 and Azure use their
// SDKs. Google uses its JSON API directly, because its storage SDK would add over 600,000 lines
// for two request types.
package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

// maxConcurrentListings is the number of prefixes listed in parallel.
const maxConcurrentListings = 16

// ListObjects implements [source.Options.ListBucket]. rawURL identifies an object, a directory
// or a key prefix, and its query holds the provider's parameters. The query never appears in
// errors or object names.
func ListObjects(ctx context.Context, rawURL string, options *source.Options) ([]source.Object, error) {
	objects, err := listURL(ctx, rawURL, options)
	return objects, redactError(err)
}

// RedactPaths returns paths with their secrets removed, and a [ListObjects] wrapper that maps
// each redacted path back to the original URL.
func RedactPaths(paths []string) ([]string, func(context.Context, string, *source.Options) ([]source.Object, error)) {
	redactedPaths := slices.Clone(paths)
	originalURLs := make(map[string]string)
	for i, path := range paths {
		if strings.Contains(path, "://") {
			redactedPaths[i] = StripSecrets(path)
			originalURLs[redactedPaths[i]] = path
		}
	}
	return redactedPaths, func(ctx context.Context, rawURL string, options *source.Options) ([]source.Object, error) {
		return ListObjects(ctx, cmp.Or(originalURLs[rawURL], rawURL), options)
	}
}

func listURL(ctx context.Context, rawURL string, options *source.Options) ([]source.Object, error) {
	target, err := parseLocation(rawURL)
	if err != nil {
		return nil, err
	}
	bucketStore, err := target.openStore(ctx)
	if err != nil {
		return nil, err
	}
	l := &listing{store: bucketStore, rootURL: target.scheme + "://" + target.bucket + "/", options: options}
	l.firehoseRoots = make(map[string]bool)
	if target.key == "" || strings.HasSuffix(target.key, "/") {
		return l.listRecursively(ctx, target.key)
	}
	// Reading one object needs no list permission. If access is denied, the listing below reports
	// the error.
	switch metadata, err := l.statObject(ctx, target.key); {
	case err == nil && metadata.size != 0:
		return []source.Object{l.newObject(metadata, false)}, nil
	case err != nil && !isPermanentError(err):
		return nil, err
	}
	objects, err := l.listRecursively(ctx, target.key+"/")
	if err == nil && !l.foundEntries {
		return l.listRecursively(ctx, target.key)
	}
	return objects, err
}

// listing accumulates the objects under one URL.
type listing struct {
	store   store
	rootURL string
	options *source.Options

	mu              sync.Mutex
	objects         []source.Object
	pendingPrefixes []string // prefixes not yet listed
	// deferredPrefixes holds the prefixes that are outside the period if they belong to Firehose's
	// layout, and firehoseRoots the roots that are known to have that layout.
	deferredPrefixes []string
	firehoseRoots    map[string]bool
	// foundEntries is set if any page had an entry, including ignored ones. skippedByPeriod is set
	// if a prefix was outside the period.
	foundEntries, skippedByPeriod bool
}

func (l *listing) statObject(ctx context.Context, key string) (metadata objectMetadata, err error) {
	err = retryWithBackoff(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, stallTimeout)
		defer cancel()
		body, err := l.store.getObject(ctx, key, 0)
		if err == nil {
			body.Close()
			metadata = body.objectMetadata
		}
		return err
	})
	return metadata, err
}

// listRecursively lists the objects under prefix. Directories that partially overlap the period
// are listed one level at a time, so subdirectories outside the period are never requested.
func (l *listing) listRecursively(ctx context.Context, prefix string) ([]source.Object, error) {
	for l.pendingPrefixes = []string{prefix}; len(l.pendingPrefixes) > 0; {
		currentPrefixes := l.pendingPrefixes
		l.pendingPrefixes = nil
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(maxConcurrentListings)
		for _, directory := range currentPrefixes {
			group.Go(func() error { return l.listDirectory(ctx, directory, prefix) })
		}
		if err := group.Wait(); err != nil {
			return nil, fmt.Errorf("listing objects: %w", err)
		}
		if len(l.pendingPrefixes) == 0 {
			l.resumeDeferredPrefixes()
		}
	}
	if len(l.objects) == 0 && l.skippedByPeriod {
		return nil, source.ErrOutsidePeriod
	}
	slices.SortFunc(l.objects, func(left, right source.Object) int { return cmp.Compare(left.Name, right.Name) })
	return l.objects, nil
}

// resumeDeferredPrefixes discards the deferred prefixes of Firehose layouts, and queues a batch of
// the others, which may reveal more such layouts.
func (l *listing) resumeDeferredPrefixes() {
	remaining := slices.DeleteFunc(l.deferredPrefixes, func(key string) bool {
		root, _, _ := l.options.SplitFirehosePath(key)
		l.skippedByPeriod = l.skippedByPeriod || l.firehoseRoots[root]
		return l.firehoseRoots[root]
	})
	split := max(0, len(remaining)-maxConcurrentListings)
	l.pendingPrefixes = slices.Clone(remaining[split:])
	l.deferredPrefixes = remaining[:split]
}

func (l *listing) listDirectory(ctx context.Context, directory, prefix string) error {
	delimiter := "/"
	if l.options.PeriodOverlap(directory) == source.OverlapFull {
		delimiter = ""
	}
	for token := ""; ; {
		var page listingPage
		err := retryWithBackoff(ctx, func() (err error) {
			ctx, cancel := context.WithTimeout(ctx, stallTimeout)
			defer cancel()
			page, err = l.store.listPage(ctx, directory, delimiter, token)
			return err
		})
		if err != nil {
			return err
		}
		l.addPage(page, directory, prefix)
		switch page.nextToken { // an empty page is not necessarily the last
		case "":
			return nil
		case token:
			return errors.New("the server returned the same page token twice")
		}
		token = page.nextToken
	}
}

func (l *listing) addPage(page listingPage, directory, prefix string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.foundEntries = l.foundEntries || len(page.objects)+len(page.prefixes) > 0
	prefixLength := strings.LastIndexByte(prefix, '/') + 1
	isHidden := func(key string) bool { return source.IsHidden(key[min(prefixLength, len(key)):]) }
	directoryRoot, _, isPartialDate := l.options.SplitFirehosePath(directory)
	for _, key := range page.prefixes {
		if _, _, hasDate := source.ParseDirectoryTimeRange("/" + key); hasDate && isPartialDate {
			l.firehoseRoots[directoryRoot] = true
		}
		_, firehoseOverlap, _ := l.options.SplitFirehosePath(key)
		switch {
		case isHidden(key), len(key) <= len(directory):
		case l.options.PeriodOverlap(key) == source.OverlapNone:
			l.skippedByPeriod = true
		case firehoseOverlap == source.OverlapNone:
			l.deferredPrefixes = append(l.deferredPrefixes, key)
		default:
			l.pendingPrefixes = append(l.pendingPrefixes, key)
		}
	}
	for _, metadata := range page.objects {
		if metadata.size > 0 && !isHidden(metadata.key) { // consoles and Data Lake accounts store an empty object per directory
			l.objects = append(l.objects, l.newObject(metadata, true))
		}
	}
}

func (l *listing) newObject(metadata objectMetadata, isDiscovered bool) source.Object {
	bucketStore := l.store
	return source.Object{
		Name:       l.rootURL + metadata.key,
		Size:       metadata.size,
		Modified:   metadata.modified,
		Version:    strings.Trim(metadata.version, `"`),
		Discovered: isDiscovered,
		Open: func(ctx context.Context) (io.ReadCloser, error) {
			return &objectReader{ctx: ctx, store: bucketStore, key: metadata.key}, nil
		},
	}
}

// redactError removes the URL secrets that the SDKs include in error messages.
func redactError(err error) error {
	if err == nil || source.RedactURLs(err.Error()) == err.Error() {
		return err
	}
	return errors.New(source.RedactURLs(err.Error()))
}
