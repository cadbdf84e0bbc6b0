package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/atomicfile"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// privateFileMode is the mode of output files, which can hold the content of logs.
const privateFileMode = 0o600

// checkOutputs returns an error if any path in outputs is not writable, or would overwrite an
// input or another output.
func checkOutputs(inputs []string, outputs ...string) error {
	var outputPaths []string
	for _, path := range outputs {
		if isStdout(path) || isStream(path) {
			continue
		}
		file := source.ResolvePath(path)
		if slices.Contains(outputPaths, file) {
			return usageErrorf("%s is used for two outputs; each output needs a separate file", path)
		}
		outputPaths = append(outputPaths, file)
		if err := cmp.Or(atomicfile.CheckWritable(path), checkNotInput(path, inputs)); err != nil {
			return err
		}
	}
	return nil
}

func checkNotInput(path string, inputs []string) error {
	outputInfo, err := os.Stat(path)
	if err != nil {
		return nil
	}
	for _, input := range inputs {
		info, err := os.Stat(input)
		if err != nil {
			continue
		}
		if os.SameFile(info, outputInfo) {
			return usageErrorf("%s is both an input and an output; write to another file", path)
		}
		relativePath, err := filepath.Rel(source.ResolvePath(input), source.ResolvePath(path))
		if err == nil && filepath.IsLocal(relativePath) && !source.IsHidden(filepath.ToSlash(relativePath)) {
			return usageErrorf("output %s is an existing file in the input directory %s; remove it, or write outside that directory",
				path, input)
		}
	}
	return nil
}

// requireFilePaths rejects "-" in paths, for secondary outputs of a command that already writes
// to standard output.
func requireFilePaths(flagNames string, paths ...string) error {
	if slices.Contains(paths, "-") {
		return usageErrorf("standard output is used for the results: specify a file for %s", flagNames)
	}
	return nil
}

func isStdout(path string) bool { return path == "" || path == "-" }

// isStream reports whether path is a pipe or a device, which cannot be replaced atomically.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir() && (!info.Mode().IsRegular() || path == "/dev/stdout" || path == "/dev/stderr")
}

// partialError is an error after which the output is still valid, such as one unreadable file
// among several inputs.
type partialError struct{ error }

func (e partialError) Unwrap() error { return e.error }

// wrapPartialError wraps err in a [partialError]. It returns nil if err is nil.
func wrapPartialError(err error) error {
	if err == nil {
		return nil
	}
	return partialError{err}
}

// writeStdout calls writeContent with a buffered writer for standard output.
func (t *terminal) writeStdout(ctx context.Context, writeContent func(io.Writer) error) error {
	return runInterruptibleWrite(ctx, func() error { return writeBuffered(t.stdout, writeContent) })
}

// runInterruptibleWrite calls write, and abandons it gracePeriod after ctx is canceled, because
// a write to a full pipe can block indefinitely.
func runInterruptibleWrite(ctx context.Context, write func() error) error {
	const gracePeriod = 2 * time.Second
	done := make(chan error, 1)
	go func() { done <- write() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(gracePeriod):
		return ctx.Err()
	}
}

// writeOutput calls writeContent with a writer for path, or for standard output if path is "" or
// "-". A file is replaced only if writeContent returns nil or a [partialError].
func (t *terminal) writeOutput(ctx context.Context, path string, writeContent func(io.Writer) error) error {
	if isStdout(path) {
		return t.writeStdout(ctx, writeContent)
	}
	if isStream(path) {
		return runInterruptibleWrite(ctx, func() error {
			stream, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
			if err != nil {
				return err
			}
			return cmp.Or(writeBuffered(stream, writeContent), stream.Close())
		})
	}
	file, err := atomicfile.Create(path, privateFileMode)
	if err != nil {
		return err
	}
	defer file.Discard()
	defer context.AfterFunc(ctx, file.Discard)() // a second signal skips deferred calls
	err = writeBuffered(file, writeContent)
	if err != nil && !errors.As(err, new(partialError)) {
		return err
	}
	return cmp.Or(file.Commit(), err)
}

// writeOptionalOutput calls writeOutput, unless path is empty.
func (t *terminal) writeOptionalOutput(ctx context.Context, path string, writeContent func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	return t.writeOutput(ctx, path, writeContent)
}

// writeBuffered calls writeContent with a buffer around w. A flush error takes precedence, so
// that a [partialError] cannot mask it.
func writeBuffered(w io.Writer, writeContent func(io.Writer) error) error {
	buffer := bufio.NewWriter(w)
	err := writeContent(buffer)
	return cmp.Or(buffer.Flush(), err)
}
