package store

import (
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// BlockKind is the name of a table whose rows each hold one encoded block.
type BlockKind string

// The values of BlockKind.
const (
	RecordsBlock  BlockKind = "records"
	DigestBlock   BlockKind = "digests"
	BaselineBlock BlockKind = "baseline"
	SamplesBlock  BlockKind = "samples"
	ModelBlock    BlockKind = "models"
	StateBlock    BlockKind = "state"
)

// Block identifies a stored block.
type Block struct {
	Kind BlockKind
	// ID is the row ID, which for a model is its version.
	ID int64
	// Window is set for records, digests and baseline samples, and Key for state and incident samples.
	Window flow.Window
	Key    string
	// IsProvisional marks the digest of the records that are still stored.
	IsProvisional bool
}

// String names the block for the user.
func (b Block) String() string {
	hour := "the flows without timestamps"
	if b.Window != flow.UntimedWindow {
		hour = time.Unix(0, b.Window.Start()).UTC().Format("hour 2006-01-02 15:04 UTC")
	}
	switch b.Kind {
	case RecordsBlock:
		return "a batch of records of " + hour
	case DigestBlock:
		return "a digest of " + hour
	case BaselineBlock:
		return "the training sample of " + hour
	case SamplesBlock:
		return "the flow sample of incident " + b.Key
	case ModelBlock:
		return fmt.Sprint("model ", b.ID)
	}
	return fmt.Sprintf("the state %q", b.Key)
}

// CorruptError reports a block that failed its checksum or could not be decoded.
type CorruptError struct {
	Block
	Err error
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("%s is corrupt in the store: %v", e.Block, e.Err)
}

// Unwrap returns the cause.
func (e *CorruptError) Unwrap() error { return e.Err }

var (
	errChecksumMismatch = errors.New("checksum mismatch")
	castagnoliTable     = crc32.MakeTable(crc32.Castagnoli)
)

func computeChecksum(data []byte) int64 { return int64(crc32.Checksum(data, castagnoliTable)) }

// Blob is a block with its content.
type Blob struct {
	Block
	Data     []byte
	checksum sql.NullInt64
}

// verifyChecksums returns a [CorruptError] for the first blob that differs from its checksum, if it has one.
func verifyChecksums(blobs ...Blob) error {
	for _, blob := range blobs {
		if blob.checksum.Valid && blob.checksum.Int64 != computeChecksum(blob.Data) {
			return &CorruptError{blob.Block, errChecksumMismatch}
		}
	}
	return nil
}
