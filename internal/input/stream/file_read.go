package stream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/pcap"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// A fileRead is one read of a file or object, which delivers its new records.
//
// It implements [source.Format], so that package source removes compression and archive layers
// and passes it each content. It then calls package source again to parse the new part of that
// content.
type fileRead struct {
	*watcher
	ctx context.Context
	// isFinal reports that the file has stopped changing, so its end is not a partial write.
	// isOverdue reports that a capture that is still changing must be metered anyway.
	isFinal, isOverdue bool

	cursorIDs []int64
	// notes holds the messages about the file. waitReason is why part of it is not read yet.
	notes      []string
	waitReason string
	// err is the file's first error. fetchFailed reports that it was an I/O error, so a retry may
	// succeed.
	err         error
	fetchFailed bool
	// local is the file, if it is local. prefixMismatch reports that a compressed log diverged from
	// the cursor that its prefix matched, and forceRandomAccess that it is being read again for that
	// reason.
	local                             io.ReaderAt
	prefixMismatch, forceRandomAccess bool
	// stopErr is the error of the sink or of ctx.
	stopErr error
	// repeatedWork is the time spent on work that the next read will repeat.
	repeatedWork time.Duration
}

func (r *fileRead) Name() string                         { return "content" }
func (r *fileRead) CanRead([]byte, *source.Options) bool { return true }

func (r *fileRead) readObject(object source.Object) {
	r.decodeObject(object)
	if r.prefixMismatch {
		r.forceRandomAccess = true
		r.cursorIDs = nil
		r.err = nil
		r.decodeObject(object)
	}
}

func (r *fileRead) decodeObject(object source.Object) {
	body, err := object.Open(r.ctx)
	if err != nil {
		r.err = wrapWithName(object.Name, err)
		r.fetchFailed = true
		return
	}
	defer body.Close()
	storedReader := &errorTrackingReader{Reader: body}
	var opened io.ReadCloser = storedReader
	if file, ok := body.(localFile); ok {
		// The file may have been replaced since it was listed, and may grow during the read.
		if info, err := file.Stat(); err == nil {
			r.isFinal = r.settings.Once || r.isFinal && info.ModTime().Equal(object.Modified)
			object.Size = info.Size()
		}
		holeSize := min(findDataOffset(file), object.Size)
		object.Size -= holeSize
		data := io.NewSectionReader(file, holeSize, object.Size)
		r.local = data
		storedReader.Reader = data
		opened = randomAccessReader{storedReader, data}
	}
	object.Open = func(context.Context) (io.ReadCloser, error) { return opened, nil }
	// Read checks r.ctx. If this call were also cancelable, it could return while Read is still
	// delivering.
	results, err := source.ReadObjects(context.WithoutCancel(r.ctx), []source.Object{object},
		source.Options{Formats: []source.Format{r}, Names: new(flow.Names)}, nil)
	for i := range results {
		if !errors.Is(results[i].Err, source.ErrEmpty) { // empty logs are rotated too
			err = cmp.Or(err, results[i].Err)
		}
	}
	r.err = cmp.Or(err, r.err)
	r.fetchFailed = storedReader.failed
}

// Read implements [source.Format] for one content. It returns I/O errors and records parse
// errors in r.err.
func (r *fileRead) Read(_ context.Context, input *source.Input) error {
	r.stopErr = cmp.Or(r.stopErr, context.Cause(r.ctx))
	if r.stopErr != nil {
		return nil
	}
	reader := &contentReader{fileRead: r, name: input.Name, head: bytes.Clone(input.Head())}
	startTime := time.Now()
	remainingReader, err := reader.findCursor(input)
	r.repeatedWork += time.Since(startTime)
	if remainingReader == nil {
		return err
	}
	switch {
	case isLineOrientedLog(reader.head):
		err = reader.readLog(remainingReader)
	case pcap.DetectFormat(reader.head) != 0:
		err = cmp.Or(err, reader.readCapture())
	default:
		err = cmp.Or(err, reader.readDocument())
	}
	if reader.ID != 0 {
		r.cursorIDs = append(r.cursorIDs, reader.ID)
	} else {
		r.repeatedWork += time.Since(startTime)
	}
	return err
}

// localFile is the part of [os.File] that a download lacks.
type localFile interface {
	io.ReaderAt
	io.Seeker
	Stat() (os.FileInfo, error)
}

// findDataOffset returns the size of the hole at the start of a sparse file. copytruncate leaves
// one, as large as all earlier logs, if the writer lacks O_APPEND.
func findDataOffset(file io.Seeker) int64 {
	const seekData = 3 // SEEK_DATA on Linux
	if runtime.GOOS != "linux" {
		return 0
	}
	offset, _ := file.Seek(0, seekData) // after an error the offset is 0, and the hole is read
	return offset
}

// errorTrackingReader records whether a read failed. Close does nothing, because the caller that
// opened the object closes it.
type errorTrackingReader struct {
	io.Reader
	failed bool
}

func (s *errorTrackingReader) Read(buffer []byte) (int, error) {
	count, err := s.Reader.Read(buffer)
	s.failed = s.failed || err != nil && !errors.Is(err, io.EOF)
	return count, err
}

func (s *errorTrackingReader) Close() error { return nil }

type randomAccessReader struct {
	*errorTrackingReader
	io.ReaderAt
}
