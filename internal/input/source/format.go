// Package source opens inputs, detects their formats and converts them to batches of flow
// records.
//
// [Read] opens several files concurrently and parses in parallel, but delivers batches on the
// caller's goroutine, in input order. Each format implements [Format] and is listed in the
// format/registry package.
package source

import (
	"context"
	"errors"
	"fmt"
)

// Format reads one file format. Its methods are called concurrently for different inputs.
type Format interface {
	// Name returns the format name that --input accepts.
	Name() string
	// CanRead reports whether an input that starts with head has this format. head is decompressed,
	// non-empty and at most HeadSize bytes long.
	CanRead(head []byte, options *Options) bool
	// Read parses input to its end, writing to input.Output or calling input.Go. Records produced
	// before an error are still used. The error need not include the file name.
	Read(ctx context.Context, input *Input) error
}

// ErrNoFlows is wrapped by a format that recognizes a file as something other than flows, such
// as Zeek's files.log. It is an error for a file named explicitly, and only a note for one
// discovered in a directory that also has flow logs.
var ErrNoFlows = errors.New("contains no flow records")

// ErrUnknownFields is an [ErrNoFlows] for a file whose fields are not those of any flow log. Unlike a
// known log without flows, such a file is corrupt if it is named like the flow logs beside it.
var ErrUnknownFields = fmt.Errorf("%w", ErrNoFlows)

// ErrTruncated is wrapped by a format whose input ends within a record. io.ErrUnexpectedEOF is
// treated as equivalent.
var ErrTruncated = errors.New("the file is truncated")
