// Package transport carries messages, work items, statuses, models and searches between sensors and their
// coordinator, on NATS JetStream.
//
// The coordinator owns one NATS account, which holds every stream, and accesses it through a
// [CoordinatorClient]. Each sensor has its own account, which imports only the subjects that its
// [SensorClient] needs. Permissions within one account would be insufficient: the broker does
// not check reply subjects against them, so a sensor could have replies written into any stream.
//
// All payloads are opaque bytes to this package.
package transport

import (
	"time"
)

// Version is the protocol version. A coordinator reads its own and older versions. A sensor
// sends nothing to a coordinator with an older version.
const Version = 1

// Stream and subject names in the coordinator's account.
const (
	messageStream = "PARCELS"
	workStream    = "WORK"
	poolConsumer  = "pool"
	modelBucket   = "models"
	modelStream   = "OBJ_" + modelBucket
	modelObject   = "current"

	messagePrefix = "flowsieve.parcel."
	statusPrefix  = "flowsieve.status."
	searchPrefix  = "flowsieve.search."
	answerPrefix  = "flowsieve.answer."
	workPrefix    = "flowsieve.work."
	// apiPrefix is the prefix under which a sensor's account imports the JetStream API.
	apiPrefix = "flowsieve.api"
)

const (
	// requestTimeout limits one request. With maxChunkSize, it implies a minimum bandwidth of about
	// 100 kbit/s.
	requestTimeout = 10 * time.Second
	// maxChunkSize is an eighth of the default NATS max_payload.
	maxChunkSize = 128 << 10
)
