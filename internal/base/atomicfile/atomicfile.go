// Package atomicfile writes files atomically: readers see the old content or all of the new.
package atomicfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// File is a temporary file in the directory of its target path. Its errors name the target.
type File struct {
	tempFile *os.File
	// name is the path as given, and target is that path with symlinks resolved.
	name, target string
}

// Create opens a temporary file for path. As with [os.OpenFile], permissions applies before the
// umask. A replaced file keeps its own permission bits, masked by permissions.
func Create(path string, permissions fs.FileMode) (*File, error) {
	file := &File{name: path, target: path}
	if resolvedText, err := filepath.EvalSymlinks(path); err == nil {
		file.target = resolvedText
	}
	existingInfo, err := os.Stat(file.target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, file.wrapError(err)
	case existingInfo.IsDir():
		return nil, file.wrapError(errors.New("the path is a directory; specify a file name"))
	case !existingInfo.Mode().IsRegular():
		return nil, file.wrapError(errors.New("the path is not a regular file"))
	case existingInfo.Mode()&0o200 == 0: // rename ignores the target's write permission
		return nil, file.wrapError(errors.New("the file is read-only"))
	default:
		permissions &= existingInfo.Mode().Perm()
	}
	tempPath := filepath.Join(filepath.Dir(file.target), ".flowsieve-"+rand.Text())
	file.tempFile, err = os.OpenFile(tempPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
	if err != nil {
		return nil, file.wrapError(err)
	}
	return file, nil
}

func (f *File) Write(data []byte) (int, error) {
	byteCount, err := f.tempFile.Write(data)
	return byteCount, f.wrapError(err)
}

// TempPath returns the path of the temporary file, for a library that writes by name.
func (f *File) TempPath() string { return f.tempFile.Name() }

// Commit renames the temporary file to the target path.
func (f *File) Commit() error { return f.publish(os.Rename) }

func (f *File) publish(moveFile func(tempPath, target string) error) error {
	if err := f.tempFile.Close(); err != nil {
		return f.wrapError(err)
	}
	return f.wrapError(moveFile(f.tempFile.Name(), f.target))
}

// Discard removes the temporary file unless it was committed. It is safe to call at any time
// from any goroutine.
func (f *File) Discard() {
	_ = f.tempFile.Close()
	_ = os.Remove(f.tempFile.Name())
}

// wrapError replaces the temporary path in err with the target's name.
func (f *File) wrapError(err error) error {
	if err == nil {
		return nil
	}
	err = cmp.Or(errors.Unwrap(err), err)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot write %s: directory %s does not exist", f.name, filepath.Dir(f.name))
	}
	return fmt.Errorf("cannot write %s: %w", f.name, err)
}

// CheckWritable returns an error if path cannot be written, so that callers can fail before
// expensive work.
func CheckWritable(path string) error {
	file, err := Create(path, 0o600)
	if err == nil {
		defer file.Discard()
		_, err = file.Write([]byte{0}) // creating an empty file succeeds even on a full disk
	}
	return err
}

// WriteFile is an atomic [os.WriteFile]: after a power failure, path holds the old content or
// all of data.
func WriteFile(path string, data []byte, permissions fs.FileMode) error {
	return writeAndPublish(path, data, permissions, os.Rename)
}

// WriteSecret is [WriteFile] with mode 0600. It fails with [fs.ErrExist] if path exists.
func WriteSecret(path string, data []byte) error { return writeAndPublish(path, data, 0o600, os.Link) }

func writeAndPublish(path string, data []byte, permissions fs.FileMode, moveFile func(tempPath, target string) error) error {
	file, err := Create(path, permissions)
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := file.tempFile.Sync(); err != nil {
		return file.wrapError(err)
	}
	return file.publish(moveFile)
}
