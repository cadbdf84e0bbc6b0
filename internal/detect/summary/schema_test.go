package summary

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/testutil/schematest"
)

func TestStoredSchema(t *testing.T) {
	schematest.Check[storedHost](t, "host", schema.Columnar)
	schematest.Check[storedEdge](t, "edge", schema.Columnar)
	schematest.Check[bulkEdge](t, "bulk_edge", schema.Columnar)
}
