package transport

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/testutil/schematest"
)

func TestStoredSchema(t *testing.T) {
	schematest.Check[Credentials](t, "credentials", schema.JSON)
	schematest.Check[RegisteredSensor](t, "registered-sensor", schema.JSON)
}
