package analysis

import (
	"cmp"
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// archive merges the stored digests of a window on demand. It caches nothing,
// which keeps memory use independent of the number of windows.
type archive struct {
	reader store.Reader
	names  *flow.Names
}

// decodeBlobs returns the result of decode for each of blobs, which hold one digest each.
func decodeBlobs[T any](ctx context.Context, blobs []store.Blob, decode func(digest.Stored) (T, error)) ([]T, error) {
	results := make([]T, len(blobs))
	decodeErrors := make([]error, len(blobs))
	err := parallel.For(ctx, len(blobs), func(_, i int) {
		stored, err := digest.ParseStored(blobs[i].Data)
		if err == nil {
			results[i], err = decode(stored)
		}
		if err != nil {
			decodeErrors[i] = newCorruptBlobError(blobs[i], err)
		}
	})
	return results, cmp.Or(err, cmp.Or(decodeErrors...))
}

// decodeDigests is decodeBlobs for all digests of window.
func (a archive) decodeDigests[T any](ctx context.Context, window flow.Window, decode func(digest.Stored) (T, error)) ([]T, error) {
	blobs, err := a.reader.ListDigests(ctx, window)
	if err != nil {
		return nil, err
	}
	return decodeBlobs(ctx, blobs, decode)
}

// Summary implements [pipeline.Archive].
func (a archive) Summary(ctx context.Context, window flow.Window) (*summary.Summary, error) {
	summaries, err := a.decodeDigests(ctx, window, func(stored digest.Stored) (*summary.Summary, error) { return stored.DecodeSummary(a.names) })
	if err != nil || len(summaries) == 0 {
		return summary.New(window, summary.DefaultCapacity), err
	}
	for _, other := range summaries[1:] {
		summaries[0].Merge(other)
	}
	return summaries[0], nil
}

// Digest implements [pipeline.Archive].
func (a archive) Digest(ctx context.Context, window flow.Window) (*digest.Digest, error) {
	blobs, err := a.reader.ListDigests(ctx, window)
	if err != nil {
		return nil, err
	}
	if len(blobs) != 1 {
		return a.mergeDigests(ctx, window, blobs)
	}
	digests, err := decodeBlobs(ctx, blobs, func(stored digest.Stored) (*digest.Digest, error) { return stored.DecodeWithoutEdges(a.names) })
	return digests[0], err
}

// loadCompleteDigest is [archive.Digest] with the edges and lookups.
func (a archive) loadCompleteDigest(ctx context.Context, window flow.Window) (*digest.Digest, error) {
	blobs, err := a.reader.ListDigests(ctx, window)
	if err != nil {
		return nil, err
	}
	return a.mergeDigests(ctx, window, blobs)
}

func (a archive) mergeDigests(ctx context.Context, window flow.Window, blobs []store.Blob) (*digest.Digest, error) {
	digests, err := decodeBlobs(ctx, blobs, func(stored digest.Stored) (*digest.Digest, error) { return stored.Decode(a.names) })
	if err != nil || len(digests) == 0 {
		return digest.New(window), err
	}
	digests[0].Merge(digests[1:]...)
	return digests[0], nil
}

func (a archive) encodeDigest(d *digest.Digest) ([]byte, error) {
	envelope := digest.Envelope{Digests: []*digest.Digest{d}}
	return envelope.Encode(a.names)
}

// encodeMergedDigests returns the encoded merge of blobs.
func (a archive) encodeMergedDigests(ctx context.Context, window flow.Window, blobs []store.Blob) ([]byte, error) {
	mergedDigest, err := a.mergeDigests(ctx, window, blobs)
	if err != nil {
		return nil, err
	}
	return a.encodeDigest(mergedDigest)
}

// newCorruptBlobError describes a blob that failed to decode with err.
func newCorruptBlobError(blob store.Blob, err error) error {
	return &store.CorruptError{Block: blob.Block, Err: err}
}

// CompactDigests merges the digests of window that will not be replaced soon, so that detection
// passes do not merge them again.
func (a *Analyzer) CompactDigests(ctx context.Context, window flow.Window) error {
	finalCount, err := a.store.CountFinalDigests(ctx, window)
	if err != nil {
		return err
	}
	if finalCount > 1 {
		if err := a.compactFinalDigests(ctx, window); err != nil {
			return err
		}
	}
	return a.compactParts(ctx, window)
}

func (a *Analyzer) compactFinalDigests(ctx context.Context, window flow.Window) error {
	blobs, err := a.store.ListDigests(ctx, window)
	if err != nil {
		return err
	}
	blobs = slices.DeleteFunc(blobs, func(blob store.Blob) bool { return blob.IsProvisional })
	data, err := a.archive.encodeMergedDigests(ctx, window, blobs)
	if err != nil {
		return err
	}
	return a.store.Update(ctx, func(tx *store.Tx) error {
		tx.CompactDigests(window, blobs[len(blobs)-1].ID, data)
		return nil
	})
}

// minCompactedParts is the number of parts whose merging, in every pass, costs about as much as compacting them.
const minCompactedParts = 3

// compactParts merges the provisional digests of window, except the last and those that a rebuild is replacing.
func (a *Analyzer) compactParts(ctx context.Context, window flow.Window) error {
	parts, err := a.listMutableParts(ctx, window)
	if err != nil || len(parts) <= minCompactedParts {
		return err
	}
	parts = parts[:len(parts)-1]
	blobs, err := a.store.ListDigests(ctx, window)
	if err != nil {
		return err
	}
	blobs = slices.DeleteFunc(blobs, func(blob store.Blob) bool {
		return !slices.ContainsFunc(parts, func(part store.DigestPart) bool { return part.ID == blob.ID })
	})
	data, err := a.archive.encodeMergedDigests(ctx, window, blobs)
	if err != nil {
		return err
	}
	records := store.RecordRange{After: parts[0].Records.After, Last: parts[len(parts)-1].Records.Last}
	return a.store.Update(ctx, func(tx *store.Tx) error { return tx.ReplaceDigestParts(window, parts, records, data) })
}
