package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

var errObjectChanged = errors.New("the object changed while it was being read; read it again")

// objectReader reads one object. After a failed or stalled response it resumes at the same
// offset, provided that the object is unchanged.
type objectReader struct {
	ctx   context.Context
	store store
	key   string

	body *objectBody
	// cancel aborts the current request. watchdog calls it after stallTimeout.
	cancel   context.CancelFunc
	watchdog *time.Timer

	// initialMetadata is from the response that started at offset 0.
	initialMetadata objectMetadata
	offset          int64
	atEOF           bool
}

func (d *objectReader) Read(buffer []byte) (byteCount int, err error) {
	if d.atEOF {
		return 0, io.EOF
	}
	err = retryWithBackoff(d.ctx, func() error {
		byteCount, err = d.readOnce(buffer)
		return err
	})
	switch {
	case err != nil: // not wrapped, so that a connection failure is not reported as a truncated file
		return 0, fmt.Errorf("downloading the object: %s", redactError(err).Error())
	case d.atEOF:
		return byteCount, io.EOF
	}
	return byteCount, nil
}

// readOnce makes one read attempt. It closes the body after an error.
func (d *objectReader) readOnce(buffer []byte) (byteCount int, err error) {
	if d.body == nil {
		err = d.sendRequest()
	}
	if err == nil {
		d.watchdog.Reset(stallTimeout)
		byteCount, err = d.body.Read(buffer)
		d.offset += int64(byteCount)
		d.atEOF = err == io.EOF && d.offset >= d.initialMetadata.size //nolint:errorlint // io.EOF is never wrapped
	}
	d.watchdog.Stop()
	if err != nil {
		d.Close()
	}
	if byteCount > 0 || d.atEOF {
		return byteCount, nil
	}
	return 0, err
}

func (d *objectReader) sendRequest() (err error) {
	ctx, cancel := context.WithCancel(d.ctx)
	d.cancel, d.watchdog = cancel, time.AfterFunc(stallTimeout, cancel)
	d.body, err = d.store.getObject(ctx, d.key, d.offset)
	switch {
	case err != nil:
	case d.offset == 0:
		d.initialMetadata = d.body.objectMetadata
	case d.body.version != d.initialMetadata.version || !d.body.modified.Equal(d.initialMetadata.modified):
		err = errObjectChanged
	case !d.body.isPartial:
		_, err = io.CopyN(io.Discard, d.body, d.offset)
	}
	return err
}

func (d *objectReader) Close() error {
	if d.body != nil {
		d.body.Close()
		d.body = nil
	}
	if d.cancel != nil {
		d.cancel()
	}
	return nil
}
