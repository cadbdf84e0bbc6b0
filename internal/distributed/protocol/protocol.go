// Package protocol defines the messages between sensors and their coordinator. Package transport holds
// the protocol version.
package protocol

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/input/stream"
)

// SensorConfig is the configuration that the coordinator publishes to all sensors.
type SensorConfig struct {
	// Model is a model file, or empty until the coordinator has one. It omits the detectors' baseline, so
	// ModelHash, the hash of the coordinator's file, is not the hash of these bytes.
	Model     []byte         `cbor:"Model"`
	ModelHash string         `cbor:"Hash"`
	Home      []netip.Prefix `cbor:"Home"`
	// Signatures holds the coordinator's threat lists and rule files.
	Signatures []signature.File `cbor:"Signatures,omitempty"`
}

// Payload is the body of a message from a sensor.
type Payload struct {
	// Digests is an encoded digest.Envelope.
	Digests []byte `cbor:"Digests"`
	// ItemID is the id of the work item that this payload completes, if any. Problems describes the item's
	// files that could not be read completely.
	ItemID   string   `cbor:"Item,omitempty"`
	Problems []string `cbor:"Problems,omitempty"`
	// HasClaim is set with ItemID if the sensor will send a Claim for the item.
	HasClaim bool   `cbor:"HasClaim,omitempty"`
	Claim    *Claim `cbor:"Claim,omitempty"`
}

// Claim reports that the sensor's history has the flows of a work item.
type Claim struct {
	ItemID string `cbor:"Item"`
	// FileHashes identifies those flows by their file column.
	FileHashes []uint64 `cbor:"Files"`
}

// WorkItem is a unit of work for the pool: consecutive files of one directory. Cloud providers and
// Zeek write one source's logs to a directory in time order.
type WorkItem struct {
	ID    string   `cbor:"ID"`
	Files []string `cbor:"Files"`
}

// HeartbeatInterval is how often a sensor publishes its status and requests the configuration.
const HeartbeatInterval = 2 * time.Second

// Status is the state that a sensor reports.
type Status struct {
	Version string `cbor:"Version"`
	// InstanceID differs between processes that share a name.
	InstanceID uint64 `cbor:"Series"`
	// ModelHash is the hash of the model in use, if any.
	ModelHash string `cbor:"Model"`
	// Rate is the recent number of records read per second.
	Rate float64 `cbor:"Rate"`
	// Lag is the age of the last work item's latest record. Each feed reports its own lag.
	Lag time.Duration `cbor:"Lag"`
	// Records counts the accepted records, and Dropped those discarded while the spool was full.
	Records   uint64 `cbor:"Records"`
	Dropped   uint64 `cbor:"Dropped"`
	BytesSent uint64 `cbor:"BytesSent"`
	// SpoolBytes is the total size of the unsent messages.
	SpoolBytes int64           `cbor:"Spooled"`
	Problems   []string        `cbor:"Problems"`
	Feeds      []stream.Health `cbor:"Feeds"`
}

// Encode returns message as a CBOR map keyed by field tag, so that later versions can add fields.
func Encode[T SensorConfig | Payload | WorkItem | Status](message *T) []byte {
	data, _ := encoder.Marshal(message) // these types hold nothing that can fail
	return data
}

// Decode is the inverse of Encode. It is safe on any bytes.
func Decode[T SensorConfig | Payload | WorkItem | Status](data []byte) (*T, error) {
	message := new(T)
	if err := schema.DecodeCBOR(decoder, data, message); err != nil {
		return nil, fmt.Errorf("corrupt message: %w", err)
	}
	return message, nil
}

var (
	encoder, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode()
	// File names need not be valid UTF-8.
	decoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
)

// ComputeConfigID returns the id under which an encoded SensorConfig is published.
func ComputeConfigID(encodedConfig []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(encodedConfig))
}
