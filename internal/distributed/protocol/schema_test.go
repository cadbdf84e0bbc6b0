package protocol

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/testutil/schematest"
)

func TestStoredSchema(t *testing.T) {
	schematest.Check[SensorConfig](t, "sensor-config", schema.CBOR)
	schematest.Check[Payload](t, "payload", schema.CBOR)
	schematest.Check[WorkItem](t, "work-item", schema.CBOR)
	schematest.Check[Status](t, "status", schema.CBOR)
}
