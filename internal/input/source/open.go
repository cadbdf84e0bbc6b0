package source

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxNestingDepth allows gzip files in a compressed tar archive in a zip archive.
const maxNestingDepth = 4

// maxZstdWindow is the default window size of `zstd --long`.
const maxZstdWindow = 1 << 27

// opener decompresses and extracts one object, and parses its contents.
type opener struct {
	options *Options
	queue   *queue
	// expandedBytes counts the decompressed bytes across all layers.
	expandedBytes int64
}

func (q *queue) produceEntries(ctx context.Context, options *Options) {
	defer close(q.entries)
	objectOpener := &opener{options: options, queue: q}
	storedReader, err := q.object.Open(ctx)
	if err != nil {
		objectOpener.reportFailure(ctx, q.object.Name, err)
		return
	}
	defer storedReader.Close()
	source := newStoredStream(storedReader, q)
	defer source.close()
	objectOpener.openStream(ctx, q.object.Name, source, 0)
}

// openStream produces one ReadResult for the stream, or one for each file that it contains.
func (o *opener) openStream(ctx context.Context, name string, outerStream *stream, depth int) {
	outerStream.skipLeadingNULs()
	unwrap := selectUnwrapper(outerStream.peek(512))
	if unwrap == nil {
		input := &Input{Name: name, Options: o.options, Output: new(Output), stream: outerStream, queue: o.queue}
		o.endInput(ctx, input, o.parseInput(ctx, input))
		return
	}
	err := fmt.Errorf("more than %d nested layers of compression or archives; extract the file first", maxNestingDepth)
	if depth < maxNestingDepth {
		err = unwrap(outerStream, func(member string, content io.Reader) bool {
			innerStream := newStream(&expansionLimiter{content, o})
			defer innerStream.close()
			o.openStream(ctx, name+member, innerStream, depth+1)
			return ctx.Err() == nil && o.checkExpansion() == nil
		})
	}
	if err != nil {
		o.reportFailure(ctx, name, err)
	}
}

// An unwrapper yields each member of a compressed stream or archive, with the suffix to append
// to its name.
type unwrapper func(outerStream *stream, yield func(member string, content io.Reader) bool) error

func selectUnwrapper(head []byte) unwrapper {
	hasMagic := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case hasMagic("\x1f\x8b"):
		return unwrapGzip
	case hasMagic("\x28\xb5\x2f\xfd"), hasMagic("\x50\x2a\x4d\x18"): // pzstd output starts with a skippable frame
		return unwrapZstd
	case hasMagic("BZh") && len(head) > 10 && string(head[4:10]) == "1AY&SY":
		return unwrapBzip2
	case hasMagic("PK\x03\x04"):
		return unwrapZip
	case len(head) > 263 && (string(head[257:263]) == "ustar\x00" || string(head[257:264]) == "ustar  "):
		return unwrapTar
	}
	return nil
}

func unwrapGzip(outerStream *stream, yield func(string, io.Reader) bool) error {
	content, err := gzip.NewReader(outerStream.Reader)
	if err == nil {
		yield("", content)
	}
	return err
}

func unwrapZstd(outerStream *stream, yield func(string, io.Reader) bool) error {
	content, err := zstd.NewReader(outerStream.Reader, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	if err == nil {
		defer content.Close()
		yield("", content)
	}
	return err
}

func unwrapBzip2(outerStream *stream, yield func(string, io.Reader) bool) error {
	yield("", bzip2.NewReader(outerStream.Reader))
	return nil
}

var errEmptyArchive = errors.New("the archive contains no files")

func unwrapZip(outerStream *stream, yield func(string, io.Reader) bool) error {
	section, err := outerStream.openRandomAccess()
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(section, section.Size())
	if errors.Is(err, zip.ErrFormat) {
		return errors.New("the zip archive is corrupt or truncated; copy it again")
	} else if err != nil {
		return err
	}
	if _, err := archive.Open("[Content_Types].xml"); err == nil {
		return errors.New("unsupported Office document; save the sheet as CSV")
	}
	emptyErr := errEmptyArchive
	for _, file := range archive.File {
		if !file.Mode().IsRegular() || IsHidden(file.Name) {
			continue
		}
		emptyErr = nil
		content, err := file.Open()
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
		shouldContinue := yield("/"+file.Name, content)
		content.Close()
		if !shouldContinue {
			break
		}
	}
	return emptyErr
}

func unwrapTar(outerStream *stream, yield func(string, io.Reader) bool) error {
	archive := tar.NewReader(outerStream.Reader)
	emptyErr := errEmptyArchive
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return emptyErr
		} else if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg || IsHidden(header.Name) {
			continue
		}
		emptyErr = nil
		if !yield("/"+strings.TrimPrefix(header.Name, "./"), archive) {
			return nil
		}
	}
}

func (o *opener) parseInput(ctx context.Context, input *Input) error {
	// Every byte-order mark starts with 0xef or higher. Other input bypasses the transformer.
	if head := input.stream.peek(1); len(head) > 0 && head[0] >= 0xef {
		input.stream = newStream(transform.NewReader(input.stream, unicode.BOMOverride(transform.Nop)))
		defer input.stream.close()
	}
	err := input.parseContent(ctx, o.options.FormatName)
	flushErr := input.Flush(ctx)
	o.queue.parseTasks.Wait()
	return cmp.Or(input.stream.err(), err, flushErr)
}

func (o *opener) reportFailure(ctx context.Context, name string, err error) {
	o.endInput(ctx, &Input{Name: name}, err)
}

func (o *opener) endInput(ctx context.Context, input *Input, err error) {
	endMarker := &queueEntry{input: input, err: err, ready: make(chan struct{})}
	close(endMarker.ready)
	_ = o.queue.push(ctx, endMarker) // fails only after cancellation
}
