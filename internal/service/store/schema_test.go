package store

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/testutil/schematest"
)

func TestStoredSchema(t *testing.T) {
	schematest.Check[incidentBody](t, "incident", schema.JSON)
	schematest.Check[Model](t, "model", schema.JSON)
	schematest.Check[Suppression](t, "suppression", schema.JSON)
}
