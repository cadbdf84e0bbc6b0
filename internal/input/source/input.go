package source

import (
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"
)

// HeadSize is the number of leading bytes used for format detection.
const HeadSize = 128 << 10

// Input is one decompressed file. Text with a byte-order mark is converted to UTF-8 without the
// mark. Except for Name and Options, only the goroutine that runs [Format.Read] may use an
// Input.
type Input struct {
	Name    string
	Options *Options
	// Description is set by the format. IsCapture must be set before any output.
	Description
	// Output receives the records of a format that parses sequentially. The pointer never changes,
	// and remaining records are flushed at the end.
	Output *Output

	stream        *stream
	queue         *queue
	bytesConsumed atomic.Int64
	// failed is set once any queue entry has failed.
	failed atomic.Bool
	// wrapperDepth counts the active calls of ReadWrapped.
	wrapperDepth int
}

// errStopped aborts a format whose input has already failed.
var errStopped = errors.New("input aborted after an earlier error")

// Head returns the first HeadSize bytes, or all of a shorter input. It is
// valid until the first Read.
func (input *Input) Head() []byte { return input.stream.peek(HeadSize) }

// Read implements [io.Reader], with buffering. A format may delegate the calls to one other
// goroutine, which must exit before [Format.Read] returns.
func (input *Input) Read(buffer []byte) (int, error) {
	byteCount, err := input.stream.Read(buffer)
	input.bytesConsumed.Add(int64(byteCount))
	return byteCount, err
}

// OpenRandomAccess provides random access to the entire input, as an alternative to Read. Input
// other than an uncompressed local file is first copied to memory or a temporary file. The
// reader is valid until [Format.Read] and all tasks started with Go have returned.
func (input *Input) OpenRandomAccess() (*io.SectionReader, error) {
	section, err := input.stream.openRandomAccess()
	if err == nil {
		input.bytesConsumed.Store(section.Size())
	}
	return section, err
}

// WaitForEarlierObjects blocks until the records of all earlier objects have been delivered. Many
// objects are open at once, so a format calls it before it allocates much memory.
func (input *Input) WaitForEarlierObjects(ctx context.Context) error {
	select {
	case <-input.queue.isDraining:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Flush delivers the contents of Output and empties it, keeping its Schema. The batch's Offset
// is the number of bytes read, unless the format has set it.
func (input *Input) Flush(ctx context.Context) error {
	if input.Output.isEmpty() {
		return context.Cause(ctx)
	}
	entry, err := input.enqueueEntry(ctx)
	if err != nil {
		return err
	}
	*entry.output, *input.Output = *input.Output, *entry.output
	input.Output.Schema = entry.output.Schema
	input.completeEntry(entry, input.IsCapture, input.bytesConsumed.Load(), nil)
	return nil
}

// Go runs parse in another goroutine and delivers its output in call order. It blocks while the
// queue is full. An error from parse ends the input after that output. parse always runs unless
// Go returns an error.
func (input *Input) Go(ctx context.Context, parse func(*Output) error) error {
	if err := input.Flush(ctx); err != nil {
		return err
	}
	entry, err := input.enqueueEntry(ctx)
	if err != nil {
		return err
	}
	isCapture := input.IsCapture
	bytesConsumed := input.bytesConsumed.Load()
	input.queue.parseTasks.Go(func() { input.completeEntry(entry, isCapture, bytesConsumed, parse(entry.output)) })
	return nil
}

// enqueueEntry reserves the next position in the delivery order.
func (input *Input) enqueueEntry(ctx context.Context) (*queueEntry, error) {
	if input.failed.Load() {
		return nil, errStopped
	}
	entry := &queueEntry{input: input, output: outputPool.Get().(*Output), ready: make(chan struct{})}
	return entry, input.queue.push(ctx, entry)
}

func (input *Input) completeEntry(entry *queueEntry, isCapture bool, bytesConsumed int64, err error) {
	if entry.output.Offset == 0 {
		entry.output.Offset = bytesConsumed
	}
	entry.output.finalize(input.Options, isCapture)
	entry.isCapture = isCapture
	entry.err = err
	if err != nil {
		input.failed.Store(true)
	}
	close(entry.ready)
}

// normalizeError converts library errors to user-facing ones.
func normalizeError(err error) error {
	pathErr, isPathErr := err.(*os.PathError) //nolint:errorlint // only an unwrapped PathError duplicates the file name
	switch {
	case errors.Is(err, ErrTruncated) || errors.Is(err, io.ErrUnexpectedEOF):
		return &truncatedError{err}
	case isPathErr:
		return pathErr.Err
	}
	return err
}

type truncatedError struct{ cause error }

func (e *truncatedError) Error() string {
	text := e.cause.Error()
	if !errors.Is(e.cause, ErrTruncated) {
		text = ErrTruncated.Error() + " (" + text + ")"
	}
	return text + "; the preceding records were used, so copy the file again or wait until it is complete"
}

func (e *truncatedError) Is(target error) bool { return target == ErrTruncated }
