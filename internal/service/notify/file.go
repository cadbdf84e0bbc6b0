package notify

import (
	"context"
	"errors"
	"os"
)

// fileBatchSize is the maximum number of events per sync to disk.
const fileBatchSize = 256

// fileSender appends each event as a line to the file at this path. It reopens the file for
// every batch, which permits rotation.
type fileSender string

func (f fileSender) batchSize() int { return fileBatchSize }

func (f fileSender) open() (*os.File, error) {
	return os.OpenFile(string(f), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
}

func (f fileSender) send(_ context.Context, messages []message) error {
	output, err := f.open()
	if err != nil {
		return err
	}
	defer output.Close()
	info, err := output.Stat()
	if err != nil {
		return err
	}
	var text []byte
	lastByte := []byte{'\n'}
	if _, err := output.ReadAt(lastByte, info.Size()-1); err == nil && lastByte[0] != '\n' { // a crash truncated the last line
		text = append(text, '\n')
	}
	for _, item := range messages {
		text = append(append(text, item.body...), '\n')
	}
	writtenBytes, err := output.Write(text)
	switch {
	case !info.Mode().IsRegular(): // such as /dev/stdout
		return err
	case err != nil && writtenBytes > 0: // partial write: roll back, because the whole batch is retried
		return errors.Join(err, os.Truncate(string(f), info.Size()))
	case err != nil:
		return err
	}
	return output.Sync()
}
