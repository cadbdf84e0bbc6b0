package analysis

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/testutil/schematest"
)

func TestStoredSchema(t *testing.T) {
	schematest.Check[Progress](t, "progress", schema.JSON)
	schematest.Check[signature.Memory](t, "first-seen", schema.JSON)
}
