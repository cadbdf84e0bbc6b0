package model

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/flowsieve/flowsieve/internal/base/atomicfile"
	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/table"
)

// A model file consists of fileMagic, the format version (4 bytes, big-endian), the body length
// (8 bytes), the body, and the SHA-256 of all preceding bytes. The body is a CBOR map (RFC 8949)
// keyed by the fields' tags, so a later version can add fields and still read existing files.
// Increment FormatVersion when an older program would misread a file.
const (
	fileMagic     = "flowsieve model\n"
	FormatVersion = 2
	prefixSize    = len(fileMagic) + 4 + 8
	// maxBodySize is far above any trained model.
	maxBodySize = 1 << 30
)

// Errors returned by [Read].
var (
	ErrNotModel           = errors.New("not a flowsieve model file")
	ErrCorrupt            = errors.New("the model file is corrupt")
	ErrUnsupportedVersion = errors.New("the model file needs a newer flowsieve")
)

type fileBody struct {
	Header     Header          `cbor:"Header"`
	Parameters cbor.RawMessage `cbor:"Parameters"`
}

// Encode returns the bytes of the model's file. Equal models give equal bytes.
func (m *Model) Encode() ([]byte, error) {
	encoder, err := cbor.EncOptions{Sort: cbor.SortCoreDeterministic}.EncMode()
	if err != nil {
		return nil, err
	}
	parameters, err := encoder.Marshal(m.Predictor)
	if err != nil {
		return nil, err
	}
	content, err := encoder.Marshal(fileBody{m.Header, parameters})
	if err != nil {
		return nil, err
	}
	if len(content) > maxBodySize {
		return nil, fmt.Errorf("the model's size of %d bytes exceeds the limit of %d", len(content), maxBodySize)
	}
	return frameBody(content), nil
}

func frameBody(content []byte) []byte {
	file := binary.BigEndian.AppendUint32([]byte(fileMagic), FormatVersion)
	file = binary.BigEndian.AppendUint64(file, uint64(len(content)))
	file = append(file, content...)
	checksum := sha256.Sum256(file)
	return append(file, checksum[:]...)
}

// Save atomically writes the model to path, with mode 0600 because a model describes a network's
// traffic.
func (m *Model) Save(path string) error {
	data, err := m.Encode()
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(path, data, 0o600)
}

// Read decodes and validates a model file whose method is in methods.
func Read(r io.Reader, methods []Method) (*Model, error) {
	content, err := readFramedBody(r)
	if err != nil {
		return nil, err
	}
	// Labels and column names are stored unchanged, and may be invalid UTF-8.
	decoder, err := cbor.DecOptions{MaxArrayElements: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err != nil {
		return nil, err
	}
	var storedBody fileBody
	if err := schema.DecodeCBOR(decoder, content, &storedBody); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	trainedModel := &Model{Header: storedBody.Header}
	for _, method := range methods {
		if method.Name == trainedModel.Method {
			trainedModel.Predictor = method.New()
		}
	}
	if trainedModel.Predictor == nil {
		return nil, fmt.Errorf("%w: unknown method %q", ErrUnsupportedVersion, trainedModel.Method)
	}
	if err := schema.DecodeCBOR(decoder, storedBody.Parameters, trainedModel.Predictor); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	if err := trainedModel.validate(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return trainedModel, nil
}

// readFramedBody verifies a file's prefix and checksum, and returns its body. It allocates in
// proportion to the bytes read, not to the declared length.
func readFramedBody(r io.Reader) ([]byte, error) {
	var file bytes.Buffer
	if _, err := file.ReadFrom(io.LimitReader(r, int64(prefixSize))); err != nil {
		return nil, err
	}
	versionAndSize, ok := bytes.CutPrefix(file.Bytes(), []byte(fileMagic))
	if !ok {
		return nil, ErrNotModel
	}
	if file.Len() < prefixSize {
		return nil, fmt.Errorf("%w: truncated at %d bytes, within the %d-byte prefix", ErrCorrupt, file.Len(), prefixSize)
	}
	version := binary.BigEndian.Uint32(versionAndSize)
	bodySize := binary.BigEndian.Uint64(versionAndSize[4:])
	if version > FormatVersion {
		return nil, fmt.Errorf("%w: format version is %d, and the highest supported is %d",
			ErrUnsupportedVersion, version, FormatVersion)
	}
	if bodySize > maxBodySize {
		return nil, fmt.Errorf("%w: body length %d exceeds the limit of %d", ErrCorrupt, bodySize, maxBodySize)
	}
	if _, err := file.ReadFrom(io.LimitReader(r, int64(bodySize)+sha256.Size+1)); err != nil {
		return nil, err
	}
	data := file.Bytes()
	bodyEnd := prefixSize + int(bodySize)
	if len(data) < bodyEnd+sha256.Size {
		return nil, fmt.Errorf("%w: truncated at %d of %d bytes", ErrCorrupt, len(data), bodyEnd+sha256.Size)
	}
	if checksum := sha256.Sum256(data[:bodyEnd]); !bytes.Equal(checksum[:], data[bodyEnd:]) {
		return nil, fmt.Errorf("%w: SHA-256 checksum mismatch", ErrCorrupt)
	}
	return data[prefixSize:bodyEnd], nil
}

func (m *Model) validate() error {
	width := m.Schema.Width()
	switch {
	case width == 0:
		return errors.New("the schema has no columns")
	case len(m.Classes) == 0 || len(m.Classes) > MaxClasses || m.Classes[table.Benign] != table.BenignName:
		return fmt.Errorf("the class list must start with %q and have at most %d entries", table.BenignName, MaxClasses)
	case len(m.Profile) != width:
		return fmt.Errorf("the profile has %d columns, and the schema has %d", len(m.Profile), width)
	}
	return m.Validate(width, len(m.Classes))
}
